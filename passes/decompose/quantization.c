/* The quantization operators that the runtime has no kernels for, above all those of torchao.
 *
 * A tensor is cut into blocks, each with a scale and a zero point, and an integer `q` stands for
 * `(q - zero point) * scale`. */
#include <float.h>

#include "passes/decompose/decomposition.h"

/* A view in which each block has dimensions of its own. */
struct blocks {
    struct sym_list sizes;
    struct sym_list parameter_sizes; /* the same with 1 within a block */
    struct sym_list within;          /* the dimensions */
    struct sym_list counts;          /* of blocks along each dimension of the tensor */
};

static struct blocks blocks_of(struct builder *b, value_id x, struct sym_list block) {
    decline_unless(b, block.count == rank_of(b, x), "The blocks have another rank.");
    struct blocks blocks = {NO_SYMS, NO_SYMS, NO_SYMS, NO_SYMS};
    for (int64_t d = 0; d < block.count; d++) {
        sym size = size_of(b, x, d);
        sym count = block.items[d] == size ? 1 : size_div(b, size, block.items[d]);
        blocks.counts = syms_join(b, blocks.counts, SYMS(count));
        if (count != 1 || size == 1) {
            blocks.sizes = syms_join(b, blocks.sizes, SYMS(count));
            blocks.parameter_sizes = syms_join(b, blocks.parameter_sizes, SYMS(count));
        }
        if (block.items[d] != 1) {
            blocks.within = syms_join(b, blocks.within, SYMS(blocks.sizes.count));
            blocks.sizes = syms_join(b, blocks.sizes, SYMS(block.items[d]));
            blocks.parameter_sizes = syms_join(b, blocks.parameter_sizes, SYMS(1));
        }
    }
    return blocks;
}

struct levels {
    int64_t least;
    int64_t most;
};

static struct levels levels_of(struct builder *b, enum dtype dtype, const struct argument *least,
                               const struct argument *most) {
    decline_unless(b, dtype >= DTYPE_UINT8 && dtype <= DTYPE_INT32,
                   "It quantizes to no integer dtype of up to 32 bits.");
    int64_t count = INT64_C(1) << 8 * dtype_width(dtype);
    int64_t first = dtype == DTYPE_UINT8 ? 0 : -count / 2;
    decline_unless(b, least->kind <= ARGUMENT_INT && most->kind <= ARGUMENT_INT,
                   "Its range is not made of integers.");
    struct levels levels = {least->kind == ARGUMENT_INT ? least->integer : first,
                            most->kind == ARGUMENT_INT ? most->integer : first + count - 1};
    decline_unless(
        b, first <= levels.least && levels.least < levels.most && levels.most < first + count,
        "Its range does not fit its dtype.");
    return levels;
}

static value_id symmetric_scale(struct builder *b, value_id low, value_id high,
                                struct levels levels, bool may_clip) {
    return may_clip ? emit_div(b, emit_max(b, emit(b, "neg", low), high),
                               (double)(levels.most - levels.least) / 2)
                    : emit_max(b, emit_div(b, low, (double)levels.least),
                               emit_div(b, high, (double)levels.most));
}

