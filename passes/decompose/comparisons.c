/* Predicates, masks, and searches in sorted sequences. */
#include "passes/decompose/decomposition.h"

static value_id where(struct builder *b, value_id condition, const struct argument *x,
                      const struct argument *y) {
    return emit_where(b, emit_cast(b, condition, DTYPE_BOOL), x, y);
}
DECOMPOSITION(where, TENSOR, ANY, ANY);

static value_id masked_fill(struct builder *b, value_id x, value_id mask,
                            const struct argument *value) {
    return emit_where(b, mask, emit_as_tensor(b, value, dtype_of(b, x)), x);
}
DECOMPOSITION(masked_fill, TENSOR, TENSOR, ANY);

static value_id is_finite(struct builder *b, value_id x) {
    if (!dtype_is_inexact(dtype_of(b, x))) {
        return emit_filled(b, sizes_of(b, x), true, DTYPE_BOOL);
    }
    /* An infinity or a NaN times zero is NaN. */
    return emit_eq(b, emit_mul(b, x, 0), 0);
}
DECOMPOSITION(is_finite, TENSOR);

static value_id is_positive_infinity(struct builder *b, value_id x) {
    return emit_eq(b, x, INFINITY);
}
DECOMPOSITION(is_positive_infinity, TENSOR);

static value_id is_negative_infinity(struct builder *b, value_id x) {
    return emit_eq(b, x, -INFINITY);
}
DECOMPOSITION(is_negative_infinity, TENSOR);

static value_id is_close(struct builder *b, value_id x, value_id y, double relative,
                         double absolute, bool equal_nan) {
    value_id same = emit_eq(b, x, y);
    if (equal_nan) {
        same = emit_or(b, same, emit_and(b, emit(b, "isnan", x), emit(b, "isnan", y)));
    }
    value_id expected = emit_cast(b, y, dtype_to_inexact(dtype_of(b, y)));
    value_id error = emit(b, "abs", emit_sub(b, emit_cast(b, x, dtype_of(b, expected)), expected));
    value_id allowed = emit_add(b, emit(b, "abs", emit_mul(b, expected, relative)), absolute);
    return emit_or(b, same, emit_and(b, is_finite(b, error), emit_le(b, error, allowed)));
}
DECOMPOSITION(is_close, TENSOR, TENSOR, FLOAT, FLOAT, BOOL);

static value_id is_in(struct builder *b, const struct argument *elements,
                      const struct argument *candidates, bool invert) {
    enum dtype dtype =
        arguments_result_type(b->program, (struct argument[]){*elements, *candidates}, 2);
    value_id matches = emit_eq(b, emit_unsqueeze(b, emit_as_tensor(b, elements, dtype), -1),
                               emit_flatten(b, emit_as_tensor(b, candidates, dtype)));
    value_id found = emit(b, "any.dim", matches, -1);
    return invert ? emit_not(b, found) : found;
}
DECOMPOSITION(is_in, ANY, ANY, SKIP, BOOL);

/* ---- Searching. Edges are [..., n] and values [..., m], with the same batch or none. ---- */

enum {
    FEW_EDGES = 32,    /* up to here, comparing with all is less work than a binary search */
    ADDRESS_BITS = 48, /* no memory holds more edges than these count */
};

/* No edge comes after a NaN. */
static value_id comes_after(struct builder *b, value_id edge, value_id value, bool right) {
    return right ? emit_gt(b, edge, value) : emit_ge(b, edge, value);
}

static value_id count_edges(struct builder *b, value_id edges, value_id values, bool right) {
    value_id rows = emit_unsqueeze(b, edges, -2);
    return emit_sum(b, emit_not(b, comes_after(b, rows, emit_unsqueeze(b, values, -1), right)),
                    SYMS(-1), false);
}

/* Halves the range `steps` times. A spare edge gives a range that is empty at the end one to read.
 */
