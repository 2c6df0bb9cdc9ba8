/* The state of a translation, and the types and shapes of the device. On it rest, in this order,
 * calls.h, operands.h, moves.h, arithmetic.h and rules.h. Whatever exceeds a limit of the device
 * declines by itself.
 *
 * Several shaders fail on a tensor with no dimension, so here such a tensor has the shape [1]. */
#ifndef DEALIAS_PASSES_BACKENDS_VULKAN_BUILDER_H
#define DEALIAS_PASSES_BACKENDS_VULKAN_BUILDER_H

#include "passes/backends/vulkan/graph.h"
#include "proto/base/map.h"

/* What analysis.c knows of a value of the program. */
struct vk_facts {
    uint32_t uses;          /* an output of the graph counts as one */
    uint32_t write_back;    /* of state: one more than the index of the output that it becomes */
    bool is_read_on_host;   /* for a symbolic integer */
    bool is_needed_outside; /* of the delegate */
    double magnitude;       /* of a 64-bit integer tensor: no element is further from zero */
    const char *why_unsupported; /* of the node whose first result this is */
};

struct vk_builder {
    struct vk_graph graph;
    const struct program *program;
    const struct vk_facts *facts; /* by value; NULL while the graph is being rewritten */
    struct map ids;               /* by value of the program */
    struct map numbers;           /* the constants with one element, by dtype and bits */
    value_vector sources;         /* parallel to the graph's inputs */
    const struct node *node;      /* being translated */
    vk_id first_new;              /* values from here on were added for that node */
};

/* With an empty graph, in the scratch. */
struct vk_builder vk_builder_start(const struct program *program, const struct vk_facts *facts);

/* Without an analysis, it hopes that a constant, or the result of any rule, fits in 32 bits. */
struct vk_facts vk_facts(const struct vk_builder *b, value_id value);

/* The number that a map has for a key, which is 0 at first. */
uint32_t *vk_entry(struct vk_builder *b, struct map *map, uint64_t key);

static inline void vk_require(struct vk_builder *b, bool condition, const char *reason) {
    context_decline_unless(b->graph.context, condition, reason);
}

/* ---- Types ---- */

/* Declines what the device has no type for. */
enum vk_dtype vk_dtype_of(struct vk_builder *b, enum dtype dtype);
struct vk_shape vk_shape_of_value(struct vk_builder *b, value_id value);

static inline const struct tensor_type *vk_type(struct vk_builder *b, value_id value) {
    return program_type(b->program, value);
}

static inline bool vk_is_constant(struct vk_builder *b, value_id value) {
    return program_value(b->program, value)->constant != NULL;
}

static inline bool vk_is_input(const struct vk_builder *b, value_id value) {
    const struct value *known = program_value(b->program, value);
    return !known->producer && !known->constant;
}

static inline struct vk_shape vk_result_shape(struct vk_builder *b) {
    return vk_shape_of_value(b, b->node->results->value);
}

static inline enum vk_dtype vk_result_dtype(struct vk_builder *b) {
    return vk_dtype_of(b, vk_type(b, b->node->results->value)->dtype);
}

/* Declines unless the argument is a constant. */
double vk_number_of(struct vk_builder *b, const struct argument *argument);

/* ---- Shapes ---- */

#define VK_SHAPE(...) ((struct vk_shape){sizeof((sym[]){__VA_ARGS__}) / sizeof(sym), {__VA_ARGS__}})

/* Counted from the front. Declines if it is out of range. */
uint32_t vk_dim(struct vk_builder *b, int64_t dim, uint32_t rank);

/* `shape`, with the dimensions from `start` up to `end` replaced by those of `others`. */
struct vk_shape vk_splice(struct vk_builder *b, struct vk_shape shape, uint32_t start, uint32_t end,
                          struct vk_shape others);
struct vk_shape vk_ones(uint32_t rank);

/* Of the sizes from `start` up to `end`. */
sym vk_product(struct vk_builder *b, struct vk_shape shape, uint32_t start, uint32_t end);

/* The product of the sizes before `dim`, its own, and the product of those after. */
struct vk_shape vk_around(struct vk_builder *b, struct vk_shape shape, uint32_t dim);
struct vk_shape vk_broadcast(struct vk_builder *b, struct vk_shape x, struct vk_shape y);
bool vk_same_shape(struct vk_shape x, struct vk_shape y);

/* For two sizes that are equal in any valid program: whether the runtime will find them so. */
bool vk_sizes_agree(struct vk_builder *b, sym x, sym y);

/* Declines if the size is symbolic. */
int64_t vk_static(struct vk_builder *b, sym size);

/* The runtime builds a graph once, and later resizes only what follows an input that has changed.
 * So all that the file states must hold at one point: each size at its maximum, and each position
 * that comes from data at zero. */
sym vk_value_at_load(struct sym_table *syms, sym size);

/* The size of a dimension as the method loads, which is the most that it can be. */
uint32_t vk_bound(struct vk_builder *b, sym size);

/* A large output leaves the device in pieces, cut along a dimension of static size. */
struct vk_split {
    uint32_t count; /* if it is 1, the rest is not set */
    uint32_t dim;
    sym length; /* of all pieces but the last */
    sym size;
};

/* Declines if there is no such dimension. */
struct vk_split vk_split(struct vk_builder *b, struct vk_shape shape);

#endif
