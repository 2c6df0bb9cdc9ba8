/* The runtime has few kernels for complex numbers, so we compute on their real and imaginary parts.
 * These rules, under KEY_PORTABLE_COMPLEX, expand the calls that take or give complex numbers. */
#include "passes/backends/portable/rules.h"
#include "passes/ops/layout.h"

struct parts {
    value_id real;
    value_id imaginary;
};

static bool is_complex(struct builder *b, const struct argument *x) {
    return dtype_category(argument_dtype(b, x)) == CATEGORY_COMPLEX;
}

/* The dtype of the parts in which the first `count` arguments are computed. */
static enum dtype part_dtype(struct builder *b, const struct node *node, uint32_t count) {
    enum dtype dtype = dtype_to_real(arguments_result_type(b->program, node->arguments, count));
    decline_unless(b, DTYPES_WIDE_FLOAT & DTYPE_BIT(dtype), "The runtime has no complex halves.");
    return dtype;
}

/* Part 0 is the real one. A tensor is cast to `dtype`, and a number stays a number. */
static struct argument part_of(struct builder *b, const struct argument *x, int part,
                               enum dtype dtype) {
    if (x->kind != ARGUMENT_TENSOR) {
        return x->kind == ARGUMENT_COMPLEX ? x->items[part] : part ? argument_float(0) : *x;
    }
    value_id found = is_complex(b, x) ? emit_at(b, emit(b, "view_as_real", x), -1, part)
                     : part           ? emit_filled(b, sizes_of(b, x->value), 0, dtype)
                                      : x->value;
    return argument_tensor(emit_cast(b, found, dtype));
}

static struct parts split(struct builder *b, const struct argument *x, enum dtype dtype) {
    value_id real = emit_as_tensor(b, part_of(b, x, 0, dtype), dtype);
    return (struct parts){real, emit_as_tensor(b, part_of(b, x, 1, dtype), dtype)};
}

static struct parts split_tensor(struct builder *b, value_id x) {
    struct argument whole = argument_tensor(x);
    return split(b, &whole, dtype_to_real(dtype_of(b, x)));
}

static struct tensor_list join(struct builder *b, struct parts z) {
    struct sym_list sizes = syms_broadcast(b, sizes_of(b, z.real), sizes_of(b, z.imaginary));
    value_id real = emit_broadcast(b, z.real, sizes);
    value_id pairs = emit_stack(b, TENSORS(real, emit_broadcast(b, z.imaginary, sizes)), -1);
    return RESULTS(b, emit(b, "view_as_complex", pairs));
}

/* ---- Operators that treat both parts alike: moves, choices and sums ---- */

static bool holds_elements(const struct node *node, uint32_t index) {
    static const char *const others[] = {"index", "indices", "mask", "condition", "alpha"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        if (span_equal(node->argument_names[index], span_of(others[i]))) {
            return false;
        }
    }
    enum base_type type = node->op->schema.parameters[index].type;
    return type == TYPE_TENSOR || type == TYPE_SCALAR;
}

static value_id call_on_part(struct builder *b, const struct node *node, int part,
                             enum dtype dtype) {
    struct argument arguments[MAX_PARAMETERS];
    for (uint32_t i = 0; i < node->argument_count; i++) {
        struct argument *argument = &arguments[i];
        *argument = argument_copy(b->program->scratch, &node->arguments[i]);
        bool is_list = argument->kind == ARGUMENT_LIST;
        for (uint32_t j = 0; holds_elements(node, i) && j < (is_list ? argument->count : 1); j++) {
            struct argument *item = is_list ? &argument->items[j] : argument;
            *item = part_of(b, item, part, dtype);
        }
        argument->integer = argument->kind == ARGUMENT_DTYPE ? dtype : argument->integer;
    }
    if (node->op != builder_op(b, "index.Tensor")) {
        return emit_boxed(b, node->op, arguments, node->argument_count).items[0];
    }
    /* No rule can infer how many elements a mask selects. */
    struct tensor_type like = *result_type(b->program, node);
    like.dtype = dtype;
    return emit_typed(b, layout_contiguous(b->program, &like, like.sizes, like.rank),
                      "index.Tensor", &arguments[0], &arguments[1]);
}

