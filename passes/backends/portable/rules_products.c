/* Matrix products, convolutions, distances and Fourier transforms. */
#include "passes/backends/portable/rules.h"

enum {
    /* The kernel of `addmm` is a plain loop. Past this many products, `mm` and `add` are faster. */
    SMALL_PRODUCT = 4096,
    /* A weight in half precision is widened in pieces of about this many elements. */
    WIDENED_AT_ONCE = 1 << 20,
};

static void check_addmm(const struct rule_call *call) {
    struct sym_table *syms = call->program->syms;
    const struct tensor_type *right = type_at(call->program, call->node, 2);
    sym products = sym_mul(syms, tensor_type_count(syms, type_at(call->program, call->node, 1)),
                           right->rank == 2 ? right->sizes[1] : 1);
    require(call, !may_exceed(call->program, products, SMALL_PRODUCT), "its kernel is slow");
    require(call, !argument_is_value(&call->at[3]) && !argument_is_number(&call->at[3], 0),
            "its kernel keeps a NaN that is scaled by 0");
}

static struct tensor_list expand_addmm(struct builder *b, const struct node *node) {
    const struct argument *beta = &node->arguments[3];
    const struct argument *alpha = &node->arguments[4];
    value_id x = operand_of(b, node, 1);
    decline_unless(b,
                   dtype_is_inexact(dtype_of(b, x)) ||
                       (beta->kind == ARGUMENT_INT && alpha->kind == ARGUMENT_INT),
                   "A product of integers is scaled by a float.");
    value_id product = emit_scale(b, emit(b, "mm", x, &node->arguments[2]), alpha);
    return RESULTS(b, argument_is_number(beta, 0)
                          ? product
                          : emit_add(b, product, emit_scale(b, node->arguments, beta)));
}
RULE(addmm, DTYPES_WIDE, .check = check_addmm, .expand = expand_addmm);

static void check_product(const struct rule_call *call) {
    require(call, !layout_is_empty(type_at(call->program, call->node, 0)),
            "its kernel leaves a sum of no terms unwritten");
}

static struct tensor_list expand_product(struct builder *b, const struct node *node) {
    decline_unless(b, layout_is_empty(type_of(b, operand_of(b, node, 0))),
                   "The kernel does not take this dtype.");
    return RESULTS(
        b, emit_filled(b, sizes_of(b, node->results->value), 0, dtype_of(b, node->results->value)));
}

/* The portable kernels add halves in half precision, where 2048 + 1 is 2048. A weight stays half in
 * the file, and is widened some columns at a time, so that the arena need not hold all of it. */
static struct tensor_list repair_product(struct builder *b, const struct node *node) {
    enum dtype dtype = result_type(b->program, node)->dtype;
    if (dtype == dtype_to_opmath(dtype)) {
        return NO_REPAIR;
    }
    value_id x = emit_widen(b, operand_of(b, node, 0));
    value_id y = operand_of(b, node, 1);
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
    return RESULTS(b, emit_cat(b, (struct tensor_list){pieces, (uint32_t)count}, -1));
}
RULE(product, DTYPES_NUMBER, .check = check_product, .expand = expand_product,
     .repair = repair_product, .translate = emit_product);

static void check_convolution(const struct rule_call *call) {
    require(call, type_at(call->program, call->node, 0)->rank <= 4,
            "its kernel has only one or two spatial dimensions");
    check_one_dtype(call);
}

/* In three dimensions, a sum over the kernel's depth of convolutions in two. */
static struct tensor_list expand_convolution(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    value_id weight = operand_of(b, node, 1);
    if (rank_of(b, x) != 5 || node->arguments[6].integer) {
        return expand_operands(b, node);
    }
    struct sym_list stride = unbox_syms(b->program, node, 3);
    struct sym_list padding = unbox_syms(b->program, node, 4);
    struct sym_list dilation = unbox_syms(b->program, node, 5);
    struct sym_list sizes = sizes_of(b, node->results->value);
    value_id padded = emit(b, "constant_pad_nd", emit_widen(b, x),
                           SYMS(0, 0, 0, 0, syms_at(b, padding, 0), syms_at(b, padding, 0)));
    value_id sum = NO_VALUE;
    for (int64_t k = 0; k < size_constant(b, size_of(b, weight, 2)); k++) {
        sym first = size_mul(b, k, syms_at(b, dilation, 0));
        sym last =
            size_add(b, first, size_mul(b, size_sub(b, sizes.items[2], 1), syms_at(b, stride, 0)));
        value_id planes = emit_transpose(
            b, emit_slice(b, padded, 2, first, size_add(b, last, 1), syms_at(b, stride, 0)), 1, 2);
        planes = emit_view(b, planes,
                           syms_join(b, SYMS(size_mul(b, sizes.items[0], sizes.items[2])),
                                     syms_slice(sizes_of(b, planes), 2, 5)));
        value_id bias = !k && node->arguments[2].kind == ARGUMENT_TENSOR
                            ? emit_widen(b, operand_of(b, node, 2))
                            : NO_VALUE;
        value_id term = emit(b, "convolution", planes, emit_widen(b, emit_at(b, weight, 2, k)),
                             bias, SYMS(syms_at(b, stride, 1), syms_at(b, stride, 2)),
                             SYMS(syms_at(b, padding, 1), syms_at(b, padding, 2)),
                             SYMS(syms_at(b, dilation, 1), syms_at(b, dilation, 2)), false,
                             SYMS(0, 0), &node->arguments[8]);
        sum = sum ? emit_add(b, sum, term) : term;
    }
    sum = emit_transpose(b, emit_unflatten(b, sum, 0, SYMS(sizes.items[0], sizes.items[2])), 1, 2);
    return RESULTS(b, emit_cast(b, sum, dtype_of(b, x)));
}
RULE(convolution, DTYPES_WIDE, .check = check_convolution, .expand = expand_convolution,
     .repair = repair_empty_image);

RULE(distance, .dtypes = DTYPES_WIDE_FLOAT);

static void check_real_fft(const struct rule_call *call) {
    require(call, call->at[3].integer, "its kernel gives only one side of the spectrum");
}

static struct tensor_list repair_empty_signal(struct builder *b, const struct node *node) {
    struct sym_list dims = unbox_syms(b->program, node, 1);
    for (uint32_t i = 0; i < dims.count; i++) {
        assert_not_empty(b, SYMS(size_of(b, operand_of(b, node, 0), dims.items[i])));
    }
    return NO_REPAIR;
}
RULE(real_fft, DTYPES_WIDE_FLOAT, .check = check_real_fft, .repair = repair_empty_signal);
RULE(inverse_real_fft, .dtypes = DTYPES_COMPLEX);

const struct kernel_entry portable_product_rules[] = {
    {&addmm_rule.kernel, "addmm"},
    {&product_rule.kernel, "mm bmm"},
    {&convolution_rule.kernel, "convolution"},
    {&distance_rule.kernel, "_cdist_forward _pdist_forward"},
    {&real_fft_rule.kernel, "_fft_r2c"},
    {&inverse_real_fft_rule.kernel, "_fft_c2r"},
    {0},
};
