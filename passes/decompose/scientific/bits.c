/* Bitwise operators. A shift is a multiplication or a floor division by a power of two. A count
 * that is negative or too large shifts every bit out. */
#include "passes/decompose/decomposition.h"

/* A kernel for `number op tensor`, which calls the overload that takes them the other way round. */
static void expand_commuted(void *data, const struct program *program, const struct node *node) {
    (void)program;
    struct expansion *expansion = data;
    struct builder *b = expansion->builder;
    expansion->results =
        emit_operands(b, forwarded_op(b, node), OPERANDS(&node->arguments[1], &node->arguments[0]));
}
#define COMMUTED(name) FORWARDING(expand_commuted, name)

/* The value to shift, in the dtype of the result. Either operand may be a number. */
static value_id shifted_operand(struct builder *b, const struct argument *x,
                                const struct argument *count) {
    enum dtype dtype = arguments_result_type(b->program, (struct argument[]){*x, *count}, 2);
    decline_unless(b, dtype >= DTYPE_UINT8 && dtype <= DTYPE_INT64, "It does not shift integers.");
    return emit_as_tensor(b, x, dtype);
}

/* How many bits stand for positive powers of two. */
static int64_t value_bits(enum dtype dtype) {
    return 8 * dtype_width(dtype) - (dtype != DTYPE_UINT8);
}

static bool is_small_constant(const struct argument *count, enum dtype dtype) {
    return count->kind == ARGUMENT_INT && count->integer >= 0 && count->integer < value_bits(dtype);
}

static value_id is_below(struct builder *b, value_id count, int64_t limit) {
    return emit_and(b, emit_ge(b, count, 0), emit_lt(b, count, limit));
}

/* 2 to the `count`, where that fits the dtype. */
static value_id power_of_two(struct builder *b, value_id count) {
    return emit(b, "pow.Scalar", 2, emit(b, "clamp", count, 0, value_bits(dtype_of(b, count)) - 1));
}

static value_id shift_left(struct builder *b, const struct argument *given,
                           const struct argument *count) {
    value_id x = shifted_operand(b, given, count);
    enum dtype dtype = dtype_of(b, x);
    if (is_small_constant(count, dtype)) {
        return emit_mul(b, x, INT64_C(1) << count->integer);
    }
    value_id n = emit_as_tensor(b, count, dtype);
    value_id product = emit_mul(b, x, power_of_two(b, n));
    value_id into_sign =
        emit_where(b, emit_eq(b, n, 8 * dtype_width(dtype) - 1), emit_add(b, product, product), 0);
    return emit_where(b, is_below(b, n, value_bits(dtype)), product, into_sign);
}
DECOMPOSITION(shift_left, ANY, ANY);

static value_id shift_right(struct builder *b, const struct argument *given,
                            const struct argument *count) {
    value_id x = shifted_operand(b, given, count);
    enum dtype dtype = dtype_of(b, x);
    if (is_small_constant(count, dtype)) {
        return emit_floor_div(b, x, INT64_C(1) << count->integer);
    }
    value_id n = emit_as_tensor(b, count, dtype);
    value_id quotient = emit_floor_div(b, x, power_of_two(b, n));
    value_id sign_bits = emit(b, "neg", emit_cast(b, emit_lt(b, x, 0), dtype));
    return emit_where(b, is_below(b, n, value_bits(dtype)), quotient, sign_bits);
}
DECOMPOSITION(shift_right, ANY, ANY);

const struct kernel_entry bit_decompositions[] = {
    {COMMUTED("bitwise_and.Scalar"), "bitwise_and.Scalar_Tensor"},
    {COMMUTED("bitwise_or.Scalar"), "bitwise_or.Scalar_Tensor"},
    {COMMUTED("bitwise_xor.Scalar"), "bitwise_xor.Scalar_Tensor"},
    {&shift_left_kernel, "__lshift__.Tensor __lshift__.Scalar bitwise_left_shift.Tensor "
                         "bitwise_left_shift.Tensor_Scalar bitwise_left_shift.Scalar_Tensor"},
    {&shift_right_kernel, "__rshift__.Tensor __rshift__.Scalar bitwise_right_shift.Tensor "
                          "bitwise_right_shift.Tensor_Scalar bitwise_right_shift.Scalar_Tensor"},
    {0},
};
