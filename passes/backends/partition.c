/* partition: gives each node a phase. Even phases run on the runtime's own kernels, and each odd
 * one is a partition. A node takes the first phase of its kind that is not before any of its
 * operands, so there is no cycle, and no grouping has fewer partitions. */
#include "passes/backends/backend.h"

/* Its first argument is the index of the partition, and the others are the inputs. */
static const struct op delegate_call = {.target = SPAN_INITIALIZER("delegate"),
                                        .name = SPAN_INITIALIZER("delegate"),
                                        .flags = OP_IS_HIGHER_ORDER};

struct partitioner {
    struct pass_run *run;
    struct program *program;
    value_table phases;       /* by value, of its producer */
    value_table last_phases;  /* by value, of its last user */
    value_table listed_in;    /* by value, the last phase that has it among its inputs */
    VECTOR(node_list) groups; /* by phase */
};

const struct partition *node_partition(const struct lowering *lowering, const struct node *node) {
    return node->op == &delegate_call ? lowering->partitions.items[node->arguments[0].integer]
                                      : NULL;
}

static void assign_phases(struct partitioner *p) {
    const struct graph *graph = p->program->graph;
    uint32_t last_effect = 0;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        struct node *node = graph->nodes.items[i];
        const char *objection = p->run->lowering->delegate->objection(p->run, node);
        uint32_t phase = objection && node_must_run(node) ? last_effect : 0;
        FOR_EACH_OPERAND (operand, node) {
            phase =
                p->phases.items[operand->value] > phase ? p->phases.items[operand->value] : phase;
        }
        phase += phase % 2 == (objection != NULL);
        last_effect = objection && node_must_run(node) ? phase : last_effect;
        FOR_EACH_RESULT (result, node) {
            p->phases.items[result->value] = phase;
        }
        FOR_EACH_OPERAND (operand, node) {
            uint32_t *last = &p->last_phases.items[operand->value];
            *last = phase > *last ? phase : *last;
        }
        while (p->groups.count <= phase) {
            VECTOR_PUSH(p->program->scratch, &p->groups, (node_list){0});
        }
        VECTOR_PUSH(p->program->context, &p->groups.items[phase], node);
        if (objection && !op_has(node->op, OP_IS_SCALAR)) {
            pass_remark(p->run, REMARK_MISSED, "outside", node,
                        "%.*s runs outside the delegate: %s", SPAN_ARGS(node->op->name), objection);
        }
    }
    FOR_EACH_LEAF (output, graph->outputs.items, graph->outputs.count) {
        p->last_phases.items[output->value] = UINT32_MAX;
    }
}

static struct partition *find_borders(struct partitioner *p, uint32_t phase) {
    struct context *context = p->program->context;
    struct partition *partition = NEW(context, struct partition);
    partition->nodes = p->groups.items[phase];
    for (uint32_t i = 0; i < partition->nodes.count; i++) {
        FOR_EACH_OPERAND (operand, partition->nodes.items[i]) {
            value_id value = operand->value;
            if (p->phases.items[value] < phase && p->listed_in.items[value] != phase &&
                !program_value(p->program, value)->constant) {
                p->listed_in.items[value] = phase;
                VECTOR_PUSH(context, &partition->inputs, value);
            }
        }
        FOR_EACH_RESULT (result, partition->nodes.items[i]) {
            if (p->last_phases.items[result->value] > phase) {
                VECTOR_PUSH(context, &partition->outputs, result->value);
            }
        }
    }
    return partition;
}

static void emit_delegate_call(struct builder *builder, struct lowering *lowering,
                               struct partition *partition) {
    struct program *program = builder->program;
    struct argument *arguments =
        NEW_ARRAY(program->scratch, struct argument, partition->inputs.count + 1);
    arguments[0] = argument_int(lowering->partitions.count);
    for (uint32_t i = 0; i < partition->inputs.count; i++) {
        arguments[i + 1] = argument_value(program, partition->inputs.items[i]);
    }
    builder->origin = partition->nodes.items[0];
    struct node *call =
        builder_node(builder, &delegate_call, arguments, partition->inputs.count + 1);
    struct argument *results = builder_results(builder, call, partition->outputs.count);
    for (uint32_t i = 0; i < partition->outputs.count; i++) {
        results[i] = argument_value(program, partition->outputs.items[i]);
    }
    builder_append(builder, call);
    VECTOR_PUSH(program->context, &lowering->partitions, partition);
}

void partition_graph(struct pass_run *run) {
    struct program *program = run->program;
    const struct backend *backend = run->lowering->delegate;
    struct partitioner p = {.run = run, .program = program};
    value_table_clear(program, &p.phases);
    value_table_clear(program, &p.last_phases);
    value_table_clear(program, &p.listed_in);
    assign_phases(&p);
    struct builder builder = builder_start(program, run->registry, program->graph, (node_list){0});
    for (uint32_t phase = 0; phase < p.groups.count; phase++) {
        const node_list *nodes = &p.groups.items[phase];
        struct partition *partition = phase % 2 && nodes->count ? find_borders(&p, phase) : NULL;
        if (partition && partition->outputs.count && backend->pays(run, partition)) {
            backend->write(run, partition);
            partition->delegate.node_count = nodes->count;
            emit_delegate_call(&builder, run->lowering, partition);
            pass_count(run, "partitions");
            continue;
        }
        if (partition) {
            pass_remark(run, REMARK_MISSED, "too_small", nodes->items[0],
                        "a partition of %u nodes would cost more than it saves", nodes->count);
        }
        for (uint32_t i = 0; i < nodes->count; i++) {
            builder_keep(&builder, nodes->items[i]);
        }
    }
    program->graph->nodes = builder.nodes;
}
