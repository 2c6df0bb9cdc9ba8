/* Elementwise arithmetic. */
#include <float.h>

#include "passes/decompose/decomposition.h"

static value_id rsub(struct builder *b, const struct argument *x, const struct argument *y,
                     const struct argument *alpha) {
    return emit(b, "sub.Tensor", y, x, alpha);
}
DECOMPOSITION(rsub, ANY, ANY, ANY);

static value_id floor_divide(struct builder *b, const struct argument *x,
                             const struct argument *y) {
    return emit_floor_div(b, x, y);
}
DECOMPOSITION(floor_divide, ANY, ANY);

static value_id remainder_of_number(struct builder *b, const struct argument *x, value_id y) {
    enum dtype dtype =
        arguments_result_type(b->program, (struct argument[]){*x, argument_tensor(y)}, 2);
    return emit(b, "remainder.Tensor", emit_as_tensor(b, x, dtype), y);
}
DECOMPOSITION(remainder_of_number, ANY, TENSOR);

static value_id square(struct builder *b, value_id x) {
    value_id number = dtype_of(b, x) == DTYPE_BOOL ? emit_cast(b, x, DTYPE_INT64) : x;
    return emit_mul(b, number, number);
}
DECOMPOSITION(square, TENSOR);

static value_id addcmul(struct builder *b, value_id x, value_id y, value_id z,
                        const struct argument *value) {
    value_id product = emit_mul(b, y, z);
    return dtype_is_inexact(dtype_of(b, x))
               ? emit(b, "add.Tensor", x, product, value)
               : emit_add(b, x, emit_mul(b, product, emit_as_tensor(b, value, dtype_of(b, x))));
}
DECOMPOSITION_PROMOTED(addcmul, TENSOR, TENSOR, TENSOR, ANY);

static value_id addcdiv(struct builder *b, value_id x, value_id y, value_id z,
                        const struct argument *value) {
    return emit(b, "add.Tensor", x, emit_div(b, y, z), value);
}
DECOMPOSITION_IN_FLOAT(addcdiv, TENSOR, TENSOR, TENSOR, ANY);

/* Starting from the nearer end makes both ends exact. */
static value_id lerp(struct builder *b, value_id start, value_id end,
                     const struct argument *weight) {
    value_id span = emit_sub(b, end, start);
    if (weight->kind == ARGUMENT_FLOAT || weight->kind == ARGUMENT_INT) {
        double share = argument_to_double(weight);
        return fabs(share) < 0.5 ? emit(b, "add.Tensor", start, span, share)
                                 : emit(b, "add.Tensor", end, span, share - 1);
    }
    value_id share = emit_as_tensor(b, weight, dtype_of(b, span));
    value_id near_start = emit_lt(b, emit(b, "abs", share), 0.5);
    return emit_add(b, emit_where(b, near_start, start, end),
                    emit_mul(b, span, emit_where(b, near_start, share, emit_sub(b, share, 1))));
}
DECOMPOSITION_IN_FLOAT(lerp, TENSOR, TENSOR, ANY);

static value_id clamp_min(struct builder *b, value_id x, const struct argument *least) {
    return emit_max(b, x, least);
}
DECOMPOSITION(clamp_min, TENSOR, ANY);

static value_id clamp_max(struct builder *b, value_id x, const struct argument *most) {
    return emit_min(b, x, most);
}
DECOMPOSITION(clamp_max, TENSOR, ANY);

/* Where one of the two is NaN, the other. */
static value_id ignoring_nan(struct builder *b, value_id x, value_id y, value_id otherwise) {
    if (!dtype_is_inexact(dtype_of(b, otherwise))) {
        return otherwise;
    }
    return emit_where(b, emit(b, "isnan", x), y, emit_where(b, emit(b, "isnan", y), x, otherwise));
}

static value_id max_of_numbers(struct builder *b, value_id x, value_id y) {
    return ignoring_nan(b, x, y, emit_max(b, x, y));
}
DECOMPOSITION_PROMOTED(max_of_numbers, TENSOR, TENSOR);

static value_id min_of_numbers(struct builder *b, value_id x, value_id y) {
    return ignoring_nan(b, x, y, emit_min(b, x, y));
}
DECOMPOSITION_PROMOTED(min_of_numbers, TENSOR, TENSOR);

/* ---- Signs and rounding ---- */

static value_id frac(struct builder *b, value_id x) {
    return emit_sub(b, x, emit(b, "trunc", x));
}
DECOMPOSITION(frac, TENSOR);

