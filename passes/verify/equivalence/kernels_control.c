/* Scalars and assertions. */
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
    {0},
};
