#include "passes/backends/xnnpack/prepare.h"

#include "passes/backends/xnnpack/quantized.h"
#include "passes/rewrite/rewriter.h"

/* ---- Linear layers, as Core ATen spells them ---- */

/* `fuse_quantization` looks for quantized weights only in `linear`. */
static value_id quantized_linear(struct builder *b, const struct node *node, bool has_bias) {
    value_id weight = step_operand(b, node_operand(node, has_bias + 1), STEP_PERMUTE);
    if (!weight || !is_quantizer_call(program_value(b->program, weight)->producer) ||
        rank_of(b, weight) != 2 ||
        !value_step(b->program, node_operand(node, has_bias + 1), STEP_PERMUTE)->order[0] ||
        (has_bias &&
         !(rank_of(b, node_operand(node, 0)) == 1 && argument_is_number(&node->arguments[3], 1) &&
           argument_is_number(&node->arguments[4], 1)))) {
        return NO_VALUE;
    }
    return emit_typed(b, type_of(b, node->results->value), "linear", node_operand(node, has_bias),
                      weight, has_bias ? node_operand(node, 0) : (value_id)NO_VALUE);
}

/* ---- The pass. Each of these gives the first result of its node, or NO_VALUE. ---- */

static value_id restated(struct builder *b, const struct node *node) {
    if (node->op == builder_op(b, "mm") || node->op == builder_op(b, "addmm")) {
        return quantized_linear(b, node, node->op == builder_op(b, "addmm"));
    }
    return NO_VALUE;
}

static bool restate(struct rewriter *rewriter, struct node *node) {
    struct builder *b = &rewriter->builder;
    if (!node->result_count || node->results->kind != ARGUMENT_TENSOR || node->autocast ||
        rewriter->graph != rewriter->program->graph) {
        return false;
    }
    value_id old = node->results->value;
    bool is_wanted = dtype_of(b, old) == DTYPE_FLOAT32 || dtype_of(b, old) == DTYPE_FLOAT16;
    FOR_EACH_LEAF (further, node->results + 1, node->result_count - 1) {
        is_wanted &= !rewriter_uses(rewriter, further->value);
    }
    b->opset = rewriter->run->opset;
    value_id new = is_wanted ? restated(b, node) : NO_VALUE;
    if (new) {
        rewriter_forward(rewriter, old, new);
        pass_count(rewriter->run, "restated");
    }
    return new != NO_VALUE;
}

void prepare_operators(struct pass_run *run) {
    rewrite_program(run, (struct rewrite_rules){.visit = restate, .counts_uses = true});
}
