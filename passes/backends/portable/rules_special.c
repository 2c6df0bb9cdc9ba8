/* Special functions, for which the runtime has no kernels. They are computed in float64 from
 * series, which leaves float32 exact and float64 with ten digits or more. */
#include <math.h>

#include "passes/backends/portable/rules.h"

#define SPECIAL(function)                                                                          \
    static struct tensor_list expand_##function(struct builder *b, const struct node *node) {      \
        return in_doubles(b, operand_of(b, node, 0), function);                                    \
    }                                                                                              \
    RULE(function, .expand = expand_##function)

static struct tensor_list in_doubles(struct builder *b, value_id x,
                                     value_id (*function)(struct builder *b, value_id x)) {
    decline_unless(b, DTYPES_REAL & DTYPE_BIT(dtype_of(b, x)), "It takes only real numbers.");
    value_id y = function(b, emit_cast(b, x, DTYPE_FLOAT64));
    return RESULTS(b, emit_cast(b, y, dtype_to_inexact(dtype_of(b, x))));
}

/* The coefficients start with that of x^0, and are at least two. */
static value_id polynomial(struct builder *b, value_id x, const double *coefficients, int count) {
    value_id sum = emit_mul(b, x, coefficients[count - 1]);
    for (int i = count - 2; i > 0; i--) {
        sum = emit_mul(b, emit_add(b, sum, coefficients[i]), x);
    }
    return emit_add(b, sum, coefficients[0]);
}

static value_id square(struct builder *b, value_id x) {
    return emit_mul(b, x, x);
}

/* ---- The error function's relatives ---- */

enum {
    ERF_TAIL = 3, /* from here on 1 - erf(x) cancels, and Laplace's continued fraction is short */
    FRACTION_TERMS = 20,
};

/* exp(x^2) * erfc(x) */
static value_id erfcx(struct builder *b, value_id x) {
    value_id fraction = x;
    for (int k = FRACTION_TERMS; k > 0; k--) {
        fraction = emit_add(b, x, emit_div(b, k / 2.0, fraction));
    }
    value_id near = emit_mul(b, emit(b, "exp", square(b, x)), emit_sub(b, 1, emit(b, "erf", x)));
    return emit_where(b, emit_lt(b, x, ERF_TAIL), near, emit_div(b, M_2_SQRTPI / 2, fraction));
}
SPECIAL(erfcx);

static value_id complement(struct builder *b, value_id x) {
    value_id tail = emit_mul(b, erfcx(b, x), emit(b, "exp", emit(b, "neg", square(b, x))));
    return emit_where(b, emit_lt(b, x, ERF_TAIL), emit_sub(b, 1, emit(b, "erf", x)), tail);
}
SPECIAL(complement);

static value_id log_ndtr(struct builder *b, value_id x) {
    value_id distance = emit_mul(b, emit(b, "abs", x), M_SQRT1_2);
    value_id log_tail =
        emit_sub(b, emit(b, "log", emit_mul(b, erfcx(b, distance), 0.5)), square(b, distance));
    return emit_where(b, emit_lt(b, x, 0), log_tail,
                      emit(b, "log1p", emit(b, "neg", emit(b, "exp", log_tail))));
}
SPECIAL(log_ndtr);

/* Solves erf(y) = x, where `tail` is 1 - |x| without its rounding. Winitzki's estimate has three
 * digits, and each step of Halley's method triples them. */
static value_id solve_erf(struct builder *b, value_id x, value_id tail) {
    const double a = 0.147;
    value_id size = emit(b, "abs", x);
    value_id log_tail = emit(b, "log", tail);
    value_id log_rest = emit_add(b, log_tail, emit(b, "log1p", size));
    value_id middle = emit_add(b, emit_mul(b, log_rest, 0.5), M_2_PI / a);
    value_id root = emit(b, "sqrt", emit_sub(b, square(b, middle), emit_mul(b, log_rest, 1 / a)));
    value_id y = emit(b, "sqrt", emit_max(b, emit_sub(b, root, middle), 0));
    for (int i = 0; i < 3; i++) {
        value_id power = square(b, y);
        value_id near = emit_mul(b, emit_sub(b, size, emit(b, "erf", y)), emit(b, "exp", power));
        value_id far = emit_sub(b, erfcx(b, y), emit(b, "exp", emit_add(b, power, log_tail)));
        value_id step = emit_mul(b, emit_where(b, emit_lt(b, y, 1), near, far), 1 / M_2_SQRTPI);
        y = emit_add(b, y, emit_div(b, step, emit_sub(b, 1, emit_mul(b, y, step))));
    }
    y = emit_where(b, emit_eq(b, tail, 0), INFINITY, y);
    return emit_where(b, emit_eq(b, x, 0), x, emit_mul(b, y, emit(b, "sign", x)));
}

static value_id erfinv(struct builder *b, value_id x) {
    return solve_erf(b, x, emit_sub(b, 1, emit(b, "abs", x)));
}
SPECIAL(erfinv);

static value_id ndtri(struct builder *b, value_id chance) {
    value_id twice = emit_mul(b, chance, 2);
    value_id y = solve_erf(b, emit_sub(b, twice, 1), emit_min(b, twice, emit_sub(b, 2, twice)));
    return emit_mul(b, y, M_SQRT2);
}
SPECIAL(ndtri);

/* ---- The gamma function. A negative argument is reflected to 1 - x, and a small one is shifted up
 * to where Stirling's series holds. ---- */

enum {
    GAMMA_SHIFT = 10,
    STIRLING_TERMS = 6
};

/* The sum over k of B_2k / (2k z^(2k-2)), for the logarithm also over 2k - 1. */
static value_id stirling_series(struct builder *b, value_id z, bool for_logarithm) {
    double terms[STIRLING_TERMS] = {1.0 / 6,   -1.0 / 30, 1.0 / 42,
                                    -1.0 / 30, 5.0 / 66,  -691.0 / 2730};
    for (int k = 1; k <= STIRLING_TERMS; k++) {
        terms[k - 1] /= 2 * k * (for_logarithm ? 2 * k - 1 : 1);
    }
    return polynomial(b, emit(b, "reciprocal", square(b, z)), terms, STIRLING_TERMS);
}

static value_id reflected(struct builder *b, value_id x) {
    return emit_where(b, emit_lt(b, x, 0), emit_sub(b, 1, x), x);
}

/* pi * x, less its whole turns, so that it is exactly 0 at a pole. */
static value_id angle_from_pole(struct builder *b, value_id x) {
    return emit_mul(b, emit_sub(b, x, emit(b, "round", x)), M_PI);
}

static value_id log_gamma(struct builder *b, value_id x) {
    value_id start = reflected(b, x);
    value_id z = emit_add(b, start, GAMMA_SHIFT);
    value_id y = emit_sub(b, emit_mul(b, emit_sub(b, z, 0.5), emit(b, "log", z)), z);
    y = emit_add(b, emit_add(b, y, log(2 * M_PI) / 2), emit_div(b, stirling_series(b, z, true), z));
    for (int i = 0; i < GAMMA_SHIFT; i++) {
        y = emit_sub(b, y, emit(b, "log", emit_add(b, start, i)));
    }
    y = emit_where(b, emit_or(b, emit_eq(b, start, 1), emit_eq(b, start, 2)), 0, y);
    value_id sine = emit(b, "abs", emit(b, "sin", angle_from_pole(b, x)));
    value_id mirror = emit_sub(b, emit_sub(b, log(M_PI), emit(b, "log", sine)), y);
    return emit_where(b, emit(b, "isinf", x), INFINITY, emit_where(b, emit_lt(b, x, 0), mirror, y));
}
SPECIAL(log_gamma);

static value_id digamma(struct builder *b, value_id x) {
    value_id start = reflected(b, x);
    value_id z = emit_add(b, start, GAMMA_SHIFT);
    value_id y = emit_sub(b, emit(b, "log", z), emit_div(b, 0.5, z));
    y = emit_sub(b, y, emit_div(b, stirling_series(b, z, false), square(b, z)));
    for (int i = 0; i < GAMMA_SHIFT; i++) {
        y = emit_sub(b, y, emit(b, "reciprocal", i ? emit_add(b, start, i) : start));
    }
    value_id angle = angle_from_pole(b, x);
    value_id mirror = emit_sub(b, y, emit_div(b, M_PI, emit(b, "tan", angle)));
    return emit_where(b, emit_lt(b, x, 0), emit_where(b, emit_eq(b, angle, 0), NAN, mirror), y);
}
SPECIAL(digamma);

/* ---- Modified Bessel functions of the first kind ---- */

enum {
    BESSEL_TAIL = 15, /* from here on the asymptotic series is the better one */
    BESSEL_TERMS = 28,
};

/* I_order(x) / exp(|x|), for an order of 0 or 1. */
static value_id scaled_bessel(struct builder *b, value_id x, int order) {
    double power_series[BESSEL_TERMS] = {1};
    double asymptotic[BESSEL_TERMS] = {1 / sqrt(2 * M_PI)};
    for (int k = 1; k < BESSEL_TERMS; k++) {
        power_series[k] = power_series[k - 1] / (4.0 * k * (k + order));
        asymptotic[k] = asymptotic[k - 1] * ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8.0 * k);
    }
    value_id size = emit(b, "abs", x);
    value_id near =
        emit_div(b, polynomial(b, square(b, x), power_series, BESSEL_TERMS), emit(b, "exp", size));
    value_id far =
        emit_mul(b, polynomial(b, emit(b, "reciprocal", size), asymptotic, BESSEL_TERMS / 2),
                 emit(b, "rsqrt", size));
    near = order ? emit_mul(b, near, emit_mul(b, x, 0.5)) : near;
    far = order ? emit_mul(b, far, emit(b, "sign", x)) : far;
    return emit_where(b, emit_lt(b, size, BESSEL_TAIL), near, far);
}

