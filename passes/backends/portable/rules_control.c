/* Control flow, as jumps. What a branch gives or a loop carries is a variable: a slot that is
 * assigned by copying, so that no later branch or round can change it behind its back. */
#include "passes/backends/portable/rules.h"

static uint32_t next_instruction(const struct emitter *emitter) {
    return emitter->schedule->instructions.count;
}

uint32_t emit_jump_unless(struct emitter *emitter, slot_id condition, uint32_t target) {
    struct instruction jump = {INSTRUCTION_JUMP_IF_FALSE,
                               .call.arguments = SLOTS(emitter, condition), .target = target};
    if (emitter->schedule->slots.items[condition].kind == SLOT_TENSOR) {
        jump.reads = jump.call.arguments;
    }
    emit_instruction(emitter, jump);
    return next_instruction(emitter) - 1;
}

uint32_t emit_jump(struct emitter *emitter, uint32_t target) {
    return emit_jump_unless(emitter, schedule_bool(emitter->schedule, false), target);
}

void land_here(struct emitter *emitter, uint32_t jump) {
    emitter->schedule->instructions.items[jump].target = next_instruction(emitter);
}

/* The runtime has no kernel that asserts. But `ceil` returns an error if it is given an integer,
 * and the log then has the number of the instruction. */
void emit_guard(struct emitter *emitter, slot_id condition, struct span what_must_hold) {
    uint32_t to_failure = emit_jump_unless(emitter, condition, 0);
    uint32_t to_end = emit_jump(emitter, 0);
    land_here(emitter, to_failure);
    slot_list arguments =
        SLOTS(emitter, schedule_int(emitter->schedule, 0), slot_new_scalar(emitter, SLOT_INT));
    emit_instruction(emitter,
                     (struct instruction){.call = {"executorch_prim::ceil.Scalar", arguments},
                                          .guard = what_must_hold});
    land_here(emitter, to_end);
}

static void emit_failing_unless(struct emitter *emitter, const struct node *node) {
    struct span message = unbox_string(emitter->program, node, 1);
    emit_guard(emitter, slot_of_argument(emitter, node->arguments),
               message.size ? message : SPAN("an assertion"));
}
RULE(assertion, DTYPES_ANY, .translate = emit_failing_unless);

/* Appends the slots of these arguments, with lists flattened. */
static void add_slots(struct emitter *emitter, slot_list *slots, const struct argument *arguments,
                      uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (arguments[i].kind == ARGUMENT_LIST) {
            add_slots(emitter, slots, arguments[i].items, arguments[i].count);
        } else {
            slot_id slot = slot_of_argument(emitter, &arguments[i]);
            VECTOR_PUSH(emitter->program->scratch, slots, slot);
        }
    }
}

static slot_list slots_of(struct emitter *emitter, const struct argument *arguments,
                          uint32_t count) {
    slot_list slots = {0};
    add_slots(emitter, &slots, arguments, count);
    return slots;
}

static void expect(const struct emitter *emitter, bool condition) {
    if (!condition) {
        node_fail(emitter->program, emitter->node, ERROR_INVALID_PROGRAM,
                  "The operands, bodies and results of %.*s do not fit each other.",
                  SPAN_ARGS(emitter->node->op->name));
    }
}

static void expect_same_kind(const struct emitter *emitter, slot_id slot,
                             const struct argument *argument) {
    bool is_tensor = emitter->schedule->slots.items[slot].kind == SLOT_TENSOR;
    expect(emitter, is_tensor == (argument->kind == ARGUMENT_TENSOR));
    expect(emitter, !is_tensor || slot_tensor(emitter, slot)->rank ==
                                      program_type(emitter->program, argument->value)->rank);
}

/* Emits a body in line, and returns its outputs. */
static slot_list emit_body(struct emitter *emitter, const struct argument *body, slot_list inputs) {
    expect(emitter, body->kind == ARGUMENT_GRAPH && body->graph->inputs.count == inputs.count);
    for (uint32_t i = 0; i < inputs.count; i++) {
        expect_same_kind(emitter, inputs.items[i], &body->graph->inputs.items[i]);
        if (argument_is_value(&body->graph->inputs.items[i])) {
            slot_bind(emitter, body->graph->inputs.items[i].value, inputs.items[i]);
        }
    }
    emit_nodes(emitter, body->graph);
    return slots_of(emitter, body->graph->outputs.items, body->graph->outputs.count);
}

static void add_variables(struct emitter *emitter, slot_list *variables,
                          const struct argument *results, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (results[i].kind == ARGUMENT_LIST) {
            add_variables(emitter, variables, results[i].items, results[i].count);
            continue;
        }
        slot_id slot = argument_is_value(&results[i]) ? slot_define(emitter, results[i].value)
                                                      : slot_new_scalar(emitter, SLOT_INT);
        if (results[i].kind == ARGUMENT_TENSOR) {
            slot_tensor(emitter, slot)->buffer->role = BUFFER_VARIABLE;
        }
        VECTOR_PUSH(emitter->program->scratch, variables, slot);
    }
}

