#include "passes/decompose/quantized_embeddings.h"

#include "passes/decompose/decomposition.h"
#include "passes/rewrite/rewriter.h"

/* A matrix whose rows are cut into `groups` parts, each with a scale and perhaps a zero point. */
struct quantized_table {
    value_id levels;
    value_id scales;
    value_id zero_points;
    sym groups;
    bool is_4bit;
};

static bool dequantizes(const struct node *node) {
    static const struct span targets[] = {
        SPAN_INITIALIZER("torch.ops.torchao.dequantize_affine.default"),
        SPAN_INITIALIZER("torch.ops.quantized_decomposed.dequantize_per_channel.default"),
        SPAN_INITIALIZER("torch.ops.quantized_decomposed.dequantize_per_channel_group.default"),
    };
    bool found = false;
    for (size_t i = 0;
         node && op_has(node->op, OP_IS_CUSTOM) && i < sizeof targets / sizeof *targets; i++) {
        found |= span_equal(node->op->target, targets[i]);
    }
    return found;
}

static value_id tensor_named(const struct node *node, struct span name, struct span plural) {
    const struct argument *argument = node_argument(node, name);
    argument = argument ? argument : node_argument(node, plural);
    return argument && argument->kind == ARGUMENT_TENSOR ? argument->value : NO_VALUE;
}

static bool is_within(const struct argument *argument, int64_t least, int64_t most) {
    return argument && argument->kind == ARGUMENT_INT && argument->integer >= least &&
           argument->integer <= most;
}

/* `levels` is NO_VALUE if the node dequantizes in any other way. */
static struct quantized_table table_of(struct builder *b, const struct node *node) {
    struct quantized_table table = {tensor_named(node, SPAN("input"), SPAN("input")),
                                    tensor_named(node, SPAN("scale"), SPAN("scales")),
                                    tensor_named(node, SPAN("zero_point"), SPAN("zero_points")),
                                    .is_4bit =
                                        is_within(node_argument(node, SPAN("quant_min")), -8, 7) &&
                                        is_within(node_argument(node, SPAN("quant_max")), -8, 7)};
    const struct argument *axis = node_argument(node, SPAN("axis"));
    const struct argument *block = node_argument(node, SPAN("block_size"));
    if (!table.levels || !table.scales || rank_of(b, table.levels) != 2 ||
        (axis && !is_within(axis, 0, 0)) ||
        (block &&
         !(block->kind == ARGUMENT_LIST && block->count == 2 && is_within(block->items, 1, 1)))) {
        return (struct quantized_table){0};
    }
    sym rows = size_of(b, table.levels, 0);
    sym width = size_of(b, table.levels, 1);
    sym count = numel_of(b, table.scales);
    if (rows <= 0 || width <= 0 || count <= 0 || count % rows || width % (count / rows) ||
        (table.zero_points && numel_of(b, table.zero_points) != count)) {
        return (struct quantized_table){0};
    }
    table.groups = count / rows;
    table.is_4bit &= width % 2 == 0 && dtype_of(b, table.levels) == DTYPE_INT8;
    return table;
}

static value_id rows_of(struct builder *b, value_id matrix, value_id indices) {
    return emit_cast(b, emit(b, "embedding", matrix, indices), DTYPE_FLOAT32);
}

/* A byte holds a weight of the left half of a row, plus 8, and 16 times one of the right half. The
 * packing is folded, since it depends on weights alone. */
static value_id rows_of_nibbles(struct builder *b, value_id matrix, value_id indices) {
    sym half = size_of(b, matrix, 1) / 2;
    value_id packed = emit_add(b, emit_add(b, emit_narrow(b, matrix, 1, 0, half), 8),
                               emit_mul(b, emit_narrow(b, matrix, 1, half, half), 16));
    value_id bytes = rows_of(b, packed, indices);
    value_id right = emit(b, "floor", emit_mul(b, bytes, 1.0 / 16));
    value_id left = emit_sub(b, emit_sub(b, bytes, emit_mul(b, right, 16.0)), 8.0);
    return emit_cat(b, TENSORS(left, right), -1);
}

static value_id parameters_of(struct builder *b, struct quantized_table table, value_id parameters,
                              value_id indices) {
    value_id matrix = emit_view(b, parameters, SYMS(size_of(b, table.levels, 0), table.groups));
    return emit_unsqueeze(b, rows_of(b, matrix, indices), -1);
}

static bool gather_first(struct rewriter *rewriter, struct node *node) {
    struct builder *b = &rewriter->builder;
    const struct node *source = node->op == builder_op(b, "embedding") && !node->autocast
                                    ? rewriter_producer(rewriter, node_operand(node, 0))
                                    : NULL;
    struct quantized_table table =
        dequantizes(source) ? table_of(b, source) : (struct quantized_table){0};
    value_id result = node_only_result(node);
    if (!table.levels || !result || dtype_of(b, result) == DTYPE_FLOAT64) {
        return false;
    }
    value_id indices = node_operand(node, 1);
    value_id rows = table.is_4bit ? rows_of_nibbles(b, table.levels, indices)
                                  : rows_of(b, table.levels, indices);
    rows = emit_unflatten(b, rows, -1, SYMS(table.groups, size_of(b, rows, -1) / table.groups));
    if (table.zero_points) {
        rows = emit_sub(b, rows, parameters_of(b, table, table.zero_points, indices));
    }
    rows = emit_mul(b, rows, parameters_of(b, table, table.scales, indices));
    rows = emit_cast(b, emit_view(b, rows, sizes_of(b, result)), dtype_of(b, result));
    return rewriter_replace(rewriter, node, rows, "quantized_embeddings",
                            "only the rows that it takes are dequantized");
}

void decompose_quantized_embeddings(struct pass_run *run) {
    if (graph_has_node(run->program->graph, dequantizes)) {
        rewrite_program(run, (struct rewrite_rules){.visit = gather_first});
        remove_unused(run, dequantizes);
    }
}
