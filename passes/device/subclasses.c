/* An export keeps a weight that is a tensor subclass, as torchao's are, as one input, and reads the
 * tensors inside it with an operator. Those become inputs of their own, as "0.weight.qdata". */
#include "passes/device/subclasses.h"

#include "proto/base/map.h"

struct parts {
    struct program *program;
    struct map inputs;     /* by value: the index of a stored input */
    struct name_set names; /* of the new inputs, which follow the first `given` */
    uint32_t given;
};

static void note_input(struct parts *parts, value_id value, uint32_t index) {
    struct context *context = parts->program->context;
    if (!map_find(&parts->inputs, value)) {
        map_add(context, &parts->inputs, value, COPY_ARRAY(context, uint32_t, &index, 1));
    }
}

/* Returns whether the node's result has become an input. A second read becomes an alias. */
static bool take_part(struct parts *parts, struct node *node) {
    struct program *program = parts->program;
    struct context *context = program->context;
    if (!span_equal(node->target, SPAN("torch.ops.export.access_subclass_inner_tensor.default")) ||
        node->argument_count != 2 || node->arguments[0].kind != ARGUMENT_TENSOR ||
        node->arguments[1].kind != ARGUMENT_STRING || !node_only_result(node) ||
        node->results->kind != ARGUMENT_TENSOR) {
        return false;
    }
    const uint32_t *whole = map_find(&parts->inputs, node->arguments[0].value);
    if (!whole) {
        return false;
    }
    struct input_spec spec = program->input_specs.items[*whole];
    spec.target = context_format(context, "%.*s.%.*s", SPAN_ARGS(spec.target),
                                 SPAN_ARGS(argument_text(&node->arguments[1])));
    uint32_t index = parts->given + name_set_intern(context, &parts->names, spec.target);
    note_input(parts, node->results->value, index);
    if (index < program->graph->inputs.count) {
        static const struct span self = SPAN_INITIALIZER("self");
        node->target = SPAN("torch.ops.aten.alias.default");
        node->arguments[0].value = program->graph->inputs.items[index].value;
        node->argument_names = &self;
        node->argument_count = 1;
        return false;
    }
    VECTOR_PUSH(context, &program->graph->inputs, *node->results);
    VECTOR_PUSH(context, &program->input_specs, spec);
    program_value(program, node->results->value)->producer = NULL;
    return true;
}

void take_subclasses_apart(struct program *program) {
    struct graph *graph = program->graph;
    struct parts parts = {program, .given = graph->inputs.count};
    for (uint32_t i = 0; i < parts.given; i++) {
        enum input_kind kind = program->input_specs.items[i].kind;
        if (graph->inputs.items[i].kind == ARGUMENT_TENSOR &&
            (kind == INPUT_PARAMETER || kind == INPUT_BUFFER || kind == INPUT_TENSOR_CONSTANT)) {
            note_input(&parts, graph->inputs.items[i].value, i);
        }
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        if (!take_part(&parts, graph->nodes.items[i])) {
            graph->nodes.items[kept++] = graph->nodes.items[i];
        }
    }
    graph->nodes.count = kept;
}
