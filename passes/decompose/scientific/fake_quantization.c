/* Quantizing and dequantizing in one, as a model that was trained for quantization does. */
#include "passes/decompose/decomposition.h"

/* PyTorch multiplies by the reciprocal in float32, and that decides which way a tie goes. NaN
 * becomes the lowest level. */
static value_id round_trip(struct builder *b, value_id x, value_id scale, value_id zero,
                           int64_t lowest, int64_t highest) {
    decline_unless(b, !dtype_is_inexact(dtype_of(b, zero)), "Its zero point is a float.");
    decline_unless(b, dtype_of(b, x) != DTYPE_FLOAT64, "Its operand is a double.");
    value_id step = emit_cast(b, scale, DTYPE_FLOAT32);
    value_id steps = emit(b, "round", emit_mul(b, emit_widen(b, x), emit(b, "reciprocal", step)));
    value_id level = emit_add(b, steps, zero);
    value_id clamped =
        emit_where(b, emit_gt(b, level, lowest), emit_min(b, level, highest), lowest);
    return emit_cast(b, emit_mul(b, emit_sub(b, clamped, zero), step), dtype_of(b, x));
}

static value_id per_tensor(struct builder *b, value_id x, value_id scale, value_id zero,
                           int64_t lowest, int64_t highest) {
    value_id step = emit_view(b, scale, NO_SYMS);
    return round_trip(b, x, step, emit_view(b, zero, NO_SYMS), lowest, highest);
}
DECOMPOSITION(per_tensor, TENSOR, TENSOR, TENSOR, INT, INT);

static value_id per_channel(struct builder *b, value_id x, value_id scales, value_id zeros,
                            int64_t dim, int64_t lowest, int64_t highest) {
    value_id steps = emit_along(b, scales, dim, rank_of(b, x));
    return round_trip(b, x, steps, emit_along(b, zeros, dim, rank_of(b, x)), lowest, highest);
}
DECOMPOSITION(per_channel, TENSOR, TENSOR, TENSOR, INT, INT, INT);

const struct kernel_entry fake_quantization_decompositions[] = {
    {&per_tensor_kernel, "fake_quantize_per_tensor_affine.tensor_qparams"},
    {&per_channel_kernel, "fake_quantize_per_channel_affine"},
    {0},
};
