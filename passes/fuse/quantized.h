/* What quantized.c and quantized_sums.c share. */
#ifndef DEALIAS_PASSES_FUSE_QUANTIZED_H
#define DEALIAS_PASSES_FUSE_QUANTIZED_H

#include "passes/ops/quantizers.h"
#include "passes/rewrite/rewriter.h"

/* What constant int8 levels would stand for if their zero points were 0. NULL for other weights. */
struct quantization *symmetric_quantization(const struct program *program,
                                            struct quantized_weights weights);

/* Emits a linear layer whose scheme the backend has no kernel for, as a sum of layers that it has
 * kernels for. `unrounded` is the input before it was quantized at run time, if it was. Returns
 * NO_VALUE, with nothing emitted, if there is no such sum. */
value_id emit_linear_as_sum(struct rewriter *rewriter, const struct node *node, value_id unrounded);

#endif
