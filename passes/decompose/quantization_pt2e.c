/* PT2E's `quantized_decomposed` operators, by the formulas of PyTorch's own kernels. The runtime's
 * kernels differ from those; backends/portable/rules_quantized.c says how. */
#include <float.h>

#include "passes/decompose/decomposition.h"

#define PT2E(name) "torch.ops.quantized_decomposed." name

/* Scales or zero points, ready to be broadcast along one dimension of `x`. */
static value_id along(struct builder *b, value_id parameters, value_id x, int64_t axis) {
    return parameters
               ? emit_along(b, emit_flatten(b, parameters), dim_of(b, x, axis), rank_of(b, x))
               : NO_VALUE;
}

/* A tensor of one element, which PyTorch reads as a number. */
static value_id as_number(struct builder *b, value_id parameter) {
    return emit_view(b, parameter, NO_SYMS);
}

/* ---- Quantizing ---- */

/* The runtime casts to uint16 only by quantizing. */
static value_id saturate(struct builder *b, value_id level, int64_t least, int64_t most,
                         enum dtype dtype) {
    value_id clamped = emit(b, "clamp", level, least, most);
    if (dtype != DTYPE_UINT16) {
        return emit_cast(b, clamped, dtype);
    }
    struct context *context = b->program->context;
    struct tensor_type *type = COPY_ARRAY(context, struct tensor_type, type_of(b, clamped), 1);
    type->dtype = dtype;
    const struct op *op =
        registry_find(context, b->registry, SPAN(PT2E("quantize_per_tensor.default")));
    return emit_operands_typed(b, type, op, OPERANDS(clamped, 1.0, 0, least, most, dtype));
}

static value_id quantize_tensor(struct builder *b, value_id x, double scale, int64_t zero,
                                int64_t least, int64_t most, enum dtype dtype) {
    value_id level = emit(b, "round", emit_scale(b, emit_widen(b, x), 1 / scale));
    return saturate(b, zero ? emit_add(b, level, zero) : level, least, most, dtype);
}
DECOMPOSITION(quantize_tensor, TENSOR, FLOAT, INT, INT, INT, DTYPE);

static value_id quantize_by(struct builder *b, value_id x, value_id scale, value_id zero,
                            int64_t least, int64_t most, enum dtype dtype) {
    value_id level = emit(b, "round", emit_mul(b, emit_widen(b, x), emit(b, "reciprocal", scale)));
    return saturate(b, emit_add(b, level, zero), least, most, dtype);
}

static value_id quantize_as_chosen(struct builder *b, value_id x, value_id scale, value_id zero,
                                   int64_t least, int64_t most, enum dtype dtype) {
    return quantize_by(b, x, as_number(b, scale), as_number(b, zero), least, most, dtype);
}
DECOMPOSITION(quantize_as_chosen, TENSOR, TENSOR, TENSOR, INT, INT, DTYPE);

static value_id quantize_channels(struct builder *b, value_id x, value_id scales, value_id zeros,
                                  int64_t axis, int64_t least, int64_t most, enum dtype dtype) {
    return quantize_by(b, x, along(b, scales, x, axis), along(b, zeros, x, axis), least, most,
                       dtype);
}
DECOMPOSITION(quantize_channels, TENSOR, TENSOR, TENSOR, INT, INT, INT, DTYPE);

/* This one rounds after adding the zero point. */
static value_id quantize_tokens(struct builder *b, value_id x, value_id scales, value_id zeros,
                                int64_t least, int64_t most, enum dtype dtype) {
    value_id level = emit_add(b, emit_mul(b, x, emit(b, "reciprocal", scales)), zeros);
    return saturate(b, emit(b, "round", level), least, most, dtype);
}
DECOMPOSITION(quantize_tokens, TENSOR, TENSOR, TENSOR, INT, INT, DTYPE);

/* ---- Dequantizing ---- */

static value_id dequantize_tensor(struct builder *b, value_id x, const struct argument *scale,
                                  const struct argument *zero, enum dtype dtype) {
    return emit_mul(b, emit_sub(b, emit_cast(b, x, dtype ? dtype : DTYPE_FLOAT32), zero), scale);
}
DECOMPOSITION(dequantize_tensor, TENSOR, ANY, ANY, SKIP, SKIP, SKIP, DTYPE);

static value_id dequantize_by(struct builder *b, value_id x, value_id scale, value_id zero,
                              enum dtype dtype) {
    value_id level = emit_cast(b, x, dtype == DTYPE_FLOAT64 ? dtype : DTYPE_FLOAT32);
    if (zero) {
        level = emit_sub(b, level, emit_cast(b, zero, dtype_of(b, level)));
    }
    value_id real = emit_mul(b, level, emit_cast(b, scale, dtype_of(b, level)));
    return emit_cast(b, real, dtype);
}

