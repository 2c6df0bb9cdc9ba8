#include "passes/driver/options.h"

#include <stdio.h>

#include "passes/device/backend.h"
#include "proto/base/text.h"

enum {
    MOST_CHOICES = PASS_COUNT + 2,
    LONGEST_SHOWN = 60
};

struct choices {
    const char *names[MOST_CHOICES];
    uint32_t count;
};

#define CHOICES(...)                                                                               \
    ((struct choices){{__VA_ARGS__}, sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *)})

/* Sets `index` to the position of `word` among the choices, or lists them in the error. */
static bool choose(struct choices choices, const char *what, struct span word, uint32_t *index,
                   struct error *error) {
    char valid[sizeof error->detail / 2] = "";
    size_t length = 0;
    for (*index = 0; *index < choices.count; ++*index) {
        if (span_equal(word, span_of(choices.names[*index]))) {
            return true;
        }
    }
    for (uint32_t i = 0; i < choices.count && length < sizeof valid; i++) {
        length += (size_t)snprintf(valid + length, sizeof valid - length, "%s%s", i ? ", " : "",
                                   choices.names[i]);
    }
    word.size = word.size < LONGEST_SHOWN ? word.size : LONGEST_SHOWN;
    error_set(error, ERROR_INVALID_OPTION, "Unknown %s \"%.*s\". Valid: %s.", what, SPAN_ARGS(word),
              valid);
    return false;
}

static struct choices pass_names(void) {
    struct choices choices = {.count = 0};
    for (; choices.count < PASS_COUNT; choices.count++) {
        choices.names[choices.count] = pipeline_passes[choices.count]->name;
    }
    return choices;
}

/* Sets `chosen` for each choice to whether a comma-separated list names it. */
static bool choose_several(struct choices choices, struct span list, bool *chosen,
                           struct error *error) {
    memset(chosen, 0, choices.count * sizeof *chosen);
    for (struct span word; (word = text_take_word(&list)).size;) {
        uint32_t index;
        if (!choose(choices, "pass", word, &index, error)) {
            return false;
        }
        chosen[index] = true;
    }
    return true;
}

/* ---- The options ---- */

static bool set_target(struct compile_options *options, struct span value, struct error *error) {
    struct choices choices = {.count = 0};
    for (; pipeline_targets[choices.count]; choices.count++) {
        choices.names[choices.count] = pipeline_targets[choices.count]->name;
    }
    uint32_t index;
    if (!choose(choices, "target", value, &index, error)) {
        return false;
    }
    options->target = pipeline_targets[index];
    return true;
}

static bool set_passes(struct compile_options *options, struct span value, struct error *error) {
    options->passes_chosen = true;
    return choose_several(pass_names(), value, options->passes.has, error);
}

static bool set_skip(struct compile_options *options, struct span value, struct error *error) {
    return choose_several(pass_names(), value, options->skip.has, error);
}

static bool set_print_after(struct compile_options *options, struct span value,
                            struct error *error) {
    struct choices choices = pass_names();
    uint32_t input = choices.count++;
    uint32_t all = choices.count++;
    choices.names[input] = "input";
    choices.names[all] = "all";
    bool chosen[MOST_CHOICES];
    if (!choose_several(choices, value, chosen, error)) {
        return false;
    }
    for (enum pass_id id = 0; id < PASS_COUNT; id++) {
        options->print_after.has[id] = chosen[id] || chosen[all];
    }
    options->print_input = chosen[input] || chosen[all];
    return true;
}

static bool set_output(struct compile_options *options, struct span value, struct error *error) {
    static const enum output_form forms[] = {OUTPUT_FORM_FULL, OUTPUT_FORM_PROGRAM,
                                             OUTPUT_FORM_DIAGNOSTICS, OUTPUT_FORM_TEXT};
    uint32_t index;
    if (!choose(CHOICES("full", "program", "diagnostics", "text"), "output", value, &index,
                error)) {
        return false;
    }
    options->output = forms[index];
    return true;
}

static bool set_switch(struct choices off_and_on, const char *what, struct span value, bool *on,
                       struct error *error) {
    uint32_t index;
    bool valid = choose(off_and_on, what, value, &index, error);
    *on = valid && index == 1;
    return valid;
}

static bool set_metadata(struct compile_options *options, struct span value, struct error *error) {
    return set_switch(CHOICES("keep", "strip"), "value of metadata", value,
                      &options->strip_metadata, error);
}

static bool set_verify(struct compile_options *options, struct span value, struct error *error) {
    return set_switch(CHOICES("false", "true"), "value of verify", value, &options->verify, error);
}

static bool set_shared_arenas(struct compile_options *options, struct span value,
                              struct error *error) {
    return set_switch(CHOICES("false", "true"), "value of shared_arenas", value,
                      &options->shared_arenas, error);
}

static bool set_opset(struct compile_options *options, struct span value, struct error *error) {
    return set_switch(CHOICES("aten", "core"), "opset", value, &options->core_opset, error);
}

