/* Proves that a mask of attention is a band: that it lets each query see one run of the keys, as a
 * causal mask and a sliding window do. A row of the mask is a query, and a column is a key. */
#ifndef DEALIAS_PASSES_FUSE_BAND_H
#define DEALIAS_PASSES_FUSE_BAND_H

#include "passes/fuse/pattern.h"

/* For each row, a column that may lie outside the mask: `tensor + offset`. The tensor is int64, has
 * one column, and broadcasts to the mask. Without a tensor there is no edge. */
struct edge {
    value_id tensor;
    int64_t offset;
};

/* A row sees exactly the columns from `first` to `last`, both included. */
struct band {
    struct edge first;
    struct edge last;
    int64_t width; /* the most that a row sees, if that is known; else 0 */
    double hidden; /* of a mask of floats: what it adds to the other scores. It adds 0 to these. */
};

/* A score to which so much is added has a weight of exactly 0 beside any that is not hidden. */
#define MOST_HIDDEN (-1e30)

/* The number that all elements are known to be, or else NaN. */
double uniform_value(struct builder *b, value_id x);

/* Emits the nodes that compute the edges, or declines. The mask's last size must be static. */
struct band band_of_mask(struct rewriter *rewriter, value_id mask);

#endif