static value_id i0e(struct builder *b, value_id x) {
    return scaled_bessel(b, x, 0);
}
SPECIAL(i0e);

static value_id i1e(struct builder *b, value_id x) {
    return scaled_bessel(b, x, 1);
}
SPECIAL(i1e);

static value_id i0(struct builder *b, value_id x) {
    return emit_mul(b, i0e(b, x), emit(b, "exp", emit(b, "abs", x)));
}
SPECIAL(i0);

static value_id i1(struct builder *b, value_id x) {
    return emit_mul(b, i1e(b, x), emit(b, "exp", emit(b, "abs", x)));
}
SPECIAL(i1);

const struct kernel_entry portable_special_rules[] = {
    {&complement_rule.kernel, "erfc special_erfc"},
    {&erfcx_rule.kernel, "special_erfcx"},
    {&erfinv_rule.kernel, "erfinv special_erfinv"},
    {&ndtri_rule.kernel, "special_ndtri"},
    {&log_ndtr_rule.kernel, "special_log_ndtr"},
    {&log_gamma_rule.kernel, "lgamma special_gammaln"},
    {&digamma_rule.kernel, "digamma special_digamma special_psi"},
    {&i0_rule.kernel, "i0 special_i0"},
    {&i0e_rule.kernel, "special_i0e"},
    {&i1_rule.kernel, "special_i1"},
    {&i1e_rule.kernel, "special_i1e"},
    {0},
};
