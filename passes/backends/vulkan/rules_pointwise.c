/* Elementwise operators. Where a shader differs from PyTorch, a formula of exact ones stands in. */
#include <math.h>

#include "passes/backends/vulkan/builder.h"
#include "passes/ops/promotion.h"

/* ---- The calls ---- */

static bool is_float(struct vk_builder *b, vk_id x) {
    return vk_tensor(b, x)->dtype == VK_FLOAT;
}

/* A shader with one operand, and up to two more arguments. These fail on a high rank. */
static vk_id map_to(struct vk_builder *b, enum vk_dtype dtype, const char *name, vk_id x,
                    const vk_id *others, uint32_t count) {
    struct vk_shape shape = vk_shape(b, x);
    if (shape.rank > VK_PLAIN_RANK) {
        x = vk_view(b, x, VK_SHAPE(vk_product(b, shape, 0, shape.rank)));
    }
    vk_id arguments[4] = {x};
    for (uint32_t i = 0; i < count; i++) {
        arguments[i + 1] = others[i];
    }
    arguments[count + 1] = vk_new_tensor(b, dtype, vk_shape(b, x));
    return vk_view(b, vk_append(b, name, VK_EITHER, arguments, count + 2), shape);
}

static vk_id map(struct vk_builder *b, const char *name, vk_id x, const vk_id *others,
                 uint32_t count) {
    return map_to(b, VK_FLOAT, name, x, others, count);
}

vk_id vk_clamp(struct vk_builder *b, vk_id x, double least, double most, enum vk_dtype dtype) {
    vk_id limits[] = {vk_double(b, least), vk_double(b, most)};
    return map_to(b, dtype, "aten.clamp.default", x, limits, 2);
}

vk_id vk_unary(struct vk_builder *b, const char *name, vk_id x) {
    vk_require(b, is_float(b, x), "the runtime has it only for floats");
    return map(b, name, x, NULL, 0);
}

static vk_id new_arithmetic(struct vk_builder *b, vk_id x, vk_id y) {
    enum vk_dtype dtype = vk_tensor(b, x)->dtype;
    vk_require(b, dtype != VK_BOOL && dtype == vk_tensor(b, y)->dtype,
               "the runtime has no such arithmetic for these dtypes");
    return vk_new_tensor(b, dtype, vk_broadcast(b, vk_shape(b, x), vk_shape(b, y)));
}

vk_id vk_binary(struct vk_builder *b, const char *name, vk_id x, vk_id y) {
    return VK_CALL(b, name, VK_EITHER, x, y, new_arithmetic(b, x, y));
}

/* The runtime holds `alpha` as a float. */
vk_id vk_add_scaled(struct vk_builder *b, vk_id x, vk_id y, double alpha) {
    vk_require(b, is_float(b, x) || fabs(alpha) <= 1 << 24, "its factor is too large");
    vk_id factor = vk_double(b, alpha);
    vk_id sum = VK_CALL(b, "aten.add.Tensor", VK_EITHER, x, y, factor, new_arithmetic(b, x, y));
    vk_tensor(b, sum)->magnitude =
        vk_tensor(b, x)->magnitude + fabs(alpha) * vk_tensor(b, y)->magnitude;
    return sum;
}

vk_id vk_add(struct vk_builder *b, vk_id x, vk_id y) {
    return vk_add_scaled(b, x, y, 1);
}

vk_id vk_sub(struct vk_builder *b, vk_id x, vk_id y) {
    return vk_add_scaled(b, x, y, -1);
}

vk_id vk_mul(struct vk_builder *b, vk_id x, vk_id y) {
    vk_id product = vk_binary(b, "aten.mul.Tensor", x, y);
    vk_tensor(b, product)->magnitude = vk_tensor(b, x)->magnitude * vk_tensor(b, y)->magnitude;
    return product;
}

vk_id vk_div(struct vk_builder *b, vk_id x, vk_id y) {
    return vk_binary(b, "aten.div.Tensor", x, y);
}

static vk_id number_like(struct vk_builder *b, vk_id x, double number) {
    return vk_number(b, number, vk_tensor(b, x)->dtype);
}

