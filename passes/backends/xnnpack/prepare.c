#include "passes/backends/xnnpack/prepare.h"

#include "passes/backends/xnnpack/quantized.h"
#include "passes/rewrite/rewriter.h"

enum {
    NORM_WEIGHT = 1,
    NORM_BIAS = 2,
    NORM_MEAN = 3,
    NORM_VARIANCE = 4,
    NORM_EPSILON = 6,
};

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

/* ---- Convolutions ---- */

/* XNNPACK cannot make images of sequences if their number and their length both vary. */
static value_id convolution_of_sequences(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    if (rank_of(b, x) != 3 || sym_is_constant(size_of(b, x, 0)) ||
        sym_is_constant(size_of(b, x, 2)) ||
        !program_value(b->program, node_operand(node, 1))->constant) {
        return NO_VALUE;
    }
    struct sym_list stride = SYMS(1, syms_at(b, unbox_syms(b->program, node, 3), 0));
    struct sym_list padding = SYMS(0, syms_at(b, unbox_syms(b->program, node, 4), 0));
    struct sym_list dilation = SYMS(1, syms_at(b, unbox_syms(b->program, node, 5), 0));
    struct sym_list surplus = SYMS(0, syms_at(b, unbox_syms(b->program, node, 7), 0));
    value_id weight = emit_unsqueeze(b, node_operand(node, 1), 2);
    value_id images =
        emit(b, "convolution", emit_unsqueeze(b, x, 2), weight, &node->arguments[2], stride,
             padding, dilation, &node->arguments[6], surplus, &node->arguments[8]);
    return emit_view(b, images, sizes_of(b, node->results->value));
}

/* ---- Batch norm that follows no convolution ---- */

static value_id batch_norm(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    value_id scale = emit(b, "rsqrt",
                          emit_add(b, emit_widen(b, node_operand(node, NORM_VARIANCE)),
                                   &node->arguments[NORM_EPSILON]));
    if (optional(node, NORM_WEIGHT)) {
        scale = emit_mul(b, scale, node_operand(node, NORM_WEIGHT));
    }
    value_id shift = emit(b, "neg", emit_mul(b, scale, node_operand(node, NORM_MEAN)));
    if (optional(node, NORM_BIAS)) {
        shift = emit_add(b, shift, node_operand(node, NORM_BIAS));
    }
    value_id scaled = emit_mul(b, emit_widen(b, x), emit_along(b, scale, 1, rank_of(b, x)));
    return emit_cast(b, emit_add(b, scaled, emit_along(b, shift, 1, rank_of(b, x))),
                     dtype_of(b, x));
}

/* ---- The pass. Each of these gives the first result of its node, or NO_VALUE. ---- */

static value_id restated(struct builder *b, const struct node *node) {
    const struct argument *at = node->arguments;
    const struct tensor_type *type = type_of(b, node->results->value);
    if (node->op == builder_op(b, "scaled_dot_product_attention")) {
        return restate_attention(b, node);
    }
    if (node->op == builder_op(b, "matmul")) {
        return restate_grouped_product(b, node);
    }
    if (node->op == builder_op(b, "mm") || node->op == builder_op(b, "addmm")) {
        return quantized_linear(b, node, node->op == builder_op(b, "addmm"));
    }
    if (node->op == builder_op(b, "convolution")) {
        return convolution_of_sequences(b, node);
    }
    if (node->op == builder_op(b, "max_pool2d_with_indices")) {
        return emit_typed(b, type, "max_pool2d", &at[0], &at[1], &at[2], &at[3], &at[4], &at[5]);
    }
    if (node->op == builder_op(b, "native_layer_norm")) {
        return emit_typed(b, type, "layer_norm", &at[0], &at[1], &at[2], &at[3], &at[4]);
    }
    return node->op == builder_op(b, "_native_batch_norm_legit_no_training") ? batch_norm(b, node)
                                                                             : NO_VALUE;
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
