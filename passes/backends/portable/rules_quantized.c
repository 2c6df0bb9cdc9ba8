/* PT2E's `quantized_decomposed` operators. Most of the runtime's kernels for them differ from
 * PyTorch's, so we decompose those calls (decompose/quantization_pt2e.c):
 *
 * - Quantizing converts to an integer before it clamps, so a huge number gives the least step.
 * - Choosing a scale ignores `eps`, has a floor of its own, and aborts on NaN and on float16.
 * - Scales and zero points that are tensors must have certain dtypes and ranges, or the kernel
 *   aborts or misreads them. */
#include "passes/backends/portable/rules.h"

static const char differs[] = "its kernel differs from PyTorch's for some values";

static enum dtype dtype_at(const struct rule_call *call, const struct argument *argument) {
    return argument->kind == ARGUMENT_TENSOR ? program_type(call->program, argument->value)->dtype
                                             : DTYPE_UNKNOWN;
}

static void check_nothing_fits(const struct rule_call *call) {
    require(call, false, differs);
}
RULE(decomposed, DTYPES_ANY, .check = check_nothing_fits);

/* No other kernel gives uint16, so the decomposition ends with this one, on clamped levels. */
static void check_quantize(const struct rule_call *call) {
    const struct node *node = call->node;
    require(call,
            dtype_at(call, node->results) == DTYPE_UINT16 && dtype_at(call, call->at) &&
                argument_is_number(&call->at[1], 1),
            differs);
    const struct value *levels = program_value(call->program, node_operand(node, 0));
    bool is_clamped = levels->producer && span_equal(levels->producer->op->target,
                                                     SPAN("torch.ops.aten.clamp.default"));
    require(call, is_clamped || levels->constant, differs);
}
RULE(quantize, DTYPES_ANY, .check = check_quantize);

static void check_dequantize(const struct rule_call *call) {
    enum dtype levels = dtype_at(call, call->node->arguments);
    bool is_right =
        levels == DTYPE_UINT16 ||
        (dtype_at(call, call->node->results) == DTYPE_FLOAT32 && dtype_width(levels) <= 2);
    require(call, is_right, differs);
}
RULE(dequantize, DTYPES_ANY, .check = check_dequantize);

/* Only for int8 does it insist that the zero points lie within the range of the levels. */
static void check_channels(const struct rule_call *call) {
    const struct argument *at = call->node->arguments;
    enum dtype scales = dtype_at(call, &at[1]);
    enum dtype zero_points = dtype_at(call, &at[2]);
    bool takes_zero_points = zero_points == DTYPE_INT64 && dtype_at(call, at) != DTYPE_INT8;
    require(call,
            (scales == DTYPE_FLOAT32 || scales == DTYPE_FLOAT64) &&
                (!zero_points || takes_zero_points),
            differs);
    check_dequantize(call);
}
RULE(dequantize_channels, DTYPES_ANY, .check = check_channels);

#define PT2E(name) "torch.ops.quantized_decomposed." name

const struct kernel_entry portable_quantized_rules[] = {
    {&quantize_rule.kernel, PT2E("quantize_per_tensor.default")},
    {&dequantize_rule.kernel, PT2E("dequantize_per_tensor.default")},
    {&dequantize_channels_rule.kernel, PT2E("dequantize_per_channel.default")},
    {&decomposed_rule.kernel, PT2E("quantize_per_tensor.tensor")},
    {&decomposed_rule.kernel, PT2E("quantize_per_channel.default")},
    {&decomposed_rule.kernel, PT2E("quantize_per_token.default")},
    {&decomposed_rule.kernel, PT2E("dequantize_per_tensor.tensor")},
    {&decomposed_rule.kernel, PT2E("dequantize_per_token.default")},
    {&decomposed_rule.kernel, PT2E("choose_qparams.tensor")},
    {&decomposed_rule.kernel, PT2E("choose_qparams_per_token_asymmetric.default")},
    {0},
};
