/* What the files of this folder know of a constant's source. */
#ifndef DEALIAS_PASSES_CONSTANTS_SOURCE_H
#define DEALIAS_PASSES_CONSTANTS_SOURCE_H

#include "passes/constants/constant.h"

/* One of `bytes`, `weights`, `node` and `copied` is set. */
struct constant_source {
    const char *bytes;
    struct weights *weights;
    uint64_t storage;
    const struct node *node;
    const struct constant *copied; /* it is the dense elements of this */

    uint32_t steps; /* that it takes to compute; bounded, so that recursion and time are */
};

/* One more than the offset of the last element; -1 if that is not a constant. */
int64_t layout_extent(const struct tensor_type *layout);

/* Sends the dense elements to the sink, in pieces. */
void constant_write(const struct constant *constant, struct sink sink);

/* Equal for constants that are computed alike from weights that begin alike. It reads little. */
uint64_t constant_fingerprint(const struct constant *constant);

#endif
