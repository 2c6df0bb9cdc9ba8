/* functionalize: removes every write.
 *
 * It runs each graph symbolically, keeping for every tensor the value that holds its current
 * contents (alias_set.h). What comes out has no write, only primitive views (step.h), and no node
 * whose meaning depends on strides: until `legalize`, a tensor is just its logical contents. This
 * file walks a graph and settles its inputs and outputs; the kernels handle the nodes. */
#include "passes/functionalize/functionalizer.h"
#include "passes/functionalize/vmap.h"
#include "passes/rewrite/rewriter.h"

/* The schema says which general mechanism serves an operator that has no kernel. */
static void by_schema(struct functionalizer *f, const struct node *unused) {
    (void)unused;
    struct node *node = f->node;
    const struct op *op = node->op;
    bool is_answered = op->schema.result_count == 1 && node->results[0].kind == ARGUMENT_NONE;
    if (is_answered && !node_must_run(node) && !node_writes(node)) {
        return; /* a question, such as `is_same_size`, whose answer the trace already used */
    }
    if (op_has(op, OP_IS_UNSUPPORTED)) {
        refuse_operator(f, "it depends on storage in a way that has no meaning without aliases. "
                           "Export the program without it.");
    } else if (op_has(op, OP_RETAINS)) {
        functionalize_retainer(f, node);
    } else if (op_has(op, OP_IS_VMAP)) {
        /* An example is a view of its batch by no step, so a write that crosses is refused. */
        functionalize_as_undecided(f, node);
    } else if (op_has(op, OP_IS_HIGHER_ORDER)) {
        functionalize_higher_order(f, node);
    } else if (op_has(op, OP_REBINDS)) {
        functionalize_rebinding(f, node);
    } else if (node_writes(node)) {
        (op_has(op, OP_IS_CUSTOM) ? functionalize_custom_write
                                  : functionalize_through_variant)(f, node);
    } else if (op_is_described_by_steps(op)) {
        functionalize_view(f, node);
    } else {
        functionalize_computation(f, node);
    }
}
BOXED_KERNEL(functionalizer, by_schema);

void functionalize_register_kernels(struct context *context, struct registry *registry) {
    registry->fallbacks[KEY_FUNCTIONALIZE] = &by_schema_kernel;
    dispatch_register(context, registry, KEY_FUNCTIONALIZE, computation_kernels);
    dispatch_register(context, registry, KEY_FUNCTIONALIZE, copy_kernels);
    dispatch_register(context, registry, KEY_FUNCTIONALIZE, split_kernels);
    dispatch_register(context, registry, KEY_FUNCTIONALIZE, rebinding_kernels);
    dispatch_register(context, registry, KEY_FUNCTIONALIZE, statistics_kernels);
    dispatch_register(context, registry, KEY_FUNCTIONALIZE, higher_order_kernels);
    dispatch_register(context, registry, KEY_FUNCTIONALIZE, control_flow_kernels);
    vmap_register_kernels(context, registry);
}

/* In a program that was compiled for `vulkan`, a tensor stands for the integer that it holds. We
 * read it again, so that the passes meet only one spelling. */
static void restore_scalar_read(struct functionalizer *f, value_id tensor) {
    struct program *program = f->program;
    if (!program_value(program, tensor)->held_as_scalar) {
        return;
    }
    struct value *held = program_value(program, tensor);
    struct value scalar = {.kind = VALUE_SYM_INT, .scalar = held->scalar};
    held->held_as_scalar = false;
    struct node *read = builder_node(&f->builder, f->run->registry->named[OP_ITEM],
                                     ARGUMENTS(argument_tensor(functionalizer_read(f, tensor))));
    value_id result = program_add_value(program, scalar);
    *builder_results(&f->builder, read, 1) = argument_value(program, result);
    builder_append(&f->builder, read);
    binding_of(f, tensor)->value = result;
}

void functionalize_node(struct functionalizer *f, struct node *node) {
    struct node *outer_node = f->node;
    const struct node *outer_origin = f->builder.origin;
    f->builder.origin = f->node = node;
    context_poll(f->program->context);
    uint8_t outer_faults = f->shape_faults;
    if (f->builder.tracks_sizes) {
        shapes_before_node(f);
    }
    dispatch_boxed(f->run->registry, KEY_FUNCTIONALIZE, f, f->program, node);
    if (f->builder.tracks_sizes) {
        shapes_after_node(f);
    }
    f->shape_faults = outer_faults;
    FOR_EACH_RESULT (result, node) {
        restore_scalar_read(f, result->value);
    }
    f->node = outer_node;
    f->builder.origin = outer_origin;
}

