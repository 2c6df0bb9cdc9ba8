/* Convolutions and pools need textures, products and reshapes run on buffers, and elementwise
 * operators take either. Calls that take either, and that feed each other, form a region. A region
 * takes the layout of most of its neighbours, so conversions happen only at its border. */
#include "passes/backends/vulkan/graph.h"

struct chooser {
    struct vk_graph *graph;
    uint32_t *parents;     /* by call: a union-find forest of the regions */
    int64_t *votes;        /* by region: its neighbours on textures, less those on buffers */
    vk_id *others;         /* by value: the same tensor in the other layout */
    bool *has_dirty_lanes; /* by value: whether its spare lanes may hold anything */
    vk_id *cleaned;        /* by value: the same texture with zeros there */
    uint32_t conversions;
};

static uint32_t bound_from_end(const struct vk_tensor *tensor, uint32_t position) {
    return position < tensor->shape.rank ? tensor->bounds[tensor->shape.rank - 1 - position] : 1;
}

static uint32_t channels_of(const struct vk_tensor *tensor) {
    return bound_from_end(tensor, 2);
}

bool vk_fits_texture(const struct vk_tensor *tensor) {
    return tensor->dtype == VK_FLOAT && tensor->shape.rank <= VK_PLAIN_RANK &&
           bound_from_end(tensor, 0) <= VK_MAX_EXTENT_3D &&
           bound_from_end(tensor, 1) <= VK_MAX_EXTENT_3D &&
           channels_of(tensor) <= VK_MAX_EXTENT_3D * VK_TEXEL && bound_from_end(tensor, 3) == 1;
}

static struct vk_tensor *device_tensor_at(const struct vk_graph *graph, vk_id id) {
    struct vk_tensor *tensor = vk_tensor_at(graph, id);
    return tensor && !tensor->contents ? tensor : NULL;
}

static bool has_spare_lanes(const struct vk_tensor *tensor) {
    return channels_of(tensor) % VK_TEXEL != 0;
}

/* A convolution multiplies the spare lanes of a texel by zero, so they must stay finite. Other
 * calls do not see to that. They get textures only if their result has no spare lanes, or is large
 * and so leaves no choice. */
bool vk_may_use_textures(const struct vk_graph *graph, const struct vk_call *call) {
    const struct vk_tensor *result = vk_tensor_at(graph, call->result);
    uint32_t rank = result ? result->shape.rank : 0;
    bool may = rank >= 3 && sym_is_constant(result->shape.sizes[rank - 3]) &&
               (vk_is_large(result) || (rank == VK_PLAIN_RANK && !has_spare_lanes(result)));
    VK_FOR_EACH_LEAF(argument, graph, call->arguments, call->count) {
        const struct vk_tensor *tensor = device_tensor_at(graph, *argument);
        may &= !tensor || vk_fits_texture(tensor);
    }
    return may;
}

static uint32_t region_of(struct chooser *chooser, uint32_t call) {
    while (chooser->parents[call] != call) {
        call = chooser->parents[call] = chooser->parents[chooser->parents[call]];
    }
    return call;
}

static void note_edge(struct chooser *chooser, uint32_t from, uint32_t to) {
    enum vk_layout producer = chooser->graph->calls.items[from].layout;
    enum vk_layout user = chooser->graph->calls.items[to].layout;
    from = region_of(chooser, from);
    to = region_of(chooser, to);
    if (producer != VK_EITHER) {
        chooser->votes[to] += producer == VK_TEXTURE ? 1 : -1;
    } else if (user != VK_EITHER) {
        chooser->votes[from] += user == VK_TEXTURE ? 1 : -1;
    } else if (from != to) {
        chooser->parents[to] = from;
        chooser->votes[from] += chooser->votes[to];
    }
}

/* Inputs, outputs and constants have no vote: they are copied anyway, in any layout. */
static void choose_for_calls(struct chooser *chooser) {
    struct vk_graph *graph = chooser->graph;
    uint32_t *producers = NEW_ARRAY(graph->context, uint32_t, graph->values.count);
    for (uint32_t i = 0; i < graph->calls.count; i++) {
        struct vk_call *call = &graph->calls.items[i];
        chooser->parents[i] = i;
        if (call->layout == VK_EITHER && !vk_may_use_textures(graph, call)) {
            call->layout = VK_BUFFER;
        } else if (call->layout == VK_EITHER && vk_is_large(vk_tensor_at(graph, call->result))) {
            call->layout = VK_TEXTURE;
        }
        VK_FOR_EACH_LEAF(argument, graph, call->arguments, call->layout ? call->count : 0) {
            if (producers[*argument] && vk_tensor_at(graph, *argument)) {
                note_edge(chooser, producers[*argument] - 1, i);
            }
        }
        VK_FOR_EACH_LEAF(result, graph, &call->result, 1) {
            producers[*result] = i + 1;
        }
    }
    for (uint32_t i = 0; i < graph->calls.count; i++) {
        if (graph->calls.items[i].layout == VK_EITHER) {
            graph->calls.items[i].layout =
                chooser->votes[region_of(chooser, i)] > 0 ? VK_TEXTURE : VK_BUFFER;
        }
    }
}

