/* Reductions and softmax. On a buffer the runtime reduces only rows of floats, and clamps the
 * result to the range of float16, even in float32. So only its `argmax` and `argmin` are used: an
 * extreme is gathered at its index, and a sum is a product with ones. */
#include <float.h>

#include "passes/backends/vulkan/rules.h"

enum {
    LONGEST_SUM = 1 << 16
};

/* ---- Rows ---- */

static vk_id row_argmax(struct vk_builder *b, vk_id x) {
    return vk_row_index(b, "aten.argmax.default", x);
}

static vk_id row_argmin(struct vk_builder *b, vk_id x) {
    return vk_row_index(b, "aten.argmin.default", x);
}

static vk_id row_max(struct vk_builder *b, vk_id x) {
    return vk_gather(b, x, vk_shape(b, x).rank - 1, row_argmax(b, x));
}

static vk_id row_min(struct vk_builder *b, vk_id x) {
    return vk_gather(b, x, vk_shape(b, x).rank - 1, row_argmin(b, x));
}

static vk_id row_sum(struct vk_builder *b, vk_id x) {
    struct vk_shape shape = vk_shape(b, x);
    uint32_t last = shape.rank - 1;
    vk_require(b, vk_bound(b, shape.sizes[last]) <= LONGEST_SUM,
               "its rows are too long for one thread of the device to add up");
    x = vk_view(b, x, VK_SHAPE(vk_product(b, shape, 0, last), shape.sizes[last]));
    x = vk_matrix_product(b, x,
                          vk_expand(b, vk_number(b, 1, VK_FLOAT), VK_SHAPE(shape.sizes[last], 1)));
    shape.sizes[last] = 1;
    return vk_view(b, x, shape);
}

/* A bit for each dimension in a list or a number. NULL, None or an empty list stands for all. */
static uint32_t dims_of(struct vk_builder *b, const struct argument *dims, uint32_t rank) {
    bool is_list = dims && dims->kind == ARGUMENT_LIST;
    uint32_t count = is_list ? dims->count : dims && dims->kind != ARGUMENT_NONE;
    uint32_t mask = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct argument *dim = is_list ? &dims->items[i] : dims;
        vk_require(b, dim->kind == ARGUMENT_INT, "a dimension is not a constant");
        mask |= 1U << vk_dim(b, dim->integer, rank);
    }
    return mask ? mask : (1U << rank) - 1;
}

/* Makes the reduced dimensions the last one. */
static vk_id as_rows(struct vk_builder *b, vk_id x) {
    uint32_t rank = vk_shape(b, x).rank;
    uint32_t mask = dims_of(b, node_argument(b->node, SPAN("dim")), rank);
    uint32_t kept = rank - (uint32_t)__builtin_popcount(mask);
    uint32_t next[2] = {0, kept};
    int64_t order[VK_MAX_RANK] = {0};
    for (uint32_t d = 0; d < rank; d++) {
        order[next[mask >> d & 1]++] = d;
    }
    x = vk_permute(b, x, order);
    struct vk_shape shape = vk_shape(b, x);
    return vk_view(b, x,
                   vk_splice(b, shape, kept, rank, VK_SHAPE(vk_product(b, shape, kept, rank))));
}

/* ---- The rules ---- */