static value_id round_to_decimals(struct builder *b, value_id x, int64_t decimals) {
    double unit = pow(10, fabs((double)decimals));
    return decimals < 0 ? emit_mul(b, emit(b, "round", emit_div(b, x, unit)), unit)
                        : emit_div(b, emit(b, "round", emit_mul(b, x, unit)), unit);
}
DECOMPOSITION_PROMOTED(round_to_decimals, TENSOR, INT);

static value_id sgn(struct builder *b, value_id x) {
    if (dtype_category(dtype_of(b, x)) != CATEGORY_COMPLEX) {
        return emit(b, "sign", x);
    }
    value_id magnitude = emit(b, "abs", x);
    return emit_where(b, emit_eq(b, magnitude, 0), 0, emit_div(b, x, magnitude));
}
DECOMPOSITION(sgn, TENSOR);

/* Only its bits tell the sign of a zero or a NaN. */
static value_id has_sign_bit(struct builder *b, value_id x) {
    if (!dtype_is_inexact(dtype_of(b, x))) {
        return emit_lt(b, x, 0);
    }
    int64_t width = dtype_width(dtype_of(b, x));
    enum dtype bits = width == 8   ? DTYPE_INT64
                      : width == 4 ? DTYPE_INT32
                      : width == 2 ? DTYPE_INT16
                                   : DTYPE_INT8;
    return emit_lt(b, emit(b, "view.dtype", x, bits), 0);
}
DECOMPOSITION(has_sign_bit, TENSOR);

static value_id copy_sign(struct builder *b, value_id x, const struct argument *sign) {
    value_id magnitude = emit(b, "abs", x);
    value_id is_negative = has_sign_bit(b, emit_as_tensor(b, sign, dtype_of(b, x)));
    return emit_where(b, is_negative, emit(b, "neg", magnitude), magnitude);
}
DECOMPOSITION_IN_FLOAT(copy_sign, TENSOR, ANY);

static value_id heaviside(struct builder *b, value_id x, value_id at_zero) {
    return emit_where(b, emit_eq(b, x, 0), at_zero, emit_cast(b, emit_gt(b, x, 0), dtype_of(b, x)));
}
DECOMPOSITION(heaviside, TENSOR, TENSOR);

static double largest_finite(struct builder *b, enum dtype dtype) {
    switch (dtype) {
    case DTYPE_FLOAT16:
        return 0x1.FFCp15;
    case DTYPE_BFLOAT16:
        return 0x1.FEp127;
    case DTYPE_FLOAT32:
        return FLT_MAX;
    default:
        decline_unless(b, dtype == DTYPE_FLOAT64, "Its operand is complex, or a float of 8 bits.");
        return DBL_MAX;
    }
}

static value_id replace(struct builder *b, value_id x, value_id where, const struct argument *given,
                        double otherwise) {
    return emit_where(b, where, given->kind == ARGUMENT_NONE ? argument_float(otherwise) : *given,
                      x);
}

static value_id nan_to_num(struct builder *b, value_id x, const struct argument *nan,
                           const struct argument *high, const struct argument *low) {
    if (!dtype_is_inexact(dtype_of(b, x))) {
        return x;
    }
    double largest = largest_finite(b, dtype_of(b, x));
    value_id result = replace(b, x, emit(b, "isnan", x), nan, 0);
    result = replace(b, result, emit_eq(b, x, INFINITY), high, largest);
    return replace(b, result, emit_eq(b, x, -INFINITY), low, -largest);
}
DECOMPOSITION(nan_to_num, TENSOR, ANY, ANY, ANY);

/* ---- Powers and logarithms ---- */

static value_id power_of_two(struct builder *b, value_id x) {
    return emit(b, "pow.Scalar", 2.0, x);
}
DECOMPOSITION(power_of_two, TENSOR);

static value_id scale_by_power_of_two(struct builder *b, value_id x, value_id exponent) {
    return emit_mul(b, x, power_of_two(b, exponent));
}
DECOMPOSITION_IN_FLOAT(scale_by_power_of_two, TENSOR, TENSOR);

static value_id float_power(struct builder *b, const struct argument *x, const struct argument *y) {
    enum dtype dtype =
        dtype_promote(DTYPE_FLOAT64, dtype_promote(argument_dtype(b, x), argument_dtype(b, y)));
    return emit_pow(b, emit_as_tensor(b, x, dtype), emit_as_tensor(b, y, dtype));
}
DECOMPOSITION(float_power, ANY, ANY);

/* Dividing by the longer side first keeps the squares in range. */
static value_id hypotenuse(struct builder *b, value_id x, value_id y) {
    value_id width = emit(b, "abs", x);
    value_id height = emit(b, "abs", y);
    value_id longer = emit_max(b, width, height);
    value_id ratio = emit_where(b, emit_eq(b, width, height), 1,
                                emit_div(b, emit_min(b, width, height), longer));
    value_id length =
        emit_mul(b, longer, emit(b, "sqrt", emit_add(b, emit_mul(b, ratio, ratio), 1)));
    return emit_where(b, emit_or(b, emit(b, "isinf", x), emit(b, "isinf", y)), INFINITY, length);
}
DECOMPOSITION_IN_FLOAT(hypotenuse, TENSOR, TENSOR);

