/* guards: makes the file check what the export assumed, and what we did.
 *
 * `ExportedProgram.module()` checks its inputs before it runs the graph, and the runtime checks far
 * less: of a dynamic input, only that it has no more elements than at its largest. */
#ifndef DEALIAS_PASSES_DEVICE_GUARDS_H
#define DEALIAS_PASSES_DEVICE_GUARDS_H

#include "passes/rewrite/assertions.h"
#include "passes/rewrite/pass.h"

void insert_guards(struct pass_run *run);

/* By the index of a node of the top graph: whether it is an assertion, or computes integers or
 * booleans that lead to one. Such nodes are cheap, and belong on the CPU. */
const bool *guards_find_conditions(const struct program *program);

/* ---- The parts of the pass ---- */

/* The sizes of the inputs against their types (guard_inputs.c). */
void guard_input_sizes(struct builder *builder);

/* The conditions that the trace recorded as Python code (guard_code.c). Refuses the program if it
 * cannot read one. */
void guard_recorded_conditions(struct builder *builder);

/* The indexes and cache positions of a node, where its kernel would not (guard_indexes.c). */
void guard_indexes(struct builder *builder, const struct node *node);
void guard_quantized_embedding(struct builder *builder, const struct node *node);
void guard_cache_positions(struct builder *builder, const struct node *node);

#endif
