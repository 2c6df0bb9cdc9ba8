/* The checker of meaning: whether an answer computes what its request does.
 *
 * It shares only the graph and the operator table with the passes, and runs no arithmetic. */
#ifndef DEALIAS_PASSES_VERIFY_EQUIVALENCE_H
#define DEALIAS_PASSES_VERIFY_EQUIVALENCE_H

#include "passes/ops/registry.h"
#include "proto/ir/diagnostics.h"

void equivalence_register_kernels(struct context *context, struct registry *registry);

/* Both programs are bound to `registry`, and each has its own values and syms. The request is as it
 * was read. Fails with ERROR_REFUTED if they differ. */
struct verification equivalence_compare(const struct registry *registry,
                                        const struct program *request,
                                        const struct program *answer);

#endif
