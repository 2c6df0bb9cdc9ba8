/* What the files of this folder know of a constant's source. */
#ifndef DEALIAS_PASSES_CONSTANTS_SOURCE_H
#define DEALIAS_PASSES_CONSTANTS_SOURCE_H

#include "passes/constants/constant.h"

/* The bytes of its storage between which a weight lies. */
struct stored_range {
    uint64_t start;
    uint64_t size;
    uint64_t wasted;  /* bytes that were read from a file only to be skipped */
    const char *kept; /* a copy in the arena, once there were too many of those */
};

/* One of `bytes`, `weights`, `node` and `copied` is set. */
struct constant_source {
    const char *bytes;
    struct weights *weights;
    uint64_t storage;
    struct stored_range *range;
    const struct node *node;
    const struct constant *copied; /* it is the dense elements of this */

    uint32_t steps; /* that it takes to compute; bounded, so that recursion and time are */
};

/* What a recipe computes: the dtype and the sizes of its dense elements. */
const struct tensor_type *source_type(const struct constant *constant);

bool constant_bytes_equal(const struct constant *a, const struct constant *b);

#endif
