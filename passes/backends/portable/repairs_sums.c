/* Kernels that add up many terms. They add them one by one in float32, so a million equal terms are
 * 1% off, where PyTorch adds in a tree or in float64. Long sums are taken in float64 here. */
#include "passes/backends/portable/repairs.h"

enum {
    /* Up to this many terms, a sum in float32 keeps four digits even if all terms are equal. */
    LONGEST_FLOAT_SUM = 4096,
    /* The integers up to here are exact in float32. */
    LARGEST_EXACT_FLOAT = 1 << 24,
    /* A weight in half precision is widened in pieces of about this many elements. */
    WIDENED_AT_ONCE = 1 << 20,
};

static sym count_along(struct builder *b, value_id x, struct sym_list dims) {
    sym count = 1;
    for (uint32_t i = 0; i < dims.count; i++) {
        count = size_mul(b, count, size_of(b, x, dims.items[i]));
    }
    return count;
}

static bool is_long_sum(struct builder *b, value_id x, struct sym_list dims, enum dtype dtype) {
    return dtype_is_inexact(dtype) && dtype != DTYPE_FLOAT64 &&
           may_exceed(b->program, count_along(b, x, dims), LONGEST_FLOAT_SUM);
}

/* The optimized kernel adds in float32 whatever the dtype, if it is given one dimension and need
 * not convert. So it is given a second dimension, of size 1. The result keeps the dimensions. */
static value_id sum_in(struct builder *b, value_id x, struct sym_list dims, enum dtype dtype) {
    if (dims.count != 1 || dtype != dtype_of(b, x)) {
        return emit(b, "sum.dim_IntList", x, dims, true, dtype);
    }
    struct sym_list both = SYMS(0, dim_of(b, x, dims.items[0]) + 1);
    return emit_squeeze(b, emit(b, "sum.dim_IntList", emit_unsqueeze(b, x, 0), both, true, dtype),
                        0);
}

static value_id precise_mean(struct builder *b, value_id x, struct sym_list dims) {
    return emit_div(b, sum_in(b, x, dims, DTYPE_FLOAT64), count_along(b, x, dims));
}

/* `x` in the sizes and dtype of a result of the node. */
static value_id as_result(struct builder *b, const struct node *node, uint32_t index, value_id x) {
    value_id like = node->results[index].value;
    return like ? emit_cast(b, emit_view(b, x, sizes_of(b, like)), dtype_of(b, like)) : NO_VALUE;
}

/* ---- Reductions ---- */

struct tensor_list repair_sum(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    struct sym_list dims = reduced_dims(b, node, 1);
    enum dtype dtype = result_of(b, node)->dtype;
    if (is_long_sum(b, x, dims, dtype)) {
        return REPAIRED(b, as_result(b, node, 0, sum_in(b, x, dims, DTYPE_FLOAT64)));
    }
    bool is_narrowed = dims.count == 1 && dtype == dtype_of(b, x) &&
                       (dtype == DTYPE_FLOAT64 || dtype_category(dtype) == CATEGORY_INTEGER);
    return is_narrowed ? REPAIRED(b, as_result(b, node, 0, sum_in(b, x, dims, dtype))) : NO_REPAIR;
}

/* Its kernel also rounds the count to float32. */
struct tensor_list repair_mean(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    struct sym_list dims = node->op == builder_op(b, "mean") ? syms_range(b, 0, rank_of(b, x))
                                                             : reduced_dims(b, node, 1);
    return is_long_sum(b, x, dims, result_of(b, node)->dtype) ||
                   may_exceed(b->program, count_along(b, x, dims), LARGEST_EXACT_FLOAT)
               ? REPAIRED(b, as_result(b, node, 0, precise_mean(b, x, dims)))
               : NO_REPAIR;
}

/* Where the correction leaves no degree of freedom, the kernel gives NaN and PyTorch divides by 0.
 * With one term the two agree. */
struct tensor_list repair_variance(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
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
    return REPAIRED(b, as_result(b, node, 0, emit_div(b, squares, emit_max(b, freedom, 0))));
}

