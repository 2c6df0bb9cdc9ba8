/* Attention in operators that XNNPACK has, with no copy of the keys and values for each query head.
 */
#include "passes/backends/xnnpack/prepare.h"
#include "passes/backends/xnnpack/translate.h"

enum {
    ATTENTION_MASK = 3,
    ATTENTION_DROPOUT = 4,
    ATTENTION_IS_CAUSAL = 5,
    ATTENTION_SCALE = 6,
    ATTENTION_IS_GROUPED = 7,
};

/* [batch, groups, 1, length, width] if `x` repeats each head of that for a group; else NO_VALUE. */
static value_id before_repeating(struct builder *b, value_id x) {
    value_id repeated = step_operand(b, x, STEP_RESHAPE);
    while (repeated && program_value(b->program, repeated)->producer &&
           program_value(b->program, repeated)->producer->op->id == OP_CLONE) {
        repeated = node_operand(program_value(b->program, repeated)->producer, 0);
    }
    value_id heads = repeated ? step_operand(b, repeated, STEP_EXPAND) : NO_VALUE;
    if (!heads || rank_of(b, heads) != 5 || rank_of(b, repeated) != 5 ||
        size_of(b, heads, 2) != 1 || size_of(b, heads, 1) != size_of(b, repeated, 1)) {
        return NO_VALUE;
    }
    bool same_rest =
        size_of(b, heads, 0) == size_of(b, x, 0) && size_of(b, heads, 3) == size_of(b, x, 2) &&
        size_of(b, heads, 4) == size_of(b, x, 3) && size_of(b, repeated, 0) == size_of(b, x, 0) &&
        size_of(b, repeated, 3) == size_of(b, x, 2) && size_of(b, repeated, 4) == size_of(b, x, 3);
    return same_rest ? heads : NO_VALUE;
}

/* Gives the heads that share their keys a dimension of their own, over which a product broadcasts.
 * The heads of a single query may be taken as rows, which is faster still. */
static value_id in_groups(struct builder *b, value_id x, sym groups, bool may_be_rows) {
    sym heads = size_of(b, x, 1);
    if (!sym_is_constant(heads) || groups < 1 || groups >= heads || heads % groups) {
        return NO_VALUE;
    }
    sym length = size_of(b, x, 2);
    bool as_rows = length == 1 && may_be_rows;
    return emit_view(b, x,
                     SYMS(size_of(b, x, 0), groups, as_rows ? 1 : heads / groups,
                          as_rows ? heads / groups : length, size_of(b, x, 3)));
}

struct attention {
    value_id query;
    value_id key;
    value_id value;
    value_id mask;
};

static bool group_heads(struct builder *b, struct attention *a, bool is_causal) {
    if (rank_of(b, a->query) != 4 || rank_of(b, a->key) != 4 || rank_of(b, a->value) != 4 ||
        (a->mask && rank_of(b, a->mask) > 2 && size_of(b, a->mask, -3) != 1)) {
        return false;
    }
    value_id key = before_repeating(b, a->key);
    value_id value = before_repeating(b, a->value);
    if (!key || !value) {
        key = a->key;
        value = a->value;
    }
    sym groups = size_of(b, key, 1);
    value_id query =
        size_of(b, value, 1) == groups ? in_groups(b, a->query, groups, !is_causal) : NO_VALUE;
    if (!query) {
        return false;
    }
    a->query = query;
    a->key = rank_of(b, key) == 5 ? key : emit_unsqueeze(b, key, 2);
    a->value = rank_of(b, value) == 5 ? value : emit_unsqueeze(b, value, 2);
    if (a->mask && rank_of(b, a->mask) == 4 && size_of(b, a->mask, 0) != 1) {
        a->mask = emit_unsqueeze(b, a->mask, 1);
    }
    return true;
}

/* PyTorch gives zeros for a query that sees no key. XNNPACK cannot select, so such a query sees all
 * keys, and its result is multiplied by 0. What depends on the mask alone runs once for all layers,
 * outside the delegate. */
