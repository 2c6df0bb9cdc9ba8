#include "passes/ops/op.h"

struct argument *node_argument(const struct node *node, struct span name) {
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (span_equal(node->argument_names[i], name)) {
            return &node->arguments[i];
        }
    }
    return NULL;
}

enum memory_format node_memory_format(const struct node *node) {
    const struct argument *format = node_argument(node, SPAN("memory_format"));
    bool named = format && format->kind == ARGUMENT_MEMORY_FORMAT &&
                 format->integer >= MEMORY_CONTIGUOUS && format->integer < MEMORY_PRESERVE;
    return named ? (enum memory_format)format->integer : 0;
}

static bool switched_on(const struct node *node) {
    if (!node->op->switch_parameter) {
        return true;
    }
    const struct argument *argument = &node->arguments[node->op->switch_parameter - 1];
    bool is_number = argument->kind == ARGUMENT_BOOL || argument->kind == ARGUMENT_INT ||
                     argument->kind == ARGUMENT_FLOAT;
    return !is_number || argument_to_double(argument) != 0;
}

bool node_writes_argument(const struct node *node, uint32_t index) {
    if (!op_has(node->op, OP_WRITES)) {
        return false;
    }
    const struct parameter *parameter = &node->op->schema.parameters[index];
    /* Only a write that the schema hides can be switched off. */
    return parameter->written && node->arguments[index].kind != ARGUMENT_NONE &&
           (parameter->aliased || switched_on(node));
}

bool node_writes(const struct node *node) {
    for (uint32_t i = 0; op_has(node->op, OP_WRITES) && i < node->argument_count; i++) {
        /* PyTorch calls no graph functional that holds such a schema, whatever it is given. */
        const struct parameter *parameter = &node->op->schema.parameters[i];
        if ((parameter->written && parameter->aliased) || node_writes_argument(node, i)) {
            return true;
        }
    }
    return false;
}

bool node_draws(const struct node *node) {
    return op_has(node->op, OP_IS_RANDOM) && switched_on(node);
}

bool node_must_run(const struct node *node) {
    if (op_has(node->op, OP_HAS_EFFECT | OP_IS_CUSTOM) || node_draws(node)) {
        return true;
    }
    FOR_EACH_BODY (body, node) {
        for (uint32_t i = 0; i < body->nodes.count; i++) {
            if (node_must_run(body->nodes.items[i])) {
                return true;
            }
        }
    }
    return false;
}