struct tensor_list repair_cumsum(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    sym dim = node->arguments[1].integer;
    enum dtype dtype = result_of(b, node)->dtype;
    return is_long_sum(b, x, SYMS(dim), dtype)
               ? REPAIRED(b, emit_cast(b, emit(b, "cumsum", x, dim, DTYPE_FLOAT64), dtype))
               : NO_REPAIR;
}

/* ---- Products ---- */

/* The portable kernels add halves in half precision, where 2048 + 1 is 2048. A weight stays half in
 * the file, and is widened some columns at a time, so that the arena need not hold all of it. */
struct tensor_list repair_product(struct builder *b, const struct node *node) {
    enum dtype dtype = result_of(b, node)->dtype;
    if (dtype == dtype_to_opmath(dtype)) {
        return NO_REPAIR;
    }
    value_id x = emit_widen(b, node_operand(node, 0));
    value_id y = node_operand(node, 1);
    sym columns = size_of(b, y, -1);
    int64_t count = type_is_static(type_of(b, y)) ? 1 + numel_of(b, y) / WIDENED_AT_ONCE : 1;
    count = count > 1 && count > columns ? columns : count;
    value_id *pieces = tensors_new(b, count);
    for (int64_t i = 0; i < count; i++) {
        value_id part =
            count == 1 ? y
                       : emit_slice(b, y, -1, columns * i / count, columns * (i + 1) / count, 1);
        value_id product = emit_operands(b, node->op, OPERANDS(x, emit_widen(b, part))).items[0];
        pieces[i] = emit_cast(b, product, dtype);
    }
    return REPAIRED(b, emit_cat(b, (struct tensor_list){pieces, (uint32_t)count}, -1));
}

/* ---- Softmax. A row is off by one factor, which the precise sum of the row shows. ---- */

static struct tensor_list renormalize(struct builder *b, const struct node *node, bool is_log) {
    value_id x = node_operand(node, 0);
    struct sym_list dims = SYMS(node->arguments[1].integer);
    if (!is_long_sum(b, x, dims, dtype_of(b, x))) {
        return NO_REPAIR;
    }
    value_id rough = emit_again_on(b, node, emit_widen(b, x)).items[0];
    value_id total = sum_in(b, is_log ? emit(b, "exp", rough) : rough, dims, DTYPE_FLOAT64);
    value_id error = emit_cast(b, is_log ? emit(b, "log", total) : total, DTYPE_FLOAT32);
    value_id right = is_log ? emit_sub(b, rough, error) : emit_div(b, rough, error);
    return REPAIRED(b, as_result(b, node, 0, right));
}

struct tensor_list repair_softmax(struct builder *b, const struct node *node) {
    return renormalize(b, node, false);
}

struct tensor_list repair_log_softmax(struct builder *b, const struct node *node) {
    return renormalize(b, node, true);
}

/* ---- Norms. Their kernels take the variance as E[x^2] - E[x]^2 in float32, which is noise, and
 * may be negative, if the mean is large beside the spread. So none of them is called. ---- */

struct standardized {
    value_id x;
    value_id mean;
    value_id inverse_deviation;
};

/* The mean is precise at any length, so that a flat row becomes exactly 0. */
static struct standardized standardize(struct builder *b, value_id x, struct sym_list dims,
                                       const struct argument *eps) {
    enum dtype dtype = dtype_of(b, x);
    value_id mean = emit_cast(b, precise_mean(b, x, dims), dtype);
    value_id centered = emit_sub(b, x, mean);
    value_id squares = emit_mul(b, centered, centered);
    value_id variance =
        dtype == DTYPE_FLOAT64 || is_long_sum(b, x, dims, dtype)
            ? emit_cast(b, precise_mean(b, squares, dims), dtype)
            : emit_div(b, emit_sum(b, squares, dims, true), count_along(b, x, dims));
    value_id factor = emit(b, "rsqrt", emit_add(b, variance, eps));
    return (struct standardized){emit_mul(b, centered, factor), mean, factor};
}

