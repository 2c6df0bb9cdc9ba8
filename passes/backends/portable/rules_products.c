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

RULE(grouped_product, .expand = expand_grouped_product);

static void check_convolution(const struct rule_call *call) {
    require(call, type_at(call->program, call->node, 0)->rank <= 4,
            "its kernel has only one or two spatial dimensions");
    check_one_dtype(call);
}

/* The node's convolution in two dimensions, on each plane of `x` and plane `k` of the weight. */
static value_id convolve_planes(struct builder *b, const struct node *node, value_id x, int64_t k) {
    struct sym_list lists[8];
    for (uint32_t i = 3; i < 8; i++) {
        struct sym_list given = unbox_syms(b->program, node, i);
        lists[i] = syms_join(b, SYMS(syms_at(b, given, 1)), SYMS(syms_at(b, given, 2)));
    }
    struct sym_list batch = SYMS(size_of(b, x, 0), size_of(b, x, 2));
    value_id planes = emit_transpose(b, x, 1, 2);
    planes = emit_view(
        b, planes,
        syms_join(b, SYMS(syms_product(b, batch)), syms_slice(sizes_of(b, planes), 2, 5)));
    value_id weight = emit_widen(b, emit_at(b, operand_of(b, node, 1), 2, k));
    value_id term = emit(b, "convolution", planes, weight, (value_id)NO_VALUE, lists[3], lists[4],
                         lists[5], &node->arguments[6], lists[7], &node->arguments[8]);
    return emit_unflatten(b, term, 0, batch);
}

/* Puts `step - 1` planes of zeros after each plane, and then pads or cuts to `depth` planes, in
 * which the first lies at `first`. The planes are along dimension 1. */
static value_id spread_planes(struct builder *b, value_id x, sym first, sym step, sym depth) {
    struct sym_list within = syms_repeat(b, 0, 6);
    value_id spaced = emit(b, "constant_pad_nd", emit_unsqueeze(b, x, 2),
                           syms_join(b, within, SYMS(0, size_sub(b, step, 1))));
    sym count = size_mul(b, size_of(b, x, 1), step);
    spaced = emit_view(b, spaced, syms_replace(b, sizes_of(b, x), 1, SYMS(count)));
    return emit(b, "constant_pad_nd", spaced,
                syms_join(b, within, SYMS(first, size_sub(b, depth, size_add(b, first, count)))));
}

/* In three dimensions, a sum over the kernel's depth of convolutions in two. */
static struct tensor_list expand_convolution(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    if (rank_of(b, x) != 5) {
        return expand_operands(b, node);
    }
    bool is_transposed = unbox_bool(b->program, node, 6);
    sym stride = syms_at(b, unbox_syms(b->program, node, 3), 0);
    sym padding = syms_at(b, unbox_syms(b->program, node, 4), 0);
    sym dilation = syms_at(b, unbox_syms(b->program, node, 5), 0);
    sym depth = size_of(b, node->results->value, 2);
    value_id wide = emit_widen(b, x);
    wide =
        is_transposed ? wide : emit(b, "constant_pad_nd", wide, SYMS(0, 0, 0, 0, padding, padding));
    value_id sum = NO_VALUE;
    for (int64_t k = 0; k < size_constant(b, size_of(b, operand_of(b, node, 1), 2)); k++) {
        sym first = size_mul(b, k, dilation);
        sym end = size_add(b, size_add(b, first, size_mul(b, size_sub(b, depth, 1), stride)), 1);
        value_id term =
            is_transposed ? spread_planes(b, convolve_planes(b, node, wide, k),
                                          size_sub(b, first, padding), stride, depth)
                          : convolve_planes(b, node, emit_slice(b, wide, 2, first, end, stride), k);
        sum = sum ? emit_add(b, sum, term) : term;
    }
    value_id bias = emit_widen(b, unbox_optional_tensor(b->program, node, 2));
    sum = bias ? emit_add(b, sum, emit_along(b, bias, 2, 5)) : sum;
    return RESULTS(b, emit_cast(b, emit_transpose(b, sum, 1, 2), dtype_of(b, x)));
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
    {&grouped_product_rule.kernel,
     "_grouped_mm torch.ops.transformers.grouped_mm_fallback.default"},
    {&convolution_rule.kernel, "convolution"},
    {&distance_rule.kernel, "_cdist_forward _pdist_forward"},
    {&real_fft_rule.kernel, "_fft_r2c"},
    {&inverse_real_fft_rule.kernel, "_fft_c2r"},
    {0},
};
