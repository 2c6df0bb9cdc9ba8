/* Finds the layers, lets the quantizer settle their weights, and emits the quantized operators. */
#include "passes/quantize/quantize.h"

#include "passes/device/backend.h"
#include "passes/ops/quantizers.h"
#include "passes/rewrite/formula.h"
#include "passes/rewrite/rewriter.h"

enum {
    /* From integers to the weights of a layer, however a quantizer's calls were decomposed. */
    MAX_DEQUANTIZING_STEPS = 12
};

/* ---- Layers ---- */

struct layer {
    value_id input; /* the indexes of an embedding */
    value_id weight;
    value_id bias;
    bool is_embedding;
    bool is_transposed; /* the weight has a row for each input channel */
};

/* All zeros if the node is none. Its weight may be no constant. */
static struct layer layer_of(struct builder *b, const struct node *node) {
    const struct argument *at = node->arguments;
    if (!node_only_result(node)) {
        return (struct layer){0};
    }
    if (node->op == builder_op(b, "embedding")) {
        return (struct layer){node_operand(node, 1), node_operand(node, 0), .is_embedding = true};
    }
    if (node->op == builder_op(b, "linear") ||
        node->op == builder_op(b, "dealias::quantized_linear")) {
        return (struct layer){node_operand(node, 0), node_operand(node, 1),
                              .bias = unbox_optional_tensor(b->program, node, 2)};
    }
    if (node->op->id == OP_MM || node->op == builder_op(b, "matmul")) {
        return (struct layer){node_operand(node, 0), node_operand(node, 1), .is_transposed = true};
    }
    if (node->op->id == OP_ADDMM && argument_is_number(&at[3], 1) &&
        argument_is_number(&at[4], 1)) {
        return (struct layer){node_operand(node, 1), node_operand(node, 2), node_operand(node, 0),
                              .is_transposed = true};
    }
    return (struct layer){0};
}

static bool comes_from_bytes(const struct program *program, value_id weight) {
    for (int step = 0; step < MAX_DEQUANTIZING_STEPS; step++) {
        const struct value *value = program_value(program, weight);
        if (value->constant || !value->producer || !value->producer->argument_count ||
            value->producer->arguments->kind != ARGUMENT_TENSOR) {
            return value->constant &&
                   (value->type->dtype == DTYPE_INT8 || value->type->dtype == DTYPE_UINT8);
        }
        weight = node_operand(value->producer, 0);
    }
    return false;
}

/* With a row for each output channel. NULL unless the weight is a constant matrix of floats. */
static const struct constant *matrix_of(const struct program *program, struct layer layer) {
    const struct constant *weight = program_value(program, layer.weight)->constant;
    enum dtype dtype = weight ? weight->layout->dtype : DTYPE_UNKNOWN;
    if (!weight || dtype_to_opmath(dtype) != DTYPE_FLOAT32 || weight->layout->rank != 2 ||
        !constant_count(weight)) {
        return NULL;
    }
    struct step transpose = step_permute(program, weight->layout, (const uint8_t[]){1, 0});
    return layer.is_transposed ? constant_view(weight, &transpose) : weight;
}

/* ---- The survey ---- */

struct facts {
    bool feeds_layer;    /* the input of a linear layer depends on it */
    bool indexes_levels; /* of a quantized embedding, whose scales are looked up in the same way */
    struct quantized_weight *weight; /* of the layer whose result it is */
};

struct survey {
    struct pass_run *run;
    struct builder builder;
    struct facts *facts; /* by value */
    uint32_t value_count;
};

static void find_facts(struct survey *survey) {
    const struct program *program = survey->run->program;
    const node_list *nodes = &program->graph->nodes;
    for (uint32_t i = nodes->count; i-- > 0;) {
        const struct node *node = nodes->items[i];
        struct layer layer = layer_of(&survey->builder, node);
        bool is_quantized = layer.weight && comes_from_bytes(program, layer.weight);
        if (layer.is_embedding) {
            survey->facts[layer.input].indexes_levels |= is_quantized;
        } else if (layer.weight &&
                   (is_quantized || program_value(program, layer.weight)->constant)) {
            survey->facts[layer.input].feeds_layer = true;
        }
        bool feeds_layer = false;
        FOR_EACH_RESULT (result, node) {
            feeds_layer |= survey->facts[result->value].feeds_layer;
        }
        FOR_EACH_OPERAND (operand, node) {
            survey->facts[operand->value].feeds_layer |= feeds_layer;
        }
    }
}

