/* Growing arrays in the arena. All zeros is an empty one, and growing moves the items.
 *
 * Spare capacity is never touched, so the system gives it no pages. */
#ifndef DEALIAS_PROTO_BASE_VECTOR_H
#define DEALIAS_PROTO_BASE_VECTOR_H

#include <stdlib.h>

#include "proto/base/context.h"

#define ITEM_SIZE(array) sizeof(__typeof__(*(array)->items))

/* ---- A list of `count` items ---- */

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        uint32_t count;                                                                            \
        uint32_t capacity;                                                                         \
    }

typedef VECTOR(struct span) span_vector;

/* Returns the `count` items moved into room for at least `wanted`. */
void *vector_grow(struct context *context, const void *items, uint32_t count, uint32_t *capacity,
                  size_t wanted, size_t item_size);

#define VECTOR_RESERVE(context, vector, wanted)                                                    \
    ((wanted) > (vector)->capacity                                                                 \
         ? (void)((vector)->items = vector_grow(context, (vector)->items, (vector)->count,         \
                                                &(vector)->capacity, wanted, ITEM_SIZE(vector)))   \
         : (void)0)

/* `item` must not itself grow the vector. */
#define VECTOR_PUSH(context, vector, item)                                                         \
    (VECTOR_RESERVE(context, vector, (size_t)(vector)->count + 1),                                 \
     (void)((vector)->items[(vector)->count] = (item)), (void)(vector)->count++)

/* `qsort` may not be given the NULL of an empty vector. */
#define VECTOR_SORT(vector, compare)                                                               \
    ((vector)->count ? qsort((vector)->items, (vector)->count, ITEM_SIZE(vector), compare)         \
                     : (void)0)

/* ---- An item for each index, such as a value's id, which is zero until it is set ---- */

/* Only the first `covered` items may be used directly. Setting that to 0 clears the array. */
#define SIDE_ARRAY(type)                                                                           \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        uint32_t covered;                                                                          \
        uint32_t capacity;                                                                         \
    }

void *side_array_cover(struct context *context, void *items, uint32_t *covered, uint32_t *capacity,
                       size_t wanted, size_t item_size);

#define SIDE_ARRAY_COVER(context, array, wanted)                                                   \
    ((wanted) > (array)->covered                                                                   \
         ? (void)((array)->items = side_array_cover(context, (array)->items, &(array)->covered,    \
                                                    &(array)->capacity, wanted, ITEM_SIZE(array))) \
         : (void)0)

/* The address of an item. */
#define SIDE_ARRAY_AT(context, array, index)                                                       \
    (SIDE_ARRAY_COVER(context, array, (size_t)(index) + 1), &(array)->items[index])

#endif
