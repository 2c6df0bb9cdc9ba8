/* Some elements of a constant, which are not in memory yet. Reading them takes time and memory in
 * proportion to their number, however large the weight or the recipe that they come from. */
#ifndef DEALIAS_PASSES_CONSTANTS_PART_H
#define DEALIAS_PASSES_CONSTANTS_PART_H

#include "passes/constants/array.h"
#include "passes/constants/constant.h"
#include "passes/constants/heap.h"

enum {
    PIECE_BYTES = 256 << 10
};

struct part {
    const struct constant *constant; /* only its source matters */
    struct array shape;              /* without `data` */
    int64_t offset;                  /* into the source, in bytes */
};

struct part part_of(const struct constant *constant);

/* Keeps `length` indexes of a dimension, from `start` on. */
void part_narrow(struct part *part, uint32_t dim, int64_t start, int64_t length);

/* `to` has the part's dtype and sizes. */
void part_read(struct heap *heap, const struct part *part, const struct array *to);

/* The elements in the order of their indexes. They are in `room`, which holds them all, unless they
 * already lie so in memory. */
const void *part_elements(struct heap *heap, const struct part *part, void *room);

/* Reads it onto the heap. What a stride of 0 repeats is there once. */
struct array part_load(struct heap *heap, struct part part);

#endif
