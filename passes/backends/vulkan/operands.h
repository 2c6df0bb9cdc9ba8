/* Which value of the device each of the program's is, and the symbolic integers that the runtime
 * computes from those on the host before it dispatches. */
#ifndef DEALIAS_PASSES_BACKENDS_VULKAN_OPERANDS_H
#define DEALIAS_PASSES_BACKENDS_VULKAN_OPERANDS_H

#include "passes/backends/vulkan/calls.h"

/* A tensor or a symbolic integer. One that no call has defined becomes an input or a constant.
 * Declines a 64-bit integer tensor whose elements may not fit in 32 bits. */
vk_id vk_operand(struct vk_builder *b, value_id value);

/* The same for a tensor of indexes, which fit if they are valid; or of which only sizes are read.
 */
vk_id vk_indexes(struct vk_builder *b, value_id value);

/* The same two, which decline any other dtype. */
vk_id vk_float_operand(struct vk_builder *b, value_id value);
vk_id vk_integer_indexes(struct vk_builder *b, value_id value);

void vk_require_narrow(struct vk_builder *b, double magnitude);

/* A float32 constant as the weight of a call that packs it itself. None for NO_VALUE. */
vk_id vk_weight(struct vk_builder *b, value_id value, struct vk_shape shape);

/* An input of the partition, which the runtime takes from `source`. */
vk_id vk_input(struct vk_builder *b, value_id source, vk_id id);

void vk_bind(struct vk_builder *b, value_id value, vk_id id);

/* An integer or a list of them, computed from the node's operands if need be. */
vk_id vk_size(struct vk_builder *b, sym size);
vk_id vk_sizes(struct vk_builder *b, struct vk_shape shape);

#endif