vk_id vk_scale(struct vk_builder *b, vk_id x, double factor) {
    return factor == 1 ? x : vk_mul(b, x, number_like(b, x, factor));
}

vk_id vk_shift(struct vk_builder *b, vk_id x, double term) {
    return term == 0 ? x : vk_add(b, x, number_like(b, x, term));
}

vk_id vk_log(struct vk_builder *b, vk_id x) {
    return vk_scale(b, vk_unary(b, "aten.log10.default", x), M_LN10);
}

vk_id vk_cast(struct vk_builder *b, vk_id x, enum vk_dtype dtype) {
    if (vk_tensor(b, x)->dtype == dtype) {
        return x;
    }
    if (dtype == VK_BOOL) {
        return vk_not(b, vk_compare(b, VK_EQUAL, x, number_like(b, x, 0)));
    }
    vk_id result = vk_new_tensor(b, dtype, vk_shape(b, x));
    if (dtype == VK_FLOAT && vk_tensor(b, x)->dtype == VK_BOOL) {
        return VK_CALL(b, "aten.clone.default", VK_BUFFER, x, VK_NONE, result);
    }
    VK_CALL(b, "aten._to_copy.default", VK_BUFFER, x, VK_NONE, VK_NONE, VK_NONE, VK_NONE, VK_NONE,
            VK_NONE, result);
    if (is_float(b, x)) {
        vk_tensor(b, result)->magnitude = INFINITY;
    }
    return result;
}

/* ---- Formulas ---- */

static vk_id reciprocal(struct vk_builder *b, vk_id x) {
    return vk_div(b, vk_number(b, 1, VK_FLOAT), x);
}

static vk_id minimum(struct vk_builder *b, vk_id x, vk_id y) {
    return vk_binary(b, "aten.minimum.default", x, y);
}

static vk_id negate(struct vk_builder *b, vk_id x) {
    return is_float(b, x) ? vk_unary(b, "aten.neg.default", x) : vk_scale(b, x, -1);
}

static vk_id maximum(struct vk_builder *b, vk_id x, vk_id y) {
    if (!is_float(b, x)) { /* the least integer has no negation */
        return vk_where(b, vk_compare(b, VK_GREATER, x, y), x, y);
    }
    x = negate(b, x);
    return negate(b, minimum(b, x, negate(b, y)));
}

static vk_id absolute(struct vk_builder *b, vk_id x) {
    return is_float(b, x) ? vk_unary(b, "aten.abs.default", x) : maximum(b, x, negate(b, x));
}

static vk_id round_down(struct vk_builder *b, vk_id x) {
    vk_require(b, is_float(b, x), "the runtime has it only for floats");
    vk_id one = vk_number(b, 1, VK_FLOAT);
    vk_id unused_alpha = vk_double(b, 1);
    return VK_CALL(b, "aten.div.Tensor_mode", VK_BUFFER, x, one, unused_alpha,
                   new_arithmetic(b, x, one));
}

/* The logit of the normal distribution function, as an odd polynomial. It is a minimax fit, which
 * gives that function to within 1.5e-6 everywhere. The runtime has no `erf`, and its `gelu` is the
 * tanh approximation, whose error is a hundred times that. */
static vk_id normal_logit(struct vk_builder *b, vk_id x) {
    static const double terms[] = {1.59573911, 0.0727856185, -1.7643887e-4, -7.32000993e-5,
                                   2.83706511e-6};
    vk_id square = vk_mul(b, x, x);
    vk_id sum = vk_add_scaled(b, vk_number(b, terms[3], VK_FLOAT), square, terms[4]);
    for (int i = 2; i >= 0; i--) {
        sum = vk_shift(b, vk_mul(b, sum, square), terms[i]);
    }
    return vk_mul(b, sum, x);
}

