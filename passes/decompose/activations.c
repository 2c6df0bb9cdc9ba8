/* Activations and softmax. */
#include "passes/decompose/decomposition.h"

static value_id silu(struct builder *b, value_id x) {
    return emit_mul(b, x, emit(b, "sigmoid", x));
}
DECOMPOSITION_IN_FLOAT(silu, TENSOR);

static value_id softplus(struct builder *b, value_id x, double beta, double threshold) {
    value_id scaled = emit_scale(b, x, beta);
    value_id smooth = emit(b, "log1p", emit(b, "exp", scaled));
    return emit_where(b, emit_gt(b, scaled, threshold), x, emit_scale(b, smooth, 1 / beta));
}
DECOMPOSITION_IN_FLOAT(softplus, TENSOR, FLOAT, FLOAT);

static value_id mish(struct builder *b, value_id x) {
    return emit_mul(b, x, emit(b, "tanh", emit(b, "log1p", emit(b, "exp", x))));
}
DECOMPOSITION_IN_FLOAT(mish, TENSOR);

static value_id log_sigmoid(struct builder *b, value_id x) {
    value_id decay = emit(b, "exp", emit(b, "neg", emit(b, "abs", x)));
    return emit_sub(b, emit_min(b, x, 0), emit(b, "log1p", decay));
}
DECOMPOSITION_IN_FLOAT(log_sigmoid, TENSOR);

static struct tensor_list log_sigmoid_forward(struct builder *b, value_id x) {
    return RESULTS(b, emit(b, "log_sigmoid", x), NO_VALUE);
}
DECOMPOSITION_OF_MANY(log_sigmoid_forward, TENSOR);

static value_id relu6(struct builder *b, value_id x) {
    return emit(b, "hardtanh", x, 0, 6);
}
DECOMPOSITION(relu6, TENSOR);

static value_id hardsigmoid(struct builder *b, value_id x) {
    return emit_div(b, emit(b, "clamp", emit_add(b, x, 3), 0, 6), 6);
}
DECOMPOSITION_IN_FLOAT(hardsigmoid, TENSOR);

static value_id hardswish(struct builder *b, value_id x) {
    return emit_mul(b, x, hardsigmoid(b, x));
}
DECOMPOSITION_IN_FLOAT(hardswish, TENSOR);

static value_id hardshrink(struct builder *b, value_id x, const struct argument *lambda) {
    return emit_where(b, emit_le(b, emit(b, "abs", x), lambda), 0, x);
}
DECOMPOSITION(hardshrink, TENSOR, ANY);

static value_id softshrink(struct builder *b, value_id x, double lambda) {
    return emit_sub(b, x, emit(b, "clamp", x, -lambda, lambda));
}
DECOMPOSITION_IN_FLOAT(softshrink, TENSOR, FLOAT);

static value_id threshold(struct builder *b, value_id x, const struct argument *limit,
                          const struct argument *value) {
    enum dtype dtype = dtype_of(b, x);
    value_id below = dtype_is_inexact(dtype) ? emit_le(b, x, limit)
                                             : emit_le(b, x, emit_as_tensor(b, limit, dtype));
    return emit_where(b, below, emit_as_tensor(b, value, dtype), x);
}
DECOMPOSITION(threshold, TENSOR, ANY, ANY);

static value_id selu(struct builder *b, value_id x) {
    return emit(b, "elu", x, 1.6732632423543772, 1.0507009873554805);
}
DECOMPOSITION(selu, TENSOR);

static value_id celu(struct builder *b, value_id x, double alpha) {
    return emit(b, "elu", x, alpha, 1, 1 / alpha);
}
DECOMPOSITION(celu, TENSOR, FLOAT);

static value_id sloped(struct builder *b, value_id x, value_id slope) {
    return emit_where(b, emit_gt(b, x, 0), x, emit_mul(b, x, slope));
}
DECOMPOSITION(sloped, TENSOR, TENSOR);

static value_id prelu(struct builder *b, value_id x, value_id slopes) {
    decline_unless(b, dtype_of(b, x) == dtype_of(b, slopes), "The dtypes of its operands differ.");
    return sloped(b, x, emit_along(b, slopes, rank_of(b, x) > 1, rank_of(b, x)));
}
DECOMPOSITION(prelu, TENSOR, TENSOR);

static value_id rrelu(struct builder *b, value_id x, double lower, double upper, bool training) {
    decline_unless(b, !training, "It draws a slope for each negative element.");
    return emit(b, "leaky_relu", x, (lower + upper) / 2);
}
DECOMPOSITION(rrelu, TENSOR, FLOAT, FLOAT, BOOL);

static struct tensor_list rrelu_with_noise(struct builder *b, value_id x, value_id noise,
                                           double lower, double upper, bool training) {
    return RESULTS(b, rrelu(b, x, lower, upper, training), noise);
}
DECOMPOSITION_OF_MANY(rrelu_with_noise, TENSOR, TENSOR, FLOAT, FLOAT, BOOL);

static value_id glu(struct builder *b, value_id x, int64_t dim) {
    sym half = size_div(b, size_of(b, x, dim), 2);
    return emit_mul(b, emit_narrow(b, x, dim, 0, half),
                    emit(b, "sigmoid", emit_narrow(b, x, dim, half, half)));
}
DECOMPOSITION_IN_FLOAT(glu, TENSOR, INT);

static value_id softmax(struct builder *b, value_id x, int64_t dim, enum dtype dtype) {
    return emit(b, "_softmax", emit_cast(b, x, dtype), dim, false);
}
DECOMPOSITION(softmax, TENSOR, INT, DTYPE);

static value_id log_softmax(struct builder *b, value_id x, int64_t dim, enum dtype dtype) {
    return emit(b, "_log_softmax", emit_cast(b, x, dtype), dim, false);
}
DECOMPOSITION(log_softmax, TENSOR, INT, DTYPE);

const struct kernel_entry activation_decompositions[] = {
    {&silu_kernel, "silu"},
    {&softplus_kernel, "softplus"},
    {&mish_kernel, "mish"},
    {&log_sigmoid_kernel, "log_sigmoid"},
    {&log_sigmoid_forward_kernel, "log_sigmoid_forward"},
    {&relu6_kernel, "relu6"},
    {&hardsigmoid_kernel, "hardsigmoid"},
    {&hardswish_kernel, "hardswish"},
    {&hardshrink_kernel, "hardshrink"},
    {&softshrink_kernel, "softshrink"},
    {&threshold_kernel, "threshold"},
    {&selu_kernel, "selu"},
    {&celu_kernel, "celu"},
    {&prelu_kernel, "prelu"},
    {&sloped_kernel, "_prelu_kernel"},
    {&rrelu_kernel, "rrelu"},
    {&rrelu_with_noise_kernel, "rrelu_with_noise_functional"},
    {&glu_kernel, "glu"},
    {&softmax_kernel, "softmax.int special_softmax"},
    {&log_softmax_kernel, "log_softmax.int special_log_softmax"},
    {0},
};