static bool set_format(struct compile_options *options, struct span value, struct error *error) {
    return set_switch(CHOICES("export", "pte"), "format", value, &options->executable, error);
}

static bool set_delegate(struct compile_options *options, struct span value, struct error *error) {
    struct choices choices = CHOICES("none");
    for (; DELEGATE_NONE + choices.count < DELEGATE_COUNT; choices.count++) {
        choices.names[choices.count] = delegate_backends[DELEGATE_NONE + choices.count]->name;
    }
    uint32_t index;
    bool valid = choose(choices, "delegate", value, &index, error);
    options->delegate = valid ? DELEGATE_NONE + index : options->delegate;
    return valid;
}

static bool set_text(struct option_text *option, const char *name, struct span value,
                     struct error *error) {
    if (value.size >= sizeof option->text || (value.size && memchr(value.data, 0, value.size))) {
        return error_set(error, ERROR_INVALID_OPTION,
                         "The option %s takes text of at most %d bytes.", name,
                         MAX_OPTION_TEXT - 1);
    }
    (void)snprintf(option->text, sizeof option->text, "%.*s", SPAN_ARGS(value));
    return true;
}

static bool set_keep(struct compile_options *options, struct span value, struct error *error) {
    return set_text(&options->keep, "keep", value, error);
}

static bool set_bounds(struct compile_options *options, struct span value, struct error *error) {
    return set_text(&options->bounds, "bounds", value, error);
}

static bool set_quantize(struct compile_options *options, struct span value, struct error *error) {
    static const enum scheme schemes[] = {SCHEME_FLOAT, SCHEME_INT8, SCHEME_INT4};
    uint32_t index;
    bool valid = choose(CHOICES("none", "int8", "int4"), "value of quantize", value, &index, error);
    options->quantize = valid ? schemes[index] : options->quantize;
    return valid;
}

static bool set_keep_float(struct compile_options *options, struct span value,
                           struct error *error) {
    return set_text(&options->keep_float, "keep_float", value, error);
}

static bool set_external_weights(struct compile_options *options, struct span value,
                                 struct error *error) {
    return set_text(&options->external_weights, "external_weights", value, error);
}

static const struct {
    struct option_description description;
    bool (*set)(struct compile_options *options, struct span value, struct error *error);
} table[] = {
    {{"target", "functional|opaque|executorch|vulkan",
      "What the result promises (default: opaque)."},
     set_target},
    {{"passes", "PASS,...", "Run just these passes; none only reads and writes."}, set_passes},
    {{"skip", "PASS,...", "Leave these passes out."}, set_skip},
    {{"output", "full|program|diagnostics|text", "The form of the answer."}, set_output},
    {{"metadata", "keep|strip", "Whether stack traces and local paths stay (default: keep)."},
     set_metadata},
    {{"verify", "true|false", "Check that the result is equivalent to the input (default: true)."},
     set_verify},
    {{"print_after", "PASS,...|input|all", "Add a listing of the program after these passes."},
     set_print_after},
    {{"opset", "aten|core", "Whether operators are decomposed to Core ATen (default: aten)."},
     set_opset},
    {{"keep", "OPERATOR,...", "With opset=core, leave these operators whole."}, set_keep},
    {{"format", "export|pte", "An exported program (default), or an ExecuTorch program."},
     set_format},
    {{"delegate", "xnnpack|vulkan|none", "With format=pte, the backend that runs what it can."},
     set_delegate},
    {{"bounds", "INPUT.DIM:MAX,...", "With format=pte, maxima for dynamic sizes."}, set_bounds},
    {{"shared_arenas", "true|false",
      "With format=pte, the app gives all methods the same arenas, so they may share state."},
     set_shared_arenas},
    {{"quantize", "none|int8|int4",
      "With format=pte, how the weights of linear layers and embeddings are stored."},
     set_quantize},
    {{"keep_float", "PATTERN,...",
      "Weights that quantize leaves alone, such as lm_head or layers.*.mlp."},
     set_keep_float},
    {{"external_weights", "PATTERN,...",
      "With format=pte, weights that go to a .ptd file beside it."},
     set_external_weights},
};

enum {
    OPTION_COUNT = sizeof table / sizeof *table
};

struct compile_options compile_options_default(void) {
    struct compile_options options = {.verify = true};
    set_target(&options, SPAN("opaque"), &(struct error){0});
    return options;
}

const struct option_description *compile_options_describe(size_t index) {
    return index < OPTION_COUNT ? &table[index].description : NULL;
}

static bool set(struct compile_options *options, struct span name, struct span value,
                bool overrides, struct error *error) {
    struct choices names = {.count = OPTION_COUNT};
    for (uint32_t i = 0; i < OPTION_COUNT; i++) {
        names.names[i] = table[i].description.name;
    }
    uint32_t index;
    struct compile_options changed = *options;
    if (!choose(names, "option", name, &index, error) ||
        !table[index].set(&changed, value, error)) {
        return false;
    }
    if (overrides || !(options->given >> index & 1)) {
        *options = changed;
        options->given |= 1U << index;
    }
    return true;
}

