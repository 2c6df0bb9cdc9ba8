/* Fuses an operator with the calls that dequantize its operands and quantize its result, into one
 * node that XNNPACK runs on the integers. A fusion is made only if the operator's rule takes it. */
#include "passes/backends/xnnpack/quantized.h"
#include "passes/rewrite/rewriter.h"

struct fused_op {
    struct op op;
    enum fusion fusion;
};

static const char fused_target[] = "xnnpack.quantized";

enum fusion node_fusion(const struct node *node) {
    return node->op->target.data == fused_target ? ((const struct fused_op *)node->op)->fusion
                                                 : FUSION_NONE;
}

/* A copy whose operands and result the caller replaces. What only moves elements means the same on
 * integers, and stays the operator that it is. */
static struct node *fused_copy(struct rewriter *rewriter, const struct node *node,
                               enum fusion fusion) {
    struct context *context = rewriter->program->context;
    struct node *copy = COPY_ARRAY(context, struct node, node, 1);
    struct argument all = {
        .kind = ARGUMENT_LIST, .count = node->argument_count, .items = node->arguments};
    copy->arguments = argument_copy(context, &all).items;
    copy->results = COPY_ARRAY(context, struct argument, node->results, 1);
    if (!node_only_moves(node)) {
        struct fused_op *fused = NEW(context, struct fused_op);
        *fused = (struct fused_op){
            {.target = span_of(fused_target),
             .name = context_format(context, "quantized %.*s", SPAN_ARGS(node->op->name)),
             .flags = OP_IS_CUSTOM,
             .schema = node->op->schema,
             .kernels = {[KEY_XNNPACK] = node->op->kernels[KEY_XNNPACK]}},
            fusion};
        fused->op.schema.name = fused->op.name;
        copy->op = &fused->op;
    }
    return copy;
}

/* An int8 value means one thing to XNNPACK, so the first quantization that it is given holds. */
static bool note_quantization(struct rewriter *rewriter, value_id value,
                              const struct quantization *quantization) {
    struct value *tensor = program_value(rewriter->program, value);
    if (quantization && !tensor->type->quantization) {
        struct tensor_type *type =
            COPY_ARRAY(rewriter->program->context, struct tensor_type, tensor->type, 1);
        type->quantization = quantization;
        tensor->type = type;
    }
    return quantization && quantization_equal(tensor->type->quantization, quantization);
}

static bool take_activations(struct rewriter *rewriter, struct argument *operand) {
    const struct node *source = rewriter_producer(rewriter, operand->value);
    if (!is_static_dequantize(source) ||
        !note_quantization(rewriter, node_operand(source, 0),
                           static_quantization(rewriter->program, source))) {
        return false;
    }
    operand->value = node_operand(source, 0);
    return true;
}

static bool take_weights(struct rewriter *rewriter, struct argument *operand) {
    const struct node *source = rewriter_producer(rewriter, operand->value);
    if (!is_quantizer_call(source) ||
        !note_quantization(rewriter, node_operand(source, 0),
                           weight_quantization(rewriter->program, source))) {
        return false;
    }
    operand->value = node_operand(source, 0);
    return true;
}

/* Its arguments begin with an input, weights and a bias. */
static bool has_filter(struct builder *b, const struct node *node) {
    return (node->op == builder_op(b, "linear") || node->op == builder_op(b, "convolution")) &&
           node->arguments[0].kind == ARGUMENT_TENSOR && node->arguments[1].kind == ARGUMENT_TENSOR;
}

static bool is_clamp(struct builder *b, const struct node *node) {
    return node->op == builder_op(b, "relu") || node->op == builder_op(b, "hardtanh") ||
           node->op == builder_op(b, "clamp");
}

static bool has_integer_kernel(struct builder *b, const struct node *node) {
    return has_filter(b, node) || is_clamp(b, node) || node->op == builder_op(b, "add.Tensor") ||
           node->op == builder_op(b, "sub.Tensor") || node->op == builder_op(b, "mul.Tensor") ||
           node->op == builder_op(b, "max_pool2d") || node->op == builder_op(b, "mean.dim") ||
           node->op->id == OP_CAT || node->op->id == OP_RESHAPE || node->op->id == OP_PERMUTE ||
           node->op->id == OP_SLICE || node->op->id == OP_SELECT;
}

static bool is_in_top_graph(const struct rewriter *rewriter) {
    return rewriter->graph == rewriter->program->graph;
}

/* ---- From int8 to int8 ---- */

static const struct node *only_source(struct rewriter *rewriter, const struct node *user) {
    const struct node *source = rewriter_producer(rewriter, node_operand(user, 0));
    return source && rewriter_uses(rewriter, node_operand(user, 0)) == 1 &&
                   node_only_result(source) && has_integer_kernel(&rewriter->builder, source)
               ? source
               : NULL;
}

