#include "passes/fuse/fuse.h"

#include "passes/fuse/fusion.h"

value_id emit_fused_operands(struct builder *b, const struct op *op, const struct operand *operands,
                             uint32_t count) {
    value_id result =
        emit_operands_typed(b, type_of(b, b->origin->results->value), op, operands, count);
    const struct node *call = program_value(b->program, result)->producer;
    decline_unless(b, call && call->op == op, "The backend would take it apart again.");
    return result;
}

/* ---- Core ATen's operators with further results, for a backend that has them without ---- */

static value_id max_pool(struct rewriter *rewriter, const struct node *node) {
    const struct argument *at = node->arguments;
    return emit_fused(&rewriter->builder, "max_pool2d", &at[0], &at[1], &at[2], &at[3], &at[4],
                      &at[5]);
}

static value_id layer_norm(struct rewriter *rewriter, const struct node *node) {
    const struct argument *at = node->arguments;
    return emit_fused(&rewriter->builder, "layer_norm", &at[0], &at[1], &at[2], &at[3], &at[4]);
}

/* ---- The pass ---- */

struct fusion {
    const char *root; /* the operator of its last node */
    fusion_function *function;
    const char *code; /* of its remark, and its counter */
    const char *message;
};

/* The first that matches a node is taken. */
static const struct fusion fusions[] = {
    {"matmul", fuse_attention, "attention", "it ends an attention that is written out"},
    {"mul.Tensor", fuse_rms_norm, "rms_norms", "it ends an RMS norm"},
    {"div.Tensor", fuse_rms_norm, "rms_norms", "it ends an RMS norm"},
    {"mul.Tensor", fuse_norm_weights, "norm_weights", "it gives an RMS norm its weights"},
    {"_native_batch_norm_legit_no_training", fuse_batch_norm, "batch_norms",
     "it is a scale and a shift"},
    {"native_layer_norm", layer_norm, "unused_results", "nothing uses its statistics"},
    {"max_pool2d_with_indices", max_pool, "unused_results", "nothing uses its indices"},
    {0},
};

/* In a second walk, since they need what the first has found, or would hide it. */
static const struct fusion later_fusions[] = {
    {"dealias::attention", fuse_cached_attention, "cached_attention",
     "it reads only the part of the cache that it sees"},
    {"scaled_dot_product_attention", fuse_cached_attention, "cached_attention",
     "it reads only the part of the cache that it sees"},
    {"matmul", fuse_grouped_product, "grouped_heads", "its repeated heads need no copy"},
    {0},
};

static const struct fusion layer_fusions[] = {
    {"select.int", fuse_used_rows, "used_rows", "the layers before it compute only these rows"},
    {"slice.Tensor", fuse_used_rows, "used_rows", "the layers before it compute only these rows"},
    {0},
};

static const struct fusion foldings[] = {
    {"_native_batch_norm_legit_no_training", fold_batch_norm, "batch_norms",
     "folded into the convolution before it"},
    {0},
};

struct attempt {
    struct rewriter *rewriter;
    const struct node *node;
    const struct fusion *fusion;
    value_id result;
};

static void run_attempt(void *data) {
    struct attempt *attempt = data;
    attempt->result = attempt->fusion->function(attempt->rewriter, attempt->node);
}

static bool has_one_used_result(const struct rewriter *rewriter, const struct node *node) {
    FOR_EACH_LEAF (further, node->results + 1, node->result_count - 1) {
        if (rewriter_uses(rewriter, further->value)) {
            return false;
        }
    }
    return node->results->kind == ARGUMENT_TENSOR;
}

static bool fuse_node(struct rewriter *rewriter, struct node *node) {
    struct builder *b = &rewriter->builder;
    b->opset = rewriter->run->opset;
    const struct fuser *fuser = rewriter->state;
    for (const struct fusion *fusion = fuser->fusions; fusion->root && !node->autocast; fusion++) {
        struct attempt attempt = {rewriter, node, fusion, NO_VALUE};
        if (node->op == builder_op(b, fusion->root) && has_one_used_result(rewriter, node) &&
            !builder_attempt(b, run_attempt, &attempt) && attempt.result) {
            return rewriter_replace(rewriter, node, attempt.result, fusion->code, fusion->message);
        }
    }
    return false;
}

static void run_fusions(struct pass_run *run, const struct fusion *table) {
    rewrite_program(run, (struct rewrite_rules){.visit = fuse_node,
                                                .state = &(struct fuser){.fusions = table},
                                                .counts_uses = true,
                                                .leaves_no_orphans = true});
    remove_unused(run, node_can_be_skipped);
}

void fuse(struct pass_run *run) {
    run_fusions(run, fusions);
    run_fusions(run, later_fusions);
}

void fuse_around_layers(struct pass_run *run) {
    run_fusions(run, layer_fusions);
}

void fold_batch_norms(struct pass_run *run) {
    run_fusions(run, foldings);
}
