/* Elementwise operators that are one shader. */
#include <math.h>

#include "passes/backends/vulkan/rules.h"

/* In the dtype of the result. */
static vk_id operand(struct vk_builder *b, const struct argument *argument) {
    return vk_argument(b, argument, vk_result_dtype(b));
}

/* ---- One operand ---- */

#define SHADER(name)                                                                               \
    static void name##_rule(struct vk_builder *b, const struct argument *self) {                   \
        vk_return(b, vk_unary(b, "aten." #name ".default", operand(b, self)));                     \
    }                                                                                              \
    VK_RULE(name##_rule, ANY)

SHADER(abs);
SHADER(cos);
SHADER(exp);
SHADER(hardswish);
SHADER(log10);
SHADER(neg);
SHADER(rsqrt);
SHADER(sigmoid);
SHADER(sin);
SHADER(sqrt);
SHADER(tanh);

/* The runtime's only rounding is that of a quotient. */
static void floor_rule(struct vk_builder *b, const struct argument *self) {
    vk_require(b, vk_result_dtype(b) == VK_FLOAT, "the runtime has it only for floats");
    vk_id x = operand(b, self);
    vk_id one = vk_number(b, 1, VK_FLOAT);
    vk_id unused_alpha = vk_double(b, 1);
    vk_return(b, VK_CALL(b, "aten.div.Tensor_mode", VK_BUFFER, x, one, unused_alpha,
                         vk_new_tensor(b, VK_FLOAT, vk_shape(b, x))));
}
VK_RULE(floor_rule, ANY);

static void gelu_rule(struct vk_builder *b, const struct argument *self, struct span approximate) {
    vk_require(b, span_equal(approximate, SPAN("tanh")), "its shader is the tanh approximation");
    vk_return(b, vk_map(b, "aten.gelu.default", VK_FLOAT, operand(b, self), (vk_id[]){VK_NONE}, 1));
}
VK_RULE(gelu_rule, ANY, STRING);

static void leaky_relu_rule(struct vk_builder *b, const struct argument *self,
                            const struct argument *slope) {
    vk_id x = operand(b, self);
    vk_id number = vk_double(b, vk_number_of(b, slope));
    vk_return(b, vk_map(b, "aten.leaky_relu.default", VK_FLOAT, x, &number, 1));
}
VK_RULE(leaky_relu_rule, ANY, ANY);

/* ---- Clamps ---- */

/* A convolution that nothing else reads can clamp its own result. */
static vk_id clamp_between(struct vk_builder *b, vk_id x, double least, double most) {
    vk_id limits[] = {vk_double(b, fmin(least, most)), vk_double(b, most)};
    struct vk_call *last =
        b->graph.calls.count ? &b->graph.calls.items[b->graph.calls.count - 1] : NULL;
    value_id operand = b->node->arguments->value;
    const struct node *producer = program_value(b->program, operand)->producer;
    if (!last || last->result != x || strcmp(last->name, "aten.convolution.default") != 0 ||
        vk_facts(b, operand).uses != 1 || !producer || producer->op->id != OP_CONVOLUTION) {
        return vk_map(b, "aten.clamp.default", VK_FLOAT, x, limits, 2);
    }
    vk_id *arguments = NEW_ARRAY(b->graph.context, vk_id, last->count + 2);
    memcpy(arguments, last->arguments, last->count * sizeof(vk_id));
    memcpy(arguments + last->count - 1, limits, sizeof limits);
    arguments[last->count + 1] = x;
    *last = (struct vk_call){"et_vk.conv_with_clamp.default", arguments, last->count + 2, x,
                             VK_TEXTURE};
    return x;
}

static void clamp_rule(struct vk_builder *b, const struct argument *self,
                       const struct argument *least, const struct argument *most) {
    double low = least->kind == ARGUMENT_NONE ? -INFINITY : vk_number_of(b, least);
    double high = most->kind == ARGUMENT_NONE ? INFINITY : vk_number_of(b, most);
    vk_return(b, clamp_between(b, operand(b, self), low, high));
}
VK_RULE(clamp_rule, ANY, ANY, ANY);

static void relu_rule(struct vk_builder *b, const struct argument *self) {
    vk_return(b, clamp_between(b, operand(b, self), 0, INFINITY));
}
VK_RULE(relu_rule, ANY);

/* ---- Two operands ---- */

static double alpha_of(struct vk_builder *b) {
    return vk_number_of(b, &b->node->arguments[2]);
}

#define BINARY(name, call)                                                                         \
    static void name##_rule(struct vk_builder *b, const struct argument *self,                     \
                            const struct argument *other) {                                        \
        vk_id x = operand(b, self);                                                                \
        vk_id y = operand(b, other);                                                               \
        vk_return(b, call);                                                                        \
    }                                                                                              \
    VK_RULE(name##_rule, ANY, ANY)

BINARY(add, vk_add_scaled(b, x, y, alpha_of(b)));
BINARY(sub, vk_add_scaled(b, x, y, -alpha_of(b)));
BINARY(mul, vk_mul(b, x, y));
BINARY(div, vk_binary(b, "aten.div.Tensor", x, y));
BINARY(minimum, vk_binary(b, "aten.minimum.default", x, y));

const struct kernel_entry vk_pointwise_rules[] = {
    {&abs_rule_kernel, "abs"},
    {&clamp_rule_kernel, "clamp hardtanh"},
    {&cos_rule_kernel, "cos"},
    {&exp_rule_kernel, "exp"},
    {&floor_rule_kernel, "floor"},
    {&gelu_rule_kernel, "gelu"},
    {&hardswish_rule_kernel, "hardswish"},
    {&leaky_relu_rule_kernel, "leaky_relu"},
    {&log10_rule_kernel, "log10"},
    {&neg_rule_kernel, "neg"},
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
    {0},
};
