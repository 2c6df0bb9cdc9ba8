/* Our own quantized operators (ops/fused.txt), computed in floats. */
#include "passes/decompose/decomposition.h"
#include "proto/ir/quantization.h"

#define PT2E(name) "torch.ops.quantized_decomposed." name ".default"

/* ---- Levels of 4 bits, in rows of an even length ---- */

/* A byte holds a weight of the left half of a row, plus 8, and 16 times one of the right half. The
 * packing is folded, since it depends on weights alone. */
static value_id packed(struct builder *b, value_id matrix) {
    sym half = size_of(b, matrix, 1) / 2;
    return emit_add(b, emit_add(b, emit_narrow(b, matrix, 1, 0, half), 8),
                    emit_mul(b, emit_narrow(b, matrix, 1, half, half), 16));
}

/* From those bytes to the levels, both as floats. */
static value_id unpacked(struct builder *b, value_id bytes) {
    value_id right = emit(b, "floor", emit_mul(b, bytes, 1.0 / 16));
    value_id left = emit_sub(b, emit_sub(b, bytes, emit_mul(b, right, 16.0)), 8.0);
    return emit_cat(b, TENSORS(left, right), -1);
}

/* ---- Operators on tensors whose types are quantized ---- */

/* The reals that a tensor stands for. */
static value_id dequantized(struct builder *b, value_id x) {
    const struct quantization *quantization = type_of(b, x)->quantization;
    if (dtype_of(b, x) != DTYPE_INT8) {
        return emit_widen(b, x);
    }
    decline_unless(b, quantization, "The scale of an operand is not known.");
    bool packs = quantization->is_4bit && rank_of(b, x) == 2 && size_of(b, x, 1) % 2 == 0;
    value_id levels = emit_cast(b, packs ? packed(b, x) : x, DTYPE_FLOAT32);
    levels = packs ? unpacked(b, levels) : levels;
    if (!quantization->scales) {
        return emit_scale(b, emit_sub(b, levels, quantization->zero_point), quantization->scale);
    }
    value_id scales = builder_new_tensor(b, quantization->scales_type);
    program_value(b->program, scales)->constant = quantization->scales;
    scales = emit_flatten(b, emit_cast(b, scales, DTYPE_FLOAT32));
    if (quantization->kind == QUANTIZED_PER_GROUP) {
        levels = emit_view(b, levels, SYMS(numel_of(b, scales), quantization->span));
    }
    scales = emit_along(b, scales, quantization->axis, rank_of(b, levels));
    return emit_view(b, emit_mul(b, levels, scales), sizes_of(b, x));
}

/* Rounds each item, which is made of the last `rank` dimensions, to int8 with a scale of its own.
 */
static value_id rounded_by_item(struct builder *b, value_id x, uint32_t rank) {
    sym length = sym_product(b->program->syms, sizes_of(b, x).items + rank_of(b, x) - rank, rank);
    value_id items = emit_view(b, x, SYMS(size_div(b, numel_of(b, x), length), length));
    struct tensor_list chosen =
        emit_tuple(b, PT2E("choose_qparams_per_token_asymmetric"), items, DTYPE_INT8);
    value_id levels = emit(b, PT2E("quantize_per_token"), items, chosen.items[0], chosen.items[1],
                           INT8_MIN, INT8_MAX, DTYPE_INT8);
    items = emit(b, PT2E("dequantize_per_token"), levels, chosen.items[0], chosen.items[1],
                 INT8_MIN, INT8_MAX, DTYPE_INT8, DTYPE_FLOAT32);
    return emit_view(b, items, sizes_of(b, x));
}

static void compute_in_floats(void *data, const struct program *program, const struct node *node) {
    struct expansion *expansion = data;
    struct builder *b = expansion->builder;
    const struct op *op = forwarded_op(b, node);
    uint32_t count = op->schema.parameter_count;
    struct argument *arguments =
        COPY_ARRAY(program->scratch, struct argument, node->arguments, count);
    FOR_EACH_LEAF (operand, arguments, count) {
        operand->value = dequantized(b, operand->value);
    }
    const struct argument *quantize_input = node_argument(node, SPAN("quantize_input"));
    if (quantize_input && quantize_input->integer) {
        arguments->value = rounded_by_item(b, arguments->value, rank_of(b, arguments[1].value) - 1);
    }
    value_id real = emit_boxed(b, op, arguments, count).items[0];
    const struct tensor_type *type = type_of(b, node->results->value);
    expansion->results =
        RESULTS(b, type->quantization
                       ? emit(b, PT2E("quantize_per_tensor"), real, type->quantization->scale,
                              type->quantization->zero_point, INT8_MIN, INT8_MAX, DTYPE_INT8)
                       : emit_cast(b, real, type->dtype));
}

#define IN_FLOATS(name) FORWARDING(compute_in_floats, name)

/* ---- Embeddings. Only the rows that are taken are dequantized. ---- */

static value_id rows_of(struct builder *b, value_id matrix, value_id indices) {
    return emit_cast(b, emit(b, "embedding", matrix, indices), DTYPE_FLOAT32);
}

static struct tensor_list embedding(struct builder *b, const struct node *node) {
    value_id levels = node_operand(node, 0);
    value_id scales = node_operand(node, 1);
    value_id zero_points = unbox_optional_tensor(b->program, node, 2);
    value_id indices = node_operand(node, 3);
    sym width = size_of(b, levels, 1);
    sym groups = numel_of(b, scales) / size_of(b, levels, 0);
    struct sym_list by_row = SYMS(size_of(b, levels, 0), groups);
    value_id rows = unbox_bool(b->program, node, 4) && width % 2 == 0
                        ? unpacked(b, rows_of(b, packed(b, levels), indices))
                        : rows_of(b, levels, indices);
    rows = emit_unflatten(b, rows, -1, SYMS(groups, width / groups));
    if (zero_points) {
        zero_points = rows_of(b, emit_view(b, zero_points, by_row), indices);
        rows = emit_sub(b, rows, emit_unsqueeze(b, zero_points, -1));
    }
    scales = rows_of(b, emit_view(b, scales, by_row), indices);
    rows = emit_mul(b, rows, emit_unsqueeze(b, scales, -1));
    value_id result = node->results->value;
    return RESULTS(b, emit_cast(b, emit_view(b, rows, sizes_of(b, result)), dtype_of(b, result)));
}
BOXED_DECOMPOSITION(embedding);

const struct kernel_entry quantized_layer_decompositions[] = {
    {IN_FLOATS("linear"), "dealias::quantized_linear"},
    {IN_FLOATS("convolution"), "dealias::quantized_convolution"},
    {IN_FLOATS("relu"), "dealias::quantized_relu"},
    {IN_FLOATS("hardtanh"), "dealias::quantized_hardtanh"},
    {IN_FLOATS("clamp"), "dealias::quantized_clamp"},
    {IN_FLOATS("add.Tensor"), "dealias::quantized_add"},
    {IN_FLOATS("sub.Tensor"), "dealias::quantized_sub"},
    {IN_FLOATS("mul.Tensor"), "dealias::quantized_mul"},
    {IN_FLOATS("max_pool2d"), "dealias::quantized_max_pool2d"},
    {IN_FLOATS("mean.dim"), "dealias::quantized_mean"},
    {&embedding_kernel, "dealias::quantized_embedding"},
    {0},
};
