/* Formulas over elements. Floats are computed as doubles and rounded once, which for the four basic
 * operations and the square root gives exactly what float32 arithmetic does. */
#include <math.h>

#include "passes/constants/evaluation.h"
#include "passes/ops/promotion.h"

enum {
    MAX_OPERANDS = MAX_ROW_ARRAYS - 1
};

struct formula {
    uint32_t first; /* the argument that is `x`; `y` and `z` follow it */
    uint32_t count;
    bool in_operand_dtype; /* it computes in the operands' common dtype, not the result's */
    void (*on_reals)(double (*rows)[ROW_LENGTH], uint32_t length);
    void (*on_integers)(int64_t (*rows)[ROW_LENGTH], uint32_t length);
};

/* Makes the reals what they would be as elements of this dtype. */
static void round_to_dtype(double *reals, enum dtype dtype, uint32_t count) {
    double elements[ROW_LENGTH];
    store_reals((char *)elements, sizeof *elements, dtype, reals, count);
    load_reals(reals, dtype, (char *)elements, sizeof *elements, count);
}

static struct array operand_array(struct evaluation *evaluation, const struct argument *argument) {
    if (argument->kind == ARGUMENT_TENSOR) {
        return part_load(
            evaluation->heap,
            evaluation_window(evaluation, evaluation_operand(evaluation, argument->value)));
    }
    evaluation_require(evaluation, argument_number_dtype(argument) != DTYPE_UNKNOWN);
    return (struct array){argument->kind == ARGUMENT_FLOAT ? DTYPE_FLOAT64 : DTYPE_INT64,
                          .data = (char *)&argument->integer};
}

static void apply_to(struct evaluation *evaluation, const struct formula *formula,
                     const struct argument *arguments) {
    struct array arrays[MAX_ROW_ARRAYS] = {evaluation->result};
    enum dtype dtype = formula->in_operand_dtype
                           ? arguments_result_type(evaluation->program, arguments, formula->count)
                           : evaluation->result.dtype;
    enum dtype rounded_to[MAX_OPERANDS];
    for (uint32_t i = 0; i < formula->count; i++) {
        arrays[i + 1] = operand_array(evaluation, &arguments[i]);
        array_broadcast(&arrays[i + 1], arrays->sizes, arrays->rank);
        bool stays_wide = arguments[i].kind != ARGUMENT_TENSOR && !formula->in_operand_dtype;
        rounded_to[i] = stays_wide ? dtype_to_opmath(dtype) : dtype;
    }
    struct rows rows;
    for (rows_start(&rows, arrays, formula->count + 1); rows_next(&rows);) {
        context_poll(evaluation->program->context);
        if (dtype_is_inexact(dtype)) {
            double reals[MAX_OPERANDS][ROW_LENGTH];
            for (uint32_t i = 0; i < formula->count; i++) {
                load_reals(reals[i], arrays[i + 1].dtype, rows.starts[i + 1], rows.steps[i + 1],
                           rows.length);
                if (arrays[i + 1].dtype != rounded_to[i]) {
                    round_to_dtype(reals[i], rounded_to[i], rows.length);
                }
            }
            formula->on_reals(reals, rows.length);
            store_reals(rows.starts[0], rows.steps[0], arrays[0].dtype, reals[0], rows.length);
        } else {
            int64_t integers[MAX_OPERANDS][ROW_LENGTH];
            for (uint32_t i = 0; i < formula->count; i++) {
                load_integers(integers[i], arrays[i + 1].dtype, rows.starts[i + 1],
                              rows.steps[i + 1], rows.length);
            }
            formula->on_integers(integers, rows.length);
            store_integers(rows.starts[0], rows.steps[0], arrays[0].dtype, integers[0],
                           rows.length);
        }
    }
}

static void apply(struct evaluation *evaluation, const struct formula *formula) {
    evaluation_require(evaluation,
                       formula->first + formula->count <= evaluation->node->argument_count);
    apply_to(evaluation, formula, evaluation->node->arguments + formula->first);
}

#define X rows[0][i]
#define Y rows[1][i]
#define Z rows[2][i]