static value_id bisect(struct builder *b, value_id edges, value_id values, bool right, int steps) {
    value_id spare =
        emit_filled(b, syms_replace(b, sizes_of(b, edges), -1, SYMS(1)), 0, dtype_of(b, edges));
    value_id padded = emit_cat(b, TENSORS(edges, spare), -1);
    value_id low = emit_filled(b, sizes_of(b, values), 0, DTYPE_INT64);
    value_id high = emit_filled(b, sizes_of(b, values), size_of(b, edges, -1), DTYPE_INT64);
    for (int i = 0; i < steps; i++) {
        value_id middle = emit_floor_div(b, emit_add(b, low, high), 2);
        value_id is_beyond = comes_after(b, emit(b, "gather", padded, -1, middle), values, right);
        low = emit_where(b, is_beyond, low, emit_min(b, emit_add(b, middle, 1), high));
        high = emit_where(b, is_beyond, middle, high);
    }
    return low;
}

static value_id positions_among(struct builder *b, value_id edges, value_id values, bool right) {
    sym count = size_of(b, edges, -1);
    if (sym_is_constant(count) && count <= FEW_EDGES) {
        return count_edges(b, edges, values, right);
    }
    int64_t most;
    bool is_bounded = sym_upper_bound(b->program->syms, count, &most) && most >> ADDRESS_BITS == 0;
    return bisect(b, edges, values, right,
                  is_bounded ? 64 - __builtin_clzll((uint64_t)most | 1) : ADDRESS_BITS);
}

static value_id searchsorted(struct builder *b, value_id edges, const struct argument *sought,
                             bool narrow, bool right, struct span side, value_id sorter) {
    enum dtype dtype =
        arguments_result_type(b->program, (struct argument[]){argument_tensor(edges), *sought}, 2);
    value_id values = emit_as_tensor(b, sought, dtype);
    value_id sorted = emit_cast(b, sorter ? emit(b, "gather", edges, -1, sorter) : edges, dtype);
    value_id rows = rank_of(b, edges) == 1 ? emit_flatten(b, values) : values;
    value_id positions = positions_among(b, sorted, rows, right || span_equal(side, SPAN("right")));
    return emit_cast(b, emit_view(b, positions, sizes_of(b, values)),
                     narrow ? DTYPE_INT32 : DTYPE_INT64);
}
DECOMPOSITION(searchsorted, TENSOR, ANY, BOOL, BOOL, STRING, OPTIONAL_TENSOR);

static value_id bucketize(struct builder *b, const struct argument *values, value_id edges,
                          bool narrow, bool right) {
    return searchsorted(b, edges, values, narrow, right, SPAN(""), NO_VALUE);
}
DECOMPOSITION(bucketize, ANY, TENSOR, BOOL, BOOL);

const struct kernel_entry comparison_decompositions[] = {
    {RENAMED("gt.Tensor"), "greater.Tensor"},
    {RENAMED("gt.Scalar"), "greater.Scalar"},
    {RENAMED("ge.Tensor"), "greater_equal.Tensor"},
    {RENAMED("ge.Scalar"), "greater_equal.Scalar"},
    {RENAMED("lt.Tensor"), "less.Tensor"},
    {RENAMED("lt.Scalar"), "less.Scalar"},
    {RENAMED("le.Tensor"), "less_equal.Tensor"},
    {RENAMED("le.Scalar"), "less_equal.Scalar"},
    {RENAMED("ne.Tensor"), "not_equal.Tensor"},
    {RENAMED("ne.Scalar"), "not_equal.Scalar"},
    {RENAMED("bitwise_and.Tensor"), "__and__.Tensor"},
    {RENAMED("bitwise_and.Scalar"), "__and__.Scalar"},
    {RENAMED("bitwise_or.Tensor"), "__or__.Tensor"},
    {RENAMED("bitwise_or.Scalar"), "__or__.Scalar"},
    {RENAMED("bitwise_xor.Tensor"), "__xor__.Tensor"},
    {RENAMED("bitwise_xor.Scalar"), "__xor__.Scalar"},
    {&where_kernel, "where.Scalar where.ScalarSelf where.ScalarOther"},
    {&masked_fill_kernel, "masked_fill.Scalar masked_fill.Tensor"},
    {&is_finite_kernel, "isfinite"},
    {&is_positive_infinity_kernel, "isposinf"},
    {&is_negative_infinity_kernel, "isneginf"},
    {&is_close_kernel, "isclose"},
    {&is_in_kernel, "isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor"},
    {&searchsorted_kernel, "searchsorted.Tensor searchsorted.Scalar"},
    {&bucketize_kernel, "bucketize.Tensor bucketize.Scalar"},
    {0},
};
