/* A rule says all that we know of one of the runtime's kernels. An operator with no rule is never
 * emitted. tests/pte/sweep.py looks for limits that are missing. */
#ifndef DEALIAS_PASSES_BACKENDS_PORTABLE_RULES_H
#define DEALIAS_PASSES_BACKENDS_PORTABLE_RULES_H

#include "passes/backends/portable/emitter.h"
#include "passes/rewrite/formula.h"

/* Sets of dtypes. Kernels that add up many terms do so in the tensor's own dtype, where PyTorch
 * uses float32, and so take only the wide ones. */
#define DTYPE_BIT(dtype) (UINT64_C(1) << (dtype))
#define DTYPES_WIDE_FLOAT (DTYPE_BIT(DTYPE_FLOAT32) | DTYPE_BIT(DTYPE_FLOAT64))
#define DTYPES_FLOAT (DTYPE_BIT(DTYPE_FLOAT16) | DTYPE_BIT(DTYPE_BFLOAT16) | DTYPES_WIDE_FLOAT)
#define DTYPES_INTEGER                                                                             \
    (DTYPE_BIT(DTYPE_UINT8) | DTYPE_BIT(DTYPE_INT8) | DTYPE_BIT(DTYPE_INT16) |                     \
     DTYPE_BIT(DTYPE_INT32) | DTYPE_BIT(DTYPE_INT64))
#define DTYPES_WIDE (DTYPES_WIDE_FLOAT | DTYPES_INTEGER)
#define DTYPES_NUMBER (DTYPES_FLOAT | DTYPES_INTEGER)
#define DTYPES_REAL (DTYPES_NUMBER | DTYPE_BIT(DTYPE_BOOL))
#define DTYPES_COMPLEX (DTYPE_BIT(DTYPE_COMPLEX64) | DTYPE_BIT(DTYPE_COMPLEX128))
#define DTYPES_ANY UINT64_MAX

/* A call that a rule is asked about. */
struct rule_call {
    const struct lowering *lowering;
    const struct program *program;
    const struct node *node;
    const struct argument *at; /* the node's arguments */
};

/* Computes the node's results with other calls, in the words of rewrite/formula.h. */
typedef struct tensor_list rule_rewrite(struct builder *b, const struct node *node);

struct rule {
    struct kernel kernel; /* what a table lists, for KEY_PORTABLE */

    /* Of the first tensor operand, or of a factory's result. None if no kernel is to be called. */
    uint64_t dtypes;

    /* A bit for each argument whose place the first result may take, if it has the same dtype and
     * sizes. tests/pte/test_in_place.py shows that for each such kernel. */
    uint32_t in_place;

    /* Declines a call that the kernel does not take. This and what follows may be NULL. */
    void (*check)(const struct rule_call *call);

    /* For a call that is declined. It is tried before the common decomposition, and may decline. */
    rule_rewrite *expand;

    /* For a call that is taken, though the kernel is wrong on some values or sizes. It runs after
     * the partitioner, so that a delegate sees the call as it was. What it emits is not repaired
     * again, so it may call the same kernel on safer operands. It returns NO_REPAIR, having emitted
     * at most assertions, if the call can stay. */
    rule_rewrite *repair;

    /* In place of one call of the out variant. */
    void (*translate)(struct emitter *emitter, const struct node *node);
};

#define RULE(name, ...) static const struct rule name##_rule = {{.signature = "rule:"}, __VA_ARGS__}
#define NO_REPAIR ((struct tensor_list){0})

/* The tables of rules_*.c. */
extern const struct kernel_entry portable_elementwise_rules[], portable_arithmetic_rules[],
    portable_product_rules[], portable_reduction_rules[], portable_norm_rules[],
    portable_image_rules[], portable_index_rules[], portable_move_rules[], portable_scalar_rules[],
    portable_control_rules[], portable_custom_rules[], portable_quantized_rules[],
    portable_special_rules[], portable_random_rules[], portable_complex_rules[];

/* NULL if the operator has none. A custom operator needs only its out variant. */
static inline const struct rule *rule_of(const struct op *op) {
    RULE(custom, .dtypes = DTYPES_ANY);
    const struct rule *own = (const struct rule *)op->kernels[KEY_PORTABLE];
    return own || !op_has(op, OP_IS_CUSTOM) ? own : &custom_rule;
}

/* ---- What checks share (rules.c) ---- */

/* `reason` is a phrase: "its kernel takes no negative index". */
static inline void require(const struct rule_call *call, bool condition, const char *reason) {
    context_decline_unless(call->program->context, condition, reason);
}

void check_has_dimension(const struct rule_call *call);
void check_one_dtype(const struct rule_call *call);

/* ---- What rewrites share (rules.c) ---- */

/* Declines if the argument is a number. */
static inline value_id operand_of(struct builder *b, const struct node *node, uint32_t index) {
    return unbox_tensor(b->program, node, index);
}

/* The same call with operands of a plainer kind. Declines if they are as plain as they can be. */
rule_rewrite expand_operands;

/* The node's call again, on another first operand. */
struct tensor_list emit_again_on(struct builder *b, const struct node *node, value_id x);

/* `x` in the sizes and dtype of a result of the node. */
value_id as_result(struct builder *b, const struct node *node, uint32_t index, value_id x);

bool may_exceed(const struct program *program, sym size, int64_t limit);

/* For sizes of 0 that PyTorch rejects, and on which a kernel aborts or makes up a result. */
void assert_not_empty(struct builder *b, struct sym_list sizes);

/* Asserts that the dimensions after the batch and the channels are not empty (rules_images.c). */
rule_rewrite repair_empty_image;

/* Whether the step takes one run of bytes at a fixed place, and where that starts (rules_move.c).
 */
bool step_is_one_run(const struct program *program, const struct step *step,
                     const struct tensor_type *from, uint64_t *offset);

/* ---- Long sums (rules_reductions.c) ---- */

enum {
    LARGEST_EXACT_FLOAT = 1 << 24 /* the integers up to here are exact in float32 */
};

sym count_along(struct builder *b, value_id x, struct sym_list dims);
bool is_long_sum(struct builder *b, value_id x, struct sym_list dims, enum dtype dtype);

/* Both keep the dimensions. The mean is in float64. */
value_id sum_in(struct builder *b, value_id x, struct sym_list dims, enum dtype dtype);
value_id precise_mean(struct builder *b, value_id x, struct sym_list dims);

/* ---- Expansions in other files than their rules ---- */

rule_rewrite expand_grouped_product, expand_scatter_reduce, expand_complex_conversion;

#endif
