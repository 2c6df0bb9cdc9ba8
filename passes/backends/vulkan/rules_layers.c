/* Matrix products and normalization. Their shaders take constant weights in a packing of their own;
 * a weight that is computed goes through an expansion. */
#include <float.h>

#include "passes/backends/vulkan/rules.h"

/* ---- Products ---- */

static void product_rule(struct vk_builder *b, value_id self, value_id other) {
    vk_id x = vk_float_operand(b, self);
    vk_id y = vk_is_constant(b, other) ? vk_weight(b, other, vk_shape_of_value(b, other))
                                       : vk_float_operand(b, other);
    vk_return(b, vk_matrix_product(b, x, y));
}
VK_RULE(product_rule, TENSOR, TENSOR);

static void linear_rule(struct vk_builder *b, value_id self, value_id weight, value_id bias) {
    vk_id x = vk_float_operand(b, self);
    struct vk_shape shape = vk_shape(b, x);
    struct vk_shape matrix = vk_shape_of_value(b, weight);
    struct vk_shape row = VK_SHAPE(matrix.sizes[0]);
    vk_require(b, matrix.rank == 2 && (!bias || vk_same_shape(vk_shape_of_value(b, bias), row)),
               "its shader needs a matrix, and a bias for each output");
    if (shape.rank != 3) {
        uint32_t last = shape.rank - 1;
        shape = VK_SHAPE(vk_product(b, shape, 0, last), shape.sizes[last]);
        x = vk_view(b, x, shape);
    }
    vk_id result = vk_new_tensor(b, VK_FLOAT, vk_splice(b, shape, shape.rank - 1, shape.rank, row));
    vk_id packed = vk_weight(b, weight, matrix);
    vk_return(b, VK_DISPATCH(b, vk_product_groups(b, x, packed), "aten.linear.default", VK_BUFFER,
                             x, packed, vk_weight(b, bias, row), result));
}
VK_RULE(linear_rule, TENSOR, TENSOR, OPTIONAL_TENSOR);

/* ---- Normalization ---- */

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
static void layer_norm_rule(struct vk_builder *b, value_id self, struct sym_list sizes,
                            value_id weight, value_id bias, double epsilon) {
    vk_id x = as_rows(b, vk_float_operand(b, self), sizes.count);
    x = vk_add_scaled(b, x, call_layer_norm(b, x, weight, bias, epsilon).means, -1);
    vk_return(b, call_layer_norm(b, x, weight, bias, epsilon).rows);
}
VK_RULE(layer_norm_rule, TENSOR, SYMS, OPTIONAL_TENSOR, OPTIONAL_TENSOR, FLOAT);

static void rms_norm_rule(struct vk_builder *b, value_id self, struct sym_list sizes,
                          value_id weight, const struct argument *given) {
    vk_id x = as_rows(b, vk_float_operand(b, self), sizes.count);
    double epsilon = given->kind == ARGUMENT_NONE ? FLT_EPSILON : vk_number_of(b, given);
    vk_return(b, VK_DISPATCH(b, norm_groups(b, x), "et_vk.rms_norm.default", VK_BUFFER, x,
                             weight_or(b, weight, row_of(b, x), 1), vk_double(b, epsilon),
                             vk_new_tensor(b, VK_FLOAT, vk_shape(b, x))));
}
VK_RULE(rms_norm_rule, TENSOR, SYMS, OPTIONAL_TENSOR, ANY);

const struct kernel_entry vk_layer_rules[] = {
    {&product_rule_kernel, "mm bmm"},
    {&linear_rule_kernel, "linear"},
    {&layer_norm_rule_kernel, "native_layer_norm"},
    {&rms_norm_rule_kernel, "rms_norm"},
    {0},
};
