/* KEY_VIEW: how an operator's result is related to its operand.
 *
 * The kernel of a view appends the primitive steps that lead from the operand to one result, and
 * says whether that result shares the operand's storage. That is all that a new view operator
 * needs: layouts, write-backs and simplifications follow from the steps. */
#ifndef DEALIAS_PASSES_OPS_VIEW_H
#define DEALIAS_PASSES_OPS_VIEW_H

#include "passes/ops/dispatch.h"
#include "passes/ops/step.h"

enum sharing {
    SHARING_ALIASES,
    SHARING_IS_OPERAND,     /* the same tensor object, so a later `t_` changes both */
    SHARING_IF_STRIDES_FIT, /* as `reshape` does: it copies if its steps have no layout */
    SHARING_COPIES,
    SHARING_UNDECIDED,
    SHARING_CONVERTS, /* a copy with another dtype, device or layout; there are no steps */
    SHARING_COMPUTES, /* with these arguments it is no view at all */
    SHARING_OPAQUE,   /* it may alias, in a way that we cannot describe */
};

enum {
    MAX_STEPS = MAX_RANK + 1
};

struct view_call {
    const struct program *program;
    const struct node *node;

    /* The operand as it is in memory. */
    const struct tensor_type *layout;
    bool conjugated;
    bool negated;

    /* The result being described. The results of a node are described in order. */
    uint32_t index;
    const struct tensor_type *recorded; /* NULL when a pass is building the view */
    sym position;                       /* where the previous piece of a split ended */

    /* The description. */
    enum sharing sharing;
    enum memory_format format;      /* that a copy is given on purpose, or 0 */
    const struct tensor_type *type; /* after the steps so far */
    uint64_t squeezed_if_one; /* a bit for each dimension that a squeeze may drop at another size */
    uint32_t step_count;
    struct step steps[MAX_STEPS];
};

void view_register_kernels(struct context *context, struct registry *registry);

static inline bool op_is_described_by_steps(const struct op *op) {
    return op_has(op, OP_IS_VIEW | OP_HIDES_ALIAS | OP_IS_VIEW_COPY);
}

/* The operand that result `index` of the node is a view of, or NO_VALUE. */
value_id view_operand(const struct node *node, uint32_t index);

/* Prepares for the first result of `node`. */
void view_call_start(struct view_call *call, const struct program *program,
                     const struct node *node);

/* Prepares for a kernel to describe a view of an operand with this layout. */
void view_call_reset(struct view_call *call, const struct tensor_type *layout);

/* Describes the next result, whose recorded type must agree with the steps. */
void view_describe(struct view_call *call, const struct registry *registry,
                   const struct tensor_type *layout, const struct tensor_type *recorded);

/* Whether a result of the node may share storage with an operand, by the recorded layouts. */
bool node_may_alias(const struct program *program, const struct registry *registry,
                    const struct node *node);

/* ---- For kernels ---- */

void view_add(struct view_call *call, struct step step);

/* Fails the compilation as inconsistent, unless `condition` holds. */
void view_require(const struct view_call *call, bool condition, const char *what_is_wrong);

/* A dimension out of `rank`, counted from the end if negative. A rank of 0 takes 0 and -1. */
uint32_t view_dim(const struct view_call *call, int64_t dim, uint32_t rank);

/* These append a step to `call`, or none if it would change nothing. */
void view_reshape(struct view_call *call, const sym *sizes, uint32_t rank);
void view_expand(struct view_call *call, const sym *sizes, uint32_t rank);
void view_permute(struct view_call *call, const uint8_t *order);
void view_slice(struct view_call *call, uint32_t dim, sym start, sym end, sym stride);

extern const struct kernel_entry view_shape_kernels[];
extern const struct kernel_entry view_part_kernels[];
extern const struct kernel_entry view_element_kernels[];
extern const struct kernel_entry view_einsum_kernels[];

#endif
