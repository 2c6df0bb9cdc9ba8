#include "passes/backends/vulkan/calls.h"

#include <math.h>

#include "passes/ops/layout.h"

vk_id vk_int(struct vk_builder *b, int64_t integer) {
    vk_require(b, integer >= -INT32_MAX && integer <= INT32_MAX,
               "the device has only 32-bit integers");
    return vk_add_value(&b->graph, (struct vk_value){VK_KIND_INT, .integer = integer});
}

vk_id vk_bool(struct vk_builder *b, bool truth) {
    return vk_add_value(&b->graph, (struct vk_value){VK_KIND_BOOL, .integer = truth});
}

vk_id vk_double(struct vk_builder *b, double real) {
    return vk_add_value(&b->graph, (struct vk_value){VK_KIND_DOUBLE, .real = real});
}

vk_id vk_ints(struct vk_builder *b, const int64_t *integers, uint32_t count) {
    integers = COPY_ARRAY(b->graph.context, int64_t, integers, count);
    return vk_add_value(&b->graph,
                        (struct vk_value){VK_KIND_INT_LIST, count, .integers = integers});
}

vk_id vk_list(struct vk_builder *b, const vk_id *items, uint32_t count) {
    vk_id *copy = COPY_ARRAY(b->graph.context, vk_id, items, count);
    return vk_add_value(&b->graph, (struct vk_value){VK_KIND_LIST, count, .items = copy});
}

vk_id vk_new_sym_int(struct vk_builder *b, sym size) {
    sym value = vk_value_at_load(b->program->syms, size);
    vk_require(b, value >= -INT32_MAX && value <= INT32_MAX,
               "a size is not known to fit in 32 bits");
    b->graph.is_dynamic = true;
    return vk_add_value(&b->graph, (struct vk_value){VK_KIND_SYM_INT, .integer = value});
}

static void assume_nonzero(struct vk_builder *b, sym size) {
    struct vk_graph *graph = &b->graph;
    for (uint32_t i = 0; i < graph->nonzero_sizes.count; i++) {
        if (graph->nonzero_sizes.items[i] == size) {
            return;
        }
    }
    VECTOR_PUSH(graph->context, &graph->nonzero_sizes, size);
}

vk_id vk_new_tensor(struct vk_builder *b, enum vk_dtype dtype, struct vk_shape shape) {
    struct vk_tensor *tensor = NEW(b->graph.context, struct vk_tensor);
    *tensor = (struct vk_tensor){dtype, shape, .magnitude = dtype == VK_BOOL};
    uint64_t count = 1;
    for (uint32_t d = 0; d < shape.rank; d++) {
        tensor->bounds[d] = vk_bound(b, shape.sizes[d]);
        if (!sym_is_constant(shape.sizes[d])) {
            assume_nonzero(b, shape.sizes[d]);
        }
        count *= tensor->bounds[d];
        vk_require(b, count * (dtype == VK_BYTE ? 1 : sizeof(float)) <= VK_MAX_BUFFER_BYTES,
                   "a tensor may exceed 128 MiB, which is all that a buffer is sure to hold");
    }
    return vk_add_value(&b->graph, (struct vk_value){VK_KIND_TENSOR, .tensor = tensor});
}

void vk_require_upload(struct vk_builder *b, vk_id id) {
    vk_require(b, !vk_is_large(vk_tensor(b, id)) || vk_fits_texture(vk_tensor(b, id)),
               "an operand that is no image has more elements than one dispatch is sure to cover");
}

vk_id vk_new_weight(struct vk_builder *b, const struct constant *contents, struct vk_shape shape) {
    enum dtype dtype = contents->layout->dtype;
    bool has_bytes = dtype == DTYPE_INT8 || dtype == DTYPE_UINT8;
    vk_id weight = vk_new_tensor(b, has_bytes ? VK_BYTE : vk_dtype_of(b, dtype), shape);
    vk_require(b,
               (sym)vk_tensor_elements(vk_tensor(b, weight)) ==
                   tensor_type_count(b->program->syms, contents->layout),
               "the sizes of its weights do not agree");
    vk_tensor(b, weight)->contents = contents;
    return weight;
}

vk_id vk_view_static(struct vk_builder *b, vk_id x, struct vk_shape shape) {
    vk_id view = vk_new_tensor(b, vk_tensor(b, x)->dtype, shape);
    return VK_CALL(b, "aten.view_copy.default", VK_BUFFER, x, vk_ints(b, shape.sizes, shape.rank),
                   view);
}

