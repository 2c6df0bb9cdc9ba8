/* Kernels that fill a tensor, or work element by element, other than arithmetic. */
#include "passes/backends/portable/rules.h"

RULE(empty, .dtypes = DTYPES_ANY);
RULE(filled, .dtypes = DTYPES_REAL);
RULE(numbers, .dtypes = DTYPES_NUMBER);
RULE(conjugate, .dtypes = DTYPES_COMPLEX);
RULE(unary, DTYPES_REAL, .in_place = 1);
RULE(unary_number, DTYPES_NUMBER, .in_place = 1, .expand = expand_operands);
RULE(unary_float, DTYPES_FLOAT, .in_place = 1);
RULE(choice, DTYPES_REAL, .in_place = 7);

static void check_clamp(const struct rule_call *call) {
    bool is_unsigned = result_type(call->program, call->node)->dtype == DTYPE_UINT8;
    for (uint32_t i = 1; is_unsigned && i <= 2; i++) {
        require(call, call->at[i].kind != ARGUMENT_INT || call->at[i].integer >= 0,
                "its kernel takes no negative limit for uint8");
    }
}
RULE(clamp, DTYPES_REAL, .in_place = 1, .check = check_clamp);

/* `floor`, `ceil` and `trunc` take an integer through float32. */
static struct tensor_list repair_rounding(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    return dtype_is_inexact(dtype_of(b, x)) ? NO_REPAIR : RESULTS(b, x);
}
RULE(rounding, DTYPES_NUMBER, .in_place = 1, .expand = expand_operands, .repair = repair_rounding);

/* The kernel keeps a NaN, and PyTorch gives 0. */
static struct tensor_list repair_sign(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    return dtype_is_inexact(dtype_of(b, x))
               ? RESULTS(b,
                         emit(b, "masked_fill.Scalar", emit(b, "sign", x), emit(b, "isnan", x), 0))
               : NO_REPAIR;
}
RULE(sign, DTYPES_NUMBER, .in_place = 1, .expand = expand_operands, .repair = repair_sign);

/* The kernel keeps the sign of -0, whose reciprocal is then -inf. Adding 0 clears it. */
static struct tensor_list repair_abs(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    return dtype_is_inexact(dtype_of(b, x)) ? RESULTS(b, emit_add(b, emit(b, "abs", x), 0))
                                            : NO_REPAIR;
}
RULE(abs, DTYPES_NUMBER, .in_place = 1, .expand = expand_operands, .repair = repair_abs);

/* C leaves a count outside the width undefined. PyTorch shifts every bit out. */
static struct tensor_list repair_shift(struct builder *b, const struct node *node) {
    enum dtype dtype = result_type(b->program, node)->dtype;
    int64_t width = 8 * dtype_width(dtype);
    const struct argument *given = &node->arguments[1];
    if (dtype == DTYPE_BOOL ||
        (given->kind == ARGUMENT_INT && given->integer >= 0 && given->integer < width)) {
        return NO_REPAIR;
    }
    value_id x = emit_as_tensor(b, &node->arguments[0], dtype);
    value_id count = emit_as_tensor(b, &node->arguments[1], dtype);
    value_id is_outside = emit_or(b, emit_lt(b, count, 0), emit_ge(b, count, width));
    value_id within = emit_where(b, is_outside, width - 1, count);
    value_id shifted = emit_operands(b, node->op, OPERANDS(x, within)).items[0];
    bool keeps_sign =
        node->op == builder_op(b, "bitwise_right_shift.Tensor") && dtype != DTYPE_UINT8;
    return RESULTS(b, keeps_sign ? shifted : emit_where(b, is_outside, 0, shifted));
}
RULE(shift, DTYPES_REAL, .repair = repair_shift);

const struct kernel_entry portable_elementwise_rules[] = {
    {&empty_rule.kernel, "empty.memory_format"},
    {&filled_rule.kernel, "full full_like scalar_tensor"},
    {&numbers_rule.kernel, "arange.start_step"},
    {&conjugate_rule.kernel, "_conj_physical"},
    {&unary_rule.kernel,
     "acos acosh asin asinh atan atanh cos cosh erf exp expm1 log log10 log1p log2 reciprocal rsqrt sigmoid sin sinh sqrt tan tanh "
     "isinf isnan logical_not bitwise_not masked_fill.Scalar "
     "bitwise_and.Scalar bitwise_or.Scalar bitwise_xor.Scalar"},
    {&unary_number_rule.kernel, "neg relu hardtanh round"},
    {&unary_float_rule.kernel, "elu gelu leaky_relu"},
    {&choice_rule.kernel, "where.self clamp.Tensor"},
    {&clamp_rule.kernel, "clamp"},
    {&rounding_rule.kernel, "ceil floor trunc"},
    {&sign_rule.kernel, "sign"},
    {&abs_rule.kernel, "abs"},
    {&shift_rule.kernel, "bitwise_left_shift.Tensor bitwise_right_shift.Tensor"},
    {0},
};
