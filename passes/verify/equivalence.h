/* The equivalence checker: whether an output program computes what its input program does.
 *
 * It shares only the graph and the operator table with the passes, and runs no arithmetic. */
#ifndef DEALIAS_PASSES_VERIFY_EQUIVALENCE_H
#define DEALIAS_PASSES_VERIFY_EQUIVALENCE_H

#include "passes/ops/registry.h"
#include "proto/ir/diagnostics.h"

void equivalence_register_kernels(struct context *context, struct registry *registry);

/* Both programs are bound to `registry`, and each has its own values and syms. The input program is
 * as it was read. Fails with ERROR_REFUTED if they differ. */
struct verification equivalence_compare(const struct registry *registry,
                                        const struct program *original,
                                        const struct program *compiled);

#endif
