/* schedule: the inputs, then the nodes in their order, then the outputs and the write-backs. */
#include "passes/backends/portable/rules.h"
#include "passes/device/memory/memory.h"
#include "proto/base/rope.h"

/* ---- What the runtime cannot run ---- */

struct refusal {
    VECTOR(const struct op *) ops;
    const struct node *first;
    struct rope text;
};

enum {
    MOST_OPERATORS_NAMED = 64
};

static void find_refusals(const struct pass_run *run, const struct graph *graph,
                          struct refusal *refusal) {
    struct context *context = run->program->context;
    for (uint32_t i = 0; i < graph->nodes.count && refusal->ops.count < MOST_OPERATORS_NAMED; i++) {
        const struct node *node = graph->nodes.items[i];
        FOR_EACH_BODY (body, node) {
            find_refusals(run, body, refusal);
        }
        const char *reason = portable_why_unsupported(run->lowering, run->program, node);
        for (uint32_t j = 0; reason && j < refusal->ops.count; j++) {
            reason = refusal->ops.items[j] == node->op ? NULL : reason;
        }
        if (reason) {
            bool has_rewrite =
                node->why_not_decomposed &&
                (node->op->kernels[KEY_DECOMPOSE] || node->op->kernels[KEY_PORTABLE_EXPANSION]);
            struct span source = node_source(context, node);
            VECTOR_PUSH(context, &refusal->ops, node->op);
            refusal->first = refusal->first ? refusal->first : node;
            rope_append(
                context, &refusal->text,
                context_format(context, " %.*s at %.*s: %s.%s%s", SPAN_ARGS(node->op->name),
                               SPAN_ARGS(source.size ? source : node_label(run->program, node)),
                               reason, has_rewrite ? " " : "",
                               has_rewrite ? node->why_not_decomposed : ""));
        }
    }
}

static void refuse_what_cannot_run(const struct pass_run *run) {
    struct refusal refusal = {0};
    find_refusals(run, run->program->graph, &refusal);
    if (refusal.first) {
        node_fail(
            run->program, refusal.first, ERROR_NO_KERNEL,
            "ExecuTorch cannot run %u operator%s as called. Write each with other operators, or as a custom operator with an out variant.%s",
            refusal.ops.count, refusal.ops.count > 1 ? "s" : "",
            rope_flatten(run->program->context, &refusal.text).data);
    }
}

/* ---- Nodes ---- */

static void emit_delegate(struct emitter *emitter, const struct node *node,
                          const struct delegate *delegate) {
    struct schedule *schedule = emitter->schedule;
    struct instruction call = {INSTRUCTION_DELEGATE, .target = schedule->delegates.count};
    VECTOR_PUSH(schedule->context, &schedule->delegates, *delegate);
    for (uint32_t i = 1; i < node->argument_count + node->result_count; i++) {
        bool is_input = i < node->argument_count;
        slot_id slot = is_input
                           ? slot_of_argument(emitter, &node->arguments[i])
                           : slot_define(emitter, node->results[i - node->argument_count].value);
        VECTOR_PUSH(schedule->context, &call.call.arguments, slot);
        if (schedule->slots.items[slot].kind == SLOT_TENSOR) {
            VECTOR_PUSH(schedule->context, is_input ? &call.reads : &call.writes, slot);
        }
    }
    emit_delegate_unless_empty(emitter, node, call);
}

/* Such a result needs no kernel, and some fail on it, as `cat` does. */
static bool gives_no_elements(const struct program *program, const struct node *node) {
    const struct tensor_type *type = program_type(program, node_only_result(node));
    return type && type_is_static(type) && !tensor_type_count(program->syms, type) &&
           node_can_be_skipped(node);
}

void emit_nodes(struct emitter *emitter, const struct graph *graph) {
    const struct node *outer = emitter->node;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = emitter->node = graph->nodes.items[i];
        const struct delegate *delegate = node_delegate(emitter->lowering, node);
        const struct rule *rule = rule_of(node->op);
        context_poll(emitter->program->context);
        if (delegate) {
            emit_delegate(emitter, node, delegate);
        } else if (gives_no_elements(emitter->program, node)) {
            slot_list result = SLOTS(emitter, slot_define(emitter, node->results->value));
            emit_instruction(emitter, (struct instruction){.writes = result});
        } else if (rule && rule->translate) {
            rule->translate(emitter, node);
        } else if (rule) {
            emit_own_kernel(emitter, node);
        }
    }
    emitter->node = outer;
}

