/* Attention: softmax(scale * Q K^T + bias) V.
 *
 * All that depends on the mask alone is computed from the mask alone, so that layers which share a
 * mask share that work. */
#include "passes/decompose/decomposition.h"
#include "passes/rewrite/heads.h"

static value_id product(struct builder *b, value_id x, value_id y, bool grouped) {
    return grouped ? emit_grouped_matmul(b, x, y) : emit_matmul(b, x, y);
}

static value_id biased_scores(struct builder *b, value_id query, value_id key, value_id bias,
                              double scale, bool grouped) {
    value_id queries = emit_scale(b, query, scale);
    value_id scores = product(b, queries, emit_transpose(b, key, -2, -1), grouped);
    return bias ? emit_add(b, scores, bias) : scores;
}

static value_id attention(struct builder *b, value_id query, value_id key, value_id value,
                          value_id bias, double scale, bool grouped) {
    return product(b, emit_softmax(b, biased_scores(b, query, key, bias, scale, grouped), -1),
                   value, grouped);
}
DECOMPOSITION(attention, TENSOR, TENSOR, TENSOR, OPTIONAL_TENSOR, FLOAT, BOOL);

/* ---- PyTorch's operators ---- */

/* `mask`, in which query `i` also sees no key beyond `i`. */
static value_id with_causal_mask(struct builder *b, value_id mask, sym queries, sym keys) {
    value_id rows = emit_unsqueeze(b, emit_arange(b, queries, DTYPE_INT64), 1);
    value_id causal = emit_ge(b, rows, emit_arange(b, keys, DTYPE_INT64));
    return !mask                             ? causal
           : dtype_of(b, mask) == DTYPE_BOOL ? emit_and(b, mask, causal)
                                             : emit_where(b, causal, mask, -INFINITY);
}

/* `hidden` is the bias of the keys that a boolean mask hides. */
static value_id as_bias(struct builder *b, value_id mask, struct operand hidden, enum dtype dtype) {
    return mask && dtype_of(b, mask) == DTYPE_BOOL
               ? emit_where(b, mask, emit_as_tensor(b, 0.0, dtype), hidden)
               : emit_cast(b, mask, dtype);
}

/* Gives the scale as a number. One that is not static is applied to the queries instead. */
static double static_scale(struct builder *b, value_id *query, const struct argument *scale) {
    sym width = size_of(b, *query, -1);
    if (scale->kind == ARGUMENT_NONE ? sym_is_constant(width) : !argument_is_value(scale)) {
        return scale->kind == ARGUMENT_NONE ? 1 / sqrt((double)width) : argument_to_double(scale);
    }
    *query =
        scale->kind == ARGUMENT_NONE
            ? emit_mul(b, *query, emit(b, "rsqrt", emit_as_tensor(b, width, dtype_of(b, *query))))
            : emit_mul(b, *query, scale);
    return 1;
}

/* PyTorch gives zeros for a query that sees no key, not NaN. Here such a query sees all keys, and
 * its result is multiplied by 0, so that nothing selects among the scores. */
static value_id masked_attention(struct builder *b, value_id query, value_id key, value_id value,
                                 value_id mask, double dropout, bool is_causal,
                                 const struct argument *scale, bool grouped) {
    struct attention a = {query, key, value, grouped};
    attention_unrepeat(b, &a);
    a.query = emit_widen(b, a.query);
    a.key = emit_widen(b, a.key);
    a.value = emit_widen(b, a.value);
    enum dtype dtype = dtype_of(b, a.query);
    double factor = static_scale(b, &a.query, scale);
    value_id whole =
        is_causal ? with_causal_mask(b, mask, size_of(b, query, -2), size_of(b, key, -2)) : mask;
    value_id sees_any = NO_VALUE;
    value_id bias;
    if (!mask) {
        bias = as_bias(b, whole, OPERAND(-INFINITY), dtype);
    } else if (dtype_of(b, whole) == DTYPE_BOOL) {
        sees_any = emit(b, "any.dim", whole, -1, true);
        bias = as_bias(b, whole,
                       OPERAND(emit_where(b, sees_any, -INFINITY, emit_as_tensor(b, 0.0, dtype))),
                       dtype);
    } else {
        sees_any = emit(b, "any.dim", emit_ne(b, whole, -INFINITY), -1, true);
        bias = emit_where(b, sees_any, emit_cast(b, whole, dtype), 0.0);
    }
    value_id result;
    if (dropout > 0) {
        value_id weights =
            emit_softmax(b, biased_scores(b, a.query, a.key, bias, factor, a.is_grouped), -1);
        result = product(b, emit(b, "native_dropout", contiguous(weights), dropout, true), a.value,
                         a.is_grouped);
    } else {
        result = emit(b, "dealias::attention", a.query, a.key, a.value, bias, factor, a.is_grouped);
    }
    return emit_cast(b, sees_any ? emit_mul(b, result, emit_cast(b, sees_any, dtype)) : result,
                     dtype_of(b, query));
}
DECOMPOSITION(masked_attention, TENSOR, TENSOR, TENSOR, OPTIONAL_TENSOR, FLOAT, BOOL, ANY, BOOL);

static struct tensor_list flash_attention(struct builder *b, value_id query, value_id key,
                                          value_id value, double dropout, bool is_causal,
                                          value_id mask, const struct argument *scale) {
    value_id result = emit(b, "scaled_dot_product_attention", query, key, value, mask, dropout,
                           is_causal, scale, size_of(b, query, -3) != size_of(b, key, -3));
    mask = is_causal ? with_causal_mask(b, mask, size_of(b, query, -2), size_of(b, key, -2)) : mask;
    query = emit_widen(b, query);
    key = emit_widen(b, key);
    double factor = static_scale(b, &query, scale);
    value_id scores = biased_scores(
        b, query, key, as_bias(b, mask, OPERAND(-INFINITY), dtype_of(b, query)), factor, true);
    value_id log_total = emit(b, "logsumexp", scores, SYMS(-1));
    return RESULTS(b, result, emit_where(b, emit_eq(b, log_total, -INFINITY), 0, log_total));
}
DECOMPOSITION_OF_MANY(flash_attention, TENSOR, TENSOR, TENSOR, FLOAT, BOOL, OPTIONAL_TENSOR, ANY);

static value_id safe_softmax(struct builder *b, value_id x, int64_t dim, enum dtype dtype) {
    value_id any_finite = emit(b, "any.dim", emit_ne(b, x, -INFINITY), dim, true);
    return emit_where(b, any_finite, emit_softmax(b, emit_cast(b, x, dtype), dim), 0.0);
}
DECOMPOSITION(safe_softmax, TENSOR, INT, DTYPE);

const struct kernel_entry attention_decompositions[] = {
    {&attention_kernel, "dealias::attention"},
    {&masked_attention_kernel, "scaled_dot_product_attention"},
    {&flash_attention_kernel, "_scaled_dot_product_flash_attention_for_cpu"},
    {&safe_softmax_kernel, "_safe_softmax"},
    {0},
};
