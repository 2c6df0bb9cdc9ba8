/* Attention in which a group of query heads shares one head of keys and values. The heads are the
 * third dimension from the end. */
#ifndef DEALIAS_PASSES_REWRITE_HEADS_H
#define DEALIAS_PASSES_REWRITE_HEADS_H

#include "passes/rewrite/formula.h"

struct attention {
    value_id query;
    value_id key;
    value_id value;
    bool is_grouped;
};

/* Many models repeat each head for its group, by an expand and a reshape, until `x` has as many as
 * `query`. This gives the heads as they were before that, or else NO_VALUE. */
value_id emit_unrepeated(struct builder *b, value_id x, value_id query);

/* Does that to the keys and the values, if both are repeated. */
void attention_unrepeat(struct builder *b, struct attention *attention);

/* `x @ y`, where each head of `y` serves a group of heads of `x`. Those are just more rows, so `y`
 * need not be repeated. */
value_id emit_grouped_matmul(struct builder *b, value_id x, value_id y);

#endif
