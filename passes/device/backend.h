/* What the passes share on the way to an ExecuTorch program, and what a delegate must say of
 * itself: which nodes it supports, whether a group of them pays, and how a group is written. */
#ifndef DEALIAS_PASSES_DEVICE_BACKEND_H
#define DEALIAS_PASSES_DEVICE_BACKEND_H

#include "passes/device/state.h"

typedef VECTOR(value_id) value_vector;
typedef VECTOR(sym) sym_vector;

/* Consecutive nodes of the top graph that will run as one call of the delegate. */
struct partition {
    node_list nodes;
    value_vector outputs; /* used outside, in the order of definition */

    /* Why it is not one with the partition before it, and the node between them if there is one. */
    const char *break_reason;
    const struct node *break_node;
};

/* The call that takes the place of a partition. */
struct translation {
    struct delegate delegate;
    value_vector inputs;
    value_vector outputs;
    VECTOR(uint32_t) adopted_states; /* outputs of the graph whose state the delegate keeps */
    sym_vector nonzero_sizes; /* that `emit_call` must check, since the delegate assumes them */
    uint32_t number;          /* among the method's; not set by the backend */
};

/* None of its functions changes the graph, and it keeps nothing from one pass to the next. */
struct backend {
    const char *name;   /* "xnnpack" */
    const char *target; /* whose default delegate it is */
    void (*register_kernels)(struct context *context, struct registry *registry);
    enum dispatch_key rules;
    enum dispatch_key expansions;

    /* It computes in float32, and perhaps in float16. Until constants are known, a call stays whole
     * if it has a rule or an expansion, and such a result. */
    bool has_float16;

    /* Facts about the whole graph, in the scratch, for the functions below. May be NULL. */
    const void *(*analyze)(const struct pass_run *run);

    /* NULL if the delegate can run the node; else why not, as a phrase for a remark. While the
     * graph is being rewritten there is no analysis, and the node may be in no graph. */
    const char *(*why_unsupported)(const struct program *program, const void *analysis,
                                   const struct node *node);

    bool (*pays)(const struct program *program, const struct partition *partition);

    struct translation (*translate)(struct pass_run *run, const void *analysis,
                                    const struct partition *partition);

    /* Follows `translate`, and wraps `translation_emit_call` in the nodes that the host must run
     * before and after the delegate. May be NULL. */
    void (*emit_call)(struct builder *host, struct translation translation);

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
    struct kernel_table *kernels;   /* of the runtime */

    struct state **states;          /* by input of the graph; NULL for one that is no state */
    struct state_group *own_states; /* that no earlier method uses; NULL if there are none */

    VECTOR(struct partition) partitions;
    VECTOR(struct delegate) delegates; /* what they were translated to */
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

/* The first size of the node's first result that depends on data and may be 0, such as the number
 * of rows that a mask picks; else SYM_NONE. */
sym node_size_from_data(const struct program *program, const struct node *node);

/* ---- partition.c ---- */

/* Groups the nodes that the delegate supports into partitions, and puts the nodes of each together.
 */
void partition_graph(struct pass_run *run);

/* ---- translate.c ---- */

/* Replaces each partition by a call of the delegate. */
void translate_partitions(struct pass_run *run);

void translation_emit_call(struct builder *builder, const struct translation *translation);

/* The delegate that a node calls, or NULL. Its inputs follow the node's first argument. */
const struct delegate *node_delegate(const struct lowering *lowering, const struct node *node);

#endif
