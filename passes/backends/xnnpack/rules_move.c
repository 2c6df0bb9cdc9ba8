/* The operators that only move or convert elements. */
#include "passes/backends/xnnpack/translate.h"
#include "passes/ops/quantizers.h"

/* The most ones that we store in order to repeat elements. */
enum {
    MOST_REPEATS = 4096
};

static const struct step *step_of(struct subgraph *g) {
    require(g, g->node->step, "XNNPACK has no such operator");
    return g->node->step;
}

static void identity(struct subgraph *g, value_id x) {
    struct order order = order_of(g, x);
    set_result(g, operand_in(g, x, order), order);
}
XNN_RULE(identity, TENSOR);

static void convert(struct subgraph *g, value_id x, value_id integers, value_id reals,
                    const struct quantization *quantization) {
    require(
        g,
        quantization &&
            quantization_equal(quantization, program_type(g->program, integers)->quantization) &&
            program_type(g->program, reals)->dtype == DTYPE_FLOAT32,
        "XNNPACK converts only between float32 and the whole range of int8");
    struct order order = order_of(g, x);
    const struct xnn_tensor *result = new_result(g, order);
    set_result(g, xnn_convert(g, operand_in(g, x, order), result->dtype, result->quantization),
               order);
}

static void quantize(struct subgraph *g, value_id x) {
    convert(g, x, g->node->results->value, x, quantizes_statically(g->program, g->node));
}
XNN_RULE(quantize, TENSOR);

static void dequantize(struct subgraph *g, value_id x) {
    convert(g, x, x, g->node->results->value, dequantizes_statically(g->program, g->node));
}
XNN_RULE(dequantize, TENSOR);

static void reshape(struct subgraph *g, value_id x) {
    struct sym_list sizes = xnn_sizes(new_result(g, ORDER_PLAIN));
    set_result(g, xnn_reshape(g, operand_in(g, x, ORDER_PLAIN), sizes), ORDER_PLAIN);
}
XNN_RULE(reshape, TENSOR);

static void permute(struct subgraph *g, value_id x) {
    struct order order = order_of(g, x);
    struct order renamed = ORDER_PLAIN;
    for (uint32_t d = 0; d < value_rank(g, x); d++) {
        renamed.dims[order_position(order, step_of(g)->order[d])] = (uint8_t)d;
    }
    set_result(g, operand_in(g, x, order), renamed);
}
XNN_RULE(permute, TENSOR);

static struct xnn_tensor *sliced(struct subgraph *g, value_id x, struct order order, sym length) {
    const struct step *step = step_of(g);
    sym first = step_first(g->program, step, program_type(g->program, x));
    return xnn_narrow(g, operand_in(g, x, order), order_position(order, step->dim), first, length);
}

static void slice(struct subgraph *g, value_id x) {
    struct order order = order_of(g, x);
    require(g, step_of(g)->stride == 1, "XNNPACK has no strided slice");
    set_result(g, sliced(g, x, order, step_length(step_of(g))), order);
}
XNN_RULE(slice, TENSOR);

static void select_index(struct subgraph *g, value_id x) {
    struct sym_list sizes = xnn_sizes(new_result(g, ORDER_PLAIN));
    set_result(g, xnn_reshape(g, sliced(g, x, ORDER_PLAIN, 1), sizes), ORDER_PLAIN);
}
XNN_RULE(select_index, TENSOR);

struct xnn_tensor *xnn_repeat(struct subgraph *g, struct xnn_tensor *x, struct sym_list repeats) {
    require(g, !x->quantization, "XNNPACK has no such operator for int8");
    struct xnn_tensor *ones = xnn_new_like(g, xnn_widen(g, x), repeats);
    int64_t count = 1;
    for (uint32_t d = 0; d < repeats.count; d++) {
        count *= xnn_fixed(g, repeats.items[d], 1);
        require(g, count <= MOST_REPEATS, "it repeats its operand too often");
    }
    const struct constant *one = xnn_number(g, 1)->constant;
    struct step step =
        step_to_sizes(g->program, STEP_EXPAND, one->layout, repeats.items, repeats.count);
    ones->constant = constant_view(one, &step);
    return xnn_binary(g, XNN_MULTIPLY, xnn_widen(g, x), ones);
}

