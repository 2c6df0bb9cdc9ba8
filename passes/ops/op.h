/* What we know of an operator, and what follows from that for a node that calls it. */
#ifndef DEALIAS_PASSES_OPS_OP_H
#define DEALIAS_PASSES_OPS_OP_H

#include "passes/ops/schema.h"

enum op_id {
    OP_UNNAMED,
#define OP(enumerator, name) OP_##enumerator,
#include "passes/ops/named_ops.def"
#undef OP
    OP_ID_COUNT,
};

enum op_flag {
    /* At most one of these; with none, the operator is ATen's. The first two have no schema. */
    OP_IS_SCALAR = 1 << 0,
    OP_IS_HIGHER_ORDER = 1 << 1,
    OP_IS_CUSTOM = 1 << 2,

    OP_WRITES = 1 << 3,       /* some parameter is `written`, by the schema or a correction */
    OP_REBINDS = 1 << 4,      /* changes the shape or storage of `self`, and no element */
    OP_IS_VIEW = 1 << 5,      /* the schema says that a result may alias an operand */
    OP_HIDES_ALIAS = 1 << 6,  /* it may, and the schema does not say so */
    OP_IS_VIEW_COPY = 1 << 7, /* the `_copy` variant of a view: its results are dense and new */
    OP_IS_POINTWISE = 1 << 8, /* broadcasts its operands and works element by element */
    OP_PROMOTES = 1 << 9,     /* computes in the common dtype of its operands, not the first's */
    OP_IS_RANDOM = 1 << 10,
    OP_DRAWS_IN_MEMORY_ORDER = 1 << 11,
    OP_DRAWS_BY_LAYOUT = 1 << 12, /* on some layouts, in a way that no permute can reproduce */
    OP_HAS_EFFECT = 1 << 13,
    OP_READS_LAYOUT = 1 << 14,
    OP_KEEPS_STRIDES = 1 << 15,
    OP_IS_UNSUPPORTED = 1 << 16,
    OP_FILLS = 1 << 17, /* takes only the type of its first operand, and none of its elements */
    OP_ONLY_MOVES =
        1 << 18, /* its results only hold elements of its operands, moved or converted */
    /* A result, or an object that it is given, keeps an operand's storage without being a view of
     * it, as a sparse tensor does with its values. */
    OP_RETAINS = 1 << 19,
    OP_IS_VMAP = 1 << 20,  /* marks a border of a `torch.vmap` region */
    OP_IS_FUSED = 1 << 21, /* one of our own, from fused.txt */
    OP_IS_CORE = 1 << 24,  /* PyTorch tags it as part of Core ATen */
};

/* What a kernel can tell of an operator. See dispatch.h. */
enum dispatch_key {
    KEY_VIEW,               /* the steps from an operand to a result; see view.h */
    KEY_FUNCTIONALIZE,      /* how to do without its writes and aliases */
    KEY_BATCH,              /* how to run it on a whole batch; see functionalize/vmap.h */
    KEY_ELEMENT,            /* which element of an operand a result's element is, for the checker */
    KEY_INFER,              /* the sizes and dtypes of its results; see infer.h */
    KEY_DECOMPOSE,          /* how to compute it from other operators; see rewrite/emit.h */
    KEY_EVALUATE,           /* its result for constant operands; see constants/evaluation.h */
    KEY_PORTABLE,           /* whether and how the kernels of ExecuTorch run it */
    KEY_PORTABLE_EXPANSION, /* how to compute it where they do not, as for KEY_DECOMPOSE */
    KEY_PORTABLE_COMPLEX,   /* the rule whose expansion serves for complex numbers */
#define DELEGATE(enumerator, name) KEY_##enumerator, KEY_##enumerator##_EXPANSION,
#include "passes/ops/delegates.def" /* the same two for each delegate */
#undef DELEGATE
    KEY_COUNT,
};

struct op {
    struct span target; /* "torch.ops.aten.add.Tensor" */
    struct span name;   /* "add.Tensor"; outside ATen, the target */
    enum op_id id;
    uint32_t flags;
    struct schema schema;
    /* One more than the index of the parameter that must be true or nonzero for the operator to
     * draw or write; 0 if it always does. */
    uint32_t switch_parameter;
    const struct op *functional_variant; /* of a writer: computes the same out of place */
    const struct op *copy_variant;       /* of a view */
    struct span dtype_rules;             /* see result_dtype.c */
    const struct kernel *kernels[KEY_COUNT];
};

static inline bool op_has(const struct op *op, uint32_t any_of_flags) {
    return (op->flags & any_of_flags) != 0;
}

static inline bool op_has_schema(const struct op *op) {
    return !op_has(op, OP_IS_SCALAR | OP_IS_HIGHER_ORDER);
}

/* Any other operator puts a new tensor at the start of its storage. */
static inline bool op_may_offset_results(const struct op *op) {
    return op_has(op, OP_KEEPS_STRIDES | OP_IS_CUSTOM | OP_IS_HIGHER_ORDER);
}

static inline bool op_is_foreach(const struct op *op) {
    return span_starts_with(op->name, SPAN("_foreach_"));
}

static inline bool op_is_scatter(const struct op *op) {
    return op->id == OP_SLICE_SCATTER || op->id == OP_SELECT_SCATTER ||
           op->id == OP_DIAGONAL_SCATTER || op->id == OP_AS_STRIDED_SCATTER;
}

/* ---- Questions about a bound node ---- */

/* The first subgraph among the arguments from `*index` on, which is moved past it; or NULL. */
static inline struct graph *node_next_body(const struct node *node, uint32_t *index) {
    bool may_have_any = !node->op || op_has(node->op, OP_IS_HIGHER_ORDER);
    while (may_have_any && *index < node->argument_count) {
        const struct argument *argument = &node->arguments[(*index)++];
        if (argument->kind == ARGUMENT_GRAPH) {
            return argument->graph;
        }
    }
    return NULL;
}

/* Declares `struct graph *body` for each subgraph. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH_BODY(body, node)                                                                  \
    for (uint32_t body##_next = 0, body##_once = 1; body##_once; body##_once = 0)                  \
        for (struct graph * body; (body = node_next_body(node, &body##_next));)
// NOLINTEND(bugprone-macro-parentheses)

/* The argument of the parameter with this name, or NULL. */
struct argument *node_argument(const struct node *node, struct span name);

/* The format that its `memory_format` argument names; 0 if it has none, or preserves. */
enum memory_format node_memory_format(const struct node *node);

/* Whether this call writes the tensors in argument `index`; whether it writes any. */
bool node_writes_argument(const struct node *node, uint32_t index);
bool node_writes(const struct node *node);

bool node_draws(const struct node *node);

/* Whether it must run, in its place among such nodes, even if nothing uses its results. That
 * holds for a custom operator too, since no schema says that it neither draws nor has an effect. */
bool node_must_run(const struct node *node);

static inline bool node_can_be_skipped(const struct node *node) {
    return !node_must_run(node);
}

/* One that takes a condition and a message. */
static inline bool node_is_assertion(const struct node *node) {
    return node->op->id == OP_ASSERT_SCALAR || node->op->id == OP_ASSERT_TENSOR;
}

/* Words in the message of each assertion that functionalization adds to a program. */
#define ASSUMED_BY_US "as dealias assumed"

static inline bool node_only_moves(const struct node *node) {
    return op_has(node->op, OP_ONLY_MOVES);
}

#endif
