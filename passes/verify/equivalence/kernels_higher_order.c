/* Operators that run a graph or another operator. Loops have no kernel: they are unknown functions
 * of their operands and of what their bodies make of arbitrary inputs. */
#include "passes/verify/equivalence/call.h"

/* ---- Regions, whose bodies run in place on the operands themselves ---- */

static struct held held_by(struct element_call *call, const struct argument *argument) {
    if (argument_is_value(argument)) {
        return call->machine->values[argument->value];
    }
    return (struct held){.identity = machine_identify(call->machine, argument, NULL)};
}

static void run_body(struct element_call *call, const struct argument *graph,
                     const struct argument *operands, uint32_t count) {
    check_require(call->check,
                  graph->kind == ARGUMENT_GRAPH && graph->graph->inputs.count == count);
    struct machine *machine = call->machine;
    const struct graph *body = graph->graph;
    for (uint32_t i = 0; i < count; i++) {
        if (argument_is_value(&body->inputs.items[i])) {
            machine_define(machine, body->inputs.items[i].value, held_by(call, &operands[i]));
        }
    }
    machine_run(machine, body);
    call->check->node = call->node;
    FOR_EACH_LEAF (output, body->outputs.items, body->outputs.count) {
        if (call->given < call->slots.count) {
            machine_define(machine, call->slots.items[call->given++].value, held_by(call, output));
        }
    }
}

/* The body is argument `settings`, and its operands follow. */
static void run_region(struct element_call *call, const struct node *node, uint32_t settings) {
    check_require(call->check, node->argument_count > settings);
    run_body(call, &node->arguments[settings], node->arguments + settings + 1,
             node->argument_count - settings - 1);
}

static void invoke_subgraph(struct element_call *call, const struct node *node) {
    check_require(call->check, node->argument_count >= 2);
    run_body(call, node->arguments, node->arguments + 2, node->argument_count - 2);
}
BOXED_KERNEL(element_call, invoke_subgraph);

static void call_with_list(struct element_call *call, const struct node *node) {
    check_require(call->check,
                  node->argument_count >= 2 && node->arguments[1].kind == ARGUMENT_LIST);
    run_body(call, node->arguments, node->arguments[1].items, node->arguments[1].count);
}
BOXED_KERNEL(element_call, call_with_list);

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

/* ---- Wrappers of an operator that writes ---- */

/* NULL if it has no schema that we know. */
static const struct op *callee_of(struct element_call *call, const struct node *node) {
    if (!node->argument_count || node->arguments[0].kind != ARGUMENT_OPERATOR) {
        return NULL;
    }
    const struct op *op = registry_find(call->check->context, call->machine->comparison->registry,
                                        argument_text(&node->arguments[0]));
    return op && op_has_schema(op) ? op : NULL;
}

/* Gives what the operator returns and then what it writes, as a functional variant does. */
static void auto_functionalized(struct element_call *call, const struct node *node) {
    const struct op *op = callee_of(call, node);
    if (op) {
        call->node = call_rename(call, node, op);
    }
    call_compute(call);
}
BOXED_KERNEL(element_call, auto_functionalized);

/* The position among `_all_bases` of the tensor that is passed whole for a written parameter. */
static const struct argument *base_index(struct element_call *call, const struct node *node,
                                         struct span parameter) {
    return node_argument(
        node, context_format(call->check->context, "_%.*s_base_index", SPAN_ARGS(parameter)));
}

/* This wrapper returns each base once, and a base holds what was written to it last. One that takes
 * views of its bases stays an unknown function. */
