/* Which nodes go to the Vulkan delegate, and the way from a partition to its blob. */
#include "passes/backends/vulkan/builder.h"

static void register_kernels(struct context *context, struct registry *registry) {
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_pointwise_rules);
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_move_rules);
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_reduce_rules);
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_layer_rules);
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_image_rules);
    dispatch_register_lazily(context, registry, KEY_VULKAN, vk_decoding_rules);
}

/* ---- Which nodes ---- */

/* The value whose facts hold the objection to a node. */
static value_id first_result(const struct node *node) {
    FOR_EACH_RESULT (result, node) {
        return result->value;
    }
    return NO_VALUE;
}

static void count_uses(struct vk_builder *b) {
    const struct graph *graph = b->program->graph;
    for (uint32_t i = 0; i < graph->inputs.count; i++) {
        FOR_EACH_LEAF (input, &graph->inputs.items[i], 1) {
            b->facts[input->value].input = i + 1;
        }
    }
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        FOR_EACH_OPERAND (operand, node) {
            b->facts[operand->value].uses++;
        }
    }
    for (uint32_t i = 0; i < graph->outputs.count; i++) {
        const struct output_spec *spec = &b->program->output_specs.items[i];
        bool is_state =
            spec->kind == OUTPUT_BUFFER_MUTATION || spec->kind == OUTPUT_PARAMETER_MUTATION;
        if (is_state) {
            b->facts[graph->inputs.items[spec->input].value].write_back = i + 1;
        }
        FOR_EACH_LEAF (output, &graph->outputs.items[i], 1) {
            b->facts[output->value].uses++;
            b->facts[output->value].is_needed_outside = true;
        }
    }
}

/* A scalar that the host needs is computed there, so that it neither waits for a partition nor is
 * narrowed. The exception is the size of a tensor that is on the device. */
static bool is_better_on_host(const struct vk_builder *b, const struct node *node) {
    if (node->results->kind != ARGUMENT_SYM_INT ||
        !b->facts[node->results->value].is_needed_outside) {
        return false;
    }
    const struct node *producer = node->op->id == OP_SYM_SIZE
                                      ? program_value(b->program, node_operand(node, 0))->producer
                                      : NULL;
    return !producer || b->facts[first_result(producer)].objection;
}

static void *analyze(const struct pass_run *run) {
    struct program *program = run->program;
    const node_list *nodes = &program->graph->nodes;
    struct vk_builder *b = NEW(program->scratch, struct vk_builder);
    b->graph.context = program->scratch;
    b->program = program;
    b->facts = NEW_ARRAY(program->scratch, struct vk_facts, program->values.count);
    count_uses(b);
    for (uint32_t i = 0; i < nodes->count; i++) {
        vk_builder_restart(b);
        b->facts[first_result(nodes->items[i])].objection = vk_translate(b, nodes->items[i]);
    }
    for (uint32_t i = nodes->count; i--;) {
        const struct node *node = nodes->items[i];
        const char **objection = &b->facts[first_result(node)].objection;
        if (!*objection && is_better_on_host(b, node)) {
            *objection = "the host needs its result";
        }
        FOR_EACH_OPERAND (operand, node) {
            b->facts[operand->value].is_needed_outside |= *objection != NULL;
        }
    }
    return b;
}

static const char *why_unsupported(const struct program *program, const void *analysis,
                                   const struct node *node) {
    if (analysis) {
        return ((const struct vk_builder *)analysis)->facts[first_result(node)].objection;
    }
    const struct tensor_type *type = program_type(program, node_only_result(node));
    return type && type->dtype == DTYPE_FLOAT32 ? NULL : "its result is not in float32";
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

/* ---- Writing ---- */

static struct translation translate(struct pass_run *run, void *analysis,
                                    const struct partition *partition) {
    struct vk_builder *b = analysis;
    struct translation translation = {.delegate = {.backend = "VulkanBackend"}};
    struct vk_graph *graph = &b->graph;
    vk_builder_restart(b);
    vk_state_list states = vk_adopt_states(b, run, partition, &translation);
    for (uint32_t i = 0; i < partition->nodes.count; i++) {
        const char *reason = vk_translate(b, partition->nodes.items[i]);
        if (reason) {
            node_fail(b->program, b->node, ERROR_INTERNAL, "The Vulkan delegate declined late: %s.",
                      reason);
        }
    }
    for (uint32_t i = 0; i < translation.outputs.count; i++) {
        vk_output(b, translation.outputs.items[i]);
    }
    vk_write_back(b, states);

    const bool *needed = vk_remove_dead_calls(graph);
    graph->inputs.count = 0;
    for (uint32_t i = 0; i < b->sources.count; i++) {
        if (needed[graph->inputs.items[i]]) {
            graph->inputs.items[graph->inputs.count++] = graph->inputs.items[i];
            VECTOR_PUSH(run->program->context, &translation.inputs, b->sources.items[i]);
        }
    }
    report_count(run->report, "conversions", vk_choose_layouts(graph));
    vk_share_objects(graph);
    vk_write_blob(run->program->context, graph, run->lowering->shared, &translation.delegate);
    if (graph->is_dynamic) { /* or the runtime would replay its commands with the old sizes */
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
                                       .analyze = analyze,
                                       .why_unsupported = why_unsupported,
                                       .pays = pays,
                                       .translate = translate,
                                       .emit_call = vk_emit_call,
                                       .trusts_indexes = true,
                                       .capacity = 16000};
