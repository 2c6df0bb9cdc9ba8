/* Decompositions of Core ATen operators. They run only where a device's opset turns a call down;
 * the reasons are in backends/portable/rules_compute.c. */
#ifndef DEALIAS_PASSES_DECOMPOSE_DEVICE_H
#define DEALIAS_PASSES_DECOMPOSE_DEVICE_H

#include "passes/decompose/decomposition.h"

/* The same call with operands of a plainer kind, which is offered to the opset again. Declines if
 * they are as plain as they can be. */
struct tensor_list emit_with_plainer_operands(struct builder *b, const struct node *node);

/* A call of `add` or `sub` on complex numbers, as the operator `name` on their parts. */
value_id emit_complex_sum(struct builder *b, const struct node *node, const char *name);

#endif