bool compile_options_set(struct compile_options *options, struct span name, struct span value,
                         struct error *error) {
    return set(options, name, value, true, error);
}

bool compile_options_offer(struct compile_options *options, struct span name, struct span value,
                           struct error *error) {
    return set(options, name, value, false, error);
}

bool compile_options_allow(const struct compile_options *options, enum pass_id id) {
    const struct pass *pass = pipeline_passes[id];
    if (id == PASS_DECOMPOSE || id == PASS_PROPAGATE_RESHAPES) {
        return options->core_opset || options->executable;
    }
    if (id == PASS_QUANTIZE) {
        return options->quantize != SCHEME_FLOAT;
    }
    if (options->executable) {
        return pass->scope != FOR_GRAPHS &&
               ((id != PASS_EXPAND && id != PASS_PARTITION) || options->delegate != DELEGATE_NONE);
    }
    return pass_serves(pass, options->target);
}

bool compile_options_choose(const struct compile_options *options, enum pass_id id) {
    bool is_needed = pipeline_passes[id]->is_required || id == PASS_PARTITION;
    /* Whatever ran leaves logical contents, and only `legalize` makes a program of them again. */
    for (enum pass_id other = 0; id == PASS_LEGALIZE && other < id; other++) {
        is_needed |= compile_options_choose(options, other);
    }
    return compile_options_allow(options, id) &&
           (is_needed ||
            (!options->skip.has[id] && (!options->passes_chosen || options->passes.has[id])));
}

static bool was_given(const struct compile_options *options, const char *name) {
    uint32_t index = 0;
    while (strcmp(table[index].description.name, name) != 0) {
        index++;
    }
    return options->given >> index & 1;
}

bool compile_options_demand_check(const struct compile_options *options) {
    return options->verify && was_given(options, "verify");
}

/* A delegate goes with one target, and is its default. */
static bool settle_executable(struct compile_options *options, struct error *error) {
    const struct backend *given = delegate_backends[options->delegate];
    if (!was_given(options, "target")) {
        set_target(options, span_of(given ? given->target : "executorch"), error);
    }
    enum delegate_choice own = DELEGATE_NONE + 1;
    while (own < DELEGATE_COUNT &&
           strcmp(delegate_backends[own]->target, options->target->name) != 0) {
        own++;
    }
    if (own == DELEGATE_COUNT) {
        return error_set(error, ERROR_INVALID_OPTION,
                         "format=pte needs the target executorch or vulkan, not %s.",
                         options->target->name);
    }
    if (given && strcmp(given->target, options->target->name) != 0) {
        return error_set(error, ERROR_INVALID_OPTION,
                         "The target %s takes the delegate %s or none.", options->target->name,
                         delegate_backends[own]->name);
    }
    options->delegate = options->skip.has[PASS_PARTITION]       ? DELEGATE_NONE
                        : options->delegate == DELEGATE_DEFAULT ? own
                                                                : options->delegate;
    if (options->keep.text[0]) {
        return error_set(
            error, ERROR_INVALID_OPTION,
            "keep does not go with format=pte, where the runtime's kernels decide what stays whole.");
    }
    return true;
}

bool compile_options_check(struct compile_options *options, struct error *error) {
    if (options->executable && !settle_executable(options, error)) {
        return false;
    }
    if (!options->executable &&
        (options->delegate != DELEGATE_DEFAULT || options->bounds.text[0])) {
        return error_set(error, ERROR_INVALID_OPTION, "delegate and bounds need format=pte.");
    }
    if (!options->executable && options->shared_arenas) {
        return error_set(error, ERROR_INVALID_OPTION, "shared_arenas needs format=pte.");
    }
    if (!options->executable && (options->quantize || options->external_weights.text[0])) {
        return error_set(error, ERROR_INVALID_OPTION,
                         "quantize and external_weights need format=pte.");
    }
    if (options->keep_float.text[0] && !options->quantize) {
        return error_set(error, ERROR_INVALID_OPTION, "keep_float needs quantize=int8 or int4.");
    }
    if (options->keep.text[0] && !options->core_opset) {
        return error_set(error, ERROR_INVALID_OPTION, "keep needs opset=core.");
    }
    for (enum pass_id id = 0; id < PASS_COUNT; id++) {
        if (options->skip.has[id] && pipeline_passes[id]->is_required &&
            compile_options_allow(options, id)) {
            return error_set(error, ERROR_INVALID_OPTION,
                             "This opset and format need the pass %s. Take it out of `skip`.",
                             pipeline_passes[id]->name);
        }
        if (options->passes.has[id] && !compile_options_allow(options, id)) {
            return error_set(
                error, ERROR_INVALID_OPTION,
                "The target %s does not run %s with this opset and format. Choose a target that does.",
                options->target->name, pipeline_passes[id]->name);
        }
    }
    return true;
}
