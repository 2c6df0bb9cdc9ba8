/* Batch norm in inference is a scale and a shift for each channel, which a convolution before it
 * can take into its weights. The nodes that compute the new weights are folded afterwards. */
#include "passes/constants/fold.h"
#include "passes/rewrite/formula.h"
#include "passes/rewrite/rewriter.h"

enum {
    CONVOLUTION_WEIGHT = 1,
    CONVOLUTION_BIAS = 2,
    CONVOLUTION_TRANSPOSED = 6,
    CONVOLUTION_GROUPS = 8,
    CONVOLUTION_ARGUMENTS = 9,

    NORM_WEIGHT = 1,
    NORM_BIAS = 2,
    NORM_MEAN = 3,
    NORM_VARIANCE = 4,
    NORM_EPSILON = 6,
};

static value_id optional(const struct node *node, uint32_t index) {
    return node->arguments[index].kind == ARGUMENT_TENSOR ? node_operand(node, index) : NO_VALUE;
}

/* Whether the tensors from the second argument up to `last` are constants, the vectors among them
 * with one item for each channel. */
static bool has_constant_weights(const struct program *program, const struct node *node,
                                 uint32_t last, sym channels) {
    FOR_EACH_LEAF (operand, node->arguments + 1, last) {
        const struct value *value = program_value(program, operand->value);
        if (!value->constant || (value->type->rank == 1 && value->type->sizes[0] != channels)) {
            return false;
        }
    }
    return true;
}

static const struct node *foldable_convolution(struct rewriter *rewriter, const struct node *norm) {
    value_id input = node_operand(norm, 0);
    const struct node *convolution = rewriter_producer(rewriter, input);
    const struct tensor_type *type = rewriter_type(rewriter, input);
    if (!convolution || convolution->op != builder_op(&rewriter->builder, "convolution") ||
        rewriter_uses(rewriter, input) != 1 || type->rank < 3 || type->dtype != DTYPE_FLOAT32) {
        return NULL;
    }
    FOR_EACH_LEAF (statistic, norm->results + 1, norm->result_count - 1) {
        if (rewriter_uses(rewriter, statistic->value)) {
            return NULL;
        }
    }
    bool is_grouped_transpose = convolution->arguments[CONVOLUTION_TRANSPOSED].integer &&
                                convolution->arguments[CONVOLUTION_GROUPS].integer != 1;
    return !is_grouped_transpose &&
                   has_constant_weights(rewriter->program, convolution, CONVOLUTION_BIAS,
                                        type->sizes[1]) &&
                   has_constant_weights(rewriter->program, norm, NORM_VARIANCE, type->sizes[1])
               ? convolution
               : NULL;
}

static bool fold_norm(struct rewriter *rewriter, struct node *norm) {
    struct builder *b = &rewriter->builder;
    const struct node *convolution =
        norm->op == builder_op(b, "_native_batch_norm_legit_no_training")
            ? foldable_convolution(rewriter, norm)
            : NULL;
    if (!convolution) {
        return false;
    }
    value_id scale = emit(
        b, "rsqrt", emit_add(b, node_operand(norm, NORM_VARIANCE), &norm->arguments[NORM_EPSILON]));
    scale =
        optional(norm, NORM_WEIGHT) ? emit_mul(b, scale, node_operand(norm, NORM_WEIGHT)) : scale;
    value_id mean = node_operand(norm, NORM_MEAN);
    value_id bias = optional(convolution, CONVOLUTION_BIAS);
    bias = emit_mul(b, bias ? emit_sub(b, bias, mean) : emit(b, "neg", mean), scale);
    bias = optional(norm, NORM_BIAS) ? emit_add(b, bias, node_operand(norm, NORM_BIAS)) : bias;
    value_id weight = node_operand(convolution, CONVOLUTION_WEIGHT);
    weight = emit_mul(b, weight,
                      emit_along(b, scale, convolution->arguments[CONVOLUTION_TRANSPOSED].integer,
                                 rank_of(b, weight)));

    struct argument arguments[CONVOLUTION_ARGUMENTS];
    memcpy(arguments, convolution->arguments, sizeof arguments);
    arguments[CONVOLUTION_WEIGHT] = argument_tensor(weight);
    arguments[CONVOLUTION_BIAS] = argument_tensor(bias);
    b->origin = convolution;
    value_id fused = emit_boxed(b, convolution->op, arguments, CONVOLUTION_ARGUMENTS).items[0];
    return rewriter_replace(rewriter, norm, fused, "batch_norms",
                            "folded into the convolution before it");
}

void fold_batch_norms(struct pass_run *run) {
    rewrite_program(run, (struct rewrite_rules){
                             .visit = fold_norm, .counts_uses = true, .leaves_no_orphans = true});
    remove_unused(run, node_can_be_skipped);
}
