#include "passes/verify/equivalence/call.h"

void call_add_slot(struct element_call *call, struct slot slot) {
    VECTOR_PUSH(call->check->context, &call->slots, slot);
}

void call_dispatch(struct element_call *call, const struct node *node) {
    struct machine *machine = call->machine;
    call->node = node;
    if (op_has(node->op, OP_IS_VMAP)) {
        check_give_up(call->check, "Batching a torch.vmap region changes what each node computes.");
    }
    dispatch_boxed(machine->comparison->registry, KEY_ELEMENT, call, machine->program, node);
    check_require(call->check, call->given == call->slots.count);
}

struct tensor *call_shape(struct element_call *call, struct sym_list sizes) {
    struct tensor *shape = tensor_view(call->check, &(struct tensor){0}, sizes.count);
    for (uint32_t i = 0; i < sizes.count; i++) {
        shape->dimensions[i].size = call_number(call, sizes.items[i]);
    }
    return shape;
}

struct slot *call_slot(struct element_call *call) {
    check_require(call->check, call->given < call->slots.count);
    return &call->slots.items[call->given];
}

/* Only the recorded type knows which strides an operator gives its result. */
struct tensor *call_result(struct element_call *call) {
    struct slot *slot = call_slot(call);
    if (!slot->tensor) {
        const struct program *program = call->machine->program;
        check_require(call->check, program_value(program, slot->value)->kind == VALUE_TENSOR);
        struct tensor *layout = machine_recorded_layout(call->machine, slot->value);
        if (op_has(call->node->op, OP_IS_VIEW_COPY) || !tensor_is_spread(layout)) {
            tensor_pack(call->check, layout, NULL);
        }
        if (op_may_offset_results(call->node->op)) {
            layout->offset = machine_recorded_offset(call->machine, slot->value);
        }
        slot->tensor = tensor_allocate(call->check, layout, source_of_undefined);
    }
    return slot->tensor;
}

static void fill_slot(struct element_call *call, struct held held) {
    value_id value = call_slot(call)->value;
    if (value) {
        machine_define(call->machine, value, held);
    }
    call->given++;
}

void call_give_result(struct element_call *call) {
    fill_slot(call, (struct held){.tensor = call_result(call)});
}

void call_give_scalar(struct element_call *call, uint64_t identity) {
    fill_slot(call, (struct held){.identity = identity});
}

void call_give_copy(struct element_call *call, const struct tensor *tensor) {
    check_require(call->check, tensor_same_sizes(call_result(call), tensor));
    call_give_broadcast(call, tensor);
}

void call_give_broadcast(struct element_call *call, const struct tensor *tensor) {
    tensor_assign(call->check, call_result(call), tensor);
    call_give_result(call);
}

void call_give(struct element_call *call, struct tensor *tensor) {
    const struct node *node = call->node;
    if (call_slot(call)->is_destination) {
        call_give_copy(call, tensor);
        return;
    }
    if (op_has(node->op, OP_IS_VIEW_COPY)) {
        tensor = tensor_copy(call->check, tensor);
    } else if (op_has(node->op, OP_REBINDS)) {
        struct tensor *self = call_tensor(call, unbox_tensor(call->machine->program, node, 0));
        *self = *tensor;
        tensor = self;
    }
    fill_slot(call, (struct held){.tensor = tensor});
}

void call_resize(struct element_call *call, struct tensor *tensor, const struct tensor *layout) {
    struct check *check = call->check;
    tensor->rank = layout->rank;
    tensor->dimensions = layout->dimensions;
    struct storage *storage = tensor->storage;
    int64_t old_size = storage->size;
    int64_t end = tensor_end(check, tensor);
    if (end <= old_size) {
        return;
    }
    /* The new bytes are undefined. We expect zeros, and cannot object to anything else. */
    struct source padding = source_of_zeros;
    padding.is_undefined = true;
    storage->size = end;
    struct tensor added = {
        storage, old_size, {.dtype = DTYPE_UINT8}, 1, (struct dimension[]){{end - old_size, 1}}};
    tensor_assign(check, &added, tensor_create(check, &added, DTYPE_UINT8, padding));
}