static struct tensor_list expand_part_by_part(struct builder *b, const struct node *node) {
    decline_unless(b, node->result_count == 1, "Its result's type is not known.");
    enum dtype dtype = dtype_of(b, node->results->value);
    decline_unless(b, DTYPES_COMPLEX & DTYPE_BIT(dtype), "Its result is not of complex floats.");
    value_id real = call_on_part(b, node, 0, dtype_to_real(dtype));
    return join(b, (struct parts){real, call_on_part(b, node, 1, dtype_to_real(dtype))});
}
RULE(part_by_part, .expand = expand_part_by_part);

/* A real result drops the imaginary part, unless it is a boolean. */
struct tensor_list expand_complex_conversion(struct builder *b, const struct node *node) {
    enum dtype dtype = unbox_dtype(b->program, node, 1);
    if (!dtype || dtype_category(dtype) == CATEGORY_COMPLEX) {
        return expand_part_by_part(b, node);
    }
    decline_unless(b, is_complex(b, node->arguments), "The kernel does not take these dtypes.");
    struct parts z = split(b, node->arguments, part_dtype(b, node, 1));
    return RESULTS(b, dtype == DTYPE_BOOL ? emit_or(b, z.real, z.imaginary)
                                          : emit_cast(b, z.real, dtype));
}

/* ---- Formulas ---- */

