#include "passes/rewrite/heads.h"

/* What `x` is a view of, or of a copy of, if it is a view of this kind. */
static value_id viewed(struct builder *b, value_id x, enum step_kind kind) {
    const struct node *producer = x ? program_value(b->program, x)->producer : NULL;
    if (producer && producer->op->id == OP_CLONE) {
        x = node_operand(producer, 0);
        producer = program_value(b->program, x)->producer;
    }
    return producer && value_step(b->program, x, kind) ? node_operand(producer, 0) : NO_VALUE;
}

value_id emit_unrepeated(struct builder *b, value_id x, value_id query) {
    value_id repeated = viewed(b, x, STEP_RESHAPE);
    value_id source = viewed(b, repeated, STEP_EXPAND);
    if (!source || rank_of(b, x) < 3 || rank_of(b, query) < 3 ||
        rank_of(b, repeated) != rank_of(b, x) + 1 || size_of(b, x, -3) != size_of(b, query, -3)) {
        return NO_VALUE;
    }
    sym heads = size_of(b, repeated, -4);
    sym group = size_of(b, repeated, -3);
    bool is_repeat =
        syms_equal(sizes_of(b, repeated),
                   syms_replace(b, sizes_of(b, x), -3, SYMS(heads, group))) &&
        syms_equal(sizes_of(b, source), syms_replace(b, sizes_of(b, x), -3, SYMS(heads, 1)));
    if (!is_repeat) {
        return NO_VALUE;
    }
    value_id unsqueezed = viewed(b, source, STEP_RESHAPE);
    return emit_view(b, unsqueezed ? unsqueezed : source,
                     syms_replace(b, sizes_of(b, x), -3, SYMS(heads)));
}

void attention_unrepeat(struct builder *b, struct attention *attention) {
    value_id key = emit_unrepeated(b, attention->key, attention->query);
    value_id value = emit_unrepeated(b, attention->value, attention->query);
    if (key && value) {
        *attention = (struct attention){attention->query, key, value, true};
    }
}

value_id emit_grouped_matmul(struct builder *b, value_id x, value_id y) {
    if (size_of(b, x, -3) == size_of(b, y, -3)) {
        return emit(b, "matmul", x, y);
    }
    sym heads = size_of(b, y, -3);
    sym rows = size_mul(b, size_div(b, size_of(b, x, -3), heads), size_of(b, x, -2));
    struct sym_list batch = syms_slice(sizes_of(b, x), 0, -3);
    value_id product = emit(
        b, "matmul", emit_view(b, x, syms_join(b, batch, SYMS(heads, rows, size_of(b, x, -1)))), y);
    return emit_view(b, product,
                     syms_join(b, syms_slice(sizes_of(b, product), 0, -3),
                               SYMS(size_of(b, x, -3), size_of(b, x, -2), size_of(b, y, -1))));
}
