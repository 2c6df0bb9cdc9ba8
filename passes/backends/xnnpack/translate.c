#include "passes/backends/xnnpack/translate.h"

#include "passes/ops/promotion.h"

/* ---- Orders ---- */

uint32_t value_rank(const struct subgraph *g, value_id value) {
    return program_type(g->program, value)->rank;
}

uint32_t value_dim(struct subgraph *g, value_id value, int64_t dim) {
    int64_t rank = value_rank(g, value);
    require(g, dim >= -rank && dim < rank, "a dimension is out of range");
    return (uint32_t)(dim < 0 ? dim + rank : dim);
}

uint32_t order_position(struct order order, uint32_t dim) {
    uint32_t position = 0;
    while (order.dims[position] != dim) {
        position++;
    }
    return position;
}

struct order order_with_last(struct order order, uint32_t rank, uint32_t dim) {
    for (uint32_t d = order_position(order, dim); d + 1 < rank; d++) {
        order.dims[d] = order.dims[d + 1];
    }
    order.dims[rank - 1] = (uint8_t)dim;
    return order;
}

/* ---- Operands and results ---- */

static struct xnn_tensor *tensor_for(struct subgraph *g, value_id value, struct order order) {
    const struct tensor_type *type = program_type(g->program, value);
    struct xnn_tensor like = {type->dtype, .quantization = type->quantization};
    struct xnn_tensor *tensor = xnn_new_like(g, &like, (struct sym_list){type->sizes, type->rank});
    for (uint32_t d = 0; d < type->rank; d++) {
        tensor->sizes[d] = type->sizes[order.dims[d]];
    }
    return tensor;
}

struct held_value {
    struct xnn_tensor *tensor;
    struct order order;
};

static struct held_value hold(struct subgraph *g, value_id value, struct xnn_tensor *tensor,
                              struct order order) {
    struct held_value *place = NEW(g->program->scratch, struct held_value);
    map_add(g->program->scratch, &g->values, value, place);
    return *place = (struct held_value){tensor, order};
}

/* What no node of the subgraph has defined comes from outside. */
static struct held_value held(struct subgraph *g, value_id value) {
    const struct held_value *known = map_find(&g->values, value);
    if (known) {
        return *known;
    }
    struct xnn_tensor *tensor = tensor_for(g, value, ORDER_PLAIN);
    tensor->constant = program_value(g->program, value)->constant;
    tensor->external = value;
    tensor->is_shared = g->is_shared && g->is_shared[value];
    return hold(g, value, tensor, ORDER_PLAIN);
}

struct order order_of(struct subgraph *g, value_id value) {
    return held(g, value).order;
}

static bool is_plain(struct order order) {
    return memcmp(&order, &ORDER_PLAIN, sizeof order) == 0;
}

/* An operand with fewer dimensions is reshaped to follow, which takes all but one to be static. */
struct order order_of_operands(struct subgraph *g) {
    const struct tensor_type *result = program_type(g->program, g->node->results->value);
    struct order best = ORDER_PLAIN;
    bool is_settled = false;
    FOR_EACH_OPERAND (operand, g->node) {
        const struct tensor_type *type = program_type(g->program, operand->value);
        struct held_value place = held(g, operand->value);
        if (type->rank < result->rank && type->rank > 1 && !type_is_static(type)) {
            return ORDER_PLAIN;
        }
        if (type->rank == result->rank && !place.tensor->constant && !is_settled) {
            is_settled = tensor_type_same_sizes(type, result);
            best = is_settled || is_plain(best) ? place.order : best;
        }
    }
    return best;
}

struct xnn_tensor *operand_in(struct subgraph *g, value_id value, struct order order) {
    struct held_value place = held(g, value);
    struct order change = ORDER_PLAIN;
    for (uint32_t d = 0; d < place.tensor->rank; d++) {
        change.dims[d] = (uint8_t)order_position(place.order, order.dims[d]);
    }
    return xnn_transpose(g, place.tensor, change);
}

struct xnn_tensor *broadcast_operand(struct subgraph *g, const struct argument *operand,
                                     struct order order) {
    if (operand->kind != ARGUMENT_TENSOR) {
        require(g, argument_number_dtype(operand) && operand->kind != ARGUMENT_COMPLEX,
                "an operand is no real number");
        return xnn_number(g, argument_to_double(operand));
    }
    uint32_t rank = value_rank(g, g->node->results->value);
    uint32_t own_rank = value_rank(g, operand->value);
    require(g, own_rank <= rank, "an operand has more dimensions than the result");
    if (own_rank == rank || !own_rank || is_plain(order)) {
        return operand_in(g, operand->value, order);
    }
    struct xnn_tensor *tensor = operand_in(g, operand->value, ORDER_PLAIN);
    sym sizes[XNN_MAX_RANK];
    for (uint32_t d = 0; d < rank; d++) {
        sizes[d] = d + own_rank < rank ? 1 : tensor->sizes[d + own_rank - rank];
    }
    return xnn_transpose(g, xnn_reshape(g, tensor, (struct sym_list){sizes, rank}), order);
}

struct xnn_tensor *new_result(struct subgraph *g, struct order order) {
    return tensor_for(g, g->node->results->value, order);
}