/* Integers wrap around, as PyTorch's do. */
#define WRAPPED(expression) ((int64_t)(expression))
#define UX ((uint64_t)X)
#define UY ((uint64_t)Y)
#define UZ ((uint64_t)Z)

#define ROWS(name, type, expression)                                                               \
    static void name(type(*rows)[ROW_LENGTH], uint32_t length) {                                   \
        for (uint32_t i = 0; i < length; i++) {                                                    \
            X = (type)(expression);                                                                \
        }                                                                                          \
    }

#define FORMULA(name, first, count, in_operand_dtype, of_reals, of_integers)                       \
    ROWS(name##_reals, double, of_reals)                                                           \
    ROWS(name##_integers, int64_t, of_integers)                                                    \
    static const struct formula name##_formula = {first, count, in_operand_dtype, name##_reals,    \
                                                  name##_integers}

#define FORMULA_KERNEL(name, ...)                                                                  \
    FORMULA(name, __VA_ARGS__);                                                                    \
    static void name##_elements(struct evaluation *evaluation, const struct node *node) {          \
        (void)node;                                                                                \
        apply(evaluation, &name##_formula);                                                        \
    }                                                                                              \
    BOXED_KERNEL(evaluation, name##_elements)

#define ARITHMETIC(name, count, of_reals, of_integers)                                             \
    FORMULA_KERNEL(name, 0, count, false, of_reals, of_integers)
#define PREDICATE(name, count, expression)                                                         \
    FORMULA_KERNEL(name, 0, count, true, expression, expression)

/* Its result is a float whatever the operand is. */
#define FUNCTION(name, expression) ARITHMETIC(name, 1, expression, X)

static int64_t integer_power(uint64_t base, int64_t exponent) {
    if (exponent < 0) {
        return base == 1 || (base == UINT64_MAX && exponent % 2) ? (int64_t)base
                                                                 : base == UINT64_MAX;
    }
    uint64_t power = 1;
    for (; exponent; exponent /= 2, base *= base) {
        power *= exponent % 2 ? base : 1;
    }
    return (int64_t)power;
}

/* Unlike `fmin` and `fmax`, these keep a NaN. */
#define LEAST(a, b) ((a) < (b) || isnan((double)(a)) ? (a) : (b))
#define MOST(a, b) ((a) > (b) || isnan((double)(a)) ? (a) : (b))

// clang-format off
FUNCTION(sin, sin(X));
FUNCTION(cos, cos(X));
FUNCTION(tan, tan(X));
FUNCTION(asin, asin(X));
FUNCTION(acos, acos(X));
FUNCTION(atan, atan(X));
FUNCTION(sinh, sinh(X));
FUNCTION(cosh, cosh(X));
FUNCTION(asinh, asinh(X));
FUNCTION(acosh, acosh(X));
FUNCTION(atanh, atanh(X));
FUNCTION(log2, log2(X));
FUNCTION(log10, log10(X));
FUNCTION(tanh, tanh(X));
FUNCTION(exp, exp(X));
FUNCTION(expm1, expm1(X));
FUNCTION(log, log(X));
FUNCTION(log1p, log1p(X));
FUNCTION(erf, erf(X));
FUNCTION(sqrt, sqrt(X));
FUNCTION(rsqrt, 1 / sqrt(X));
FUNCTION(reciprocal, 1 / X);
FUNCTION(sigmoid, 1 / (1 + exp(-X)));
ARITHMETIC(floor, 1, floor(X), X);
ARITHMETIC(ceil, 1, ceil(X), X);
ARITHMETIC(trunc, 1, trunc(X), X);
ARITHMETIC(round, 1, nearbyint(X), X);
ARITHMETIC(neg, 1, -X, WRAPPED(0 - UX));
ARITHMETIC(abs, 1, fabs(X), X < 0 ? WRAPPED(0 - UX) : X);
ARITHMETIC(sign, 1, (X > 0) - (X < 0), (X > 0) - (X < 0));
ARITHMETIC(atan2, 2, atan2(X, Y), X);
ARITHMETIC(relu, 1, X < 0 ? 0 : X, X < 0 ? 0 : X);
ARITHMETIC(add, 3, X + Z * Y, WRAPPED(UX + UZ * UY));
ARITHMETIC(sub, 3, X - Z * Y, WRAPPED(UX - UZ * UY));
ARITHMETIC(mul, 2, X * Y, WRAPPED(UX * UY));
ARITHMETIC(div, 2, X / Y, X);
ARITHMETIC(pow, 2, Y == 0.5 ? sqrt(X) : pow(X, Y), integer_power(UX, Y));
ARITHMETIC(minimum, 2, LEAST(X, Y), LEAST(X, Y));
ARITHMETIC(maximum, 2, MOST(X, Y), MOST(X, Y));
ARITHMETIC(bitwise_and, 2, X, X & Y);
ARITHMETIC(bitwise_or, 2, X, X | Y);
ARITHMETIC(bitwise_xor, 2, X, X ^ Y);
ARITHMETIC(where, 3, X != 0 ? Y : Z, X ? Y : Z);
ARITHMETIC(masked_fill, 3, Y != 0 ? Z : X, Y ? Z : X);
PREDICATE(eq, 2, X == Y);
PREDICATE(ne, 2, X != Y);
PREDICATE(lt, 2, X < Y);
PREDICATE(le, 2, X <= Y);
PREDICATE(gt, 2, X > Y);
PREDICATE(ge, 2, X >= Y);
PREDICATE(isnan, 1, isnan((double)X) != 0);
PREDICATE(isinf, 1, isinf((double)X) != 0);
PREDICATE(logical_not, 1, X == 0);
PREDICATE(logical_and, 2, X != 0 && Y != 0);
PREDICATE(logical_or, 2, X != 0 || Y != 0);
FORMULA(convert, 0, 1, true, X, X);
FORMULA(clamp, 0, 3, false, LEAST(MOST(X, Y), Z), LEAST(MOST(X, Y), Z));
FORMULA(complement, 0, 1, false, X, ~X);
// clang-format on

static void evaluate_bitwise_not(struct evaluation *evaluation, const struct node *node) {
    (void)node;
    apply(evaluation,
          evaluation->result.dtype == DTYPE_BOOL ? &logical_not_formula : &complement_formula);
}
BOXED_KERNEL(evaluation, evaluate_bitwise_not);

static void evaluate_to_copy(struct evaluation *evaluation, const struct node *node) {
    if (evaluation->result.dtype == DTYPE_FLOAT32 && node->arguments->kind == ARGUMENT_TENSOR &&
        dtype_is_inexact(program_type(evaluation->program, node->arguments->value)->dtype)) {
        struct array from = operand_array(evaluation, node->arguments);
        array_cast(&evaluation->result, &from);
    } else {
        apply(evaluation, &convert_formula);
    }
}
BOXED_KERNEL(evaluation, evaluate_to_copy);

static void evaluate_clamp(struct evaluation *evaluation, const struct node *node) {
    bool is_real = dtype_is_inexact(evaluation->result.dtype);
    struct argument arguments[] = {node->arguments[0], node->arguments[1], node->arguments[2]};
    if (arguments[1].kind == ARGUMENT_NONE) {
        arguments[1] = is_real ? argument_float(-INFINITY) : argument_int(INT64_MIN);
    }
    if (arguments[2].kind == ARGUMENT_NONE) {
        arguments[2] = is_real ? argument_float(INFINITY) : argument_int(INT64_MAX);
    }
    apply_to(evaluation, &clamp_formula, arguments);
}
BOXED_KERNEL(evaluation, evaluate_clamp);

/* The number is converted once, from its own type. */
static void fill(struct evaluation *evaluation, const struct argument *number) {
    char element[sizeof(double)];
    struct array source = {evaluation->result.dtype, .data = element};
    if (number->kind == ARGUMENT_FLOAT) {
        store_reals(element, 0, source.dtype, &number->real, 1);
    } else {
        store_integers(element, 0, source.dtype, &number->integer, 1);
    }
    array_broadcast(&source, evaluation->result.sizes, evaluation->result.rank);
    array_copy(&evaluation->result, &source);
}

static void evaluate_full(struct evaluation *evaluation, const struct node *node) {
    fill(evaluation, &node->arguments[1]);
}
BOXED_KERNEL(evaluation, evaluate_full);

static void evaluate_scalar_tensor(struct evaluation *evaluation, const struct node *node) {
    fill(evaluation, &node->arguments[0]);
}
BOXED_KERNEL(evaluation, evaluate_scalar_tensor);

/* Any contents will do, and the same input must give the same file. */
static void evaluate_empty(struct evaluation *evaluation, const struct node *node) {
    (void)node;
    struct argument zero = argument_int(0);
    fill(evaluation, &zero);
}
BOXED_KERNEL(evaluation, evaluate_empty);

const struct kernel_entry evaluation_pointwise_kernels[] = {
    {&sin_elements_kernel, "sin"},
    {&cos_elements_kernel, "cos"},
    {&tan_elements_kernel, "tan"},
    {&asin_elements_kernel, "asin"},
    {&acos_elements_kernel, "acos"},
    {&atan_elements_kernel, "atan"},
    {&sinh_elements_kernel, "sinh"},
    {&cosh_elements_kernel, "cosh"},
    {&asinh_elements_kernel, "asinh"},
    {&acosh_elements_kernel, "acosh"},
    {&atanh_elements_kernel, "atanh"},
    {&log2_elements_kernel, "log2"},
    {&log10_elements_kernel, "log10"},
    {&tanh_elements_kernel, "tanh"},
    {&exp_elements_kernel, "exp"},
    {&expm1_elements_kernel, "expm1"},
    {&log_elements_kernel, "log"},
    {&log1p_elements_kernel, "log1p"},
    {&erf_elements_kernel, "erf"},
    {&sqrt_elements_kernel, "sqrt"},
    {&rsqrt_elements_kernel, "rsqrt"},
    {&reciprocal_elements_kernel, "reciprocal"},
    {&sigmoid_elements_kernel, "sigmoid"},
    {&floor_elements_kernel, "floor"},
    {&ceil_elements_kernel, "ceil"},
    {&trunc_elements_kernel, "trunc"},
    {&round_elements_kernel, "round"},
    {&neg_elements_kernel, "neg"},
    {&abs_elements_kernel, "abs"},
    {&sign_elements_kernel, "sign"},
    {&atan2_elements_kernel, "atan2"},
    {&relu_elements_kernel, "relu"},
    {&add_elements_kernel, "add.Tensor add.Scalar"},
    {&sub_elements_kernel, "sub.Tensor sub.Scalar"},
    {&mul_elements_kernel, "mul.Tensor mul.Scalar"},
    {&div_elements_kernel, "div.Tensor div.Scalar"},
    {&pow_elements_kernel, "pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar"},
    {&minimum_elements_kernel, "minimum"},
    {&maximum_elements_kernel, "maximum"},
    {&bitwise_and_elements_kernel, "bitwise_and.Tensor bitwise_and.Scalar"},
    {&bitwise_or_elements_kernel, "bitwise_or.Tensor bitwise_or.Scalar"},
    {&bitwise_xor_elements_kernel, "bitwise_xor.Tensor bitwise_xor.Scalar"},
    {&eq_elements_kernel, "eq.Tensor eq.Scalar"},
    {&ne_elements_kernel, "ne.Tensor ne.Scalar"},
    {&lt_elements_kernel, "lt.Tensor lt.Scalar"},
    {&le_elements_kernel, "le.Tensor le.Scalar"},
    {&gt_elements_kernel, "gt.Tensor gt.Scalar"},
    {&ge_elements_kernel, "ge.Tensor ge.Scalar"},
    {&where_elements_kernel, "where.self"},
    {&masked_fill_elements_kernel, "masked_fill.Scalar"},
    {&isnan_elements_kernel, "isnan"},
    {&isinf_elements_kernel, "isinf"},
    {&logical_not_elements_kernel, "logical_not"},
    {&logical_and_elements_kernel, "logical_and"},
    {&logical_or_elements_kernel, "logical_or"},
    {&evaluate_to_copy_kernel, "_to_copy"},
    {&evaluate_bitwise_not_kernel, "bitwise_not"},
    {&evaluate_clamp_kernel, "clamp clamp.Tensor hardtanh"},
    {&evaluate_full_kernel, "full full_like"},
    {&evaluate_scalar_tensor_kernel, "scalar_tensor"},
    {&evaluate_empty_kernel, "empty.memory_format"},
    {0},
};
