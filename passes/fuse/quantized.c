/* Fuses an operator with the calls that dequantize its operands and quantize its result, into one
 * that runs on the integers. Their scales go on their types. */
#include <float.h>

#include "passes/constants/convert.h"
#include "passes/fuse/fuse.h"
#include "passes/fuse/quantized.h"
#include "passes/rewrite/formula.h"
#include "passes/rewrite/rewriter.h"

enum form {
    FORM_OTHER,
    FORM_LAYER, /* its arguments begin with an input, weights and a bias */
    FORM_CLAMP,
    FORM_MOVE, /* means the same on integers, if all have one scale */
};

/* The second operator takes the arguments of the first, and a layer also `quantize_input`. */
static const struct counterpart {
    const char *on_floats;
    const char *on_integers;
    enum form form;
} counterparts[] = {
    {"linear", "dealias::quantized_linear", FORM_LAYER},
    {"convolution", "dealias::quantized_convolution", FORM_LAYER},
    {"relu", "dealias::quantized_relu", FORM_CLAMP},
    {"hardtanh", "dealias::quantized_hardtanh", FORM_CLAMP},
    {"clamp", "dealias::quantized_clamp", FORM_CLAMP},
    {"add.Tensor", "dealias::quantized_add", FORM_OTHER},
    {"sub.Tensor", "dealias::quantized_sub", FORM_OTHER},
    {"mul.Tensor", "dealias::quantized_mul", FORM_OTHER},
    {"max_pool2d", "dealias::quantized_max_pool2d", FORM_OTHER},
    {"mean.dim", "dealias::quantized_mean", FORM_OTHER},
    {"cat", "cat", FORM_MOVE},
    {"reshape", "reshape", FORM_MOVE},
    {"permute", "permute", FORM_MOVE},
    {"slice.Tensor", "slice.Tensor", FORM_MOVE},
    {"select.int", "select.int", FORM_MOVE},
    {0},
};

/* All zeros if it has none. */
static const struct counterpart *counterpart_of(struct builder *b, const struct node *node) {
    const struct counterpart *entry = counterparts;
    while (entry->on_floats && node->op != builder_op(b, entry->on_floats)) {
        entry++;
    }
    return entry;
}

/* A call of the counterpart with a new result like `model`, whose operands the caller replaces. */
static struct node *new_counterpart(struct builder *b, const struct node *node, value_id model,
                                    bool quantize_input) {
    const struct counterpart *counterpart = counterpart_of(b, node);
    b->origin = node;
    struct argument arguments[MAX_PARAMETERS];
    uint32_t count = node->argument_count;
    for (uint32_t i = 0; i < count; i++) {
        arguments[i] = argument_copy(b->program->context, &node->arguments[i]);
        arguments[i].passing = PASSED_UNSAID; /* even if it was left out */
    }
    if (counterpart->form == FORM_LAYER) {
        arguments[count++] = argument_bool(quantize_input);
    }
    struct node *call = builder_call(b, builder_op(b, counterpart->on_integers), arguments, count,
                                     type_of(b, model));
    if (node->step) {
        struct step *step = COPY_ARRAY(b->program->context, struct step, node->step, 1);
        step->type = type_of(b, model);
        call->step = step;
    }
    return call;
}

static bool is_admitted(const struct rewriter *rewriter, const struct node *node) {
    return rewriter->graph == rewriter->program->graph &&
           rewriter->run->opset->admits(rewriter->run->opset, rewriter->program, node);
}

static const struct node *source_of(const struct rewriter *rewriter,
                                    const struct argument *operand) {
    return operand->kind == ARGUMENT_TENSOR ? rewriter_producer(rewriter, operand->value) : NULL;
}

/* Replaces an operand by the integers that it was dequantized from, if they can have that type. */
static bool take_integers(struct rewriter *rewriter, struct argument *operand,
                          const struct quantization *quantization) {
    if (!quantization) {
        return false;
    }
    operand->value = node_operand(source_of(rewriter, operand), 0);
    return value_set_quantization(rewriter->program, operand->value, quantization);
}

/* ---- Weights ---- */

static bool holds_only(const struct program *program, value_id value, double least, double most) {
    const struct constant *constant = program_value(program, value)->constant;
    struct number_range range = constant ? constant_range(constant) : (struct number_range){0, 0};
    return constant && range.least >= least && range.most <= most;
}

