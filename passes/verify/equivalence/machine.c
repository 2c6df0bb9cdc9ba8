#include "passes/verify/equivalence/machine.h"

#include "passes/verify/equivalence/call.h"

struct machine *machine_create(struct comparison *comparison, const struct program *program,
                               bool is_compiled) {
    struct check *check = &comparison->check;
    struct machine *machine = NEW(check->context, struct machine);
    *machine = (struct machine){
        .comparison = comparison,
        .check = check,
        .program = program,
        .is_compiled = is_compiled,
        .numbers = numbers_create(check, program, &comparison->choices),
        .values = NEW_ARRAY(check->context, struct held, program->values.count + SPARE_VALUES),
        .scope = NEW(check->context, struct effect_scope),
    };
    return machine;
}

/* ---- Identities ---- */

static uint64_t identify_integer(struct number number) {
    return hash_pair(hash_pair(ARGUMENT_INT, number.value), number.shadow);
}

uint64_t machine_identify_sym(struct machine *machine, sym s, uint64_t otherwise) {
    struct number number;
    return numbers_evaluate(&machine->numbers, s, &number) ? identify_integer(number) : otherwise;
}

uint64_t machine_read_scalar(struct machine *machine, const struct tensor *tensor, value_id value) {
    check_require(machine->check, tensor_count(machine->check, tensor) == 1);
    const struct source *source;
    uint64_t origin = tensor_read(machine->check, tensor, (int64_t[MAX_RANK]){0}, &source);
    const struct value *recorded = program_value(machine->program, value);
    if (recorded->kind != VALUE_SYM_INT && !recorded->held_as_scalar) {
        return origin;
    }
    numbers_bind_element(&machine->numbers, recorded->scalar, origin);
    return machine_identify_sym(machine, recorded->scalar, origin);
}

static uint64_t identify_tensor(struct machine *machine, const struct tensor *tensor,
                                const struct tensor *shape) {
    if (shape && !tensor_same_sizes(tensor, shape)) {
        const struct tensor *broadcast = tensor_broadcast(machine->check, tensor, shape);
        if (!broadcast) {
            machine->check->doubt = "An operand does not broadcast to its operator's result.";
        }
        tensor = broadcast ? broadcast : tensor;
    }
    return prober_fingerprint(&machine->comparison->prober, tensor);
}

struct body_summary machine_summarize(struct machine *machine, const struct graph *body) {
    struct check *check = machine->check;
    const struct node *caller = check->node;
    struct effect_scope *outer = machine->scope;
    struct effect_scope scope = {.depth = outer->depth + 1};
    machine->scope = &scope;
    machine_start(machine, body);
    struct body_summary summary = {
        .outputs = NEW_ARRAY(check->context, uint64_t, body->outputs.count),
        .inputs = NEW_ARRAY(check->context, struct input_state, body->inputs.count),
    };
    for (uint32_t i = 0; i < body->inputs.count; i++) {
        summary.inputs[i] = machine_watch_input(machine, &body->inputs.items[i]);
    }
    machine_run(machine, body);
    check->node = caller;
    machine->scope = outer;
    for (uint32_t i = 0; i < body->outputs.count; i++) {
        summary.outputs[i] = machine_identify(machine, &body->outputs.items[i], NULL);
    }
    for (uint32_t i = 0; i < scope.effects.count; i++) {
        summary.effects = hash_pair(summary.effects, scope.effects.items[i].identity);
    }
    outer->body_had_effect |= scope.effects.count > 0;
    return summary;
}

static uint64_t identify_body(struct machine *machine, const struct graph *body) {
    struct body_summary summary = machine_summarize(machine, body);
    for (uint32_t i = 0; i < body->inputs.count; i++) {
        if (input_was_written(summary.inputs[i])) {
            check_give_up(machine->check, "The body of a loop writes an operand.");
        }
    }
    uint64_t hash = hash_pair(body->inputs.count, summary.effects);
    for (uint32_t i = 0; i < body->outputs.count; i++) {
        hash = hash_pair(hash, summary.outputs[i]);
    }
    return hash;
}

uint64_t machine_identify(struct machine *machine, const struct argument *argument,
                          const struct tensor *shape) {
    uint64_t hash = argument->kind;
    switch (argument->kind) {
    case ARGUMENT_TENSOR:
        return identify_tensor(machine, machine_tensor(machine, argument->value), shape);
    case ARGUMENT_INT:
        return identify_integer((struct number){argument->integer, argument->integer});
    case ARGUMENT_FLOAT:
        return identify_real(argument_to_double(argument));
    case ARGUMENT_GRAPH:
        return identify_body(machine, argument->graph);
    case ARGUMENT_LIST:
    case ARGUMENT_COMPLEX:
        for (uint32_t i = 0; i < argument->count; i++) {
            context_poll(machine->check->context);
            hash = hash_pair(hash, machine_identify(machine, &argument->items[i], shape));
        }
        return hash;
    default:
        return argument_is_value(argument) ? machine->values[argument->value].identity
                                           : hash_pair(hash, argument_hash(argument));
    }
}

/* ---- Values ---- */

