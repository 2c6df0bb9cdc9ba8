/* Runs both programs on the machine of equivalence/machine.h, and compares what a caller can see:
 * the effects, the outputs, and the final contents of the inputs. */
#include "passes/verify/equivalence.h"

#include <inttypes.h>

#include "passes/verify/equivalence/call.h"

enum {
    /* A unit is one step in following an element, and takes a few nanoseconds. */
    WORK_FOR_A_PROGRAM = 30000000,
    WORK_FOR_A_NODE = 3000,
};

/* ---- Kernels ---- */

BOXED_KERNEL(element_call, call_by_schema);

void equivalence_register_kernels(struct context *context, struct registry *registry) {
    registry->fallbacks[KEY_ELEMENT] = &call_by_schema_kernel;
    dispatch_register(context, registry, KEY_ELEMENT, element_view_kernels);
    dispatch_register(context, registry, KEY_ELEMENT, element_shape_kernels);
    dispatch_register(context, registry, KEY_ELEMENT, element_conversion_kernels);
    dispatch_register(context, registry, KEY_ELEMENT, element_copy_kernels);
    dispatch_register(context, registry, KEY_ELEMENT, element_composite_kernels);
    dispatch_register(context, registry, KEY_ELEMENT, element_control_kernels);
    dispatch_register(context, registry, KEY_ELEMENT, element_higher_order_kernels);
    /* A view's kernel serves its `_copy` variant, and the form that rebinds its operand. */
    for (uint32_t i = 1; i < registry->own->ops.count; i++) {
        struct op *op = registry->own->ops.items[i];
        if (op->copy_variant) {
            registry_edit(context, registry, op->copy_variant->name)->kernels[KEY_ELEMENT] =
                op->kernels[KEY_ELEMENT];
        }
        if (op_has(op, OP_REBINDS) && op->functional_variant && !op->kernels[KEY_ELEMENT]) {
            op->kernels[KEY_ELEMENT] = op->functional_variant->kernels[KEY_ELEMENT];
        }
    }
}

/* ---- Running a program ---- */

struct outcome {
    struct machine *machine;
    struct input_state *inputs;      /* parallel to the graph's */
    VECTOR(struct argument) outputs; /* all but the mutations */
};

/* As a runtime does: one after another, and before the caller sees any output. */
static void write_back(struct outcome *outcome, uint32_t output) {
    struct machine *machine = outcome->machine;
    const struct program *program = machine->program;
    const struct argument *contents = &program->graph->outputs.items[output];
    const struct tensor *input = outcome->inputs[program->output_specs.items[output].input].tensor;
    check_require(machine->check, input && contents->kind == ARGUMENT_TENSOR);
    /* An output program must not depend on that order. What an input program means by doing so is
     * not defined. */
    if (input->storage->is_output && !machine->is_compiled) {
        machine->check->doubt =
            "An output of the input program is a view of an input that is written back.";
    }
    input->storage->aliases_unknown = false;
    tensor_assign(machine->check, input, machine_tensor(machine, contents->value));
}

static struct outcome run_program(struct comparison *comparison, const struct program *program,
                                  bool is_compiled) {
    struct check *check = &comparison->check;
    const struct graph *graph = program->graph;
    check->program = program;
    check->read_undefined = false;
    struct machine *machine = machine_create(comparison, program, is_compiled);
    struct outcome outcome = {
        machine, .inputs = NEW_ARRAY(check->context, struct input_state, graph->inputs.count)};
    machine_start(machine, graph);
    for (uint32_t i = 0; i < graph->inputs.count; i++) {
        outcome.inputs[i] = machine_watch_input(machine, &graph->inputs.items[i]);
    }
    machine_run(machine, graph);
    FOR_EACH_LEAF (output, graph->outputs.items, graph->outputs.count) {
        if (output->kind == ARGUMENT_TENSOR) {
            machine_tensor(machine, output->value)->storage->is_output = true;
        }
    }
    for (uint32_t i = 0; i < graph->outputs.count; i++) {
        if (output_is_mutation(program->output_specs.items[i].kind)) {
            write_back(&outcome, i);
        } else {
            VECTOR_PUSH(check->context, &outcome.outputs, graph->outputs.items[i]);
        }
    }
    return outcome;
}

/* ---- Comparing ---- */

struct trial {
    struct comparison comparison;
    const struct program *original;
    const struct program *compiled;
};

