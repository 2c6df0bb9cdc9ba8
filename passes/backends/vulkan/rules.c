#include "passes/backends/vulkan/rules.h"

#include <math.h>

static void run_rule(void *data) {
    struct vk_builder *b = data;
    const struct node *node = b->node;
    const struct kernel *rule = node->op->kernels[KEY_VULKAN];
    vk_require(b, rule || !node->op->kernels[KEY_VULKAN_EXPANSION],
               "it has no shader, and a remark of `expand` says why no formula stands in");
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

vk_id vk_argument(struct vk_builder *b, const struct argument *argument, enum vk_dtype dtype) {
    if (argument->kind == ARGUMENT_SYM_INT) {
        return vk_size_as_tensor(b, program_value(b->program, argument->value)->scalar, dtype);
    }
    return argument->kind == ARGUMENT_TENSOR ? vk_cast(b, vk_operand(b, argument->value), dtype)
                                             : vk_number(b, vk_number_of(b, argument), dtype);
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
        vk_require(b, !vk_facts(b, other->value).uses, "only its first result is computed there");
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
        vk_require_narrow(b, tensor->magnitude);
    }
    tensor->magnitude = fmin(tensor->magnitude, INT32_MAX); /* int32 wraps in PyTorch too */
    vk_bind(b, value, id);
}
