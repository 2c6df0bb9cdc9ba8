#include "proto/base/vector.h"

enum {
    /* How many items past the wanted ones a side array covers, since the next are wanted soon. */
    COVERED_AHEAD = 64
};

void *vector_grow(struct context *context, const void *items, uint32_t count, uint32_t *capacity,
                  size_t wanted, size_t item_size) {
    size_t grown = *capacity ? (size_t)*capacity * 2 : 2;
    grown = grown < wanted ? wanted : grown;
    void *moved = context_alloc_raw(context, grown > UINT32_MAX ? SIZE_MAX : grown, item_size);
    if (count) {
        memcpy(moved, items, count * item_size);
    }
    *capacity = (uint32_t)grown;
    return moved;
}

void *side_array_cover(struct context *context, void *items, uint32_t *covered, uint32_t *capacity,
                       size_t wanted, size_t item_size) {
    if (wanted > *capacity) {
        items = vector_grow(context, items, *covered, capacity, wanted + wanted / 4, item_size);
    }
    size_t end = wanted + COVERED_AHEAD < *capacity ? wanted + COVERED_AHEAD : *capacity;
    memset((char *)items + *covered * item_size, 0, (end - *covered) * item_size);
    *covered = (uint32_t)end;
    return items;
}
