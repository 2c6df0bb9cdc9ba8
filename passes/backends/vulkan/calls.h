/* New values and calls, within the limits of the device. */
#ifndef DEALIAS_PASSES_BACKENDS_VULKAN_CALLS_H
#define DEALIAS_PASSES_BACKENDS_VULKAN_CALLS_H

#include "passes/backends/vulkan/builder.h"

vk_id vk_int(struct vk_builder *b, int64_t integer);
vk_id vk_bool(struct vk_builder *b, bool truth);
vk_id vk_double(struct vk_builder *b, double real);
vk_id vk_ints(struct vk_builder *b, const int64_t *integers, uint32_t count);
vk_id vk_list(struct vk_builder *b, const vk_id *items, uint32_t count);

#define VK_ARRAY(type, ...)                                                                        \
    (const type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define VK_INTS(b, ...) vk_ints(b, VK_ARRAY(int64_t, __VA_ARGS__))

/* A symbolic integer or a tensor that no call defines yet. */
vk_id vk_new_sym_int(struct vk_builder *b, sym size);
vk_id vk_new_tensor(struct vk_builder *b, enum vk_dtype dtype, struct vk_shape shape);

/* Declines a tensor that the host cannot fill. A large one must arrive as a texture. */
void vk_require_upload(struct vk_builder *b, vk_id id);

/* The dense elements of `contents` in any shape: in the file, or on the device. */
vk_id vk_new_weight(struct vk_builder *b, const struct constant *contents, struct vk_shape shape);
vk_id vk_new_constant(struct vk_builder *b, const struct constant *contents, struct vk_shape shape);

/* The elements of `x` in a shape with no dynamic size. */
vk_id vk_view_static(struct vk_builder *b, vk_id x, struct vk_shape shape);

/* A constant with one element, and a weight with `count` equal floats. */
vk_id vk_number(struct vk_builder *b, double number, enum vk_dtype dtype);
vk_id vk_filled_weight(struct vk_builder *b, float number, sym count);

static inline struct vk_tensor *vk_tensor(struct vk_builder *b, vk_id id) {
    return vk_tensor_at(&b->graph, id);
}

static inline struct vk_shape vk_shape(struct vk_builder *b, vk_id id) {
    return vk_tensor(b, id)->shape;
}

/* Appends a call and returns its last argument, which is its result. `layouts` is 0 for a call that
 * reads no element. An integer result gets the largest magnitude among the operands.
 *
 * The shader must run one thread for each element of a buffer, or each texel of a texture. */
vk_id vk_append(struct vk_builder *b, const char *name, enum vk_layout layouts,
                const vk_id *arguments, uint32_t count);
#define VK_CALL(b, name, layouts, ...) vk_append(b, name, layouts, VK_ARRAY(vk_id, __VA_ARGS__))

/* The same for any other shader. `groups` bounds its work groups along the longest axis, over all
 * dispatches of the call, on any device, and with those that pack its weights. */
vk_id vk_dispatch(struct vk_builder *b, uint64_t groups, const char *name, enum vk_layout layouts,
                  const vk_id *arguments, uint32_t count);
#define VK_DISPATCH(b, groups, name, layout, ...)                                                  \
    vk_dispatch(b, groups, name, layout, VK_ARRAY(vk_id, __VA_ARGS__))

void vk_require_groups(struct vk_builder *b, uint64_t groups);

static inline uint64_t vk_larger(uint64_t x, uint64_t y) {
    return x > y ? x : y;
}

/* Of a shader that runs one thread for each element of this tensor or weight. */
static inline uint64_t vk_element_groups(struct vk_builder *b, vk_id id) {
    return vk_groups(vk_tensor_elements(vk_tensor(b, id)), VK_GROUP_THREADS);
}

#endif
