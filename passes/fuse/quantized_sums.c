/* Linear layers with zero points, or with groups of weights and an input in floats. Few backends
 * have kernels for them, and dequantizing the weights on each call is some twenty times slower. */
#include "passes/constants/convert.h"
#include "passes/fuse/quantized.h"
#include "passes/rewrite/formula.h"

/* The channels of the images that rows are taken for, and of two of their pixels. */
enum {
    PIXEL = 8,
    PAIR = 2 * PIXEL,
};

struct layer {
    struct builder *builder;
    const struct node *node;
    value_id unrounded;
    struct quantized_weights weights;
    struct quantization *quantization;

    value_id rows; /* the input that the kernels read, as a float32 matrix */
    value_id result;
};

static value_id emit_constant(struct builder *b, const struct constant *constant,
                              const struct quantization *quantization) {
    const struct tensor_type *layout = constant->layout;
    value_id value =
        builder_new_tensor(b, layout_contiguous(b->program, layout, layout->sizes, layout->rank));
    program_value(b->program, value)->constant = constant;
    value_set_quantization(b->program, value, quantization);
    return value;
}

static value_id as_rows(struct builder *b, value_id x) {
    sym count = syms_product(b, syms_slice(sizes_of(b, x), 0, -1));
    return emit_view(b, emit_widen(b, x), SYMS(count, size_of(b, x, -1)));
}

static value_id unless_decomposed(struct builder *b, value_id result, const char *op) {
    const struct node *call = program_value(b->program, result)->producer;
    decline_unless(b, call && call->op == builder_op(b, op), "The backend has no such kernel.");
    return result;
}

/* The product with the levels and their scales, as if all zero points were 0. */
static value_id symmetric_product(const struct layer *layer, value_id x, bool quantize_input) {
    struct builder *b = layer->builder;
    value_id levels = emit_constant(b, program_value(b->program, layer->weights.levels)->constant,
                                    layer->quantization);
    struct sym_list sizes =
        syms_join(b, syms_slice(sizes_of(b, x), 0, -1), SYMS(size_of(b, levels, 0)));
    const struct tensor_type *type =
        layout_contiguous(b->program, type_of(b, x), sizes.items, sizes.count);
    return unless_decomposed(b,
                             emit_typed(b, type, "dealias::quantized_linear", x, levels,
                                        argument_none(), quantize_input),
                             "dealias::quantized_linear");
}

/* ---- Three ways to the symmetric product ---- */

/* With 8-bit levels, the zero points would magnify the rounding of the input too much. */
static void with_rounded_input(void *data) {
    struct layer *layer = data;
    decline_unless(layer->builder, layer->unrounded && layer->weights.is_4bit,
                   "Its input stays in floats.");
    layer->rows = as_rows(layer->builder, layer->unrounded);
    layer->result = symmetric_product(layer, layer->rows, true);
}

static void with_float_input(void *data) {
    struct layer *layer = data;
    layer->rows = as_rows(layer->builder, node_operand(layer->node, 0));
    layer->result = symmetric_product(layer, layer->rows, false);
}

/* A filter that gives the channels of two pixels as those of one. */
static value_id pairing_filter(struct builder *b, value_id like) {
    static const struct quantization whole_numbers = {QUANTIZED_PER_TENSOR, .scale = 1};
    int8_t *ones = NEW_ARRAY(b->program->context, int8_t, (size_t)PAIR * PAIR);
    for (size_t i = 0; i < PAIR; i++) {
        ones[i * PAIR + i % PIXEL * 2 + i / PIXEL] = 1;
    }
    struct tensor_type bytes = *type_of(b, like);
    bytes.dtype = DTYPE_INT8;
    const struct tensor_type *type =
        layout_contiguous(b->program, &bytes, (sym[]){PAIR, PIXEL, 1, 2}, 4);
    return emit_constant(b, constant_of_bytes(b->program, type, ones), &whole_numbers);
}

/* What a kernel that quantizes its input makes of each row. Only such a kernel tells, so the row
 * passes as an image through a convolution that changes nothing else. With a filter of one tap,
 * XNNPACK would choose a scale for each pixel. */
