/* One partition as the Vulkan runtime sees it: a table of values, and a chain of calls that name
 * them. No shader travels in the file; the runtime picks one by the operator's name, and by the
 * dtype and layout of its tensors. */
#ifndef DEALIAS_PASSES_BACKENDS_VULKAN_GRAPH_H
#define DEALIAS_PASSES_BACKENDS_VULKAN_GRAPH_H

#include "passes/device/backend.h"

typedef uint32_t vk_id; /* an index in the table of values; 0 is None */
typedef VECTOR(vk_id) vk_id_list;

enum {
    VK_NONE = 0,
    VK_MAX_RANK = 8,
    VK_PLAIN_RANK = 4, /* the most for a texture, and for the shaders that take sizes as a vector */
    VK_TEXEL = 4,      /* elements */

    /* What the devices that the runtime is made for can be relied on to have. */
    VK_MAX_BUFFER_BYTES = 1 << 27,
    VK_MAX_EXTENT_3D = 2048,
    VK_MAX_EXTENT_2D = 16384,
    VK_MAX_WORK_GROUPS = 65535, /* along each axis of a dispatch */

    /* Most shaders for buffers run one thread for each element of their result, all along one axis.
     * So do the copies to and from the host. A tensor with more elements is called large. */
    VK_GROUP_THREADS = 64,
    VK_MAX_THREADS = VK_MAX_WORK_GROUPS * VK_GROUP_THREADS,
};

/* A layout, or a set of them. */
enum vk_layout {
    VK_BUFFER = 1,  /* contiguous */
    VK_TEXTURE = 2, /* three-dimensional, with four channels in a texel */
    VK_EITHER = VK_BUFFER | VK_TEXTURE,
};

enum vk_dtype {
    VK_BOOL,  /* held as a float, 0 or 1 */
    VK_INT32, /* a 64-bit integer too */
    VK_FLOAT,
    VK_BYTE, /* only of a quantized weight, which its shaders read as 32-bit words */
};

struct vk_shape {
    uint32_t rank;
    sym sizes[VK_MAX_RANK];
};

struct vk_tensor {
    enum vk_dtype dtype;
    struct vk_shape shape;
    uint32_t bounds[VK_MAX_RANK]; /* the largest sizes */
    double magnitude;             /* of an integer tensor: no element is further from zero */

    /* A weight is bytes in the file, which a call reads once, as the method loads. A constant is a
     * tensor on the device, filled from a weight. */
    const struct constant *contents; /* of a weight */
    vk_id weight;                    /* of a constant, or what state starts from */
    bool is_state;                   /* lasts from call to call */

    enum vk_layout layout; /* 0 until it is chosen */
    uint32_t object;       /* one more than the index of its shared object; 0 for its own memory */
};

/* The numbers are the format's tags. */
enum vk_kind {
    VK_KIND_NONE = 1,
    VK_KIND_INT,
    VK_KIND_DOUBLE,
    VK_KIND_BOOL,
    VK_KIND_TENSOR,
    VK_KIND_INT_LIST,
    VK_KIND_LIST = 9,
    VK_KIND_SYM_INT = 11,
};

struct vk_value {
    enum vk_kind kind;
    uint32_t count; /* of a list's items */
    union {
        int64_t integer; /* a boolean too; of a symbolic integer, its value as the method loads */
        double real;
        const int64_t *integers;
        vk_id *items;
        struct vk_tensor *tensor;
    };
};

struct vk_call {
    const char *name; /* "aten.add.Tensor" */
    vk_id *arguments; /* as in the operator's schema, and then the result */
    uint32_t count;
    vk_id result;          /* a list if there are several; an earlier argument if that is updated */
    enum vk_layout layout; /* of all its tensors: first those that it allows, then the one chosen */
};

struct vk_graph {
    struct context *context;
    VECTOR(struct vk_value) values;
    VECTOR(struct vk_call) calls;
    vk_id_list inputs;
    vk_id_list outputs;
    bool is_dynamic;
    sym_vector nonzero_sizes; /* those that the host must check before each call */
};

static inline vk_id vk_add_value(struct vk_graph *graph, struct vk_value value) {
    VECTOR_PUSH(graph->context, &graph->values, value);
    return graph->values.count - 1;
}

/* NULL if the value is no tensor. */
static inline struct vk_tensor *vk_tensor_at(const struct vk_graph *graph, vk_id id) {
    const struct vk_value *value = &graph->values.items[id];
    return value->kind == VK_KIND_TENSOR ? value->tensor : NULL;
}

static inline uint64_t vk_tensor_elements(const struct vk_tensor *tensor) {
    uint64_t count = 1;
    for (uint32_t d = 0; d < tensor->shape.rank; d++) {
        count *= tensor->bounds[d];
    }
    return count;
}

static inline bool vk_is_large(const struct vk_tensor *tensor) {
    return vk_tensor_elements(tensor) > VK_MAX_THREADS;
}

static inline uint64_t vk_groups(uint64_t count, uint64_t per_group) {
    return (count + per_group - 1) / per_group;
}

/* Declares `vk_id *leaf` for each of `length` values, or for its items if it is a list. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define VK_FOR_EACH_LEAF(leaf, graph, first, length)                                               \
    for (vk_id *leaf##_at = (first); leaf##_at < (first) + (length); leaf##_at++)                  \
        for (vk_id *leaf = vk_leaves(graph, leaf##_at),                                            \
                   *leaf##_end = leaf + vk_leaf_count(graph, *leaf##_at);                          \
             leaf < leaf##_end; leaf++)
// NOLINTEND(bugprone-macro-parentheses)

static inline vk_id *vk_leaves(const struct vk_graph *graph, vk_id *id) {
    return graph->values.items[*id].kind == VK_KIND_LIST ? graph->values.items[*id].items : id;
}

static inline uint32_t vk_leaf_count(const struct vk_graph *graph, vk_id id) {
    return graph->values.items[id].kind == VK_KIND_LIST ? graph->values.items[id].count : 1;
}

/* ---- From calls to a blob, in this order ---- */

/* Removes the calls that lead to no output and no state. Returns, by value, whether it is still
 * needed (liveness.c). */
const bool *vk_remove_dead_calls(struct vk_graph *graph);

/* Gives each call and tensor a layout. Adds the calls that convert between layouts, and returns
 * their number; also those that fill constants and state (layouts.c). */
uint32_t vk_choose_layouts(struct vk_graph *graph);

bool vk_fits_texture(const struct vk_tensor *tensor);

/* For a call that takes either layout. */
bool vk_may_use_textures(const struct vk_graph *graph, const struct vk_call *call);

/* Lets tensors that are never live together use one allocation (liveness.c). */
void vk_share_objects(struct vk_graph *graph);

/* Gives the delegate its blob and its named weights. They last as long as `context`, and refer to
 * nothing in the graph's own (blob.c). */
void vk_write_blob(struct context *context, const struct vk_graph *graph,
                   struct shared_memory *shared, struct delegate *delegate);

#endif
