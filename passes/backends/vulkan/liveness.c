/* Which calls are needed, and which tensors can share memory. */
#include "passes/backends/vulkan/graph.h"

#include <assert.h>

const bool *vk_remove_dead_calls(struct vk_graph *graph) {
    bool *needed = NEW_ARRAY(graph->context, bool, graph->values.count);
    VK_FOR_EACH_LEAF(output, graph, graph->outputs.items, graph->outputs.count) {
        needed[*output] = true;
    }
    uint32_t first_kept = graph->calls.count;
    for (uint32_t i = graph->calls.count; i--;) {
        struct vk_call call = graph->calls.items[i];
        bool is_needed = false;
        VK_FOR_EACH_LEAF(result, graph, &call.result, 1) {
            const struct vk_tensor *tensor = vk_tensor_at(graph, *result);
            is_needed |= needed[*result] || (tensor && tensor->is_state);
        }
        VK_FOR_EACH_LEAF(argument, graph, call.arguments, is_needed ? call.count : 0) {
            needed[*argument] = true;
        }
        if (is_needed) {
            graph->calls.items[--first_kept] = call;
        }
    }
    for (uint32_t i = first_kept; i < graph->calls.count; i++) {
        graph->calls.items[i - first_kept] = graph->calls.items[i];
    }
    graph->calls.count -= first_kept;
    return needed;
}

/* ---- Shared objects. A texture cannot start at an offset, so the runtime has no arena: tensors
 * with the same object get one allocation, as large as the largest of them. ---- */

enum {
    SIZE_CLASSES = 64 /* the number of bits in a count of elements */
};

struct planner {
    struct vk_graph *graph;
    uint32_t *last_uses;             /* by value: one more than a call; 0 once it is released */
    VECTOR(uint32_t) object_classes; /* by object */
    vk_id_list free_objects[VK_TEXTURE + 1][SIZE_CLASSES];
};

static struct vk_tensor *temporary_at(const struct planner *planner, vk_id id) {
    struct vk_tensor *tensor = vk_tensor_at(planner->graph, id);
    return tensor && !tensor->contents && !tensor->weight ? tensor : NULL;
}

/* Takes the smallest free object that is large enough, or else the largest, or else a new one. */
static void acquire(struct planner *planner, vk_id id) {
    struct vk_tensor *tensor = temporary_at(planner, id);
    if (!tensor || tensor->object) {
        return;
    }
    vk_id_list *free_objects = planner->free_objects[tensor->layout];
    uint32_t wanted = SIZE_CLASSES - (uint32_t)__builtin_clzll(vk_tensor_elements(tensor));
    vk_id_list *best = NULL;
    for (uint32_t size = 0; size < SIZE_CLASSES && (!best || best < free_objects + wanted);
         size++) {
        best = free_objects[size].count ? &free_objects[size] : best;
    }
    if (!best) {
        VECTOR_PUSH(planner->graph->context, &planner->object_classes, wanted);
    }
    tensor->object = best ? best->items[--best->count] : planner->object_classes.count;
    uint32_t *size = &planner->object_classes.items[tensor->object - 1];
    *size = wanted > *size ? wanted : *size;
}

static void release(struct planner *planner, vk_id id) {
    const struct vk_tensor *tensor = temporary_at(planner, id);
    planner->last_uses[id] = 0;
    if (tensor) {
        assert(tensor->object && planner->object_classes.items);
        uint32_t size = planner->object_classes.items[tensor->object - 1];
        VECTOR_PUSH(planner->graph->context, &planner->free_objects[tensor->layout][size],
                    tensor->object);
    }
}

/* All inputs are uploaded before the first call, and all outputs read after the last. */
void vk_share_objects(struct vk_graph *graph) {
    struct planner planner = {graph, .last_uses =
                                         NEW_ARRAY(graph->context, uint32_t, graph->values.count)};
    for (uint32_t i = 0; i < graph->calls.count; i++) {
        const struct vk_call *call = &graph->calls.items[i];
        VK_FOR_EACH_LEAF(argument, graph, call->arguments, call->count) {
            planner.last_uses[*argument] = i + 1;
        }
    }
    VK_FOR_EACH_LEAF(output, graph, graph->outputs.items, graph->outputs.count) {
        planner.last_uses[*output] = UINT32_MAX;
    }
    VK_FOR_EACH_LEAF(input, graph, graph->inputs.items, graph->inputs.count) {
        acquire(&planner, *input);
    }
    for (uint32_t i = 0; i < graph->calls.count; i++) {
        struct vk_call *call = &graph->calls.items[i];
        VK_FOR_EACH_LEAF(result, graph, &call->result, 1) {
            acquire(&planner, *result);
        }
        VK_FOR_EACH_LEAF(argument, graph, call->arguments, call->count) {
            if (planner.last_uses[*argument] == i + 1) {
                release(&planner, *argument);
            }
        }
    }
}
