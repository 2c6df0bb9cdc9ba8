/* Operators as unknown functions: equal calls give equal results, and that is all we know. */
#include "passes/verify/equivalence/call.h"

/* ---- The identity of a call ---- */

/* Where a result is put and how it is laid out do not change its elements. */
static bool is_placement(const struct parameter *parameter, struct span name) {
    return parameter->type == TYPE_LAYOUT || parameter->type == TYPE_DEVICE ||
           parameter->type == TYPE_MEMORY_FORMAT ||
           (parameter->type == TYPE_BOOL && span_equal(name, SPAN("pin_memory")));
}

static enum dtype first_result_dtype(struct element_call *call) {
    const struct slot *slot = call->slots.count ? call_slot(call) : NULL;
    if (slot && slot->is_destination) {
        return slot->tensor->coding.dtype;
    }
    const struct tensor_type *type =
        slot ? program_type(call->machine->program, slot->value) : NULL;
    return type ? type->dtype : DTYPE_UNKNOWN;
}

static const struct tensor *spread_over_result(struct element_call *call, value_id operand) {
    const struct tensor *whole =
        tensor_broadcast(call->check, call_tensor(call, operand), call_result(call));
    check_require(call->check, whole != NULL);
    return whole;
}

/* The passes take the order of draws from the first operand, and we take it from the result. */
static void compare_orders_of_draws(struct element_call *call) {
    const struct tensor *result = call_result(call);
    const struct tensor *operand = spread_over_result(call, call->node->arguments[0].value);
    for (uint32_t a = 0; a < result->rank; a++) {
        for (uint32_t b = 0; b < result->rank; b++) {
            const struct dimension *inner = &operand->dimensions[a];
            const struct dimension *outer = &operand->dimensions[b];
            if (inner->size > 1 && outer->size > 1 && inner->stride > 0 &&
                inner->stride < outer->stride &&
                result->dimensions[a].stride > result->dimensions[b].stride) {
                call->check->doubt = DOUBT_OF_STRIDES;
            }
        }
    }
}

/* An operand's elements in one row, in the order in which they meet their random numbers. */
static struct tensor *in_order_of_draws(struct element_call *call, value_id operand) {
    struct check *check = call->check;
    const struct tensor *result = call_result(call);
    const struct tensor *whole = spread_over_result(call, operand);
    uint32_t order[MAX_RANK];
    tensor_memory_order(result, order);
    struct tensor *permuted = tensor_alias(check, whole);
    for (uint32_t i = 0; i < whole->rank; i++) {
        permuted->dimensions[i] = whole->dimensions[order[i]];
    }
    struct tensor *row = tensor_view(check, tensor_copy(check, permuted), 1);
    row->dimensions[0] = (struct dimension){tensor_count(check, result), 1};
    return row;
}

static uint64_t identify_parameter(struct element_call *call, uint32_t index,
                                   const struct tensor *shape) {
    const struct op *op = call->node->op;
    const struct parameter *parameter = &op->schema.parameters[index];
    const struct argument *argument = &call->node->arguments[index];
    struct span name = op->schema.parameter_names[index];
    if (parameter->type == TYPE_FLOAT && argument->kind == ARGUMENT_INT) {
        return identify_real((double)argument->integer);
    }
    if (!op_has(op, OP_IS_CUSTOM) && is_placement(parameter, name)) {
        return 0;
    }
    /* An `out=` tensor sets the dtype of the computation, as this argument does for the functional
     * variant. */
    if (!op_has(op, OP_IS_CUSTOM) && parameter->type == TYPE_DTYPE &&
        span_equal(name, SPAN("dtype"))) {
        return argument->kind == ARGUMENT_NONE ? first_result_dtype(call) : argument->integer;
    }
    if (op_has(op, OP_FILLS) && index == 0) {
        return tensor_count(call->check, call_result(call));
    }
    if (op_has(op, OP_DRAWS_IN_MEMORY_ORDER) && argument->kind == ARGUMENT_TENSOR) {
        struct argument row =
            machine_hold(call->machine, 0, in_order_of_draws(call, argument->value));
        return machine_identify(call->machine, &row, NULL);
    }
    return machine_identify(call->machine, argument, shape);
}

/* For each device, the innermost region counts. */
static uint64_t identify_autocast(struct element_call *call) {
    const struct autocast_region *innermost = call->skips_autocast ? NULL : call->machine->autocast;
    uint64_t hash = 0;
    for (const struct autocast_region *region = innermost; region; region = region->outer) {
        const struct autocast_region *first = innermost;
        while (first->device != region->device) {
            first = first->outer;
        }
        hash += first == region ? region->setting : 0;
    }
    return hash;
}

static uint64_t identify_call(struct element_call *call) {
    const struct node *node = call->node;
    const struct op *op = node->op->copy_variant ? node->op->copy_variant : node->op;
    bool broadcasts = op_has(op, OP_IS_POINTWISE) && first_result_dtype(call) != DTYPE_UNKNOWN;
    const struct tensor *shape = broadcasts ? call_result(call) : NULL;
    uint64_t hash = span_hash(op->target);
    for (uint32_t i = 0; i < node->argument_count; i++) {
        hash = hash_pair(hash, op_has_schema(op)
                                   ? identify_parameter(call, i, shape)
                                   : machine_identify(call->machine, &node->arguments[i], NULL));
    }
    bool gives_tensors = first_result_dtype(call) != DTYPE_UNKNOWN;
    return gives_tensors ? hash_pair(hash, identify_autocast(call)) : hash;
}

/* ---- Effects ---- */

