/* `cond`, loops and subgraph calls. Each body is rewritten alone. One that writes an operand
 * returns its final contents instead, and the write happens after the call. */
#include "passes/functionalize/control_flow.h"

/* ---- Matching operands with the inputs of the bodies ---- */

static void require_valid(const struct body_call *call, bool condition) {
    if (!condition) {
        node_fail(call->f->program, call->node, ERROR_INVALID_PROGRAM,
                  "The operands and results of this call do not match its bodies.");
    }
}

static void find_operands(struct body_call *call) {
    const struct node *node = call->node;
    const struct calling_convention *convention = call->convention;
    argument_list operands = {0};
    for (enum operand_role role = 0; role < ROLE_COUNT; role++) {
        uint32_t list = convention->lists[role];
        require_valid(call, !list || (list < node->argument_count &&
                                      node->arguments[list].kind == ARGUMENT_LIST));
        call->counts[role] = list ? node->arguments[list].count : 0;
        for (uint32_t i = 0; i < call->counts[role]; i++) {
            VECTOR_PUSH(call->f->program->scratch, &operands, node->arguments[list].items[i]);
        }
    }
    for (uint32_t i = convention->spread_from; i && i < node->argument_count; i++) {
        if (node->arguments[i].passing != PASSED_BY_KEYWORD) {
            VECTOR_PUSH(call->f->program->scratch, &operands, node->arguments[i]);
            call->counts[ROLE_FIXED]++;
        }
    }
    call->operands = operands.items;
    call->operand_count = operands.count;
}

static bool gives_results(const struct body_call *call, uint32_t body) {
    return body > 0 || !call->convention->has_predicate;
}

static void find_results(struct body_call *call) {
    const struct node *node = call->node;
    uint32_t count = call->bodies[call->body_count - 1]->graph->outputs.count;
    bool gives_none = node->result_count == 1 && node->results[0].kind == ARGUMENT_NONE;
    require_valid(call, (count == node->result_count || (!count && gives_none)) &&
                            count >= call->counts[ROLE_CARRIED] &&
                            gives_results(call, call->body_count - 1));
    for (uint32_t i = 0; i < call->body_count; i++) {
        const struct graph *body = call->bodies[i]->graph;
        require_valid(call, body->inputs.count == call->operand_count &&
                                (!gives_results(call, i) || body->outputs.count == count));
    }
    for (uint32_t i = 0; i < count; i++) {
        VECTOR_PUSH(call->f->program->context, &call->results, node->results[i]);
    }
}

/* ---- Which writes can be returned ---- */

/* A body takes its inputs to be separate tensors. */
static void require_apart(const struct body_call *call, uint32_t written,
                          const struct view *inner) {
    struct functionalizer *f = call->f;
    const struct view *view = tensor_of(f, call->operands[written].value)->view;
    for (uint32_t i = 0; i < call->operand_count; i++) {
        context_poll(f->program->context);
        if (i == written || call->operands[i].kind != ARGUMENT_TENSOR) {
            continue;
        }
        const struct view *other = tensor_of(f, call->operands[i].value)->view;
        if (alias_sets_may_coincide(view->set, other->set) &&
            (view->set != other->set ||
             !region_disjoint(f->program->syms, view->layout, other->layout))) {
            refuse_body_write(f, inner, ", and another operand may share its memory");
        }
    }
}

static void require_returnable(const struct body_call *call, uint32_t body, uint32_t index,
                               const struct view *inner) {
    struct functionalizer *f = call->f;
    bool is_fixed = index >= call->operand_count - call->counts[ROLE_FIXED];
    if (!gives_results(call, body)) {
        refuse_body_write(f, inner, ", and a loop's condition can return nothing else");
    }
    if (is_fixed && call_loops(call) && !call->convention->lists[ROLE_CARRIED]) {
        refuse_body_write(f, inner, ", and nothing is carried from one row to the next");
    }
    require_valid(call, call->operands && call->operands[index].kind == ARGUMENT_TENSOR);
    const struct view *outer = tensor_of(f, call->operands[index].value)->view;
    require_writable(f, outer);
    if ((!call->operands_apart && outer->set->occurrences > 1) || outer->set->doubt) {
        require_apart(call, index, inner);
    }
}

/* Marks the inputs that some body writes, and returns the last such one, or NULL. */
static const struct view *find_written(struct body_call *call, bool **written) {
    const struct view *last = NULL;
    for (uint32_t body = 0; body < call->body_count; body++) {
        const argument_list *inputs = &call->bodies[body]->graph->inputs;
        for (uint32_t i = 0; i < inputs->count; i++) {
            const struct view *inner = written_input(call->bodies[body], &inputs->items[i]);
            if (inner && !last) {
                find_operands(call);
                find_results(call);
                call->operands_apart = operands_lie_apart(call->f, call->node);
                *written = NEW_ARRAY(call->f->program->scratch, bool, call->operand_count);
            }
            if (inner) {
                require_returnable(call, body, i, inner);
                (*written)[i] = true;
                last = inner;
            }
        }
    }
    return last;
}

/* ---- Returning them ---- */

struct argument body_call_result_for(struct body_call *call, value_id operand) {
    struct functionalizer *f = call->f;
    const struct tensor_type *layout = tensor_of(f, operand)->view->layout;
    value_id contents =
        builder_new_tensor(&f->builder, layout_in_format(f->program, layout, MEMORY_CONTIGUOUS));
    VECTOR_PUSH(f->program->scratch, &call->writes, ((struct operand_write){operand, contents}));
    return argument_tensor(contents);
}

