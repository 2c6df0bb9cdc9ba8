/* The Vulkan delegate, and the way from a partition to its blob. */
#include "passes/backends/vulkan/analysis.h"
#include "passes/backends/vulkan/border.h"
#include "passes/backends/vulkan/rules.h"
#include "passes/backends/vulkan/state.h"

static void register_kernels(struct context *context, struct registry *registry) {
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_pointwise_rules);
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_logic_rules);
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_move_rules);
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_reduce_rules);
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_layer_rules);
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_quantized_rules);
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_image_rules);
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_decoding_rules);
    dispatch_register_lazily(context, registry, KEY_VULKAN_EXPANSION, vk_expansions);
}

/* To send a tensor to the device only to rearrange it is slower than to do that on the host. */
static bool pays(const struct program *program, const struct partition *partition) {
    (void)program;
    for (uint32_t i = 0; i < partition->nodes.count; i++) {
        const struct node *node = partition->nodes.items[i];
        if (!node_only_moves(node) && node->results->kind != ARGUMENT_SYM_INT) {
            return true;
        }
    }
    return false;
}

/* Drops the calls that lead nowhere, and returns the values that the others read. */
static value_vector remove_dead_calls(struct vk_builder *b) {
    vk_id_list *inputs = &b->graph.inputs;
    const bool *needed = vk_remove_dead_calls(&b->graph);
    value_vector sources = {0};
    inputs->count = 0;
    for (uint32_t i = 0; i < b->sources.count; i++) {
        if (needed[inputs->items[i]]) {
            inputs->items[inputs->count++] = inputs->items[i];
            VECTOR_PUSH(b->graph.context, &sources, b->sources.items[i]);
        }
    }
    return sources;
}

static struct translation translate(struct pass_run *run, const void *analysis,
                                    const struct partition *partition) {
    struct vk_builder b = vk_builder_start(run->program, analysis);
    struct translation translation = {.delegate = {.backend = "VulkanBackend"}};
    vk_state_list states = vk_adopt_states(&b, run, partition, &translation);
    for (uint32_t i = 0; i < partition->nodes.count; i++) {
        const char *reason = vk_translate(&b, partition->nodes.items[i]);
        if (reason) {
            node_fail(b.program, b.node, ERROR_INTERNAL, "The Vulkan delegate declined late: %s.",
                      reason);
        }
    }
    for (uint32_t i = 0; i < translation.outputs.count; i++) {
        vk_output(&b, translation.outputs.items[i]);
    }
    vk_write_back(&b, states);
    translation.inputs = remove_dead_calls(&b);
    translation.nonzero_sizes = b.graph.nonzero_sizes;

    report_count(run->report, "conversions", vk_choose_layouts(&b.graph));
    vk_share_objects(&b.graph);
    vk_write_blob(run->program->context, &b.graph, run->lowering->shared, &translation.delegate);
    if (b.graph.is_dynamic) { /* or the runtime would replay its commands with the old sizes */
        translation.delegate.option_key = SPAN("require_dynamic_shapes");
        translation.delegate.option_value = SPAN("\1");
    }
    return translation;
}

/* The runtime verifies a graph of at most a million tables. An operand or a result of a node
 * rarely brings more than 30 values, of two tables each. */
const struct backend vulkan_backend = {.name = "vulkan",
                                       .target = "vulkan",
                                       .register_kernels = register_kernels,
                                       .rules = KEY_VULKAN,
                                       .expansions = KEY_VULKAN_EXPANSION,
                                       .analyze = vk_analyze,
                                       .why_unsupported = vk_why_unsupported,
                                       .pays = pays,
                                       .translate = translate,
                                       .emit_call = vk_emit_call,
                                       .trusts_indexes = true,
                                       .capacity = 16000};
