#include "passes/device/selection.h"

#include <fnmatch.h>

#include "proto/base/sink.h"
#include "proto/base/text.h"

struct pattern {
    struct span text;
    const char *glob; /* for a name between dots */
    bool has_matched;
};

struct place {
    uint64_t storage;
    int64_t offset;
};

struct selection selection_create(struct context *context, const char *option,
                                  struct span patterns) {
    struct selection selection = {context, .option = option};
    while (patterns.size) {
        struct pattern *pattern = NEW(context, struct pattern);
        pattern->text = text_trim(span_take_until(&patterns, ','));
        pattern->glob = context_format(context, "*.%.*s.*", SPAN_ARGS(pattern->text)).data;
        if (pattern->text.size) {
            VECTOR_PUSH(context, &selection.patterns, pattern);
        }
    }
    return selection;
}

static bool matches(struct selection *selection, const struct program *program, struct span name) {
    const char *dotted = context_format(program->scratch, ".%.*s.", SPAN_ARGS(name)).data;
    bool any = false;
    for (uint32_t i = 0; i < selection->patterns.count; i++) {
        struct pattern *pattern = selection->patterns.items[i];
        context_poll(selection->context);
        if (fnmatch(pattern->glob, dotted, 0) == 0) {
            any = pattern->has_matched = true;
        }
    }
    return any;
}

void selection_add(struct selection *selection, const struct program *program,
                   struct weights *weights) {
    for (uint32_t i = 0; selection->patterns.count && i < program->input_specs.count; i++) {
        const struct input_spec *spec = &program->input_specs.items[i];
        bool is_stored = spec->kind == INPUT_PARAMETER || spec->kind == INPUT_BUFFER ||
                         spec->kind == INPUT_TENSOR_CONSTANT;
        if (is_stored && matches(selection, program, spec->target)) {
            struct weight weight = weights->find(weights, spec);
            struct place *place = NEW(selection->context, struct place);
            *place = (struct place){weight.storage, weight.type->offset};
            name_set_add(selection->context, &selection->places, SPAN_OF_OBJECT(*place));
        }
    }
}

void selection_check(const struct selection *selection) {
    for (uint32_t i = 0; i < selection->patterns.count; i++) {
        if (!selection->patterns.items[i]->has_matched) {
            context_fail(
                selection->context, ERROR_INVALID_OPTION,
                "The pattern `%.*s` of %s matches no weight. Names are those of the state dict, and a pattern is whole parts of one, such as `layers.*.mlp`.",
                SPAN_ARGS(selection->patterns.items[i]->text), selection->option);
        }
    }
}

bool selection_has(const struct selection *selection, struct weight weight) {
    struct place place = {weight.storage, weight.type->offset};
    return name_set_find(&selection->places, SPAN_OF_OBJECT(place)) != NO_NAME;
}
