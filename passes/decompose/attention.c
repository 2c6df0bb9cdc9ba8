/* Attention: softmax(scale * Q K^T + bias) V.
 *
 * All that depends on the mask alone is computed from the mask alone, so that layers which share a
 * mask share that work. */
#include "passes/decompose/decomposition.h"

/* Query `i` sees the keys up to `i`. */
static value_id causal_mask(struct builder *b, sym queries, sym keys) {
    value_id rows = emit_unsqueeze(b, emit_arange(b, queries, DTYPE_INT64), 1);
    return emit_ge(b, rows, emit_arange(b, keys, DTYPE_INT64));
}

static value_id as_bias(struct builder *b, value_id mask, enum dtype dtype) {
    return dtype_of(b, mask) == DTYPE_BOOL
               ? emit_where(b, mask, emit_as_tensor(b, 0.0, dtype), -INFINITY)
               : emit_cast(b, mask, dtype);
}

/* Whether a row has a key that is not masked out. PyTorch gives zeros for the others, not NaN. */
static value_id has_keys(struct builder *b, value_id mask) {
    value_id visible = dtype_of(b, mask) == DTYPE_BOOL ? mask : emit_ne(b, mask, -INFINITY);
    return emit(b, "any.dim", visible, -1, true);
}

/* Many models repeat each head of their keys and values for its group of queries, by an expand and
 * a reshape. This finds the heads as they were before that, or NO_VALUE. */
static value_id before_repeating(struct builder *b, value_id x) {
    const struct program *program = b->program;
    if (!value_step(program, x, STEP_RESHAPE) || rank_of(b, x) < 3) {
        return NO_VALUE;
    }
    value_id repeated = node_operand(program_value(program, x)->producer, 0);
    if (!value_step(program, repeated, STEP_EXPAND) || rank_of(b, repeated) != rank_of(b, x) + 1) {
        return NO_VALUE;
    }
    value_id source = node_operand(program_value(program, repeated)->producer, 0);
    sym heads = size_of(b, repeated, -4);
    sym group = size_of(b, repeated, -3);
    bool is_repeat =
        syms_equal(sizes_of(b, repeated),
                   syms_replace(b, sizes_of(b, x), -3, SYMS(heads, group))) &&
        syms_equal(sizes_of(b, source), syms_replace(b, sizes_of(b, x), -3, SYMS(heads, 1)));
    return is_repeat ? emit_squeeze(b, source, -3) : NO_VALUE;
}

/* `x @ y`, where each head of `y` serves a group of heads of `x`. Those are just more rows, so `y`
 * need not be repeated. */
static value_id grouped_matmul(struct builder *b, value_id x, value_id y, bool grouped) {
    if (!grouped || size_of(b, x, -3) == size_of(b, y, -3)) {
        return emit_matmul(b, x, y);
    }
    sym heads = size_of(b, y, -3);
    sym rows = size_mul(b, size_div(b, size_of(b, x, -3), heads), size_of(b, x, -2));
    struct sym_list batch = syms_slice(sizes_of(b, x), 0, -3);
    value_id product = emit_matmul(
        b, emit_view(b, x, syms_join(b, batch, SYMS(heads, rows, size_of(b, x, -1)))), y);
    return emit_view(b, product,
                     syms_join(b, syms_slice(sizes_of(b, product), 0, -3),
                               SYMS(size_of(b, x, -3), size_of(b, x, -2), size_of(b, y, -1))));
}

static value_id scaled_query(struct builder *b, value_id query, const struct argument *scale) {
    sym width = size_of(b, query, -1);
    if (scale->kind != ARGUMENT_NONE) {
        return emit_scale(b, query, scale);
    }
    return sym_is_constant(width)
               ? emit_scale(b, query, 1 / sqrt((double)width))
               : emit_mul(b, query, emit(b, "rsqrt", emit_as_tensor(b, width, dtype_of(b, query))));
}

struct scored {
    value_id scores;
    value_id bias; /* that is in them, or NO_VALUE */
};

static struct scored masked_scores(struct builder *b, value_id query, value_id key, value_id mask,
                                   bool is_causal, const struct argument *scale, bool grouped) {
    value_id queries = scaled_query(b, emit_widen(b, query), scale);
    value_id scores =
        grouped_matmul(b, queries, emit_transpose(b, emit_widen(b, key), -2, -1), grouped);
    enum dtype dtype = dtype_of(b, scores);
    value_id bias = mask ? as_bias(b, mask, dtype) : NO_VALUE;
    if (is_causal) {
        value_id causal =
            as_bias(b, causal_mask(b, size_of(b, query, -2), size_of(b, key, -2)), dtype);
        bias = mask ? emit_add(b, bias, causal) : causal;
    }
    return (struct scored){bias ? emit_add(b, scores, bias) : scores, bias};
}

static value_id attention(struct builder *b, value_id query, value_id key, value_id value,
                          value_id mask, double dropout, bool is_causal,
                          const struct argument *scale, bool grouped) {
    value_id fewer_keys = before_repeating(b, key);
    value_id fewer_values = before_repeating(b, value);
    if (fewer_keys && fewer_values && rank_of(b, query) >= 3 &&
        size_of(b, query, -3) == size_of(b, key, -3) &&
        size_of(b, key, -3) == size_of(b, value, -3)) {
        key = fewer_keys;
        value = fewer_values;
        grouped = true;
    }
    struct scored scored = masked_scores(b, query, key, mask, is_causal, scale, grouped);
    value_id weights = emit_softmax(b, scored.scores, -1);
    if (mask) {
        weights = emit_where(b, has_keys(b, is_causal ? scored.bias : mask), weights, 0.0);
    }
    if (dropout > 0) {
        weights = emit(b, "native_dropout", contiguous(weights), dropout, true);
    }
    return emit_cast(b, grouped_matmul(b, weights, emit_widen(b, value), grouped),
                     dtype_of(b, query));
}
DECOMPOSITION(attention, TENSOR, TENSOR, TENSOR, OPTIONAL_TENSOR, FLOAT, BOOL, ANY, BOOL);

static struct tensor_list fused_attention(struct builder *b, value_id query, value_id key,
                                          value_id value, double dropout, bool is_causal,
                                          value_id mask, const struct argument *scale) {
    value_id result = emit(b, "scaled_dot_product_attention", query, key, value, mask, dropout,
                           is_causal, scale, size_of(b, query, -3) != size_of(b, key, -3));
    value_id scores = masked_scores(b, query, key, mask, is_causal, scale, true).scores;
    value_id log_total = emit(b, "logsumexp", scores, SYMS(-1));
    return RESULTS(b, result, emit_where(b, emit_eq(b, log_total, -INFINITY), 0, log_total));
}
DECOMPOSITION_OF_MANY(fused_attention, TENSOR, TENSOR, TENSOR, FLOAT, BOOL, OPTIONAL_TENSOR, ANY);

static value_id safe_softmax(struct builder *b, value_id x, int64_t dim, enum dtype dtype) {
    value_id any_finite = emit(b, "any.dim", emit_ne(b, x, -INFINITY), dim, true);
    return emit_where(b, any_finite, emit_softmax(b, emit_cast(b, x, dtype), dim), 0.0);
}
DECOMPOSITION(safe_softmax, TENSOR, INT, DTYPE);

const struct kernel_entry attention_decompositions[] = {
    {&attention_kernel, "scaled_dot_product_attention"},
    {&fused_attention_kernel, "_scaled_dot_product_flash_attention_for_cpu"},
    {&safe_softmax_kernel, "_safe_softmax"},
    {0},
};
