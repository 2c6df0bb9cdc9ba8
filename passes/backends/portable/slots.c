#include "passes/backends/portable/emitter.h"
#include "proto/pte/file.h"

/* The runtime counts a tensor's bytes in a `size_t`, and a 32-bit device cannot load it anyway. */
#define MAX_TENSOR_BYTES (UINT64_C(1) << 46)

static slot_id add_tensor(struct emitter *emitter, const struct tensor_type *type) {
    const struct program *program = emitter->program;
    if (type->rank > MAX_RUNTIME_RANK || type->layout != LAYOUT_STRIDED ||
        pte_scalar_type(type->dtype) < 0) {
        node_fail(
            program, emitter->node, ERROR_NOT_LOWERABLE,
            "The runtime has only dense tensors of up to %d dimensions, and no 8-bit floats. Convert the tensor before the export.",
            MAX_RUNTIME_RANK);
    }
    struct tensor_slot *tensor = NEW(program->context, struct tensor_slot);
    *tensor = (struct tensor_slot){type->dtype,
                                   type->rank,
                                   NEW_ARRAY(program->context, int32_t, type->rank),
                                   .is_dynamic = !type_is_static(type),
                                   .bytes = (uint64_t)dtype_width(type->dtype),
                                   .node = emitter->node};
    for (uint32_t d = 0; d < type->rank; d++) {
        tensor->sizes[d] = size_bound(program, emitter->node, type->sizes[d]);
        if (__builtin_mul_overflow(tensor->bytes, tensor->sizes[d], &tensor->bytes) ||
            tensor->bytes > MAX_TENSOR_BYTES) {
            node_fail(
                program, emitter->node, ERROR_NOT_LOWERABLE,
                "At its largest sizes, a tensor takes more than 64 TB. Give the dynamic sizes lower maxima.");
        }
    }
    return schedule_add_slot(emitter->schedule, (struct slot){SLOT_TENSOR, .tensor = tensor});
}

slot_id slot_new_tensor(struct emitter *emitter, const struct tensor_type *type) {
    slot_id slot = add_tensor(emitter, type);
    schedule_add_buffer(emitter->schedule, slot_tensor(emitter, slot));
    return slot;
}

slot_id slot_of_constant(struct emitter *emitter, const struct constant *constant) {
    slot_id slot = add_tensor(emitter, constant->layout);
    slot_tensor(emitter, slot)->contents =
        &store_add(emitter->lowering->shared->store, constant)->payload;
    return slot;
}

slot_id slot_new_scalar(struct emitter *emitter, enum slot_kind kind) {
    return schedule_add_slot(emitter->schedule, (struct slot){kind, .is_computed = true});
}

slot_id slot_new_list(struct emitter *emitter, enum slot_kind kind, const slot_id *items,
                      uint32_t count) {
    return schedule_add_slot(
        emitter->schedule,
        (struct slot){kind, .count = count, .slots = slot_list_of(emitter, items, count).items});
}

void slot_bind(struct emitter *emitter, value_id value, slot_id slot) {
    *SIDE_ARRAY_AT(emitter->program->scratch, &emitter->slots, value) = slot + 1;
    if (emitter->schedule->slots.items[slot].kind == SLOT_TENSOR &&
        !slot_tensor(emitter, slot)->name.size) {
        slot_tensor(emitter, slot)->name = program_value(emitter->program, value)->name;
    }
}

slot_id slot_define(struct emitter *emitter, value_id value) {
    static const enum slot_kind scalars[] = {[VALUE_SYM_INT] = SLOT_INT,
                                             [VALUE_SYM_FLOAT] = SLOT_DOUBLE,
                                             [VALUE_SYM_BOOL] = SLOT_BOOL,
                                             [VALUE_CUSTOM_OBJECT] = SLOT_NONE};
    const struct value *defined = program_value(emitter->program, value);
    slot_id slot = defined->kind == VALUE_TENSOR ? slot_new_tensor(emitter, defined->type)
                                                 : slot_new_scalar(emitter, scalars[defined->kind]);
    slot_bind(emitter, value, slot);
    return slot;
}

slot_id slot_of(struct emitter *emitter, value_id value) {
    if (!*SIDE_ARRAY_AT(emitter->program->scratch, &emitter->slots, value)) {
        const struct constant *constant = program_value(emitter->program, value)->constant;
        if (!constant) {
            node_fail(
                emitter->program, emitter->node, ERROR_NOT_LOWERABLE,
                "The runtime cannot hold `%.*s`, which is a token or a custom object. Export the program without it.",
                SPAN_ARGS(program_value(emitter->program, value)->name));
        }
        slot_bind(emitter, value, slot_of_constant(emitter, constant));
    }
    return emitter->slots.items[value] - 1;
}

slot_id slot_of_argument(struct emitter *emitter, const struct argument *argument) {
    struct schedule *schedule = emitter->schedule;
    switch (argument->kind) {
    case ARGUMENT_NONE:
    case ARGUMENT_MEMORY_FORMAT: /* everything is contiguous, and on the one device */
    case ARGUMENT_LAYOUT:
    case ARGUMENT_DEVICE:
        return schedule_none(schedule);
    case ARGUMENT_INT:
        return schedule_int(schedule, argument->integer);
    case ARGUMENT_BOOL:
        return schedule_bool(schedule, argument->integer);
    case ARGUMENT_DTYPE:
        return schedule_int(schedule, pte_scalar_type((enum dtype)argument->integer));
    case ARGUMENT_FLOAT:
        return schedule_add_slot(schedule, (struct slot){SLOT_DOUBLE, .real = argument->real});
    case ARGUMENT_STRING:
        return schedule_add_slot(
            schedule, (struct slot){SLOT_STRING, .count = argument->count, .text = argument->text});
    default:
        if (!argument_is_value(argument)) {
            node_fail(
                emitter->program, emitter->node, ERROR_NOT_LOWERABLE,
                "The runtime has no value of this kind. Pass tensors, numbers, strings, or flat lists of tensors or numbers.");
        }
        return slot_of(emitter, argument->value);
    }
}

slot_id slot_of_size(struct emitter *emitter, slot_id tensor, const struct tensor_type *type,
                     uint32_t dim) {
    if (sym_is_constant(type->sizes[dim])) {
        return schedule_int(emitter->schedule, type->sizes[dim]);
    }
    return emit_primitive(emitter, "aten::sym_size.int", SLOT_INT,
                          SLOTS(emitter, tensor, schedule_int(emitter->schedule, dim)));
}
