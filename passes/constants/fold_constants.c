/* fold-constants: a node whose operands are constants becomes a constant itself.
 *
 * That must not make the file much larger. So each weight has an allowance of twice its bytes, a
 * value shares its allowance among its users, and a result must fit in what its operands give it.
 */
#include "passes/constants/constant.h"
#include "passes/constants/fold.h"
#include "passes/rewrite/formula.h"
#include "passes/rewrite/rewriter.h"

/* For masks, rotary tables and the like, which come from no weight. */
enum {
    FREE_ALLOWANCE = 256 << 10,
    FREE_ALLOWANCE_IN_ALL = 8 << 20, /* of one method */
};

typedef SIDE_ARRAY(uint64_t) allowance_table;

static enum dtype cast_from(const struct program *program, const struct node *node) {
    return node->op->id == OP_TO_COPY ? program_type(program, node_operand(node, 0))->dtype
                                      : DTYPE_UNKNOWN;
}

/* No delegate computes in bfloat16, so a weight is widened even if it is tied to an embedding. */
static uint64_t share_of(struct rewriter *rewriter, value_id operand, const struct node *user) {
    uint64_t allowance =
        *SIDE_ARRAY_AT(rewriter->program->scratch, (allowance_table *)rewriter->state, operand);
    uint32_t uses = rewriter_uses(rewriter, operand);
    allowance = allowance ? allowance
                          : 2 * constant_bytes(program_value(rewriter->program, operand)->constant);
    return uses && cast_from(rewriter->program, user) != DTYPE_BFLOAT16 ? allowance / uses
                                                                        : allowance;
}

static bool is_plain(const struct tensor_type *type) {
    for (uint32_t d = 0; d < type->rank; d++) {
        if (!sym_is_constant(type->sizes[d])) {
            return false;
        }
    }
    return type->layout == LAYOUT_STRIDED && tensor_type_is_countable(type);
}

/* Quantized weights stay small in the file, however little each would grow. */
static bool widens_bytes(const struct program *program, const struct node *node) {
    return (cast_from(program, node) == DTYPE_INT8 || cast_from(program, node) == DTYPE_UINT8) &&
           dtype_width(program_type(program, node->results->value)->dtype) > 2;
}

static const struct constant *folded(struct pass_run *run, const struct node *node) {
    const struct program *program = run->program;
    if (node_is_step(node) || node->op->id == OP_CLONE) {
        const struct constant *operand = program_value(program, node_operand(node, 0))->constant;
        return node->step ? constant_view(operand, node->step) : operand;
    }
    return constant_of_node(program, node, &run->folding.computed);
}

/* Models multiply by a scale that is often just 1. */
static bool multiplies_by_one(struct rewriter *rewriter, const struct node *node) {
    return node->op == builder_op(&rewriter->builder, "mul.Tensor") &&
           node->arguments[0].kind == ARGUMENT_TENSOR &&
           argument_is_number(&node->arguments[1], 1) &&
           rewriter_type(rewriter, node_operand(node, 0))->dtype ==
               rewriter_type(rewriter, node->results->value)->dtype;
}

static bool fold_node(struct rewriter *rewriter, struct node *node) {
    struct program *program = rewriter->program;
    if (multiplies_by_one(rewriter, node)) {
        return rewriter_replace(rewriter, node, node_operand(node, 0), "identities",
                                "a product with 1 is its operand");
    }
    value_id result = node_only_result(node);
    if (!result || node->results->kind != ARGUMENT_TENSOR || node_must_run(node) ||
        node->autocast || !is_plain(rewriter_type(rewriter, result))) {
        return false;
    }
    uint64_t allowance = 0;
    FOR_EACH_OPERAND (operand, node) {
        if (!program_value(program, operand->value)->constant) {
            return false;
        }
        allowance += share_of(rewriter, operand->value, node);
    }
    const struct tensor_type *type = rewriter_type(rewriter, result);
    uint64_t bytes = (uint64_t)(tensor_type_count(program->syms, type) * dtype_width(type->dtype));
    uint64_t growth = bytes > allowance ? bytes - allowance : 0;
    if (widens_bytes(program, node) ||
        (growth && (bytes > FREE_ALLOWANCE ||
                    rewriter->run->folding.grown + growth > FREE_ALLOWANCE_IN_ALL))) {
        pass_remark(rewriter->run, REMARK_MISSED, "grows", node,
                    "it is computed on each call, since storing it would make the file larger");
        return false;
    }
    const struct constant *constant = folded(rewriter->run, node);
    if (!constant || !tensor_type_same_sizes(constant->layout, type) ||
        constant->layout->dtype != type->dtype) {
        return false;
    }
    rewriter->run->folding.grown += growth;
    *SIDE_ARRAY_AT(program->scratch, (allowance_table *)rewriter->state, result) = allowance;
    program_value(program, result)->constant = constant;
    program_value(program, result)->producer = NULL;
    pass_count(rewriter->run, "folded");
    return true;
}

void fold_constants(struct pass_run *run) {
    allowance_table allowances = {0};
    rewrite_program(
        run, (struct rewrite_rules){.visit = fold_node, .state = &allowances, .counts_uses = true});
}
