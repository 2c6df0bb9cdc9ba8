/* PT2E's `quantized_decomposed` operators. Most of the runtime's kernels for them differ from
 * PyTorch's, so we decompose those calls (decompose/quantization_pt2e.c):
 *
 * - Quantizing converts to an integer before it clamps, so a huge number gives the least step.
 * - Choosing a scale ignores `eps`, has a floor of its own, and aborts on NaN and on float16.
 * - Scales and zero points that are tensors must have certain dtypes and ranges, or the kernel
 *   aborts or misreads them. */
#include "passes/backends/portable/emitter.h"
#include "passes/rewrite/formula.h"

static const char differs[] = "its kernel differs from PyTorch's for some values";

static enum dtype dtype_at(const struct rule_call *call, const struct argument *argument) {
    return argument->kind == ARGUMENT_TENSOR ? program_type(call->program, argument->value)->dtype
                                             : DTYPE_UNKNOWN;
}

static const char *always_differs(const struct rule_call *call) {
    (void)call;
    return differs;
}
RULE(decomposed, DTYPES_ANY, .objection = always_differs);

/* No other kernel gives uint16, so the decomposition ends with this one, on clamped levels. */
static const char *quantize_objection(const struct rule_call *call) {
    const struct node *node = call->node;
    if (dtype_at(call, node->results) != DTYPE_UINT16 || !dtype_at(call, node->arguments) ||
        !argument_is_number(&node->arguments[1], 1)) {
        return differs;
    }
    const struct value *levels = program_value(call->program, node_operand(node, 0));
    bool is_clamped = levels->producer && span_equal(levels->producer->op->target,
                                                     SPAN("torch.ops.aten.clamp.default"));
    return is_clamped || levels->constant ? NULL : differs;
}
RULE(quantize, DTYPES_ANY, .objection = quantize_objection);

static const char *dequantize_objection(const struct rule_call *call) {
    enum dtype levels = dtype_at(call, call->node->arguments);
    bool is_right =
        levels == DTYPE_UINT16 ||
        (dtype_at(call, call->node->results) == DTYPE_FLOAT32 && dtype_width(levels) <= 2);
    return is_right ? NULL : differs;
}
RULE(dequantize, DTYPES_ANY, .objection = dequantize_objection);

/* Only for int8 does it insist that the zero points lie within the range of the levels. */
static const char *channels_objection(const struct rule_call *call) {
    const struct argument *at = call->node->arguments;
    enum dtype scales = dtype_at(call, &at[1]);
    enum dtype zero_points = dtype_at(call, &at[2]);
    bool takes_zero_points = zero_points == DTYPE_INT64 && dtype_at(call, at) != DTYPE_INT8;
    return (scales == DTYPE_FLOAT32 || scales == DTYPE_FLOAT64) &&
                   (!zero_points || takes_zero_points)
               ? dequantize_objection(call)
               : differs;
}
RULE(dequantize_channels, DTYPES_ANY, .objection = channels_objection);

#define PT2E(name) "torch.ops.quantized_decomposed." name

const struct kernel_entry portable_quantized_rules[] = {
    {&quantize_kernel, PT2E("quantize_per_tensor.default")},
    {&dequantize_kernel, PT2E("dequantize_per_tensor.default")},
    {&dequantize_channels_kernel, PT2E("dequantize_per_channel.default")},
    {&decomposed_kernel, PT2E("quantize_per_tensor.tensor")},
    {&decomposed_kernel, PT2E("quantize_per_channel.default")},
    {&decomposed_kernel, PT2E("quantize_per_token.default")},
    {&decomposed_kernel, PT2E("dequantize_per_tensor.tensor")},
    {&decomposed_kernel, PT2E("dequantize_per_token.default")},
    {&decomposed_kernel, PT2E("choose_qparams.tensor")},
    {&decomposed_kernel, PT2E("choose_qparams_per_token_asymmetric.default")},
    {0},
};
