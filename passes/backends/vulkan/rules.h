/* How a node becomes calls of the Vulkan runtime.
 *
 * A rule is one function, under KEY_VULKAN, that emits calls or else declines. To learn whether the
 * delegate can run a node, its rule is run on a graph that is thrown away, so what is claimed and
 * what is written cannot disagree. An operator with no shader of its own has an expansion. */
#ifndef DEALIAS_PASSES_BACKENDS_VULKAN_RULES_H
#define DEALIAS_PASSES_BACKENDS_VULKAN_RULES_H

#include "passes/backends/vulkan/arithmetic.h"
#include "passes/ops/dispatch.h"

/* NULL if the node's calls were appended; else why not, as a phrase for a remark. */
const char *vk_translate(struct vk_builder *b, const struct node *node);

/* A tensor, a number or a size, as a tensor of this dtype. */
vk_id vk_argument(struct vk_builder *b, const struct argument *argument, enum vk_dtype dtype);

/* Makes `id` the node's first result, in the shape of that. Declines if any other is used. */
void vk_return(struct vk_builder *b, vk_id id);

#define VK_RULE(function, ...) KERNEL(vk_builder, function, __VA_ARGS__)

extern const struct kernel_entry vk_pointwise_rules[], vk_logic_rules[], vk_move_rules[],
    vk_reduce_rules[], vk_layer_rules[], vk_quantized_rules[], vk_image_rules[],
    vk_decoding_rules[], vk_expansions[];

#endif
