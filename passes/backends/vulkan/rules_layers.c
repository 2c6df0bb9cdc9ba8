/* Matrix products and normalization. Their shaders take constant weights in a packing of their own;
 * a weight that is computed goes through the general operators. */
#include <float.h>

#include "passes/backends/vulkan/builder.h"

static vk_id float_operand(struct vk_builder *b, value_id value) {
    vk_require(b, vk_type(b, value)->dtype == DTYPE_FLOAT32, "we run it only in float32 there");
    return vk_operand(b, value);
}

/* ---- Products ---- */

/* A thread computes a tile of 4 by 4, or packs one of a weight. A group spans at least eight tiles
 * along a long side, but may span only one while it packs a batch. Each matrix has its own groups.
 */
static uint64_t product_groups(struct vk_builder *b, vk_id x, vk_id y) {
    uint64_t groups = 0;
    for (uint32_t i = 0; i < 2; i++) {
        const struct vk_tensor *tensor = vk_tensor(b, i ? y : x);
        uint32_t rank = tensor->shape.rank;
        uint64_t side = vk_larger(tensor->bounds[rank - 2], tensor->bounds[rank - 1]);
        uint64_t span = tensor->contents && rank == 3 ? VK_TEXEL : 8 * VK_TEXEL;
        groups =
            vk_larger(groups, vk_larger(vk_groups(side, span), rank == 3 ? *tensor->bounds : 1));
    }
    return groups;
}

vk_id vk_matrix_product(struct vk_builder *b, vk_id x, vk_id y) {
    struct vk_shape shape = vk_shape(b, x);
    struct vk_shape other = vk_shape(b, y);
    vk_require(b, shape.rank == other.rank && (shape.rank == 2 || shape.rank == 3),
               "its ranks do not agree");
    shape.sizes[shape.rank - 1] = other.sizes[other.rank - 1];
    return VK_DISPATCH(b, product_groups(b, x, y),
                       shape.rank == 2 ? "aten.mm.default" : "aten.bmm.default", VK_BUFFER, x, y,
                       vk_new_tensor(b, VK_FLOAT, shape));
}

static vk_id product_of(struct vk_builder *b, value_id self, value_id other) {
    vk_id x = float_operand(b, self);
    return vk_matrix_product(b, x,
                             vk_is_constant(b, other)
                                 ? vk_weight(b, other, vk_shape_of_value(b, other))
                                 : float_operand(b, other));
}

static void product_rule(struct vk_builder *b, value_id self, value_id other) {
    vk_return(b, product_of(b, self, other));
}
VK_RULE(product_rule, TENSOR, TENSOR);

static void addmm_rule(struct vk_builder *b, value_id term, value_id self, value_id other,
                       const struct argument *beta, const struct argument *alpha) {
    vk_id product = vk_scale(b, product_of(b, self, other), vk_number_of(b, alpha));
    double factor = vk_number_of(b, beta);
    vk_return(b, factor == 0 ? product : vk_add_scaled(b, product, float_operand(b, term), factor));
}
VK_RULE(addmm_rule, TENSOR, TENSOR, TENSOR, ANY, ANY);

static void linear_rule(struct vk_builder *b, value_id self, value_id weight, value_id bias) {
    vk_id x = float_operand(b, self);
    struct vk_shape shape = vk_shape(b, x);
    struct vk_shape matrix = vk_shape_of_value(b, weight);
    uint32_t last = shape.rank - 1;
    matrix = matrix.rank == 2 ? matrix : vk_splice(b, matrix, 0, 0, VK_SHAPE(1));
    struct vk_shape row = VK_SHAPE(matrix.sizes[0]);
    bool is_packed = vk_is_constant(b, weight);
    bool packs_bias = is_packed && bias && vk_is_constant(b, bias) &&
                      vk_same_shape(vk_shape_of_value(b, bias), row);
    if (!is_packed || shape.rank != 3) {
        x = vk_view(b, x, VK_SHAPE(vk_product(b, shape, 0, last), shape.sizes[last]));
    }
    if (is_packed) {
        uint32_t rank = vk_shape(b, x).rank;
        vk_id result =
            vk_new_tensor(b, VK_FLOAT, vk_splice(b, vk_shape(b, x), rank - 1, rank, row));
        vk_id packed = vk_weight(b, weight, matrix);
        x = VK_DISPATCH(b, product_groups(b, x, packed), "aten.linear.default", VK_BUFFER, x,
                        packed, vk_weight(b, packs_bias ? bias : NO_VALUE, row), result);
    } else {
        x = vk_matrix_product(b, x,
                              vk_transpose(b, vk_view(b, float_operand(b, weight), matrix), 0, 1));
    }
    x = vk_view(b, x, vk_result_shape(b));
    vk_return(b, bias && !packs_bias ? vk_add(b, x, float_operand(b, bias)) : x);
}
VK_RULE(linear_rule, TENSOR, TENSOR, OPTIONAL_TENSOR);

