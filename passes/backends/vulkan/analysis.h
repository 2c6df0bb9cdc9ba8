/* Which nodes the delegate can run. Each rule is tried in the order of the graph, since whether an
 * int64 operand fits in 32 bits follows from the nodes before it. */
#ifndef DEALIAS_PASSES_BACKENDS_VULKAN_ANALYSIS_H
#define DEALIAS_PASSES_BACKENDS_VULKAN_ANALYSIS_H

#include "passes/backends/vulkan/builder.h"

/* An array of `struct vk_facts`, by value, in the scratch. */
const void *vk_analyze(const struct pass_run *run);

const char *vk_why_unsupported(const struct program *program, const void *analysis,
                               const struct node *node);

#endif
