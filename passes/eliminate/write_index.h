/* Finds the last of a run of scatters that touches given indexes, in logarithmic time.
 *
 * It is a persistent segment tree over the indexes of one dimension: adding a write leaves the old
 * index as it was, so each value of the run keeps its own. */
#ifndef DEALIAS_PASSES_ELIMINATE_WRITE_INDEX_H
#define DEALIAS_PASSES_ELIMINATE_WRITE_INDEX_H

#include "proto/ir/graph.h"

/* From `first` up to, but not including, `end`. */
struct index_range {
    int64_t first;
    int64_t end;
};

/* With only `domain` set, it is empty. */
struct write_index {
    struct index_range domain;
    uint32_t writes;
    const struct write_tree *tree;
};

/* `index` with one more write, which gave `result`. The range must lie in the domain. */
struct write_index write_index_add(struct context *context, struct write_index index,
                                   struct index_range range, value_id result);

/* The result of the last write that overlaps `range`, or NO_VALUE. */
value_id write_index_find(const struct write_index *index, struct index_range range);

#endif
