/* Sums, extremes, moments and norms. */
#include "passes/decompose/decomposition.h"

/* For the operators of Core ATen, an empty list is what stands for all dimensions. */
static struct sym_list or_all(struct sym_list dims) {
    return dims.items ? dims : NO_SYMS;
}

static struct sym_list one_or_all(const sym *dim) {
    return (struct sym_list){dim, *dim != SYM_NONE};
}

static value_id sum(struct builder *b, value_id x, enum dtype dtype) {
    return emit(b, "sum.dim_IntList", x, NO_SYMS, false, dtype);
}
DECOMPOSITION(sum, TENSOR, DTYPE);

static value_id sum_to_size(struct builder *b, value_id x, struct sym_list sizes) {
    struct sym_list dims = NO_SYMS;
    for (int64_t d = -rank_of(b, x); d < 0; d++) {
        bool is_summed = -d > sizes.count || (syms_at(b, sizes, d) == 1 && size_of(b, x, d) != 1);
        dims = is_summed ? syms_join(b, dims, SYMS(d)) : dims;
    }
    return emit_view(b, dims.count ? emit_sum(b, x, dims, true) : x, sizes);
}
DECOMPOSITION(sum_to_size, TENSOR, SYMS);

static value_id trace(struct builder *b, value_id x) {
    return sum(b, emit(b, "diagonal", x), DTYPE_UNKNOWN);
}
DECOMPOSITION(trace, TENSOR);

static value_id count_nonzero(struct builder *b, value_id x, struct sym_list dims) {
    return emit_sum(b, emit_ne(b, x, 0), dims, false);
}
DECOMPOSITION(count_nonzero, TENSOR, SYMS);

static value_id count_nonzero_along(struct builder *b, value_id x, sym dim) {
    return count_nonzero(b, x, one_or_all(&dim));
}
DECOMPOSITION(count_nonzero_along, TENSOR, OPTIONAL_SYM);

static value_id nansum(struct builder *b, value_id x, struct sym_list dims, bool keepdim,
                       enum dtype dtype) {
    value_id numbers =
        dtype_is_inexact(dtype_of(b, x)) ? emit_where(b, emit(b, "isnan", x), 0, x) : x;
    return emit(b, "sum.dim_IntList", numbers, or_all(dims), keepdim, dtype);
}
DECOMPOSITION(nansum, TENSOR, OPTIONAL_SYMS, BOOL, DTYPE);

static value_id nanmean(struct builder *b, value_id x, struct sym_list dims, bool keepdim,
                        enum dtype dtype) {
    return emit_div(b, nansum(b, x, dims, keepdim, dtype),
                    emit_sum(b, emit_eq(b, x, x), or_all(dims), keepdim));
}
DECOMPOSITION(nanmean, TENSOR, OPTIONAL_SYMS, BOOL, DTYPE);

/* The largest element is taken out first, unless it is infinite. */
static value_id logsumexp(struct builder *b, value_id x, struct sym_list dims, bool keepdim) {
    if (numel_of(b, x) == 0 || dtype_category(dtype_of(b, x)) == CATEGORY_COMPLEX) {
        return emit(b, "log", emit_sum(b, emit(b, "exp", x), dims, keepdim));
    }
    value_id largest = emit(b, "amax", x, dims, true);
    value_id shift = emit_where(b, emit(b, "isinf", largest), 0, largest);
    value_id total = emit_sum(b, emit(b, "exp", emit_sub(b, x, shift)), dims, keepdim);
    return emit_add(b, emit(b, "log", total), emit_view(b, shift, sizes_of(b, total)));
}
DECOMPOSITION_IN_FLOAT(logsumexp, TENSOR, SYMS, BOOL);

/* ---- Extremes ---- */

static value_id none_of(struct builder *b, value_id x, value_id any_false) {
    return emit_cast(b, emit_not(b, any_false),
                     dtype_of(b, x) == DTYPE_UINT8 ? DTYPE_UINT8 : DTYPE_BOOL);
}

static value_id all(struct builder *b, value_id x) {
    return none_of(b, x, emit(b, "any", emit_not(b, x)));
}
DECOMPOSITION(all, TENSOR);

static value_id all_along(struct builder *b, value_id x, int64_t dim, bool keepdim) {
    return none_of(b, x, emit(b, "any.dim", emit_not(b, x), dim, keepdim));
}
DECOMPOSITION(all_along, TENSOR, INT, BOOL);

