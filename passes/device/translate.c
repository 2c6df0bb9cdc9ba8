/* The backend describes each partition as one call, which then takes the place of its nodes. */
#include "passes/device/backend.h"

/* Its first argument is the number of the translation, and the others are the inputs. */
static const struct op delegate_call = {.target = SPAN_INITIALIZER("delegate"),
                                        .name = SPAN_INITIALIZER("delegate"),
                                        .flags = OP_IS_HIGHER_ORDER};

const struct delegate *node_delegate(const struct lowering *lowering, const struct node *node) {
    return node->op == &delegate_call ? &lowering->delegates.items[node->arguments[0].integer]
                                      : NULL;
}

void translation_emit_call(struct builder *builder, const struct translation *translation) {
    struct program *program = builder->program;
    uint32_t count = translation->inputs.count + 1;
    struct argument *arguments = NEW_ARRAY(program->scratch, struct argument, count);
    arguments[0] = argument_int(translation->number);
    for (uint32_t i = 1; i < count; i++) {
        arguments[i] = argument_value(program, translation->inputs.items[i - 1]);
    }
    struct node *call = builder_node(builder, &delegate_call, arguments, count);
    struct argument *results = builder_results(builder, call, translation->outputs.count);
    for (uint32_t i = 0; i < translation->outputs.count; i++) {
        results[i] = argument_value(program, translation->outputs.items[i]);
    }
    builder_append(builder, call);
}

static void set_producers(struct program *program, const node_list *nodes) {
    for (uint32_t i = 0; i < nodes->count; i++) {
        FOR_EACH_RESULT (result, nodes->items[i]) {
            program_value(program, result->value)->producer = nodes->items[i];
        }
    }
}

static void replace_partition(struct pass_run *run, struct builder *builder, const void *analysis,
                              const struct partition *partition) {
    struct lowering *lowering = run->lowering;
    struct translation translation = lowering->delegate->translate(run, analysis, partition);
    translation.number = lowering->delegates.count;
    translation.delegate.nodes = partition->nodes;
    translation.delegate.break_reason = partition->break_reason;
    translation.delegate.break_node = partition->break_node;
    VECTOR_PUSH(run->program->context, &lowering->delegates, translation.delegate);
    for (uint32_t i = 0; i < translation.adopted_states.count; i++) {
        lowering_hand_over_state(run, translation.adopted_states.items[i]);
    }
    builder->origin = partition->nodes.items[0];
    if (lowering->delegate->emit_call) {
        lowering->delegate->emit_call(builder, translation);
    } else {
        translation_emit_call(builder, &translation);
    }
    /* The rules of later partitions must see these values as they did when they took their nodes.
     */
    set_producers(run->program, &partition->nodes);
    pass_count(run, "partitions");
}

void translate_partitions(struct pass_run *run) {
    const struct lowering *lowering = run->lowering;
    struct graph *graph = run->program->graph;
    const void *analysis = lowering->delegate->analyze ? lowering->delegate->analyze(run) : NULL;
    struct builder builder = builder_start(run->program, run->registry, graph, (node_list){0});
    for (uint32_t i = 0, next = 0; i < graph->nodes.count;) {
        const struct partition *partition =
            next < lowering->partitions.count ? &lowering->partitions.items[next] : NULL;
        if (partition && partition->nodes.items[0] == graph->nodes.items[i]) {
            replace_partition(run, &builder, analysis, partition);
            i += partition->nodes.count;
            next++;
        } else {
            builder_keep(&builder, graph->nodes.items[i++]);
        }
    }
    graph->nodes = builder.nodes;
    set_producers(run->program, &graph->nodes);
}
