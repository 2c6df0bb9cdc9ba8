/* Operators that write and have no functional variant, but that ATen defines by other operators. */
#include "passes/verify/equivalence/call.h"

/* The parameters that instance norm shares with batch norm. */
enum {
    INPUT,
    WEIGHT,
    BIAS,
    MEAN,
    VARIANCE,
    NORM_PARAMETER_COUNT = 8
};

static struct slot slot_for(struct tensor *destination, uint32_t skipped) {
    return (struct slot){.is_destination = true, .tensor = destination, .skipped = skipped};
}

/* Parameters after the first `count` take their defaults. */
static void apply(struct element_call *inner, enum op_id id, const struct argument *arguments,
                  uint32_t count) {
    const struct op *op = inner->machine->comparison->registry->named[id];
    struct node node = {.arguments = (struct argument *)arguments,
                        .argument_names = op->schema.parameter_names,
                        .argument_count = count};
    inner->node = call_rename(inner, &node, op);
    call_compute(inner);
}

/* `destination = op(operand, [number])`, which no autocast region affects. */
static void apply_with_list(struct element_call *call, enum op_id id, struct tensor *operand,
                            int64_t number, struct tensor *destination) {
    struct element_call inner = {call->machine, call->check, .skips_autocast = true};
    struct argument arguments[] = {machine_hold(call->machine, 0, operand),
                                   argument_new_list(call->check->context, LIST_INTS, 1)};
    arguments[1].items[0] = argument_int(number);
    call_add_slot(&inner, slot_for(destination, 0));
    apply(&inner, id, arguments, 2);
}

/* Batch norm with each channel of each instance as a channel, and its statistics averaged. */
static void instance_norm(struct element_call *call, value_id input) {
    struct check *check = call->check;
    const struct node *node = call->node;
    if (!node_writes(node)) {
        call_compute(call);
        return;
    }
    struct tensor *channels = tensor_copy(check, call_tensor(call, input));
    check_require(check, channels->rank >= 2);
    struct tensor *instances = tensor_alias(check, channels);
    instances->rank = 2;
    int64_t count = instances->dimensions[0].size;
    channels->dimensions[0].size = 1;
    channels->dimensions[1].size = tensor_count(check, instances);

    struct argument arguments[NORM_PARAMETER_COUNT];
    memcpy(arguments, node->arguments, sizeof arguments);
    struct tensor *repeated[VARIANCE + 1] = {channels};
    struct tensor line = {.rank = 1, .dimensions = &channels->dimensions[1]};
    for (uint32_t i = WEIGHT; i <= VARIANCE; i++) {
        check_require(check, i < MEAN || arguments[i].kind == ARGUMENT_TENSOR);
        if (arguments[i].kind == ARGUMENT_TENSOR) {
            struct tensor *once = call_tensor(call, arguments[i].value);
            repeated[i] = tensor_create(check, &line, once->coding.dtype, source_of_undefined);
            apply_with_list(call, OP_REPEAT, once, count, repeated[i]);
            arguments[i] = machine_hold(call->machine, i, repeated[i]);
        }
    }
    arguments[INPUT] = machine_hold(call->machine, INPUT, channels);
    struct element_call norm = {call->machine, .check = check};
    call_add_slot(&norm, slot_for(channels, 0));
    call_add_slot(&norm, slot_for(repeated[MEAN], 2));
    call_add_slot(&norm, slot_for(repeated[VARIANCE], 2));
    apply(&norm, OP_BATCH_NORM_FUNCTIONAL, arguments, NORM_PARAMETER_COUNT);

    for (uint32_t i = MEAN; i <= VARIANCE; i++) {
        apply_with_list(call, OP_MEAN, tensor_reshape(check, repeated[i], instances), 0,
                        call_tensor(call, node->arguments[i].value));
    }
    call_give_copy(call, tensor_reshape(check, channels, call_tensor(call, input)));
}
KERNEL(element_call, instance_norm, TENSOR);

const struct kernel_entry element_composite_kernels[] = {
    {&instance_norm_kernel, "instance_norm"},
    {0},
};