static value_id all_over(struct builder *b, value_id x, struct sym_list dims, bool keepdim) {
    return none_of(b, x, emit(b, "any.dims", emit_not(b, x), dims, keepdim));
}
DECOMPOSITION(all_over, TENSOR, OPTIONAL_SYMS, BOOL);

static struct tensor_list aminmax(struct builder *b, value_id x, sym dim, bool keepdim) {
    return RESULTS(b, emit(b, "amin", x, one_or_all(&dim), keepdim),
                   emit(b, "amax", x, one_or_all(&dim), keepdim));
}
DECOMPOSITION_OF_MANY(aminmax, TENSOR, OPTIONAL_SYM, BOOL);

static value_id argsort(struct builder *b, value_id x, int64_t dim, bool descending) {
    return emit_tuple(b, "sort", x, dim, descending).items[1];
}
DECOMPOSITION(argsort, TENSOR, INT, BOOL);

/* Core ATen's sort may put equal elements in any order. Sorting again, by the rank of the value and
 * then by position, leaves no two keys equal. */
static struct tensor_list stable_sort(struct builder *b, value_id x, const struct argument *stable,
                                      int64_t dim, bool descending) {
    struct tensor_list sorted = emit_tuple(b, "sort", x, dim, descending);
    sym count = size_of(b, x, dim);
    if (stable->kind == ARGUMENT_NONE || argument_is_number(stable, 0) || count == 0 ||
        count == 1) {
        return sorted;
    }
    value_id values = sorted.items[0];
    value_id positions = emit_max(b, emit_sub(b, emit_arange(b, count, DTYPE_INT64), 1), 0);
    value_id previous = emit(b, "index_select", values, dim, positions);
    value_id both_nan = emit_and(b, emit(b, "isnan", values), emit(b, "isnan", previous));
    value_id ranks =
        emit(b, "cumsum", emit_not(b, emit_or(b, emit_eq(b, values, previous), both_nan)), dim);
    value_id order =
        argsort(b, emit_add(b, emit_mul(b, ranks, count), sorted.items[1]), dim, false);
    return RESULTS(b, emit(b, "gather", values, dim, order),
                   emit(b, "gather", sorted.items[1], dim, order));
}
DECOMPOSITION_OF_MANY(stable_sort, TENSOR, ANY, INT, BOOL);

static value_id stable_argsort(struct builder *b, value_id x, const struct argument *stable,
                               int64_t dim, bool descending) {
    return stable_sort(b, x, stable, dim, descending).items[1];
}
DECOMPOSITION(stable_argsort, TENSOR, ANY, INT, BOOL);

static value_id msort(struct builder *b, value_id x) {
    return emit(b, "sort", x, 0);
}
DECOMPOSITION(msort, TENSOR);

/* ---- Moments. The overloads differ only in which of these parameters they have. ---- */

struct moments {
    value_id x;
    struct sym_list dims;
    const struct argument *correction; /* or `unbiased`, which as a number is the same */
    bool keepdim;
};

static struct moments read_moments(struct builder *b, const struct node *node) {
    const struct program *program = b->program;
    value_id x = unbox_tensor(program, node, 0);
    return node->argument_count == 2
               ? (struct moments){x, NO_SYMS, &node->arguments[1], false}
               : (struct moments){x, or_all(unbox_optional_syms(program, node, 1)),
                                  &node->arguments[2], unbox_bool(program, node, 3)};
}

static value_id variance_of(struct builder *b, struct moments of) {
    struct argument correction = of.correction->kind == ARGUMENT_BOOL
                                     ? argument_int(of.correction->integer)
                                     : *of.correction;
    return emit(b, "var.correction", emit_widen(b, of.x), of.dims, &correction, of.keepdim);
}

/* With the mean too, if the operator has two results. */
static struct tensor_list with_mean(struct builder *b, const struct node *node, struct moments of,
                                    value_id spread) {
    value_id narrow = emit_cast(b, spread, dtype_to_real(dtype_of(b, of.x)));
    return node->op->schema.result_count == 1
               ? RESULTS(b, narrow)
               : RESULTS(b, narrow, emit_mean(b, of.x, of.dims, of.keepdim));
}

static struct tensor_list variance(struct builder *b, const struct node *node) {
    struct moments of = read_moments(b, node);
    return with_mean(b, node, of, variance_of(b, of));
}
BOXED_DECOMPOSITION(variance);

static struct tensor_list deviation(struct builder *b, const struct node *node) {
    struct moments of = read_moments(b, node);
    return with_mean(b, node, of, emit(b, "sqrt", variance_of(b, of)));
}
BOXED_DECOMPOSITION(deviation);

