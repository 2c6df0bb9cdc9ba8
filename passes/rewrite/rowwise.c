#include "passes/rewrite/rowwise.h"

#include "passes/rewrite/emit.h"

struct rowwise_operators rowwise_operators(struct builder *builder) {
    static const char *const names[ROWWISE_OPERATORS] = {
        "layer_norm", "native_layer_norm", "rms_norm", "_softmax", "_log_softmax",
        "mean.dim",   "sum.dim_IntList",   "amax",     "any.dim",
    };
    struct rowwise_operators operators;
    for (uint32_t i = 0; i < ROWWISE_OPERATORS; i++) {
        operators.ops[i] = builder_op(builder, names[i]);
    }
    return operators;
}

bool same_rows(const struct tensor_type *a, const struct tensor_type *b) {
    return a->rank == b->rank && a->rank > 1 &&
           memcmp(a->sizes, b->sizes, (a->rank - 1) * sizeof *a->sizes) == 0;
}

static bool is_one_row(const struct tensor_type *type) {
    for (uint32_t d = 0; d + 1 < type->rank; d++) {
        if (type->sizes[d] != 1) {
            return false;
        }
    }
    return true;
}

/* A layer norm has no `dim`, and lists the sizes that it works on in the same place. */
static bool works_on_last_dimension(const struct node *node, uint32_t rank) {
    const struct argument *dim = &node->arguments[1];
    if (dim->kind == ARGUMENT_LIST && dim->count == 1) {
        dim = dim->items;
    }
    if (!node_argument(node, SPAN("dim"))) {
        return dim != &node->arguments[1];
    }
    return dim->kind == ARGUMENT_INT && (dim->integer == -1 || dim->integer == rank - 1);
}

static bool is_listed(const struct rowwise_operators *operators, const struct op *op) {
    for (uint32_t i = 0; i < ROWWISE_OPERATORS; i++) {
        if (operators->ops[i] == op) {
            return true;
        }
    }
    return false;
}

bool node_is_rowwise(const struct program *program, const struct rowwise_operators *operators,
                     const struct node *node) {
    bool copies = node->op->id == OP_TO_COPY || node->op->id == OP_CLONE;
    bool is_pointwise = copies ? node_memory_format(node) <= MEMORY_CONTIGUOUS
                               : op_has(node->op, OP_IS_POINTWISE) && !node_must_run(node);
    if ((!is_pointwise && !is_listed(operators, node->op)) || !node->result_count ||
        node->results[0].kind != ARGUMENT_TENSOR || (is_pointwise && node->result_count > 1)) {
        return false;
    }
    const struct tensor_type *result = program_type(program, node->results[0].value);
    if (result->layout != LAYOUT_STRIDED ||
        (!is_pointwise && !works_on_last_dimension(node, result->rank))) {
        return false;
    }
    bool has_rows = false;
    FOR_EACH_OPERAND (operand, node) {
        if (operand->kind != ARGUMENT_TENSOR) {
            continue;
        }
        const struct tensor_type *type = program_type(program, operand->value);
        has_rows |= same_rows(type, result);
        if (type->layout != LAYOUT_STRIDED || operand->need >= NEED_CHANNELS_LAST ||
            !(same_rows(type, result) || is_one_row(type))) {
            return false;
        }
    }
    return has_rows;
}

void rowwise_count_from_end(const struct program *program, struct node *node) {
    struct argument *dim = node_argument(node, SPAN("dim"));
    if (dim) {
        *dim = argument_copy(program->context, dim);
        (dim->kind == ARGUMENT_LIST ? dim->items : dim)->integer = -1;
    }
}
