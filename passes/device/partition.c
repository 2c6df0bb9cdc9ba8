/* partition: gives each node a phase. Even phases run on the runtime's own kernels, and each odd
 * one is a partition. A node takes the first phase of its kind that is not before any of its
 * operands, so there is no cycle, and no grouping has fewer partitions. Nor does a node run before
 * a guard that precedes it.
 *
 * Two refinements move a node toward its users, which makes no cycle either. A reshape at the edge
 * of a partition leaves it, since it is a copy there and free outside. And a node that enlarges its
 * operand or unpacks weights waits until it is needed, so that its result is short-lived. */
#include "passes/device/backend.h"
#include "passes/device/guards.h"
#include "passes/device/slow_paths.h"

#define NEVER UINT32_MAX

struct group {
    node_list nodes;
    bool is_delegated;
};

struct partitioner {
    struct pass_run *run;
    struct program *program;
    const void *analysis; /* the backend's */
    uint32_t *phases;     /* by the index of a node */
    uint32_t phase_count;
    VECTOR(struct group) groups; /* in the order in which they run; the first is empty */

    /* What best explains the break since the last partition. */
    const char *break_reason;
    const struct node *break_node;

    /* By value. */
    value_table from_inputs; /* whether it depends on more than constants */
    value_table defined_in;  /* a phase */
    value_table first_uses;  /* a phase */
    value_table last_uses;   /* a group */
};

static const char *why_unsupported(const struct partitioner *p, const struct node *node) {
    return p->run->lowering->delegate->why_unsupported(p->program, p->analysis, node);
}

static uint32_t later(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

static bool is_reshape(const struct node *node) {
    return node_is_step(node) && node->step->kind == STEP_RESHAPE;
}

/* ---- Phases ---- */

static void assign_earliest_phases(struct partitioner *p) {
    const struct graph *graph = p->program->graph;
    const bool *is_condition = guards_find_conditions(p->program);
    uint32_t last_effect = 0;
    uint32_t last_guard = 0;
    FOR_EACH_LEAF (input, graph->inputs.items, graph->inputs.count) {
        p->from_inputs.items[input->value] = !program_value(p->program, input->value)->constant;
    }
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        struct node *node = graph->nodes.items[i];
        const char *reason = is_condition[i] ? "a guard needs it" : why_unsupported(p, node);
        bool is_effect = reason && node_must_run(node);
        bool from_inputs = is_effect;
        uint32_t phase = is_effect ? last_effect : last_guard;
        FOR_EACH_OPERAND (operand, node) {
            phase = later(phase, p->defined_in.items[operand->value]);
            from_inputs |= p->from_inputs.items[operand->value];
        }
        phase += reason ? phase % 2 : phase % 2 == 0 && !is_reshape(node);
        last_effect = is_effect ? phase : last_effect;
        last_guard = node_is_assertion(node) ? phase : last_guard;
        FOR_EACH_RESULT (result, node) {
            p->defined_in.items[result->value] = phase;
            p->from_inputs.items[result->value] = from_inputs;
            p->first_uses.items[result->value] = NEVER;
        }
        p->phases[i] = phase;
        p->phase_count = later(p->phase_count, phase + 2);
        if (reason && !is_condition[i] && !op_has(node->op, OP_IS_SCALAR) && !is_reshape(node)) {
            pass_remark(p->run, REMARK_MISSED, "outside", node,
                        "%.*s runs outside the delegate: %s", SPAN_ARGS(node->op->name), reason);
        }
    }
}

static double most_bytes(const struct program *program, const struct argument *arguments,
                         uint32_t count) {
    double bytes = 0;
    FOR_EACH_LEAF (leaf, arguments, count) {
        const struct value *value = program_value(program, leaf->value);
        if (leaf->kind == ARGUMENT_TENSOR && !value->constant) {
            bytes += (double)sym_range(program->syms, tensor_type_count(program->syms, value->type))
                         .most *
                     (double)dtype_width(value->type->dtype);
        }
    }
    return bytes;
}

static bool is_better_late(const struct partitioner *p, const struct node *node) {
    value_id result = node_only_result(node);
    return result && node_can_be_skipped(node) &&
           (!p->from_inputs.items[result] ||
            ((node_only_moves(node) || op_has(node->op, OP_IS_POINTWISE)) &&
             most_bytes(p->program, node->results, 1) >
                 most_bytes(p->program, node->arguments, node->argument_count)));
}

static void move_toward_users(struct partitioner *p) {
    const struct graph *graph = p->program->graph;
    for (uint32_t i = graph->nodes.count; i-- > 0;) {
        const struct node *node = graph->nodes.items[i];
        uint32_t *phase = &p->phases[i];
        uint32_t use = node_only_result(node) ? p->first_uses.items[node_only_result(node)] : NEVER;
        if (use != NEVER && use > *phase && is_better_late(p, node)) {
            *phase = *phase % 2 == 0 ? use - use % 2 : use % 2 ? use : *phase;
        }
        *phase += *phase % 2 && use > *phase && is_reshape(node);
        FOR_EACH_OPERAND (operand, node) {
            uint32_t *first = &p->first_uses.items[operand->value];
            *first = *phase < *first ? *phase : *first;
        }
    }
}

/* ---- Groups: a phase, or as much of it as the delegate takes at once. Nodes that data may leave
 * with no rows, as in an expert of a mixture, are a group of their own, which is then skipped. ----
 */