/* A difference spreads to all that is computed from it, so name the node where it may begin. */
static const struct node *first_stray_node(const struct comparison *comparison) {
    for (uint32_t i = 0; i < comparison->computations.entries.count; i++) {
        const struct computation *computation = comparison->computations.entries.items[i].value;
        if (!computation->in_original) {
            return computation->node;
        }
    }
    return NULL;
}

static _Noreturn void refute(struct trial *trial, const struct node *node, struct span difference) {
    struct check *check = &trial->comparison.check;
    if (check->doubt || check->read_undefined) {
        check_give_up(check,
                      check->doubt ? check->doubt : "The input program reads undefined elements.");
    }
    const struct node *stray = first_stray_node(&trial->comparison);
    struct span hint = SPAN("");
    if (stray) {
        hint = context_format(check->context, " The input program has no computation like `%.*s`.",
                              SPAN_ARGS(node_label(trial->compiled, stray)));
    }
    node_fail(trial->compiled, stray ? stray : node, ERROR_REFUTED,
              "%.*s%.*s This is a fault in dealias; please report it with the input program.",
              SPAN_ARGS(difference), SPAN_ARGS(hint));
}

static struct span describe_source(const struct program *program, const struct source *source) {
    if (source->node) {
        return context_format(program->context, "`%.*s`",
                              SPAN_ARGS(node_label(program, source->node)));
    }
    if (source->step == 0) {
        return source->is_undefined ? SPAN("undefined memory") : SPAN("a zero");
    }
    return SPAN("an input");
}

static struct span describe_index(struct context *context, const int64_t *index, uint32_t rank) {
    struct span text = SPAN("");
    for (uint32_t i = 0; i < rank; i++) {
        text = context_format(context, "%.*s%s%" PRId64, SPAN_ARGS(text), i ? ", " : "", index[i]);
    }
    return text;
}

/* `node` is the output program's, and is blamed if no better one is found. */
static void compare_tensors(struct trial *trial, struct span what, const struct node *node,
                            const struct tensor *expected, const struct tensor *actual) {
    struct check *check = &trial->comparison.check;
    if (!tensor_same_sizes(expected, actual) || expected->coding.dtype != actual->coding.dtype) {
        refute(trial, node,
               context_format(check->context, "The dtype or the sizes of %.*s differ.",
                              SPAN_ARGS(what)));
    }
    const struct probes *probes = prober_choose(&trial->comparison.prober, expected);
    for (size_t i = 0; i < probes->count; i++) {
        const int64_t *index = probes->indexes + i * expected->rank;
        const struct source *sources[2];
        bool read_undefined = check->read_undefined;
        uint64_t found = tensor_read(check, actual, index, &sources[1]);
        check->read_undefined = read_undefined;
        if (tensor_read(check, expected, index, &sources[0]) != found) {
            refute(trial, node,
                   context_format(check->context,
                                  "Element [%.*s] of %.*s differs: it comes from %.*s in the "
                                  "input program, and from %.*s in the output program.",
                                  SPAN_ARGS(describe_index(check->context, index, expected->rank)),
                                  SPAN_ARGS(what),
                                  SPAN_ARGS(describe_source(trial->original, sources[0])),
                                  SPAN_ARGS(describe_source(trial->compiled, sources[1]))));
        }
    }
}

static void compare_effects(struct trial *trial, const struct effect_scope *expected,
                            const struct effect_scope *actual) {
    struct context *context = trial->comparison.check.context;
    for (uint32_t i = 0; i < expected->effects.count || i < actual->effects.count; i++) {
        const struct effect *wanted =
            i < expected->effects.count ? &expected->effects.items[i] : NULL;
        const struct effect *found = i < actual->effects.count ? &actual->effects.items[i] : NULL;
        if (!wanted || !found || wanted->identity != found->identity) {
            struct span none = SPAN("none");
            refute(trial, found ? found->node : NULL,
                   context_format(
                       context,
                       "Draw or effect %" PRIu32
                       " differs: it is %.*s in the input program, and %.*s in "
                       "the output program.",
                       i, SPAN_ARGS(wanted ? node_label(trial->original, wanted->node) : none),
                       SPAN_ARGS(found ? node_label(trial->compiled, found->node) : none)));
        }
    }
}

