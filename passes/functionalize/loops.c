/* What a `while_loop` or a `scan` writes becomes one more carried value.
 *
 * A fixed operand that is written simply moves among the carried ones. A carried operand is the
 * caller's tensor only in the first iteration, and a result of the body after that. So the loop
 * carries what the first iteration left in it, with a flag that tells that iteration. */
#include "passes/functionalize/control_flow.h"

/* The carried values that are added. */
struct carries {
    argument_list operands;
    argument_list inputs[MOST_BODIES];
    argument_list outputs;
    argument_list results;
};

static struct functionalizer *loop_body(const struct body_call *call) {
    return call->bodies[call->body_count - 1];
}

static void add_carry(struct body_call *call, struct carries *carries, value_id operand,
                      value_id output, struct argument result) {
    struct context *scratch = call->f->program->scratch;
    struct argument ends[] = {argument_tensor(operand), argument_tensor(output)};
    ends[0].need = ends[1].need = NEED_CONTIGUOUS; /* the strides of iterations must agree */
    VECTOR_PUSH(scratch, &carries->operands, ends[0]);
    VECTOR_PUSH(scratch, &carries->outputs, ends[1]);
    VECTOR_PUSH(scratch, &carries->results, result);
}

/* Gives every body one more input, and returns that of the last. */
static value_id add_inputs(struct body_call *call, struct carries *carries,
                           const struct tensor_type *type) {
    struct program *program = call->f->program;
    value_id input = NO_VALUE;
    for (uint32_t i = 0; i < call->body_count; i++) {
        input = builder_new_tensor(&call->f->builder,
                                   layout_in_format(program, type, MEMORY_CONTIGUOUS));
        VECTOR_PUSH(program->scratch, &carries->inputs[i], argument_tensor(input));
    }
    return input;
}

static void carry_fixed(struct body_call *call, struct carries *carries, uint32_t index) {
    struct program *program = call->f->program;
    for (uint32_t i = 0; i < call->body_count; i++) {
        struct argument input = call->bodies[i]->graph->inputs.items[index];
        if (input.kind == ARGUMENT_TENSOR) {
            struct value *value = program_value(program, input.value);
            value->type = layout_in_format(program, value->type, MEMORY_CONTIGUOUS);
        }
        VECTOR_PUSH(program->scratch, &carries->inputs[i], input);
    }
    value_id operand = call->operands[index].value;
    add_carry(call, carries, operand, loop_body(call)->graph->inputs.items[index].value,
              body_call_result_for(call, operand));
}

/* True before the loop and in its first iteration. */
struct first_flag {
    value_id operand;
    value_id input;
};

static struct first_flag carry_flag(struct body_call *call, struct carries *carries,
                                    const struct tensor_type *like) {
    struct builder *builder = &call->f->builder;
    struct tensor_type scalar = {
        .dtype = DTYPE_BOOL, .layout = LAYOUT_STRIDED, .device = like->device};
    const struct tensor_type *type = layout_contiguous(call->f->program, &scalar, NULL, 0);
    value_id before = emit_full(builder, type, argument_bool(true));
    value_id after = emit_full(&loop_body(call)->builder, type, argument_bool(false));
    add_carry(call, carries, before, after, argument_tensor(builder_new_tensor(builder, type)));
    return (struct first_flag){before, add_inputs(call, carries, type)};
}

static value_id emit_choice(struct builder *builder, value_id condition, value_id yes,
                            value_id no) {
    struct program *program = builder->program;
    const struct op *where =
        registry_find(program->context, builder->registry, SPAN("torch.ops.aten.where.self"));
    struct node *choice = builder_node(
        builder, where,
        ARGUMENTS(argument_tensor(condition), argument_tensor(yes), argument_tensor(no)));
    value_id chosen = builder_new_tensor(
        builder, layout_in_format(program, program_type(program, no), MEMORY_CONTIGUOUS));
    *builder_results(builder, choice, 1) = argument_tensor(chosen);
    builder_append(builder, choice);
    return chosen;
}

static void carry_first_write(struct body_call *call, struct carries *carries, uint32_t index,
                              struct first_flag flag) {
    struct functionalizer *f = call->f;
    struct functionalizer *body = loop_body(call);
    value_id operand = call->operands[index].value;
    value_id input = body->graph->inputs.items[index].value;
    value_id kept = add_inputs(call, carries, program_type(f->program, input));
    value_id next = emit_choice(&body->builder, flag.input, functionalizer_read(body, input), kept);
    /* PyTorch takes no tensor twice among the carried ones, and a plain clone would be removed. */
    value_id contents = functionalizer_read(f, operand);
    value_id copy = emit_choice(&f->builder, flag.operand, contents, contents);
    add_carry(call, carries, copy, next, body_call_result_for(call, operand));
}

/* `list` with `added` after its first `at` items, and without the later ones that `dropped` marks.
 */
static argument_list spliced(struct context *context, argument_list list, uint32_t at,
                             argument_list added, const bool *dropped) {
    argument_list result = {0};
    for (uint32_t i = 0; i < at + added.count; i++) {
        VECTOR_PUSH(context, &result, i < at ? list.items[i] : added.items[i - at]);
    }
    for (uint32_t i = at; i < list.count; i++) {
        if (!dropped || !dropped[i]) {
            VECTOR_PUSH(context, &result, list.items[i]);
        }
    }
    return result;
}

static void splice_operands(struct body_call *call, enum operand_role role, uint32_t at,
                            argument_list added, const bool *dropped) {
    struct argument *list = &call->node->arguments[call->convention->lists[role]];
    argument_list items =
        spliced(call->f->program->context,
                (argument_list){.items = list->items, .count = list->count}, at, added, dropped);
    for (uint32_t i = 0; added.count && i < items.count; i++) {
        if (!argument_is_value(&items.items[i])) {
            refuse_operator(
                call->f,
                "it carries a plain number, and the format has no list of those with the tensor that its body writes. Carry the number in a tensor.");
        }
    }
    list->list = added.count ? LIST_TENSORS : list->list;
    list->items = items.items;
    list->count = items.count;
}

void loop_carry_written(struct body_call *call, const bool *written) {
    struct program *program = call->f->program;
    uint32_t carried = call->counts[ROLE_CARRIED];
    uint32_t first_fixed = carried + call->counts[ROLE_MAPPED];
    struct carries carries = {0};
    bool *moved = NEW_ARRAY(program->scratch, bool, call->operand_count);
    struct first_flag flag = {0};
    for (uint32_t i = 0; i < call->operand_count; i++) {
        if (written[i] && i < carried) {
            const struct tensor_type *type = program_type(program, call->operands[i].value);
            flag = flag.input ? flag : carry_flag(call, &carries, type);
            carry_first_write(call, &carries, i, flag);
        } else if (written[i] && i >= first_fixed) {
            carry_fixed(call, &carries, i);
            moved[i] = true;
        }
    }
    for (uint32_t i = 0; i < call->body_count; i++) {
        argument_list *inputs = &call->bodies[i]->graph->inputs;
        *inputs = spliced(program->context, *inputs, carried, carries.inputs[i], moved);
    }
    argument_list *outputs = &loop_body(call)->graph->outputs;
    *outputs = spliced(program->context, *outputs, carried, carries.outputs, NULL);
    call->results = spliced(program->context, call->results, carried, carries.results, NULL);
    splice_operands(call, ROLE_CARRIED, carried, carries.operands, NULL);
    splice_operands(call, ROLE_FIXED, 0, (argument_list){0}, moved + first_fixed);
}
