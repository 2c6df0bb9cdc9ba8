/* The sign of a float tensor, as far as the few calls before it prove it. It holds for all elements
 * that are not NaN. */
#ifndef DEALIAS_PASSES_REWRITE_SIGN_H
#define DEALIAS_PASSES_REWRITE_SIGN_H

#include "passes/ops/op.h"

/* Not subnormal either, as a variance plus an epsilon is. */
bool value_is_positive(const struct program *program, value_id value);

#endif
