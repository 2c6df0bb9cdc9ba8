/* Comparisons, logic and selection. The runtime's own shaders for these read or write bytes, and
 * many phones have no 8-bit storage. So a boolean is a float, 0 or 1. ATen cannot say that, nor
 * that a valid index fits in 32 bits, so these few formulas are rules and not expansions. */
#include <float.h>
#include <math.h>

#include "passes/backends/vulkan/rules.h"
#include "passes/ops/promotion.h"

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

static vk_id negation(struct vk_builder *b, vk_id x) {
    return combine(b, VK_BOOL, vk_number(b, 1, VK_FLOAT), -1, x);
}

static vk_id conjunction(struct vk_builder *b, vk_id x, vk_id y) {
    vk_id result = vk_new_tensor(b, VK_BOOL, vk_broadcast(b, vk_shape(b, x), vk_shape(b, y)));
    return VK_CALL(b, "aten.mul.Tensor", VK_BUFFER, x, y, result);
}

static vk_id disjunction(struct vk_builder *b, vk_id x, vk_id y) {
    return is_sum_positive(b, x, 1, y);
}

/* ---- Comparisons ---- */

enum comparison {
    LESS,
    AT_MOST,
    EQUAL,
    AT_LEAST,
    GREATER
};

static vk_id subtract(struct vk_builder *b, vk_id x, vk_id y) {
    return vk_add_scaled(b, x, y, -1);
}

static vk_id absolute(struct vk_builder *b, vk_id x) {
    return vk_unary(b, "aten.abs.default", x);
}

/* The subtraction may wrap, but then it does not give zero. */
static vk_id excess(struct vk_builder *b, vk_id x, vk_id least) {
    return absolute(b, vk_cast(b, subtract(b, x, least), VK_FLOAT));
}

static vk_id integer_difference(struct vk_builder *b, vk_id x, vk_id y) {
    double first = vk_tensor(b, x)->magnitude;
    double second = vk_tensor(b, y)->magnitude;
    if (second == 0 || first + second <= INT32_MAX) {
        return vk_cast(b, subtract(b, x, y), VK_FLOAT);
    }
    vk_id least = vk_binary(b, "aten.minimum.default", x, y);
    vk_id above = excess(b, x, least);
    return subtract(b, above, excess(b, y, least));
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
    return subtract(b, x, vk_clamp(b, vk_scale(b, y, scale), -FLT_MAX, FLT_MAX, VK_FLOAT));
}

/* Equal infinities must give zero, so the operands are clamped. Halving them first tells infinity
 * from the largest float, and magnifying them tells tiny neighbours apart. A clamp may lose NaN;
 * zero times a sigmoid, which is finite for all else, brings it back. */
static vk_id float_difference(struct vk_builder *b, vk_id x, vk_id y) {
    if (is_moderate_number(b, x) || is_moderate_number(b, y)) {
        return subtract(b, x, y);
    }
    vk_id sum = finite_difference(b, x, y, 0.5);
    sum = vk_add_scaled(b, sum, finite_difference(b, x, y, 0x1p24), 1);
    sum = vk_add_scaled(b, sum, vk_unary(b, "aten.sigmoid.default", x), 0);
    return vk_add_scaled(b, sum, vk_unary(b, "aten.sigmoid.default", y), 0);
}

/* A float that has the sign of x - y, and is zero only if they are equal. */
static vk_id difference(struct vk_builder *b, vk_id x, vk_id y) {
    return vk_tensor(b, x)->dtype == VK_FLOAT ? float_difference(b, x, y)
                                              : integer_difference(b, x, y);
}

