/* Rebuilds the autocast regions that `functionalize` inlined. */
#ifndef DEALIAS_PASSES_LOWER_AUTOCAST_H
#define DEALIAS_PASSES_LOWER_AUTOCAST_H

#include "passes/rewrite/pass.h"
#include "proto/ir/autocast.h"

/* Moves each run of tagged nodes of the graph into a region. Its subgraphs are left alone. */
void autocast_outline(struct pass_run *run, struct graph *graph);

#endif