/* `unit` is the natural logarithm of the base. Equal infinities have no difference. */
static value_id add_in_log_space(struct builder *b, value_id x, value_id y, double unit) {
    decline_unless(b, dtype_category(dtype_of(b, x)) != CATEGORY_COMPLEX,
                   "Its operands are complex.");
    value_id larger = emit_max(b, x, y);
    value_id gap = emit_where(b, emit_eq(b, x, y), 0, emit_sub(b, emit_min(b, x, y), larger));
    return emit_add(
        b, larger,
        emit_scale(b, emit(b, "log1p", emit(b, "exp", emit_scale(b, gap, unit))), 1 / unit));
}

static value_id logaddexp(struct builder *b, value_id x, value_id y) {
    return add_in_log_space(b, x, y, 1);
}
DECOMPOSITION_IN_FLOAT(logaddexp, TENSOR, TENSOR);

static value_id logaddexp2(struct builder *b, value_id x, value_id y) {
    return add_in_log_space(b, x, y, M_LN2);
}
DECOMPOSITION_IN_FLOAT(logaddexp2, TENSOR, TENSOR);

static value_id deg2rad(struct builder *b, value_id x) {
    return emit_mul(b, x, M_PI / 180);
}
DECOMPOSITION(deg2rad, TENSOR);

static value_id rad2deg(struct builder *b, value_id x) {
    return emit_mul(b, x, 180 / M_PI);
}
DECOMPOSITION(rad2deg, TENSOR);

const struct kernel_entry arithmetic_decompositions[] = {
    {RENAMED("sub.Tensor"), "subtract.Tensor subtract.Scalar"},
    {RENAMED("mul.Tensor"), "multiply.Tensor multiply.Scalar"},
    {RENAMED("div.Tensor"), "divide.Tensor divide.Scalar true_divide.Tensor true_divide.Scalar"},
    {RENAMED("div.Tensor_mode"), "divide.Tensor_mode divide.Scalar_mode"},
    {RENAMED("abs"), "absolute"},
    {RENAMED("neg"), "negative"},
    {RENAMED("trunc"), "fix"},
    {RENAMED("acos"), "arccos"},
    {RENAMED("acosh"), "arccosh"},
    {RENAMED("asin"), "arcsin"},
    {RENAMED("asinh"), "arcsinh"},
    {RENAMED("atan"), "arctan"},
    {RENAMED("atan2"), "arctan2"},
    {RENAMED("atanh"), "arctanh"},
    {RENAMED("clamp"), "clip"},
    {RENAMED("clamp.Tensor"), "clip.Tensor"},
    {RENAMED("maximum"), "max.other"},
    {RENAMED("minimum"), "min.other"},
    {&rsub_kernel, "rsub.Tensor rsub.Scalar"},
    {&floor_divide_kernel, "floor_divide floor_divide.Scalar"},
    {&remainder_of_number_kernel, "remainder.Scalar_Tensor"},
    {&square_kernel, "square"},
    {&addcmul_kernel, "addcmul"},
    {&addcdiv_kernel, "addcdiv"},
    {&lerp_kernel, "lerp.Scalar lerp.Tensor"},
    {&clamp_min_kernel, "clamp_min clamp_min.Tensor"},
    {&clamp_max_kernel, "clamp_max clamp_max.Tensor"},
    {&max_of_numbers_kernel, "fmax"},
    {&min_of_numbers_kernel, "fmin"},
    {&frac_kernel, "frac"},
    {&round_to_decimals_kernel, "round.decimals"},
    {&sgn_kernel, "sgn"},
    {&has_sign_bit_kernel, "signbit"},
    {&copy_sign_kernel, "copysign.Tensor copysign.Scalar"},
    {&heaviside_kernel, "heaviside"},
    {&nan_to_num_kernel, "nan_to_num"},
    {&power_of_two_kernel, "exp2"},
    {&scale_by_power_of_two_kernel, "ldexp.Tensor"},
    {&float_power_kernel, "float_power.Tensor_Tensor float_power.Tensor_Scalar float_power.Scalar"},
    {&hypotenuse_kernel, "hypot"},
    {&logaddexp_kernel, "logaddexp"},
    {&logaddexp2_kernel, "logaddexp2"},
    {&deg2rad_kernel, "deg2rad"},
    {&rad2deg_kernel, "rad2deg"},
    {0},
};
