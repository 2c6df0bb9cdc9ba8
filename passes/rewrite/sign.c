#include "passes/rewrite/sign.h"

#include <float.h>

#include "passes/rewrite/formula.h"

/* How many calls back we look, so that a question takes constant time. */
enum {
    MAX_DEPTH = 8
};

static bool calls(const struct node *node, enum op_id id) {
    return node && node->op->id == id;
}

static bool adds_epsilon(const struct program *program, const struct node *node) {
    return (calls(node, OP_ADD) || calls(node, OP_ADD_SCALAR)) &&
           program_type(program, node->results->value)->dtype == DTYPE_FLOAT32 &&
           node->arguments[1].kind == ARGUMENT_FLOAT && node->arguments[1].real >= FLT_MIN &&
           argument_is_number(&node->arguments[2], 1);
}

static bool is_square(const struct node *node) {
    return (calls(node, OP_POW_SCALAR) && argument_is_number(&node->arguments[1], 2)) ||
           (calls(node, OP_MUL) && argument_equal(&node->arguments[0], &node->arguments[1]));
}

bool value_is_positive(const struct program *program, value_id value) {
    const struct node *node = program_value(program, value)->producer;
    if (!adds_epsilon(program, node)) {
        return false;
    }
    for (uint32_t depth = 0; depth < MAX_DEPTH; depth++) {
        if (!(adds_epsilon(program, node) || calls(node, OP_MEAN)) ||
            node->arguments->kind != ARGUMENT_TENSOR) {
            break;
        }
        node = program_value(program, node->arguments->value)->producer;
    }
    return is_square(node) &&
           dtype_category(program_type(program, node->results->value)->dtype) == CATEGORY_FLOATING;
}
