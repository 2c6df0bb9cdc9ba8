/* KEY_EVALUATE: the one result of a call whose operands are constants.
 *
 * A kernel fills in `result`, which is dense. It fails through the context where PyTorch would, or
 * where the recorded types do not fit the arguments. */
#ifndef DEALIAS_PASSES_CONSTANTS_EVALUATION_H
#define DEALIAS_PASSES_CONSTANTS_EVALUATION_H

#include "passes/constants/array.h"
#include "passes/ops/dispatch.h"

struct evaluation {
    const struct program *program;
    const struct node *node;
    struct array result;
    struct heap *heap; /* holds the operands until the kernel returns */
};

void evaluation_register_kernels(struct context *context, struct registry *registry);

/* The elements of a constant operand. */
struct array evaluation_operand(struct evaluation *evaluation, value_id value);

_Noreturn void evaluation_fail(const struct evaluation *evaluation);

static inline void evaluation_require(const struct evaluation *evaluation, bool condition) {
    if (!condition) {
        evaluation_fail(evaluation);
    }
}

/* `array_broadcast`, failing if the sizes do not allow it. */
void evaluation_broadcast(const struct evaluation *evaluation, struct array *array,
                          const struct array *like);

extern const struct kernel_entry evaluation_pointwise_kernels[];
extern const struct kernel_entry evaluation_structure_kernels[];

#endif