struct quantization *symmetric_quantization(const struct program *program,
                                            struct quantized_weights weights) {
    if (!weights.levels || !program_value(program, weights.levels)->constant ||
        program_type(program, weights.levels)->dtype != DTYPE_INT8 ||
        !holds_only(program, weights.scales, FLT_MIN, FLT_MAX / 2)) {
        return NULL;
    }
    struct quantization *quantization = NEW(program->context, struct quantization);
    *quantization =
        (struct quantization){weights.is_grouped ? QUANTIZED_PER_GROUP : QUANTIZED_PER_CHANNEL,
                              .scales = program_value(program, weights.scales)->constant,
                              .scales_type = program_type(program, weights.scales),
                              .axis = weights.axis,
                              .span = weights.span,
                              .is_4bit = weights.is_4bit};
    return quantization;
}

/* Of a call that dequantizes constant int8 whose zero points are all 0; else NULL. */
static const struct quantization *weight_quantization(const struct program *program,
                                                      const struct node *node) {
    const struct quantization *fixed = dequantizes_statically(program, node);
    if (fixed) {
        return fixed->zero_point || !program_value(program, node_operand(node, 0))->constant
                   ? NULL
                   : fixed;
    }
    struct quantized_weights weights = dequantized_weights(program, node);
    return weights.zero_points && !holds_only(program, weights.zero_points, 0, 0)
               ? NULL
               : symmetric_quantization(program, weights);
}

static bool take_weights(struct rewriter *rewriter, struct node *layer) {
    struct argument *weights = &layer->arguments[1];
    return take_integers(rewriter, weights,
                         weight_quantization(rewriter->program, source_of(rewriter, weights)));
}

/* Core ATen spells a linear layer as `mm` or `addmm` with transposed weights. */
static bool restore_linear(struct rewriter *rewriter, struct node *node) {
    struct builder *b = &rewriter->builder;
    const struct argument *at = node->arguments;
    bool has_bias = node->op->id == OP_ADDMM;
    const struct node *permute =
        has_bias || node->op->id == OP_MM ? source_of(rewriter, &at[has_bias + 1]) : NULL;
    if (!permute || permute->op->id != OP_PERMUTE || !permute->step || !permute->step->order[0] ||
        !is_quantizer_call(source_of(rewriter, permute->arguments)) || !node_only_result(node) ||
        node->autocast ||
        (has_bias && !(rank_of(b, at->value) == 1 && argument_is_number(&at[3], 1) &&
                       argument_is_number(&at[4], 1)))) {
        return false;
    }
    struct argument arguments[] = {argument_tensor(at[has_bias].value),
                                   argument_tensor(node_operand(permute, 0)),
                                   has_bias ? argument_tensor(at->value) : argument_none()};
    struct node *linear =
        builder_call(b, builder_op(b, "linear"), arguments, 3, type_of(b, node->results->value));
    if (!is_admitted(rewriter, linear)) {
        return false;
    }
    builder_append(b, linear);
    rewriter_forward(rewriter, node->results->value, linear->results->value);
    pass_count(rewriter->run, "linear_layers");
    return true;
}

/* ---- From int8 to int8 ---- */

static const struct node *only_source(struct rewriter *rewriter, const struct node *user) {
    const struct node *source = source_of(rewriter, user->arguments);
    return source && rewriter_uses(rewriter, node_operand(user, 0)) == 1 &&
                   node_only_result(source) && counterpart_of(&rewriter->builder, source)->on_floats
               ? source
               : NULL;
}

static struct node *on_integers(struct rewriter *rewriter, const struct node *node,
                                value_id model) {
    struct builder *b = &rewriter->builder;
    enum form form = counterpart_of(b, node)->form;
    struct node *call = new_counterpart(b, node, model, false);
    FOR_EACH_LEAF (operand, call->arguments, form == FORM_LAYER ? 1 : call->argument_count) {
        const struct quantization *quantization =
            dequantizes_statically(b->program, source_of(rewriter, operand));
        if (!take_integers(rewriter, operand, quantization) ||
            (form == FORM_MOVE &&
             !quantization_equal(quantization, type_of(b, model)->quantization))) {
            return NULL;
        }
    }
    return (form != FORM_LAYER || take_weights(rewriter, call)) && is_admitted(rewriter, call)
               ? call
               : NULL;
}

