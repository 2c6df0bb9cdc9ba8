/* Where each tensor of the result will lie in memory when PyTorch runs it, as far as we can tell.
 *
 * The strides of the input program no longer hold once copies have come and gone. This works them
 * out again node by node, and corrects the types on the way. */
#ifndef DEALIAS_PASSES_EXPORT_PLACEMENT_H
#define DEALIAS_PASSES_EXPORT_PLACEMENT_H

#include "passes/rewrite/builder.h"

/* How far the strides in a value's type can be relied on. */
enum trust {
    TRUST_NONE,
    TRUST_LIKELY,  /* as in the input program: kernels choose the strides of their results */
    TRUST_CERTAIN, /* an input so recorded, a result that is dense by definition, or a reshape */
};

struct placement {
    uint8_t trust; /* enum trust */
    bool may_overlap_itself;
    value_id root; /* the value whose storage it may share */
    value_id copy; /* the last reshape since `root` that copies by the types, though it may not */
};

typedef SIDE_ARRAY(struct placement) placement_table;

static inline struct placement placement_of(const placement_table *placements, value_id value) {
    return placements->items[value];
}

void place_inputs(const struct builder *builder, placement_table *placements,
                  const struct graph *graph);
void place_results(const struct builder *builder, placement_table *placements,
                   const struct node *node);

bool placement_meets(const struct program *program, const placement_table *placements,
                     value_id value, enum layout_need need);

/* Whether a reshape needs no copy, so that `view` can do it. */
bool placement_fits_view(const struct program *program, const placement_table *placements,
                         const struct node *reshape);

#endif
