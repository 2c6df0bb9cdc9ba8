#include "passes/fuse/pattern.h"

struct pattern pattern_named(value_id *tensor, struct pattern pattern) {
    pattern.tensor = tensor;
    return pattern;
}

struct pattern pattern_of_tensor(value_id *tensor) {
    return (struct pattern){PATTERN_TENSOR, .tensor = tensor};
}

struct pattern pattern_of_number(double *number) {
    return (struct pattern){PATTERN_NUMBER, .number = number};
}

struct pattern pattern_of_constant(double expected) {
    return (struct pattern){PATTERN_NUMBER, .expected = expected};
}

struct pattern pattern_itself(struct pattern pattern) {
    return pattern;
}

static bool match_argument(struct rewriter *rewriter, const struct argument *argument,
                           const struct pattern *pattern) {
    bool is_tensor = argument->kind == ARGUMENT_TENSOR;
    switch (pattern->kind) {
    case PATTERN_ANYTHING:
        return true;
    case PATTERN_TENSOR:
        *pattern->tensor = is_tensor ? argument->value : NO_VALUE;
        return is_tensor || argument->kind == ARGUMENT_NONE;
    case PATTERN_NUMBER:
        if (pattern->number &&
            (argument->kind == ARGUMENT_INT || argument->kind == ARGUMENT_FLOAT)) {
            *pattern->number = argument_to_double(argument);
            return true;
        }
        return !pattern->number && argument_is_number(argument, pattern->expected);
    default:
        return is_tensor && match_operand(rewriter, argument->value, *pattern);
    }
}

static bool match_arguments(struct rewriter *rewriter, const struct node *node,
                            const struct pattern *call, bool swaps) {
    for (uint32_t i = 0; i < node->argument_count; i++) {
        const struct argument *argument = &node->arguments[swaps && i < 2 ? 1 - i : i];
        if (i < call->count
                ? !match_argument(rewriter, argument, &call->operands[i])
                : !argument_equal(argument, &node->op->schema.parameters[i].default_value)) {
            return false;
        }
    }
    return true;
}

bool match(struct rewriter *rewriter, value_id root, struct pattern pattern) {
    const struct node *node = root ? rewriter_producer(rewriter, root) : NULL;
    if (!node || node->autocast || node_only_result(node) != root) {
        return false;
    }
    if (node->op->id == OP_CLONE) {
        return match_operand(rewriter, node_operand(node, 0), pattern);
    }
    if (pattern.tensor) {
        *pattern.tensor = root;
    }
    return node->op == builder_op(&rewriter->builder, pattern.op) &&
           (match_arguments(rewriter, node, &pattern, false) ||
            (pattern.kind == PATTERN_COMMUTATIVE_CALL &&
             match_arguments(rewriter, node, &pattern, true)));
}

bool match_operand(struct rewriter *rewriter, value_id operand, struct pattern pattern) {
    return rewriter_uses(rewriter, operand) == 1 && match(rewriter, operand, pattern);
}
