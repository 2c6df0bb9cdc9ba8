#include "passes/verify/structure.h"

#include "passes/ops/bind.h"
#include "passes/ops/view.h"

struct value_state {
    const struct graph *defined_in;
    value_id root; /* whose storage it may share */
    bool is_output;
    bool written_back; /* an input that is, or an output that does */
};

struct checker {
    const struct program *program;
    const struct registry *registry;
    enum view_policy policy;
    bool is_export; /* it has been through `legalize` */
    struct value_state *values;
};

static void require(const struct checker *checker, const struct node *node, bool condition,
                    const char *what_is_wrong) {
    if (!condition) {
        node_fail(checker->program, node, ERROR_INTERNAL, "%s.", what_is_wrong);
    }
}

static void define(struct checker *checker, const struct graph *graph, const struct node *node,
                   value_id value, value_id root) {
    struct value_state *state = &checker->values[value];
    require(checker, node, state->defined_in != graph, "A value is defined twice");
    require(checker, node, !checker->is_export || program_value(checker->program, value)->name.size,
            "A value has no name");
    state->defined_in = graph;
    state->root = root ? root : value;
}

static bool is_defined(const struct checker *checker, const struct graph *graph, value_id value) {
    return checker->values[value].defined_in == graph ||
           program_value(checker->program, value)->constant;
}

static void check_view_sizes(const struct checker *checker, const struct node *node) {
    const struct program *program = checker->program;
    struct view_call call;
    view_call_start(&call, program, node);
    FOR_EACH_RESULT (result, node) {
        value_id operand = view_operand(node, call.index);
        if (operand && result->kind == ARGUMENT_TENSOR) {
            view_describe(&call, checker->registry, program_type(program, operand),
                          program_type(program, result->value));
        }
    }
}

static void check_promise(const struct checker *checker, const struct node *node, bool aliases) {
    require(checker, node, !node_writes(node), "A write is left");
    require(checker, node, node->op->id != OP_GRAD_MODE, "A grad-mode region is left");
    bool is_free = checker->policy == VIEWS_FREE_RESHAPES && node_only_result(node) &&
                   !checker->values[node_only_result(node)].is_output;
    bool reshapes = node->op->id == OP_VIEW || node->op->id == OP_RESHAPE;
    require(checker, node, !aliases || checker->policy == VIEWS_ALLOWED || (is_free && reshapes),
            "A view is left");
    require(checker, node, !is_free || node->op->id != OP_VIEW_COPY, "A view_copy is left");
}

static void check_graph(struct checker *checker, const struct graph *graph);

/* A region's inputs are values of its parent, which must be the parent's again afterwards. */
static void check_bodies(struct checker *checker, const struct graph *graph,
                         const struct node *node) {
    FOR_EACH_BODY (body, node) {
        check_graph(checker, body);
    }
    FOR_EACH_OPERAND (operand, node) {
        checker->values[operand->value].defined_in = graph;
    }
}

static void check_graph(struct checker *checker, const struct graph *graph) {
    const struct program *program = checker->program;
    FOR_EACH_LEAF (input, graph->inputs.items, graph->inputs.count) {
        define(checker, graph, NULL, input->value, checker->values[input->value].root);
    }
    FOR_EACH_LEAF (output, graph->outputs.items, graph->outputs.count) {
        checker->values[output->value].is_output = true;
    }
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        context_poll(program->context);
        FOR_EACH_OPERAND (operand, node) {
            require(checker, node, is_defined(checker, graph, operand->value),
                    "A value is used before it is defined");
        }
        node_check_schema(program, node, ERROR_INTERNAL);
        if (op_has(node->op, OP_IS_VIEW | OP_IS_VIEW_COPY)) {
            check_view_sizes(checker, node);
        }
        if (op_has(node->op, OP_IS_HIGHER_ORDER)) {
            check_bodies(checker, graph, node);
        }
        bool aliases = node_may_alias(program, checker->registry, node);
        check_promise(checker, node, aliases && !op_has(node->op, OP_RETAINS));
        value_id root = aliases ? checker->values[view_operand(node, 0)].root : NO_VALUE;
        FOR_EACH_RESULT (result, node) {
            define(checker, graph, node, result->value,
                   root ? root : checker->values[result->value].root);
        }
    }
    FOR_EACH_LEAF (output, graph->outputs.items, graph->outputs.count) {
        require(checker, NULL, is_defined(checker, graph, output->value),
                "An output is not defined");
    }
}

/* A runtime copies mutation outputs into their inputs one after another. */
static void check_write_backs(struct checker *checker) {
    const struct program *program = checker->program;
    const struct graph *graph = program->graph;
    require(checker, NULL, program->output_specs.count == graph->outputs.count,
            "The signature does not match the outputs");
    for (uint32_t i = 0; i < graph->outputs.count; i++) {
        if (output_is_mutation(program->output_specs.items[i].kind)) {
            value_id input = graph->inputs.items[program->output_specs.items[i].input].value;
            checker->values[input].written_back = true;
        }
    }
    for (uint32_t i = 0; i < graph->outputs.count; i++) {
        const struct argument *output = &graph->outputs.items[i];
        if (output->kind != ARGUMENT_TENSOR) {
            continue;
        }
        struct value_state *state = &checker->values[output->value];
        const struct node *producer = program_value(program, output->value)->producer;
        require(checker, producer,
                program_value(program, state->root)->producer ||
                    !checker->values[state->root].written_back,
                "An output shares storage with an input that is written back");
        if (output_is_mutation(program->output_specs.items[i].kind)) {
            require(checker, producer, !state->written_back, "One node is written back twice");
            state->written_back = true;
        }
    }
}

static void check_program(void *data) {
    struct checker *checker = data;
    check_graph(checker, checker->program->graph);
    if (checker->is_export) {
        check_write_backs(checker);
    }
}

static void check(const struct program *program, const struct registry *registry,
                  enum view_policy policy, bool is_export) {
    struct context *context = program->context;
    /* The types that the kernels work out are only compared, so they are scratch too. */
    struct program checked = *program;
    checked.context = program->scratch;
    checked.recent_types = NEW_ARRAY(checked.context, const struct tensor_type *, RECENT_TYPES);
    struct checker checker = {
        &checked, registry, policy, is_export,
        NEW_ARRAY(checked.context, struct value_state, program->values.count)};
    if (context_run(context, check_program, &checker)) {
        return;
    }
    /* What a kernel would call a bad input program is our own work by now. */
    struct error found = *context->error;
    if (found.code == ERROR_INTERNAL || found.code == ERROR_INVALID_PROGRAM) {
        context_fail(context, ERROR_INTERNAL,
                     "The result failed our own check, so we hold it back. Please report this. %s",
                     found.detail);
    }
    context_unwind(context);
}

void structure_check(const struct program *program, const struct registry *registry,
                     enum view_policy policy) {
    check(program, registry, policy, true);
}

void structure_check_unfinished(const struct program *program, const struct registry *registry) {
    check(program, registry, VIEWS_ALLOWED, false);
}
