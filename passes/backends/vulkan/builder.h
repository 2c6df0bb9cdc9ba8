/* Translates nodes into calls of the Vulkan runtime, for the rules of this folder.
 *
 * A rule is one function, under KEY_VULKAN, that emits calls or else declines. To learn whether the
 * delegate can run a node, its rule is run on a graph that is thrown away, so what is claimed and
 * what is written cannot disagree. Whatever exceeds a limit of the device declines by itself.
 *
 * Several shaders fail on a tensor with no dimension, so here such a tensor has the shape [1]. */
#ifndef DEALIAS_PASSES_BACKENDS_VULKAN_BUILDER_H
#define DEALIAS_PASSES_BACKENDS_VULKAN_BUILDER_H

#include "passes/backends/vulkan/graph.h"
#include "passes/device/backend.h"
#include "passes/ops/dispatch.h"

/* What is known of a value of the program. */
struct vk_facts {
    uint32_t uses;          /* an output of the graph counts as one */
    uint32_t inner_uses;    /* in the partition that is being written */
    uint32_t output_of;     /* the generation of the partition that gives it */
    uint32_t input;         /* one more than its index among the inputs of the graph, or 0 */
    uint32_t write_back;    /* of state: one more than the index of the output that it becomes */
    bool is_read_on_host;   /* for a symbolic integer */
    bool is_needed_outside; /* of the delegate */
    bool is_bounded;        /* by `magnitude`; if not, a 64-bit integer may be anything */
    double magnitude;
    const char *objection; /* to the node whose first result this is */
    uint32_t generation;   /* of the builder, in which `id` was set */
    vk_id id;
};

enum {
    VK_RECENT_NUMBERS = 64
};

struct vk_builder {
    struct vk_graph graph;
    struct program *program;
    struct vk_facts *facts; /* by value */
    uint32_t generation;
    VECTOR(value_id) sources; /* parallel to the graph's inputs */
    const struct node *node;  /* being translated */
    vk_id first_new;          /* values from here on were added for that node */
    struct vk_number {
        double number;
        vk_id id;
    } recent_numbers[VK_RECENT_NUMBERS];
};

/* ---- Nodes and their values (translate.c) ---- */

/* Empties the graph. */
void vk_builder_restart(struct vk_builder *b);

/* NULL if the node's calls were appended; else why not, as a phrase for a remark. */
const char *vk_translate(struct vk_builder *b, const struct node *node);

static inline void vk_require(struct vk_builder *b, bool condition, const char *reason) {
    context_decline_unless(b->graph.context, condition, reason);
}

/* A tensor or a symbolic integer. One that no call has defined becomes an input or a constant.
 * Declines a 64-bit integer tensor whose elements may not fit in 32 bits. */
vk_id vk_operand(struct vk_builder *b, value_id value);

/* The same for a tensor of indexes, which fit if they are valid; or of which only sizes are read.
 */
vk_id vk_indexes(struct vk_builder *b, value_id value);

/* A tensor, a number or a size, as a tensor of this dtype. */
vk_id vk_argument(struct vk_builder *b, const struct argument *argument, enum vk_dtype dtype);

/* A float32 constant as the weight of a call that packs it itself. None for NO_VALUE. */
vk_id vk_weight(struct vk_builder *b, value_id value, struct vk_shape shape);

/* An input of the partition, which the runtime takes from `source`. */
vk_id vk_input(struct vk_builder *b, value_id source, vk_id id);

void vk_bind(struct vk_builder *b, value_id value, vk_id id);

/* Makes `id` the node's first result, in the shape of that. Declines if any other is used. */
void vk_return(struct vk_builder *b, vk_id id);

/* Declines what the device has no type for. */
enum vk_dtype vk_dtype_of(struct vk_builder *b, enum dtype dtype);
struct vk_shape vk_shape_of_value(struct vk_builder *b, value_id value);

static inline const struct tensor_type *vk_type(struct vk_builder *b, value_id value) {
    return program_type(b->program, value);
}

static inline bool vk_is_constant(struct vk_builder *b, value_id value) {
    return program_value(b->program, value)->constant != NULL;
}

static inline struct vk_shape vk_result_shape(struct vk_builder *b) {
    return vk_shape_of_value(b, b->node->results->value);
}

static inline enum vk_dtype vk_result_dtype(struct vk_builder *b) {
    return vk_dtype_of(b, vk_type(b, b->node->results->value)->dtype);
}

/* Declines unless the argument is a constant. */
double vk_number_of(struct vk_builder *b, const struct argument *argument);

/* ---- Shapes and symbolic integers (sizes.c) ---- */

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

/* The size of a dimension as the method loads, which is the most that it can be. */
uint32_t vk_bound(struct vk_builder *b, sym size);

/* A symbolic integer that no call defines yet. */
vk_id vk_new_sym_int(struct vk_builder *b, sym size);

/* An integer or a list of them, computed from the node's operands if need be. */
vk_id vk_size(struct vk_builder *b, sym size);
vk_id vk_sizes(struct vk_builder *b, struct vk_shape shape);

/* ---- Values and calls (builder.c) ---- */

vk_id vk_int(struct vk_builder *b, int64_t integer);
vk_id vk_bool(struct vk_builder *b, bool truth);
vk_id vk_double(struct vk_builder *b, double real);
vk_id vk_ints(struct vk_builder *b, const int64_t *integers, uint32_t count);
vk_id vk_list(struct vk_builder *b, const vk_id *items, uint32_t count);

