/* Calls of kernels. The runtime aborts on an argument of the wrong kind, so each is converted to
 * what the kernel's schema says. */
#include "passes/backends/portable/rules.h"

slot_list slot_list_of(struct emitter *emitter, const slot_id *slots, uint32_t count) {
    return (slot_list){COPY_ARRAY(emitter->program->context, slot_id, slots, count), count, count};
}

struct instruction *emit_instruction(struct emitter *emitter, struct instruction instruction) {
    struct schedule *schedule = emitter->schedule;
    instruction.node = emitter->node;
    VECTOR_PUSH(schedule->context, &schedule->instructions, instruction);
    return &schedule->instructions.items[schedule->instructions.count - 1];
}

slot_id emit_primitive(struct emitter *emitter, const char *kernel, enum slot_kind result,
                       slot_list operands) {
    slot_id slot = slot_new_scalar(emitter, result);
    VECTOR_PUSH(emitter->program->context, &operands, slot);
    emit_instruction(emitter, (struct instruction){.call = {kernel, operands}});
    return slot;
}

struct call call_of_copy(struct emitter *emitter, slot_id from, slot_id to) {
    return (struct call){"aten::clone.out",
                         SLOTS(emitter, from, schedule_none(emitter->schedule), to, to)};
}

struct instruction *emit_copy(struct emitter *emitter, slot_id from, slot_id to,
                              enum byte_sharing sharing) {
    return emit_instruction(emitter, (struct instruction){.call = call_of_copy(emitter, from, to),
                                                          .reads = SLOTS(emitter, from),
                                                          .writes = SLOTS(emitter, to),
                                                          .sharing = sharing});
}

struct call call_of_resize(struct emitter *emitter, slot_id tensor, const slot_id *sizes) {
    slot_id list = slot_new_list(emitter, SLOT_INT_LIST, sizes, slot_tensor(emitter, tensor)->rank);
    return (struct call){"aten::empty.out",
                         SLOTS(emitter, list, schedule_none(emitter->schedule), tensor, tensor)};
}

/* ---- Arguments ---- */

/* A number where a tensor goes becomes one with no dimension, in the dtype that the call's operands
 * have in common. */
static slot_id number_as_tensor(struct emitter *emitter, const struct node *node,
                                const struct argument *number) {
    struct promoter promoter = {0};
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (node->op->schema.parameters[i].type == TYPE_TENSOR) {
            promoter_add(&promoter, emitter->program, &node->arguments[i]);
        }
    }
    enum dtype dtype = promoter_result(&promoter);
    if (!argument_is_value(number)) {
        return slot_of_constant(emitter,
                                constant_of_number(emitter->program, number, dtype_to_real(dtype)));
    }
    slot_id tensor =
        slot_new_tensor(emitter, &(struct tensor_type){dtype, .layout = LAYOUT_STRIDED});
    emit_instruction(emitter,
                     (struct instruction){
                         .call = {"aten::scalar_tensor.out",
                                  SLOTS(emitter, slot_of(emitter, number->value), tensor, tensor)},
                         .writes = SLOTS(emitter, tensor)});
    return tensor;
}

static slot_id convert_item(struct emitter *emitter, const struct node *node, enum base_type type,
                            const struct argument *item) {
    bool is_whole = item->kind == ARGUMENT_INT || item->kind == ARGUMENT_BOOL;
    if (type == TYPE_TENSOR && item->kind != ARGUMENT_TENSOR && item->kind != ARGUMENT_NONE) {
        return number_as_tensor(emitter, node, item);
    }
    if (type == TYPE_FLOAT && item->kind == ARGUMENT_SYM_INT) {
        return emit_primitive(emitter, "executorch_prim::sym_float.Scalar", SLOT_DOUBLE,
                              SLOTS(emitter, slot_of(emitter, item->value)));
    }
    struct argument converted = !is_whole            ? *item
                                : type == TYPE_FLOAT ? argument_float((double)item->integer)
                                : type == TYPE_INT   ? argument_int(item->integer)
                                : type == TYPE_BOOL  ? argument_bool(item->integer)
                                                     : *item;
    return slot_of_argument(emitter, &converted);
}

static slot_id convert_literals(struct emitter *emitter, enum base_type type,
                                const struct argument *items, uint32_t count) {
    double *reals = NEW_ARRAY(emitter->program->context, double, count);
    bool *truths = NEW_ARRAY(emitter->program->context, bool, count);
    for (uint32_t i = 0; i < count; i++) {
        if (argument_is_value(&items[i]) || (type != TYPE_FLOAT && type != TYPE_BOOL)) {
            node_fail(
                emitter->program, emitter->node, ERROR_NOT_LOWERABLE,
                "The runtime has lists of tensors, of integers, and of constant floats or booleans, and no others. Pass one of those.");
        }
        reals[i] = argument_to_double(&items[i]);
        truths[i] = reals[i] != 0;
    }
    return schedule_add_slot(emitter->schedule,
                             type == TYPE_FLOAT
                                 ? (struct slot){SLOT_DOUBLE_LIST, .count = count, .reals = reals}
                                 : (struct slot){SLOT_BOOL_LIST, .count = count, .truths = truths});
}

