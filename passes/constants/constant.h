/* Tensors that are known at compile time: weights, and what is folded from them.
 *
 * A constant is a strided view of a source, so transposing or slicing one costs nothing. A small
 * source is computed at once. A large one stays a recipe, which is evaluated a piece at a time as
 * the file is written. */
#ifndef DEALIAS_PASSES_CONSTANTS_CONSTANT_H
#define DEALIAS_PASSES_CONSTANTS_CONSTANT_H

#include "passes/ops/step.h"
#include "proto/ir/weights.h"
#include "proto/pte/payload.h"

enum {
    SMALL_CONSTANT_BYTES = 64 << 10
};

struct constant {
    const struct constant_source *source;
    const struct tensor_type *layout; /* all constants; the offset is into the source */
    const struct program *program;
};

/* Which weights a constant was made from. All zeros for none. */
struct origin {
    struct span name; /* of the largest */
    int64_t count;    /* of its elements */
    bool is_parameter;
    bool keeps_float; /* the option `keep_float` selects one of them */
    bool is_external; /* `external_weights` selects them all */
};

struct origin constant_origin(const struct constant *constant);
const struct constant *constant_with_origin(const struct constant *constant, struct origin origin);

const struct constant *constant_of_weight(const struct program *program, struct weights *weights,
                                          struct weight weight);

/* `bytes` are the dense elements of `type`, and must last. */
const struct constant *constant_of_bytes(const struct program *program,
                                         const struct tensor_type *type, const void *bytes);

/* The same, for a vector. */
const struct constant *constant_of_vector(const struct program *program, enum dtype dtype,
                                          const void *bytes, int64_t count);

/* A number as a tensor of this dtype with no dimension. */
const struct constant *constant_of_number(const struct program *program,
                                          const struct argument *number, enum dtype dtype);

/* The result of a node whose tensor operands are constants, which must not change afterwards. NULL
 * if we cannot compute it. What is computed at once adds its cost to `spent`; past a budget, small
 * results too stay recipes if they can. */
const struct constant *constant_of_node(const struct program *program, const struct node *node,
                                        uint64_t *spent);

/* A view. NULL if the step has symbolic arguments, or reaches outside the operand. */
const struct constant *constant_view(const struct constant *operand, const struct step *step);

/* One more than the offset of the last element; -1 if that is not a constant. */
int64_t layout_extent(const struct tensor_type *layout);

/* Whether two layouts of one storage list the same elements in the same order. */
bool layout_equal(const struct tensor_type *a, const struct tensor_type *b);

int64_t constant_count(const struct constant *constant);
uint64_t constant_bytes(const struct constant *constant);

/* Sends the dense elements to the sink, in any alignment, in pieces of 256 KB and a last one. */
void constant_write(const struct constant *constant, struct sink sink);

/* Whether every byte is 0. */
bool constant_is_zeros(const struct constant *constant);

/* An aligned copy of the dense elements in the arena. For small constants. */
void *constant_elements(const struct constant *constant);

#endif