#define VK_ARRAY(type, ...)                                                                        \
    (const type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define VK_INTS(b, ...) vk_ints(b, VK_ARRAY(int64_t, __VA_ARGS__))

/* A tensor that no call defines yet. */
vk_id vk_new_tensor(struct vk_builder *b, enum vk_dtype dtype, struct vk_shape shape);

/* Declines a tensor that the host cannot fill. A large one must arrive as a texture. */
void vk_require_upload(struct vk_builder *b, vk_id id);

/* The dense elements of `contents` in any shape: in the file, or on the device. */
vk_id vk_new_weight(struct vk_builder *b, const struct constant *contents, struct vk_shape shape);
vk_id vk_new_constant(struct vk_builder *b, const struct constant *contents, struct vk_shape shape);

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

/* ---- Elementwise arithmetic (rules_pointwise.c). Operands have the same dtype. ---- */

/* `name` takes one float tensor, or two of any one dtype. */
vk_id vk_unary(struct vk_builder *b, const char *name, vk_id x);
vk_id vk_binary(struct vk_builder *b, const char *name, vk_id x, vk_id y);

/* Of floats. The result may be called a boolean if it is only ever 0 or 1. */
vk_id vk_clamp(struct vk_builder *b, vk_id x, double least, double most, enum vk_dtype dtype);

/* x + alpha * y */
vk_id vk_add_scaled(struct vk_builder *b, vk_id x, vk_id y, double alpha);
vk_id vk_add(struct vk_builder *b, vk_id x, vk_id y);
vk_id vk_sub(struct vk_builder *b, vk_id x, vk_id y);
vk_id vk_mul(struct vk_builder *b, vk_id x, vk_id y);
vk_id vk_div(struct vk_builder *b, vk_id x, vk_id y);
vk_id vk_scale(struct vk_builder *b, vk_id x, double factor);
vk_id vk_shift(struct vk_builder *b, vk_id x, double term);
vk_id vk_log(struct vk_builder *b, vk_id x);
vk_id vk_cast(struct vk_builder *b, vk_id x, enum vk_dtype dtype);

/* ---- Booleans (logic.c) ---- */

enum vk_relation {
    VK_LESS,
    VK_AT_MOST,
    VK_EQUAL,
    VK_AT_LEAST,
    VK_GREATER,
};

/* Of two floats or two integers. */
vk_id vk_compare(struct vk_builder *b, enum vk_relation relation, vk_id x, vk_id y);
vk_id vk_not(struct vk_builder *b, vk_id x);
vk_id vk_and(struct vk_builder *b, vk_id x, vk_id y);
vk_id vk_or(struct vk_builder *b, vk_id x, vk_id y);
vk_id vk_where(struct vk_builder *b, vk_id condition, vk_id x, vk_id y);

/* ---- Moving elements (moves.c). Each returns its operand if there is nothing to do. ---- */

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

/* Copies `x` to a tensor that has as many elements, and returns that. */
vk_id vk_view_into(struct vk_builder *b, vk_id x, vk_id target);

/* ---- Layers (rules_layers.c) ---- */

/* `y` is a tensor or a weight, of the same rank as `x`, which is 2 or 3. */
vk_id vk_matrix_product(struct vk_builder *b, vk_id x, vk_id y);

/* ---- Reductions (rules_reduce.c) ---- */

/* Along the last dimension, which is kept. */
vk_id vk_row_argmax(struct vk_builder *b, vk_id x);
vk_id vk_row_mean(struct vk_builder *b, vk_id x);

/* Each element, less the mean of its row. */
vk_id vk_row_deviations(struct vk_builder *b, vk_id x);

/* A size as a tensor with one element. */
vk_id vk_size_as_tensor(struct vk_builder *b, sym size, enum vk_dtype dtype);

/* ---- Images (rules_image.c) ---- */

/* The means of equal tiles, `height` by `width` of them. */
vk_id vk_pool_evenly(struct vk_builder *b, vk_id x, int64_t height, int64_t width);

/* ---- State that stays on the device (state.c) ---- */

struct vk_state {
    value_id next; /* its contents after the call */
    vk_id tensor;
};
typedef VECTOR(struct vk_state) vk_state_list;

/* Takes over the state that only this partition touches, before its nodes are translated. The
 * translation gets the outputs that are not only written back. */
vk_state_list vk_adopt_states(struct vk_builder *b, struct pass_run *run,
                              const struct partition *partition, struct translation *translation);

/* After the nodes and the outputs. */
void vk_write_back(struct vk_builder *b, vk_state_list states);

/* ---- Between the host and the device (border.c) ---- */

/* A large output leaves the device in pieces, cut along a dimension of static size. */
struct vk_split {
    uint32_t count; /* if it is 1, the rest is not set */
    uint32_t dim;
    sym length; /* of all pieces but the last */
    sym size;
};

/* Declines if there is no such dimension. */
struct vk_split vk_split(struct vk_builder *b, struct vk_shape shape);

/* Makes a value an output of the graph, or several. */
void vk_output(struct vk_builder *b, value_id value);

/* Appends the call of the partition that was written last, and the host's nodes around it. */
void vk_emit_call(struct builder *host, void *analysis, struct translation translation);

/* ---- The rules ---- */

#define VK_RULE(function, ...) KERNEL(vk_builder, function, __VA_ARGS__)

extern const struct kernel_entry vk_pointwise_rules[], vk_move_rules[], vk_reduce_rules[],
    vk_layer_rules[], vk_image_rules[], vk_decoding_rules[];

#endif