/* The runtime cannot fill a tensor of high rank from a weight. */
vk_id vk_new_constant(struct vk_builder *b, const struct constant *contents,
                      struct vk_shape shape) {
    struct vk_shape stored =
        shape.rank > VK_PLAIN_RANK ? VK_SHAPE(vk_product(b, shape, 0, shape.rank)) : shape;
    vk_id weight = vk_new_weight(b, contents, stored);
    vk_id constant = vk_new_tensor(b, vk_dtype_of(b, contents->layout->dtype), stored);
    vk_tensor(b, constant)->weight = weight;
    vk_require_upload(b, constant);
    return shape.rank > VK_PLAIN_RANK ? vk_view_static(b, constant, shape) : constant;
}

vk_id vk_number(struct vk_builder *b, double number, enum vk_dtype dtype) {
    number = dtype == VK_INT32 ? trunc(number) : dtype == VK_BOOL ? number != 0 : number;
    vk_require(b, dtype != VK_INT32 || fabs(number) <= INT32_MAX,
               "the device has only 32-bit integers");
    struct argument argument =
        dtype == VK_FLOAT ? argument_float(number) : argument_int((int64_t)number);
    union {
        float real;
        uint32_t bits;
    } element = {(float)number};
    uint32_t bits = dtype == VK_FLOAT ? element.bits : (uint32_t)argument.integer;
    vk_id *id = vk_entry(b, &b->numbers, (uint64_t)dtype << 32 | bits);
    if (!*id) {
        enum dtype stored = dtype == VK_FLOAT   ? DTYPE_FLOAT32
                            : dtype == VK_INT32 ? DTYPE_INT32
                                                : DTYPE_BOOL;
        *id = vk_new_constant(b, constant_of_number(b->program, &argument, stored), VK_SHAPE(1));
        vk_tensor(b, *id)->magnitude = fabs(number);
    }
    return *id;
}

/* A view with a stride of zero, so its elements exist only as the file is written. */
vk_id vk_filled_weight(struct vk_builder *b, float number, sym count) {
    struct argument argument = argument_float(number);
    const struct constant *one = constant_of_number(b->program, &argument, DTYPE_FLOAT32);
    count = vk_static(b, count);
    struct step step = step_to_sizes(b->program, STEP_EXPAND, one->layout, &count, 1);
    return vk_new_weight(b, constant_view(one, &step), VK_SHAPE(count));
}

void vk_require_groups(struct vk_builder *b, uint64_t groups) {
    vk_require(b, groups <= VK_MAX_WORK_GROUPS,
               "it needs more than the 65,535 work groups that one dispatch is sure to have");
}

vk_id vk_dispatch(struct vk_builder *b, uint64_t groups, const char *name, enum vk_layout layouts,
                  const vk_id *arguments, uint32_t count) {
    struct vk_graph *graph = &b->graph;
    vk_require_groups(b, groups);
    struct vk_call call = {name, COPY_ARRAY(graph->context, vk_id, arguments, count), count,
                           arguments[count - 1], layouts};
    double magnitude = 0;
    VK_FOR_EACH_LEAF(argument, graph, call.arguments, count) {
        const struct vk_tensor *tensor = vk_tensor(b, *argument);
        if (tensor && !tensor->contents) {
            vk_require(b, layouts != VK_TEXTURE || vk_fits_texture(tensor),
                       "it needs float32 textures, of at most 2048 texels along each side");
            magnitude = fmax(magnitude, tensor->magnitude);
        }
    }
    struct vk_tensor *result = vk_tensor(b, call.result);
    if (result && result->dtype == VK_INT32) {
        result->magnitude = magnitude;
    }
    VECTOR_PUSH(graph->context, &graph->calls, call);
    return call.result;
}

/* No texture has more texels along an axis than a dispatch has groups. */
vk_id vk_append(struct vk_builder *b, const char *name, enum vk_layout layouts,
                const vk_id *arguments, uint32_t count) {
    vk_id result = arguments[count - 1];
    struct vk_call call = {name, (vk_id *)arguments, count, result, layouts};
    bool has_texture =
        layouts == VK_TEXTURE || (layouts == VK_EITHER && vk_may_use_textures(&b->graph, &call));
    uint64_t groups = layouts && !has_texture ? vk_element_groups(b, result) : 0;
    return vk_dispatch(b, groups, name, layouts, arguments, count);
}
