/* bind-weights: what a method writes becomes state, and every other stored tensor a constant. */
#include "passes/backends/backend.h"
#include "passes/rewrite/rewriter.h"

static const struct state *find_state(const struct shared_memory *shared, struct span name) {
    struct table_probe probe = table_probe(&shared->states_by_name, span_hash(name));
    for (uint32_t number; (number = table_next(&probe));) {
        if (span_equal(shared->states.items[number - 1].name, name)) {
            return &shared->states.items[number - 1];
        }
    }
    return NULL;
}

static void place_state(struct shared_memory *shared, const struct program *program,
                        struct state *state) {
    const struct tensor_type *type = state->type;
    uint64_t bytes =
        type_is_static(type)
            ? (uint64_t)(tensor_type_count(program->syms, type) * dtype_width(type->dtype))
            : 0;
    state->offset = shared->state_bytes;
    shared->state_bytes += align_up(bytes ? bytes : 1, TENSOR_ALIGNMENT);
}

void shared_memory_add_states(struct shared_memory *shared, const struct program *program) {
    struct context *context = program->context;
    for (uint32_t i = 0; i < program->output_specs.count; i++) {
        const struct output_spec *spec = &program->output_specs.items[i];
        bool is_state =
            spec->kind == OUTPUT_BUFFER_MUTATION || spec->kind == OUTPUT_PARAMETER_MUTATION;
        if (!is_state || find_state(shared, spec->target)) {
            continue;
        }
        const struct tensor_type *type =
            program_type(program, program->graph->inputs.items[spec->input].value);
        struct state state = {spec->target, .type = type};
        place_state(shared, program, &state);
        VECTOR_PUSH(context, &shared->states, state);
        table_insert(context, &shared->states_by_name, span_hash(spec->target),
                     shared->states.count);
    }
}

void lowering_hand_over_state(struct pass_run *run, uint32_t output) {
    struct graph *graph = run->program->graph;
    struct shared_memory *shared = run->lowering->shared;
    uint32_t input = run->program->output_specs.items[output].input;
    shared->states.items[run->lowering->states[input] - shared->states.items].is_delegated = true;
    graph->outputs.items[output].value = graph->inputs.items[input].value;
}

void shared_memory_pack_states(struct shared_memory *shared, const struct program *program) {
    shared->state_bytes = 0;
    for (uint32_t i = 0; i < shared->states.count; i++) {
        if (!shared->states.items[i].is_delegated) {
            place_state(shared, program, &shared->states.items[i]);
        }
    }
}

static bool same_contents_type(const struct tensor_type *a, const struct tensor_type *b) {
    return a->dtype == b->dtype && type_is_static(a) && tensor_type_same_sizes(a, b);
}

static void bind_input(struct pass_run *run, uint32_t index) {
    struct program *program = run->program;
    struct lowering *lowering = run->lowering;
    const struct input_spec *spec = &program->input_specs.items[index];
    value_id input = program->graph->inputs.items[index].value;
    const struct tensor_type *type = program_type(program, input);
    struct weight weight = lowering->weights->find(lowering->weights, spec);
    if (!same_contents_type(weight.type, type)) {
        node_fail(
            program, NULL, ERROR_INVALID_PROGRAM,
            "`%.*s` is stored with another dtype or other sizes than the graph gives it. Export and save the program again.",
            SPAN_ARGS(spec->target));
    }
    if (type->layout != LAYOUT_STRIDED) {
        node_fail(
            program, NULL, ERROR_NOT_LOWERABLE,
            "`%.*s` is sparse, and the runtime has only dense tensors. Call to_dense() on it before the export.",
            SPAN_ARGS(spec->target));
    }
    const struct constant *contents = constant_of_weight(program, lowering->weights, weight);
    const struct state *state =
        spec->kind == INPUT_TENSOR_CONSTANT ? NULL : find_state(lowering->shared, spec->target);
    if (state && !same_contents_type(state->type, type)) {
        node_fail(
            program, NULL, ERROR_NOT_LOWERABLE,
            "Methods share a written buffer by its name, but `%.*s` has another dtype or other sizes in each. Rename one of them.",
            SPAN_ARGS(spec->target));
    }
    lowering->states[index] = state;
    *(state ? &lowering->initial_contents[index] : &program_value(program, input)->constant) =
        contents;
    pass_count(run, state ? "states" : "constants");
}

void bind_weights(struct pass_run *run) {
    struct program *program = run->program;
    const argument_list *inputs = &program->graph->inputs;
    run->changed |= remove_unused(run, node_can_be_skipped) > 0;
    run->lowering->states = NEW_ARRAY(program->context, const struct state *, inputs->count);
    run->lowering->initial_contents =
        NEW_ARRAY(program->context, const struct constant *, inputs->count);
    /* `remove_unused` has left a mark on each value that is used. */
    for (uint32_t i = 0; i < program->output_specs.count; i++) {
        const struct output_spec *spec = &program->output_specs.items[i];
        if (output_is_mutation(spec->kind)) {
            run->uses.items[inputs->items[spec->input].value] = true;
        }
    }
    for (uint32_t i = 0; i < inputs->count; i++) {
        enum input_kind kind = program->input_specs.items[i].kind;
        bool is_stored =
            kind == INPUT_PARAMETER || kind == INPUT_BUFFER || kind == INPUT_TENSOR_CONSTANT;
        if (is_stored && inputs->items[i].kind == ARGUMENT_TENSOR &&
            run->uses.items[inputs->items[i].value]) {
            bind_input(run, i);
        }
    }
    bound_sizes(run);
}
