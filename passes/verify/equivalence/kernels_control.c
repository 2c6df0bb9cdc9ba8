/* Scalars, assertions, and operators that run a graph or another operator. */
#include "passes/verify/equivalence/call.h"

/* ---- Scalars ---- */

static void item(struct element_call *call, value_id self) {
    value_id result = call_slot(call)->value;
    call_give_scalar(call, machine_read_scalar(call->machine, call_tensor(call, self), result));
}
KERNEL(element_call, item, TENSOR);

/* Everything else trusts the sym that is recorded for an integer, so hold it against the node. */
static void give_integer(struct element_call *call, int64_t computed) {
    const struct value *recorded_value =
        program_value(call->machine->program, call_slot(call)->value);
    numbers_bind_value(&call->machine->numbers, recorded_value->scalar, computed);
    struct number recorded;
    if (recorded_value->kind != VALUE_SYM_INT ||
        !numbers_evaluate(&call->machine->numbers, recorded_value->scalar, &recorded)) {
        call_compute(call);
    } else if (recorded.value == computed) {
        call_give_scalar(call, machine_identify_sym(call->machine, recorded_value->scalar, 0));
    } else {
        check_give_up(call->check, "A size does not have its recorded value.");
    }
}

static void size(struct element_call *call, value_id self, int64_t dim) {
    const struct tensor *tensor = call_tensor(call, self);
    give_integer(call, tensor->dimensions[tensor_dimension(call->check, tensor->rank, dim)].size);
}
KERNEL(element_call, size, TENSOR, INT);

static void count(struct element_call *call, value_id self) {
    give_integer(call, tensor_count(call->check, call_tensor(call, self)));
}
KERNEL(element_call, count, TENSOR);

static void stride(struct element_call *call, value_id self, int64_t dim) {
    const struct tensor *tensor = call_tensor(call, self);
    give_integer(call, tensor->dimensions[tensor_dimension(call->check, tensor->rank, dim)].stride);
}
KERNEL(element_call, stride, TENSOR, INT);

static void offset(struct element_call *call, value_id self) {
    give_integer(call, call_tensor(call, self)->offset);
}
KERNEL(element_call, offset, TENSOR);

static bool integer_operand(struct element_call *call, uint32_t index, struct number *number) {
    const struct argument *argument = &call->node->arguments[index];
    return (argument->kind == ARGUMENT_INT || argument->kind == ARGUMENT_SYM_INT) &&
           numbers_evaluate(&call->machine->numbers,
                            unbox_sym(call->machine->program, call->node, index), number);
}

static void arithmetic(struct element_call *call, const struct node *node) {
    static const enum sym_operation operations[OP_ID_COUNT] = {
        [OP_SYM_ADD] = SYM_ADD, [OP_SYM_MUL] = SYM_MUL, [OP_SYM_FLOOR_DIV] = SYM_FLOOR_DIV,
        [OP_SYM_MIN] = SYM_MIN, [OP_SYM_MAX] = SYM_MAX,
    };
    struct number a;
    struct number b;
    int64_t result;
    if (node->argument_count == 2 && integer_operand(call, 0, &a) && integer_operand(call, 1, &b) &&
        numbers_operate(operations[node->op->id], a.value, b.value, &result)) {
        give_integer(call, result);
    } else {
        call_compute(call);
    }
}
BOXED_KERNEL(element_call, arithmetic);

/* ---- Assertions, which have no effect if they hold ---- */

static void assert_scalar(struct element_call *call, const struct argument *condition) {
    if ((condition->kind != ARGUMENT_BOOL && condition->kind != ARGUMENT_INT) ||
        !condition->integer) {
        call_compute(call);
    }
}
KERNEL(element_call, assert_scalar, ANY);

