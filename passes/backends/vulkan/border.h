/* What the host does around a call of the delegate. It checks that no dynamic size is 0, which the
 * runtime would take for 1 or skip. It converts booleans to floats and back. And it joins the
 * pieces of an output that is too large to be read back by one dispatch. */
#ifndef DEALIAS_PASSES_BACKENDS_VULKAN_BORDER_H
#define DEALIAS_PASSES_BACKENDS_VULKAN_BORDER_H

#include "passes/backends/vulkan/moves.h"

/* Makes a value an output of the graph, or several. */
void vk_output(struct vk_builder *b, value_id value);

/* Appends the call of the delegate, and the host's nodes around it. */
void vk_emit_call(struct builder *host, struct translation translation);

#endif
