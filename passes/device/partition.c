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

#define NEVER UINT32_MAX

/* Its first argument is the index of the partition, and the others are the inputs. */
static const struct op delegate_call = {.target = SPAN_INITIALIZER("delegate"),
                                        .name = SPAN_INITIALIZER("delegate"),
                                        .flags = OP_IS_HIGHER_ORDER};

struct group {
    node_list nodes;
    bool is_delegated;
};

struct partitioner {
    struct pass_run *run;
    struct program *program;
    uint32_t *phases; /* by the index of a node */
    uint32_t phase_count;
    VECTOR(struct group) groups; /* in the order in which they run; the first is empty */

    /* What best explains the break since the last partition. */
    const char *break_reason;
    const struct node *break_node;

    /* By value. */
    value_table from_inputs; /* whether it depends on more than constants */
    value_table defined_in;  /* a phase, and later a group */
    value_table first_uses;  /* a phase */
    value_table last_uses;   /* a group */
    value_table listed_in;   /* the last group that has it among its inputs */
};

const struct partition *node_partition(const struct lowering *lowering, const struct node *node) {
    return node->op == &delegate_call ? lowering->partitions.items[node->arguments[0].integer]
                                      : NULL;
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
        const char *objection = is_condition[i]
                                    ? "a guard needs it"
                                    : p->run->lowering->delegate->objection(p->run, node);
        bool is_effect = objection && node_must_run(node);
        bool from_inputs = is_effect;
        uint32_t phase = is_effect ? last_effect : last_guard;
        FOR_EACH_OPERAND (operand, node) {
            phase = later(phase, p->defined_in.items[operand->value]);
            from_inputs |= p->from_inputs.items[operand->value];
        }
        phase += objection ? phase % 2 : phase % 2 == 0 && !is_reshape(node);
        last_effect = is_effect ? phase : last_effect;
        last_guard = node_is_assertion(node) ? phase : last_guard;
        FOR_EACH_RESULT (result, node) {
            p->defined_in.items[result->value] = phase;
            p->from_inputs.items[result->value] = from_inputs;
            p->first_uses.items[result->value] = NEVER;
        }
        p->phases[i] = phase;
        p->phase_count = later(p->phase_count, phase + 2);
        if (objection && !is_condition[i] && !op_has(node->op, OP_IS_SCALAR) && !is_reshape(node)) {
            pass_remark(p->run, REMARK_MISSED, "outside", node,
                        "%.*s runs outside the delegate: %s", SPAN_ARGS(node->op->name), objection);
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

/* ---- Groups: a phase, or as much of it as the delegate takes at once ---- */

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
    FOR_EACH_RESULT (result, node) {
        p->defined_in.items[result->value] = number;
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
            if (i == 0 || (capacity && load > capacity)) {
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

static struct partition *find_borders(struct partitioner *p, uint32_t number) {
    struct context *context = p->program->context;
    struct partition *partition = NEW(context, struct partition);
    partition->nodes = p->groups.items[number].nodes;
    for (uint32_t i = 0; i < partition->nodes.count; i++) {
        FOR_EACH_OPERAND (operand, partition->nodes.items[i]) {
            value_id value = operand->value;
            if (p->defined_in.items[value] < number && p->listed_in.items[value] != number &&
                !program_value(p->program, value)->constant) {
                p->listed_in.items[value] = number;
                VECTOR_PUSH(context, &partition->inputs, value);
            }
        }
        FOR_EACH_RESULT (result, partition->nodes.items[i]) {
            if (p->last_uses.items[result->value] > number) {
                VECTOR_PUSH(context, &partition->outputs, result->value);
            }
        }
    }
    return partition;
}

/* ---- The new graph ---- */

void partition_emit_call(struct builder *builder, struct lowering *lowering,
                         struct partition *partition) {
    struct program *program = builder->program;
    struct argument *arguments =
        NEW_ARRAY(program->scratch, struct argument, partition->inputs.count + 1);
    arguments[0] = argument_int(lowering->partitions.count);
    for (uint32_t i = 0; i < partition->inputs.count; i++) {
        arguments[i + 1] = argument_value(program, partition->inputs.items[i]);
    }
    struct node *call =
        builder_node(builder, &delegate_call, arguments, partition->inputs.count + 1);
    struct argument *results = builder_results(builder, call, partition->outputs.count);
    for (uint32_t i = 0; i < partition->outputs.count; i++) {
        results[i] = argument_value(program, partition->outputs.items[i]);
    }
    builder_append(builder, call);
    VECTOR_PUSH(program->context, &lowering->partitions, partition);
}

/* Such a node is between two partitions more often because of a break than as its cause. */
static bool follows_others(const struct partitioner *p, const struct node *node) {
    return op_has(node->op, OP_IS_SCALAR) || is_reshape(node) || is_better_late(p, node);
}

static void consider_as_break(struct partitioner *p, struct node *node) {
    if (p->break_node && (!follows_others(p, p->break_node) || follows_others(p, node))) {
        return;
    }
    const char *objection = p->run->lowering->delegate->objection(p->run, node);
    if (objection) {
        p->break_node = node;
        p->break_reason = context_format(p->program->context, "%.*s runs outside the delegate: %s",
                                         SPAN_ARGS(node->op->name), objection)
                              .data;
    }
}

static void explain_break(struct partitioner *p, struct delegate *delegate) {
    if (p->run->lowering->partitions.count) {
        delegate->break_node = p->break_node;
        delegate->break_reason =
            p->break_node ? p->break_reason : "the delegate takes no more at once";
    }
    p->break_node = NULL;
}

static void emit_group(struct partitioner *p, struct builder *builder, uint32_t number) {
    struct pass_run *run = p->run;
    const struct backend *backend = run->lowering->delegate;
    const node_list *nodes = &p->groups.items[number].nodes;
    struct partition *partition =
        p->groups.items[number].is_delegated ? find_borders(p, number) : NULL;
    if (partition && !partition->outputs.count) {
        return;
    }
    if (partition && backend->pays(run, partition)) {
        backend->write(run, partition);
        partition->delegate.nodes = *nodes;
        explain_break(p, &partition->delegate);
        builder->origin = nodes->items[0];
        (backend->emit_call ? backend->emit_call : partition_emit_call)(builder, run->lowering,
                                                                        partition);
        pass_count(run, "partitions");
        return;
    }
    if (partition) {
        pass_remark(run, REMARK_MISSED, "too_small", nodes->items[0],
                    "a partition of %u nodes would cost more than it saves", nodes->count);
    }
    for (uint32_t i = 0; i < nodes->count; i++) {
        consider_as_break(p, nodes->items[i]);
        builder_keep(builder, nodes->items[i]);
    }
}

void partition_graph(struct pass_run *run) {
    struct program *program = run->program;
    struct partitioner p = {
        run, program, .phases = NEW_ARRAY(program->scratch, uint32_t, program->graph->nodes.count)};
    value_table_clear(program, &p.from_inputs);
    value_table_clear(program, &p.defined_in);
    value_table_clear(program, &p.first_uses);
    value_table_clear(program, &p.last_uses);
    value_table_clear(program, &p.listed_in);
    assign_earliest_phases(&p);
    move_toward_users(&p);
    form_groups(&p);
    struct builder builder = builder_start(program, run->registry, program->graph, (node_list){0});
    for (uint32_t number = 1; number < p.groups.count; number++) {
        emit_group(&p, &builder, number);
    }
    program->graph->nodes = builder.nodes;
}