/* A loop stacks what its body returns for each row, which puts a mapped operand together again. */
static void return_last(struct body_call *call, uint32_t index) {
    struct context *context = call->f->program->context;
    for (uint32_t i = 0; i < call->body_count; i++) {
        struct graph *body = call->bodies[i]->graph;
        struct argument input = body->inputs.items[index];
        require_valid(call, input.kind == ARGUMENT_TENSOR);
        input.need = NEED_CONTIGUOUS;
        VECTOR_PUSH(context, &body->outputs, input);
    }
    struct argument result = body_call_result_for(call, call->operands[index].value);
    VECTOR_PUSH(context, &call->results, result);
}

static void return_written(struct body_call *call, const bool *written) {
    struct node *node = call->node;
    uint32_t first = call->counts[ROLE_CARRIED];
    uint32_t end = call_loops(call) ? first + call->counts[ROLE_MAPPED] : call->operand_count;
    for (uint32_t i = first; i < end; i++) {
        if (written[i]) {
            return_last(call, i);
        }
    }
    if (call->convention->lists[ROLE_CARRIED]) {
        loop_carry_written(call, written);
    }
    for (uint32_t i = 0; i < call->body_count; i++) {
        call->bodies[i]->graph->single_tensor_return &= !gives_results(call, i);
    }
    node->results = call->results.items;
    node->result_count = call->results.count;
    node->single_return = SINGLE_RETURN_NO;
}

/* PyTorch passes this keyword last, to tell its own functionalization of the writes. */
static void forget_mutated_indices(struct node *node) {
    const struct argument *indices = node_argument(node, SPAN("mutated_arg_indices"));
    node->argument_count -= indices && indices == &node->arguments[node->argument_count - 1];
}

/* PyTorch cannot trace a body whose output is an input or another output. Giving each output a
 * storage of its own makes `legalize` copy those that are. */
static void finish_body(struct functionalizer *body, const struct node *caller) {
    functionalize_finish(body);
    const struct graph *graph = body->graph;
    for (uint32_t i = 0; i < graph->outputs.count; i++) {
        if (graph->outputs.items[i].kind == ARGUMENT_TENSOR) {
            const struct tensor_type *type =
                program_type(body->program, graph->outputs.items[i].value);
            struct output_origin *origin = &graph->output_origins[i];
            origin->storage = builder_new_tensor(&body->builder, type);
            origin->node = origin->node ? origin->node : caller;
        }
    }
}

static void call_bodies(struct functionalizer *f, const struct calling_convention *convention) {
    struct node *node = f->node;
    struct body_call call = {.f = f, .node = node, .convention = convention};
    bool shares = false;
    FOR_EACH_BODY (body, node) {
        require_valid(&call, call.body_count < MOST_BODIES);
        call.bodies[call.body_count] = functionalize_body(f, body);
        shares |= gives_results(&call, call.body_count) &&
                  body_outputs_share(call.bodies[call.body_count]);
        call.body_count++;
    }
    bool *written = NULL;
    const struct view *last_written = find_written(&call, &written);
    if (last_written && shares) {
        refuse_body_write(f, last_written, ", and an output of the body is an alias");
    }
    if (last_written) {
        return_written(&call, written);
    }
    forget_mutated_indices(node);
    for (uint32_t i = 0; i < call.body_count; i++) {
        finish_body(call.bodies[i], node);
    }
    (shares ? functionalize_as_undecided : functionalize_computation)(f, node);
    for (uint32_t i = 0; i < call.writes.count; i++) {
        struct operand_write write = call.writes.items[i];
        functionalizer_write(f, tensor_of(f, write.destination)->view, write.contents);
    }
}

/* ---- The operators ---- */

#define CONVENTION(name, ...)                                                                      \
    static void name(struct functionalizer *f, const struct node *node) {                          \
        (void)node;                                                                                \
        call_bodies(f, &(struct calling_convention){__VA_ARGS__});                                 \
    }                                                                                              \
    BOXED_KERNEL(functionalizer, name)

CONVENTION(cond, .lists[ROLE_FIXED] = 3);
CONVENTION(while_loop, .lists = {[ROLE_CARRIED] = 2, [ROLE_FIXED] = 3}, .has_predicate = true);
CONVENTION(scan, .lists = {[ROLE_CARRIED] = 1, [ROLE_MAPPED] = 2, [ROLE_FIXED] = 3});
CONVENTION(map, .lists = {[ROLE_MAPPED] = 1, [ROLE_FIXED] = 2});
CONVENTION(call_with_list, .lists[ROLE_FIXED] = 1);
CONVENTION(invoke_subgraph, .spread_from = 2);

const struct kernel_entry control_flow_kernels[] = {
    {&cond_kernel, "torch.ops.higher_order.cond"},
    {&while_loop_kernel, "torch.ops.higher_order.while_loop"},
    {&scan_kernel, "torch.ops.higher_order.scan"},
    {&map_kernel, "torch.ops.higher_order.map_impl"},
    {&call_with_list_kernel,
     "torch.ops.higher_order.hints_wrapper torch.ops.higher_order.strict_mode"},
    {&invoke_subgraph_kernel, "torch.ops.higher_order.invoke_subgraph"},
    {0},
};
