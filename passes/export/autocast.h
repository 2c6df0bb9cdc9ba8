/* Rebuilds the autocast regions that `functionalize` inlined. */
#ifndef DEALIAS_PASSES_EXPORT_AUTOCAST_H
#define DEALIAS_PASSES_EXPORT_AUTOCAST_H

#include "passes/rewrite/pass.h"
#include "proto/ir/autocast.h"

/* Moves each run of tagged nodes into a region, in the graph and in its subgraphs. */
void autocast_outline(struct pass_run *run, struct graph *graph);

#endif