/* ---- Norms ---- */

static value_id norm_of_magnitudes(struct builder *b, value_id x, double order,
                                   struct sym_list dims, bool keepdim) {
    if (isinf(order) && numel_of(b, x) != 0) {
        return emit(b, order > 0 ? "amax" : "amin", x, dims, keepdim);
    }
    if (order == 0) {
        return emit_sum(b, emit_ne(b, x, 0), dims, keepdim);
    }
    if (order == 1 || isinf(order)) {
        return emit_sum(b, x, dims, keepdim);
    }
    return order == 2 ? emit(b, "sqrt", emit_sum(b, emit_mul(b, x, x), dims, keepdim))
                      : emit_pow(b, emit_sum(b, emit_pow(b, x, order), dims, keepdim), 1 / order);
}

static value_id vector_norm(struct builder *b, value_id x, double order, struct sym_list dims,
                            bool keepdim, enum dtype dtype) {
    value_id wide = emit_widen(b, emit_cast(b, x, dtype));
    bool squares_suffice = order == 2 && dtype_category(dtype_of(b, wide)) != CATEGORY_COMPLEX;
    value_id norm = norm_of_magnitudes(b, squares_suffice ? wide : emit(b, "abs", wide), order,
                                       or_all(dims), keepdim);
    return emit_cast(b, norm, dtype_to_real(dtype ? dtype : dtype_of(b, x)));
}
DECOMPOSITION(vector_norm, TENSOR, FLOAT, OPTIONAL_SYMS, BOOL, DTYPE);

/* After the order come the dimensions and `keepdim`, or the dtype, or both, or nothing. */
static struct tensor_list norm(struct builder *b, const struct node *node) {
    const struct program *program = b->program;
    uint32_t count = node->argument_count;
    double order = node->arguments[1].kind == ARGUMENT_NONE ? 2 : unbox_float(program, node, 1);
    return RESULTS(b,
                   vector_norm(b, unbox_tensor(program, node, 0), order,
                               count > 3 ? unbox_syms(program, node, 2) : NO_SYMS,
                               count > 3 && unbox_bool(program, node, 3),
                               count % 2 ? unbox_dtype(program, node, count - 1) : DTYPE_UNKNOWN));
}
BOXED_DECOMPOSITION(norm);

static value_id frobenius_norm(struct builder *b, value_id x, struct sym_list dims, bool keepdim) {
    return vector_norm(b, x, 2, dims, keepdim, DTYPE_UNKNOWN);
}
DECOMPOSITION(frobenius_norm, TENSOR, SYMS, BOOL);

/* The scalar keeps its value, and with it the symbol that other sizes name. */
static struct tensor_list item(struct builder *b, const struct node *node) {
    struct node *read =
        builder_node_of(b, builder_op(b, "_local_scalar_dense"), OPERANDS(node->arguments));
    read->results = node->results;
    read->result_count = node->result_count;
    return emit_node(b, read);
}
BOXED_DECOMPOSITION(item);

const struct kernel_entry reduction_decompositions[] = {
    {&sum_kernel, "sum"},
    {&sum_to_size_kernel, "sum_to_size"},
    {&trace_kernel, "trace"},
    {&count_nonzero_kernel, "count_nonzero.dim_IntList"},
    {&count_nonzero_along_kernel, "count_nonzero"},
    {&nansum_kernel, "nansum"},
    {&nanmean_kernel, "nanmean"},
    {&logsumexp_kernel, "logsumexp"},
    {&all_kernel, "all _is_all_true"},
    {&all_along_kernel, "all.dim"},
    {&all_over_kernel, "all.dims"},
    {RENAMED("any"), "_is_any_true"},
    {RENAMED("amax"), "max"},
    {RENAMED("amin"), "min"},
    {&aminmax_kernel, "aminmax"},
    {&argsort_kernel, "argsort"},
    {&stable_sort_kernel, "sort.stable"},
    {&stable_argsort_kernel, "argsort.stable"},
    {&msort_kernel, "msort"},
    {&variance_kernel, "var var.dim var_mean var_mean.dim var_mean.correction"},
    {&deviation_kernel, "std std.dim std.correction std_mean std_mean.dim std_mean.correction"},
    {&vector_norm_kernel, "linalg_vector_norm"},
    {&norm_kernel, "norm.Scalar norm.ScalarOpt_dtype norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype"},
    {&frobenius_norm_kernel, "frobenius_norm.dim"},
    {&item_kernel, "item"},
    {0},
};
