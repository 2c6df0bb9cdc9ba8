/* bind-weights: what a method writes becomes state, and every other stored tensor a constant. */
#include "passes/device/backend.h"
#include "passes/rewrite/rewriter.h"

struct weight lowering_find_weight(const struct pass_run *run, uint32_t input) {
    const struct program *program = run->program;
    const struct input_spec *spec = &program->input_specs.items[input];
    const struct tensor_type *type =
        program_type(program, program->graph->inputs.items[input].value);
    struct weight weight = run->lowering->weights->find(run->lowering->weights, spec);
    if (weight.type->dtype != type->dtype || !tensor_type_same_sizes(weight.type, type)) {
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
    return weight;
}

static void bind_input(struct pass_run *run, uint32_t index) {
    struct program *program = run->program;
    value_id input = program->graph->inputs.items[index].value;
    bool is_used = run->uses.items[input];
    run->lowering->states[index] = state_bind(run, index, is_used);
    if (run->lowering->states[index]) {
        pass_count(run, "states");
    } else if (is_used) {
        const struct shared_memory *shared = run->lowering->shared;
        const struct input_spec *spec = &program->input_specs.items[index];
        struct weight weight = lowering_find_weight(run, index);
        const struct constant *constant =
            constant_of_weight(program, run->lowering->weights, weight);
        program_value(program, input)->constant = constant_with_origin(
            constant,
            (struct origin){spec->target, constant_count(constant), spec->kind == INPUT_PARAMETER,
                            selection_has(&shared->keep_float, weight),
                            selection_has(&shared->external_weights, weight)});
        pass_count(run, "constants");
    }
}

void bind_weights(struct pass_run *run) {
    struct program *program = run->program;
    const argument_list *inputs = &program->graph->inputs;
    run->changed |= remove_unused(run, node_can_be_skipped) > 0;
    run->lowering->states = NEW_ARRAY(program->context, struct state *, inputs->count);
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
        if (is_stored && inputs->items[i].kind == ARGUMENT_TENSOR) {
            bind_input(run, i);
        }
    }
    bound_sizes(run);
}
