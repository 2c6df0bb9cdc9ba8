/* Comparisons, logic and selection. The runtime's own shaders for these read or write bytes, and
 * many phones have no 8-bit storage. So a boolean is a float, 0 or 1, and these are formulas. */
#include <float.h>
#include <math.h>

#include "passes/backends/vulkan/builder.h"

/* Times this, any normal float but zero is at least 2 away from zero. */
#define STEEP 0x1p127

/* ---- Logic ---- */

/* x + factor * y, for floats and booleans alike. */
static vk_id combine(struct vk_builder *b, enum vk_dtype dtype, vk_id x, double factor, vk_id y) {
    vk_id result = vk_new_tensor(b, dtype, vk_broadcast(b, vk_shape(b, x), vk_shape(b, y)));
    return VK_CALL(b, "aten.add.Tensor", VK_BUFFER, x, y, vk_double(b, factor), result);
}

/* The sum must not lie between 0 and 1. */
static vk_id is_sum_positive(struct vk_builder *b, vk_id x, double factor, vk_id y) {
    return vk_clamp(b, combine(b, VK_FLOAT, x, factor, y), 0, 1, VK_BOOL);
}

vk_id vk_not(struct vk_builder *b, vk_id x) {
    return combine(b, VK_BOOL, vk_number(b, 1, VK_FLOAT), -1, x);
}

vk_id vk_and(struct vk_builder *b, vk_id x, vk_id y) {
    vk_id result = vk_new_tensor(b, VK_BOOL, vk_broadcast(b, vk_shape(b, x), vk_shape(b, y)));
    return VK_CALL(b, "aten.mul.Tensor", VK_BUFFER, x, y, result);
}

vk_id vk_or(struct vk_builder *b, vk_id x, vk_id y) {
    return is_sum_positive(b, x, 1, y);
}

/* ---- Comparisons ---- */

static vk_id absolute(struct vk_builder *b, vk_id x) {
    return vk_unary(b, "aten.abs.default", x);
}

/* The subtraction may wrap, but then it does not give zero. */
static vk_id excess(struct vk_builder *b, vk_id x, vk_id least) {
    return absolute(b, vk_cast(b, vk_sub(b, x, least), VK_FLOAT));
}

static vk_id integer_difference(struct vk_builder *b, vk_id x, vk_id y) {
    double first = vk_tensor(b, x)->magnitude;
    double second = vk_tensor(b, y)->magnitude;
    if (second == 0 || first + second <= INT32_MAX) {
        return vk_cast(b, vk_sub(b, x, y), VK_FLOAT);
    }
    vk_id least = vk_binary(b, "aten.minimum.default", x, y);
    vk_id above = excess(b, x, least);
    return vk_sub(b, above, excess(b, y, least));
}

/* Whether it is one known number, whose difference from any other is neither NaN nor subnormal. */
static bool is_moderate_number(struct vk_builder *b, vk_id x) {
    const struct vk_tensor *tensor = vk_tensor(b, x);
    if (!tensor->weight || tensor->is_state || vk_tensor_elements(tensor) != 1) {
        return false;
    }
    float number = *(const float *)constant_elements(vk_tensor(b, tensor->weight)->contents);
    return number == 0 || (isfinite(number) && fabsf(number) >= 0x1p-100F);
}

static vk_id finite_difference(struct vk_builder *b, vk_id x, vk_id y, double scale) {
    x = vk_clamp(b, vk_scale(b, x, scale), -FLT_MAX, FLT_MAX, VK_FLOAT);
    return vk_sub(b, x, vk_clamp(b, vk_scale(b, y, scale), -FLT_MAX, FLT_MAX, VK_FLOAT));
}

/* Equal infinities must give zero, so the operands are clamped. Halving them first tells infinity
 * from the largest float, and magnifying them tells tiny neighbours apart. A clamp may lose NaN;
 * zero times a sigmoid, which is finite for all else, brings it back. */
static vk_id float_difference(struct vk_builder *b, vk_id x, vk_id y) {
    if (is_moderate_number(b, x) || is_moderate_number(b, y)) {
        return vk_sub(b, x, y);
    }
    vk_id sum = finite_difference(b, x, y, 0.5);
    sum = vk_add(b, sum, finite_difference(b, x, y, 0x1p24));
    sum = vk_add_scaled(b, sum, vk_unary(b, "aten.sigmoid.default", x), 0);
    return vk_add_scaled(b, sum, vk_unary(b, "aten.sigmoid.default", y), 0);
}

/* A float that has the sign of x - y, and is zero only if they are equal. */
static vk_id difference(struct vk_builder *b, vk_id x, vk_id y) {
    return vk_tensor(b, x)->dtype == VK_FLOAT ? float_difference(b, x, y)
                                              : integer_difference(b, x, y);
}

vk_id vk_compare(struct vk_builder *b, enum vk_relation relation, vk_id x, vk_id y) {
    bool holds_if_equal = relation != VK_LESS && relation != VK_GREATER;
    bool holds_if_greater = relation == VK_GREATER || relation == VK_AT_LEAST;
    vk_id distance = difference(b, x, y);
    distance = relation == VK_EQUAL ? absolute(b, distance) : distance;
    return is_sum_positive(b, vk_number(b, holds_if_equal, VK_FLOAT),
                           holds_if_greater ? STEEP : -STEEP, distance);
}

/* ---- Selection ---- */

static vk_id as_row(struct vk_builder *b, vk_id x, struct vk_shape shape) {
    return vk_view(b, vk_expand(b, x, shape), VK_SHAPE(1, vk_product(b, shape, 0, shape.rank)));
}

/* A float that is not chosen may be infinite or NaN, so it must not enter any arithmetic. The two
 * operands become rows of one table, and the condition is the index of the row. */
static vk_id choose_floats(struct vk_builder *b, vk_id index, vk_id x, vk_id y) {
    struct vk_shape shape = vk_broadcast(b, vk_shape(b, x), vk_shape(b, y));
    if (vk_product(b, shape, 0, shape.rank) == 1) {
        vk_id rows[] = {vk_view(b, y, VK_SHAPE(1)), vk_view(b, x, VK_SHAPE(1))};
        shape = vk_broadcast(b, shape, vk_shape(b, index));
        return vk_view(b, vk_take(b, vk_cat(b, rows, 2, 0), 0, index), shape);
    }
    shape = vk_broadcast(b, shape, vk_shape(b, index));
    vk_id otherwise = as_row(b, y, shape);
    vk_id table = vk_cat(b, (vk_id[]){otherwise, as_row(b, x, shape)}, 2, 0);
    return vk_view(b, vk_gather(b, table, 0, as_row(b, index, shape)), shape);
}

vk_id vk_where(struct vk_builder *b, vk_id condition, vk_id x, vk_id y) {
    enum vk_dtype dtype = vk_tensor(b, x)->dtype;
    if (dtype == VK_BOOL) {
        vk_id chosen = vk_and(b, condition, x);
        return vk_or(b, chosen, vk_and(b, vk_not(b, condition), y));
    }
    vk_id index = vk_cast(b, condition, VK_INT32);
    if (dtype == VK_FLOAT) {
        return choose_floats(b, index, x, y);
    }
    vk_id chosen = vk_mul(b, index, x);
    return vk_add(b, chosen, vk_mul(b, vk_cast(b, vk_not(b, condition), VK_INT32), y));
}
