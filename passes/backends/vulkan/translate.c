/* Runs the rule of a node, and keeps track of which value of the device each of the program's is.
 */
#include <math.h>

#include "passes/backends/vulkan/builder.h"

void vk_builder_restart(struct vk_builder *b) {
    struct vk_graph *graph = &b->graph;
    graph->values.count = graph->calls.count = graph->inputs.count = graph->outputs.count = 0;
    graph->nonzero_sizes.count = 0;
    graph->is_dynamic = false;
    b->sources.count = 0;
    b->generation++;
    memset(b->recent_numbers, 0, sizeof b->recent_numbers);
    vk_add_value(graph, (struct vk_value){.kind = VK_KIND_NONE});
}

static void run_rule(void *data) {
    struct vk_builder *b = data;
    const struct node *node = b->node;
    const struct kernel *rule = node->op->kernels[KEY_VULKAN];
    vk_require(b, rule && node->result_count, "the Vulkan runtime has no operator for it");
    vk_require(b, argument_is_value(node->results) || node->op->id == OP_AUTO_FUNCTIONALIZED,
               "its result is not used");
    vk_require(b, !node->autocast, "the runtime has no autocast");
    FOR_EACH_OPERAND (operand, node) {
        vk_require(b, operand->kind == ARGUMENT_TENSOR || operand->kind == ARGUMENT_SYM_INT,
                   "the only scalars that vary on the device are integers");
    }
    rule->boxed(b, b->program, node);
}

const char *vk_translate(struct vk_builder *b, const struct node *node) {
    context_poll(b->program->context);
    b->node = node;
    b->first_new = b->graph.values.count;
    return context_attempt(b->graph.context, run_rule, b);
}

/* ---- Types ---- */

enum vk_dtype vk_dtype_of(struct vk_builder *b, enum dtype dtype) {
    switch (dtype) {
    case DTYPE_FLOAT32:
        return VK_FLOAT;
    case DTYPE_INT32:
    case DTYPE_INT64:
        return VK_INT32;
    case DTYPE_BOOL:
        return VK_BOOL;
    default:
        context_decline(b->graph.context,
                        "we use only float32, int32, int64 and bool on the device");
    }
}

struct vk_shape vk_shape_of_value(struct vk_builder *b, value_id value) {
    const struct tensor_type *type = vk_type(b, value);
    vk_require(b, type && type->layout == LAYOUT_STRIDED && type->rank <= VK_MAX_RANK,
               "the device has only dense tensors of up to eight dimensions");
    struct vk_shape shape = vk_ones(type->rank ? type->rank : 1);
    for (uint32_t d = 0; d < type->rank; d++) {
        shape.sizes[d] = type->sizes[d];
    }
    return shape;
}

double vk_number_of(struct vk_builder *b, const struct argument *argument) {
    vk_require(b,
               argument->kind == ARGUMENT_INT || argument->kind == ARGUMENT_BOOL ||
                   argument->kind == ARGUMENT_FLOAT,
               "the runtime needs a constant, real number here");
    return argument_to_double(argument);
}

/* ---- The range of integers ---- */

static void scan_integers(void *data, struct span piece) {
    double *magnitude = data;
    for (size_t at = 0; at < piece.size; at += sizeof(int64_t)) {
        int64_t element;
        memcpy(&element, piece.data + at, sizeof element);
        *magnitude = fmax(*magnitude, fabs((double)element));
    }
}

static double magnitude_of(struct vk_builder *b, value_id value) {
    struct vk_facts *facts = &b->facts[value];
    const struct constant *constant = program_value(b->program, value)->constant;
    enum dtype dtype = vk_type(b, value)->dtype;
    if (dtype != DTYPE_INT64) {
        return dtype == DTYPE_INT32 ? INT32_MAX : dtype == DTYPE_BOOL;
    }
    if (constant && !facts->is_bounded) {
        constant_write(constant, (struct sink){scan_integers, &facts->magnitude});
        facts->is_bounded = true;
    }
    return facts->is_bounded ? facts->magnitude : INFINITY;
}

static void require_narrow(struct vk_builder *b, double magnitude) {
    vk_require(b, magnitude <= INT32_MAX,
               "its 64-bit integers may not fit in the device's 32 bits; use int32 if they do");
}

/* ---- Operands and results ---- */

void vk_bind(struct vk_builder *b, value_id value, vk_id id) {
    b->facts[value].generation = b->generation;
    b->facts[value].id = id;
}

