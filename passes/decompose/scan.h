/* Builds a loop as a call of `higher_order.scan`:
 *
 *     struct scan scan = scan_start(b);
 *     value_id total = scan_carry(&scan, zero);
 *     value_id row = scan_over(&scan, rows);
 *     value_id next = emit_add(&scan.body, total, row);
 *     struct tensor_list results = scan_finish(&scan, TENSORS(next, next));
 *
 * Operands are declared in this order: carried, scanned, captured. Each function returns the value
 * that stands for its operand in the body. NO_VALUE passes through them all. */
#ifndef DEALIAS_PASSES_DECOMPOSE_SCAN_H
#define DEALIAS_PASSES_DECOMPOSE_SCAN_H

#include "passes/rewrite/formula.h"

struct scan {
    struct builder *outer;
    struct builder body;
    struct graph *graph;
    argument_list carried;
    argument_list scanned;
    argument_list captured;
};

struct scan scan_start(struct builder *outer);

value_id scan_carry(struct scan *scan, value_id initial);
value_id scan_over(struct scan *scan, value_id rows); /* along its first dimension */
value_id scan_capture(struct scan *scan, value_id fixed);

/* `outputs` are the next values of what is carried, and then any values to stack. The results are
 * parallel to them: the last values, and the stacks. */
struct tensor_list scan_finish(struct scan *scan, struct tensor_list outputs);

#endif
