/* How to write a fusion.
 *
 * It is a function that is given the last node of what it looks for. It matches the others
 * (pattern.h), emits what computes the same, and returns that, or else NO_VALUE. It may decline as
 * a decomposition does, and what it emitted is then taken back. Nothing uses any result of the node
 * but the first. A line in the table of fuse.c names it. */
#ifndef DEALIAS_PASSES_FUSE_FUSION_H
#define DEALIAS_PASSES_FUSE_FUSION_H

#include "passes/fuse/pattern.h"

/* The state of the rewriter during one walk. */
struct fuser {
    const struct fusion *fusions;
    struct map windows; /* by mask, so that layers share them; see cache.c */
};

typedef value_id fusion_function(struct rewriter *rewriter, const struct node *node);

/* Emits a call with the type of the node being fused. Declines unless the backend wants it whole,
 * by having a rule or an expansion for it. */
#define emit_fused(b, name, ...) emit_fused_operands(b, builder_op(b, name), OPERANDS(__VA_ARGS__))
value_id emit_fused_operands(struct builder *b, const struct op *op, const struct operand *operands,
                             uint32_t count);

/* attention.c */
fusion_function fuse_attention, fuse_grouped_product;

/* cache.c */
fusion_function fuse_cached_attention;

/* Whether `x` is a view or a copy of an input of which a part has been written. */
bool is_cache(struct builder *b, value_id x);

/* rows.c. A row runs along the last dimension. */
fusion_function fuse_used_rows;

/* Whether the node only chooses or rearranges whole rows of its first operand. */
bool node_takes_rows(struct builder *b, const struct node *node);

/* Does the same as such a node to `x`, whose rows may have another length. */
value_id emit_same_rows(struct builder *b, const struct node *node, value_id x);

/* norms.c */
fusion_function fold_batch_norm, fuse_batch_norm, fuse_rms_norm, fuse_norm_weights;

#endif