/* A new tensor with the same contents. */
static slot_id emit_duplicate(struct emitter *emitter, slot_id source, enum byte_sharing sharing) {
    struct tensor_slot *tensor =
        COPY_ARRAY(emitter->program->context, struct tensor_slot, slot_tensor(emitter, source), 1);
    tensor->contents = NULL;
    schedule_add_buffer(emitter->schedule, tensor);
    slot_id copy =
        schedule_add_slot(emitter->schedule, (struct slot){SLOT_TENSOR, .tensor = tensor});
    emit_copy(emitter, source, copy, sharing);
    return copy;
}

static void emit_move(struct emitter *emitter, slot_id from, slot_id to) {
    emit_instruction(emitter, (struct instruction){INSTRUCTION_MOVE,
                                                   .call.arguments = SLOTS(emitter, from, to)});
}

void emit_assignments(struct emitter *emitter, const slot_id *targets, const slot_id *sources,
                      uint32_t count) {
    const struct node *node = emitter->node;
    slot_id *snapshots = COPY_ARRAY(emitter->program->scratch, slot_id, sources, count);
    for (uint32_t i = 0; i < count; i++) {
        struct slot source = emitter->schedule->slots.items[sources[i]];
        if (sources[i] == targets[i]) {
            continue;
        }
        if (source.kind == SLOT_TENSOR && source.tensor->buffer) {
            emitter->node = node ? node : source.tensor->node;
            snapshots[i] = emit_duplicate(
                emitter, sources[i], source.tensor->is_dynamic ? SHARE_NOTHING : SHARE_SNAPSHOT);
        } else if (source.is_computed) {
            snapshots[i] = slot_new_scalar(emitter, source.kind);
            emit_move(emitter, sources[i], snapshots[i]);
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        if (sources[i] == targets[i]) {
            continue;
        }
        if (emitter->schedule->slots.items[targets[i]].kind == SLOT_TENSOR) {
            bool is_state = slot_tensor(emitter, targets[i])->buffer->role == BUFFER_STATE;
            emitter->node = node ? node : slot_tensor(emitter, sources[i])->node;
            emit_copy(emitter, snapshots[i], targets[i],
                      is_state ? SHARE_WRITE_BACK : SHARE_NOTHING);
        } else {
            emit_move(emitter, snapshots[i], targets[i]);
        }
    }
    emitter->node = node;
}

/* ---- Inputs and outputs. Only these may be channels-last; all else is contiguous. ---- */

static void emit_reordering(struct emitter *emitter, slot_id from, slot_id to) {
    struct schedule *schedule = emitter->schedule;
    const struct tensor_slot *tensor = slot_tensor(emitter, to);
    slot_id order[MAX_RUNTIME_RANK];
    for (uint32_t d = 0; d < tensor->rank; d++) {
        order[d] = schedule_int(schedule, tensor_dim_order(tensor, d));
    }
    slot_list arguments = SLOTS(emitter, from, schedule_bool(schedule, false),
                                slot_new_list(emitter, SLOT_INT_LIST, order, tensor->rank), to, to);
    emit_instruction(
        emitter, (struct instruction){.call = {"dim_order_ops::_to_dim_order_copy.out", arguments},
                                      .reads = SLOTS(emitter, from),
                                      .writes = SLOTS(emitter, to)});
}

static bool is_channels_last(const struct program *program, const struct tensor_type *type) {
    return type->rank == 4 &&
           layout_has_format(program->syms, type, MEMORY_CONTIGUOUS) == ANSWER_NO &&
           layout_has_format(program->syms, type, MEMORY_CHANNELS_LAST) == ANSWER_YES;
}

static slot_id emit_user_input(struct emitter *emitter, const struct argument *input) {
    const struct program *program = emitter->program;
    if (!argument_is_value(input)) {
        return slot_of_argument(emitter, input);
    }
    const struct value *value = program_value(program, input->value);
    if (input->kind != ARGUMENT_TENSOR) {
        node_fail(
            program, NULL, ERROR_NOT_LOWERABLE,
            "The input `%.*s` is a number that varies, and the runtime only compares such an input with a stored value. Pass a tensor, and call item() on it.",
            SPAN_ARGS(value->name));
    }
    if (is_channels_last(program, value->type)) {
        slot_id given = slot_new_tensor(emitter, value->type);
        slot_tensor(emitter, given)->is_channels_last = true;
        emit_reordering(emitter, given, slot_define(emitter, input->value));
        return given;
    }
    if (layout_has_format(program->syms, value->type, MEMORY_CONTIGUOUS) == ANSWER_NO) {
        node_fail(
            program, NULL, ERROR_NOT_LOWERABLE,
            "The input `%.*s` was neither contiguous nor channels-last in the export, and the runtime takes no other layout. Export with a contiguous example.",
            SPAN_ARGS(value->name));
    }
    return slot_define(emitter, input->value);
}

static void emit_inputs(struct emitter *emitter) {
    const struct program *program = emitter->program;
    for (uint32_t i = 0; i < program->graph->inputs.count; i++) {
        const struct argument *input = &program->graph->inputs.items[i];
        enum input_kind kind = program->input_specs.items[i].kind;
        if (kind == INPUT_USER || kind == INPUT_CONSTANT) {
            slot_id slot = emit_user_input(emitter, input);
            VECTOR_PUSH(program->context, &emitter->schedule->inputs, slot);
        }
    }
}

/* The caller gets a tensor of its own, which neither the next call nor another output changes. */
static slot_id emit_user_output(struct emitter *emitter, const struct argument *output) {
    slot_id slot = slot_of_argument(emitter, output);
    if (output->kind != ARGUMENT_TENSOR) {
        return slot;
    }
    const struct tensor_slot *tensor = slot_tensor(emitter, slot);
    const struct buffer *buffer = tensor->buffer;
    emitter->node = tensor->node;
    if (output->need == NEED_CHANNELS_LAST) {
        slot_id reordered = slot_new_tensor(emitter, program_type(emitter->program, output->value));
        slot_tensor(emitter, reordered)->is_channels_last = true;
        emit_reordering(emitter, slot, reordered);
        slot = reordered;
    } else if (!buffer || buffer->parent || buffer->role == BUFFER_STATE || buffer->holds_output ||
               !tensor->node) {
        slot = emit_duplicate(emitter, slot, SHARE_NOTHING);
    }
    slot_tensor(emitter, slot)->buffer->holds_output = true;
    return slot;
}

static void emit_outputs(struct emitter *emitter) {
    const struct program *program = emitter->program;
    slot_list states = {0};
    slot_list contents = {0};
    for (uint32_t i = 0; i < program->graph->outputs.count; i++) {
        const struct argument *output = &program->graph->outputs.items[i];
        const struct output_spec *spec = &program->output_specs.items[i];
        if (spec->kind == OUTPUT_BUFFER_MUTATION || spec->kind == OUTPUT_PARAMETER_MUTATION) {
            if (emitter->lowering->states[spec->input]->is_delegated) {
                continue;
            }
            slot_id slots[] = {slot_of(emitter, program->graph->inputs.items[spec->input].value),
                               slot_of(emitter, output->value)};
            VECTOR_PUSH(program->scratch, &states, slots[0]);
            VECTOR_PUSH(program->scratch, &contents, slots[1]);
        } else if (spec->kind != OUTPUT_TOKEN) {
            slot_id slot = emit_user_output(emitter, output);
            VECTOR_PUSH(program->context, &emitter->schedule->outputs, slot);
        }
    }
    emitter->node = NULL;
    emit_assignments(emitter, states.items, contents.items, states.count);
}

void schedule_program(struct pass_run *run) {
    refuse_what_cannot_run(run);
    run->schedule = schedule_create(run->program->context, run->lowering->method_name);
    const struct shared_memory *shared = run->lowering->shared;
    run->schedule->shares_arena_with = shared->shared_arenas ? shared->last_planned : NULL;
    struct emitter emitter = {run->program, run->lowering, .schedule = run->schedule};
    emit_states(&emitter);
    emit_inputs(&emitter);
    emit_nodes(&emitter, run->program->graph);
    emit_outputs(&emitter);
    memory_find_lifetimes(run->schedule);
    report_count(run->report, "instructions", run->schedule->instructions.count);
}
