#include "passes/constants/evaluation.h"

void evaluation_register_kernels(struct context *context, struct registry *registry) {
    dispatch_register(context, registry, KEY_EVALUATE, evaluation_pointwise_kernels);
    dispatch_register(context, registry, KEY_EVALUATE, evaluation_structure_kernels);
}

_Noreturn void evaluation_fail(const struct evaluation *evaluation) {
    node_fail(evaluation->program, evaluation->node, ERROR_INVALID_PROGRAM,
              "The constant operands of %.*s do not fit each other, or its result.",
              SPAN_ARGS(evaluation->node->op->name));
}

void evaluation_broadcast(const struct evaluation *evaluation, struct array *array,
                          const int64_t *sizes, uint32_t rank) {
    evaluation_require(evaluation, array->rank <= rank);
    for (uint32_t d = 0; d < array->rank; d++) {
        evaluation_require(evaluation, array->sizes[d] == 1 ||
                                           array->sizes[d] == sizes[rank - array->rank + d]);
    }
    array_broadcast(array, sizes, rank);
}

struct part evaluation_operand(const struct evaluation *evaluation, value_id value) {
    return part_of(program_value(evaluation->program, value)->constant);
}

struct part evaluation_window(const struct evaluation *evaluation, struct part part) {
    evaluation_broadcast(evaluation, &part.shape, evaluation->whole->sizes,
                         evaluation->whole->rank);
    for (uint32_t d = 0; d < part.shape.rank; d++) {
        part_narrow(&part, d, evaluation->origin[d], evaluation->result.sizes[d]);
    }
    return part;
}
