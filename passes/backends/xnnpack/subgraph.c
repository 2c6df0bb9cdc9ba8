#include "passes/backends/xnnpack/subgraph.h"

uint32_t xnn_fixed(struct subgraph *g, sym size, int64_t least) {
    require(g, sym_is_constant(size), "a size that XNNPACK must know ahead is dynamic");
    require(g, size >= least && size <= INT32_MAX, "an argument is out of XNNPACK's range");
    return (uint32_t)size;
}

uint32_t xnn_float_bits(double real) {
    float narrow = (float)real;
    uint32_t bits;
    memcpy(&bits, &narrow, sizeof bits);
    return bits;
}

struct xnn_tensor *xnn_new_like(struct subgraph *g, const struct xnn_tensor *like,
                                struct sym_list sizes) {
    require(g, sizes.count <= XNN_MAX_RANK, "XNNPACK has only tensors of up to 6 dimensions");
    struct xnn_tensor *tensor = NEW(g->program->scratch, struct xnn_tensor);
    tensor->dtype = like->dtype;
    tensor->quantization = like->quantization;
    tensor->rank = sizes.count;
    for (uint32_t d = 0; d < sizes.count; d++) {
        tensor->sizes[d] = sizes.items[d];
    }
    return tensor;
}

struct xnn_tensor *xnn_number(struct subgraph *g, double number) {
    struct xnn_tensor *tensor = NEW(g->program->scratch, struct xnn_tensor);
    struct argument argument = argument_float(number);
    tensor->dtype = DTYPE_FLOAT32;
    tensor->constant = constant_of_number(g->program, &argument, DTYPE_FLOAT32);
    return tensor;
}

struct xnn_tensor *xnn_append(struct subgraph *g, struct xnn_node node, struct xnn_tensor *output) {
    node.output = output;
    node.origin = g->node;
    output->producer = COPY_ARRAY(g->program->scratch, struct xnn_node, &node, 1);
    VECTOR_PUSH(g->program->scratch, &g->nodes, output->producer);
    return output;
}

/* ---- Arithmetic ---- */

struct xnn_tensor *xnn_unary(struct subgraph *g, enum xnn_operator kind, struct xnn_tensor *x) {
    return xnn_append(g, (struct xnn_node){kind, .inputs = {x}}, xnn_new_like(g, x, xnn_sizes(x)));
}

struct xnn_tensor *xnn_binary(struct subgraph *g, enum xnn_operator kind, struct xnn_tensor *x,
                              struct xnn_tensor *y) {
    require(g, x->dtype == y->dtype, "its operands have different dtypes");
    const struct xnn_tensor *shorter = x->rank < y->rank ? x : y;
    struct xnn_tensor *result = xnn_new_like(g, x, xnn_sizes(shorter == x ? y : x));
    for (uint32_t d = 0; d < shorter->rank; d++) {
        sym *size = &result->sizes[result->rank - shorter->rank + d];
        if (shorter->sizes[d] != 1 && (*size == 1 || !sym_is_constant(*size))) {
            *size = shorter->sizes[d];
        }
    }
    return xnn_append(g, (struct xnn_node){kind, .inputs = {x, y}}, result);
}

struct xnn_tensor *xnn_times(struct subgraph *g, struct xnn_tensor *x, double factor) {
    return factor == 1 ? x : xnn_binary(g, XNN_MULTIPLY, x, xnn_number(g, factor));
}

struct xnn_tensor *xnn_clamp(struct subgraph *g, struct xnn_tensor *x, double least, double most) {
    struct xnn_tensor *result = xnn_unary(g, XNN_CLAMP, x);
    result->producer->clamps = true;
    result->producer->least = (float)least;
    result->producer->most = (float)most;
    require(g, result->producer->least < result->producer->most, "its range is empty");
    return result;
}

/* A length of 0 takes the whole of a dimension, however long it is at run time. */
struct xnn_tensor *xnn_narrow(struct subgraph *g, struct xnn_tensor *x, uint32_t axis, sym first,
                              sym length) {
    struct xnn_tensor *part = xnn_new_like(g, x, xnn_sizes(x));
    struct xnn_node node = {XNN_SLICE, .inputs = {x}};
    part->sizes[axis] = xnn_fixed(g, length, 1);
    node.parameters[axis] = xnn_fixed(g, first, 0);
    for (uint32_t d = 0; d < part->rank; d++) {
        node.parameters[part->rank + d] =
            sym_is_constant(part->sizes[d]) ? xnn_fixed(g, part->sizes[d], 1) : 0;
    }
    return xnn_append(g, node, part);
}