/* ---- Outputs ---- */

struct outputs {
    argument_list arguments;
    VECTOR(struct output_origin) origins;
    VECTOR(struct output_spec) specs;
};

/* An output keeps the format that a copy or a write into place gave it. The outputs of a body keep
 * theirs in any case, because PyTorch requires the strides of branches and iterations to agree. */
static enum layout_need output_need(struct functionalizer *f, const struct view *view) {
    const struct alias_set *set = view->set;
    if (f->graph == f->program->graph && !set->format && !set->writes.count) {
        return NEED_NOTHING;
    }
    return need_for_layout(f->program->syms, view->layout);
}

static void add_output(struct functionalizer *f, struct outputs *outputs, struct argument output,
                       const struct output_spec *spec) {
    struct context *context = f->program->context;
    struct output_origin origin = {0};
    if (output.kind == ARGUMENT_TENSOR) {
        struct view *view = tensor_of(f, output.value)->view;
        origin.storage = view->set->storage;
        origin.node = view->set->writer ? view->set->writer : view->origin;
        f->builder.origin = origin.node;
        if (!output.need && !(spec && output_is_mutation(spec->kind))) {
            output.need = output_need(f, view);
        }
        output.value = functionalizer_read(f, output.value);
    } else if (argument_is_value(&output)) {
        output.value = functionalizer_read_operand(f, &output);
    } else if (output.kind == ARGUMENT_LIST || output.kind == ARGUMENT_GRAPH) {
        node_fail(f->program, NULL, ERROR_INVALID_PROGRAM,
                  "An output of a graph must be one value or constant.");
    }
    VECTOR_PUSH(context, &outputs->arguments, output);
    VECTOR_PUSH(context, &outputs->origins, origin);
    if (spec) {
        VECTOR_PUSH(context, &outputs->specs, *spec);
    }
}

/* A runtime copies new contents into an input, and can do nothing else to it. */
static const struct view *final_view_of_input(struct functionalizer *f, value_id input) {
    const struct tensor_object *tensor = binding_of(f, input)->tensor;
    if (!tensor) {
        return NULL;
    }
    const struct view *view = tensor->view;
    alias_set_require_certain(&f->builder, view->set);
    if (view->set->storage != input || view->conjugated || view->negated ||
        !region_equal(view->layout, view->set->base->layout)) {
        node_fail(f->program, view->origin, ERROR_INPUT_RESHAPED,
                  "This leaves the input %.*s with another shape or storage, which a functional "
                  "program cannot hand back. Change a view or a clone of it instead.",
                  SPAN_ARGS(program_value(f->program, input)->name));
    }
    return view;
}

const struct view *written_input(struct functionalizer *f, const struct argument *input) {
    const struct view *view =
        input->kind == ARGUMENT_TENSOR ? final_view_of_input(f, input->value) : NULL;
    return view && view->set->writes.count ? view : NULL;
}

static void add_mutations(struct functionalizer *f, struct outputs *outputs, const bool *declared) {
    static const enum output_kind kinds[] = {[INPUT_USER] = OUTPUT_USER_INPUT_MUTATION,
                                             [INPUT_PARAMETER] = OUTPUT_PARAMETER_MUTATION,
                                             [INPUT_BUFFER] = OUTPUT_BUFFER_MUTATION};
    for (uint32_t i = 0; i < f->graph->inputs.count; i++) {
        struct argument input = f->graph->inputs.items[i];
        if (written_input(f, &input) && !declared[i]) {
            const struct input_spec *spec = &f->program->input_specs.items[i];
            add_output(f, outputs, input,
                       &(struct output_spec){
                           .kind = kinds[spec->kind], .target = spec->target, .input = i});
            pass_count(f->run, "inputs_written_back");
        }
    }
}

