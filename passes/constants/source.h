/* What the files of this folder know of a constant's source. */
#ifndef DEALIAS_PASSES_CONSTANTS_SOURCE_H
#define DEALIAS_PASSES_CONSTANTS_SOURCE_H

#include "passes/constants/array.h"
#include "passes/constants/constant.h"

/* The bytes of its storage between which a weight lies. */
struct stored_range {
    uint64_t start;
    uint64_t size;
    uint64_t wasted;  /* bytes that were read from a file only to be skipped */
    const char *kept; /* a copy in the arena, once there were too many of those */
};

/* Computes each element of `to` from that of `from`. Both are dense and aligned. If there are
 * scales, both are matrices with one scale for each row. */
typedef void conversion(const struct array *to, const struct array *from, const float *scales);

/* One of `bytes`, `weights`, `node` and `converted` is set. The last two make it a recipe. */
struct constant_source {
    const char *bytes;
    struct weights *weights;
    uint64_t storage;
    struct stored_range *range;
    const struct node *node;
    const struct constant *converted;
    conversion *convert;           /* NULL for a plain copy */
    const struct constant *scales; /* a float32 vector, or NULL */

    struct origin origin;
    const struct tensor_type *type; /* of the dense elements that a recipe computes */
    uint32_t steps; /* that it takes to compute; bounded, so that recursion and time are */
};

const struct constant *constant_converted(const struct constant *constant, conversion *convert,
                                          enum dtype dtype, const struct constant *scales);

/* The bytes of the dense elements, as a tensor of another dtype and shape. */
const struct constant *constant_reinterpret(const struct constant *constant, enum dtype dtype,
                                            const sym *sizes, uint32_t rank);

/* `constant_write`, for at most `size` bytes. */
void constant_write_first(const struct constant *constant, uint64_t size, struct sink sink);

#endif
