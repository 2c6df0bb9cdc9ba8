/* Sums, extremes and sorting. */
#include "passes/backends/portable/rules.h"

/* The dimensions in an argument of a reduction, from the front. None or `[]` stands for all. */
static struct sym_list reduced_dims(struct builder *b, const struct node *node, uint32_t index) {
    value_id x = operand_of(b, node, 0);
    if (!rank_of(b, x) || index >= node->argument_count ||
        node->arguments[index].kind == ARGUMENT_NONE) {
        return syms_range(b, 0, rank_of(b, x));
    }
    struct sym_list given = unbox_syms(b->program, node, index);
    sym *dims = syms_new(b, given.count);
    for (uint32_t i = 0; i < given.count; i++) {
        dims[i] = dim_of(b, x, given.items[i]);
    }
    return given.count ? (struct sym_list){dims, given.count} : syms_range(b, 0, rank_of(b, x));
}

/* ---- Sums. The kernels add terms one by one in float32, so a million equal terms are 1% off,
 * where PyTorch adds in a tree or in float64. Long sums are taken in float64 here. ---- */

enum {
    /* Up to this many terms, a sum in float32 keeps four digits even if all terms are equal. */
    LONGEST_FLOAT_SUM = 4096
};

sym count_along(struct builder *b, value_id x, struct sym_list dims) {
    sym count = 1;
    for (uint32_t i = 0; i < dims.count; i++) {
        count = size_mul(b, count, size_of(b, x, dims.items[i]));
    }
    return count;
}

bool is_long_sum(struct builder *b, value_id x, struct sym_list dims, enum dtype dtype) {
    return dtype_is_inexact(dtype) && dtype != DTYPE_FLOAT64 &&
           may_exceed(b->program, count_along(b, x, dims), LONGEST_FLOAT_SUM);
}

/* The optimized kernel adds in float32 whatever the dtype, if it is given one dimension and need
 * not convert. So it is given a second dimension, of size 1. */
value_id sum_in(struct builder *b, value_id x, struct sym_list dims, enum dtype dtype) {
    if (dims.count != 1 || dtype != dtype_of(b, x)) {
        return emit(b, "sum.dim_IntList", x, dims, true, dtype);
    }
    struct sym_list both = SYMS(0, dim_of(b, x, dims.items[0]) + 1);
    return emit_squeeze(b, emit(b, "sum.dim_IntList", emit_unsqueeze(b, x, 0), both, true, dtype),
                        0);
}

value_id precise_mean(struct builder *b, value_id x, struct sym_list dims) {
    return emit_div(b, sum_in(b, x, dims, DTYPE_FLOAT64), count_along(b, x, dims));
}

static void check_sum(const struct rule_call *call) {
    bool has_dims = call->at[1].kind == ARGUMENT_LIST && call->at[1].count;
    require(call, type_at(call->program, call->node, 0)->rank || !has_dims,
            "its kernel wants a tensor with dimensions");
}

static struct tensor_list repair_sum(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    struct sym_list dims = reduced_dims(b, node, 1);
    enum dtype dtype = result_type(b->program, node)->dtype;
    if (is_long_sum(b, x, dims, dtype)) {
        return RESULTS(b, as_result(b, node, 0, sum_in(b, x, dims, DTYPE_FLOAT64)));
    }
    bool is_narrowed = dims.count == 1 && dtype == dtype_of(b, x) &&
                       (dtype == DTYPE_FLOAT64 || dtype_category(dtype) == CATEGORY_INTEGER);
    return is_narrowed ? RESULTS(b, as_result(b, node, 0, sum_in(b, x, dims, dtype))) : NO_REPAIR;
}
RULE(sum, DTYPES_REAL, .check = check_sum, .expand = expand_operands, .repair = repair_sum);

/* Its kernel also rounds the count to float32. */
static struct tensor_list repair_mean(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    struct sym_list dims = node->op == builder_op(b, "mean") ? syms_range(b, 0, rank_of(b, x))
                                                             : reduced_dims(b, node, 1);
    return is_long_sum(b, x, dims, result_type(b->program, node)->dtype) ||
                   may_exceed(b->program, count_along(b, x, dims), LARGEST_EXACT_FLOAT)
               ? RESULTS(b, as_result(b, node, 0, precise_mean(b, x, dims)))
               : NO_REPAIR;
}
RULE(mean, DTYPES_WIDE_FLOAT, .expand = expand_operands, .repair = repair_mean);

/* Where the correction leaves no degree of freedom, the kernel gives NaN and PyTorch divides by 0.
 * With one term the two agree. */
static struct tensor_list repair_variance(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    struct sym_list dims = reduced_dims(b, node, 1);
    const struct argument *correction = &node->arguments[2];
    bool may_exhaust = correction->kind != ARGUMENT_NONE &&
                       (argument_is_value(correction) || argument_to_double(correction) > 1);
    if (!may_exhaust && !is_long_sum(b, x, dims, dtype_of(b, x))) {
        return NO_REPAIR;
    }
    value_id centered = emit_sub(b, x, emit_cast(b, precise_mean(b, x, dims), dtype_of(b, x)));
    value_id squares = sum_in(b, emit_mul(b, centered, centered), dims, DTYPE_FLOAT64);
    value_id freedom = emit_sub(b, emit_as_tensor(b, count_along(b, x, dims), DTYPE_FLOAT64),
                                correction->kind == ARGUMENT_NONE ? argument_int(1) : *correction);
    return RESULTS(b, as_result(b, node, 0, emit_div(b, squares, emit_max(b, freedom, 0))));
}
RULE(variance, DTYPES_WIDE_FLOAT, .expand = expand_operands, .repair = repair_variance);

