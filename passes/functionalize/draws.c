/* Random operators that hand out their numbers in memory order. With that order spelled out as a
 * permute before and after, each number lands where it did, whatever the layout. */
#include "passes/functionalize/functionalizer.h"

/* From this many elements on, PyTorch draws normal numbers in another way if they are
 * contiguous. */
enum {
    NORMAL_BATCH = 16
};

static _Noreturn void refuse_layout(const struct functionalizer *f, const struct node *node) {
    node_fail(f->program, node, ERROR_RANDOM_LAYOUT,
              "PyTorch draws other numbers here for a tensor that is not contiguous, and such a "
              "layout does not survive the rewrite. Draw on a contiguous tensor, and copy the "
              "result where it belongs.");
}

static void draw_permuted(struct functionalizer *f, const struct node *node,
                          const struct tensor_type *layout, const uint8_t *order) {
    struct program *program = f->program;
    struct builder *builder = &f->builder;
    struct node *draw = COPY_ARRAY(program->context, struct node, node, 1);
    FOR_EACH_OPERAND (operand, draw) {
        if (operand->kind == ARGUMENT_TENSOR) {
            require_broadcasts(f, operand->value, layout);
            value_id whole = emit_expand(builder, operand->value, layout->sizes, layout->rank);
            operand->value = emit_permute(builder, whole, order);
        }
    }
    const sym *sizes = program_type(program, node_operand(draw, 0))->sizes;
    draw->results =
        COPY_ARRAY(program->context, struct argument, node->results, node->result_count);
    FOR_EACH_RESULT (result, draw) {
        const struct tensor_type *type = program_type(program, result->value);
        result->value =
            builder_new_tensor(builder, layout_contiguous(program, type, sizes, layout->rank));
    }
    builder_append(builder, draw);
    uint8_t inverse[MAX_RANK];
    order_invert(order, layout->rank, inverse);
    for (uint32_t i = 0; i < node->result_count; i++) {
        if (node->results[i].kind == ARGUMENT_TENSOR) {
            bind_contents(f, node->results[i].value,
                          emit_permute(builder, draw->results[i].value, inverse));
        }
    }
}

bool functionalize_draw(struct functionalizer *f, struct node *node, const struct op *manner) {
    struct sym_table *syms = f->program->syms;
    const struct argument *format = node_argument(node, SPAN("memory_format"));
    if (!op_has(manner, OP_DRAWS_IN_MEMORY_ORDER | OP_DRAWS_BY_LAYOUT) ||
        node->arguments[0].kind != ARGUMENT_TENSOR || node_memory_format(node)) {
        return false;
    }
    const struct tensor_type *layout = tensor_of(f, node_operand(node, 0))->view->layout;
    uint8_t order[MAX_RANK];
    bool in_order = layout_memory_order(syms, layout, order);
    if (!op_has(manner, OP_DRAWS_IN_MEMORY_ORDER)) {
        const struct argument *replaces = node_argument(node, SPAN("replacement"));
        if (!in_order && !(replaces && replaces->integer)) {
            refuse_layout(f, node);
        }
        return false;
    }
    /* `randn_like` fills a new dense tensor, and `normal_` its operand as it is. */
    bool contiguous =
        format ? in_order : layout_has_format(syms, layout, MEMORY_CONTIGUOUS) == ANSWER_YES;
    if (op_has(manner, OP_DRAWS_BY_LAYOUT) && !contiguous &&
        !sym_proves_less(syms, tensor_type_count(syms, layout), NORMAL_BATCH)) {
        refuse_layout(f, node);
    }
    read_operands(f, node);
    node->arguments[0].need = NEED_CONTIGUOUS;
    if (in_order) {
        builder_append(&f->builder, node);
    } else {
        draw_permuted(f, node, layout, order);
    }
    return true;
}
