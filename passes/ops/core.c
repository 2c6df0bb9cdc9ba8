#include "passes/ops/core.h"

#include "passes/ops/step.h"
#include "proto/base/map.h"
#include "proto/base/text.h"

struct core_opset {
    struct opset opset;
    struct name_set kept; /* targets */
};

static bool is_assertion(const struct op *op) {
    return span_starts_with(op->name, SPAN("_assert")) ||
           span_starts_with(op->name, SPAN("sym_constrain"));
}

bool node_is_core(const struct node *node) {
    if (node->step && !op_is_scatter(node->op)) {
        return node->step->kind != STEP_UNFOLD && node->step->kind != STEP_DETACH;
    }
    return op_has(node->op, OP_IS_CORE | OP_IS_VIEW_COPY | OP_IS_SCALAR | OP_IS_HIGHER_ORDER |
                                OP_IS_CUSTOM) ||
           is_assertion(node->op);
}

static bool core_admits(const struct opset *opset, const struct program *program,
                        const struct node *node) {
    (void)program;
    const struct core_opset *core = (const struct core_opset *)opset;
    return node_is_core(node) || name_set_find(&core->kept, node->op->target) != NO_NAME;
}

static bool keep_target(struct context *context, const struct registry *registry,
                        struct core_opset *core, struct span target) {
    const struct op *op = registry_find(context, registry, target);
    if (op) {
        name_set_add(context, &core->kept, op->target);
    }
    return op != NULL;
}

/* `stem` is an ATen name with no overload, such as "linear". */
static bool keep_overloads(struct context *context, const struct registry *registry,
                           struct core_opset *core, struct span stem) {
    bool found = false;
    for (uint32_t i = 0; i < registry->sources.count; i++) {
        struct span name = registry->sources.items[i].name;
        if (span_starts_with(name, stem) &&
            (name.size == stem.size || name.data[stem.size] == '.')) {
            const char *overload = name.size == stem.size ? ".default" : "";
            found |= keep_target(
                context, registry, core,
                context_format(context, "torch.ops.aten.%.*s%s", SPAN_ARGS(name), overload));
        }
    }
    return found;
}

static void keep_name(struct context *context, const struct registry *registry,
                      struct core_opset *core, struct span given) {
    struct span name = given;
    span_take_prefix(&name, SPAN("torch.ops."));
    struct span stem = name;
    bool found = span_take_prefix(&stem, SPAN("aten.")) && !memchr(stem.data, '.', stem.size)
                     ? keep_overloads(context, registry, core, stem)
                     : keep_target(context, registry, core,
                                   context_format(context, "torch.ops.%.*s", SPAN_ARGS(name)));
    if (!found) {
        context_fail(context, ERROR_INVALID_OPTION,
                     "`keep` names `%.*s`, which is no operator that we know. Write "
                     "aten.linear.default, or aten.linear for all its overloads.",
                     SPAN_ARGS(given));
    }
}

const struct opset *opset_core(struct context *context, const struct registry *registry,
                               struct span keep) {
    struct core_opset *core = NEW(context, struct core_opset);
    core->opset.admits = core_admits;
    for (struct span name; (name = text_take_word(&keep)).size;) {
        context_check_deadline(context);
        keep_name(context, registry, core, name);
    }
    return &core->opset;
}