#define REDUCTION(name, of_rows)                                                                   \
    static void name##_rule(struct vk_builder *b, value_id self) {                                 \
        vk_require(b, vk_type(b, self)->dtype == DTYPE_FLOAT32,                                    \
                   "the runtime reduces only floats");                                             \
        vk_return(b, of_rows(b, as_rows(b, vk_operand(b, self))));                                 \
    }                                                                                              \
    VK_RULE(name##_rule, TENSOR)

REDUCTION(amax, row_max);
REDUCTION(amin, row_min);
REDUCTION(argmax, row_argmax);
REDUCTION(argmin, row_argmin);

static vk_id float_operand(struct vk_builder *b, const struct argument *self) {
    vk_require(b, vk_result_dtype(b) == VK_FLOAT, "the runtime reduces only floats");
    return vk_argument(b, self, VK_FLOAT);
}

static void sum_rule(struct vk_builder *b, const struct argument *self) {
    vk_return(b, row_sum(b, as_rows(b, float_operand(b, self))));
}
VK_RULE(sum_rule, ANY);

static void any_rule(struct vk_builder *b, value_id self) {
    const struct argument *dims = node_argument(b->node, SPAN("dim"));
    vk_require(b, !dims || dims->kind != ARGUMENT_LIST || dims->count, "it names no dimension");
    vk_require(b, vk_type(b, self)->dtype == DTYPE_BOOL, "its operand is not a boolean");
    vk_id rows = as_rows(b, vk_operand(b, self));
    vk_id first = row_argmax(b, vk_cast(b, rows, VK_FLOAT));
    vk_return(b, vk_gather(b, rows, vk_shape(b, rows).rank - 1, first));
}
VK_RULE(any_rule, TENSOR);

/* The shader's search for the maximum starts just above the least float, so a row that is masked by
 * that would give zeros. This raises the lowest floats by a few units in the last place. Minus
 * infinity stays, and so does whatever is above -2^127. */
static vk_id lift_least_floats(struct vk_builder *b, vk_id x) {
    vk_id lowest = vk_clamp(b, x, -FLT_MAX, -0x1p127, VK_FLOAT);
    vk_id depth = vk_add_scaled(b, lowest, vk_number(b, 0x1p127, VK_FLOAT), 1);
    return vk_add_scaled(b, x, depth, -0x1p-20);
}

/* A group for each row. The axes are the last dimension, the one before it, and all others. */
static uint64_t softmax_groups(struct vk_builder *b, struct vk_shape shape, uint32_t dim) {
    shape.sizes[dim] = 1;
    shape = vk_splice(b, shape, 0, 0, vk_ones(VK_PLAIN_RANK - shape.rank));
    return vk_larger((uint64_t)vk_bound(b, shape.sizes[0]) * vk_bound(b, shape.sizes[1]),
                     vk_larger(vk_bound(b, shape.sizes[2]), vk_bound(b, shape.sizes[3])));
}

/* The shader writes zero for whatever is not finite, as `_safe_softmax` does for a masked row. It
 * reduces one of the last two dimensions, or the channels of a single image. */
static void softmax_rule(struct vk_builder *b, const struct argument *self, int64_t along) {
    vk_id x = lift_least_floats(b, float_operand(b, self));
    struct vk_shape shape = vk_shape(b, x);
    uint32_t dim = vk_dim(b, along, shape.rank);
    bool is_channels = dim + 3 == shape.rank && vk_product(b, shape, 0, dim) == 1;
    if (shape.rank > VK_PLAIN_RANK || (dim + 2 < shape.rank && !is_channels)) {
        shape = vk_around(b, shape, dim);
        x = vk_view(b, x, shape);
        dim = 1;
    }
    vk_id result = vk_new_tensor(b, VK_FLOAT, shape);
    vk_id reduced = vk_int(b, dim);
    vk_return(b, VK_DISPATCH(b, softmax_groups(b, shape, dim), "aten._softmax.default", VK_BUFFER,
                             x, reduced, vk_bool(b, false), result));
}
VK_RULE(softmax_rule, ANY, INT);

const struct kernel_entry vk_reduce_rules[] = {
    {&amax_rule_kernel, "amax max max.dim"},
    {&amin_rule_kernel, "amin min min.dim"},
    {&argmax_rule_kernel, "argmax"},
    {&argmin_rule_kernel, "argmin"},
    {&sum_rule_kernel, "sum.dim_IntList"},
    {&any_rule_kernel, "any any.dim any.dims"},
    {&softmax_rule_kernel, "_softmax _safe_softmax"},
    {0},
};