/* An assertion that held once holds again, so only the first counts. */
static bool is_assertion(const struct node *node) {
    return op_has(node->op, OP_HAS_EFFECT) &&
           !op_has(node->op, OP_IS_CUSTOM | OP_IS_HIGHER_ORDER) &&
           node->op->schema.result_count == 0 && node->op->id != OP_PRINT;
}

/* The output program may reject sizes at which it would differ from the input program. */
static bool is_assumption(const struct element_call *call) {
    const struct argument *message = &call->node->arguments[1];
    return call->node->op->id == OP_ASSERT_SCALAR && message->kind == ARGUMENT_STRING &&
           strstr(
               context_format(call->check->context, "%.*s", SPAN_ARGS(argument_text(message))).data,
               ASSUMED_BY_US);
}

uint64_t call_record_effect(struct element_call *call, uint64_t identity) {
    struct context *context = call->check->context;
    struct effect_scope *scope = call->machine->scope;
    if (is_assertion(call->node)) {
        if (map_find(&scope->assertions, identity) || is_assumption(call)) {
            return identity;
        }
        map_add(context, &scope->assertions, identity, scope);
    }
    VECTOR_PUSH(context, &scope->effects, ((struct effect){identity, call->check->node}));
    return hash_pair(identity, scope->effects.count);
}

/* ---- Results ---- */

/* The input program does not record the dtype in which a writer computes before its result is cast
 * to the destination's. The output program does, as the dtype of the functional variant's result.
 */
static enum dtype computed_dtype(struct element_call *call, uint64_t identity, enum dtype dtype) {
    struct comparison *comparison = call->machine->comparison;
    struct computation *computation = map_find(&comparison->computations, identity);
    bool is_written = call_slot(call)->is_destination;
    if (call->machine->is_compiled) {
        comparison->compiled_writes |= is_written;
        if (!computation) {
            computation = NEW(call->check->context, struct computation);
            *computation = (struct computation){call->check->node, .dtype = dtype};
            map_add(call->check->context, &comparison->computations, identity, computation);
        } else if (computation->dtype != dtype) {
            call->check->doubt = "One computation is recorded with two dtypes.";
        }
    } else if (computation) {
        computation->in_original = true;
        return is_written && !comparison->compiled_writes ? computation->dtype : dtype;
    }
    return dtype;
}

static void give_tensor(struct element_call *call, uint64_t identity) {
    struct slot *slot = call_slot(call);
    if (!slot->is_destination) {
        const struct tensor_type *type = program_type(call->machine->program, slot->value);
        for (uint32_t i = 0; i < type->rank; i++) {
            numbers_bind_size(&call->machine->numbers, type->sizes[i], hash_pair(identity, i));
        }
    }
    const struct tensor *result = call_result(call);
    enum dtype dtype = computed_dtype(call, identity, result->coding.dtype);
    struct source source = source_create(identity, dtype, call->check->node);
    if (!slot->is_destination && result->offset == 0 &&
        tensor_is_packed(call->check, result, NULL)) {
        result->storage->contents = snapshot_create(call->check, source);
        call_give_result(call);
        return;
    }
    struct tensor *computed = tensor_create(call->check, result, dtype, source);
    if (op_has(call->node->op, OP_DRAWS_IN_MEMORY_ORDER) || call->writer_draws_in_memory_order) {
        uint32_t order[MAX_RANK];
        tensor_memory_order(result, order);
        tensor_pack(call->check, computed, order);
    }
    call_give_copy(call, computed);
}

static void give_scalar(struct element_call *call, uint64_t identity) {
    const struct value *recorded = program_value(call->machine->program, call_slot(call)->value);
    if (recorded->kind == VALUE_SYM_INT) {
        numbers_bind_size(&call->machine->numbers, recorded->scalar, identity);
        identity = machine_identify_sym(call->machine, recorded->scalar, identity);
    }
    call_give_scalar(call, identity);
}

void call_give_computed(struct element_call *call, uint64_t identity) {
    const struct slot *slot = call_slot(call);
    if (slot->is_destination ||
        program_value(call->machine->program, slot->value)->kind == VALUE_TENSOR) {
        give_tensor(call, identity);
    } else {
        give_scalar(call, identity);
    }
}

/* `hstack` and its kin cast each operand straight to their `out=` tensor, which no functional
 * variant does. */
static void require_no_cast_per_operand(struct element_call *call) {
    const struct node *node = call->node;
    if (!op_has(node->op, OP_PROMOTES) || node->arguments[0].kind != ARGUMENT_LIST ||
        !call->slots.count || !call_slot(call)->is_destination || op_is_foreach(node->op)) {
        return;
    }
    FOR_EACH_LEAF (operand, node->arguments, 1) {
        if (call_tensor(call, operand->value)->coding.dtype != first_result_dtype(call)) {
            check_give_up(call->check,
                          "The operator casts its operands to an out= tensor one by one.");
        }
    }
}

void call_compute(struct element_call *call) {
    const struct node *node = call->node;
    require_no_cast_per_operand(call);
    if (op_has(node->op, OP_DRAWS_IN_MEMORY_ORDER) && !call->machine->is_compiled &&
        node->arguments[0].kind == ARGUMENT_TENSOR && !node_memory_format(node)) {
        compare_orders_of_draws(call);
    }
    struct effect_scope *scope = call->machine->scope;
    scope->body_had_effect = false;
    uint64_t identity = identify_call(call);
    if (scope->body_had_effect || op_has(node->op, OP_HAS_EFFECT | OP_IS_CUSTOM) ||
        node_draws(node)) {
        identity = call_record_effect(call, identity);
    }
    while (call->given < call->slots.count) {
        check_spend(call->check);
        const struct slot *slot = call_slot(call);
        call_give_computed(call, hash_pair(identity, call->given + slot->skipped));
    }
}
