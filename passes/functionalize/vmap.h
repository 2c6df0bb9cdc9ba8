/* Lowers `torch.vmap` regions to broadcasting, once the graph is functional.
 *
 * Inside a region, an export types each tensor as one example of the batch: that is its logical
 * type. Each batched tensor gets a physical one, which has a leading dimension for each enclosing
 * region, outermost first. That dimension has size 1 if the tensor is the same throughout that
 * region's batch, and is left out if no later one is needed. So batches broadcast as any other
 * dimensions do.
 *
 * A node with a batched operand goes to its KEY_BATCH kernel, the batching rule. An operator with
 * no rule is decomposed on the logical tensors, and the pieces are batched. */
#ifndef DEALIAS_PASSES_FUNCTIONALIZE_VMAP_H
#define DEALIAS_PASSES_FUNCTIONALIZE_VMAP_H

#include "passes/rewrite/formula.h"
#include "passes/rewrite/pass.h"

struct batcher {
    struct builder *builder;
    value_table physical;  /* by logical value; NO_VALUE for one that is not batched */
    struct sym_list batch; /* the leading sizes of the current node's operands, broadcast */
    uint32_t open_regions;
    uint32_t decompositions; /* that the current node is a piece of */
};

void vmap_register_kernels(struct context *context, struct registry *registry);
void vmap_lower(struct pass_run *run);

/* ---- For rules, which take logical values and decline what they cannot do ---- */

/* `x` itself if it is not batched. */
value_id batch_physical(const struct batcher *v, value_id x);

static inline bool is_batched(const struct batcher *v, value_id x) {
    return batch_physical(v, x) != x;
}

/* `x` with `depth` batch dimensions and then `rank` others. The added ones have size 1. */
value_id batch_align(struct batcher *v, value_id x, int64_t depth, int64_t rank);

/* `x` for each example of the current batch. */
value_id batch_broadcast(struct batcher *v, value_id x);

/* The physical sizes and type of a result of the current node. */
struct sym_list batch_sizes(struct batcher *v, value_id x);
const struct tensor_type *batch_type(struct batcher *v, value_id x);

/* A result of the current node is `physical`, up to a reshape. */
void batch_bind(struct batcher *v, value_id result, value_id physical);

static inline void batch_return(struct batcher *v, const struct node *node, value_id physical) {
    batch_bind(v, node_only_result(node), physical);
}

/* A copy of the node for a rule to edit, and then to emit with batched results. */
struct node *batch_copy(struct batcher *v, const struct node *node);
void batch_emit(struct batcher *v, struct node *copy);

void batch_by_decomposition(struct batcher *v, const struct node *node);

/* The rules that a step and the `pointwise` tag choose (vmap_rules.c). */
void batch_step(struct batcher *v, const struct node *node);
void batch_elementwise(struct batcher *v, const struct node *node);

extern const struct kernel_entry batch_rules[];
extern const struct kernel_entry batch_indexing_rules[];

#endif