/* ---- The same elements in another form ---- */

static bool has_sizes(const struct xnn_tensor *x, struct sym_list sizes) {
    bool same = x->rank == sizes.count;
    for (uint32_t d = 0; same && d < x->rank; d++) {
        same = x->sizes[d] == sizes.items[d];
    }
    return same;
}

static struct xnn_tensor *append_once(struct subgraph *g, struct xnn_node node,
                                      struct xnn_tensor *output) {
    struct xnn_tensor *x = node.inputs[0];
    for (struct xnn_node *old = x->conversions; old; old = old->next_conversion) {
        context_poll(g->program->context);
        if (old->kind == node.kind && old->output->dtype == output->dtype &&
            old->output->quantization == output->quantization &&
            has_sizes(old->output, xnn_sizes(output)) &&
            memcmp(old->parameters, node.parameters, sizeof node.parameters) == 0) {
            return old->output;
        }
    }
    node.next_conversion = x->conversions;
    x->conversions = xnn_append(g, node, output)->producer;
    return output;
}

static uint32_t count_dynamic(struct sym_list sizes) {
    uint32_t count = 0;
    for (uint32_t d = 0; d < sizes.count; d++) {
        count += !sym_is_constant(sizes.items[d]);
    }
    return count;
}

struct xnn_tensor *xnn_reshape(struct subgraph *g, struct xnn_tensor *x, struct sym_list sizes) {
    if (has_sizes(x, sizes)) {
        return x;
    }
    if (x->producer && x->producer->kind == XNN_RESHAPE) {
        return xnn_reshape(g, x->producer->inputs[0], sizes);
    }
    struct xnn_tensor *result = xnn_new_like(g, x, sizes);
    if (x->constant && !count_dynamic(sizes)) {
        result->constant = x->constant;
        result->is_shared = x->is_shared;
        return result;
    }
    require(g, count_dynamic(sizes) <= 1, "XNNPACK infers only one dynamic size of a reshape");
    struct xnn_node node = {XNN_RESHAPE, .inputs = {x}};
    for (uint32_t d = 0; d < sizes.count; d++) {
        node.parameters[d] = sym_is_constant(sizes.items[d]) ? xnn_fixed(g, sizes.items[d], 1) : 0;
    }
    return append_once(g, node, result);
}

static const struct constant *transposed_constant(struct subgraph *g, const struct xnn_tensor *x,
                                                  struct order order) {
    struct step reshape =
        step_to_sizes(g->program, STEP_RESHAPE, x->constant->layout, x->sizes, x->rank);
    const struct constant *view = constant_view(x->constant, &reshape);
    if (view) {
        struct step permute = step_permute(g->program, view->layout, order.dims);
        view = constant_view(view, &permute);
    }
    require(g, view, "a constant operand cannot be rearranged");
    return view;
}

struct xnn_tensor *xnn_transpose(struct subgraph *g, struct xnn_tensor *x, struct order order) {
    struct xnn_tensor *result = xnn_new_like(g, x, xnn_sizes(x));
    struct xnn_node node = {XNN_TRANSPOSE, .inputs = {x}};
    bool moves = false;
    bool is_identity = true;
    for (uint32_t d = 0, last = 0; d < x->rank; d++) {
        node.parameters[d] = order.dims[d];
        result->sizes[d] = x->sizes[order.dims[d]];
        is_identity &= order.dims[d] == d;
        if (result->sizes[d] != 1) {
            moves |= order.dims[d] < last;
            last = order.dims[d];
        }
    }
    if (is_identity || (!moves && count_dynamic(xnn_sizes(x)) <= 1)) {
        return xnn_reshape(g, x, xnn_sizes(result));
    }
    if (x->constant) {
        result->constant = transposed_constant(g, x, order);
        result->is_shared = x->is_shared;
        return result;
    }
    return append_once(g, node, result);
}

struct xnn_tensor *xnn_convert(struct subgraph *g, struct xnn_tensor *x, enum dtype dtype,
                               const struct quantization *quantization) {
    if (x->dtype == dtype) {
        return x;
    }
    struct xnn_tensor like = {.dtype = dtype, .quantization = quantization};
    return append_once(g, (struct xnn_node){XNN_CONVERT, .inputs = {x}},
                       xnn_new_like(g, &like, xnn_sizes(x)));
}

struct xnn_tensor *xnn_widen(struct subgraph *g, struct xnn_tensor *x) {
    return x->dtype == DTYPE_FLOAT16 ? xnn_convert(g, x, DTYPE_FLOAT32, NULL) : x;
}