static value_id rounded_rows(struct builder *b, value_id rows) {
    sym pairs = size_of(b, rows, 1) / PAIR;
    value_id images = emit_move_dim(b, emit_unflatten(b, rows, 1, SYMS(1, 2 * pairs, PIXEL)), 3, 1);
    const struct tensor_type *type = layout_contiguous(
        b->program, type_of(b, rows), (sym[]){size_of(b, rows, 0), PAIR, 1, pairs}, 4);
    images =
        emit_typed(b, type, "dealias::quantized_convolution", images, pairing_filter(b, rows),
                   argument_none(), SYMS(1, 2), SYMS(0, 0), SYMS(1, 1), false, SYMS(0, 0), 1, true);
    images = unless_decomposed(b, images, "dealias::quantized_convolution");
    return emit_view(b, emit_move_dim(b, images, 1, 3), sizes_of(b, rows));
}

/* The kernel gets each row and then what rounding takes from it, which leaves the input 16 bits.
 * Rounding loses NaN, so the row's mean times 0 brings it back. */
static void with_input_in_two_terms(void *data) {
    struct layer *layer = data;
    struct builder *b = layer->builder;
    value_id rows = layer->rows = as_rows(b, node_operand(layer->node, 0));
    decline_unless(b, size_of(b, rows, 1) % PAIR == 0, "Its rows make no images.");
    value_id terms = emit_stack(b, TENSORS(rows, emit_sub(b, rows, rounded_rows(b, rows))), 1);
    value_id products = symmetric_product(layer, terms, true);
    value_id sum = emit_add(b, emit_at(b, products, 1, 0), emit_at(b, products, 1, 1));
    layer->result = emit_add(b, sum, emit_mul(b, emit_mean(b, rows, SYMS(1), true), 0.0));
}

/* ---- The layer ---- */

/* x @ (scale * (level - zero point)) lacks the sum of each group of x, times scale * zero point. */
static value_id zero_point_product(const struct layer *layer) {
    struct builder *b = layer->builder;
    sym span = layer->weights.span;
    sym groups = size_of(b, layer->rows, 1) / span;
    struct sym_list sizes = SYMS(size_of(b, layer->weights.levels, 0), groups);
    value_id scales =
        emit_constant(b, constant_cast(layer->quantization->scales, DTYPE_FLOAT32), NULL);
    value_id offsets = emit_mul(b, emit_mul(b, emit_view(b, scales, sizes), (double)span),
                                emit_view(b, layer->weights.zero_points, sizes));
    value_id means =
        emit_mean(b, emit_unflatten(b, layer->rows, 1, SYMS(groups, span)), SYMS(2), false);
    return emit(b, "linear", means, emit_cast(b, offsets, DTYPE_FLOAT32));
}

static void emit_layer(void *data) {
    struct layer *layer = data;
    struct builder *b = layer->builder;
    value_id old = layer->node->results->value;
    decline_unless(b,
                   dtype_to_opmath(dtype_of(b, old)) == DTYPE_FLOAT32 &&
                       rank_of(b, layer->weights.levels) == 2 && layer->weights.axis == 0,
                   "It is no layer on a matrix of weights.");
    if (builder_attempt(b, with_rounded_input, layer) &&
        builder_attempt(b, with_float_input, layer)) {
        with_input_in_two_terms(layer);
    }
    value_id result = layer->result;
    value_id zero_points = layer->weights.zero_points;
    const struct constant *known =
        zero_points ? program_value(b->program, zero_points)->constant : NULL;
    decline_unless(b, known || !zero_points, "Its zero points are no constant.");
    if (known && !constant_is_zeros(known)) {
        result = emit_sub(b, result, zero_point_product(layer));
    }
    value_id bias = unbox_optional_tensor(b->program, layer->node, 2);
    result = emit_view(b, result, sizes_of(b, old));
    result = bias ? emit_add(b, result, emit_widen(b, bias)) : result;
    layer->result = emit_cast(b, result, dtype_of(b, old));
}

value_id emit_linear_as_sum(struct rewriter *rewriter, const struct node *node,
                            value_id unrounded) {
    struct builder *b = &rewriter->builder;
    struct layer layer = {b, node, unrounded,
                          .weights = dequantized_weights(
                              b->program, rewriter_producer(rewriter, node_operand(node, 1)))};
    layer.quantization = symmetric_quantization(b->program, layer.weights);
    if (!layer.quantization || rewriter->graph != b->program->graph) {
        return NO_VALUE;
    }
    if (layer.weights.is_grouped) { /* XNNPACK rounds them so, and both terms must agree */
        layer.quantization->scales = constant_cast(layer.quantization->scales, DTYPE_BFLOAT16);
        layer.quantization->scales_type =
            type_of(b, emit_constant(b, layer.quantization->scales, NULL));
    }
    b->opset = rewriter->run->opset;
    bool is_declined = builder_attempt(b, emit_layer, &layer);
    b->opset = NULL;
    return is_declined ? NO_VALUE : layer.result;
}
