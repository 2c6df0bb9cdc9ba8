/* Order statistics and histograms. A sort puts NaN last. */
#include "passes/decompose/decomposition.h"

/* ---- Order statistics ---- */

static value_id count_numbers(struct builder *b, value_id x, int64_t dim) {
    return emit_sum(b, emit_eq(b, x, x), SYMS(dim), true);
}

static value_id kept_if(struct builder *b, bool keepdim, value_id x, int64_t dim) {
    return keepdim ? x : emit_squeeze(b, x, dim);
}

/* Which of several equal elements PyTorch points to depends on its algorithm, so a program that
 * uses the index keeps the operator. */
static struct tensor_list kthvalue(struct builder *b, value_id x, sym k, int64_t dim,
                                   bool keepdim) {
    value_id kth =
        rank_of(b, x) ? emit_narrow(b, emit(b, "sort", x, dim), dim, size_sub(b, k, 1), 1) : x;
    return RESULTS(b, kept_if(b, keepdim, kth, dim), NO_VALUE);
}
DECOMPOSITION_OF_MANY(kthvalue, TENSOR, SYM, INT, BOOL);

/* The lower of the two in the middle of the numbers. Unless NaN is ignored, the first NaN wins. */
static struct tensor_list middle(struct builder *b, value_id x, int64_t dim, bool keepdim,
                                 bool ignores_nan) {
    sym size = size_of(b, x, dim);
    decline_unless(b, sym_proves_less(b->program->syms, 0, size), "Its operand may be empty.");
    value_id count = count_numbers(b, x, dim);
    value_id rank = emit(b, "div.Tensor_mode", emit_sub(b, count, 1), 2, "trunc");
    rank = ignores_nan ? rank : emit_where(b, emit_lt(b, count, size), count, rank);
    const value_id *sorted = emit_tuple(b, "sort.stable", x, true, dim).items;
    value_id value = kept_if(b, keepdim, emit(b, "gather", sorted[0], dim, rank), dim);
    return RESULTS(b, value, kept_if(b, keepdim, emit(b, "gather", sorted[1], dim, rank), dim));
}

static struct tensor_list median(struct builder *b, value_id x, int64_t dim, bool keepdim) {
    return middle(b, x, dim, keepdim, false);
}
DECOMPOSITION_OF_MANY(median, TENSOR, INT, BOOL);

static struct tensor_list nanmedian(struct builder *b, value_id x, int64_t dim, bool keepdim) {
    return middle(b, x, dim, keepdim, true);
}
DECOMPOSITION_OF_MANY(nanmedian, TENSOR, INT, BOOL);

static value_id median_of_all(struct builder *b, value_id x) {
    return median(b, emit_flatten(b, x), 0, false).items[0];
}
DECOMPOSITION(median_of_all, TENSOR);

static value_id nanmedian_of_all(struct builder *b, value_id x) {
    return nanmedian(b, emit_flatten(b, x), 0, false).items[0];
}
DECOMPOSITION(nanmedian_of_all, TENSOR);

static value_id at_ranks(struct builder *b, value_id sorted, value_id ranks) {
    return emit(b, "gather", sorted, -1, emit_cast(b, ranks, DTYPE_INT64));
}

static value_id between_ranks(struct builder *b, value_id sorted, value_id ranks,
                              struct span interpolation) {
    if (span_equal(interpolation, SPAN("nearest"))) {
        return at_ranks(b, sorted, emit(b, "round", ranks));
    }
    value_id below = emit(b, "floor", ranks);
    value_id lower = at_ranks(b, sorted, below);
    value_id higher = at_ranks(b, sorted, emit(b, "ceil", ranks));
    return span_equal(interpolation, SPAN("lower"))    ? lower
           : span_equal(interpolation, SPAN("higher")) ? higher
           : span_equal(interpolation, SPAN("midpoint"))
               ? emit(b, "lerp.Scalar", lower, higher, 0.5)
               : emit(b, "lerp.Tensor", lower, higher, emit_sub(b, ranks, below));
}

