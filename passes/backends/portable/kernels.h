/* What we know of the runtime's kernels: their signatures, and a rule for each operator that says
 * when its kernel is right. An operator with no rule is never emitted. */
#ifndef DEALIAS_PASSES_BACKENDS_PORTABLE_KERNELS_H
#define DEALIAS_PASSES_BACKENDS_PORTABLE_KERNELS_H

#include "passes/backends/portable/portable.h"
#include "passes/ops/dispatch.h"

struct builder;
struct emitter;

/* An out variant. */
struct signature {
    const char *kernel; /* "aten::add.out" */
    struct schema schema;
};

/* NULL if the runtime has none. A view is looked up as its `_copy` variant, and a custom operator
 * among the schemas that were sent. */
const struct signature *kernel_table_find(struct kernel_table *table, const struct op *op);

/* By the operator's name in kernels.def, where it must be. */
const struct signature *kernel_table_named(struct kernel_table *table, const char *name);

const struct registry *kernel_table_registry(const struct kernel_table *table);

/* Sets of dtypes. */
#define DTYPE_BIT(dtype) (UINT64_C(1) << (dtype))
#define DTYPES_FLOAT                                                                               \
    (DTYPE_BIT(DTYPE_FLOAT16) | DTYPE_BIT(DTYPE_BFLOAT16) | DTYPE_BIT(DTYPE_FLOAT32) |             \
     DTYPE_BIT(DTYPE_FLOAT64))
#define DTYPES_INTEGER                                                                             \
    (DTYPE_BIT(DTYPE_UINT8) | DTYPE_BIT(DTYPE_INT8) | DTYPE_BIT(DTYPE_INT16) |                     \
     DTYPE_BIT(DTYPE_INT32) | DTYPE_BIT(DTYPE_INT64))
#define DTYPES_NUMBER (DTYPES_FLOAT | DTYPES_INTEGER)
#define DTYPES_REAL (DTYPES_NUMBER | DTYPE_BIT(DTYPE_BOOL))
#define DTYPES_ANY UINT64_MAX

/* A call that a rule is asked about. */
struct rule_call {
    const struct lowering *lowering;
    const struct program *program;
    const struct node *node;
};

/* See repairs.h. */
typedef struct tensor_list kernel_repair(struct builder *b, const struct node *node);

struct rule {
    uint64_t dtypes; /* of the first tensor operand, or of a factory's result */

    /* A bit for each argument whose place the first result may take, if it has the same dtype and
     * sizes. tests/pte/test_in_place.py shows that for each such kernel. */
    uint32_t in_place;

    /* Further limits; may be NULL. */
    const char *(*objection)(const struct rule_call *call);

    /* For a kernel that is wrong on some values or sizes; else NULL. */
    kernel_repair *repair;

    /* NULL for one call of the out variant. */
    void (*emit)(struct emitter *emitter, const struct node *node);
};

/* Defines `name##_kernel`, for KEY_PORTABLE. */
#define RULE(name, ...)                                                                            \
    static void name##_rule(void *found, const struct program *program, const struct node *node) { \
        static const struct rule rule = {__VA_ARGS__};                                             \
        (void)program, (void)node;                                                                 \
        *(const struct rule **)found = &rule;                                                      \
    }                                                                                              \
    static const struct kernel name##_kernel = {.boxed = name##_rule, .signature = "rule:"}

/* NULL if the operator has none. */
const struct rule *rule_of(const struct program *program, const struct node *node);

/* Whether the step takes one run of bytes at a fixed place, and where that starts. */
bool step_is_one_run(const struct program *program, const struct step *step,
                     const struct tensor_type *from, uint64_t *offset);

extern const struct kernel_entry portable_compute_rules[];
extern const struct kernel_entry portable_move_rules[];
extern const struct kernel_entry portable_scalar_rules[];
extern const struct kernel_entry portable_control_rules[];
extern const struct kernel_entry portable_custom_rules[];
extern const struct kernel_entry portable_quantized_rules[];

/* For a custom operator that has no rule of its own. */
extern const struct rule portable_custom_rule;

#endif