/* A variable for each result of the node. */
static slot_list define_variables(struct emitter *emitter, const struct node *node) {
    slot_list variables = {0};
    add_variables(emitter, &variables, node->results, node->result_count);
    return variables;
}

/* Assigns the first `count` of each. */
static void assign(struct emitter *emitter, slot_list variables, slot_list sources,
                   uint32_t count) {
    expect(emitter, variables.count >= count && sources.count >= count);
    for (uint32_t i = 0; i < count; i++) {
        const struct slot *slots = emitter->schedule->slots.items;
        expect(emitter, (slots[variables.items[i]].kind == SLOT_TENSOR) ==
                            (slots[sources.items[i]].kind == SLOT_TENSOR));
    }
    emit_assignments(emitter, variables.items, sources.items, count);
}

/* The first `count` of `slots`, in a list that may grow. */
static slot_list first_of(struct emitter *emitter, slot_list slots, uint32_t count) {
    expect(emitter, slots.count >= count);
    return slot_list_of(emitter, slots.items, count);
}

/* cond(predicate, if_true, if_false, operands) */
static void emit_cond(struct emitter *emitter, const struct node *node) {
    expect(emitter, node->argument_count == 4);
    slot_list operands = slots_of(emitter, &node->arguments[3], 1);
    slot_list results = define_variables(emitter, node);
    uint32_t to_else = emit_jump_unless(emitter, slot_of_argument(emitter, &node->arguments[0]), 0);
    assign(emitter, results, emit_body(emitter, &node->arguments[1], operands), results.count);
    uint32_t to_end = emit_jump(emitter, 0);
    land_here(emitter, to_else);
    assign(emitter, results, emit_body(emitter, &node->arguments[2], operands), results.count);
    land_here(emitter, to_end);
}

static void check_cond(const struct rule_call *call) {
    const struct argument *predicate = call->node->arguments;
    bool is_boolean =
        call->node->argument_count &&
        (predicate->kind == ARGUMENT_TENSOR
             ? program_type(call->program, predicate->value)->dtype == DTYPE_BOOL
             : predicate->kind == ARGUMENT_SYM_BOOL || predicate->kind == ARGUMENT_BOOL);
    require(call, is_boolean, "its predicate is no boolean; compare it with 0");
}
RULE(cond, DTYPES_ANY, .check = check_cond, .translate = emit_cond);

/* while_loop(condition, body, carried, others) */
static void emit_while_loop(struct emitter *emitter, const struct node *node) {
    expect(emitter, node->argument_count == 4);
    slot_list carried = define_variables(emitter, node);
    assign(emitter, carried, slots_of(emitter, &node->arguments[2], 1), carried.count);
    slot_list inputs = first_of(emitter, carried, carried.count);
    add_slots(emitter, &inputs, &node->arguments[3], 1);
    uint32_t start = next_instruction(emitter);
    slot_list condition = emit_body(emitter, &node->arguments[0], inputs);
    expect(emitter, condition.count == 1);
    uint32_t to_end = emit_jump_unless(emitter, condition.items[0], 0);
    assign(emitter, carried, emit_body(emitter, &node->arguments[1], inputs), carried.count);
    emit_jump(emitter, start);
    land_here(emitter, to_end);
}
RULE(while_loop, DTYPES_ANY, .translate = emit_while_loop);

/* ---- Loops over the first dimension ---- */

static slot_id emit_row_read(struct emitter *emitter, const struct argument *rows, slot_id index) {
    expect(emitter,
           rows->kind == ARGUMENT_TENSOR && program_type(emitter->program, rows->value)->rank);
    struct tensor_type type = *program_type(emitter->program, rows->value);
    type.rank--;
    type.sizes++;
    slot_id whole = slot_of(emitter, rows->value);
    slot_id row = slot_new_tensor(emitter, &type);
    slot_list arguments =
        SLOTS(emitter, whole, schedule_int(emitter->schedule, 0), index, row, row);
    emit_instruction(emitter, (struct instruction){.call = {"aten::select_copy.int_out", arguments},
                                                   .reads = SLOTS(emitter, whole),
                                                   .writes = SLOTS(emitter, row)});
    return row;
}

/* `et_copy_index` makes `rows` as long as it needs to be, but leaves its other sizes alone. */
static void emit_row_write(struct emitter *emitter, slot_id rows, slot_id row,
                           const struct argument *output, slot_id index) {
    expect(emitter, output->kind == ARGUMENT_TENSOR);
    const struct tensor_type *type = program_type(emitter->program, output->value);
    expect(emitter, slot_tensor(emitter, rows)->rank == type->rank + 1);
    if (!type_is_static(type)) {
        slot_id sizes[MAX_RUNTIME_RANK] = {schedule_int(emitter->schedule, 1)};
        for (uint32_t d = 0; d < type->rank; d++) {
            sizes[d + 1] = slot_of_size(emitter, row, type, d);
        }
        emit_instruction(emitter,
                         (struct instruction){.call = call_of_resize(emitter, rows, sizes)});
    }
    emit_instruction(emitter, (struct instruction){.call = {"executorch_prim::et_copy_index.tensor",
                                                            SLOTS(emitter, rows, row, index)},
                                                   .reads = SLOTS(emitter, rows, row),
                                                   .writes = SLOTS(emitter, rows)});
}

