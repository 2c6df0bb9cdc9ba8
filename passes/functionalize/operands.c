/* Operands of one node that share storage, and whether a write to one shows in another. */
#include <stdlib.h>

#include "passes/functionalize/functionalizer.h"
#include "passes/rewrite/assertions.h"

void count_occurrences(struct functionalizer *f, const struct node *node) {
    FOR_EACH_OPERAND (operand, node) {
        if (operand->kind == ARGUMENT_TENSOR) {
            tensor_of(f, operand->value)->view->set->occurrences = 0;
        }
    }
    FOR_EACH_OPERAND (operand, node) {
        if (operand->kind == ARGUMENT_TENSOR) {
            tensor_of(f, operand->value)->view->set->occurrences++;
        }
    }
}

struct operand_range {
    value_id storage;
    struct byte_range bytes;
};

static int compare_ranges(const void *left, const void *right) {
    const struct operand_range *a = left;
    const struct operand_range *b = right;
    if (a->storage != b->storage) {
        return a->storage < b->storage ? -1 : 1;
    }
    return (a->bytes.start > b->bytes.start) - (a->bytes.start < b->bytes.start);
}

static bool ranges_lie_apart(struct functionalizer *f, const struct node *node, bool in_rows) {
    struct sym_table *syms = f->program->syms;
    VECTOR(struct operand_range) ranges = {0};
    FOR_EACH_OPERAND (operand, node) {
        const struct view *view =
            operand->kind == ARGUMENT_TENSOR ? tensor_of(f, operand->value)->view : NULL;
        if (view && view->set->occurrences > 1 && !layout_is_empty(view->layout)) {
            struct operand_range range = {.storage = view->set->storage};
            if (in_rows ? !region_range_in_row(syms, view->layout, view->set->base->layout,
                                               &range.bytes)
                        : !region_fixed_range(syms, view->layout, &range.bytes)) {
                return false;
            }
            VECTOR_PUSH(f->program->scratch, &ranges, range);
        }
    }
    VECTOR_SORT(&ranges, compare_ranges);
    for (uint32_t i = 1; i < ranges.count; i++) {
        const struct operand_range *before = &ranges.items[i - 1];
        if (before->storage == ranges.items[i].storage &&
            before->bytes.end > ranges.items[i].bytes.start) {
            return false;
        }
    }
    return true;
}

bool operands_lie_apart(struct functionalizer *f, const struct node *node) {
    count_occurrences(f, node);
    return ranges_lie_apart(f, node, false) || ranges_lie_apart(f, node, true);
}

static enum read_order read_order_of(const struct node *node) {
    const struct op *op = node->op->functional_variant ? node->op->functional_variant : node->op;
    if (op->id == OP_COPY) {
        return READS_TO_COPY;
    }
    return op_is_foreach(op) || op_has(op, OP_IS_POINTWISE) || op_has(node->op, OP_IS_POINTWISE)
               ? READS_POINTWISE
               : READS_IN_ANY_ORDER;
}

/* Where the answer depends on sizes or on data, an assertion gives it when the program runs. */
static void require_read_before_write(struct functionalizer *f, const struct node *node,
                                      value_id operand, const struct tensor_type *written) {
    struct sym_table *syms = f->program->syms;
    const struct tensor_type *layout = tensor_of(f, operand)->view->layout;
    bool is_custom = op_has(node->op, OP_IS_CUSTOM);
    enum read_order order = is_custom ? READS_IN_ANY_ORDER : read_order_of(node);
    sym margin = region_safety_margin(syms, layout, written, order);
    if (sym_proves_at_most(syms, 0, margin)) {
        return;
    }
    int64_t example = 0;
    bool is_safe_in_example = !sym_hint(syms, margin, &example) || example >= 0;
    if (is_safe_in_example && !sym_proves_less(syms, margin, 0) &&
        builder_can_compute(&f->builder, margin)) {
        emit_size_assertion(&f->builder, 0, RELATION_AT_MOST, margin,
                            ASSUMED_BY_US
                            ": otherwise an operand is overwritten before it is read");
        return;
    }
    enum answer depends = region_read_after_write(f->program, layout, written, order);
    if (depends != ANSWER_NO) {
        node_fail(f->program, node, ERROR_OVERLAPPING_WRITE,
                  "This %s %.*s while it overwrites it, so the result depends on the "
                  "kernel's order. Pass a clone of that operand.",
                  depends == ANSWER_YES ? "reads" : "may read",
                  SPAN_ARGS(program_value(f->program, operand)->name));
    }
}

void require_order_independent(struct functionalizer *f, const struct node *node,
                               const struct argument *destination) {
    const struct view *written = tensor_of(f, destination->value)->view;
    bool is_custom = op_has(node->op, OP_IS_CUSTOM);
    FOR_EACH_OPERAND (operand, node) {
        context_poll(f->program->context);
        const struct tensor_object *tensor = binding_of(f, operand->value)->tensor;
        if (operand == destination || !tensor || tensor->view->set != written->set ||
            (is_custom && custom_writes_together(f, node, operand, destination))) {
            continue;
        }
        /* ATen's kernels allow an operand to be the destination itself; a custom one would see
         * its own writes. */
        const struct tensor_type *layout = tensor->view->layout;
        if ((!is_custom && region_equal(layout, written->layout)) ||
            region_disjoint(f->program->syms, layout, written->layout)) {
            continue;
        }
        require_read_before_write(f, node, operand->value, written->layout);
    }
}
