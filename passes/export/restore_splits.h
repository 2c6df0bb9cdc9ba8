/* Makes the pieces of a split one call again, where their bounds depend on data.
 *
 * A slice clamps its bounds, so PyTorch must know whether they are in range to trace its `_copy`
 * variant, and refuses such a one. A split only asserts that. It needs no offsets either. */
#ifndef DEALIAS_PASSES_EXPORT_RESTORE_SPLITS_H
#define DEALIAS_PASSES_EXPORT_RESTORE_SPLITS_H

#include "passes/rewrite/pass.h"

/* The slices must have their final strides, which the results of the split keep. */
void restore_splits(struct pass_run *run);

#endif