/* Clamping before quantizing is the same as clamping after it. */
static bool fuse_into_quantize(struct rewriter *rewriter, struct node *node) {
    struct builder *b = &rewriter->builder;
    const struct quantization *read = dequantizes_statically(b->program, node);
    if (read && !program_value(b->program, node_operand(node, 0))->constant) {
        value_set_quantization(b->program, node_operand(node, 0), read);
    }
    const struct quantization *written = quantizes_statically(b->program, node);
    if (!written) {
        return false;
    }
    value_id result = node->results->value;
    value_set_quantization(b->program, result, written);
    const struct node *last = only_source(rewriter, node);
    const struct node *first =
        last && counterpart_of(b, last)->form == FORM_CLAMP ? only_source(rewriter, last) : NULL;
    struct node *call = last ? on_integers(rewriter, first ? first : last, result) : NULL;
    struct node *clamp = call && first ? new_counterpart(b, last, result, false) : NULL;
    if (clamp) {
        clamp->arguments->value = call->results->value;
    }
    if (!call || (clamp && !is_admitted(rewriter, clamp))) {
        return false;
    }
    builder_append(b, call);
    if (clamp) {
        builder_append(b, clamp);
    }
    rewriter_forward(rewriter, result, (clamp ? clamp : call)->results->value);
    pass_count(rewriter->run, "quantized");
    return true;
}

/* ---- From floats to floats, with quantized weights ---- */

static bool fuse_layer(struct rewriter *rewriter, const struct node *node, value_id input,
                       bool quantize_input) {
    value_id result = node->results->value;
    struct node *call = new_counterpart(&rewriter->builder, node, result, quantize_input);
    call->arguments->value = input;
    if (!take_weights(rewriter, call) || !is_admitted(rewriter, call)) {
        return false;
    }
    builder_append(&rewriter->builder, call);
    rewriter_forward(rewriter, result, call->results->value);
    pass_count(rewriter->run, "quantized");
    return true;
}

static bool fuse_weights(struct rewriter *rewriter, struct node *node) {
    if (counterpart_of(&rewriter->builder, node)->form != FORM_LAYER || !node_only_result(node) ||
        node->autocast || node->arguments->kind != ARGUMENT_TENSOR ||
        !is_quantizer_call(source_of(rewriter, &node->arguments[1]))) {
        return false;
    }
    value_id input = dynamically_quantized(rewriter->program, source_of(rewriter, node->arguments));
    if ((input && fuse_layer(rewriter, node, input, true)) ||
        fuse_layer(rewriter, node, node_operand(node, 0), false)) {
        return true;
    }
    value_id sum = node->op == builder_op(&rewriter->builder, "linear")
                       ? emit_linear_as_sum(rewriter, node, input)
                       : NO_VALUE;
    return sum && rewriter_replace(rewriter, node, sum, "quantized_sums",
                                   "it is a sum of layers that the delegate has kernels for");
}

/* ---- Embeddings ---- */

static bool fuse_embedding(struct rewriter *rewriter, struct node *node) {
    struct builder *b = &rewriter->builder;
    if (node->op != builder_op(b, "embedding") || node->autocast || !node_only_result(node)) {
        return false;
    }
    const struct tensor_type *type = type_of(b, node->results->value);
    struct quantized_weights table =
        dequantized_weights(b->program, source_of(rewriter, node->arguments));
    if (!table.levels || table.axis || rank_of(b, table.levels) != 2 ||
        type->dtype == DTYPE_FLOAT64) {
        return false;
    }
    value_id rows = emit_typed(b, type, "dealias::quantized_embedding", table.levels, table.scales,
                               table.zero_points, node_operand(node, 1), table.is_4bit);
    return rewriter_replace(rewriter, node, rows, "quantized_embeddings",
                            "only the rows that it takes are dequantized");
}

/* ---- The passes ---- */

static bool is_pure(const struct node *node) {
    return is_quantizer_call(node) || node_can_be_skipped(node);
}

static void run_step(struct pass_run *run, visitor *visit) {
    if (graph_has_node(run->program->graph, is_quantizer_call)) {
        rewrite_program(run, (struct rewrite_rules){.visit = visit, .counts_uses = true});
        remove_unused(run, is_pure);
    }
}

void fuse_quantized_embeddings(struct pass_run *run) {
    run_step(run, fuse_embedding);
}

void fuse_quantized_layers(struct pass_run *run) {
    run_step(run, restore_linear);
    run_step(run, fuse_into_quantize);
    run_step(run, fuse_weights);
}