/* `expression` has the operand `z`, and for two operands `w`. */
#define FORMULA(name, count, expression)                                                           \
    static struct tensor_list expand_##name(struct builder *b, const struct node *node) {          \
        enum dtype dtype = part_dtype(b, node, count);                                             \
        struct parts z = split(b, &node->arguments[0], dtype);                                     \
        struct parts w = (count) > 1 ? split(b, &node->arguments[1], dtype) : z;                   \
        (void)w;                                                                                   \
        return expression;                                                                         \
    }                                                                                              \
    RULE(name, .expand = expand_##name)

static struct parts combined(struct builder *b, const char *name, struct parts z, struct parts w) {
    value_id real = emit(b, name, z.real, w.real);
    return (struct parts){real, emit(b, name, z.imaginary, w.imaginary)};
}

static struct parts by_real(struct builder *b, const char *name, struct parts z, value_id x) {
    return combined(b, name, z, (struct parts){x, x});
}

/* (p + qi)(r + si) = (pr - qs) + (ps + qr)i, for any kind of product. */
static struct parts product(struct builder *b, const char *name, struct parts z, struct parts w) {
    struct parts straight = combined(b, name, z, w);
    struct parts crossed = combined(b, name, z, (struct parts){w.imaginary, w.real});
    value_id real = emit_sub(b, straight.real, straight.imaginary);
    return (struct parts){real, emit_add(b, crossed.real, crossed.imaginary)};
}

static struct parts conjugate(struct builder *b, struct parts z) {
    return (struct parts){z.real, emit(b, "neg", z.imaginary)};
}

/* The kernel of `abs` squares the parts, which overflows from 1e19 up. */
static value_id magnitude(struct builder *b, struct parts z) {
    return emit(b, "hypot", z.real, z.imaginary);
}

static value_id phase(struct builder *b, struct parts z) {
    return emit(b, "atan2", z.imaginary, z.real);
}

static struct parts from_polar(struct builder *b, value_id size, value_id angle) {
    value_id cosine = emit(b, "cos", angle);
    return by_real(b, "mul.Tensor", (struct parts){cosine, emit(b, "sin", angle)}, size);
}

static struct parts choice(struct builder *b, value_id condition, struct parts z, struct parts w) {
    value_id real = emit_where(b, condition, z.real, w.real);
    return (struct parts){real, emit_where(b, condition, z.imaginary, w.imaginary)};
}

static struct parts direction(struct builder *b, struct parts z) {
    value_id size = magnitude(b, z);
    return choice(b, emit_eq(b, size, 0), z, by_real(b, "div.Tensor", z, size));
}

/* By the divisor's direction and then its size, so that no square overflows. */
static struct parts quotient(struct builder *b, struct parts z, struct parts w) {
    value_id size = magnitude(b, w);
    struct parts turned = product(b, "mul.Tensor", z, conjugate(b, direction(b, w)));
    return by_real(b, "div.Tensor", choice(b, emit_eq(b, size, 0), z, turned), size);
}

/* A real exponent stays real, however large it is. */
static struct parts exponential(struct builder *b, struct parts z) {
    struct parts power = from_polar(b, emit(b, "exp", z.real), z.imaginary);
    value_id is_real = emit_eq(b, z.imaginary, 0);
    return (struct parts){power.real, emit_where(b, is_real, z.imaginary, power.imaginary)};
}

static struct parts logarithm(struct builder *b, struct parts z) {
    value_id real = emit(b, "log", magnitude(b, z));
    return (struct parts){real, phase(b, z)};
}

static struct parts square_root(struct builder *b, struct parts z) {
    value_id size = emit(b, "sqrt", magnitude(b, z));
    return from_polar(b, size, emit_mul(b, phase(b, z), 0.5));
}

static value_id differ(struct builder *b, struct parts z, struct parts w) {
    struct parts differs = combined(b, "ne.Tensor", z, w);
    return emit_or(b, differs.real, differs.imaginary);
}

static struct parts number(struct builder *b, double real, enum dtype dtype) {
    struct argument whole = argument_float(real);
    return split(b, &whole, dtype);
}

// clang-format off
FORMULA(complex, 2, join(b, (struct parts){z.real, w.real}));
FORMULA(polar, 2, join(b, from_polar(b, z.real, w.real)));
FORMULA(abs, 1, RESULTS(b, magnitude(b, z)));
FORMULA(angle, 1, RESULTS(b, phase(b, z)));
FORMULA(sgn, 1, join(b, direction(b, z)));
FORMULA(exp, 1, join(b, exponential(b, z)));
FORMULA(log, 1, join(b, logarithm(b, z)));
FORMULA(sqrt, 1, join(b, square_root(b, z)));
FORMULA(reciprocal, 1, join(b, quotient(b, number(b, 1, dtype), z)));
FORMULA(mul, 2, join(b, product(b, "mul.Tensor", z, w)));
FORMULA(matmul, 2, join(b, product(b, "matmul", z, w)));
FORMULA(div, 2, join(b, quotient(b, z, w)));
FORMULA(eq, 2, RESULTS(b, emit_not(b, differ(b, z, w))));
FORMULA(ne, 2, RESULTS(b, differ(b, z, w)));
// clang-format on

/* A small whole exponent multiplies, which is exact on the axes. */
static struct tensor_list expand_power(struct builder *b, const struct node *node) {
    enum dtype dtype = part_dtype(b, node, 2);
    struct parts z = split(b, &node->arguments[0], dtype);
    struct parts power = z;
    for (int exponent = 1; exponent <= 3; exponent++) {
        if (argument_is_number(&node->arguments[1], exponent)) {
            return join(b, power);
        }
        power = product(b, "mul.Tensor", power, z);
    }
    struct parts w = split(b, &node->arguments[1], dtype);
    struct parts zero = number(b, 0, dtype);
    power = exponential(b, product(b, "mul.Tensor", logarithm(b, z), w));
    power = choice(b, emit_or(b, differ(b, z, zero), emit_le(b, w.real, 0)), power, zero);
    return join(b, choice(b, differ(b, w, zero), power, number(b, 1, dtype)));
}
RULE(power, .expand = expand_power);

/* ---- Fourier transforms, from the kernel that gives one side of a real signal's ---- */

/* The other side is the conjugate of the mirror image, X[-k mod n] in each dimension. */
static struct parts whole_spectrum(struct builder *b, value_id x, struct sym_list dims,
                                   const struct argument *scaling) {
    struct parts half = split_tensor(b, emit(b, "_fft_r2c", x, dims, scaling, true));
    struct parts mirror = conjugate(b, half);
    value_id is_known = NO_VALUE;
    for (uint32_t i = 0; i < dims.count; i++) {
        sym dim = dims.items[i];
        value_id ahead = emit_arange(b, size_of(b, x, dim), DTYPE_INT64);
        value_id back = emit(b, "remainder.Scalar", emit(b, "neg", ahead), size_of(b, x, dim));
        if (i + 1 == dims.count) {
            is_known = emit_along(b, emit_le(b, ahead, back), dim, rank_of(b, x));
            back = emit_min(b, ahead, back);
            half.real = emit(b, "index_select", half.real, dim, back);
            half.imaginary = emit(b, "index_select", half.imaginary, dim, back);
        }
        mirror.real = emit(b, "index_select", mirror.real, dim, back);
        mirror.imaginary = emit(b, "index_select", mirror.imaginary, dim, back);
    }
    return choice(b, is_known, half, mirror);
}

/* F(p + qi) = F(p) + F(q)i, and the inverse is conj(F(conj(z))). */
static struct tensor_list expand_fft(struct builder *b, const struct node *node) {
    struct sym_list dims = unbox_syms(b->program, node, 1);
    const struct argument *scaling = &node->arguments[2];
    bool is_forward = unbox_bool(b->program, node, 3);
    struct parts z = split(b, node->arguments, part_dtype(b, node, 1));
    struct parts p = whole_spectrum(b, z.real, dims, scaling);
    if (!is_complex(b, node->arguments)) {
        return join(b, p);
    }
    struct parts q = whole_spectrum(b, (is_forward ? z : conjugate(b, z)).imaginary, dims, scaling);
    p.real = emit_sub(b, p.real, q.imaginary);
    p.imaginary = emit_add(b, p.imaginary, q.real);
    return join(b, is_forward ? p : conjugate(b, p));
}
RULE(fft, .expand = expand_fft);

const struct kernel_entry portable_complex_rules[] = {
    {&part_by_part_rule.kernel,
     "add.Tensor add.Scalar sub.Tensor sub.Scalar neg where.self masked_fill.Scalar full full_like scalar_tensor "
     "sum.dim_IntList mean mean.dim cumsum cat constant_pad_nd reflection_pad1d reflection_pad2d replication_pad2d "
     "flip roll repeat tril diagonal unfold index.Tensor index_select gather "
     "slice_scatter select_scatter index_put index_copy scatter.src scatter_add"},
    {&complex_rule.kernel, "complex"},
    {&polar_rule.kernel, "polar"},
    {&abs_rule.kernel, "abs"},
    {&angle_rule.kernel, "angle"},
    {&sgn_rule.kernel, "sgn"},
    {&exp_rule.kernel, "exp"},
    {&log_rule.kernel, "log"},
    {&sqrt_rule.kernel, "sqrt"},
    {&reciprocal_rule.kernel, "reciprocal"},
    {&mul_rule.kernel, "mul.Tensor mul.Scalar"},
    {&matmul_rule.kernel, "mm bmm"},
    {&div_rule.kernel, "div.Tensor div.Scalar"},
    {&eq_rule.kernel, "eq.Tensor eq.Scalar"},
    {&ne_rule.kernel, "ne.Tensor ne.Scalar"},
    {&power_rule.kernel, "pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar"},
    {&fft_rule.kernel, "_fft_c2c _fft_r2c"},
    {0},
};
