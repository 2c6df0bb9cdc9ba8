#ifndef DEALIAS_PASSES_FUSE_WIDEN_H
#define DEALIAS_PASSES_FUSE_WIDEN_H

#include "passes/rewrite/pass.h"

/* The pass `widen-bfloat16`: computes in float32, which delegates have, and rounds only the results
 * that something needs in bfloat16. */
void widen_bfloat16(struct pass_run *run);

#endif
