/* Autocast regions. `functionalize` inlines them and tags the nodes that ran inside, so that
 * writes, views and rewrites cross their borders freely. `legalize` draws the regions again around
 * the tagged nodes. */
#ifndef DEALIAS_PASSES_LOWER_AUTOCAST_H
#define DEALIAS_PASSES_LOWER_AUTOCAST_H

#include "passes/pass.h"

/* The arguments of `wrap_with_autocast` that come before its body. */
enum {
    AUTOCAST_DEVICE,
    AUTOCAST_DTYPE,
    AUTOCAST_ENABLED,
    AUTOCAST_CACHE_ENABLED,
    AUTOCAST_SETTING_COUNT,
};

struct autocast {
    struct argument settings[AUTOCAST_SETTING_COUNT];
    const struct node *origin;
    const struct autocast *outer; /* within the same graph */
};

/* Moves each run of tagged nodes of the graph into a region. Its subgraphs are left alone. */
void autocast_outline(struct pass_run *run, struct graph *graph);

#endif
