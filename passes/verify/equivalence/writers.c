/* What the schema alone tells: a writer is its functional variant and a copy into each destination,
 * and a foreach operator is one call for each item. */
#include "passes/verify/equivalence/call.h"

static struct node *copy_node(struct element_call *call, const struct node *node,
                              uint32_t argument_count) {
    struct node *copy = COPY_ARRAY(call->check->context, struct node, node, 1);
    copy->arguments = NEW_ARRAY(call->check->context, struct argument, argument_count);
    copy->argument_count = argument_count;
    return copy;
}

const struct node *call_rename(struct element_call *call, const struct node *node,
                               const struct op *op) {
    struct node *renamed = copy_node(call, node, op->schema.parameter_count);
    renamed->op = op;
    renamed->argument_names = op->schema.parameter_names;
    for (uint32_t i = 0; i < renamed->argument_count; i++) {
        struct span name = renamed->argument_names[i];
        const struct argument *argument = node_argument(node, name);
        bool is_self = span_equal(name, SPAN("self"));
        if (!argument && (is_self || span_equal(name, SPAN("input")))) {
            argument = node_argument(node, is_self ? SPAN("input") : SPAN("self"));
        }
        renamed->arguments[i] = argument ? *argument : op->schema.parameters[i].default_value;
    }
    return renamed;
}

/* ---- Writers ---- */

static void resize_to_result(struct element_call *call, struct tensor *out, value_id result) {
    const struct tensor *recorded = machine_recorded_layout(call->machine, result);
    if (!tensor_same_sizes(out, recorded)) {
        if (out->storage->size > 0 && !tensor_is_packed(call->check, recorded, NULL)) {
            call->check->doubt = "An `out=` tensor that had elements is given other strides.";
        }
        call_resize(call, out, recorded);
    }
}

static void add_returns(struct element_call *call, const struct node *node, bool *returned) {
    const struct schema *schema = &node->op->schema;
    for (uint32_t i = 0; i < schema->result_count; i++) {
        uint32_t index = schema_returned_parameter(schema, i);
        if (index == schema->parameter_count) {
            FOR_EACH_LEAF (result, &node->results[i], 1) {
                call_add_slot(call, (struct slot){.value = result->value});
            }
            continue;
        }
        check_require(call->check, node->results[i].kind == ARGUMENT_TENSOR);
        returned[index] = true;
        value_id result = node->results[i].value;
        struct tensor *tensor =
            call_tensor(call, unbox_tensor(call->machine->program, node, index));
        if (schema->parameters[index].keyword_only) {
            resize_to_result(call, tensor, result);
        }
        call_add_slot(call, (struct slot){result, .is_destination = true, .tensor = tensor});
    }
}

static void add_destinations(struct element_call *call, const struct argument *argument,
                             uint32_t skipped) {
    FOR_EACH_LEAF (leaf, argument, 1) {
        call_add_slot(call, (struct slot){.is_destination = true,
                                          .tensor = call_tensor(call, leaf->value),
                                          .skipped = skipped});
    }
}

static const struct op *find_variant(struct element_call *call, const struct op *op) {
    const struct op *const *named = call->machine->comparison->registry->named;
    switch (op->id) {
    case OP_BATCH_NORM:
    case OP_NATIVE_BATCH_NORM:
        return named[OP_BATCH_NORM_FUNCTIONAL];
    case OP_FAKE_QUANT:
        return named[OP_FAKE_QUANT_FUNCTIONAL];
    default:
        break;
    }
    const struct op *variant = op_has(op, OP_IS_CUSTOM) ? op : op->functional_variant;
    if (!variant || op_has(op, OP_REBINDS)) {
        check_give_up(call->check, "The operator writes, and has no functional variant.");
    }
    return variant;
}

/* Turns the call into one of the writer's functional variant, which gives what the writer returns,
 * then its `out=` lists, and last whatever else it writes. `placed` marks the parameters that have
 * their slots. */
static void turn_into_variant(struct element_call *call, const struct node *node, bool *placed) {
    const struct schema *schema = &node->op->schema;
    const struct op *variant = find_variant(call, node->op);
    uint32_t result_count = schema->result_count;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        placed[i] |= !schema->parameters[i].written;
        result_count += !placed[i];
        if (!placed[i] && schema->parameters[i].keyword_only && variant != node->op) {
            placed[i] = true;
            add_destinations(call, &node->arguments[i], 0);
        }
    }
    uint32_t given = variant->schema.result_count;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (!placed[i]) {
            add_destinations(call, &node->arguments[i],
                             given > result_count ? given - result_count : 0);
        }
    }
    /* Autocast lets in-place and `out=` operators through, but not those that hide a write. */
    call->writer_draws_in_memory_order = op_has(node->op, OP_DRAWS_IN_MEMORY_ORDER);
    call->skips_autocast |= node->op->functional_variant || node->op->id == OP_FAKE_QUANT;
    call->node = call_rename(call, node, variant);
}

static void run_writer(struct element_call *call, const struct node *node) {
    bool returned[MAX_PARAMETERS] = {false};
    call->slots.count = 0;
    add_returns(call, node, returned);
    turn_into_variant(call, node, returned);
    if (op_has(node->op, OP_IS_CUSTOM)) {
        call_compute(call);
        return;
    }
    if (node_writes(call->node)) { /* as the functional variant of `native_batch_norm.out` does */
        turn_into_variant(call, call->node, (bool[MAX_PARAMETERS]){false});
    }
    call_dispatch(call, call->node);
}

/* ---- Foreach operators ---- */

/* The length of the lists, or 0 if this is no call on lists. */
static uint32_t count_items(const struct node *node) {
    if (!op_is_foreach(node->op)) {
        return 0;
    }
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (node->arguments[i].kind == ARGUMENT_LIST) {
            return node->arguments[i].count;
        }
    }
    return 0;
}

static void run_items(struct element_call *call, const struct node *node, uint32_t count) {
    for (uint32_t item = 0; item < count; item++) {
        check_spend(call->check);
        struct node *single = copy_node(call, node, node->argument_count);
        for (uint32_t i = 0; i < node->argument_count; i++) {
            const struct argument *argument = &node->arguments[i];
            bool is_list = argument->kind == ARGUMENT_LIST;
            check_require(call->check, !is_list || argument->count == count);
            single->arguments[i] = is_list ? argument->items[item] : *argument;
        }
        struct element_call part = {.machine = call->machine, .check = call->check};
        if (call->slots.count) {
            call_add_slot(&part, *call_slot(call));
            call->given++;
        }
        call_dispatch(&part, single);
    }
}

/* ---- Views that have no kernel ---- */

static void mark_unknown_aliases(struct element_call *call, const struct node *node) {
    call->check->doubt = "An operator may return a view that we cannot follow.";
    FOR_EACH_OPERAND (operand, node) {
        if (operand->kind == ARGUMENT_TENSOR) {
            call_tensor(call, operand->value)->storage->aliases_unknown = true;
        }
    }
    for (uint32_t i = 0; i < call->slots.count; i++) {
        if (call->slots.items[i].tensor) {
            call->slots.items[i].tensor->storage->aliases_unknown = true;
        }
    }
}

void call_by_schema(struct element_call *call, const struct node *node) {
    uint32_t items = count_items(node);
    if (items > 0) {
        run_items(call, node, items);
    } else if (node_writes(node)) {
        run_writer(call, node);
    } else {
        call_compute(call);
        if (op_has(node->op, OP_IS_VIEW | OP_HIDES_ALIAS)) {
            mark_unknown_aliases(call, node);
        }
    }
}