/* The body takes what is carried, a row of each sequence, and the others. It gives what is carried
 * on, and a row of each further result. */
static void emit_row_loop(struct emitter *emitter, const struct node *node, slot_list initial,
                          const struct argument *sequences) {
    struct schedule *schedule = emitter->schedule;
    expect(emitter, sequences->kind == ARGUMENT_LIST && sequences->count &&
                        sequences->items->kind == ARGUMENT_TENSOR);
    const struct tensor_type *first = program_type(emitter->program, sequences->items->value);
    expect(emitter, first->rank);
    slot_list results = define_variables(emitter, node);
    assign(emitter, results, initial, initial.count);
    for (uint32_t i = initial.count; i < results.count; i++) {
        expect(emitter, schedule->slots.items[results.items[i]].kind == SLOT_TENSOR);
        slot_tensor(emitter, results.items[i])->is_dynamic = true;
        emit_instruction(emitter,
                         (struct instruction){
                             .writes = SLOTS(emitter, results.items[i])}); /* lives from here on */
    }
    slot_id length = slot_of_size(emitter, slot_of(emitter, sequences->items->value), first, 0);
    slot_id index = slot_new_scalar(emitter, SLOT_INT);
    emit_assignments(emitter, &index, &(slot_id){schedule_int(schedule, 0)}, 1);

    uint32_t start = next_instruction(emitter);
    uint32_t to_end = emit_jump_unless(emitter,
                                       emit_primitive(emitter, "executorch_prim::lt.Scalar",
                                                      SLOT_BOOL, SLOTS(emitter, index, length)),
                                       0);
    slot_list inputs = first_of(emitter, results, initial.count);
    for (uint32_t i = 0; i < sequences->count; i++) {
        slot_id row = emit_row_read(emitter, &sequences->items[i], index);
        VECTOR_PUSH(emitter->program->scratch, &inputs, row);
    }
    add_slots(emitter, &inputs, sequences + 1, 1);
    slot_list outputs = emit_body(emitter, node->arguments, inputs);
    expect(emitter, outputs.count == results.count &&
                        outputs.count == node->arguments->graph->outputs.count);
    for (uint32_t i = initial.count; i < results.count; i++) {
        emit_row_write(emitter, results.items[i], outputs.items[i],
                       &node->arguments->graph->outputs.items[i], index);
    }
    assign(emitter, results, outputs, initial.count);
    emit_instruction(
        emitter,
        (struct instruction){.call = {"executorch_prim::add.Scalar",
                                      SLOTS(emitter, index, schedule_int(schedule, 1), index)}});
    emit_jump(emitter, start);
    land_here(emitter, to_end);
}

/* map_impl(body, sequences, others) */
static void emit_map(struct emitter *emitter, const struct node *node) {
    expect(emitter, node->argument_count == 3);
    emit_row_loop(emitter, node, (slot_list){0}, &node->arguments[1]);
}
RULE(map, DTYPES_ANY, .translate = emit_map);

/* scan(body, initial, sequences, others) */
static void emit_scan(struct emitter *emitter, const struct node *node) {
    expect(emitter, node->argument_count == 4);
    emit_row_loop(emitter, node, slots_of(emitter, &node->arguments[1], 1), &node->arguments[2]);
}
RULE(scan, DTYPES_ANY, .translate = emit_scan);

/* invoke_subgraph(body, name, operands...) */
static void emit_invocation(struct emitter *emitter, const struct node *node) {
    expect(emitter, node->argument_count >= 2);
    slot_list outputs = emit_body(emitter, node->arguments,
                                  slots_of(emitter, node->arguments + 2, node->argument_count - 2));
    uint32_t next = 0;
    FOR_EACH_RESULT (result, node) {
        expect(emitter, next < outputs.count);
        expect_same_kind(emitter, outputs.items[next], result);
        slot_bind(emitter, result->value, outputs.items[next++]);
    }
    expect(emitter, next == outputs.count);
}
RULE(invocation, DTYPES_ANY, .translate = emit_invocation);

const struct kernel_entry portable_control_rules[] = {
    {&assertion_rule.kernel, "_assert_scalar _assert_async.msg"},
    {&cond_rule.kernel, "torch.ops.higher_order.cond"},
    {&while_loop_rule.kernel, "torch.ops.higher_order.while_loop"},
    {&map_rule.kernel, "torch.ops.higher_order.map_impl"},
    {&scan_rule.kernel, "torch.ops.higher_order.scan"},
    {&invocation_rule.kernel, "torch.ops.higher_order.invoke_subgraph"},
    {0},
};
