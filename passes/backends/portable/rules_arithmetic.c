/* Arithmetic and comparisons on two operands. The expansions for integers rely only on a floor
 * division that is exact. */
#include "passes/backends/portable/rules.h"

static enum dtype common_dtype(struct builder *b, const struct node *node) {
    return arguments_result_type(b->program, node->arguments, 2);
}

static value_id operand_in(struct builder *b, const struct node *node, uint32_t index,
                           enum dtype dtype) {
    return emit_as_tensor(b, &node->arguments[index], dtype);
}

/* A number counts as one element, and any dynamic size may be 1. */
static bool may_be_one_element(const struct program *program, const struct argument *operand) {
    if (operand->kind != ARGUMENT_TENSOR) {
        return true;
    }
    const struct tensor_type *type = program_type(program, operand->value);
    for (uint32_t d = 0; d < type->rank; d++) {
        if (sym_is_constant(type->sizes[d]) && type->sizes[d] != 1) {
            return false;
        }
    }
    return true;
}

/* ---- Promotion ---- */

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

static struct tensor_list repair_promotion(struct builder *b, const struct node *node) {
    return widens_wrongly(b, node) ? emit_in_common_dtype(b, node) : NO_REPAIR;
}
RULE(binary, DTYPES_REAL, .in_place = 3, .repair = repair_promotion);

/* PyTorch rounds both sides to their common dtype, so a half can equal 0.1. The kernels compare a
 * half with a number as float32, and two floats of different dtypes too. */
