/* Conversions, new tensors, and arithmetic on operands that may be numbers. */
#include "passes/rewrite/formula.h"

value_id emit_cast(struct builder *b, value_id x, enum dtype dtype) {
    return !x || !dtype || dtype_of(b, x) == dtype ? x : emit(b, "_to_copy", x, dtype);
}

value_id emit_widen(struct builder *b, value_id x) {
    return x ? emit_cast(b, x, dtype_to_opmath(dtype_of(b, x))) : x;
}

struct argument builder_device(struct builder *b) {
    FOR_EACH_RESULT (result, b->origin) {
        if (result->kind == ARGUMENT_TENSOR) {
            return argument_device(type_of(b, result->value)->device);
        }
    }
    FOR_EACH_OPERAND (operand, b->origin) {
        if (operand->kind == ARGUMENT_TENSOR) {
            return argument_device(type_of(b, operand->value)->device);
        }
    }
    return argument_none();
}

value_id emit_arange(struct builder *b, sym count, enum dtype dtype) {
    return emit(b, "arange.start_step", 0, count, 1, dtype, ARGUMENT_DEFAULT, builder_device(b));
}

value_id emit_operand_as_tensor(struct builder *b, struct operand x, enum dtype dtype) {
    struct argument boxed = operand_box(b, x, TYPE_TENSOR);
    if (boxed.kind == ARGUMENT_TENSOR) {
        return emit_cast(b, boxed.value, dtype);
    }
    return emit(b, "scalar_tensor", boxed, dtype, ARGUMENT_DEFAULT, builder_device(b));
}

static bool is_tensor(struct operand operand) {
    return operand.kind == OPERAND_ID ||
           (operand.kind == OPERAND_ARGUMENT && operand.argument.kind == ARGUMENT_TENSOR);
}

value_id emit_choice(struct builder *b, const struct operand *operands) {
    struct argument choices[] = {operand_box(b, operands[1], TYPE_TENSOR),
                                 operand_box(b, operands[2], TYPE_TENSOR)};
    enum dtype dtype = arguments_result_type(b->program, choices, 2);
    return emit(b, "where.self", operands[0], emit_as_tensor(b, choices[0], dtype),
                emit_as_tensor(b, choices[1], dtype));
}

bool argument_is_number(const struct argument *argument, double number) {
    return (argument->kind == ARGUMENT_INT || argument->kind == ARGUMENT_FLOAT ||
            argument->kind == ARGUMENT_BOOL) &&
           argument_to_double(argument) == number;
}

value_id emit_scaled(struct builder *b, const struct operand *operands) {
    struct argument x = operand_box(b, operands[0], TYPE_TENSOR);
    struct argument factor = operand_box(b, operands[1], TYPE_TENSOR);
    return x.kind == ARGUMENT_TENSOR && argument_is_number(&factor, 1) ? x.value
                                                                       : emit_mul(b, x, factor);
}

value_id emit_at_most(struct builder *b, const struct operand *operands) {
    return is_tensor(operands[1]) ? emit(b, "minimum", operands[0], operands[1])
                                  : emit(b, "clamp", operands[0], argument_none(), operands[1]);
}

value_id emit_overload(struct builder *b, const char *for_tensor, const char *for_number,
                       const struct operand *operands, uint32_t count) {
    const struct op *op = builder_op(b, is_tensor(operands[count - 1]) ? for_tensor : for_number);
    return emit_operands(b, op, operands, count).items[0];
}
