/* The options of one compilation, as a query, an envelope or the command line gives them. */
#ifndef DEALIAS_PASSES_DRIVER_OPTIONS_H
#define DEALIAS_PASSES_DRIVER_OPTIONS_H

#include "proto/base/error.h"
#include "proto/base/span.h"

enum output_form {
    OUTPUT_FORM_FULL,
    OUTPUT_FORM_PROGRAM,
    OUTPUT_FORM_DIAGNOSTICS,
    OUTPUT_FORM_TEXT,
};

/* A bit for each pass of `pipeline_passes`. */
typedef uint32_t pass_set;

struct compile_options {
    const struct target *target;
    bool passes_chosen; /* else all of the target's passes run */
    pass_set passes;
    pass_set skip;
    pass_set print_after; /* passes whose reports carry a listing */
    bool print_input;     /* `print_after=input`: so does `before` */
    enum output_form output;
    bool strip_metadata;
    bool verify;
    uint32_t given; /* a bit for each option that was set, which an envelope does not override */
};

struct option_description {
    const char *name; /* "print_after", which the command line spells --print-after */
    const char *values;
    const char *help;
};

struct compile_options compile_options_default(void);

/* The option at `index`, or NULL past the last. */
const struct option_description *compile_options_describe(size_t index);

/* On a bad name or value, the error lists the valid ones. */
bool compile_options_set(struct compile_options *options, struct span name, struct span value,
                         struct error *error);

/* The same, but an option that is already set keeps its value. */
bool compile_options_offer(struct compile_options *options, struct span name, struct span value,
                           struct error *error);

/* Once all are set: whether they go together. A pass runs only under a target that has it. */
bool compile_options_check(const struct compile_options *options, struct error *error);

#endif
