/* Kernels that look for the largest or the least element. On a tensor with no elements several
 * abort, or give an infinity where PyTorch raises an error. Those that are told one dimension do
 * neither. */
#include <math.h>

#include "passes/backends/portable/repairs.h"

static value_id extreme_along(struct builder *b, value_id x, sym dim, bool is_max) {
    return is_max ? emit(b, "max.dim", x, dim, true) : emit(b, "min.dim", x, dim, true);
}

struct tensor_list repair_amax(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    if (!may_be_empty(b, x)) {
        return NO_REPAIR;
    }
    struct sym_list dims = reduced_dims(b, node, 1);
    for (uint32_t i = dims.count; i-- > 0;) {
        x = extreme_along(b, x, dims.items[i], node->op == builder_op(b, "amax"));
    }
    return REPAIRED(b, emit_view(b, x, sizes_of(b, node->results->value)));
}

struct tensor_list repair_extreme_of_all(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    if (!may_be_empty(b, x)) {
        return NO_REPAIR;
    }
    value_id extreme = extreme_along(b, emit_flatten(b, x), 0, node->op == builder_op(b, "max"));
    return REPAIRED(b, emit_view(b, extreme, NO_SYMS));
}

struct tensor_list repair_argmax(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    if (node->arguments[1].kind != ARGUMENT_NONE || !may_be_empty(b, x)) {
        return NO_REPAIR;
    }
    value_id index = emit_operands(b, node->op, OPERANDS(emit_flatten(b, x), 0)).items[0];
    return REPAIRED(b, emit_view(b, index, sizes_of(b, node->results->value)));
}

/* The kernel passes over a NaN unless that comes first in its window, and PyTorch gives the last
 * NaN. A second pool finds that one, among marks that are 2 + its position for a NaN and 1 for a
 * number. It gives 0 for a dilated window that meets only padding, whose maximum is -inf. */
struct tensor_list repair_max_pool(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    struct sym_list plane = syms_slice(sizes_of(b, x), -2, TO_END);
    assert_not_empty(b, plane);
    if (!dtype_is_inexact(dtype_of(b, x))) {
        return NO_REPAIR;
    }
    value_id positions = emit_view(b, emit_arange(b, syms_product(b, plane), DTYPE_INT32), plane);
    value_id marks = emit_where(b, emit(b, "isnan", x), emit_add(b, positions, 2), 1);
    value_id found = emit_again_on(b, node, marks).items[0];
    value_id has_nan = emit_gt(b, found, 1);
    struct tensor_list pooled = emit_again_on(b, node, x);
    value_id values = emit(b, "masked_fill.Scalar", pooled.items[0], has_nan, (double)NAN);
    struct sym_list dilation = unbox_syms(b->program, node, 4);
    if (syms_product(b, dilation) != 1) {
        values = emit(b, "masked_fill.Scalar", values, emit_eq(b, found, 0), (double)-INFINITY);
    }
    return REPAIRED(b, values, emit_where(b, has_nan, emit_sub(b, found, 2), pooled.items[1]));
}
