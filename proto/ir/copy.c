#include "proto/ir/graph.h"

static struct graph *copy_graph(struct program *copy, const struct graph *graph);

static struct argument *copy_arguments(struct program *copy, const struct argument *arguments,
                                       uint32_t count) {
    struct argument *items = COPY_ARRAY(copy->context, struct argument, arguments, count);
    for (uint32_t i = 0; i < count; i++) {
        if (items[i].kind == ARGUMENT_GRAPH) {
            items[i].graph = copy_graph(copy, items[i].graph);
        } else if (items[i].kind == ARGUMENT_LIST && items[i].list != LIST_INTS) {
            items[i].items = copy_arguments(copy, items[i].items, items[i].count);
        }
    }
    return items;
}

static argument_list copy_list(struct program *copy, argument_list list) {
    return (argument_list){copy_arguments(copy, list.items, list.count), list.count, list.count};
}

static struct graph *copy_graph(struct program *copy, const struct graph *graph) {
    struct context *context = copy->context;
    struct graph *result = COPY_ARRAY(context, struct graph, graph, 1);
    result->inputs = copy_list(copy, graph->inputs);
    result->outputs = copy_list(copy, graph->outputs);
    result->nodes = (node_list){0};
    VECTOR_RESERVE(context, &result->nodes, graph->nodes.count);
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        struct node *node = COPY_ARRAY(context, struct node, graph->nodes.items[i], 1);
        node->arguments = copy_arguments(copy, node->arguments, node->argument_count);
        node->results = copy_arguments(copy, node->results, node->result_count);
        FOR_EACH_RESULT (defined, node) {
            program_value(copy, defined->value)->producer = node;
        }
        VECTOR_PUSH(context, &result->nodes, node);
    }
    return result;
}

struct program *program_copy(const struct program *program) {
    struct context *context = program->context;
    struct program *copy = COPY_ARRAY(context, struct program, program, 1);
    copy->values.items =
        COPY_ARRAY(context, struct value, program->values.items, program->values.count);
    copy->values.capacity = copy->values.count;
    copy->output_specs.items = COPY_ARRAY(context, struct output_spec, program->output_specs.items,
                                          program->output_specs.count);
    copy->output_specs.capacity = copy->output_specs.count;
    copy->module_calls.count = copy->module_calls.capacity = 0;
    copy->graph = copy_graph(copy, program->graph);
    return copy;
}
