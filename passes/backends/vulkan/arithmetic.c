#include "passes/backends/vulkan/arithmetic.h"

#include <math.h>

/* ---- Element by element ---- */

/* These shaders fail on a high rank. */
vk_id vk_map(struct vk_builder *b, const char *name, enum vk_dtype dtype, vk_id x,
             const vk_id *others, uint32_t count) {
    vk_require(b, vk_tensor(b, x)->dtype == VK_FLOAT, "the runtime has it only for floats");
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

vk_id vk_clamp(struct vk_builder *b, vk_id x, double least, double most, enum vk_dtype dtype) {
    vk_id limits[] = {vk_double(b, least), vk_double(b, most)};
    return vk_map(b, "aten.clamp.default", dtype, x, limits, 2);
}

vk_id vk_unary(struct vk_builder *b, const char *name, vk_id x) {
    return vk_map(b, name, VK_FLOAT, x, NULL, 0);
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
    vk_require(b, vk_tensor(b, x)->dtype == VK_FLOAT || fabs(alpha) <= 1 << 24,
               "its factor is too large");
    vk_id factor = vk_double(b, alpha);
    vk_id sum = VK_CALL(b, "aten.add.Tensor", VK_EITHER, x, y, factor, new_arithmetic(b, x, y));
    vk_tensor(b, sum)->magnitude =
        vk_tensor(b, x)->magnitude + fabs(alpha) * vk_tensor(b, y)->magnitude;
    return sum;
}

vk_id vk_mul(struct vk_builder *b, vk_id x, vk_id y) {
    vk_id product = vk_binary(b, "aten.mul.Tensor", x, y);
    vk_tensor(b, product)->magnitude = vk_tensor(b, x)->magnitude * vk_tensor(b, y)->magnitude;
    return product;
}

vk_id vk_scale(struct vk_builder *b, vk_id x, double factor) {
    return factor == 1 ? x : vk_mul(b, x, vk_number(b, factor, vk_tensor(b, x)->dtype));
}

vk_id vk_cast(struct vk_builder *b, vk_id x, enum vk_dtype dtype) {
    if (vk_tensor(b, x)->dtype == dtype) {
        return x;
    }
    vk_require(b, dtype != VK_BOOL, "its operand is not a boolean");
    vk_id result = vk_new_tensor(b, dtype, vk_shape(b, x));
    if (dtype == VK_FLOAT && vk_tensor(b, x)->dtype == VK_BOOL) {
        return VK_CALL(b, "aten.clone.default", VK_BUFFER, x, VK_NONE, result);
    }
    VK_CALL(b, "aten._to_copy.default", VK_BUFFER, x, VK_NONE, VK_NONE, VK_NONE, VK_NONE, VK_NONE,
            VK_NONE, result);
    if (vk_tensor(b, x)->dtype == VK_FLOAT) {
        vk_tensor(b, result)->magnitude = INFINITY;
    }
    return result;
}

/* ---- Along rows ---- */

/* A thread computes a tile of 4 by 4, or packs one of a weight. A group spans at least eight tiles
 * along a long side, but may span only one while it packs a batch. Each matrix has its own groups.
 */
uint64_t vk_product_groups(struct vk_builder *b, vk_id x, vk_id y) {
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
    return VK_DISPATCH(b, vk_product_groups(b, x, y),
                       shape.rank == 2 ? "aten.mm.default" : "aten.bmm.default", VK_BUFFER, x, y,
                       vk_new_tensor(b, VK_FLOAT, shape));
}

vk_id vk_row_index(struct vk_builder *b, const char *name, vk_id x) {
    struct vk_shape shape = vk_shape(b, x);
    vk_require(b, vk_tensor(b, x)->dtype == VK_FLOAT, "the runtime reduces only floats");
    sym length = shape.sizes[shape.rank - 1];
    shape.sizes[shape.rank - 1] = 1;
    vk_id result = vk_new_tensor(b, VK_INT32, shape);
    uint64_t rows = vk_tensor_elements(vk_tensor(b, result));
    vk_id dim = vk_int(b, -1);
    VK_DISPATCH(b, rows, name, VK_BUFFER, x, dim, vk_bool(b, true), result);
    vk_tensor(b, result)->magnitude = vk_bound(b, length);
    return result;
}
