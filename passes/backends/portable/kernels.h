/* The signatures of the runtime's kernels. */
#ifndef DEALIAS_PASSES_BACKENDS_PORTABLE_KERNELS_H
#define DEALIAS_PASSES_BACKENDS_PORTABLE_KERNELS_H

#include "passes/backends/portable/portable.h"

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

#endif