/* Gives it a new result like `model`. False if XNNPACK cannot run it then. */
static bool give_result(struct rewriter *rewriter, struct node *fused, value_id model) {
    const struct tensor_type *type = rewriter_type(rewriter, model);
    fused->results->value = builder_new_tensor(&rewriter->builder, type);
    if (fused->step) {
        struct step *step = COPY_ARRAY(rewriter->program->context, struct step, fused->step, 1);
        step->type = type;
        fused->step = step;
    }
    return !xnn_why_unsupported(rewriter->program, NULL, fused);
}

static struct node *on_integers(struct rewriter *rewriter, const struct node *node,
                                value_id model) {
    struct node *fused = fused_copy(rewriter, node, FUSION_STORED);
    bool has_weights = has_filter(&rewriter->builder, node);
    FOR_EACH_LEAF (operand, fused->arguments, has_weights ? 1 : fused->argument_count) {
        if (operand->kind != ARGUMENT_TENSOR || !take_activations(rewriter, operand)) {
            return NULL;
        }
    }
    return (!has_weights || take_weights(rewriter, &fused->arguments[1])) &&
                   give_result(rewriter, fused, model)
               ? fused
               : NULL;
}

/* Clamping before quantizing is the same as clamping after it. */
static bool fuse_into_quantize(struct rewriter *rewriter, struct node *node) {
    struct builder *b = &rewriter->builder;
    const struct quantization *quantization = static_quantization(rewriter->program, node);
    if (!quantization || !is_in_top_graph(rewriter) || node->arguments->kind != ARGUMENT_TENSOR) {
        return false;
    }
    if (is_static_dequantize(node)) {
        if (!program_value(rewriter->program, node_operand(node, 0))->constant) {
            note_quantization(rewriter, node_operand(node, 0), quantization);
        }
        return false;
    }
    value_id result = node->results->value;
    note_quantization(rewriter, result, quantization);
    const struct node *last = only_source(rewriter, node);
    const struct node *first = last && is_clamp(b, last) ? only_source(rewriter, last) : NULL;
    struct node *fused = last ? on_integers(rewriter, first ? first : last, result) : NULL;
    struct node *clamp = fused && first ? fused_copy(rewriter, last, FUSION_STORED) : NULL;
    if (clamp) {
        clamp->arguments->value = fused->results->value;
    }
    if (!fused || (clamp && !give_result(rewriter, clamp, result))) {
        return false;
    }
    builder_append(b, fused);
    if (clamp) {
        builder_append(b, clamp);
    }
    rewriter_forward(rewriter, result, (clamp ? clamp : fused)->results->value);
    pass_count(rewriter->run, "quantized");
    return true;
}

/* ---- From floats to floats, with quantized weights ---- */

static struct node *with_quantized_weights(struct rewriter *rewriter, const struct node *node,
                                           value_id input, enum fusion fusion) {
    struct node *fused = fused_copy(rewriter, node, fusion);
    fused->arguments->value = input;
    return take_weights(rewriter, &fused->arguments[1]) &&
                   give_result(rewriter, fused, node->results->value)
               ? fused
               : NULL;
}

static bool fuse_weights(struct rewriter *rewriter, struct node *node) {
    if (!is_in_top_graph(rewriter) || !has_filter(&rewriter->builder, node) ||
        !node_only_result(node) ||
        !is_quantizer_call(rewriter_producer(rewriter, node_operand(node, 1)))) {
        return false;
    }
    value_id input = dynamically_quantized(rewriter->program,
                                           rewriter_producer(rewriter, node_operand(node, 0)));
    struct node *fused =
        input ? with_quantized_weights(rewriter, node, input, FUSION_DYNAMIC) : NULL;
    if (!fused) {
        fused = with_quantized_weights(rewriter, node, node_operand(node, 0), FUSION_STORED);
    }
    if (!fused) {
        return false;
    }
    rewriter_forward(rewriter, node->results->value, emit_built(&rewriter->builder, fused));
    pass_count(rewriter->run, "quantized");
    return true;
}

static bool is_pure(const struct node *node) {
    return is_quantizer_call(node) || node_fusion(node) || node_can_be_skipped(node);
}

void fuse_quantization(struct pass_run *run) {
    if (!graph_has_node(run->program->graph, is_quantizer_call)) {
        return;
    }
    visitor *const steps[] = {fuse_into_quantize, fuse_weights};
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        rewrite_program(run, (struct rewrite_rules){.visit = steps[i], .counts_uses = true});
        remove_unused(run, is_pure);
    }
}
