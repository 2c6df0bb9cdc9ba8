/* The error for operators that are not in the table. */
#ifndef DEALIAS_PASSES_OPS_UNKNOWN_H
#define DEALIAS_PASSES_OPS_UNKNOWN_H

#include "passes/ops/registry.h"

/* Fails at `first`, and names every operator of the program that `registry` lacks. */
_Noreturn void refuse_unknown_operators(const struct program *program,
                                        const struct registry *registry, const struct node *first);

#endif