static struct tensor_list repair_cumsum(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    sym dim = node->arguments[1].integer;
    enum dtype dtype = result_type(b->program, node)->dtype;
    return is_long_sum(b, x, SYMS(dim), dtype)
               ? RESULTS(b, emit_cast(b, emit(b, "cumsum", x, dim, DTYPE_FLOAT64), dtype))
               : NO_REPAIR;
}
RULE(cumsum, DTYPES_WIDE | DTYPE_BIT(DTYPE_BOOL), .in_place = 1, .check = check_has_dimension,
     .expand = expand_operands, .repair = repair_cumsum);

RULE(product, DTYPES_WIDE | DTYPE_BIT(DTYPE_BOOL), .check = check_has_dimension,
     .expand = expand_operands);
RULE(any, .dtypes = DTYPES_REAL);

/* ---- Extremes. On a tensor with no elements several kernels abort, or give an infinity where
 * PyTorch raises an error. Those that are told one dimension do neither. ---- */

RULE(extreme_along, DTYPES_REAL, .check = check_has_dimension, .expand = expand_operands);

static bool may_be_empty(struct builder *b, value_id x) {
    return sym_may_be_zero(b->program->syms, numel_of(b, x));
}

static value_id extreme_along(struct builder *b, value_id x, sym dim, bool is_max) {
    return is_max ? emit(b, "max.dim", x, dim, true) : emit(b, "min.dim", x, dim, true);
}

static struct tensor_list repair_amax(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    if (!may_be_empty(b, x)) {
        return NO_REPAIR;
    }
    struct sym_list dims = reduced_dims(b, node, 1);
    for (uint32_t i = dims.count; i-- > 0;) {
        x = extreme_along(b, x, dims.items[i], node->op == builder_op(b, "amax"));
    }
    return RESULTS(b, emit_view(b, x, sizes_of(b, node->results->value)));
}
RULE(amax, DTYPES_REAL, .check = check_has_dimension, .expand = expand_operands,
     .repair = repair_amax);

static struct tensor_list repair_extreme_of_all(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    if (!may_be_empty(b, x)) {
        return NO_REPAIR;
    }
    value_id extreme = extreme_along(b, emit_flatten(b, x), 0, node->op == builder_op(b, "max"));
    return RESULTS(b, emit_view(b, extreme, NO_SYMS));
}
RULE(extreme_of_all, DTYPES_REAL, .repair = repair_extreme_of_all);

static struct tensor_list repair_argmax(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    if (node->arguments[1].kind != ARGUMENT_NONE || !may_be_empty(b, x)) {
        return NO_REPAIR;
    }
    value_id index = emit_operands(b, node->op, OPERANDS(emit_flatten(b, x), 0)).items[0];
    return RESULTS(b, emit_view(b, index, sizes_of(b, node->results->value)));
}
RULE(argmax, DTYPES_NUMBER, .check = check_has_dimension, .expand = expand_operands,
     .repair = repair_argmax);

/* ---- Sorting ---- */

RULE(topk, DTYPES_NUMBER, .check = check_has_dimension, .expand = expand_operands);

/* `topk` leaves equal elements in any order, so a second one sorts each run of them by index. */
static struct tensor_list expand_sort(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    int64_t dim = unbox_int(b->program, node, 1);
    if (size_of(b, x, dim) == 1 || layout_is_empty(type_of(b, x))) {
        return RESULTS(b, x, emit_filled(b, sizes_of(b, x), 0, DTYPE_INT64));
    }
    sym size = size_of(b, x, dim);
    struct tensor_list sorted = emit_tuple(b, "topk", x, size, dim, &node->arguments[2]);
    value_id values = sorted.items[0];
    value_id before = emit(b, "roll", values, SYMS(1), SYMS(dim));
    value_id both_nan = emit_and(b, emit_ne(b, values, values), emit_ne(b, before, before));
    value_id run_start = emit_mul(
        b, emit(b, "cumsum", emit_not(b, emit_or(b, emit_eq(b, values, before), both_nan)), dim),
        size);
    value_id indexes = emit_sub(
        b, emit(b, "topk", emit_add(b, run_start, sorted.items[1]), size, dim, false), run_start);
    return RESULTS(b, emit(b, "gather", x, dim, indexes), indexes);
}
RULE(sort, .expand = expand_sort);

const struct kernel_entry portable_reduction_rules[] = {
    {&sum_rule.kernel, "sum.dim_IntList"},
    {&mean_rule.kernel, "mean mean.dim"},
    {&variance_rule.kernel, "var.correction"},
    {&cumsum_rule.kernel, "cumsum"},
    {&product_rule.kernel, "prod prod.dim_int"},
    {&any_rule.kernel, "any any.dim any.dims"},
    {&extreme_along_rule.kernel, "max.dim min.dim"},
    {&amax_rule.kernel, "amax amin"},
    {&extreme_of_all_rule.kernel, "max min"},
    {&argmax_rule.kernel, "argmax argmin"},
    {&topk_rule.kernel, "topk"},
    {&sort_rule.kernel, "sort"},
    {0},
};
