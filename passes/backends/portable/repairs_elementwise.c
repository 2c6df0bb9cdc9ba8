/* Kernels that work element by element, and are wrong for some elements. */
#include "passes/backends/portable/repairs.h"

static value_id operand_in_result_dtype(struct builder *b, const struct node *node,
                                        uint32_t index) {
    return emit_as_tensor(b, &node->arguments[index], result_of(b, node)->dtype);
}

/* A tensor with no dimension does not widen the other in PyTorch, but is narrowed to its dtype. The
 * kernels compute in the wider one. */
static bool widens_wrongly(struct builder *b, const struct node *node) {
    const struct argument *at = node->arguments;
    return at[0].kind == ARGUMENT_TENSOR && at[1].kind == ARGUMENT_TENSOR &&
           dtype_promote(dtype_of(b, at[0].value), dtype_of(b, at[1].value)) !=
               arguments_result_type(b->program, at, 2);
}

static struct tensor_list emit_in_common_dtype(struct builder *b, const struct node *node) {
    enum dtype dtype = arguments_result_type(b->program, node->arguments, 2);
    value_id x = emit_as_tensor(b, &node->arguments[0], dtype);
    value_id y = emit_as_tensor(b, &node->arguments[1], dtype);
    return emit_operands(b, node->op, OPERANDS(x, y));
}

struct tensor_list repair_promotion(struct builder *b, const struct node *node) {
    return widens_wrongly(b, node) ? emit_in_common_dtype(b, node) : NO_REPAIR;
}

/* PyTorch takes these powers as roots, which differ at -inf and -0. */
struct tensor_list repair_power(struct builder *b, const struct node *node) {
    const struct argument *at = node->arguments;
    return argument_is_number(&at[1], 0.5)    ? REPAIRED(b, emit(b, "sqrt", &at[0]))
           : argument_is_number(&at[1], -0.5) ? REPAIRED(b, emit(b, "rsqrt", &at[0]))
                                              : repair_promotion(b, node);
}

/* `floor`, `ceil` and `trunc` take an integer through float32. */
struct tensor_list repair_rounding(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    return dtype_is_inexact(dtype_of(b, x)) ? NO_REPAIR : REPAIRED(b, x);
}

/* The optimized kernel swaps the operands if the first has one element, and `alpha` stays put. */
struct tensor_list repair_scaled_add(struct builder *b, const struct node *node) {
    const struct argument *at = node->arguments;
    if (argument_is_number(&at[2], 1) || at[1].kind != ARGUMENT_TENSOR ||
        !may_be_one_element(b->program, &at[0])) {
        return NO_REPAIR;
    }
    enum dtype dtype = result_of(b, node)->dtype;
    value_id scaled = emit_mul(b, emit_cast(b, at[1].value, dtype_to_opmath(dtype)), &at[2]);
    return REPAIRED(b, emit_cast(b, emit_add(b, &at[0], scaled), dtype));
}

/* The least integer over -1 overflows, which kills the process on x86. */
struct tensor_list repair_floor_division(struct builder *b, const struct node *node) {
    const struct argument *divisor = &node->arguments[1];
    enum dtype dtype = result_of(b, node)->dtype;
    bool may_overflow = (dtype == DTYPE_INT32 || dtype == DTYPE_INT64) &&
                        (divisor->kind == ARGUMENT_TENSOR || argument_is_number(divisor, -1));
    if (!may_overflow && !widens_wrongly(b, node)) {
        return NO_REPAIR;
    }
    value_id x = operand_in_result_dtype(b, node, 0);
    value_id y = operand_in_result_dtype(b, node, 1);
    if (!may_overflow) {
        return REPAIRED(b, emit_floor_div(b, x, y));
    }
    value_id negates = emit_eq(b, y, -1);
    value_id quotient = emit_floor_div(b, x, emit_where(b, negates, 1, y));
    return REPAIRED(b, emit_where(b, negates, emit(b, "neg", x), quotient));
}

/* The kernel rounds the remainder of doubles to float32. */
struct tensor_list repair_remainder(struct builder *b, const struct node *node) {
    if (result_of(b, node)->dtype != DTYPE_FLOAT64) {
        return repair_promotion(b, node);
    }
    value_id y = operand_in_result_dtype(b, node, 1);
    value_id rest = emit(b, "fmod.Tensor", operand_in_result_dtype(b, node, 0), y);
    value_id has_other_sign =
        emit_and(b, emit_ne(b, rest, 0), emit_ne(b, emit_lt(b, rest, 0), emit_lt(b, y, 0)));
    return REPAIRED(b, emit_where(b, has_other_sign, emit_add(b, rest, y), rest));
}