/* ---- Normalization ---- */

/* The weight and the bias may be NO_VALUE, and are read in the given shape. */
static vk_id affine(struct vk_builder *b, vk_id x, value_id weight, value_id bias,
                    struct vk_shape shape) {
    x = weight ? vk_mul(b, x, vk_view(b, float_operand(b, weight), shape)) : x;
    return bias ? vk_add(b, x, vk_view(b, float_operand(b, bias), shape)) : x;
}

/* Makes the last `count` dimensions one. */
static vk_id as_rows(struct vk_builder *b, vk_id x, uint32_t count) {
    struct vk_shape shape = vk_shape(b, x);
    vk_require(b, count && count <= shape.rank, "a dimension is out of range");
    uint32_t first = shape.rank - count;
    sym length = vk_product(b, shape, first, shape.rank);
    sym rows = vk_product(b, shape, 0, first);
    return count == 1 && shape.rank <= VK_PLAIN_RANK ? x : vk_view(b, x, VK_SHAPE(rows, length));
}

static struct vk_shape row_of(struct vk_builder *b, vk_id x) {
    return VK_SHAPE(vk_shape(b, x).sizes[vk_shape(b, x).rank - 1]);
}

/* A norm takes a group for each row, and uploads its weights as buffers. */
static uint64_t norm_groups(struct vk_builder *b, vk_id x) {
    uint32_t length = vk_bound(b, row_of(b, x).sizes[0]);
    return vk_larger(vk_tensor_elements(vk_tensor(b, x)) / length,
                     vk_groups(length, VK_GROUP_THREADS));
}

static bool is_constant_or_none(struct vk_builder *b, value_id value) {
    return !value || vk_is_constant(b, value);
}

static vk_id weight_or(struct vk_builder *b, value_id value, struct vk_shape row, float fill) {
    return value ? vk_weight(b, value, row) : vk_filled_weight(b, fill, row.sizes[0]);
}

struct normalized {
    vk_id rows;
    vk_id means;
};

static struct normalized call_layer_norm(struct vk_builder *b, vk_id x, value_id weight,
                                         value_id bias, double epsilon) {
    struct vk_shape row = row_of(b, x);
    struct vk_shape shape = vk_shape(b, x);
    vk_id results[3] = {vk_new_tensor(b, VK_FLOAT, shape)};
    shape.sizes[shape.rank - 1] = 1;
    results[1] = vk_new_tensor(b, VK_FLOAT, shape);
    results[2] = vk_new_tensor(b, VK_FLOAT, shape);
    VK_DISPATCH(b, norm_groups(b, x), "aten.native_layer_norm.default", VK_BUFFER, x,
                vk_sizes(b, row), weight_or(b, weight, row, 1), weight_or(b, bias, row, 0),
                vk_double(b, epsilon), vk_list(b, results, 3));
    return (struct normalized){results[0], results[1]};
}

/* The rounding of a mean would be magnified in a row that is nearly flat, so the shader gets rows
 * from which a first estimate of it is gone. */
static vk_id normalize_rows(struct vk_builder *b, vk_id x, value_id weight, value_id bias,
                            double epsilon) {
    struct vk_shape row = row_of(b, x);
    if (!sym_is_constant(row.sizes[0]) || !is_constant_or_none(b, weight) ||
        !is_constant_or_none(b, bias)) {
        x = vk_row_deviations(b, x);
        vk_id variance = vk_row_mean(b, vk_mul(b, x, x));
        x = vk_mul(b, x, vk_unary(b, "aten.rsqrt.default", vk_shift(b, variance, epsilon)));
        return affine(b, x, weight, bias, row);
    }
    x = vk_sub(b, x, call_layer_norm(b, x, weight, bias, epsilon).means);
    return call_layer_norm(b, x, weight, bias, epsilon).rows;
}