void set_result(struct subgraph *g, struct xnn_tensor *tensor, struct order order) {
    const struct xnn_tensor *wanted = new_result(g, order);
    bool fits = tensor->rank == wanted->rank;
    for (uint32_t d = 0; fits && d < tensor->rank; d++) {
        fits = !sizes_clash(g->program->syms, tensor->sizes[d], wanted->sizes[d]);
    }
    require(g, fits, "its result has other sizes than XNNPACK would give it");
    if (tensor->producer) { /* later rules must see a dynamic size as the graph spells it */
        memcpy(tensor->sizes, wanted->sizes, sizeof tensor->sizes);
    }
    require(g, quantization_equal(tensor->quantization, wanted->quantization),
            "its result is quantized in another way than XNNPACK would");
    hold(g, g->node->results->value, xnn_convert(g, tensor, wanted->dtype, NULL), order);
}

/* ---- Nodes ---- */

static void require_tensors(struct subgraph *g, const struct argument *arguments, uint32_t count,
                            bool takes_int8) {
    FOR_EACH_LEAF (leaf, arguments, count) {
        require(g, leaf->kind == ARGUMENT_TENSOR, "an argument is a number that varies");
        const struct tensor_type *type = program_type(g->program, leaf->value);
        require(g,
                type->dtype == DTYPE_FLOAT32 || type->dtype == DTYPE_FLOAT16 ||
                    (takes_int8 && type->quantization),
                "XNNPACK computes only in float32, float16 and quantized int8");
        require(g, type->rank <= XNN_MAX_RANK && type->layout == LAYOUT_STRIDED,
                "XNNPACK has only dense tensors of up to 6 dimensions");
    }
}

/* Whether a tensor has the size `rows`. If there is such a size, all others must be static. */
static bool require_elements(struct subgraph *g, const struct argument *arguments, uint32_t count,
                             sym rows) {
    bool has_rows = false;
    FOR_EACH_LEAF (leaf, arguments, count) {
        const struct tensor_type *type = program_type(g->program, leaf->value);
        for (uint32_t d = 0; d < type->rank; d++) {
            sym size = type->sizes[d];
            int64_t example = 0;
            has_rows |= size == rows;
            require(g,
                    rows != SYM_NONE
                        ? size == rows || (sym_is_constant(size) && size > 0)
                        : sym_range(g->program->syms, size).least > 0 ||
                              (sym_hint(g->program->syms, size, &example) && example > 0),
                    "a tensor is empty, or may be for some data");
        }
    }
    return has_rows;
}

/* XNNPACK fails on some empty tensors. So a size that data may make 0 must pass from an operand to
 * the result: the partition is then skipped. */
static void require_no_empty_call(struct subgraph *g) {
    const struct node *node = g->node;
    sym rows = node_size_from_data(g->program, node);
    require_elements(g, node->results, node->result_count, rows);
    require(g, require_elements(g, node->arguments, node->argument_count, rows) || rows == SYM_NONE,
            "a tensor is empty, or may be for some data");
}

static void translate_node(void *data) {
    struct subgraph *g = data;
    const struct node *node = g->node;
    bool takes_int8 = node_is_quantized(node) || node_only_moves(node) || node->op->id == OP_CAT ||
                      op_has(node->op, OP_IS_CUSTOM);
    require(g, node_only_result(node) && !node->autocast, "XNNPACK has no such operator");
    require_tensors(g, node->arguments, node->argument_count, takes_int8);
    require_tensors(g, node->results, node->result_count, takes_int8);
    require_no_empty_call(g);
    require(g, value_rank(g, node->results->value) > 0, "its result has no dimension");
    node->op->kernels[KEY_XNNPACK]->boxed(g, g->program, node);
}

const char *xnn_why_unsupported(const struct program *program, const void *analysis,
                                const struct node *node) {
    (void)analysis;
    struct subgraph g = {program, .node = node};
    return node->op->kernels[KEY_XNNPACK] ? context_attempt(program->context, translate_node, &g)
                                          : "XNNPACK has no such operator";
}

/* Whether a rule declines does not depend on the order in which its operands are held. */
struct translation xnn_translate(struct pass_run *run, const void *analysis,
                                 const struct partition *partition) {
    struct subgraph *g = &(struct subgraph){run->program, .is_shared = analysis};
    for (uint32_t i = 0; i < partition->nodes.count; i++) {
        g->node = partition->nodes.items[i];
        const char *reason = context_attempt(g->program->context, translate_node, g);
        if (reason) {
            node_fail(g->program, g->node, ERROR_INTERNAL,
                      "XNNPACK took the node, but %s. Use delegate=none.", reason);
        }
    }
    struct xnn_tensor **outputs =
        NEW_ARRAY(g->program->scratch, struct xnn_tensor *, partition->outputs.count);
    for (uint32_t i = 0; i < partition->outputs.count; i++) {
        g->node = program_value(g->program, partition->outputs.items[i])->producer;
        struct xnn_tensor *tensor = operand_in(g, partition->outputs.items[i], ORDER_PLAIN);
        outputs[i] =
            tensor->producer && !tensor->external ? tensor : xnn_unary(g, XNN_COPY, tensor);
        outputs[i]->external = partition->outputs.items[i];
    }
    struct translation translation = {.outputs = partition->outputs};
    xnn_write_blob(g, run, &translation, outputs);
    return translation;
}