static void compare_outputs(struct trial *trial, const struct outcome *expected,
                            const struct outcome *actual) {
    struct context *context = trial->comparison.check.context;
    for (uint32_t i = 0; i < expected->outputs.count; i++) {
        const struct argument *wanted = &expected->outputs.items[i];
        const struct argument *found = &actual->outputs.items[i];
        struct span what = context_format(context, "output %" PRIu32, i);
        const struct node *node = argument_is_value(found)
                                      ? program_value(trial->compiled, found->value)->producer
                                      : NULL;
        if (wanted->kind == ARGUMENT_TENSOR && found->kind == ARGUMENT_TENSOR) {
            compare_tensors(trial, what, node, machine_tensor(expected->machine, wanted->value),
                            machine_tensor(actual->machine, found->value));
        } else if (machine_identify(expected->machine, wanted, NULL) !=
                   machine_identify(actual->machine, found, NULL)) {
            refute(trial, node, context_format(context, "The value of %s differs.", what.data));
        }
    }
}

static void compare_inputs(struct trial *trial, const struct outcome *expected,
                           const struct outcome *actual) {
    struct check *check = &trial->comparison.check;
    for (uint32_t i = 0; i < trial->original->graph->inputs.count; i++) {
        struct input_state wanted = expected->inputs[i];
        struct input_state found = actual->inputs[i];
        if (wanted.tensor && found.tensor &&
            (input_was_written(wanted) || input_was_written(found))) {
            struct span name = trial->original->input_specs.items[i].target;
            compare_tensors(trial,
                            context_format(check->context, "the input `%.*s`", SPAN_ARGS(name)),
                            NULL, wanted.tensor, found.tensor);
        }
    }
}

static void run_trial(void *data) {
    struct trial *trial = data;
    struct comparison *comparison = &trial->comparison;
    prober_note_borders(&comparison->prober, trial->original, trial->original->graph);
    prober_note_borders(&comparison->prober, trial->compiled, trial->compiled->graph);
    struct outcome actual = run_program(comparison, trial->compiled, true);
    comparison->prober.elements = comparison->prober.elements_followed = 0; /* count each once */
    struct outcome expected = run_program(comparison, trial->original, false);
    if (trial->original->graph->inputs.count != trial->compiled->graph->inputs.count ||
        expected.outputs.count != actual.outputs.count) {
        refute(trial, NULL, SPAN("The numbers of inputs or outputs differ."));
    }
    compare_effects(trial, expected.machine->scope, actual.machine->scope);
    compare_outputs(trial, &expected, &actual);
    compare_inputs(trial, &expected, &actual);
}

/* Any error but a refutation means that something could not be followed. */
static struct verification unknown_unless_refuted(const struct trial *trial) {
    struct context *context = trial->compiled->context;
    struct error error = *context->error;
    if (error.code == ERROR_REFUTED) {
        context_unwind(context);
    }
    *context->error = (struct error){0};
    struct verification unknown = {.verdict = VERDICT_UNKNOWN};
    if (error.code == ERROR_MEMORY_LIMIT) {
        context_drop_scratch(context);
        unknown.reason = "The check ran out of memory.";
    } else if (error.code == ERROR_DEADLINE) {
        unknown.reason = "The check ran out of time.";
    } else if (error.node[0]) {
        bool in_compiled = trial->comparison.check.program == trial->compiled;
        unknown.reason = context_format(context, "At `%s` in the %s program: %s", error.node,
                                        in_compiled ? "output" : "input", error.detail)
                             .data;
    } else {
        unknown.reason = context_format(context, "%s", error.detail).data;
    }
    return unknown;
}

/* The checker gets half of the time that is left, so that the output can still be written. */
static uint64_t halfway_to(uint64_t deadline) {
    uint64_t now = context_clock();
    return deadline > now ? now + (deadline - now) / 2 : deadline;
}

struct verification equivalence_compare(const struct registry *registry,
                                        const struct program *original,
                                        const struct program *compiled) {
    struct context scratch = *compiled->scratch;
    scratch.deadline = halfway_to(compiled->context->deadline);
    uint32_t node_count = graph_count_nodes(original->graph);
    int64_t work = WORK_FOR_A_PROGRAM + (int64_t)WORK_FOR_A_NODE * node_count;
    struct trial trial = {{registry, .check = {&scratch, work, .program = compiled}},
                          .original = original,
                          .compiled = compiled};
    struct check *check = &trial.comparison.check;
    trial.comparison.prober = prober_create(check, node_count);
    if (!context_run(compiled->context, run_trial, &trial)) {
        return unknown_unless_refuted(&trial);
    }
    return (struct verification){.verdict = check->sampled ? VERDICT_SAMPLED : VERDICT_PROVED,
                                 .reason = check->sampled,
                                 .elements = trial.comparison.prober.elements,
                                 .elements_followed = trial.comparison.prober.elements_followed};
}
