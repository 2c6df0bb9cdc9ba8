/* The options of one compilation, as a query, an envelope or the command line gives them. */
#ifndef DEALIAS_PASSES_DRIVER_OPTIONS_H
#define DEALIAS_PASSES_DRIVER_OPTIONS_H

#include "passes/driver/targets.h"
#include "passes/quantize/scales.h"

enum output_form {
    OUTPUT_FORM_FULL,
    OUTPUT_FORM_PROGRAM,
    OUTPUT_FORM_DIAGNOSTICS,
    OUTPUT_FORM_TEXT,
};

struct pass_set {
    bool has[PASS_COUNT];
};

enum {
    MAX_OPTION_TEXT = 4096
};

/* The options outlive the text that they were read from, so they hold a copy. */
struct option_text {
    char text[MAX_OPTION_TEXT];
};

struct compile_options {
    const struct target *target;
    bool passes_chosen; /* else all of the target's passes run */
    struct pass_set passes;
    struct pass_set skip;
    struct pass_set print_after; /* passes whose reports carry a listing */
    bool print_input;            /* `print_after=input`: so does `before` */
    enum output_form output;
    bool strip_metadata;
    bool verify;
    bool core_opset;
    struct option_text keep; /* operators that `opset=core` leaves whole */
    bool executable;         /* `format=pte` */
    enum delegate_choice delegate;
    struct option_text bounds; /* maxima of dynamic sizes: "tokens.1:128,s3:8" */
    bool shared_arenas;        /* the app gives all methods the same arenas */
    enum scheme quantize;
    struct option_text keep_float; /* patterns of weights, as is the next */
    struct option_text external_weights;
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

/* Once all are set: fills in the defaults that depend on others, and says whether they go
 * together. */
bool compile_options_check(struct compile_options *options, struct error *error);

/* Whether `verify=true` was given, and is not just the default. */
bool compile_options_demand_check(const struct compile_options *options);

/* Whether a pass may run for this target, opset, format and delegate. */
bool compile_options_allow(const struct compile_options *options, enum pass_id id);

/* Whether it does. */
bool compile_options_choose(const struct compile_options *options, enum pass_id id);

#endif
