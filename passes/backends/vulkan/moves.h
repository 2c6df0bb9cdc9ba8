/* Calls that only move elements. The runtime orders its dispatches by the tensors that they name,
 * not by their memory, so two tensors cannot be views of each other: even a reshape is a copy. */
#ifndef DEALIAS_PASSES_BACKENDS_VULKAN_MOVES_H
#define DEALIAS_PASSES_BACKENDS_VULKAN_MOVES_H

#include "passes/backends/vulkan/operands.h"

/* Each of these returns its operand if there is nothing to do. */
vk_id vk_view(struct vk_builder *b, vk_id x, struct vk_shape shape);
vk_id vk_expand(struct vk_builder *b, vk_id x, struct vk_shape shape);
vk_id vk_permute(struct vk_builder *b, vk_id x, const int64_t *order);
vk_id vk_transpose(struct vk_builder *b, vk_id x, uint32_t dim, uint32_t other_dim);
vk_id vk_slice(struct vk_builder *b, vk_id x, uint32_t dim, sym start, sym length, int64_t stride);
vk_id vk_cat(struct vk_builder *b, const vk_id *pieces, uint32_t count, uint32_t dim);

/* `amounts` are in pairs, from the last dimension. */
vk_id vk_pad(struct vk_builder *b, vk_id x, const int64_t *amounts, uint32_t count, double fill);

/* The slices of `x` along `dim` that `indexes` name, whose dimensions take the place of that one.
 */
vk_id vk_take(struct vk_builder *b, vk_id x, uint32_t dim, vk_id indexes);

/* These always make a new tensor. */
vk_id vk_copy(struct vk_builder *b, vk_id x);
vk_id vk_gather(struct vk_builder *b, vk_id x, uint32_t dim, vk_id indexes);
vk_id vk_arange(struct vk_builder *b, sym count, enum vk_dtype dtype);

/* A size as a tensor with one element. */
vk_id vk_size_as_tensor(struct vk_builder *b, sym size, enum vk_dtype dtype);

/* Copies `x` to a tensor that has as many elements, and returns that. */
vk_id vk_view_into(struct vk_builder *b, vk_id x, vk_id target);

#endif