/* A convolution that nothing else reads can clamp its own result. */
static vk_id clamp_between(struct vk_builder *b, vk_id x, double least, double most) {
    vk_id limits[] = {vk_double(b, fmin(least, most)), vk_double(b, most)};
    struct vk_call *last =
        b->graph.calls.count ? &b->graph.calls.items[b->graph.calls.count - 1] : NULL;
    value_id operand = b->node->arguments->value;
    const struct node *producer = program_value(b->program, operand)->producer;
    if (!last || last->result != x || strcmp(last->name, "aten.convolution.default") != 0 ||
        b->facts[operand].uses != 1 || !producer ||
        !span_equal(producer->op->name, SPAN("convolution"))) {
        return map(b, "aten.clamp.default", x, limits, 2);
    }
    vk_id *arguments = NEW_ARRAY(b->graph.context, vk_id, last->count + 2);
    memcpy(arguments, last->arguments, last->count * sizeof(vk_id));
    memcpy(arguments + last->count - 1, limits, sizeof limits);
    arguments[last->count + 1] = x;
    *last = (struct vk_call){"et_vk.conv_with_clamp.default", arguments, last->count + 2, x,
                             VK_TEXTURE};
    return x;
}

/* ---- The rules ---- */

/* In the dtype of the result. */
static vk_id operand(struct vk_builder *b, const struct argument *argument) {
    return vk_argument(b, argument, vk_result_dtype(b));
}