static struct tensor_list repair_comparison(struct builder *b, const struct node *node) {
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
RULE(comparison, DTYPES_REAL, .in_place = 3, .repair = repair_comparison);

/* The optimized kernel of `le.Tensor` swaps the operands if the first is broadcast. */
static struct tensor_list expand_at_most(struct builder *b, const struct node *node) {
    return RESULTS(b, emit_ge(b, operand_of(b, node, 1), &node->arguments[0]));
}
RULE(at_most, .expand = expand_at_most);

/* ---- Sums, products and quotients ---- */

static void check_arithmetic(const struct rule_call *call) {
    const struct argument *at = call->at;
    enum dtype dtype = result_type(call->program, call->node)->dtype;
    bool is_scaled = call->node->argument_count > 2 && !argument_is_number(&at[2], 1);
    require(call, !is_scaled || dtype_is_inexact(dtype),
            "its kernel does not take every `alpha` for integers");
}

/* add and sub, with `alpha` applied first. */
static struct tensor_list expand_sum(struct builder *b, const struct node *node) {
    enum dtype dtype = common_dtype(b, node);
    bool adds = node->op == builder_op(b, "add.Tensor") || node->op == builder_op(b, "add.Scalar");
    decline_unless(b, !argument_is_number(&node->arguments[2], 1),
                   "The kernel does not take these operands.");
    value_id scaled =
        emit_cast(b, emit_mul(b, operand_in(b, node, 1, dtype), &node->arguments[2]), dtype);
    value_id x = operand_in(b, node, 0, dtype);
    return RESULTS(b, adds ? emit_add(b, x, scaled) : emit_sub(b, x, scaled));
}

/* The optimized kernel swaps the operands if the first has one element, and `alpha` stays put. */
static struct tensor_list repair_scaled_add(struct builder *b, const struct node *node) {
    const struct argument *at = node->arguments;
    if (argument_is_number(&at[2], 1) || at[1].kind != ARGUMENT_TENSOR ||
        !may_be_one_element(b->program, &at[0])) {
        return NO_REPAIR;
    }
    enum dtype dtype = result_type(b->program, node)->dtype;
    value_id scaled = emit_mul(b, emit_cast(b, at[1].value, dtype_to_opmath(dtype)), &at[2]);
    return RESULTS(b, emit_cast(b, emit_add(b, &at[0], scaled), dtype));
}

/* The overload for a number needs no tensor made of it, and keeps its precision beside a half. But
 * it fails if the number promotes the tensor, as a float does an integer. */
static bool takes_number(const struct program *program, const struct node *node) {
    return node->arguments[0].kind == ARGUMENT_TENSOR &&
           node->arguments[1].kind != ARGUMENT_TENSOR &&
           program_type(program, node->arguments[0].value)->dtype ==
               arguments_result_type(program, node->arguments, 2);
}

static void emit_named(struct emitter *emitter, const struct node *node, const char *kernel) {
    emit_kernel(emitter, kernel_table_named(emitter->lowering->kernels, kernel), node, 3);
}

#define ARITHMETIC(name, ...)                                                                      \
    static void name##_call(struct emitter *emitter, const struct node *node) {                    \
        bool by_number = takes_number(emitter->program, node);                                     \
        emit_named(emitter, node, by_number ? #name ".Scalar" : #name ".Tensor");                  \
    }                                                                                              \
    RULE(name, __VA_ARGS__, .check = check_arithmetic, .translate = name##_call)

ARITHMETIC(add, DTYPES_REAL, .expand = expand_sum, .repair = repair_scaled_add);
ARITHMETIC(sub, DTYPES_NUMBER, .expand = expand_sum);
ARITHMETIC(mul, DTYPES_REAL);

/* The optimized kernels multiply by the reciprocal of a single divisor, so 41 / 41 is less than 1.
 * The overloads with a rounding mode, here None, have only portable kernels, which divide. */
static void emit_division(struct emitter *emitter, const struct node *node) {
    bool is_single = may_be_one_element(emitter->program, &node->arguments[1]);
    emit_named(emitter, node,
               takes_number(emitter->program, node) ? "div.Scalar_mode"
               : is_single                          ? "div.Tensor_mode"
                                                    : "div.Tensor");
}
RULE(div, DTYPES_REAL, .check = check_arithmetic, .translate = emit_division);

/* ---- Rounded quotients and remainders ---- */

static value_id floor_remainder(struct builder *b, value_id x, value_id y) {
    return emit_sub(b, x, emit_mul(b, emit_floor_div(b, x, y), y));
}

/* Whether rounding the quotient down is not rounding it towards zero. */
static value_id rounds_away(struct builder *b, value_id x, value_id y, value_id remainder) {
    return emit_and(b, emit_ne(b, remainder, 0), emit_ne(b, emit_lt(b, x, 0), emit_lt(b, y, 0)));
}

/* The kernel truncates through a double, and floors 0.0 / 0.0 to an infinity. */
static void check_expand_rounded_division(const struct rule_call *call) {
    require(call,
            span_equal(unbox_string(call->program, call->node, 2), SPAN("floor")) &&
                DTYPES_INTEGER & DTYPE_BIT(result_type(call->program, call->node)->dtype),
            "its kernel is exact only in flooring integers");
}

static struct tensor_list expand_rounded_division(struct builder *b, const struct node *node) {
    enum dtype dtype = common_dtype(b, node);
    value_id x = operand_in(b, node, 0, dtype_to_opmath(dtype));
    value_id y = operand_in(b, node, 1, dtype_to_opmath(dtype));
    if (node->arguments[2].kind == ARGUMENT_NONE) {
        return RESULTS(b, emit_div(b, &node->arguments[0], &node->arguments[1]));
    }
    bool floors = span_equal(argument_text(&node->arguments[2]), SPAN("floor"));
    if (!dtype_is_inexact(dtype)) {
        value_id down = emit_floor_div(b, x, y);
        return RESULTS(
            b, floors
                   ? down
                   : emit_add(b, down,
                              emit_cast(b, rounds_away(b, x, y, floor_remainder(b, x, y)), dtype)));
    }
    if (!floors) {
        return RESULTS(b, emit(b, "trunc", emit_cast(b, emit_div(b, x, y), dtype)));
    }
    value_id remainder = emit(b, "fmod.Tensor", x, y);
    value_id towards_zero = emit(b, "round", emit_div(b, emit_sub(b, x, remainder), y));
    value_id down =
        emit_where(b, rounds_away(b, x, y, remainder), emit_sub(b, towards_zero, 1), towards_zero);
    return RESULTS(b,
                   emit_cast(b, emit_where(b, emit_eq(b, y, 0), emit_div(b, x, y), down), dtype));
}

/* The least integer over -1 overflows, which kills the process on x86. */
static struct tensor_list repair_floor_division(struct builder *b, const struct node *node) {
    const struct argument *divisor = &node->arguments[1];
    enum dtype dtype = result_type(b->program, node)->dtype;
    bool may_overflow = (dtype == DTYPE_INT32 || dtype == DTYPE_INT64) &&
                        (divisor->kind == ARGUMENT_TENSOR || argument_is_number(divisor, -1));
    if (!may_overflow && !widens_wrongly(b, node)) {
        return NO_REPAIR;
    }
    value_id x = operand_in(b, node, 0, dtype);
    value_id y = operand_in(b, node, 1, dtype);
    if (!may_overflow) {
        return RESULTS(b, emit_floor_div(b, x, y));
    }
    value_id negates = emit_eq(b, y, -1);
    value_id quotient = emit_floor_div(b, x, emit_where(b, negates, 1, y));
    return RESULTS(b, emit_where(b, negates, emit(b, "neg", x), quotient));
}
RULE(flooring, DTYPES_REAL, .in_place = 3, .check = check_expand_rounded_division,
     .expand = expand_rounded_division, .repair = repair_floor_division);
RULE(rounded_by_number, .expand = expand_rounded_division);

static void check_float_result(const struct rule_call *call) {
    require(call, DTYPES_FLOAT & DTYPE_BIT(result_type(call->program, call->node)->dtype),
            "its kernel computes integers as doubles, or with the wrong sign");
}

static struct tensor_list expand_remainder(struct builder *b, const struct node *node) {
    enum dtype dtype = common_dtype(b, node);
    return RESULTS(
        b, floor_remainder(b, operand_in(b, node, 0, dtype), operand_in(b, node, 1, dtype)));
}

/* The kernel rounds the remainder of doubles to float32. */
static struct tensor_list repair_remainder(struct builder *b, const struct node *node) {
    if (result_type(b->program, node)->dtype != DTYPE_FLOAT64) {
        return repair_promotion(b, node);
    }
    value_id y = operand_in(b, node, 1, DTYPE_FLOAT64);
    value_id rest = emit(b, "fmod.Tensor", operand_in(b, node, 0, DTYPE_FLOAT64), y);
    return RESULTS(b, emit_where(b, rounds_away(b, rest, y, rest), emit_add(b, rest, y), rest));
}
RULE(remainder, DTYPES_REAL, .in_place = 3, .check = check_float_result, .expand = expand_remainder,
     .repair = repair_remainder);

static struct tensor_list expand_fmod(struct builder *b, const struct node *node) {
    value_id x = operand_in(b, node, 0, common_dtype(b, node));
    value_id y = operand_in(b, node, 1, common_dtype(b, node));
    value_id remainder = floor_remainder(b, x, y);
    return RESULTS(
        b, emit_where(b, rounds_away(b, x, y, remainder), emit_sub(b, remainder, y), remainder));
}
RULE(fmod, DTYPES_REAL, .in_place = 3, .check = check_float_result, .expand = expand_fmod,
     .repair = repair_promotion);

/* ---- Powers. Those of integers are found by squaring. ---- */

static struct tensor_list expand_power(struct builder *b, const struct node *node) {
    enum dtype dtype = common_dtype(b, node);
    decline_unless(b, dtype_category(dtype) == CATEGORY_INTEGER, "It is no power of integers.");
    const struct argument *given = &node->arguments[1];
    value_id base = operand_in(b, node, 0, dtype);
    value_id square = base;
    value_id power = emit_filled(b, sizes_of(b, base), 1, dtype);
    if (given->kind == ARGUMENT_INT && given->integer >= 0) {
        for (int64_t rest = given->integer; rest;
             rest /= 2, square = rest ? emit_mul(b, square, square) : square) {
            power = rest % 2 ? emit_mul(b, power, square) : power;
        }
        return RESULTS(b, power);
    }
    value_id exponent = operand_in(b, node, 1, dtype);
    for (int64_t bit = 0; bit < 8 * dtype_width(dtype) - (dtype != DTYPE_UINT8);
         bit++, square = emit_mul(b, square, square)) {
        value_id is_set =
            emit_ne(b, emit(b, "bitwise_and.Scalar", exponent, argument_int(INT64_C(1) << bit)), 0);
        power = emit_where(b, is_set, emit_mul(b, power, square), power);
    }
    value_id is_fraction =
        emit_and(b, emit_lt(b, exponent, 0), emit_ne(b, emit(b, "abs", base), 1));
    return RESULTS(b, emit_where(b, is_fraction, 0, power));
}

/* PyTorch takes these powers as roots, which differ at -inf and -0. */
static struct tensor_list repair_power(struct builder *b, const struct node *node) {
    const struct argument *at = node->arguments;
    return argument_is_number(&at[1], 0.5)    ? RESULTS(b, emit(b, "sqrt", &at[0]))
           : argument_is_number(&at[1], -0.5) ? RESULTS(b, emit(b, "rsqrt", &at[0]))
                                              : repair_promotion(b, node);
}
RULE(power, DTYPES_REAL, .in_place = 3, .check = check_float_result, .expand = expand_power,
     .repair = repair_power);

const struct kernel_entry portable_arithmetic_rules[] = {
    {&binary_rule.kernel, "atan2 maximum minimum logical_and logical_or logical_xor "
                          "bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor"},
    {&comparison_rule.kernel,
     "eq.Scalar ne.Scalar lt.Scalar le.Scalar gt.Scalar ge.Scalar eq.Tensor ne.Tensor lt.Tensor gt.Tensor ge.Tensor"},
    {&at_most_rule.kernel, "le.Tensor"},
    {&add_rule.kernel, "add.Tensor add.Scalar"},
    {&sub_rule.kernel, "sub.Tensor sub.Scalar"},
    {&mul_rule.kernel, "mul.Tensor mul.Scalar"},
    {&div_rule.kernel, "div.Tensor div.Scalar"},
    {&flooring_rule.kernel, "div.Tensor_mode"},
    {&rounded_by_number_rule.kernel, "div.Scalar_mode"},
    {&remainder_rule.kernel, "remainder.Tensor remainder.Scalar"},
    {&fmod_rule.kernel, "fmod.Tensor fmod.Scalar"},
    {&power_rule.kernel, "pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar"},
    {0},
};