/* PyTorch wants tokens first, then mutations, then the rest. */
static void settle_program_outputs(struct functionalizer *f, struct outputs *outputs) {
    struct program *program = f->program;
    const argument_list *old = &f->graph->outputs;
    const struct output_spec *specs = program->output_specs.items;
    size_t most = (size_t)old->count + f->graph->inputs.count;
    VECTOR_RESERVE(program->context, &outputs->arguments, most);
    VECTOR_RESERVE(program->context, &outputs->origins, most);
    VECTOR_RESERVE(program->context, &outputs->specs, most);
    bool *declared = NEW_ARRAY(program->scratch, bool, f->graph->inputs.count);
    for (uint32_t i = 0; i < old->count; i++) {
        if (output_is_mutation(specs[i].kind)) {
            declared[specs[i].input] = true;
        }
    }
    uint32_t i = 0;
    for (; i < old->count && (specs[i].kind == OUTPUT_TOKEN || output_is_mutation(specs[i].kind));
         i++) {
        add_output(f, outputs, old->items[i], &specs[i]);
    }
    add_mutations(f, outputs, declared);
    for (; i < old->count; i++) {
        add_output(f, outputs, old->items[i], &specs[i]);
    }
    program->output_specs.items = outputs->specs.items;
    program->output_specs.count = program->output_specs.capacity = outputs->specs.count;
}

/* ---- Graphs ---- */

static void functionalize_nodes(struct functionalizer *f) {
    struct graph *graph = f->graph;
    f->builder = builder_start(f->program, f->run->registry, graph, (node_list){0});
    f->builder.origin = graph->nodes.count ? graph->nodes.items[0] : NULL;
    for (uint32_t i = 0; i < graph->inputs.count; i++) {
        if (argument_is_value(&graph->inputs.items[i])) {
            binding_of(f, graph->inputs.items[i].value)->input = i + 1;
            restore_scalar_read(f, graph->inputs.items[i].value);
        }
    }
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        functionalize_node(f, graph->nodes.items[i]);
    }
}

void functionalize_finish(struct functionalizer *f) {
    struct graph *graph = f->graph;
    struct outputs outputs = {0};
    if (graph == f->program->graph) {
        settle_program_outputs(f, &outputs);
    } else {
        for (uint32_t i = 0; i < graph->outputs.count; i++) {
            add_output(f, &outputs, graph->outputs.items[i], NULL);
        }
    }
    near_aliases_rule_out(f);
    graph->nodes = f->builder.nodes;
    graph->outputs = outputs.arguments;
    graph->output_origins = outputs.origins.items;
}

static const struct autocast *switched_off(struct context *context, const struct autocast *region,
                                           const struct autocast *others) {
    for (; region; region = region->outer) {
        if (region->settings[AUTOCAST_ENABLED].integer) {
            struct autocast *off = COPY_ARRAY(context, struct autocast, region, 1);
            off->settings[AUTOCAST_ENABLED].integer = false;
            off->outer = others;
            others = off;
        }
    }
    return others;
}

struct functionalizer *functionalize_body(struct functionalizer *outer, struct graph *body) {
    struct functionalizer *f = NEW(outer->program->scratch, struct functionalizer);
    *f = (struct functionalizer){
        .run = outer->run,
        .outer = outer,
        .assumptions = outer->assumptions,
        .assumptions_asserted = outer->assumptions_asserted,
        .program = outer->program,
        .graph = body,
        .bindings = outer->bindings,
        .allows_empty = outer->allows_empty,
        .without_autocast =
            switched_off(outer->program->context, outer->autocast, outer->without_autocast),
    };
    FOR_EACH_LEAF (input, body->inputs.items, body->inputs.count) {
        binding_of(f, input->value)->shape_faults |=
            input->kind == ARGUMENT_TENSOR ? outer->shape_faults & SHAPE_UNTRUE : 0;
    }
    functionalize_nodes(f);
    FOR_EACH_LEAF (output, body->outputs.items, body->outputs.count) {
        uint8_t faults = binding_of(f, output->value)->shape_faults;
        outer->shape_faults |= faults & SHAPE_CORRECTED ? faults | SHAPE_SIZES_UNTRUE : faults;
    }
    return f;
}

void functionalize(struct pass_run *run) {
    struct program *program = run->program;
    binding_table bindings = {0};
    uint32_t original_values = program->values.count;
    SIDE_ARRAY_COVER(program->scratch, &bindings, original_values);
    struct functionalizer f = {.run = run,
                               .program = program,
                               .graph = program->graph,
                               .bindings = &bindings,
                               .assumptions = &(shape_assumptions){0},
                               .allows_empty = program_allows_empty_inputs(program)};
    tied_weights_prepare(&f);
    functionalize_nodes(&f);
    functionalize_finish(&f);
    for (value_id id = 1; id < original_values; id++) {
        const struct tensor_object *tensor = bindings.items[id].tensor;
        program_value(program, id)->overwritten = tensor && tensor->view->set->writes.count;
    }
    program->functional = run->changed = true;
    remove_unused_moves(run);
    vmap_lower(run);
}