/* NULL if the layer stays as it is. */
static const struct constant *matrix_to_quantize(const struct survey *survey,
                                                 const struct node *node, struct layer layer) {
    struct pass_run *run = survey->run;
    const struct constant *matrix = matrix_of(run->program, layer);
    const struct constant *weight = program_value(run->program, layer.weight)->constant;
    if (comes_from_bytes(run->program, layer.weight)) {
        pass_remark(run, REMARK_MISSED, "already_quantized", node,
                    "its weights are quantized already, and stay as they are");
    } else if (!weight || !constant_origin(weight).name.size ||
               (layer.is_embedding && survey->facts[layer.input].indexes_levels)) {
        return NULL;
    } else if (!constant_origin(weight).is_parameter) {
        pass_remark(
            run, REMARK_MISSED, "no_parameter", node,
            "`%.*s` stays as it is, since it is no parameter, and may be an exact table such as a Fourier basis",
            SPAN_ARGS(constant_origin(weight).name));
    } else if (!matrix || node->autocast) {
        pass_remark(
            run, REMARK_MISSED, "no_float_matrix", node,
            "`%.*s` stays as it is, since only matrices of float32, float16 and bfloat16 are quantized, outside autocast",
            SPAN_ARGS(constant_origin(weight).name));
    } else {
        return matrix;
    }
    return NULL;
}

static void enter_layer(struct survey *survey, const struct node *node, struct layer layer) {
    const struct shared_memory *shared = survey->run->lowering->shared;
    const struct constant *matrix = matrix_to_quantize(survey, node, layer);
    if (!matrix) {
        return;
    }
    struct facts *result = &survey->facts[node->results->value];
    struct quantized_weight *weight = result->weight =
        quantizer_add(shared->quantizer, matrix, node);
    weight->is_embedding |= layer.is_embedding;
    weight->is_linear |= !layer.is_embedding;
    /* In 4 bits, an embedding and a linear layer would need their levels packed in two ways. */
    if (weight->is_embedding && weight->is_linear) {
        quantizer_widen(weight, SCHEME_INT8, "it is both an embedding and a linear layer");
    } else if (layer.is_embedding && shared->method_count > 1) {
        quantizer_widen(weight, SCHEME_INT8, "another method may have it as its output layer");
    } else if (!layer.is_embedding && !result->feeds_layer) {
        quantizer_widen(weight, SCHEME_INT8, "it is an output layer");
    }
}

/* A body gets its weights as inputs, and those are no constants. */
static void remark_on_bodies(struct pass_run *run, const struct node *node) {
    bool has_body = false;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        has_body |= node->arguments[i].kind == ARGUMENT_GRAPH;
    }
    FOR_EACH_LEAF (operand, node->arguments, has_body ? node->argument_count : 0) {
        const struct constant *weight = program_value(run->program, operand->value)->constant;
        if (weight && weight->layout->rank == 2 && constant_origin(weight).is_parameter) {
            pass_remark(run, REMARK_MISSED, "in_control_flow", node,
                        "`%.*s` stays as it is inside a branch or a loop",
                        SPAN_ARGS(constant_origin(weight).name));
        }
    }
}

/* ---- Rewriting ---- */

static value_id value_of(struct builder *b, const struct constant *constant) {
    /* The layout may belong to another method, whose sizes are numbers all the same. */
    const struct tensor_type *layout = constant->layout;
    value_id value =
        builder_new_tensor(b, layout_contiguous(b->program, layout, layout->sizes, layout->rank));
    program_value(b->program, value)->constant = constant;
    return value;
}

