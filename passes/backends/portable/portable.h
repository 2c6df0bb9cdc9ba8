/* The backend of the runtime's own kernels, which runs whatever no delegate does. */
#ifndef DEALIAS_PASSES_BACKENDS_PORTABLE_PORTABLE_H
#define DEALIAS_PASSES_BACKENDS_PORTABLE_PORTABLE_H

#include "passes/device/backend.h"

void portable_register_kernels(struct context *context, struct registry *registry);

struct kernel_table *kernel_table_create(struct context *context, const struct registry *registry);

/* NULL if the runtime's kernels compute the node as PyTorch does; else why not, as a phrase. */
const char *portable_why_unsupported(const struct lowering *lowering, const struct program *program,
                                     const struct node *node);

/* The pass `repair-kernels`: rewrites the calls whose kernels are wrong on some of the values that
 * can reach them. It runs once, on what the delegate has left. */
void repair_kernels(struct pass_run *run);

/* The pass `schedule`: sets `run->schedule`. Refuses the program, naming every operator that the
 * runtime cannot run. */
void schedule_program(struct pass_run *run);

#endif
