/* decompose: rewrites each call that `run->opset` does not admit into calls that it does. A call
 * for which there is no way stays, with a `missed` remark. See decomposition.h for adding one. */
#ifndef DEALIAS_PASSES_DECOMPOSE_DECOMPOSE_H
#define DEALIAS_PASSES_DECOMPOSE_DECOMPOSE_H

#include "passes/ops/dispatch.h"
#include "passes/rewrite/pass.h"

void decompose(struct pass_run *run);

/* Registers the decompositions, and the inference rules that they rely on. */
void decompose_register_kernels(struct context *context, struct registry *registry);

/* ---- What is covered ---- */

struct decomposition_family {
    const char *name;
    const struct kernel_entry *entries;
};

/* Ends with {0}. */
extern const struct decomposition_family decomposition_families[];

/* In alphabetical order. */
span_vector decomposition_family_operators(struct context *context,
                                           const struct decomposition_family *family);

#endif