static void append(struct vk_graph *graph, const char *name, const vk_id *arguments,
                   uint32_t count) {
    struct vk_call call = {name, COPY_ARRAY(graph->context, vk_id, arguments, count), count,
                           .result = arguments[count - 1]};
    VECTOR_PUSH(graph->context, &graph->calls, call);
}

static void settle(struct vk_graph *graph, vk_id id, enum vk_layout layout) {
    struct vk_tensor *tensor = vk_tensor_at(graph, id);
    tensor->layout = tensor->is_state ? VK_BUFFER : layout;
    if (tensor->weight) {
        append(graph, "et_vk.prepack.default", (vk_id[]){tensor->weight, id}, 2);
    }
}

/* A conversion runs one thread for each texel, so it can write a large buffer. */
static vk_id convert(struct chooser *chooser, vk_id id, enum vk_layout layout) {
    struct vk_graph *graph = chooser->graph;
    struct vk_tensor *other =
        COPY_ARRAY(graph->context, struct vk_tensor, vk_tensor_at(graph, id), 1);
    other->weight = other->is_state || vk_is_large(other) ? VK_NONE : other->weight;
    other->is_state = false;
    vk_id converted = vk_add_value(graph, (struct vk_value){VK_KIND_TENSOR, .tensor = other});
    settle(graph, converted, layout);
    if (!other->weight) {
        append(graph, "aten.clone.default", (vk_id[]){id, VK_NONE, converted}, 3);
        chooser->conversions++;
    }
    return converted;
}

/* A tensor gets the layout of the first call that names it. It is converted at most once. */
static vk_id in_layout(struct chooser *chooser, vk_id id, enum vk_layout layout) {
    const struct vk_tensor *tensor = vk_tensor_at(chooser->graph, id);
    if (!tensor->layout) {
        bool is_large_constant = tensor->weight && vk_is_large(tensor);
        settle(chooser->graph, id, is_large_constant ? VK_TEXTURE : layout ? layout : VK_BUFFER);
    }
    if (!layout || tensor->layout == layout) {
        return id;
    }
    if (!chooser->others[id]) {
        chooser->others[id] = convert(chooser, id, layout);
    }
    return chooser->others[id];
}

/* The way through a buffer clears the spare lanes. */
static vk_id with_clean_lanes(struct chooser *chooser, vk_id id) {
    if (!chooser->cleaned[id]) {
        chooser->cleaned[id] = convert(chooser, in_layout(chooser, id, VK_BUFFER), VK_TEXTURE);
    }
    return chooser->cleaned[id];
}

static void place_call(struct chooser *chooser, const struct vk_call *call, bool takes_either) {
    struct vk_graph *graph = chooser->graph;
    VK_FOR_EACH_LEAF(argument, graph, call->arguments, call->count) {
        if (device_tensor_at(graph, *argument)) {
            bool must_clean =
                chooser->has_dirty_lanes[*argument] && !takes_either && call->layout == VK_TEXTURE;
            *argument = must_clean ? with_clean_lanes(chooser, *argument)
                                   : in_layout(chooser, *argument, call->layout);
        }
    }
    if (takes_either && call->layout == VK_TEXTURE) {
        chooser->has_dirty_lanes[call->result] = has_spare_lanes(vk_tensor_at(graph, call->result));
    }
    VECTOR_PUSH(graph->context, &graph->calls, *call);
}

/* A discrete GPU reads a texture back with a thread for each lane, the spare ones too. */
static vk_id readable(struct chooser *chooser, vk_id output) {
    const struct vk_tensor *tensor = vk_tensor_at(chooser->graph, output);
    uint64_t pixels = vk_tensor_elements(tensor) / channels_of(tensor);
    uint64_t lanes = pixels * align_up(channels_of(tensor), VK_TEXEL);
    return in_layout(chooser, output, lanes > VK_MAX_THREADS ? VK_BUFFER : 0);
}

uint32_t vk_choose_layouts(struct vk_graph *graph) {
    struct context *context = graph->context;
    uint32_t count = graph->calls.count;
    struct chooser chooser = {graph,
                              NEW_ARRAY(context, uint32_t, count),
                              NEW_ARRAY(context, int64_t, count),
                              NEW_ARRAY(context, vk_id, graph->values.count),
                              NEW_ARRAY(context, bool, graph->values.count),
                              .cleaned = NEW_ARRAY(context, vk_id, graph->values.count)};
    const struct vk_call *given = COPY_ARRAY(context, struct vk_call, graph->calls.items, count);
    choose_for_calls(&chooser);
    const struct vk_call *calls = COPY_ARRAY(context, struct vk_call, graph->calls.items, count);
    graph->calls.count = 0;
    VK_FOR_EACH_LEAF(input, graph, graph->inputs.items, graph->inputs.count) {
        if (vk_tensor_at(graph, *input) && vk_is_large(vk_tensor_at(graph, *input))) {
            settle(graph, *input, VK_TEXTURE);
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        place_call(&chooser, &calls[i], given[i].layout == VK_EITHER);
    }
    VK_FOR_EACH_LEAF(output, graph, graph->outputs.items, graph->outputs.count) {
        if (vk_tensor_at(graph, *output)) {
            *output = readable(&chooser, *output);
        }
    }
    return chooser.conversions;
}