vk_id vk_input(struct vk_builder *b, value_id source, vk_id id) {
    VECTOR_PUSH(b->graph.context, &b->graph.inputs, id);
    VECTOR_PUSH(b->graph.context, &b->sources, source);
    return id;
}

static vk_id import_tensor(struct vk_builder *b, value_id value) {
    const struct constant *constant = program_value(b->program, value)->constant;
    struct vk_shape shape = vk_shape_of_value(b, value);
    enum vk_dtype dtype = vk_dtype_of(b, vk_type(b, value)->dtype);
    struct vk_shape given = vk_type(b, value)->rank ? shape : vk_ones(0);
    vk_id id = constant ? vk_new_constant(b, constant, shape)
                        : vk_view(b, vk_input(b, value, vk_new_tensor(b, dtype, given)), shape);
    vk_require_upload(b, id);
    vk_tensor(b, id)->magnitude = magnitude_of(b, value);
    return id;
}

vk_id vk_indexes(struct vk_builder *b, value_id value) {
    const struct value *known = program_value(b->program, value);
    if (b->facts[value].generation != b->generation) {
        vk_bind(b, value,
                known->kind == VALUE_TENSOR ? import_tensor(b, value)
                                            : vk_input(b, value, vk_new_sym_int(b, known->scalar)));
    }
    return b->facts[value].id;
}

vk_id vk_operand(struct vk_builder *b, value_id value) {
    vk_id id = vk_indexes(b, value);
    if (vk_tensor(b, id)) {
        require_narrow(b, magnitude_of(b, value));
    }
    return id;
}

vk_id vk_argument(struct vk_builder *b, const struct argument *argument, enum vk_dtype dtype) {
    if (argument->kind == ARGUMENT_SYM_INT) {
        return vk_size_as_tensor(b, program_value(b->program, argument->value)->scalar, dtype);
    }
    return argument->kind == ARGUMENT_TENSOR ? vk_cast(b, vk_operand(b, argument->value), dtype)
                                             : vk_number(b, vk_number_of(b, argument), dtype);
}

vk_id vk_weight(struct vk_builder *b, value_id value, struct vk_shape shape) {
    if (!value) {
        return VK_NONE;
    }
    vk_require(b, vk_is_constant(b, value) && vk_type(b, value)->dtype == DTYPE_FLOAT32,
               "the runtime needs its weights to be float32 constants");
    return vk_new_weight(b, program_value(b->program, value)->constant, shape);
}

static bool is_new_result(const struct vk_builder *b, vk_id id) {
    const struct vk_graph *graph = &b->graph;
    return id >= b->first_new && graph->calls.count &&
           graph->calls.items[graph->calls.count - 1].result == id;
}

/* The export may spell one dynamic size in two ways. */
static void respell(struct vk_builder *b, struct vk_tensor *tensor, struct vk_shape shape) {
    for (uint32_t d = 0; d < shape.rank && shape.rank == tensor->shape.rank; d++) {
        if (vk_sizes_agree(b, tensor->shape.sizes[d], shape.sizes[d])) {
            tensor->shape.sizes[d] = shape.sizes[d];
        }
    }
}

void vk_return(struct vk_builder *b, vk_id id) {
    value_id value = b->node->results->value;
    FOR_EACH_LEAF (other, b->node->results + 1, b->node->result_count - 1) {
        vk_require(b, !b->facts[other->value].uses, "only its first result is computed there");
    }
    struct vk_shape shape = vk_result_shape(b);
    vk_split(b, shape); /* any result may turn out to be an output */
    if (op_has(b->node->op, OP_IS_POINTWISE) && is_new_result(b, id)) {
        respell(b, vk_tensor(b, id), shape);
    }
    struct vk_shape given = vk_shape(b, id);
    vk_require(b, vk_product(b, shape, 0, shape.rank) == vk_product(b, given, 0, given.rank),
               "the sizes of its result are not known to follow from its operands");
    id = vk_view(b, vk_cast(b, id, vk_result_dtype(b)), shape);
    struct vk_tensor *tensor = vk_tensor(b, id);
    if (vk_type(b, value)->dtype == DTYPE_INT64) {
        require_narrow(b, tensor->magnitude);
        b->facts[value].is_bounded = true;
        b->facts[value].magnitude = tensor->magnitude;
    }
    tensor->magnitude = fmin(tensor->magnitude, INT32_MAX); /* int32 wraps in PyTorch too */
    vk_bind(b, value, id);
}
