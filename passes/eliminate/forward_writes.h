/* What the two halves of forward-writes share. */
#ifndef DEALIAS_PASSES_ELIMINATE_FORWARD_WRITES_H
#define DEALIAS_PASSES_ELIMINATE_FORWARD_WRITES_H

#include "passes/eliminate/stretch.h"
#include "passes/rewrite/rewriter.h"

/* Whether `node`, which may be NULL, scatters a slice or a select along this dimension. */
bool scatters_along(const struct node *node, uint32_t dim);

void merge_scatters(struct pass_run *run);

#endif
