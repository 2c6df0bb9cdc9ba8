/* Any chain of reshapes and permutes as one description, from which the shortest chain follows.
 *
 * The source's elements are cut into *factors*, like the digits of a mixed-radix number, and the
 * result lists the factors in some order. A reshape changes nothing in that; a permute cuts factors
 * at the borders of its dimensions, and reorders them. */
#ifndef DEALIAS_PASSES_ELIMINATE_SHUFFLE_H
#define DEALIAS_PASSES_ELIMINATE_SHUFFLE_H

#include "passes/rewrite/builder.h"

struct factor {
    sym size;
    sym stride; /* in a contiguous source */
};

/* Factors from the outermost in the result to the innermost. None has size 1. */
struct shuffle {
    struct factor factors[MAX_RANK];
    uint32_t count;
};

/* An optional reshape, a permute and an optional reshape. */
struct shuffle_plan {
    sym sizes[MAX_RANK]; /* of the permute's operand */
    uint8_t order[MAX_RANK];
    uint32_t rank;
    bool permutes; /* else it is one reshape, or nothing */
    uint32_t nodes;
};

void shuffle_start(struct sym_table *syms, struct shuffle *shuffle,
                   const struct tensor_type *source);

/* Adds a permute of a tensor with the sizes of `from`. Fails if its dimensions cut a factor at
 * what is no divisor, as when [2, 3] is transposed, read as [2, 3] and transposed again. */
bool shuffle_permute(struct sym_table *syms, struct shuffle *shuffle,
                     const struct tensor_type *from, const uint8_t *order);

struct shuffle_plan shuffle_plan(struct sym_table *syms, const struct shuffle *shuffle,
                                 const struct tensor_type *source,
                                 const struct tensor_type *result);

#endif
