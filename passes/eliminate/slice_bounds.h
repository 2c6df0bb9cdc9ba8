/* The indexes that a slice or a select takes along its dimension. */
#ifndef DEALIAS_PASSES_ELIMINATE_SLICE_BOUNDS_H
#define DEALIAS_PASSES_ELIMINATE_SLICE_BOUNDS_H

#include "passes/rewrite/builder.h"

struct slice_bounds {
    sym first;
    sym length;
    sym stride;
    sym end; /* just past the last */
};

static inline bool step_is_slice_or_select(const struct step *step) {
    return step->kind == STEP_SLICE || step->kind == STEP_SELECT;
}

/* Whether `node`, which may be NULL, scatters a slice or a select along this dimension. */
static inline bool scatters_along(const struct node *node, uint32_t dim) {
    return node_is_scatter(node) && step_is_slice_or_select(node->step) && node->step->dim == dim;
}

/* Of a node that is such a view, or the scatter of one. */
struct slice_bounds slice_bounds_of(const struct program *program, const struct node *node);

/* Each is true only if it holds at every size. */
bool slice_bounds_disjoint(struct sym_table *syms, struct slice_bounds a, struct slice_bounds b);
bool slice_bounds_contains(struct sym_table *syms, struct slice_bounds outer,
                           struct slice_bounds inner);

/* Takes `bounds` of `operand` in the manner of `like`, a slice or a select along the same
 * dimension with the same result. Returns NO_VALUE if the graph cannot compute its bounds. */
value_id emit_slice_like(struct builder *builder, value_id operand, const struct step *like,
                         struct slice_bounds bounds);

#endif
