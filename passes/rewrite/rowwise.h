/* Calls that treat each row of their operands alike and by itself, so that it does not matter into
 * which leading dimensions the rows are arranged. A row runs along the last dimension. */
#ifndef DEALIAS_PASSES_REWRITE_ROWWISE_H
#define DEALIAS_PASSES_REWRITE_ROWWISE_H

#include "passes/rewrite/builder.h"

enum {
    ROWWISE_OPERATORS = 9
};

/* The operators that are row-wise for some arguments, besides the pointwise ones. */
struct rowwise_operators {
    const struct op *ops[ROWWISE_OPERATORS];
};

struct rowwise_operators rowwise_operators(struct builder *builder);

/* If so, each tensor operand either has the rows of the results, or is one row that all share. */
bool node_is_rowwise(const struct program *program, const struct rowwise_operators *operators,
                     const struct node *node);

/* Makes such a call name its dimension from the end, which holds at any rank. */
void rowwise_count_from_end(const struct program *program, struct node *node);

/* Whether the two have the same leading dimensions. */
bool same_rows(const struct tensor_type *a, const struct tensor_type *b);

#endif
