/* The dtypes of a call's results, from the rules in aten.txt, which are derived from PyTorch. Type
 * inference asks for them, and so does `functionalize` when it calls a functional variant. */
#ifndef DEALIAS_PASSES_OPS_RESULT_DTYPE_H
#define DEALIAS_PASSES_OPS_RESULT_DTYPE_H

#include "passes/ops/op.h"

/* The dtype in which the call computes, before its own rule applies; DTYPE_UNKNOWN if it has no
 * operand to compute with. A foreach operator is asked about one `item` of its lists; all others
 * with ALL_ITEMS. */
enum {
    ALL_ITEMS = -1
};
enum dtype node_operand_dtype(const struct program *program, const struct node *node, int64_t item);

/* The dtype of result `index` when `op` computes in `operand`; DTYPE_UNKNOWN if the table does not
 * say. */
enum dtype op_result_dtype(const struct op *op, uint32_t index, enum dtype operand);

#endif