static value_id emit_linear(struct builder *b, struct layer layer,
                            const struct quantized_weight *weight, const struct tensor_type *type) {
    bool is_4bit = weight->scheme == SCHEME_INT4;
    struct quantization *quantization = NEW(b->program->context, struct quantization);
    *quantization = (struct quantization){
        is_4bit ? QUANTIZED_PER_GROUP : QUANTIZED_PER_CHANNEL, .scales = weight->scales.values,
        .scales_type = weight->scales.values->layout,
        .span = (uint32_t)(is_4bit ? GROUP_SIZE : weight->matrix->layout->sizes[1]),
        .is_4bit = is_4bit};
    value_id levels = value_of(b, weight->levels);
    value_set_quantization(b->program, levels, quantization);
    value_id bias = emit_cast(b, layer.bias, DTYPE_FLOAT32);
    bool takes_bias = bias && syms_equal(sizes_of(b, bias), SYMS(size_of(b, levels, 0)));
    struct tensor_type *floats = COPY_ARRAY(b->program->context, struct tensor_type, type, 1);
    floats->dtype = DTYPE_FLOAT32;
    value_id result =
        emit_typed(b, floats, "dealias::quantized_linear", emit_cast(b, layer.input, DTYPE_FLOAT32),
                   levels, takes_bias ? bias : NO_VALUE, true);
    return emit_cast(b, bias && !takes_bias ? emit_add(b, result, bias) : result, type->dtype);
}

static bool rewrite_layer(struct rewriter *rewriter, struct node *node) {
    const struct survey *survey = rewriter->state;
    struct builder *b = &rewriter->builder;
    value_id result = node_only_result(node);
    const struct quantized_weight *weight =
        result < survey->value_count ? survey->facts[result].weight : NULL;
    if (!weight || !weight->levels) {
        return false;
    }
    b->opset = rewriter->run->opset; /* what no backend takes is decomposed at once */
    struct layer layer = layer_of(b, node);
    bool is_4bit = weight->scheme == SCHEME_INT4;
    const struct tensor_type *type = type_of(b, result);
    rewriter_forward(
        rewriter, result,
        layer.is_embedding
            ? emit_typed(b, type, "dealias::quantized_embedding", value_of(b, weight->levels),
                         value_of(b, weight->scales.values), argument_none(), layer.input, is_4bit)
            : emit_linear(b, layer, weight, type));
    pass_count(rewriter->run, is_4bit ? "int4" : "int8");
    return true;
}

/* What the user asked for has no effect. */
static void warn_if_idle(struct pass_run *run, const struct quantizer *quantizer) {
    bool has_integers = false;
    bool has_groups = false;
    bool is_calibrated = false;
    for (uint32_t i = 0; i < quantizer->weights.count; i++) {
        const struct quantized_weight *weight = quantizer->weights.items[i];
        has_integers |= weight->scheme != SCHEME_FLOAT;
        has_groups |= weight->scheme == SCHEME_INT4 && weight->is_linear;
        is_calibrated |= weight->is_calibrated;
    }
    if (!has_integers && run->lowering->shared->method_count == 1) {
        pass_remark(run, REMARK_WARNING, "nothing_quantized", NULL,
                    "no linear layer or embedding has float weights that can be quantized");
    } else if (has_groups && quantizer->calibration.names.names.count && !is_calibrated) {
        pass_remark(run, REMARK_WARNING, "calibration_unused", NULL,
                    "the calibration fits none of the weights; make it from this program");
    }
}

void quantize_weights(struct pass_run *run) {
    struct program *program = run->program;
    struct quantizer *quantizer = run->lowering->shared->quantizer;
    struct survey survey = {
        run, builder_start(program, run->registry, program->graph, (node_list){0}),
        NEW_ARRAY(program->scratch, struct facts, program->values.count), program->values.count};
    find_facts(&survey);
    for (uint32_t i = 0; i < program->graph->nodes.count; i++) {
        const struct node *node = program->graph->nodes.items[i];
        struct layer layer = layer_of(&survey.builder, node);
        if (layer.weight) {
            enter_layer(&survey, node, layer);
        }
        remark_on_bodies(run, node);
    }
    quantizer_settle(quantizer);
    rewrite_program(run, (struct rewrite_rules){.visit = rewrite_layer, .state = &survey});
    warn_if_idle(run, quantizer);
}
