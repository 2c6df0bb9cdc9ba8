/* The shaders that compute, as far as several files of rules need them. Each function is one call.
 * A formula of them is written in ATen, in expansions.c, unless ATen cannot say it. */
#ifndef DEALIAS_PASSES_BACKENDS_VULKAN_ARITHMETIC_H
#define DEALIAS_PASSES_BACKENDS_VULKAN_ARITHMETIC_H

#include "passes/backends/vulkan/moves.h"

/* A shader with one float operand, and up to two more arguments. The result may be called a boolean
 * if it is only ever 0 or 1. */
vk_id vk_map(struct vk_builder *b, const char *name, enum vk_dtype dtype, vk_id x,
             const vk_id *others, uint32_t count);
vk_id vk_unary(struct vk_builder *b, const char *name, vk_id x);
vk_id vk_clamp(struct vk_builder *b, vk_id x, double least, double most, enum vk_dtype dtype);

/* The operands have one dtype, which is not bool. */
vk_id vk_binary(struct vk_builder *b, const char *name, vk_id x, vk_id y);
vk_id vk_add_scaled(struct vk_builder *b, vk_id x, vk_id y, double alpha); /* x + alpha * y */
vk_id vk_mul(struct vk_builder *b, vk_id x, vk_id y);
vk_id vk_scale(struct vk_builder *b, vk_id x, double factor);

/* Declines to make a number a boolean, which takes a comparison. */
vk_id vk_cast(struct vk_builder *b, vk_id x, enum vk_dtype dtype);

/* `y` is a tensor or a weight, of the same rank as `x`, which is 2 or 3. */
vk_id vk_matrix_product(struct vk_builder *b, vk_id x, vk_id y);
uint64_t vk_product_groups(struct vk_builder *b, vk_id x, vk_id y);

/* `name` is `argmax` or `argmin`. It works along the last dimension, which is kept. */
vk_id vk_row_index(struct vk_builder *b, const char *name, vk_id x);

#endif