static vk_id compare(struct vk_builder *b, enum comparison relation, vk_id x, vk_id y) {
    bool holds_if_equal = relation != LESS && relation != GREATER;
    bool holds_if_greater = relation == GREATER || relation == AT_LEAST;
    vk_id distance = difference(b, x, y);
    distance = relation == EQUAL ? absolute(b, distance) : distance;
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

static vk_id choose(struct vk_builder *b, vk_id condition, vk_id x, vk_id y) {
    enum vk_dtype dtype = vk_tensor(b, x)->dtype;
    if (dtype == VK_BOOL) {
        vk_id chosen = conjunction(b, condition, x);
        return disjunction(b, chosen, conjunction(b, negation(b, condition), y));
    }
    vk_id index = vk_cast(b, condition, VK_INT32);
    if (dtype == VK_FLOAT) {
        return choose_floats(b, index, x, y);
    }
    vk_id chosen = vk_mul(b, index, x);
    return vk_add_scaled(b, chosen, vk_mul(b, vk_cast(b, negation(b, condition), VK_INT32), y), 1);
}

/* ---- The rules ---- */

static vk_id truth_of(struct vk_builder *b, const struct argument *argument) {
    enum vk_dtype dtype = vk_dtype_of(b, arguments_result_type(b->program, argument, 1));
    vk_id x = vk_argument(b, argument, dtype);
    return dtype == VK_BOOL ? x : negation(b, compare(b, EQUAL, x, vk_number(b, 0, dtype)));
}

static void cast_rule(struct vk_builder *b, const struct argument *self) {
    enum vk_dtype dtype = vk_result_dtype(b);
    vk_return(b, dtype == VK_BOOL ? truth_of(b, self) : vk_argument(b, self, dtype));
}
VK_RULE(cast_rule, ANY);

/* A bitwise operator is a logical one only if it gives booleans. */
static vk_id logical_operand(struct vk_builder *b, const struct argument *argument) {
    vk_require(b, vk_result_dtype(b) == VK_BOOL, "the runtime has it only for booleans");
    return truth_of(b, argument);
}

static void not_rule(struct vk_builder *b, const struct argument *self) {
    vk_return(b, negation(b, logical_operand(b, self)));
}
VK_RULE(not_rule, ANY);

static vk_id compared_operand(struct vk_builder *b, const struct argument *argument) {
    enum vk_dtype dtype = vk_dtype_of(b, arguments_result_type(b->program, b->node->arguments, 2));
    return vk_argument(b, argument, dtype == VK_BOOL ? VK_INT32 : dtype);
}

#define PREDICATE(name, operand, expression)                                                       \
    static void name##_rule(struct vk_builder *b, const struct argument *self,                     \
                            const struct argument *other) {                                        \
        vk_id x = operand(b, self);                                                                \
        vk_id y = operand(b, other);                                                               \
        vk_return(b, expression);                                                                  \
    }                                                                                              \
    VK_RULE(name##_rule, ANY, ANY)

PREDICATE(both, logical_operand, conjunction(b, x, y));
PREDICATE(either, logical_operand, disjunction(b, x, y));
PREDICATE(eq, compared_operand, compare(b, EQUAL, x, y));
PREDICATE(ne, compared_operand, negation(b, compare(b, EQUAL, x, y)));
PREDICATE(lt, compared_operand, compare(b, LESS, x, y));
PREDICATE(le, compared_operand, compare(b, AT_MOST, x, y));
PREDICATE(gt, compared_operand, compare(b, GREATER, x, y));
PREDICATE(ge, compared_operand, compare(b, AT_LEAST, x, y));

static void where_rule(struct vk_builder *b, const struct argument *condition,
                       const struct argument *self, const struct argument *other) {
    vk_id mask = truth_of(b, condition);
    vk_id x = vk_argument(b, self, vk_result_dtype(b));
    vk_return(b, choose(b, mask, x, vk_argument(b, other, vk_result_dtype(b))));
}
VK_RULE(where_rule, ANY, ANY, ANY);

/* The new rows are appended to the old ones. Each position of the result looks for itself among the
 * indexes, and takes the new row that it finds, or else its old one. */
static void index_copy_rule(struct vk_builder *b, value_id self, int64_t along, value_id index,
                            value_id source) {
    vk_id whole = vk_operand(b, self);
    vk_id rows = vk_operand(b, source);
    vk_id indexes = vk_indexes(b, index);
    struct vk_shape shape = vk_shape(b, whole);
    uint32_t dim = vk_dim(b, along, shape.rank);
    vk_require(b, vk_shape(b, rows).rank == shape.rank && vk_shape(b, indexes).rank == 1,
               "its ranks do not agree");
    vk_id positions = vk_arange(b, shape.sizes[dim], VK_INT32);
    vk_id row = vk_size_as_tensor(b, shape.sizes[dim], VK_INT32);
    vk_id is_named;
    if (vk_shape(b, indexes).sizes[0] == 1) {
        is_named = compare(b, EQUAL, positions, indexes);
    } else {
        vk_id column = vk_view(b, positions, VK_SHAPE(shape.sizes[dim], 1));
        vk_id matches = compare(b, EQUAL, column, indexes);
        vk_id which = vk_row_index(b, "aten.argmax.default", vk_cast(b, matches, VK_FLOAT));
        is_named = vk_view(b, vk_gather(b, matches, 1, which), VK_SHAPE(shape.sizes[dim]));
        row = vk_add_scaled(b, row, vk_view(b, which, VK_SHAPE(shape.sizes[dim])), 1);
    }
    vk_id joined = vk_cat(b, (vk_id[]){whole, rows}, 2, dim);
    vk_return(b, vk_take(b, joined, dim, choose(b, is_named, row, positions)));
}
VK_RULE(index_copy_rule, TENSOR, INT, TENSOR, TENSOR);

const struct kernel_entry vk_logic_rules[] = {
    {&cast_rule_kernel, "clone detach lift_fresh_copy _to_copy"},
    {&not_rule_kernel, "logical_not bitwise_not"},
    {&both_rule_kernel, "logical_and bitwise_and.Tensor"},
    {&either_rule_kernel, "logical_or bitwise_or.Tensor"},
    {&eq_rule_kernel, "eq.Tensor eq.Scalar"},
    {&ne_rule_kernel, "ne.Tensor ne.Scalar"},
    {&lt_rule_kernel, "lt.Tensor lt.Scalar"},
    {&le_rule_kernel, "le.Tensor le.Scalar"},
    {&gt_rule_kernel, "gt.Tensor gt.Scalar"},
    {&ge_rule_kernel, "ge.Tensor ge.Scalar"},
    {&where_rule_kernel, "where.self"},
    {&index_copy_rule_kernel, "index_copy"},
    {0},
};
