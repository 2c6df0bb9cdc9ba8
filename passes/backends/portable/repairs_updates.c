/* The kernels that update part of a tensor first copy all of it to their result. In place that is a
 * `memcpy` onto itself, which is free on x86 but not on arm64, where each step of a language model
 * would copy its whole cache. `index_copy` has a kernel that writes only the new rows. */
#include "passes/backends/portable/repairs.h"

enum {
    /* A tensor of this size is copied in the time that the index takes to compute. */
    MOST_BYTES_COPIED = 16384
};

static bool is_large(struct builder *b, value_id x) {
    return may_exceed(b->program, numel_of(b, x), MOST_BYTES_COPIED / dtype_width(dtype_of(b, x)));
}

/* `cache[:, positions] = rows` */
struct tensor_list repair_index_put(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    const struct argument *indexes = &node->arguments[1];
    uint32_t count = 0;
    int64_t dim = 0;
    for (uint32_t i = 0; i < indexes->count; i++) {
        if (indexes->items[i].kind == ARGUMENT_TENSOR) {
            count++;
            dim = i;
        }
    }
    if (count != 1 || node->arguments[3].integer || !is_large(b, x)) {
        return NO_REPAIR;
    }
    value_id index = indexes->items[dim].value;
    value_id rows = node_operand(node, 2);
    if ((dtype_of(b, index) != DTYPE_INT64 && dtype_of(b, index) != DTYPE_INT32) ||
        rank_of(b, rows) >= rank_of(b, x) + rank_of(b, index)) {
        return NO_REPAIR;
    }
    rows = emit_broadcast(b, rows, syms_replace(b, sizes_of(b, x), dim, sizes_of(b, index)));
    rows = emit_view(b, rows, syms_replace(b, sizes_of(b, x), dim, SYMS(numel_of(b, index))));
    index = emit_cast(b, emit_flatten(b, index), DTYPE_INT64);
    value_id from_front =
        emit_where(b, emit_lt(b, index, 0), emit_add(b, index, size_of(b, x, dim)), index);
    return REPAIRED(b, emit(b, "index_copy", x, dim, from_front, rows));
}

/* `cache[:, start:end] = rows` and `cache[:, position] = row`. The positions are the same slice or
 * element of 0, 1, 2, ... The scatter stays if it writes one run of bytes, which needs no copy, or
 * so much that the copy matters little. */
struct tensor_list repair_scatter(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    value_id rows = node_operand(node, 1);
    uint64_t offset;
    if (!node->step || !is_large(b, x) ||
        step_is_one_run(b->program, node->step, type_of(b, x), &offset) ||
        sym_proves_less(b->program->syms, numel_of(b, x), size_mul(b, numel_of(b, rows), 4))) {
        return NO_REPAIR;
    }
    const struct step *step = node->step;
    int64_t dim = step->dim;
    value_id all = emit_arange(b, size_of(b, x, dim), DTYPE_INT64);
    struct step along = *step;
    along.dim = 0;
    bool selects = step->kind == STEP_SELECT;
    along.type = layout_contiguous(b->program, type_of(b, all), &step->type->sizes[dim], !selects);
    value_id positions = emit_flatten(b, emit_step(b, all, &along));
    rows = emit_cast(b, selects ? emit_unsqueeze(b, rows, dim) : rows, dtype_of(b, x));
    return REPAIRED(b, emit(b, "index_copy", x, dim, positions, rows));
}
