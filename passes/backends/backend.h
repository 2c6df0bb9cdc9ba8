/* What the passes share on the way to an ExecuTorch program, and what a delegate must say of
 * itself: which nodes it supports, whether a group of them pays, and how a group is written. */
#ifndef DEALIAS_PASSES_BACKENDS_BACKEND_H
#define DEALIAS_PASSES_BACKENDS_BACKEND_H

#include "passes/constants/constant.h"
#include "passes/rewrite/pass.h"
#include "proto/pte/schedule.h"

/* Nodes of the top graph that run as one call of the delegate. */
struct partition {
    node_list nodes;          /* in the order in which they run */
    VECTOR(value_id) inputs;  /* from outside, but for constants, in the order of first use */
    VECTOR(value_id) outputs; /* used outside, in the order of definition */
    struct delegate delegate; /* set by the backend */
};

struct backend {
    const char *name; /* "xnnpack" */

    /* Whether `decompose` should leave a call whole for the delegate's sake. If the call ends up in
     * no partition, it is decomposed then. */
    bool (*keeps)(const struct lowering *lowering, const struct program *program,
                  const struct node *node);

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

/* A buffer or parameter that some method writes. */
struct state {
    struct span name;
    const struct tensor_type *type;
    uint64_t offset;   /* in the arena of the state */
    bool is_delegated; /* it lives in a partition, and so has no place in that arena */
};

/* What the methods of one file share. */
struct shared_memory {
    size_t method_count;
    struct constant_pool *constants;
    struct bundle *named_weights; /* never written: it numbers the weights that delegates name */
    VECTOR(struct state) states;
    struct table states_by_name;
    uint64_t state_bytes;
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

    /* By input of the graph; NULL for one that is no state. */
    const struct state **states;
    const struct constant **initial_contents;

    VECTOR(struct partition *) partitions;
};

/* ---- weights.c ---- */

/* Enters what a functional program writes. All methods do so before any binds its weights. */
void shared_memory_add_states(struct shared_memory *shared, const struct program *program);

/* In a file with one method, a partition may take over a state that no other node touches. This
 * drops the write-back that is this output of the graph. Packing then closes the gaps. */
void lowering_hand_over_state(struct pass_run *run, uint32_t output);
void shared_memory_pack_states(struct shared_memory *shared, const struct program *program);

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
