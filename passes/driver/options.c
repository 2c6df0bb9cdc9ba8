#include "passes/driver/options.h"

#include <stdio.h>

#include "passes/driver/pipeline.h"

enum {
    MOST_CHOICES = MAX_PASSES + 2,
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
    return error_set(error, ERROR_INVALID_OPTION, "Unknown %s \"%.*s\". Valid: %s.", what,
                     SPAN_ARGS(word), valid);
}

static struct choices pass_names(void) {
    struct choices choices = {.count = 0};
    for (; pipeline_passes[choices.count]; choices.count++) {
        choices.names[choices.count] = pipeline_passes[choices.count]->name;
    }
    return choices;
}

/* A bit for each word of a comma-separated list. */
static bool choose_several(struct choices choices, struct span list, uint32_t *bits,
                           struct error *error) {
    *bits = 0;
    for (size_t start = 0, end = 0; start < list.size; start = ++end) {
        while (end < list.size && list.data[end] != ',' && list.data[end] != ' ') {
            end++;
        }
        uint32_t index = 0;
        struct span word = {list.data + start, end - start};
        if (word.size && !choose(choices, "pass", word, &index, error)) {
            return false;
        }
        *bits |= (uint32_t)(word.size != 0) << index;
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
    return choose_several(pass_names(), value, &options->passes, error);
}

static bool set_skip(struct compile_options *options, struct span value, struct error *error) {
    return choose_several(pass_names(), value, &options->skip, error);
}

static bool set_print_after(struct compile_options *options, struct span value,
                            struct error *error) {
    struct choices choices = pass_names();
    uint32_t input = choices.count;
    choices.names[choices.count++] = "input";
    choices.names[choices.count++] = "all";
    uint32_t bits;
    if (!choose_several(choices, value, &bits, error)) {
        return false;
    }
    options->print_after = bits >> (input + 1) ? UINT32_MAX : bits;
    options->print_input = options->print_after >> input & 1;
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
    {{"verify", "true|false", "Also compare the result's meaning with the input's."}, set_verify},
    {{"print_after", "PASS,...|input|all", "Add a listing of the program after these passes."},
     set_print_after},
};

enum {
    OPTION_COUNT = sizeof table / sizeof *table
};

struct compile_options compile_options_default(void) {
    struct compile_options options = {0};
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

bool compile_options_check(const struct compile_options *options, struct error *error) {
    pass_set foreign = options->passes & ~target_passes(options->target);
    for (uint32_t i = 0; pipeline_passes[i]; i++) {
        if (foreign >> i & 1) {
            return error_set(error, ERROR_INVALID_OPTION,
                             "The target %s does not run %s. Choose a target that does; "
                             "GET /v1/targets lists them.",
                             options->target->name, pipeline_passes[i]->name);
        }
    }
    return true;
}
