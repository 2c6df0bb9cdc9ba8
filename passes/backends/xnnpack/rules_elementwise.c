/* Elementwise operators. They work in any order of dimensions.
 *
 * Some of XNNPACK's are left out on purpose. Its exp, minimum and maximum lose NaN; its sqrt and
 * log fail on the largest numbers; and its sin and cos are far off beyond 1e9. */
#include "passes/backends/xnnpack/translate.h"
#include "passes/rewrite/sign.h"

static struct xnn_tensor *widened(struct subgraph *g, value_id x) {
    return xnn_widen(g, operand_in(g, x, order_of(g, x)));
}

/* ---- One operand ---- */

#define UNARY(name, kind)                                                                          \
    static void name(struct subgraph *g, value_id x) {                                             \
        set_result(g, xnn_unary(g, kind, widened(g, x)), order_of(g, x));                          \
    }                                                                                              \
    XNN_RULE(name, TENSOR)

UNARY(absolute, XNN_ABS);
UNARY(negate, XNN_NEGATE);
UNARY(round_up, XNN_CEILING);
UNARY(round_down, XNN_FLOOR);
UNARY(hyperbolic_tangent, XNN_TANH);
UNARY(hardswish, XNN_HARDSWISH);

/* XNNPACK's gives NaN for some huge operands. */
static struct xnn_tensor *logistic(struct subgraph *g, struct xnn_tensor *x) {
    return xnn_unary(g, XNN_SIGMOID, xnn_clamp(g, x, -128, 128));
}

static void sigmoid(struct subgraph *g, value_id x) {
    set_result(g, logistic(g, widened(g, x)), order_of(g, x));
}
XNN_RULE(sigmoid, TENSOR);

static void reciprocal_root(struct subgraph *g, value_id x) {
    require(g, value_is_positive(g->program, x),
            "its operand may be 0, for which XNNPACK gives NaN");
    set_result(g, xnn_unary(g, XNN_RSQRT, widened(g, x)), order_of(g, x));
}
XNN_RULE(reciprocal_root, TENSOR);

/* (1 + tanh(u)) / 2 is sigmoid(2u). */
static struct xnn_tensor *approximate_gelu(struct subgraph *g, struct xnn_tensor *x) {
    const double slope = 2 * sqrt(M_2_PI);
    struct xnn_tensor *factor = xnn_times(g, xnn_unary(g, XNN_SQUARE, x), 0.044715 * slope);
    factor = xnn_binary(g, XNN_ADD, factor, xnn_number(g, slope));
    factor = logistic(g, xnn_binary(g, XNN_MULTIPLY, factor, x));
    return xnn_binary(g, XNN_MULTIPLY, factor, x);
}

static void gelu(struct subgraph *g, value_id x, struct span approximation) {
    set_result(g,
               span_equal(approximation, SPAN("tanh")) ? approximate_gelu(g, widened(g, x))
                                                       : xnn_unary(g, XNN_GELU, widened(g, x)),
               order_of(g, x));
}
XNN_RULE(gelu, TENSOR, STRING);

static struct xnn_tensor *with_parameter(struct subgraph *g, enum xnn_operator kind,
                                         struct xnn_tensor *x, double parameter) {
    struct xnn_tensor *result = xnn_unary(g, kind, x);
    require(g, isnormal((float)parameter), "an argument is out of XNNPACK's range");
    result->producer->parameters[0] = xnn_float_bits(parameter);
    return result;
}

static void leaky_relu(struct subgraph *g, value_id x, double slope) {
    set_result(g, with_parameter(g, XNN_LEAKY_RELU, widened(g, x), slope), order_of(g, x));
}
XNN_RULE(leaky_relu, TENSOR, FLOAT);

static void elu(struct subgraph *g, value_id x, double alpha, double scale, double input_scale) {
    require(g, alpha > 0 && input_scale == 1, "an argument is out of XNNPACK's range");
    set_result(g, xnn_times(g, with_parameter(g, XNN_ELU, widened(g, x), alpha), scale),
               order_of(g, x));
}
XNN_RULE(elu, TENSOR, FLOAT, FLOAT, FLOAT);

static void reciprocal(struct subgraph *g, value_id x) {
    set_result(g, xnn_binary(g, XNN_DIVIDE, xnn_number(g, 1), widened(g, x)), order_of(g, x));
}
XNN_RULE(reciprocal, TENSOR);

static void power(struct subgraph *g, value_id x, double exponent) {
    require(g, exponent == 2 || exponent == 3, "XNNPACK has only squares and cubes");
    struct xnn_tensor *square = xnn_unary(g, XNN_SQUARE, widened(g, x));
    set_result(g, exponent == 2 ? square : xnn_binary(g, XNN_MULTIPLY, square, widened(g, x)),
               order_of(g, x));
}
XNN_RULE(power, TENSOR, FLOAT);

/* ---- Clamps. The one for float16 loses NaN. ---- */

static void hardtanh(struct subgraph *g, value_id x, double least, double most) {
    set_result(g, xnn_clamp(g, widened(g, x), least, most), order_of(g, x));
}
XNN_RULE(hardtanh, TENSOR, FLOAT, FLOAT);

static void relu(struct subgraph *g, value_id x) {
    hardtanh(g, x, 0, INFINITY);
}
XNN_RULE(relu, TENSOR);

