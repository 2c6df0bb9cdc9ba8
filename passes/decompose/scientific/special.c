/* The part of torch.special that elementary functions and `erf` give exactly. */
#include "passes/decompose/decomposition.h"

static value_id sinc(struct builder *b, value_id x) {
    value_id angle = emit_mul(b, x, M_PI);
    return emit_where(b, emit_eq(b, x, 0), 1, emit_div(b, emit(b, "sin", angle), angle));
}
DECOMPOSITION_IN_FLOAT(sinc, TENSOR);

/* The distribution function of the standard normal distribution. */
static value_id ndtr(struct builder *b, value_id x) {
    return emit_mul(b, emit_add(b, emit(b, "erf", emit_mul(b, x, M_SQRT1_2)), 1), 0.5);
}
DECOMPOSITION_IN_FLOAT(ndtr, TENSOR);

/* A margin keeps the chance away from 0 and 1. */
static value_id logit(struct builder *b, value_id chance, const struct argument *margin) {
    decline_unless(b, !argument_is_value(margin), "Its `eps` is not a constant.");
    double eps = margin->kind == ARGUMENT_NONE ? -1 : argument_to_double(margin);
    if (eps >= 0) {
        chance = emit_where(b, emit_lt(b, chance, eps), eps, emit_min(b, chance, 1 - eps));
    }
    return emit(b, "log", emit_div(b, chance, emit(b, "rsub.Scalar", chance, 1)));
}
DECOMPOSITION_IN_FLOAT(logit, TENSOR, ANY);

/* ---- Products with logarithms. Either operand may be a number. ---- */

/* A factor of 0 gives 0 even where the logarithm is infinite or undefined, unless `y` is NaN. */
static value_id times_logarithm(struct builder *b, const char *logarithm,
                                const struct argument *factor, const struct argument *operand) {
    enum dtype dtype = argument_dtype(b, factor->kind == ARGUMENT_TENSOR ? factor : operand);
    value_id x = emit_as_tensor(b, factor, dtype);
    value_id y = emit_as_tensor(b, operand, dtype);
    return emit_where(b, emit_and(b, emit_eq(b, x, 0), emit_eq(b, y, y)), 0,
                      emit_mul(b, x, emit(b, logarithm, y)));
}

static value_id xlogy(struct builder *b, const struct argument *x, const struct argument *y) {
    return times_logarithm(b, "log", x, y);
}
DECOMPOSITION_IN_FLOAT(xlogy, ANY, ANY);

static value_id xlog1py(struct builder *b, const struct argument *x, const struct argument *y) {
    return times_logarithm(b, "log1p", x, y);
}
DECOMPOSITION_IN_FLOAT(xlog1py, ANY, ANY);

static value_id entr(struct builder *b, value_id x) {
    return emit_where(b, emit_lt(b, x, 0), -INFINITY,
                      emit(b, "xlogy.Tensor", emit(b, "neg", x), x));
}
DECOMPOSITION_IN_FLOAT(entr, TENSOR);

/* ---- Complex numbers. Most of their functions decompose only for real operands. ---- */

static value_id real_only(struct builder *b, value_id x) {
    decline_unless(b, dtype_category(dtype_of(b, x)) != CATEGORY_COMPLEX,
                   "Core ATen cannot take a complex number apart.");
    return x;
}
DECOMPOSITION(real_only, TENSOR);

static value_id isreal(struct builder *b, value_id x) {
    return emit_filled(b, sizes_of(b, real_only(b, x)), argument_bool(true), DTYPE_BOOL);
}
DECOMPOSITION(isreal, TENSOR);

static value_id angle(struct builder *b, value_id x) {
    value_id zero_or_nan = emit_where(b, emit(b, "isnan", real_only(b, x)), x, 0);
    value_id is_negative = emit_lt(b, x, 0);
    if (b->program->torch_release >= 216) { /* from which on the angle of -0.0 is pi */
        is_negative = emit_or(b, is_negative, emit_lt(b, emit(b, "reciprocal", x), 0));
    }
    return emit_where(b, is_negative, M_PI, zero_or_nan);
}
DECOMPOSITION_IN_FLOAT(angle, TENSOR);

static value_id chalf(struct builder *b, value_id x) {
    return emit_cast(b, x, DTYPE_COMPLEX32);
}
DECOMPOSITION(chalf, TENSOR);

const struct kernel_entry special_decompositions[] = {
    {&sinc_kernel, "sinc special_sinc"},
    {&ndtr_kernel, "special_ndtr"},
    {&logit_kernel, "logit special_logit"},
    {&xlogy_kernel, "xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other special_xlogy "
                    "special_xlogy.self_scalar special_xlogy.other_scalar"},
    {&xlog1py_kernel, "special_xlog1py special_xlog1py.self_scalar special_xlog1py.other_scalar"},
    {&entr_kernel, "special_entr"},
    {&real_only_kernel, "conj_physical _conj_physical"},
    {&isreal_kernel, "isreal"},
    {&angle_kernel, "angle"},
    {&chalf_kernel, "chalf"},
    {RENAMED("erf"), "special_erf"},
    {RENAMED("exp2"), "special_exp2"},
    {RENAMED("expm1"), "special_expm1"},
    {RENAMED("log1p"), "special_log1p"},
    {RENAMED("sigmoid"), "special_expit"},
    {RENAMED("logsumexp"), "special_logsumexp"},
    {RENAMED("round.decimals"), "special_round"},
    {0},
};
