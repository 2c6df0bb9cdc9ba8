/* The weights that an option names by patterns, such as `lm_head,layers.*.mlp`. A pattern matches
 * one or more whole parts of a dotted name, with the wildcards of a shell. */
#ifndef DEALIAS_PASSES_DEVICE_SELECTION_H
#define DEALIAS_PASSES_DEVICE_SELECTION_H

#include "passes/rewrite/pass.h"

struct selection {
    struct context *context;
    const char *option;
    VECTOR(struct pattern *) patterns;
    struct name_set places; /* a tied weight is selected by any of its names */
};

struct selection selection_create(struct context *context, const char *option,
                                  struct span patterns);

/* Enters the weights of one method. */
void selection_add(struct selection *selection, const struct program *program,
                   struct weights *weights);

/* After all methods: refuses a pattern that has matched nothing. */
void selection_check(const struct selection *selection);

bool selection_has(const struct selection *selection, struct weight weight);

#endif