static struct tensor_list choose_parameters(struct builder *b, value_id x, struct span mapping,
                                            struct sym_list block, enum dtype dtype,
                                            const struct argument *least,
                                            const struct argument *most, const struct argument *eps,
                                            enum dtype scale_dtype, enum dtype zero_dtype,
                                            bool keepdim) {
    struct blocks blocks = blocks_of(b, x, block);
    struct levels levels = levels_of(b, dtype, least, most);
    value_id blocked = emit_view(b, x, blocks.sizes);
    value_id low = emit_min(b, emit(b, "amin", blocked, blocks.within), 0.0);
    value_id high = emit_max(b, emit(b, "amax", blocked, blocks.within), 0.0);
    double smallest = eps->kind != ARGUMENT_NONE        ? argument_to_double(eps)
                      : dtype_of(b, x) == DTYPE_FLOAT16 ? 0x1p-14
                                                        : FLT_MIN;
    value_id scale;
    value_id zero;
    if (span_equal(mapping, SPAN("ASYMMETRIC"))) {
        scale = emit_div(b, emit_sub(b, high, low), (double)(levels.most - levels.least));
        scale = emit_max(b, scale, smallest);
        zero = emit_sub(b, levels.least, emit(b, "round", emit_div(b, low, scale)));
        zero = emit(b, "clamp", zero, levels.least, levels.most);
        zero_dtype = zero_dtype ? zero_dtype : DTYPE_INT32;
    } else {
        scale = symmetric_scale(b, low, high, levels, span_equal(mapping, SPAN("SYMMETRIC")));
        scale = emit_max(b, scale, smallest);
        zero = emit_filled(b, sizes_of(b, scale), (levels.least + levels.most + 1) / 2,
                           dtype_of(b, scale));
    }
    struct sym_list sizes = keepdim ? blocks.counts : sizes_of(b, scale);
    return RESULTS(b, emit_view(b, emit_cast(b, scale, scale_dtype), sizes),
                   emit_view(b, emit_cast(b, zero, zero_dtype), sizes));
}
DECOMPOSITION_OF_MANY(choose_parameters, OPTIONAL_TENSOR, STRING, SYMS, DTYPE, ANY, ANY, ANY, DTYPE,
                      DTYPE, BOOL);

static value_id quantize(struct builder *b, value_id x, struct sym_list block, value_id scale,
                         value_id zero, enum dtype dtype, const struct argument *least,
                         const struct argument *most) {
    struct blocks blocks = blocks_of(b, x, block);
    struct levels levels = levels_of(b, dtype, least, most);
    value_id inverse = emit(b, "reciprocal", emit_view(b, scale, blocks.parameter_sizes));
    value_id level = emit(b, "round", emit_mul(b, emit_view(b, x, blocks.sizes), inverse));
    if (zero && numel_of(b, zero) != 0) {
        level = emit_add(b, level, emit_view(b, zero, blocks.parameter_sizes));
    }
    level = emit(b, "clamp", level, levels.least, levels.most);
    return emit_view(b, emit_cast(b, level, dtype), sizes_of(b, x));
}
DECOMPOSITION(quantize, TENSOR, SYMS, TENSOR, OPTIONAL_TENSOR, DTYPE, ANY, ANY);

static value_id dequantize(struct builder *b, value_id x, struct sym_list block, value_id scale,
                           value_id zero, enum dtype dtype) {
    struct blocks blocks = blocks_of(b, x, block);
    value_id level = emit_view(b, emit_cast(b, x, dtype), blocks.sizes);
    if (zero) {
        level = emit_sub(b, level, emit_view(b, emit_cast(b, zero, dtype), blocks.parameter_sizes));
    }
    value_id real = emit_mul(b, level, emit_view(b, scale, blocks.parameter_sizes));
    return emit_view(b, emit_cast(b, real, dtype), sizes_of(b, x));
}
DECOMPOSITION(dequantize, TENSOR, SYMS, TENSOR, OPTIONAL_TENSOR, SKIP, SKIP, SKIP, DTYPE);

static value_id dequantize_groups(struct builder *b, value_id x, value_id scales, value_id zeros,
                                  int64_t group, enum dtype dtype) {
    sym length = numel_of(b, scales) == size_of(b, x, 0) ? size_of(b, x, -1) : group;
    return emit_cast(b, dequantize(b, x, SYMS(1, length), scales, zeros, dtype_of(b, scales)),
                     dtype);
}
DECOMPOSITION(dequantize_groups, TENSOR, TENSOR, OPTIONAL_TENSOR, SKIP, SKIP, SKIP, INT, DTYPE);

const struct kernel_entry quantization_decompositions[] = {
    {&choose_parameters_kernel, "torch.ops.torchao.choose_qparams_affine.default"},
    {&quantize_kernel, "torch.ops.torchao.quantize_affine.default"},
    {&dequantize_kernel, "torch.ops.torchao.dequantize_affine.default"},
    {&dequantize_groups_kernel,
     "torch.ops.quantized_decomposed.dequantize_per_channel_group.default"},
    {0},
};
