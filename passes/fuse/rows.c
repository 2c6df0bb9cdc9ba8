/* Where only some rows of a linear layer's result are used, as only the logits of the last token
 * are, only those are computed. */
#include "passes/fuse/fusion.h"

enum {
    LONGEST_CHAIN = 8
};

bool node_takes_rows(struct builder *b, const struct node *node) {
    if (!node->argument_count || node->arguments->kind != ARGUMENT_TENSOR) {
        return false;
    }
    value_id x = node_operand(node, 0);
    int64_t last = rank_of(b, x) - 1;
    if (node_is_step(node)) {
        enum step_kind kind = node->step->kind;
        return kind == STEP_RESHAPE
                   ? size_of(b, node->results->value, -1) == size_of(b, x, -1)
                   : (kind == STEP_SLICE || kind == STEP_SELECT) && node->step->dim < last;
    }
    if (node->op == builder_op(b, "index.Tensor") && node->arguments[1].kind == ARGUMENT_LIST) {
        FOR_EACH_LEAF (index, &node->arguments[1], 1) {
            last =
                dtype_of(b, index->value) == DTYPE_INT64 || dtype_of(b, index->value) == DTYPE_INT32
                    ? last
                    : -1;
        }
        return node->arguments[1].count <= last;
    }
    return node->op->id == OP_INDEX_SELECT && dim_of(b, x, unbox_int(b->program, node, 1)) < last;
}

value_id emit_same_rows(struct builder *b, const struct node *node, value_id x) {
    if (!node->step) {
        struct argument arguments[MAX_PARAMETERS] = {argument_tensor(x)};
        memcpy(arguments + 1, node->arguments + 1, (node->argument_count - 1) * sizeof *arguments);
        return emit_boxed(b, node->op, arguments, node->argument_count).items[0];
    }
    struct sym_list sizes =
        syms_replace(b, sizes_of(b, node->results->value), -1, SYMS(size_of(b, x, -1)));
    struct step step = *node->step;
    step.type = layout_contiguous(b->program, type_of(b, x), sizes.items, sizes.count);
    step.split = NULL;
    return emit_step(b, x, &step);
}

/* Whether each row of its result depends on that row of its first operand, and else only on what
 * all rows share.
 */
static bool maps_rows(struct builder *b, const struct node *node, bool is_layer) {
    FOR_EACH_LEAF (other, node->arguments + 1, node->argument_count - 1) {
        if (other->kind != ARGUMENT_TENSOR ||
            rank_of(b, other->value) > 1 + (is_layer && other == &node->arguments[1])) {
            return false;
        }
    }
    return node->arguments->kind == ARGUMENT_TENSOR && node_can_be_skipped(node) &&
           !type_of(b, node_operand(node, 0))->quantization &&
           !type_of(b, node->results->value)->quantization &&
           syms_equal(syms_slice(sizes_of(b, node_operand(node, 0)), 0, -1),
                      syms_slice(sizes_of(b, node->results->value), 0, -1));
}

/* The rows that `part` takes of `x`, if that is a linear layer and then elementwise operators. */
static value_id rows_of_layer(struct rewriter *rewriter, const struct node *part, value_id x,
                              uint32_t depth) {
    struct builder *b = &rewriter->builder;
    const struct node *node = rewriter_producer(rewriter, x);
    if (!node || rewriter_uses(rewriter, x) != 1 || depth == LONGEST_CHAIN ||
        !node_only_result(node)) {
        return NO_VALUE;
    }
    bool is_layer = node->op == builder_op(b, "linear") ||
                    node->op == builder_op(b, "dealias::quantized_linear");
    if (!(is_layer || op_has(node->op, OP_IS_POINTWISE) || node->op->id == OP_TO_COPY) ||
        !maps_rows(b, node, is_layer)) {
        return NO_VALUE;
    }
    value_id rows = is_layer ? emit_same_rows(b, part, node_operand(node, 0))
                             : rows_of_layer(rewriter, part, node_operand(node, 0), depth + 1);
    if (!rows) {
        return NO_VALUE;
    }
    struct sym_list sizes = syms_replace(b, sizes_of(b, rows), -1, SYMS(size_of(b, x, -1)));
    b->origin = node;
    struct node *call =
        builder_call(b, node->op, node->arguments, node->argument_count,
                     layout_contiguous(b->program, type_of(b, x), sizes.items, sizes.count));
    call->arguments->value = rows;
    return emit_built(b, call);
}

/* A delegate may not take a layer whose number of rows depends on data. */
value_id fuse_used_rows(struct rewriter *rewriter, const struct node *node) {
    int64_t example;
    return node_takes_rows(&rewriter->builder, node) &&
                   sym_hint(rewriter->program->syms, step_length(node->step), &example)
               ? rows_of_layer(rewriter, node, node_operand(node, 0), 0)
               : NO_VALUE;
}
