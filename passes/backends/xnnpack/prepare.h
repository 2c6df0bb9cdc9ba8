/* Restates the operators that would cut a partition in two, or copy more than they need. */
#ifndef DEALIAS_PASSES_BACKENDS_XNNPACK_PREPARE_H
#define DEALIAS_PASSES_BACKENDS_XNNPACK_PREPARE_H

#include "passes/rewrite/formula.h"
#include "passes/rewrite/pass.h"

void prepare_operators(struct pass_run *run);

/* What `x` is a view of, if it is one of this kind. */
static inline value_id step_operand(struct builder *b, value_id x, enum step_kind kind) {
    const struct node *producer = program_value(b->program, x)->producer;
    return producer && value_step(b->program, x, kind) ? node_operand(producer, 0) : NO_VALUE;
}

#endif
