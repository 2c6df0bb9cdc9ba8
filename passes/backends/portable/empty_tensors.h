/* Calls of the kernels that go wrong if a dynamic size turns out to be 0. Each gets a few scalar
 * instructions around it, which copy nothing. */
#ifndef DEALIAS_PASSES_BACKENDS_PORTABLE_EMPTY_TENSORS_H
#define DEALIAS_PASSES_BACKENDS_PORTABLE_EMPTY_TENSORS_H

#include "passes/backends/portable/emitter.h"

/* The optimized `mm` and `bmm` leave a sum of no terms unwritten, so it is cleared after them. */
void emit_product(struct emitter *emitter, const struct node *node);

/* For an empty result the optimized `log_softmax` divides by zero, and `constant_pad_nd` fails.
 * They are skipped then. */
void emit_log_softmax_kernel(struct emitter *emitter, const struct node *node);
void emit_padding(struct emitter *emitter, const struct node *node);

/* `cat` leaves out a piece with no elements, so pieces with no rows are joined to no columns. After
 * the call, this gives the result the sizes that it should have. */
void emit_joined_sizes(struct emitter *emitter, const struct node *node, uint32_t dim);

/* XNNPACK fails on many empty tensors. So the call of a delegate is skipped if a size of 0 leaves
 * it nothing to compute, and its results are only resized. */
void emit_delegate_unless_empty(struct emitter *emitter, const struct node *node,
                                struct instruction call);

#endif