static void expand(struct subgraph *g, const struct argument *x) {
    struct order order = order_of_operands(g);
    struct xnn_tensor *operand = broadcast_operand(g, x, order);
    struct xnn_tensor *repeats = new_result(g, order);
    for (uint32_t d = 0; d < operand->rank; d++) {
        if (operand->sizes[operand->rank - 1 - d] != 1) {
            repeats->sizes[repeats->rank - 1 - d] = 1;
        }
    }
    set_result(g, xnn_repeat(g, operand, xnn_sizes(repeats)), order);
}
XNN_RULE(expand, ANY);

static struct xnn_tensor *joined(struct subgraph *g, struct xnn_tensor **pieces, uint32_t count,
                                 uint32_t axis) {
    static const enum xnn_operator kinds[] = {
        [2] = XNN_CONCATENATE_2, XNN_CONCATENATE_3, XNN_CONCATENATE_4, XNN_CONCATENATE_5};
    if (count == 1) {
        return pieces[0];
    }
    struct xnn_node node = {.parameters = {axis}};
    struct xnn_tensor *whole = xnn_new_like(g, pieces[0], xnn_sizes(pieces[0]));
    uint32_t share = (count + XNN_MAX_INPUTS - 1) / XNN_MAX_INPUTS;
    whole->sizes[axis] = 0;
    for (uint32_t i = 0, first = 0; first < count; i++, first += share) {
        node.inputs[i] =
            joined(g, pieces + first, share < count - first ? share : count - first, axis);
        node.kind = kinds[i + 1];
        whole->sizes[axis] =
            sym_add(g->program->syms, whole->sizes[axis], node.inputs[i]->sizes[axis]);
    }
    return xnn_append(g, node, whole);
}

static void concatenate(struct subgraph *g, struct tensor_list values, int64_t dim) {
    require(g, values.count && values.count < XNN_MAX_EXTERNALS / 4, "it has too many operands");
    struct order order = order_of_operands(g);
    const struct xnn_tensor *result = new_result(g, order);
    struct xnn_tensor **pieces = NEW_ARRAY(g->program->scratch, struct xnn_tensor *, values.count);
    for (uint32_t i = 0; i < values.count; i++) {
        require(g, value_rank(g, values.items[i]) == result->rank, "its operands differ in rank");
        pieces[i] = operand_in(g, values.items[i], order);
        require(g,
                pieces[i]->dtype == result->dtype &&
                    quantization_equal(pieces[i]->quantization, result->quantization),
                "its operands have different dtypes");
    }
    uint32_t axis = order_position(order, value_dim(g, values.items[0], dim));
    set_result(g, joined(g, pieces, values.count, axis), order);
}
XNN_RULE(concatenate, TENSORS, INT);

/* The amounts come in pairs, from the last dimension to the first. */
static void pad(struct subgraph *g, value_id x, struct sym_list amounts, double filler) {
    struct order order = order_of(g, x);
    struct xnn_node node = {XNN_PAD, .inputs = {operand_in(g, x, order)}};
    uint32_t rank = value_rank(g, x);
    require(g, !node.inputs[0]->quantization, "XNNPACK has no such operator for int8");
    require(g, amounts.count % 2 == 0 && amounts.count <= 2 * rank, "a dimension is out of range");
    struct xnn_tensor *padded = xnn_new_like(g, node.inputs[0], xnn_sizes(node.inputs[0]));
    for (uint32_t i = 0; i < amounts.count; i++) {
        uint32_t axis = order_position(order, rank - 1 - i / 2);
        node.parameters[i % 2 * rank + axis] = xnn_fixed(g, amounts.items[i], 0);
        padded->sizes[axis] = sym_add(g->program->syms, padded->sizes[axis], amounts.items[i]);
    }
    node.parameters[(size_t)2 * rank] = xnn_float_bits(filler);
    set_result(g, xnn_append(g, node, padded), order);
}
XNN_RULE(pad, TENSOR, SYMS, FLOAT);

const struct kernel_entry xnnpack_move_rules[] = {
    {&identity_kernel, "clone detach lift_fresh_copy _to_copy"},
    {&quantize_kernel, "torch.ops.quantized_decomposed.quantize_per_tensor.default"},
    {&dequantize_kernel, "torch.ops.quantized_decomposed.dequantize_per_tensor.default"},
    {&reshape_kernel, "reshape"},
    {&permute_kernel, "permute"},
    {&slice_kernel, "slice.Tensor"},
    {&select_index_kernel, "select.int"},
    {&expand_kernel, "expand"},
    {&concatenate_kernel, "cat"},
    {&pad_kernel, "constant_pad_nd"},
    {0},
};