/* Adds the tensors among it to `reads`. One number stands for a list of one. */
static slot_id convert_argument(struct emitter *emitter, const struct node *node,
                                const struct parameter *parameter, const struct argument *argument,
                                slot_list *reads) {
    bool is_list = parameter->is_list && argument->kind != ARGUMENT_NONE;
    bool has_items = is_list && argument->kind == ARGUMENT_LIST;
    const struct argument *items = has_items ? argument->items : argument;
    uint32_t count = has_items ? argument->count : 1;
    if (is_list && parameter->type != TYPE_TENSOR && parameter->type != TYPE_INT) {
        return convert_literals(emitter, parameter->type, items, count);
    }
    slot_id *slots = NEW_ARRAY(emitter->program->scratch, slot_id, count);
    for (uint32_t i = 0; i < count; i++) {
        slots[i] = is_list && items[i].kind == ARGUMENT_NONE
                       ? NO_SLOT
                       : convert_item(emitter, node, parameter->type, &items[i]);
        if (slots[i] != NO_SLOT && emitter->schedule->slots.items[slots[i]].kind == SLOT_TENSOR) {
            VECTOR_PUSH(emitter->program->context, reads, slots[i]);
        }
    }
    enum slot_kind kind = parameter->type == TYPE_INT ? SLOT_INT_LIST
                          : parameter->items_optional ? SLOT_OPTIONAL_TENSOR_LIST
                                                      : SLOT_TENSOR_LIST;
    return is_list ? slot_new_list(emitter, kind, slots, count) : slots[0];
}

/* ---- Calls ---- */

static slot_id define_result(struct emitter *emitter, const struct argument *result,
                             slot_list *writes) {
    uint32_t first = writes->count;
    FOR_EACH_LEAF (leaf, result, 1) {
        slot_id slot = slot_define(emitter, leaf->value);
        VECTOR_PUSH(emitter->program->context, writes, slot);
    }
    if (result->kind == ARGUMENT_LIST) {
        return slot_new_list(emitter, SLOT_TENSOR_LIST, writes->items + first,
                             writes->count - first);
    }
    if (result->kind != ARGUMENT_TENSOR) {
        node_fail(emitter->program, emitter->node, ERROR_NOT_LOWERABLE,
                  "A kernel's results must be tensors. Change the operator to return those.");
    }
    return writes->items[first];
}

static bool may_take_place(const struct program *program, const struct argument *result,
                           const struct argument *operand) {
    return result->kind == ARGUMENT_TENSOR && operand->kind == ARGUMENT_TENSOR &&
           program_type(program, result->value)->dtype ==
               program_type(program, operand->value)->dtype &&
           tensor_type_same_sizes(program_type(program, result->value),
                                  program_type(program, operand->value));
}

struct instruction *emit_kernel(struct emitter *emitter, const struct signature *signature,
                                const struct node *node, uint32_t in_place) {
    struct context *context = emitter->program->context;
    const struct schema *schema = &signature->schema;
    struct instruction instruction = {.call.kernel = signature->kernel};
    slot_list *arguments = &instruction.call.arguments;
    slot_list updated = {0};
    uint32_t outs = 0;
    VECTOR_RESERVE(context, arguments, schema->parameter_count + 1);
    for (uint32_t i = 0; i < schema->parameter_count; i++) {
        const struct parameter *parameter = &schema->parameters[i];
        const struct argument *argument = node_argument(node, schema->parameter_names[i]);
        uint32_t first_read = instruction.reads.count;
        slot_id slot;
        if (!argument && parameter->written && outs < node->result_count) {
            slot = define_result(emitter, &node->results[outs++], &instruction.writes);
        } else {
            argument = argument ? argument : &parameter->default_value;
            slot = convert_argument(emitter, node, parameter, argument, &instruction.reads);
            if (i < 32 && in_place >> i & 1 &&
                may_take_place(emitter->program, node->results, argument)) {
                instruction.overwritable |= 1U << first_read;
            }
        }
        for (uint32_t j = first_read; parameter->written && j < instruction.reads.count; j++) {
            VECTOR_PUSH(context, &updated, instruction.reads.items[j]);
        }
        VECTOR_PUSH(context, arguments, slot);
    }
    /* One more slot receives what the kernel returns: its one `out`, or all of them. */
    slot_id returned = outs == 1
                           ? arguments->items[arguments->count - 1]
                           : slot_new_list(emitter, SLOT_TENSOR_LIST, instruction.writes.items,
                                           instruction.writes.count);
    VECTOR_PUSH(context, arguments, returned);
    for (uint32_t i = 0; i < updated.count; i++) {
        VECTOR_PUSH(context, &instruction.writes, updated.items[i]);
    }
    instruction.sharing = instruction.overwritable ? SHARE_OVERWRITE : SHARE_NOTHING;
    instruction.if_shared = instruction.overwritable ? instruction.call : (struct call){0};
    return emit_instruction(emitter, instruction);
}

struct instruction *emit_own_kernel(struct emitter *emitter, const struct node *node) {
    return emit_kernel(emitter, kernel_table_find(emitter->lowering->kernels, node->op), node,
                       rule_of(node->op)->in_place);
}
