/* Names for the values and nodes that the passes made. */
#ifndef DEALIAS_PASSES_EXPORT_NAMES_H
#define DEALIAS_PASSES_EXPORT_NAMES_H

#include "passes/rewrite/pass.h"

/* Makes every name of a graph unique, keeping those of the input program where it can, and drops
 * the signatures in `module_call_graph` whose names are no longer true. */
void name_values(struct pass_run *run);

/* A listing of a program whose passes are still running. New values get a name just for it. */
struct span list_unfinished(struct program *program, bool sources);

#endif
