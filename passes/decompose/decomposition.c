#include "passes/decompose/decomposition.h"

sym emit_read_size(struct builder *b, value_id size) {
    sym symbol = builder_size_from_data(b);
    struct node *read = builder_node_of(b, builder_op(b, "_local_scalar_dense"), OPERANDS(size));
    value_id result =
        program_add_value(b->program, (struct value){.kind = VALUE_SYM_INT, .scalar = symbol});
    *builder_results(b, read, 1) = argument_value(b->program, result);
    emit_node(b, read);
    return symbol;
}

/* ---- Boxed entries ---- */

static bool is_tensor_operand(const struct node *node, uint32_t index) {
    const struct parameter *parameter = &node->op->schema.parameters[index];
    return parameter->type == TYPE_TENSOR && !parameter->is_list &&
           node->arguments[index].kind != ARGUMENT_NONE;
}

const struct node *widen_operands(struct builder *b, const struct node *node, bool inexact,
                                  enum dtype *dtype) {
    struct promoter promoter = {0};
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (is_tensor_operand(node, i)) {
            promoter_add(&promoter, b->program, &node->arguments[i]);
        }
    }
    *dtype = inexact ? dtype_to_inexact(promoter_result(&promoter)) : promoter_result(&promoter);
    struct context *scratch = b->program->scratch;
    struct node *widened = COPY_ARRAY(scratch, struct node, node, 1);
    widened->arguments =
        COPY_ARRAY(scratch, struct argument, node->arguments, node->argument_count);
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (is_tensor_operand(node, i)) {
            widened->arguments[i] =
                argument_tensor(emit_as_tensor(b, &node->arguments[i], dtype_to_opmath(*dtype)));
        }
    }
    return widened;
}

const struct op *forwarded_op(struct builder *b, const struct node *node) {
    return builder_op(b,
                      ((const struct forwarding_kernel *)node->op->kernels[KEY_DECOMPOSE])->name);
}

void expand_renamed(void *data, const struct program *program, const struct node *node) {
    (void)program;
    struct expansion *expansion = data;
    const struct op *op = forwarded_op(expansion->builder, node);
    uint32_t taken = op->schema.parameter_count;
    expansion->results = emit_boxed(expansion->builder, op, node->arguments,
                                    node->argument_count < taken ? node->argument_count : taken);
    if (node->op->schema.result_count < op->schema.result_count) {
        expansion->results.count = node->op->schema.result_count;
    }
}

/* ---- Unboxed calls ----
 *
 * The kernel runs first, because that tells the type of the result, without which the opset cannot
 * be asked about the call. */

#define KERNEL_OF(b, node, ...)                                                                    \
    ((KERNEL_RETURNING(value_id, builder, __VA_ARGS__))dispatch_find_unboxed(                      \
        (b)->program->context, (node)->op, KEY_DECOMPOSE, KERNEL_SIGNATURE(builder, __VA_ARGS__)))

static value_id whole_or(struct builder *b, struct node *call, uint32_t start, value_id expanded) {
    return emit_whole_if_admitted(b, call, start, TENSORS(expanded)).items[0];
}

value_id emit_matmul(struct builder *b, value_id x, value_id y) {
    struct node *call = builder_node_of(b, builder_op(b, "matmul"), OPERANDS(x, y));
    uint32_t start = b->nodes.count;
    return whole_or(b, call, start, KERNEL_OF(b, call, TENSOR, TENSOR)(b, x, y));
}

value_id emit_linear(struct builder *b, value_id x, value_id weight, value_id bias) {
    struct node *call = builder_node_of(b, builder_op(b, "linear"), OPERANDS(x, weight, bias));
    uint32_t start = b->nodes.count;
    return whole_or(b, call, start,
                    KERNEL_OF(b, call, TENSOR, TENSOR, OPTIONAL_TENSOR)(b, x, weight, bias));
}

static value_id call_along(struct builder *b, const char *name, value_id x, int64_t dim) {
    struct node *call = builder_node_of(b, builder_op(b, name), OPERANDS(x, dim));
    uint32_t start = b->nodes.count;
    return whole_or(b, call, start,
                    KERNEL_OF(b, call, TENSOR, INT, DTYPE)(b, x, dim, DTYPE_UNKNOWN));
}

value_id emit_softmax(struct builder *b, value_id x, int64_t dim) {
    return call_along(b, "softmax.int", x, dim);
}

value_id emit_log_softmax(struct builder *b, value_id x, int64_t dim) {
    return call_along(b, "log_softmax.int", x, dim);
}