/* The weight and the bias follow each other among the arguments, and broadcast as `sizes`. */
static struct tensor_list finish_norm(struct builder *b, const struct node *node,
                                      struct standardized found, uint32_t weight_index,
                                      struct sym_list sizes) {
    const struct argument *weight = &node->arguments[weight_index];
    const struct argument *bias = weight + 1;
    value_id y = as_result(b, node, 0, found.x);
    y = weight->kind == ARGUMENT_TENSOR ? emit_mul(b, y, emit_view(b, weight->value, sizes)) : y;
    y = bias->kind == ARGUMENT_TENSOR ? emit_add(b, y, emit_view(b, bias->value, sizes)) : y;
    return REPAIRED(b, y, as_result(b, node, 1, found.mean),
                    as_result(b, node, 2, found.inverse_deviation));
}

static struct sym_list channel_sizes(struct builder *b, value_id x) {
    return syms_join(b, SYMS(size_of(b, x, 1)), syms_repeat(b, 1, rank_of(b, x) - 2));
}

struct tensor_list repair_layer_norm(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    int64_t first = rank_of(b, x) - unbox_syms(b->program, node, 1).count;
    struct sym_list dims = syms_range(b, first, rank_of(b, x));
    return finish_norm(b, node, standardize(b, x, dims, &node->arguments[4]), 2,
                       syms_slice(sizes_of(b, x), first, TO_END));
}

struct tensor_list repair_group_norm(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    sym groups = unbox_sym(b->program, node, 6);
    sym length = size_mul(b, size_div(b, size_of(b, x, 1), groups),
                          syms_product(b, syms_slice(sizes_of(b, x), 2, TO_END)));
    value_id rows = emit_view(b, x, SYMS(size_of(b, x, 0), groups, length));
    return finish_norm(b, node, standardize(b, rows, SYMS(2), &node->arguments[7]), 1,
                       channel_sizes(b, x));
}

struct tensor_list repair_batch_norm(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    struct sym_list dims = syms_replace(b, syms_range(b, 0, rank_of(b, x)), 1, NO_SYMS);
    return finish_norm(b, node, standardize(b, x, dims, &node->arguments[5]), 1,
                       channel_sizes(b, x));
}

/* ---- Adaptive average pooling ---- */

/* Window `i` of the last dimension runs from floor(i * size / count) up to ceil((i + 1) * size /
 * count). All are gathered at the greatest length, and what lies past the end of each is masked. */
static value_id average_windows(struct builder *b, value_id x, sym count) {
    sym size = size_of(b, x, -1);
    value_id scaled = emit_mul(b, emit_unsqueeze(b, emit_arange(b, count, DTYPE_INT64), 1), size);
    value_id first = emit_floor_div(b, scaled, count);
    value_id last = emit_floor_div(b, emit_add(b, scaled, size_sub(b, size, 1)), count);
    value_id positions =
        emit_add(b, first, emit_arange(b, size_add(b, size_div(b, size, count), 2), DTYPE_INT64));
    value_id taken = emit(b, "index_select", x, -1, emit_flatten(b, emit_min(b, positions, last)));
    value_id terms = emit_where(b, emit_gt(b, positions, last), 0,
                                emit_unflatten(b, taken, -1, sizes_of(b, positions)));
    value_id lengths = emit_add(b, emit_sub(b, last, first), 1);
    return emit_squeeze(b, emit_div(b, sum_in(b, terms, SYMS(-1), DTYPE_FLOAT64), lengths), -1);
}

/* In float32 the kernel adds as PyTorch does. But it finds the windows in float32, and adds doubles
 * in float32 too. */
struct tensor_list repair_adaptive_average(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    sym rows = size_of(b, node->results->value, -2);
    sym columns = size_of(b, node->results->value, -1);
    assert_not_empty(b, syms_slice(sizes_of(b, x), -2, TO_END));
    if (dtype_of(b, x) != DTYPE_FLOAT64 &&
        !may_exceed(b->program, size_mul(b, rows, size_of(b, x, -2)), LARGEST_EXACT_FLOAT) &&
        !may_exceed(b->program, size_mul(b, columns, size_of(b, x, -1)), LARGEST_EXACT_FLOAT)) {
        return NO_REPAIR;
    }
    value_id narrow = emit_transpose(b, average_windows(b, x, columns), -1, -2);
    value_id pooled = emit_transpose(b, average_windows(b, narrow, rows), -1, -2);
    return REPAIRED(b, as_result(b, node, 0, pooled));
}
