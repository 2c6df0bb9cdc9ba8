/* Softmax and the norms. */
#include "passes/backends/portable/rules.h"

/* A long row of a softmax is off by one factor, which the precise sum of the row shows. */
static struct tensor_list repair_softmax(struct builder *b, const struct node *node) {
    bool is_log = node->op == builder_op(b, "_log_softmax");
    value_id x = operand_of(b, node, 0);
    struct sym_list dims = SYMS(node->arguments[1].integer);
    if (!is_long_sum(b, x, dims, dtype_of(b, x))) {
        return NO_REPAIR;
    }
    value_id rough = emit_again_on(b, node, emit_widen(b, x)).items[0];
    value_id total = sum_in(b, is_log ? emit(b, "exp", rough) : rough, dims, DTYPE_FLOAT64);
    value_id error = emit_cast(b, is_log ? emit(b, "log", total) : total, DTYPE_FLOAT32);
    value_id right = is_log ? emit_sub(b, rough, error) : emit_div(b, rough, error);
    return RESULTS(b, as_result(b, node, 0, right));
}
RULE(softmax, DTYPES_FLOAT, .in_place = 1, .check = check_has_dimension, .expand = expand_operands,
     .repair = repair_softmax);

static struct tensor_list expand_log_softmax(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    if (dtype_of(b, x) != DTYPE_FLOAT64 || !rank_of(b, x) || layout_is_empty(type_of(b, x))) {
        return expand_operands(b, node);
    }
    struct sym_list dims = SYMS(node->arguments[1].integer);
    value_id shifted = emit_sub(b, x, emit(b, "amax", x, dims, true));
    return RESULTS(
        b, emit_sub(b, shifted, emit(b, "log", emit_sum(b, emit(b, "exp", shifted), dims, true))));
}
RULE(log_softmax, DTYPE_BIT(DTYPE_FLOAT32), .in_place = 1, .check = check_has_dimension,
     .expand = expand_log_softmax, .repair = repair_softmax, .translate = emit_unless_empty);

RULE(batch_norm, DTYPES_WIDE_FLOAT, .in_place = 1, .check = check_one_dtype,
     .expand = expand_operands);

/* ---- The other norms' kernels take the variance as E[x^2] - E[x]^2 in float32, which is noise,
 * and may be negative, if the mean is large beside the spread. So none of them is called. ---- */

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
    return RESULTS(b, y, as_result(b, node, 1, found.mean),
                   as_result(b, node, 2, found.inverse_deviation));
}

static struct sym_list channel_sizes(struct builder *b, value_id x) {
    return syms_join(b, SYMS(size_of(b, x, 1)), syms_repeat(b, 1, rank_of(b, x) - 2));
}

static struct tensor_list repair_layer_norm(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    int64_t first = rank_of(b, x) - unbox_syms(b->program, node, 1).count;
    struct sym_list dims = syms_range(b, first, rank_of(b, x));
    return finish_norm(b, node, standardize(b, x, dims, &node->arguments[4]), 2,
                       syms_slice(sizes_of(b, x), first, TO_END));
}
RULE(layer_norm, DTYPES_WIDE_FLOAT, .check = check_one_dtype, .expand = expand_operands,
     .repair = repair_layer_norm);

static struct tensor_list repair_group_norm(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    sym groups = unbox_sym(b->program, node, 6);
    sym length = size_mul(b, size_div(b, size_of(b, x, 1), groups),
                          syms_product(b, syms_slice(sizes_of(b, x), 2, TO_END)));
    value_id rows = emit_view(b, x, SYMS(size_of(b, x, 0), groups, length));
    return finish_norm(b, node, standardize(b, rows, SYMS(2), &node->arguments[7]), 1,
                       channel_sizes(b, x));
}
RULE(group_norm, DTYPES_WIDE_FLOAT, .expand = expand_operands, .repair = repair_group_norm);

static struct tensor_list repair_batch_norm(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    struct sym_list dims = syms_replace(b, syms_range(b, 0, rank_of(b, x)), 1, NO_SYMS);
    return finish_norm(b, node, standardize(b, x, dims, &node->arguments[5]), 1,
                       channel_sizes(b, x));
}
RULE(training_norm, DTYPES_WIDE_FLOAT, .check = check_one_dtype, .expand = expand_operands,
     .repair = repair_batch_norm);

const struct kernel_entry portable_norm_rules[] = {
    {&softmax_rule.kernel, "_softmax"},
    {&log_softmax_rule.kernel, "_log_softmax"},
    {&batch_norm_rule.kernel, "_native_batch_norm_legit_no_training"},
    {&layer_norm_rule.kernel, "native_layer_norm"},
    {&group_norm_rule.kernel, "native_group_norm"},
    {&training_norm_rule.kernel, "_native_batch_norm_legit.no_stats"},
    {0},
};