/* C leaves a count outside the width undefined. PyTorch shifts every bit out. */
struct tensor_list repair_shift(struct builder *b, const struct node *node) {
    enum dtype dtype = result_of(b, node)->dtype;
    int64_t width = 8 * dtype_width(dtype);
    const struct argument *given = &node->arguments[1];
    if (dtype == DTYPE_BOOL ||
        (given->kind == ARGUMENT_INT && given->integer >= 0 && given->integer < width)) {
        return NO_REPAIR;
    }
    value_id x = operand_in_result_dtype(b, node, 0);
    value_id count = operand_in_result_dtype(b, node, 1);
    value_id is_outside = emit_or(b, emit_lt(b, count, 0), emit_ge(b, count, width));
    value_id within = emit_where(b, is_outside, width - 1, count);
    value_id shifted = emit_operands(b, node->op, OPERANDS(x, within)).items[0];
    bool keeps_sign =
        node->op == builder_op(b, "bitwise_right_shift.Tensor") && dtype != DTYPE_UINT8;
    return REPAIRED(b, keeps_sign ? shifted : emit_where(b, is_outside, 0, shifted));
}

/* The kernel keeps a NaN, and PyTorch gives 0. */
struct tensor_list repair_sign(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    return dtype_is_inexact(dtype_of(b, x))
               ? REPAIRED(b,
                          emit(b, "masked_fill.Scalar", emit(b, "sign", x), emit(b, "isnan", x), 0))
               : NO_REPAIR;
}

/* The kernel keeps the sign of -0, whose reciprocal is then -inf. Adding 0 clears it. */
struct tensor_list repair_abs(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    return dtype_is_inexact(dtype_of(b, x)) ? REPAIRED(b, emit_add(b, emit(b, "abs", x), 0))
                                            : NO_REPAIR;
}

/* PyTorch rounds both sides to their common dtype, so a half can equal 0.1. The kernels compare a
 * half with a number as float32, and two floats of different dtypes too. */
struct tensor_list repair_comparison(struct builder *b, const struct node *node) {
    const struct argument *at = node->arguments;
    enum dtype dtype = arguments_result_type(b->program, at, 2);
    if (!dtype_is_inexact(dtype) || dtype == DTYPE_FLOAT32) {
        return repair_promotion(b, node);
    }
    if (at[1].kind == ARGUMENT_TENSOR) {
        bool is_same = argument_dtype(b, &at[0]) == argument_dtype(b, &at[1]);
        return is_same ? NO_REPAIR : emit_in_common_dtype(b, node);
    }
    if (dtype == DTYPE_FLOAT64 || argument_is_number(&at[1], 0)) {
        return NO_REPAIR;
    }
    value_id rounded = emit_cast(b, emit_as_tensor(b, &at[1], DTYPE_FLOAT64), dtype);
    struct span of_tensors = context_format(b->program->scratch, "torch.ops.aten.%.*s.Tensor",
                                            SPAN_ARGS(node->op->schema.name));
    return emit_operands(b, registry_find(b->program->context, b->registry, of_tensors),
                         OPERANDS(&at[0], rounded));
}

/* A negative float becomes 0 as a uint8 on arm64. PyTorch goes through int64, and so wraps. */
struct tensor_list repair_conversion(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    return result_of(b, node)->dtype == DTYPE_UINT8 && dtype_is_inexact(dtype_of(b, x))
               ? REPAIRED(b, emit_cast(b, emit_cast(b, x, DTYPE_INT64), DTYPE_UINT8))
               : NO_REPAIR;
}

/* The kernel copies the bits of a piece that is as wide as the result, as int32 is beside float32.
 */
struct tensor_list repair_cat(struct builder *b, const struct node *node) {
    enum dtype dtype = result_of(b, node)->dtype;
    const struct argument *given = &node->arguments[0];
    value_id *pieces = tensors_new(b, given->count);
    bool converts = false;
    for (uint32_t i = 0; i < given->count; i++) {
        value_id piece = given->items[i].value;
        bool is_as_wide = dtype_width(dtype_of(b, piece)) == dtype_width(dtype);
        pieces[i] = is_as_wide ? emit_cast(b, piece, dtype) : piece;
        converts |= pieces[i] != piece;
    }
    struct tensor_list converted = {pieces, given->count};
    return converts ? REPAIRED(b, emit(b, "cat", converted, &node->arguments[1])) : NO_REPAIR;
}