#define UNARY(name, expression)                                                                    \
    static void name##_rule(struct vk_builder *b, const struct argument *self) {                   \
        vk_id x = operand(b, self);                                                                \
        vk_return(b, expression);                                                                  \
    }                                                                                              \
    VK_RULE(name##_rule, ANY)
#define SHADER(name) UNARY(name, vk_unary(b, "aten." #name ".default", x))

SHADER(cos);
SHADER(exp);
SHADER(hardswish);
SHADER(log10);
SHADER(rsqrt);
SHADER(sigmoid);
SHADER(sin);
SHADER(sqrt);
SHADER(tanh);
UNARY(identity, x);
UNARY(abs, absolute(b, x));
UNARY(neg, negate(b, x));
UNARY(reciprocal, reciprocal(b, x));
UNARY(log, vk_log(b, x));
UNARY(log2, vk_scale(b, vk_log(b, x), M_LOG2E));
UNARY(floor, round_down(b, x));
UNARY(ceil, negate(b, round_down(b, negate(b, x))));
UNARY(erf,
      vk_unary(b, "aten.tanh.default", vk_scale(b, normal_logit(b, vk_scale(b, x, M_SQRT2)), 0.5)));
UNARY(relu,
      is_float(b, x) ? clamp_between(b, x, 0, INFINITY) : maximum(b, x, number_like(b, x, 0)));

static void not_rule(struct vk_builder *b, const struct argument *self) {
    vk_require(b, vk_result_dtype(b) == VK_BOOL, "the runtime has it only for booleans");
    vk_return(b, vk_not(b, operand(b, self)));
}
VK_RULE(not_rule, ANY);

static void gelu_rule(struct vk_builder *b, const struct argument *self, struct span approximate) {
    vk_id x = operand(b, self);
    vk_require(b, is_float(b, x), "the runtime has it only for floats");
    vk_return(b, span_equal(approximate, SPAN("tanh"))
                     ? map(b, "aten.gelu.default", x, (vk_id[]){VK_NONE}, 1)
                     : vk_mul(b, x, vk_unary(b, "aten.sigmoid.default", normal_logit(b, x))));
}
VK_RULE(gelu_rule, ANY, STRING);

static void leaky_relu_rule(struct vk_builder *b, const struct argument *self,
                            const struct argument *slope) {
    vk_id x = operand(b, self);
    vk_require(b, is_float(b, x), "the runtime has it only for floats");
    vk_id number = vk_double(b, vk_number_of(b, slope));
    vk_return(b, map(b, "aten.leaky_relu.default", x, &number, 1));
}
VK_RULE(leaky_relu_rule, ANY, ANY);

static void clamp_rule(struct vk_builder *b, const struct argument *self,
                       const struct argument *least, const struct argument *most) {
    vk_id x = operand(b, self);
    bool has_least = least->kind != ARGUMENT_NONE;
    bool has_most = most->kind != ARGUMENT_NONE;
    if (is_float(b, x) && !argument_is_value(least) && !argument_is_value(most)) {
        double low = has_least ? vk_number_of(b, least) : -INFINITY;
        vk_return(b, clamp_between(b, x, low, has_most ? vk_number_of(b, most) : INFINITY));
        return;
    }
    x = has_least ? maximum(b, x, operand(b, least)) : x;
    vk_return(b, has_most ? minimum(b, x, operand(b, most)) : x);
}
VK_RULE(clamp_rule, ANY, ANY, ANY);

/* The shader is wrong for a negative base under a fraction, and for zero under a negative power. */
static void pow_rule(struct vk_builder *b, const struct argument *self,
                     const struct argument *exponent) {
    vk_id x = operand(b, self);
    double power = vk_number_of(b, exponent);
    vk_id result = x;
    if (fabs(power) == 0.5) {
        result = vk_unary(b, "aten.sqrt.default", x);
    } else {
        vk_require(b, power == trunc(power) && power != 0 && fabs(power) <= 8,
                   "the runtime's power differs from PyTorch's at zero and below");
        for (int i = 1; i < (int)fabs(power); i++) {
            result = vk_mul(b, result, x);
        }
    }
    vk_return(b, power < 0 ? reciprocal(b, result) : result);
}
VK_RULE(pow_rule, ANY, ANY);

static void exponential_rule(struct vk_builder *b, const struct argument *self,
                             const struct argument *exponent) {
    double base = vk_number_of(b, self);
    vk_require(b, base > 0 && vk_result_dtype(b) == VK_FLOAT,
               "the runtime's power differs from PyTorch's at zero and below");
    vk_return(b, vk_unary(b, "aten.exp.default", vk_scale(b, operand(b, exponent), log(base))));
}
VK_RULE(exponential_rule, ANY, ANY);

static void elu_rule(struct vk_builder *b, const struct argument *self,
                     const struct argument *alpha, const struct argument *scale,
                     const struct argument *input_scale) {
    vk_id x = operand(b, self);
    vk_require(b, is_float(b, x), "the runtime has it only for floats");
    vk_id below = vk_scale(b, vk_clamp(b, x, -INFINITY, 0, VK_FLOAT), vk_number_of(b, input_scale));
    below = vk_unary(b, "aten.exp.default", below);
    below = vk_scale(b, vk_shift(b, below, -1), vk_number_of(b, alpha));
    vk_id above = vk_clamp(b, x, 0, INFINITY, VK_FLOAT);
    vk_return(b, vk_scale(b, vk_add(b, above, below), vk_number_of(b, scale)));
}
VK_RULE(elu_rule, ANY, ANY, ANY, ANY);

#define BINARY_IN(name, dtype, expression)                                                         \
    static void name##_rule(struct vk_builder *b, const struct argument *self,                     \
                            const struct argument *other) {                                        \
        vk_id x = vk_argument(b, self, dtype);                                                     \
        vk_id y = vk_argument(b, other, dtype);                                                    \
        vk_return(b, expression);                                                                  \
    }                                                                                              \
    VK_RULE(name##_rule, ANY, ANY)
#define BINARY(name, expression) BINARY_IN(name, vk_result_dtype(b), expression)
#define COMPARISON(name, expression) BINARY_IN(name, compared_dtype(b), expression)

static enum vk_dtype compared_dtype(struct vk_builder *b) {
    enum vk_dtype dtype = vk_dtype_of(b, arguments_result_type(b->program, b->node->arguments, 2));
    return dtype == VK_BOOL ? VK_INT32 : dtype;
}

static double alpha_of(struct vk_builder *b) {
    return vk_number_of(b, &b->node->arguments[2]);
}

static vk_id logical(struct vk_builder *b, vk_id (*function)(struct vk_builder *, vk_id, vk_id),
                     vk_id x, vk_id y) {
    vk_require(b, vk_result_dtype(b) == VK_BOOL, "the runtime has it only for booleans");
    return function(b, x, y);
}

BINARY(add, vk_add_scaled(b, x, y, alpha_of(b)));
BINARY(sub, vk_add_scaled(b, x, y, -alpha_of(b)));
BINARY(mul, vk_mul(b, x, y));
BINARY(div, vk_div(b, x, y));
BINARY(minimum, minimum(b, x, y));
BINARY(maximum, maximum(b, x, y));
BINARY(both, logical(b, vk_and, x, y));
BINARY(either, logical(b, vk_or, x, y));
COMPARISON(eq, vk_compare(b, VK_EQUAL, x, y));
COMPARISON(ne, vk_not(b, vk_compare(b, VK_EQUAL, x, y)));
COMPARISON(lt, vk_compare(b, VK_LESS, x, y));
COMPARISON(le, vk_compare(b, VK_AT_MOST, x, y));
COMPARISON(gt, vk_compare(b, VK_GREATER, x, y));
COMPARISON(ge, vk_compare(b, VK_AT_LEAST, x, y));

static void where_rule(struct vk_builder *b, const struct argument *condition,
                       const struct argument *self, const struct argument *other) {
    vk_id mask = vk_argument(b, condition, VK_BOOL);
    vk_id x = operand(b, self);
    vk_return(b, vk_where(b, mask, x, operand(b, other)));
}
VK_RULE(where_rule, ANY, ANY, ANY);

static void masked_fill_rule(struct vk_builder *b, const struct argument *self,
                             const struct argument *mask, const struct argument *value) {
    where_rule(b, mask, value, self);
}
VK_RULE(masked_fill_rule, ANY, ANY, ANY);

const struct kernel_entry vk_pointwise_rules[] = {
    {&identity_rule_kernel, "clone detach lift_fresh_copy _to_copy"},
    {&abs_rule_kernel, "abs"},
    {&ceil_rule_kernel, "ceil"},
    {&clamp_rule_kernel, "clamp clamp.Tensor hardtanh"},
    {&cos_rule_kernel, "cos"},
    {&elu_rule_kernel, "elu"},
    {&erf_rule_kernel, "erf"},
    {&exponential_rule_kernel, "pow.Scalar"},
    {&exp_rule_kernel, "exp"},
    {&floor_rule_kernel, "floor"},
    {&gelu_rule_kernel, "gelu"},
    {&hardswish_rule_kernel, "hardswish"},
    {&leaky_relu_rule_kernel, "leaky_relu"},
    {&log_rule_kernel, "log"},
    {&log10_rule_kernel, "log10"},
    {&log2_rule_kernel, "log2"},
    {&neg_rule_kernel, "neg"},
    {&not_rule_kernel, "logical_not bitwise_not"},
    {&pow_rule_kernel, "pow.Tensor_Scalar"},
    {&reciprocal_rule_kernel, "reciprocal"},
    {&relu_rule_kernel, "relu"},
    {&rsqrt_rule_kernel, "rsqrt"},
    {&sigmoid_rule_kernel, "sigmoid"},
    {&sin_rule_kernel, "sin"},
    {&sqrt_rule_kernel, "sqrt"},
    {&tanh_rule_kernel, "tanh"},
    {&add_rule_kernel, "add.Tensor add.Scalar"},
    {&sub_rule_kernel, "sub.Tensor sub.Scalar"},
    {&mul_rule_kernel, "mul.Tensor mul.Scalar"},
    {&div_rule_kernel, "div.Tensor div.Scalar"},
    {&minimum_rule_kernel, "minimum"},
    {&maximum_rule_kernel, "maximum"},
    {&both_rule_kernel, "logical_and bitwise_and.Tensor"},
    {&either_rule_kernel, "logical_or bitwise_or.Tensor"},
    {&eq_rule_kernel, "eq.Tensor eq.Scalar"},
    {&ne_rule_kernel, "ne.Tensor ne.Scalar"},
    {&lt_rule_kernel, "lt.Tensor lt.Scalar"},
    {&le_rule_kernel, "le.Tensor le.Scalar"},
    {&gt_rule_kernel, "gt.Tensor gt.Scalar"},
    {&ge_rule_kernel, "ge.Tensor ge.Scalar"},
    {&where_rule_kernel, "where.self"},
    {&masked_fill_rule_kernel, "masked_fill.Scalar"},
    {0},
};