struct tensor *machine_tensor(struct machine *machine, value_id value) {
    check_require(machine->check, machine->values[value].tensor != NULL);
    return machine->values[value].tensor;
}

struct argument machine_hold(struct machine *machine, uint32_t spare, struct tensor *tensor) {
    value_id value = machine->program->values.count + spare;
    machine->values[value].tensor = tensor;
    return argument_tensor(value);
}

struct tensor *machine_recorded_layout(struct machine *machine, value_id value) {
    const struct tensor_type *type = program_type(machine->program, value);
    struct tensor *layout =
        tensor_view(machine->check, &(struct tensor){.coding.dtype = type->dtype}, type->rank);
    bool has_strides = type->layout == LAYOUT_STRIDED;
    for (uint32_t i = 0; i < type->rank; i++) {
        struct number stride = {0};
        has_strides &= numbers_evaluate(&machine->numbers, type->strides[i], &stride);
        layout->dimensions[i] =
            (struct dimension){numbers_value(&machine->numbers, type->sizes[i]), stride.value};
    }
    if (!has_strides) {
        tensor_pack(machine->check, layout, NULL);
    }
    tensor_end(machine->check, layout);
    return layout;
}

int64_t machine_recorded_offset(struct machine *machine, value_id value) {
    sym recorded = program_type(machine->program, value)->offset;
    struct number offset;
    return numbers_evaluate(&machine->numbers, recorded, &offset) ? offset.value : 0;
}

/* The passes go by the recorded type where we may know better, and neither is then surely right. */
static void compare_strides(struct machine *machine, const struct tensor *tensor,
                            const struct tensor_type *type) {
    for (uint32_t i = 0; i < tensor->rank && type->layout == LAYOUT_STRIDED; i++) {
        struct number stride;
        if (tensor->dimensions[i].size > 1 &&
            numbers_evaluate(&machine->numbers, type->strides[i], &stride) &&
            stride.value != tensor->dimensions[i].stride && tensor_count(machine->check, tensor)) {
            machine->check->doubt = DOUBT_OF_STRIDES;
        }
    }
}

void machine_define(struct machine *machine, value_id value, struct held held) {
    const struct value *recorded = program_value(machine->program, value);
    check_require(machine->check, (recorded->kind == VALUE_TENSOR) == (held.tensor != NULL));
    if (held.tensor) {
        const struct tensor *tensor = held.tensor;
        tensor_end(machine->check, tensor);
        bool fits =
            tensor->rank == recorded->type->rank && tensor->coding.dtype == recorded->type->dtype;
        for (uint32_t i = 0; fits && i < tensor->rank; i++) {
            sym size = recorded->type->sizes[i];
            numbers_bind_value(&machine->numbers, size, tensor->dimensions[i].size);
            fits = numbers_value(&machine->numbers, size) == tensor->dimensions[i].size;
        }
        if (!fits) {
            check_give_up(machine->check, "A result does not have its recorded dtype and sizes.");
        }
        if (!machine->is_compiled) {
            compare_strides(machine, tensor, recorded->type);
        }
        if (recorded->held_as_scalar) {
            held.identity = machine_read_scalar(machine, tensor, value);
        }
    }
    machine->values[value] = held;
}

/* ---- Running ---- */

static struct held start_input(struct machine *machine, value_id value, uint64_t identity) {
    const struct value *recorded = program_value(machine->program, value);
    if (recorded->kind == VALUE_SYM_INT) {
        numbers_bind_size(&machine->numbers, recorded->scalar, identity);
        return (struct held){.identity = machine_identify_sym(machine, recorded->scalar, identity)};
    }
    if (recorded->kind != VALUE_TENSOR) {
        return (struct held){.identity = identity};
    }
    struct tensor *layout = machine_recorded_layout(machine, value);
    layout->offset = machine_recorded_offset(machine, value);
    struct source source = source_create(identity, layout->coding.dtype, NULL);
    return (struct held){.tensor = tensor_allocate(machine->check, layout, source)};
}

void machine_start(struct machine *machine, const struct graph *graph) {
    uint64_t identity = hash_pair(machine->scope->depth, 0);
    FOR_EACH_LEAF (input, graph->inputs.items, graph->inputs.count) {
        check_spend(machine->check);
        identity = hash_pair(identity, 1);
        machine_define(machine, input->value, start_input(machine, input->value, identity));
    }
}

struct input_state machine_watch_input(struct machine *machine, const struct argument *input) {
    if (input->kind != ARGUMENT_TENSOR) {
        return (struct input_state){0};
    }
    const struct tensor *tensor = machine_tensor(machine, input->value);
    return (struct input_state){tensor_alias(machine->check, tensor), tensor->storage->contents};
}

void machine_run(struct machine *machine, const struct graph *graph) {
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        machine->check->node = node;
        check_spend(machine->check);
        if (!node->op) {
            check_give_up(machine->check, "An operator has no schema.");
        }
        struct element_call call = {.machine = machine, .check = machine->check};
        FOR_EACH_RESULT (result, node) {
            call_add_slot(&call, (struct slot){.value = result->value});
        }
        call_dispatch(&call, node);
    }
    machine->check->node = NULL;
}