static value_id masked_attention(struct builder *b, struct attention a, double scale) {
    bool is_boolean = dtype_of(b, a.mask) == DTYPE_BOOL;
    value_id sees_any =
        emit(b, "any.dim", is_boolean ? a.mask : emit_ne(b, a.mask, -INFINITY), -1, true);
    value_id zero = emit_as_tensor(b, 0.0, DTYPE_FLOAT32);
    value_id bias = is_boolean
                        ? emit_where(b, a.mask, zero, emit_where(b, sees_any, -INFINITY, zero))
                        : emit_where(b, sees_any, emit_widen(b, a.mask), zero);
    value_id scores = emit(b, "matmul", emit_scale(b, emit_widen(b, a.query), scale),
                           emit_transpose(b, emit_widen(b, a.key), -2, -1));
    value_id weights = emit(b, "_softmax", emit_add(b, scores, bias), -1, false);
    value_id result = emit_mul(b, emit(b, "matmul", weights, emit_widen(b, a.value)),
                               emit_cast(b, sees_any, DTYPE_FLOAT32));
    return emit_cast(b, result, dtype_of(b, a.query));
}

static bool hides_nothing(struct builder *b, value_id mask) {
    const struct constant *constant = program_value(b->program, mask)->constant;
    struct number_range range = constant ? constant_range(constant) : (struct number_range){0, 1};
    return range.least == range.most && range.least == (dtype_of(b, mask) == DTYPE_BOOL);
}

value_id restate_attention(struct builder *b, const struct node *node) {
    struct attention a = {node_operand(node, 0), node_operand(node, 1), node_operand(node, 2),
                          optional(node, ATTENTION_MASK)};
    const struct argument *scale = &node->arguments[ATTENTION_SCALE];
    bool is_causal = !argument_is_number(&node->arguments[ATTENTION_IS_CAUSAL], 0);
    if (!argument_is_number(&node->arguments[ATTENTION_DROPOUT], 0) || (is_causal && a.mask) ||
        argument_is_value(scale) || !sym_is_constant(size_of(b, a.query, -1)) ||
        (a.mask && rank_of(b, a.mask) == 0) || layout_is_empty(type_of(b, a.key))) {
        return NO_VALUE;
    }
    a.mask = a.mask && hides_nothing(b, a.mask) ? NO_VALUE : a.mask;
    if (!group_heads(b, &a, is_causal) && rank_of(b, a.query) > 2 &&
        !argument_is_number(&node->arguments[ATTENTION_IS_GROUPED], 0) &&
        (size_of(b, a.query, -3) != size_of(b, a.key, -3) ||
         size_of(b, a.query, -3) != size_of(b, a.value, -3))) {
        return NO_VALUE;
    }
    double factor = scale->kind == ARGUMENT_NONE ? 1 / sqrt((double)size_of(b, a.query, -1))
                                                 : argument_to_double(scale);
    value_id result = a.mask ? masked_attention(b, a, factor)
                             : emit(b, "scaled_dot_product_attention", a.query, a.key, a.value,
                                    a.mask, 0.0, is_causal, factor);
    return emit_view(b, result, sizes_of(b, node->results->value));
}

/* The same grouping for attention that is written out as products with repeated heads. */
value_id restate_grouped_product(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    value_id y = node_operand(node, 1);
    if (rank_of(b, x) != 4 || rank_of(b, y) != 4 || size_of(b, x, 1) != size_of(b, y, 1)) {
        return NO_VALUE;
    }
    const struct step *permute = value_step(b->program, y, STEP_PERMUTE);
    bool is_transposed = permute && memcmp(permute->order, (uint8_t[]){0, 1, 3, 2}, 4) == 0;
    value_id shared = before_repeating(b, is_transposed ? step_operand(b, y, STEP_PERMUTE) : y);
    value_id grouped = shared ? in_groups(b, x, size_of(b, shared, 1), true) : NO_VALUE;
    if (!grouped) {
        return NO_VALUE;
    }
    value_id product =
        emit(b, "matmul", grouped, is_transposed ? emit_transpose(b, shared, -2, -1) : shared);
    return emit_view(b, product, sizes_of(b, node->results->value));
}
