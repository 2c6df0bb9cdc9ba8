/* Core ATen, the operators that PyTorch asks every backend to have, as an opset. */
#ifndef DEALIAS_PASSES_OPS_CORE_H
#define DEALIAS_PASSES_OPS_CORE_H

#include "passes/ops/registry.h"
#include "passes/ops/target.h"

/* Whether a call is Core ATen, or will be once views are lowered. What is not ATen's to decompose
 * counts too: assertions, scalar arithmetic, control flow and custom operators. */
bool node_is_core(const struct node *node);

/* Core ATen and the operators in `keep`, a list with commas: "aten.linear.default", or
 * "aten.linear" for all its overloads. An unknown name fails with ERROR_INVALID_OPTION. */
const struct opset *opset_core(struct context *context, const struct registry *registry,
                               struct span keep);

#endif