static void assert_metadata(struct element_call *call, value_id self, const struct argument *sizes,
                            const struct argument *strides, const struct argument *dtype) {
    const struct tensor *tensor = call_tensor(call, self);
    bool holds = dtype->kind == ARGUMENT_NONE || dtype->integer == tensor->coding.dtype;
    if (sizes->kind != ARGUMENT_NONE) {
        struct sym_list list = unbox_syms(call->machine->program, call->node, 1);
        holds &= tensor_same_sizes(tensor, call_shape(call, list));
    }
    if (!holds) {
        check_require(call->check, strides->kind == ARGUMENT_NONE); /* the passes drop them */
        call_compute(call);
    }
}
KERNEL(element_call, assert_metadata, TENSOR, ANY, ANY, ANY);

/* ---- Regions, whose bodies run in place on the operands themselves ---- */

static struct held held_by(struct element_call *call, const struct argument *argument) {
    if (argument_is_value(argument)) {
        return call->machine->values[argument->value];
    }
    return (struct held){.identity = machine_identify(call->machine, argument, NULL)};
}

static void run_region(struct element_call *call, const struct node *node, uint32_t settings) {
    check_require(call->check, node->argument_count > settings &&
                                   node->arguments[settings].kind == ARGUMENT_GRAPH);
    struct machine *machine = call->machine;
    const struct graph *body = node->arguments[settings].graph;
    check_require(call->check, body->inputs.count == node->argument_count - settings - 1);
    for (uint32_t i = 0; i < body->inputs.count; i++) {
        if (argument_is_value(&body->inputs.items[i])) {
            struct held operand = held_by(call, &node->arguments[settings + 1 + i]);
            machine_define(machine, body->inputs.items[i].value, operand);
        }
    }
    machine_run(machine, body);
    call->check->node = node;
    FOR_EACH_LEAF (output, body->outputs.items, body->outputs.count) {
        if (call->given < call->slots.count) {
            machine_define(machine, call->slots.items[call->given++].value, held_by(call, output));
        }
    }
}

static void grad_mode(struct element_call *call, const struct node *node) {
    run_region(call, node, 1);
}
BOXED_KERNEL(element_call, grad_mode);

/* Its settings are the device, the dtype, whether it is on, and whether it caches casts. */
static void autocast(struct element_call *call, const struct node *node) {
    struct machine *machine = call->machine;
    check_require(call->check, node->argument_count > 4);
    struct autocast_region region = {machine_identify(machine, &node->arguments[0], NULL),
                                     .outer = machine->autocast};
    if (unbox_bool(machine->program, node, 2)) {
        region.setting =
            hash_pair(region.device, machine_identify(machine, &node->arguments[1], NULL));
    }
    machine->autocast = &region;
    run_region(call, node, 4);
    machine->autocast = region.outer;
}
BOXED_KERNEL(element_call, autocast);

/* Gives what the operator returns and then what it writes, as the functional variant of a writer
 * does. */
static void auto_functionalized(struct element_call *call, const struct node *node) {
    check_require(call->check,
                  node->argument_count > 0 && node->arguments[0].kind == ARGUMENT_OPERATOR);
    const struct op *op = registry_find(call->check->context, call->machine->comparison->registry,
                                        argument_text(&node->arguments[0]));
    if (op && op_has_schema(op)) {
        call->node = call_rename(call, node, op);
    }
    call_compute(call);
}
BOXED_KERNEL(element_call, auto_functionalized);

const struct kernel_entry element_control_kernels[] = {
    {&item_kernel, "item _local_scalar_dense"},
    {&size_kernel, "sym_size.int"},
    {&count_kernel, "sym_numel"},
    {&stride_kernel, "sym_stride.int"},
    {&offset_kernel, "sym_storage_offset"},
    {&arithmetic_kernel,
     "_operator.add _operator.mul _operator.floordiv torch.sym_min torch.sym_max"},
    {&assert_scalar_kernel, "_assert_scalar"},
    {&assert_metadata_kernel, "_assert_tensor_metadata"},
    {&grad_mode_kernel, "torch.ops.higher_order.wrap_with_set_grad_enabled"},
    {&autocast_kernel, "torch.ops.higher_order.wrap_with_autocast"},
    {&auto_functionalized_kernel, "torch.ops.higher_order.auto_functionalized"},
    {0},
};