static void layer_norm_rule(struct vk_builder *b, value_id self, struct sym_list sizes,
                            value_id weight, value_id bias, double epsilon) {
    vk_id rows = as_rows(b, float_operand(b, self), sizes.count);
    vk_return(b, normalize_rows(b, rows, weight, bias, epsilon));
}
VK_RULE(layer_norm_rule, TENSOR, SYMS, OPTIONAL_TENSOR, OPTIONAL_TENSOR, FLOAT);

static void rms_norm_rule(struct vk_builder *b, value_id self, struct sym_list sizes,
                          value_id weight, const struct argument *given) {
    vk_id x = as_rows(b, float_operand(b, self), sizes.count);
    struct vk_shape row = row_of(b, x);
    double epsilon = given->kind == ARGUMENT_NONE ? FLT_EPSILON : vk_number_of(b, given);
    bool is_packed = is_constant_or_none(b, weight);
    x = VK_DISPATCH(b, norm_groups(b, x), "et_vk.rms_norm.default", VK_BUFFER, x,
                    weight_or(b, is_packed ? weight : NO_VALUE, row, 1), vk_double(b, epsilon),
                    vk_new_tensor(b, VK_FLOAT, vk_shape(b, x)));
    vk_return(b, affine(b, x, is_packed ? NO_VALUE : weight, NO_VALUE, row));
}
VK_RULE(rms_norm_rule, TENSOR, SYMS, OPTIONAL_TENSOR, ANY);

/* The shape in which a vector broadcasts along the channels of `x`. */
static struct vk_shape channels_of(struct vk_builder *b, vk_id x) {
    struct vk_shape shape = vk_shape(b, x);
    sym channels = shape.sizes[vk_dim(b, 1, shape.rank)];
    return vk_splice(b, vk_ones(shape.rank), 1, 2, VK_SHAPE(channels));
}

static void group_norm_rule(struct vk_builder *b, value_id self, value_id weight, value_id bias,
                            int64_t groups, double epsilon) {
    struct sym_table *syms = b->program->syms;
    vk_id x = float_operand(b, self);
    struct vk_shape shape = vk_shape(b, x);
    struct vk_shape channels = channels_of(b, x);
    vk_require(b, groups > 0, "it has no groups");
    sym length =
        sym_mul(syms, vk_static(b, shape.sizes[1]) / groups, vk_product(b, shape, 2, shape.rank));
    x = as_rows(b, vk_view(b, x, VK_SHAPE(shape.sizes[0], groups, length)), 1);
    x = vk_view(b, normalize_rows(b, x, NO_VALUE, NO_VALUE, epsilon), shape);
    vk_return(b, affine(b, x, weight, bias, channels));
}
VK_RULE(group_norm_rule, TENSOR, OPTIONAL_TENSOR, OPTIONAL_TENSOR, SKIP, SKIP, SKIP, INT, FLOAT);

/* One that follows a convolution has been folded into it. */
static void batch_norm_rule(struct vk_builder *b, value_id self, value_id weight, value_id bias,
                            value_id mean, value_id variance, double epsilon) {
    vk_id x = float_operand(b, self);
    struct vk_shape channels = channels_of(b, x);
    vk_id scale = vk_shift(b, vk_view(b, float_operand(b, variance), channels), epsilon);
    scale = affine(b, vk_unary(b, "aten.rsqrt.default", scale), weight, NO_VALUE, channels);
    x = vk_mul(b, vk_sub(b, x, vk_view(b, float_operand(b, mean), channels)), scale);
    vk_return(b, affine(b, x, NO_VALUE, bias, channels));
}
VK_RULE(batch_norm_rule, TENSOR, OPTIONAL_TENSOR, OPTIONAL_TENSOR, TENSOR, TENSOR, SKIP, FLOAT);

const struct kernel_entry vk_layer_rules[] = {
    {&product_rule_kernel, "mm bmm"},
    {&addmm_rule_kernel, "addmm"},
    {&linear_rule_kernel, "linear"},
    {&layer_norm_rule_kernel, "native_layer_norm"},
    {&rms_norm_rule_kernel, "rms_norm"},
    {&group_norm_rule_kernel, "native_group_norm"},
    {&batch_norm_rule_kernel, "_native_batch_norm_legit_no_training"},
    {0},
};
