/* Connects the nodes of a program that was just read to their operators. */
#ifndef DEALIAS_PASSES_OPS_BIND_H
#define DEALIAS_PASSES_OPS_BIND_H

#include "passes/ops/registry.h"

/* Sets each node's `op`, and gives it one argument for each parameter of the schema, in order.
 * Fails if arguments or results do not fit. An unknown operator is refused, or with
 * `tolerate_unknown` left unbound. */
void program_bind(struct program *program, const struct registry *registry, bool tolerate_unknown);

/* Fails with `code` unless the arguments and results of a bound node fit its schema. */
void node_check_schema(const struct program *program, const struct node *node,
                       enum error_code code);

#endif
