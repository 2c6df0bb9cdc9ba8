/* What the passes share on the way to an ExecuTorch program, and what a delegate must say of
 * itself: which nodes it supports, whether a group of them pays, and how a group is written. */
#ifndef DEALIAS_PASSES_DEVICE_BACKEND_H
#define DEALIAS_PASSES_DEVICE_BACKEND_H

#include "passes/device/state.h"

/* Nodes of the top graph that run as one call of the delegate. */
struct partition {
    node_list nodes;          /* in the order in which they run */
    VECTOR(value_id) inputs;  /* from outside, but for constants, in the order of first use */
    VECTOR(value_id) outputs; /* used outside, in the order of definition */
    struct delegate delegate; /* set by the backend */
};

struct backend {
    const char *name;   /* "xnnpack" */
    const char *target; /* whose default delegate it is */
    void (*register_kernels)(struct context *context, struct registry *registry);
    enum dispatch_key expansions;

    /* Whether `decompose` should leave a call whole for the delegate's sake. Nobody knows yet which
     * operands are constants. */
    bool (*may_take)(const struct program *program, const struct node *node);

    /* The same for `expand`, which comes after they are known. NULL if `may_take` decides. */
    bool (*takes)(const struct lowering *lowering, const struct node *node);

    /* Rewrites the graph into the shape that the delegate likes best. Constants are folded before
     * and after, and what it no longer keeps is decomposed. May be NULL. */
    void (*prepare)(struct pass_run *run);

    /* NULL if the delegate can run the node; else why not, as a phrase for a remark. */
    const char *(*objection)(struct pass_run *run, const struct node *node);

    bool (*pays)(struct pass_run *run, const struct partition *partition);

    /* Sets `partition->delegate`. */
    void (*write)(struct pass_run *run, struct partition *partition);

    /* Follows `write`, and wraps `partition_emit_call` in the nodes that the host must run before
     * and after the delegate. May be NULL. */
    void (*emit_call)(struct builder *host, struct lowering *lowering, struct partition *partition);

    /* The most operands and results that the nodes of a partition may have in all; 0 for any. */
    uint32_t capacity;

    /* Its kernels do not check that an index is in range, so guards have to. */
    bool trusts_indexes;
};

/* The lowering of one method. */
struct lowering {
    struct shared_memory *shared;
    struct weights *weights;
    struct span method_name;
    struct span bounds;             /* the option */
    const struct backend *delegate; /* NULL for none */
    void *delegate_state;           /* the backend's own */
    struct kernel_table *kernels;   /* of the runtime */

    const struct pass_report *decomposition; /* its remarks say why a call stayed whole */

    struct state **states;          /* by input of the graph; NULL for one that is no state */
    struct state_group *own_states; /* that no earlier method uses; NULL if there are none */

    VECTOR(struct partition *) partitions;
};

/* ---- bind.c ---- */

/* The stored tensor behind an input of the graph. Fails unless it is dense, and of that type. */
struct weight lowering_find_weight(const struct pass_run *run, uint32_t input);

/* An assertion or a print: all that ATen has with no result and no write. */
static inline bool op_only_checks(const struct op *op) {
    return op_has_schema(op) && !op_has(op, OP_IS_CUSTOM | OP_WRITES) && !op->schema.result_count;
}

/* The pass `bind-weights`. */
void bind_weights(struct pass_run *run);

/* ---- bounds.c ---- */

/* Gives a maximum to each dynamic size that has none. */
void bound_sizes(struct pass_run *run);

/* The most that a size can be. Refuses the program if that is unknown or beyond 32 bits. */
int32_t size_bound(const struct program *program, const struct node *node, sym size);

bool type_is_static(const struct tensor_type *type);

/* ---- partition.c ---- */

/* Replaces groups of supported nodes by calls of the delegate. */
void partition_graph(struct pass_run *run);

/* Appends the call of a partition that has been written. */
void partition_emit_call(struct builder *builder, struct lowering *lowering,
                         struct partition *partition);

/* The partition that a node calls, or NULL. Such a node has the partition's outputs as results. */
const struct partition *node_partition(const struct lowering *lowering, const struct node *node);

#endif
