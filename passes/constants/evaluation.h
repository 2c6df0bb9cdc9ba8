/* KEY_EVALUATE: the one result of a call whose operands are constants.
 *
 * A kernel fills in `result`, which is dense. For a formula over elements, a `cat` or a scatter it
 * may be a box of the whole result; all other kernels compute the whole. A kernel fails through the
 * context where PyTorch would, or where the recorded types do not fit the arguments. */
#ifndef DEALIAS_PASSES_CONSTANTS_EVALUATION_H
#define DEALIAS_PASSES_CONSTANTS_EVALUATION_H

#include "passes/constants/part.h"
#include "passes/ops/dispatch.h"

struct evaluation {
    const struct program *program;
    const struct node *node;
    const struct tensor_type *whole;
    const int64_t *origin; /* of `result` in the whole */
    struct array result;
    struct heap *heap; /* holds the operands until the kernel returns */
};

void evaluation_register_kernels(struct context *context, struct registry *registry);

/* A constant operand, not yet read. */
struct part evaluation_operand(const struct evaluation *evaluation, value_id value);

/* Broadcasts a part to the whole result, and keeps what falls on `result`. */
struct part evaluation_window(const struct evaluation *evaluation, struct part part);

/* Whether it is `mm` or `bmm`. */
bool evaluation_is_product(const struct node *node);

_Noreturn void evaluation_fail(const struct evaluation *evaluation);

static inline void evaluation_require(const struct evaluation *evaluation, bool condition) {
    if (!condition) {
        evaluation_fail(evaluation);
    }
}

/* `array_broadcast`, failing if the sizes do not allow it. */
void evaluation_broadcast(const struct evaluation *evaluation, struct array *array,
                          const int64_t *sizes, uint32_t rank);

extern const struct kernel_entry evaluation_pointwise_kernels[];
extern const struct kernel_entry evaluation_structure_kernels[];

#endif