static void auto_functionalized_v2(struct element_call *call, const struct node *node) {
    const struct op *op = callee_of(call, node);
    const struct argument *bases = node_argument(node, SPAN("_all_bases"));
    if (!op || !bases || bases->kind != ARGUMENT_LIST || bases->count > call->slots.count) {
        call_compute(call);
        return;
    }
    const struct node *renamed = call_rename(call, node, op);
    uint32_t last_written[MAX_PARAMETERS] = {0};
    uint32_t written = 0;
    uint32_t understood = 2; /* the operator and its bases */
    for (uint32_t i = 0; i < renamed->argument_count; i++) {
        struct span name = renamed->argument_names[i];
        const struct argument *index = base_index(call, node, name);
        understood += index || node_argument(node, name);
        if (index && index->kind == ARGUMENT_INT) {
            check_require(call->check, (uint64_t)index->integer < bases->count &&
                                           index->integer < MAX_PARAMETERS);
            renamed->arguments[i] = bases->items[index->integer];
            last_written[index->integer] = written++;
        }
    }
    if (understood == node->argument_count && bases->count <= written) {
        struct slot *slots = call->slots.items + call->slots.count - bases->count;
        for (uint32_t i = 0; i < bases->count; i++) {
            slots[i].skipped = last_written[i] - i;
        }
        call->node = renamed;
    }
    call_compute(call);
}
BOXED_KERNEL(element_call, auto_functionalized_v2);

/* ---- Branches ---- */

static bool gives_none(const struct node *node) {
    return node->result_count == 1 && node->results[0].kind == ARGUMENT_NONE;
}

static uint64_t identify_contents(struct element_call *call, struct input_state input) {
    check_require(call->check, input.tensor != NULL);
    return prober_fingerprint(&call->machine->comparison->prober, input.tensor);
}

/* Each result, and the final contents of each written operand, is a choice between what the two
 * branches make of it. So a branch that returns a tensor equals one that writes it. */
static void cond(struct element_call *call, const struct node *node) {
    struct machine *machine = call->machine;
    const struct argument *arguments = node->arguments;
    check_require(call->check, node->argument_count == 4 && arguments[1].kind == ARGUMENT_GRAPH &&
                                   arguments[2].kind == ARGUMENT_GRAPH &&
                                   arguments[3].kind == ARGUMENT_LIST);
    const struct argument *operands = &arguments[3];
    uint64_t identity = hash_pair(machine_identify(machine, &arguments[0], NULL),
                                  machine_identify(machine, operands, NULL));
    struct body_summary branches[2];
    machine->scope->body_had_effect = false;
    for (uint32_t i = 0; i < 2; i++) {
        const struct graph *body = arguments[1 + i].graph;
        check_require(call->check,
                      body->inputs.count == operands->count &&
                          body->outputs.count >= node->result_count - gives_none(node));
        branches[i] = machine_summarize(machine, body);
        identity = hash_pair(identity, branches[i].effects);
    }
    if (machine->scope->body_had_effect) {
        identity = call_record_effect(call, identity);
    }
    for (uint32_t i = 0; i < node->result_count; i++) {
        if (argument_is_value(&node->results[i])) {
            call_give_computed(call, hash_pair(hash_pair(identity, branches[0].outputs[i]),
                                               branches[1].outputs[i]));
        }
    }
    for (uint32_t i = 0; i < operands->count; i++) {
        if (input_was_written(branches[0].inputs[i]) || input_was_written(branches[1].inputs[i])) {
            check_require(call->check, operands->items[i].kind == ARGUMENT_TENSOR);
            struct tensor *operand = call_tensor(call, operands->items[i].value);
            call_add_slot(call, (struct slot){.is_destination = true, .tensor = operand});
            uint64_t taken = hash_pair(identity, identify_contents(call, branches[0].inputs[i]));
            call_give_computed(call,
                               hash_pair(taken, identify_contents(call, branches[1].inputs[i])));
        }
    }
}
BOXED_KERNEL(element_call, cond);

const struct kernel_entry element_higher_order_kernels[] = {
    {&grad_mode_kernel, "torch.ops.higher_order.wrap_with_set_grad_enabled"},
    {&autocast_kernel, "torch.ops.higher_order.wrap_with_autocast"},
    {&auto_functionalized_kernel, "torch.ops.higher_order.auto_functionalized"},
    {&auto_functionalized_v2_kernel, "torch.ops.higher_order.auto_functionalized_v2"},
    {&invoke_subgraph_kernel, "torch.ops.higher_order.invoke_subgraph"},
    {&call_with_list_kernel,
     "torch.ops.higher_order.hints_wrapper torch.ops.higher_order.strict_mode"},
    {&cond_kernel, "torch.ops.higher_order.cond"},
    {0},
};