static uint32_t count_leaves(const struct node *node) {
    uint32_t count = node->result_count;
    FOR_EACH_OPERAND (operand, node) {
        count++;
    }
    return count;
}

static void add_to_last_group(struct partitioner *p, struct node *node) {
    uint32_t number = p->groups.count - 1;
    VECTOR_PUSH(p->program->context, &p->groups.items[number].nodes, node);
    FOR_EACH_OPERAND (operand, node) {
        p->last_uses.items[operand->value] = number;
    }
}

static void form_groups(struct partitioner *p) {
    struct context *scratch = p->program->scratch;
    const struct graph *graph = p->program->graph;
    uint32_t capacity = p->run->lowering->delegate->capacity;
    node_list *by_phase = NEW_ARRAY(scratch, node_list, p->phase_count);
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        VECTOR_PUSH(scratch, &by_phase[p->phases[i]], graph->nodes.items[i]);
    }
    VECTOR_PUSH(scratch, &p->groups, (struct group){0});
    for (uint32_t phase = 0; phase < p->phase_count; phase++) {
        for (uint32_t i = 0, load = 0; i < by_phase[phase].count; i++) {
            struct node *node = by_phase[phase].items[i];
            load += count_leaves(node);
            if (i == 0 || (capacity && load > capacity) ||
                node_size_from_data(p->program, node) !=
                    node_size_from_data(p->program, by_phase[phase].items[i - 1])) {
                VECTOR_PUSH(scratch, &p->groups, (struct group){.is_delegated = phase % 2});
                load = count_leaves(node);
            }
            add_to_last_group(p, node);
        }
    }
    FOR_EACH_LEAF (output, graph->outputs.items, graph->outputs.count) {
        p->last_uses.items[output->value] = NEVER;
    }
}

/* ---- Partitions ---- */

static value_vector find_outputs(const struct partitioner *p, uint32_t number) {
    const node_list *nodes = &p->groups.items[number].nodes;
    value_vector outputs = {0};
    for (uint32_t i = 0; i < nodes->count; i++) {
        FOR_EACH_RESULT (result, nodes->items[i]) {
            if (p->last_uses.items[result->value] > number) {
                VECTOR_PUSH(p->program->context, &outputs, result->value);
            }
        }
    }
    return outputs;
}

/* Such a node is between two partitions more often because of a break than as its cause. */
static bool follows_others(const struct partitioner *p, const struct node *node) {
    return op_has(node->op, OP_IS_SCALAR) || is_reshape(node) || is_better_late(p, node);
}

static void consider_as_break(struct partitioner *p, struct node *node) {
    if (p->break_node && (!follows_others(p, p->break_node) || follows_others(p, node))) {
        return;
    }
    const char *reason = why_unsupported(p, node);
    if (reason) {
        p->break_node = node;
        p->break_reason = context_format(p->program->context, "%.*s runs outside the delegate: %s",
                                         SPAN_ARGS(node->op->name), reason)
                              .data;
    }
}

static void add_partition(struct partitioner *p, struct partition partition) {
    struct lowering *lowering = p->run->lowering;
    if (lowering->partitions.count) {
        partition.break_node = p->break_node;
        partition.break_reason =
            p->break_node ? p->break_reason : "the delegate takes no more at once";
    }
    p->break_node = NULL;
    VECTOR_PUSH(p->program->context, &lowering->partitions, partition);
}

/* Appends its nodes to the graph, unless they are for the delegate and nothing needs them. */
static void place_group(struct partitioner *p, uint32_t number) {
    const struct group *group = &p->groups.items[number];
    struct partition partition = {.nodes = group->nodes};
    bool is_partition = group->is_delegated;
    if (is_partition) {
        partition.outputs = find_outputs(p, number);
        if (!partition.outputs.count) {
            return;
        }
        is_partition = p->run->lowering->delegate->pays(p->program, &partition);
    }
    if (is_partition) {
        add_partition(p, partition);
    } else if (group->is_delegated) {
        pass_remark(p->run, REMARK_MISSED, "too_small", group->nodes.items[0],
                    "a partition of %u nodes would cost more than it saves", group->nodes.count);
    }
    for (uint32_t i = 0; i < group->nodes.count; i++) {
        if (!is_partition) {
            consider_as_break(p, group->nodes.items[i]);
        }
        VECTOR_PUSH(p->program->context, &p->program->graph->nodes, group->nodes.items[i]);
    }
}

void partition_graph(struct pass_run *run) {
    struct program *program = run->program;
    const struct backend *backend = run->lowering->delegate;
    struct partitioner p = {run, program, backend->analyze ? backend->analyze(run) : NULL,
                            .phases =
                                NEW_ARRAY(program->scratch, uint32_t, program->graph->nodes.count)};
    value_table_clear(program, &p.from_inputs);
    value_table_clear(program, &p.defined_in);
    value_table_clear(program, &p.first_uses);
    value_table_clear(program, &p.last_uses);
    warn_of_slow_paths(run, p.analysis);
    assign_earliest_phases(&p);
    move_toward_users(&p);
    form_groups(&p);
    program->graph->nodes.count = 0;
    for (uint32_t number = 1; number < p.groups.count; number++) {
        place_group(&p, number);
    }
}