static value_id dequantize_as_chosen(struct builder *b, value_id x, value_id scale, value_id zero,
                                     enum dtype dtype) {
    return dequantize_by(b, x, as_number(b, scale), as_number(b, zero), dtype);
}
DECOMPOSITION(dequantize_as_chosen, TENSOR, TENSOR, TENSOR, SKIP, SKIP, SKIP, DTYPE);

static value_id dequantize_channels(struct builder *b, value_id x, value_id scales, value_id zeros,
                                    int64_t axis, enum dtype dtype) {
    return dequantize_by(b, x, along(b, scales, x, axis), along(b, zeros, x, axis), dtype);
}
DECOMPOSITION(dequantize_channels, TENSOR, TENSOR, OPTIONAL_TENSOR, INT, SKIP, SKIP, SKIP, DTYPE);

DECOMPOSITION(dequantize_by, TENSOR, TENSOR, TENSOR, SKIP, SKIP, SKIP, DTYPE);

/* ---- Choosing the scale and the zero point ---- */

/* The range of the elements along `dims`, widened to take in 0, and the step that covers it. */
struct spread {
    value_id low;
    value_id high;
    value_id scale;
};

static struct spread spread_of(struct builder *b, value_id x, struct sym_list dims, int64_t steps,
                               double least_scale) {
    value_id low = emit_min(b, emit(b, "amin", x, dims, true), 0.0);
    value_id high = emit_max(b, emit(b, "amax", x, dims, true), 0.0);
    value_id scale = emit_div(b, emit_sub(b, high, low), (double)steps);
    return (struct spread){low, high, emit_max(b, scale, least_scale)};
}

static struct tensor_list choice(struct builder *b, value_id scale, value_id zero, int64_t least,
                                 int64_t most) {
    return RESULTS(b, emit_cast(b, scale, DTYPE_FLOAT64),
                   emit_cast(b, emit(b, "clamp", zero, least, most), DTYPE_INT64));
}

static struct tensor_list choose_for_tensor(struct builder *b, value_id x, int64_t least,
                                            int64_t most, double least_scale) {
    decline_unless(b, INT32_MIN <= least && least < most && most <= INT32_MAX,
                   "Its range is empty, or beyond 32 bits.");
    struct spread spread = spread_of(b, emit_flatten(b, x), SYMS(0), most - least, least_scale);
    value_id zero = emit_sub(b, least, emit(b, "round", emit_div(b, spread.low, spread.scale)));
    return choice(b, spread.scale, zero, least, most);
}
DECOMPOSITION_OF_MANY(choose_for_tensor, TENSOR, INT, INT, FLOAT);

static struct tensor_list choose_for_tokens(struct builder *b, value_id x) {
    struct spread spread = spread_of(b, x, SYMS(-1), UINT8_MAX, FLT_EPSILON);
    value_id low = emit_div(b, spread.low, spread.scale);
    value_id high = emit_div(b, spread.high, spread.scale);
    value_id error = emit_add(b, emit_add(b, low, INT8_MIN), emit_add(b, high, INT8_MAX));
    value_id zero = emit_where(b, emit_gt(b, error, 0), emit_sub(b, INT8_MIN, low),
                               emit_sub(b, INT8_MAX, high));
    return choice(b, spread.scale, emit(b, "round", zero), INT8_MIN, INT8_MAX);
}
DECOMPOSITION_OF_MANY(choose_for_tokens, TENSOR);

const struct kernel_entry quantization_pt2e_decompositions[] = {
    {&quantize_tensor_kernel, PT2E("quantize_per_tensor.default")},
    {&quantize_as_chosen_kernel, PT2E("quantize_per_tensor.tensor")},
    {&quantize_channels_kernel, PT2E("quantize_per_channel.default")},
    {&quantize_tokens_kernel, PT2E("quantize_per_token.default")},
    {&dequantize_tensor_kernel, PT2E("dequantize_per_tensor.default")},
    {&dequantize_as_chosen_kernel, PT2E("dequantize_per_tensor.tensor")},
    {&dequantize_channels_kernel, PT2E("dequantize_per_channel.default")},
    {&dequantize_by_kernel, PT2E("dequantize_per_token.default")},
    {&choose_for_tensor_kernel, PT2E("choose_qparams.tensor")},
    {&choose_for_tokens_kernel, PT2E("choose_qparams_per_token_asymmetric.default")},
    {0},
};