/* If `shares` has a dimension, that comes first in the result. */
static value_id quantiles(struct builder *b, value_id x, const struct argument *shares, sym dim,
                          bool keepdim, struct span interpolation, bool ignores_nan) {
    bool is_whole = dim == SYM_NONE || rank_of(b, x) == 0;
    struct sym_list kept = is_whole
                               ? syms_repeat(b, 1, keepdim ? rank_of(b, x) : 0)
                               : syms_replace(b, sizes_of(b, x), dim, syms_repeat(b, 1, keepdim));
    value_id rows = is_whole ? emit_flatten(b, x) : emit_move_dim(b, x, dim, -1);
    value_id q = emit_as_tensor(b, shares, dtype_of(b, x));
    value_id count = count_numbers(b, rows, -1);
    value_id ranks = emit_mul(b, q, emit_max(b, emit_sub(b, count, 1), 0));
    if (!ignores_nan) {
        ranks = emit_where(b, emit_lt(b, count, size_of(b, rows, -1)), count, ranks);
    }
    value_id found = between_ranks(b, emit(b, "sort", rows), ranks, interpolation);
    return emit_view(b, emit_move_dim(b, found, -1, 0), syms_join(b, sizes_of(b, q), kept));
}

static value_id quantile(struct builder *b, value_id x, const struct argument *shares, sym dim,
                         bool keepdim, struct span interpolation) {
    return quantiles(b, x, shares, dim, keepdim, interpolation, false);
}
DECOMPOSITION(quantile, TENSOR, ANY, OPTIONAL_SYM, BOOL, STRING);

static value_id nanquantile(struct builder *b, value_id x, const struct argument *shares, sym dim,
                            bool keepdim, struct span interpolation) {
    return quantiles(b, x, shares, dim, keepdim, interpolation, true);
}
DECOMPOSITION(nanquantile, TENSOR, ANY, OPTIONAL_SYM, BOOL, STRING);

/* ---- Histograms ---- */

static value_id tally(struct builder *b, value_id bins, value_id weights, sym bin_count) {
    return emit(b, "scatter_add", emit_filled(b, SYMS(bin_count), 0, dtype_of(b, weights)), 0,
                emit_cast(b, bins, DTYPE_INT64), weights);
}

/* The last bin includes its upper edge. What is out of range counts for nothing. */
static value_id histc(struct builder *b, value_id x, int64_t bin_count, double low, double high) {
    enum dtype dtype = dtype_of(b, x);
    decline_unless(b, low < high, "Its range depends on the data.");
    decline_unless(b, dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT64,
                   "How it rounds this dtype to bins depends on the device.");
    value_id values = emit_flatten(b, x);
    value_id is_inside = emit_and(b, emit_ge(b, values, low), emit_le(b, values, high));
    double width = dtype == DTYPE_FLOAT32 ? (float)high - (float)low : high - low;
    value_id places = emit_div(b, emit_mul(b, emit_sub(b, values, low), bin_count), width);
    value_id bins = emit_where(b, is_inside, emit_min(b, places, size_sub(b, bin_count, 1)), 0);
    return emit_cast(b, tally(b, bins, emit_cast(b, is_inside, DTYPE_INT64), bin_count), dtype);
}
DECOMPOSITION(histc, TENSOR, INT, FLOAT, FLOAT);

static value_id bincount(struct builder *b, value_id x, value_id weights, sym least_count) {
    value_id bins = emit_cast(b, x, DTYPE_INT64);
    value_id least = emit_filled(b, SYMS(1), least_count, DTYPE_INT64);
    value_id needed = emit(b, "amax", emit_cat(b, TENSORS(least, emit_add(b, bins, 1)), 0));
    weights = !weights ? emit_filled(b, sizes_of(b, x), 1, DTYPE_INT64)
              : dtype_of(b, weights) == DTYPE_FLOAT32 ? weights
                                                      : emit_cast(b, weights, DTYPE_FLOAT64);
    return tally(b, bins, weights, emit_read_size(b, needed));
}
DECOMPOSITION(bincount, TENSOR, OPTIONAL_TENSOR, SYM);

const struct kernel_entry statistics_decompositions[] = {
    {&kthvalue_kernel, "kthvalue"},
    {&median_kernel, "median.dim"},
    {&nanmedian_kernel, "nanmedian.dim"},
    {&median_of_all_kernel, "median"},
    {&nanmedian_of_all_kernel, "nanmedian"},
    {&quantile_kernel, "quantile quantile.scalar"},
    {&nanquantile_kernel, "nanquantile nanquantile.scalar"},
    {&histc_kernel, "histc"},
    {&bincount_kernel, "bincount"},
    {0},
};
