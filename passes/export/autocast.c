/* A region's inputs and outputs are the very values of its parent, under the same names. */
#include "passes/export/autocast.h"

#include "passes/rewrite/builder.h"

struct outliner {
    struct pass_run *run;
    value_table last_use; /* by value: one more than the index of the last node that uses it */
    value_table seen_in;  /* by value: the number of the last region that defined or took it */
    uint32_t regions;
};

/* The region directly inside `outer` that the node is in, or NULL. */
static const struct autocast *region_within(const struct node *node, const struct autocast *outer) {
    const struct autocast *region = node->autocast;
    while (region && region->outer != outer) {
        region = region->outer;
    }
    return region;
}

/* Autocast leaves these alone, so they need not end a region. A free view cannot be an output. */
static bool is_neutral(const struct outliner *outliner, const struct node *node) {
    bool free_view = outliner->run->target->views == VIEWS_FREE_RESHAPES && node_is_step(node) &&
                     node->step->kind == STEP_RESHAPE;
    return !node->autocast && !free_view &&
           (node_only_moves(node) || node->op->id == OP_FULL || node->op->id == OP_SYM_SIZE ||
            op_has(node->op, OP_IS_SCALAR));
}

static void cross_border(const struct program *program, const struct autocast *region,
                         argument_list *list, value_id value) {
    struct argument argument = argument_value(program, value);
    if (argument.kind == ARGUMENT_SYM_FLOAT || argument.kind == ARGUMENT_SYM_BOOL) {
        node_fail(program, region->origin, ERROR_UNSUPPORTED_OPERATOR,
                  "The scalar %.*s would have to cross the border of this autocast region, which "
                  "PyTorch's format allows only to integers. Compute it right before its use.",
                  SPAN_ARGS(program_value(program, value)->name));
    }
    VECTOR_PUSH(program->context, list, argument);
}

static struct graph *make_body(struct outliner *outliner, const struct autocast *region,
                               struct node *const *nodes, uint32_t start, uint32_t end) {
    const struct program *program = outliner->run->program;
    struct graph *body = NEW(program->context, struct graph);
    uint32_t number = ++outliner->regions;
    for (uint32_t i = start; i < end; i++) {
        FOR_EACH_OPERAND (operand, nodes[i]) {
            if (outliner->seen_in.items[operand->value] != number) {
                outliner->seen_in.items[operand->value] = number;
                cross_border(program, region, &body->inputs, operand->value);
            }
        }
        FOR_EACH_RESULT (result, nodes[i]) {
            outliner->seen_in.items[result->value] = number;
            if (outliner->last_use.items[result->value] > end) {
                cross_border(program, region, &body->outputs, result->value);
            }
        }
    }
    return body;
}

static struct node *make_call(struct outliner *outliner, const struct autocast *region,
                              struct graph *body) {
    struct program *program = outliner->run->program;
    struct builder builder = {
        .program = program, .registry = outliner->run->registry, .origin = region->origin};
    argument_list arguments = {0};
    for (uint32_t i = 0; i < AUTOCAST_SETTING_COUNT; i++) {
        VECTOR_PUSH(program->context, &arguments, region->settings[i]);
    }
    VECTOR_PUSH(program->context, &arguments,
                ((struct argument){.kind = ARGUMENT_GRAPH, .graph = body}));
    for (uint32_t i = 0; i < body->inputs.count; i++) {
        VECTOR_PUSH(program->context, &arguments, body->inputs.items[i]);
    }
    struct node *call = builder_node(&builder, builder.registry->named[OP_AUTOCAST],
                                     arguments.items, arguments.count);
    call->single_return = SINGLE_RETURN_NO;
    call->result_count = body->outputs.count;
    call->results =
        COPY_ARRAY(program->context, struct argument, body->outputs.items, body->outputs.count);
    return call;
}

static node_list outline(struct outliner *outliner, struct node *const *nodes, uint32_t start,
                         uint32_t end, const struct autocast *outer);

/* PyTorch's `module()` deletes a region whose results are unused, draws and all. An assertion on
 * one of its tensors keeps it alive. With no tensor, autocast has nothing to change. */
static void append_region(struct outliner *outliner, node_list *outlined,
                          const struct autocast *region, struct node *const *nodes, uint32_t start,
                          uint32_t end) {
    struct program *program = outliner->run->program;
    value_id last_tensor = NO_VALUE;
    bool is_used = false;
    for (uint32_t i = start; i < end; i++) {
        FOR_EACH_RESULT (result, nodes[i]) {
            last_tensor = result->kind == ARGUMENT_TENSOR ? result->value : last_tensor;
            is_used |= outliner->last_use.items[result->value] > end;
        }
    }
    if (!is_used && !last_tensor) {
        for (uint32_t i = start; i < end; i++) {
            VECTOR_PUSH(program->context, outlined, nodes[i]);
        }
        return;
    }
    if (!is_used) {
        outliner->last_use.items[last_tensor] = end + 1;
    }
    struct graph *body = make_body(outliner, region, nodes, start, end);
    body->nodes = outline(outliner, nodes, start, end, region);
    struct node *call = make_call(outliner, region, body);
    VECTOR_PUSH(program->context, outlined, call);
    pass_count(outliner->run, "autocast_regions");
    if (!is_used) {
        struct builder builder = {.program = program, .origin = nodes[start]};
        struct node *anchor =
            builder_node(&builder, outliner->run->registry->named[OP_ASSERT_TENSOR_METADATA],
                         ARGUMENTS(argument_tensor(last_tensor)));
        VECTOR_PUSH(program->context, outlined, anchor);
    }
}

/* Positions are those in the flat list, at any depth, so `last_use` serves nested regions too. */
static node_list outline(struct outliner *outliner, struct node *const *nodes, uint32_t start,
                         uint32_t end, const struct autocast *outer) {
    struct context *context = outliner->run->program->context;
    node_list outlined = {0};
    for (uint32_t i = start; i < end;) {
        const struct autocast *region = region_within(nodes[i], outer);
        if (!region) {
            VECTOR_PUSH(context, &outlined, nodes[i]);
            i++;
            continue;
        }
        uint32_t stop = i + 1;
        for (uint32_t j = stop; j < end; j++) {
            if (region_within(nodes[j], outer) == region) {
                stop = j + 1;
            } else if (!is_neutral(outliner, nodes[j])) {
                break;
            }
        }
        append_region(outliner, &outlined, region, nodes, i, stop);
        i = stop;
    }
    return outlined;
}

static void outline_graph(struct pass_run *run, struct graph *graph) {
    struct outliner outliner = {.run = run, .last_use = run->uses, .seen_in = run->replacements};
    value_table_clear(run->program, &outliner.last_use);
    value_table_clear(run->program, &outliner.seen_in);
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        FOR_EACH_OPERAND (operand, graph->nodes.items[i]) {
            outliner.last_use.items[operand->value] = i + 1;
        }
    }
    FOR_EACH_LEAF (output, graph->outputs.items, graph->outputs.count) {
        outliner.last_use.items[output->value] = UINT32_MAX;
    }
    graph->nodes = outline(&outliner, graph->nodes.items, 0, graph->nodes.count, NULL);
}

void autocast_outline(struct pass_run *run, struct graph *graph) {
    bool tagged = false;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        tagged |= graph->nodes.items[i]->autocast != NULL;
        FOR_EACH_BODY (body, graph->nodes.items[i]) {
            autocast_outline(run, body);
        }
    }
    if (tagged) {
        outline_graph(run, graph);
    }
}
