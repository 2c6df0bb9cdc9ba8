/* Filters, scales and biases in the form in which XNNPACK reads them. */
#include <math.h>

#include "passes/backends/xnnpack/subgraph.h"

/* The scale of each output channel of a filter. */
static const struct constant *channel_scales(const struct program *program,
                                             const struct quantization *quantization,
                                             sym channels) {
    const struct constant *given =
        quantization->scales ? constant_cast(quantization->scales, DTYPE_FLOAT32) : NULL;
    if (given && constant_count(given) == channels) {
        return given;
    }
    float *scales = NEW_ARRAY(program->context, float, channels);
    for (sym i = 0; i < channels; i++) {
        scales[i] = i ? scales[0] : given ? (float)constant_range(given).most : quantization->scale;
    }
    return constant_of_vector(program, DTYPE_FLOAT32, scales, channels);
}

/* The bias of an operator from int8 to int8 is added to the integer sums. */
static void quantize_bias(const struct program *program, const struct xnn_node *node,
                          const struct constant *filter_scales, struct xnn_weights *weights) {
    struct xnn_tensor *bias = node->inputs[2];
    sym channels = bias->sizes[0];
    float *units = constant_elements(filter_scales);
    const float *reals = constant_elements(bias->constant);
    int32_t *levels = NEW_ARRAY(program->context, int32_t, channels);
    for (sym i = 0; i < channels; i++) {
        units[i] *= node->inputs[0]->quantization->scale;
        levels[i] =
            (int32_t)fmin(fmax(nearbyint((double)reals[i] / units[i]), INT32_MIN), INT32_MAX);
    }
    struct quantization *quantization = NEW(program->scratch, struct quantization);
    quantization->scale = units[0];
    bias->dtype = DTYPE_INT32;
    bias->quantization = quantization;
    weights->bias = constant_of_vector(program, DTYPE_INT32, levels, channels);
    weights->bias_scales =
        weights->scales ? constant_of_vector(program, DTYPE_FLOAT32, units, channels) : NULL;
}

struct xnn_weights xnn_convert_weights(const struct program *program, const struct xnn_node *node) {
    struct xnn_tensor *filter = node->inputs[1];
    const struct quantization *quantization = filter->quantization;
    const struct quantization *input = node->inputs[0]->quantization;
    struct xnn_weights weights = {filter->constant,
                                  .bias = node->inputs[2] ? node->inputs[2]->constant : NULL};
    if (!quantization) {
        return weights;
    }
    bool is_static = input && input->kind == QUANTIZED_PER_TENSOR;
    const struct constant *scales = quantization->kind == QUANTIZED_PER_GROUP
                                        ? constant_cast(quantization->scales, DTYPE_BFLOAT16)
                                        : channel_scales(program, quantization, filter->sizes[0]);
    if (filter->dtype == DTYPE_FLOAT32) {
        weights.filter = constant_dequantize(filter->constant, scales);
        filter->quantization = NULL;
        return weights;
    }
    weights.filter = quantization->is_4bit ? constant_pack_nibbles(weights.filter) : weights.filter;
    weights.scales = quantization->scales || !is_static ? scales : NULL;
    if (weights.bias && is_static) {
        quantize_bias(program, node, scales, &weights);
    }
    return weights;
}

/* ---- Keys ---- */

struct filter_use {
    const struct xnn_node *node;
    struct digest contents[2]; /* of the filter and of its scales */
};

static void write_filter_use(const void *data, struct sink sink) {
    const struct filter_use *use = data;
    const struct xnn_node *node = use->node;
    const struct xnn_tensor *tensors[] = {node->inputs[0], node->inputs[1], node->output};
    for (int i = 0; i < 3; i++) {
        const struct quantization *quantization = tensors[i]->quantization;
        SINK_NUMBERS(sink, tensors[i]->dtype, quantization != NULL);
        if (quantization) {
            SINK_NUMBERS(sink, quantization->kind, quantization->span,
                         xnn_float_bits(quantization->scale), quantization->zero_point);
        }
    }
    SINK_NUMBERS(sink, node->kind, node->flags);
    sink.write(sink.data, SPAN_OF_OBJECT(node->inputs[1]->sizes));
    sink.write(sink.data, SPAN_OF_OBJECT(node->parameters));
    sink.write(sink.data, SPAN_OF_OBJECT(use->contents));
}

struct digest xnn_filter_key(struct store *store, const struct xnn_node *node,
                             const struct xnn_weights *weights) {
    struct filter_use use = {node, {stored_digest(store_add(store, weights->filter))}};
    if (weights->scales) {
        use.contents[1] = stored_digest(store_add(store, weights->scales));
    }
    return digest_of(write_filter_use, &use);
}