static double bound(struct subgraph *g, const struct argument *argument, double otherwise) {
    require(g, argument->kind <= ARGUMENT_BOOL || argument->kind == ARGUMENT_FLOAT,
            "an argument is out of XNNPACK's range");
    return argument->kind == ARGUMENT_NONE ? otherwise : argument_to_double(argument);
}

static void clamp(struct subgraph *g, value_id x, const struct argument *least,
                  const struct argument *most) {
    hardtanh(g, x, bound(g, least, -INFINITY), bound(g, most, INFINITY));
}
XNN_RULE(clamp, TENSOR, ANY, ANY);

/* ---- Two operands ---- */

/* The integer kernels rescale by a fixed-point factor of limited range. */
static void quantized_binary(struct subgraph *g, enum xnn_operator kind, struct xnn_tensor *x,
                             struct xnn_tensor *y, struct order order) {
    struct xnn_tensor *result = new_result(g, order);
    require(g, kind != XNN_DIVIDE && x->quantization && y->quantization && result->quantization,
            "XNNPACK has no such operator for int8");
    double first = (double)x->quantization->scale / result->quantization->scale;
    double second = (double)y->quantization->scale / result->quantization->scale;
    if (kind == XNN_MULTIPLY) {
        first = second = first * y->quantization->scale;
    }
    require(g,
            fmin(first, second) >= (kind == XNN_MULTIPLY ? 0x1p-15 : 0x1p-9) &&
                fmax(first, second) < 0x1p7,
            "its scales are too far apart");
    set_result(g, xnn_append(g, (struct xnn_node){kind, .inputs = {x, y}}, result), order);
}

/* `x` and `alpha * y`. Two float16 tensors need no wider dtype, since the result is rounded once.
 */
static void binary(struct subgraph *g, enum xnn_operator kind, const struct argument *x,
                   const struct argument *y, double alpha) {
    struct order order = order_of_operands(g);
    struct xnn_tensor *first = broadcast_operand(g, x, order);
    struct xnn_tensor *second = broadcast_operand(g, y, order);
    if (node_is_quantized(g->node)) {
        require(g, alpha == 1, "XNNPACK has no such operator for int8");
        quantized_binary(g, kind, first, second, order);
        return;
    }
    if (first->dtype != second->dtype || alpha != 1 || kind == XNN_DIVIDE) {
        first = xnn_widen(g, first);
        second = xnn_times(g, xnn_widen(g, second), alpha);
    }
    set_result(g, xnn_binary(g, kind, first, second), order);
}

static void multiply(struct subgraph *g, const struct argument *x, const struct argument *y) {
    binary(g, XNN_MULTIPLY, x, y, 1);
}
XNN_RULE(multiply, ANY, ANY);

static void divide(struct subgraph *g, const struct argument *x, const struct argument *y) {
    binary(g, XNN_DIVIDE, x, y, 1);
}
XNN_RULE(divide, ANY, ANY);

static void add(struct subgraph *g, const struct argument *x, const struct argument *y,
                double alpha) {
    binary(g, XNN_ADD, x, y, alpha);
}
XNN_RULE(add, ANY, ANY, FLOAT);

static void subtract(struct subgraph *g, const struct argument *x, const struct argument *y,
                     double alpha) {
    binary(g, XNN_SUBTRACT, x, y, alpha);
}
XNN_RULE(subtract, ANY, ANY, FLOAT);

static void prelu(struct subgraph *g, value_id x, value_id slopes) {
    struct order order = order_of(g, x);
    struct xnn_tensor *operand = widened(g, x);
    struct xnn_tensor *vector = operand_in(g, slopes, ORDER_PLAIN);
    sym sizes[] = {1, 1, 1, 1, 1, 1};
    require(g, vector->rank == 1 && operand->rank > 0, "its slopes are no vector");
    sizes[order_position(order, operand->rank > 1)] = vector->sizes[0];
    vector = xnn_widen(g, xnn_reshape(g, vector, (struct sym_list){sizes, operand->rank}));
    set_result(g, xnn_binary(g, XNN_PRELU, operand, vector), order);
}
XNN_RULE(prelu, TENSOR, TENSOR);

const struct kernel_entry xnnpack_elementwise_rules[] = {
    {&absolute_kernel, "abs"},
    {&negate_kernel, "neg"},
    {&round_up_kernel, "ceil"},
    {&round_down_kernel, "floor"},
    {&reciprocal_root_kernel, "rsqrt"},
    {&sigmoid_kernel, "sigmoid"},
    {&hyperbolic_tangent_kernel, "tanh"},
    {&hardswish_kernel, "hardswish"},
    {&gelu_kernel, "gelu"},
    {&leaky_relu_kernel, "leaky_relu"},
    {&elu_kernel, "elu"},
    {&reciprocal_kernel, "reciprocal"},
    {&power_kernel, "pow.Tensor_Scalar"},
    {&hardtanh_kernel, "hardtanh dealias::quantized_hardtanh"},
    {&relu_kernel, "relu dealias::quantized_relu"},
    {&clamp_kernel, "clamp dealias::quantized_clamp"},
    {&add_kernel, "add.Tensor add.Scalar dealias::quantized_add"},
    {&subtract_kernel, "sub.Tensor sub.Scalar dealias::quantized_sub"},
    {&multiply_kernel, "mul.Tensor mul.Scalar dealias::quantized_mul"},
    {&divide_kernel, "div.Tensor div.Scalar"},
    {&prelu_kernel, "prelu"},
    {0},
};
