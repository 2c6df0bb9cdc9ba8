#include "passes/backends/vulkan/analysis.h"

#include <math.h>

#include "passes/backends/vulkan/rules.h"

/* The value whose facts say why a node is unsupported. */
static value_id first_result(const struct node *node) {
    FOR_EACH_RESULT (result, node) {
        return result->value;
    }
    return NO_VALUE;
}

static void scan_integers(void *data, struct span piece) {
    double *magnitude = data;
    for (size_t at = 0; at < piece.size; at += sizeof(int64_t)) {
        int64_t element;
        memcpy(&element, piece.data + at, sizeof element);
        *magnitude = fmax(*magnitude, fabs((double)element));
    }
}

static void note_operands(const struct program *program, struct vk_facts *facts,
                          const struct node *node) {
    FOR_EACH_OPERAND (operand, node) {
        const struct constant *constant = program_value(program, operand->value)->constant;
        struct vk_facts *own = &facts[operand->value];
        if (own->uses++ == 0 && constant && constant->layout->dtype == DTYPE_INT64) {
            own->magnitude = 0;
            constant_write(constant, (struct sink){scan_integers, &own->magnitude});
        }
    }
}

static void note_outputs(const struct program *program, struct vk_facts *facts) {
    const struct graph *graph = program->graph;
    for (uint32_t i = 0; i < graph->outputs.count; i++) {
        const struct output_spec *spec = &program->output_specs.items[i];
        if (spec->kind == OUTPUT_BUFFER_MUTATION || spec->kind == OUTPUT_PARAMETER_MUTATION) {
            facts[graph->inputs.items[spec->input].value].write_back = i + 1;
        }
        FOR_EACH_LEAF (output, &graph->outputs.items[i], 1) {
            facts[output->value].uses++;
            facts[output->value].is_needed_outside = true;
        }
    }
}

static void try_rule(const struct program *program, struct vk_facts *facts,
                     const struct node *node) {
    struct vk_builder b = vk_builder_start(program, facts);
    struct vk_facts *own = &facts[first_result(node)];
    own->why_unsupported = vk_translate(&b, node);
    if (own->why_unsupported) {
        return;
    }
    const struct vk_tensor *result = vk_tensor(&b, *vk_entry(&b, &b.ids, first_result(node)));
    own->magnitude = result ? result->magnitude : own->magnitude;
    for (uint32_t i = 0; i < b.sources.count; i++) {
        facts[b.sources.items[i]].is_read_on_host |= !vk_tensor(&b, b.graph.inputs.items[i]);
    }
}

/* A scalar that the host needs is computed there, so that it neither waits for a partition nor is
 * narrowed. The exception is the size of a tensor that is on the device. */
static bool is_better_on_host(const struct program *program, const struct vk_facts *facts,
                              const struct node *node) {
    if (node->results->kind != ARGUMENT_SYM_INT || !facts[node->results->value].is_needed_outside) {
        return false;
    }
    const struct node *producer = node->op->id == OP_SYM_SIZE
                                      ? program_value(program, node_operand(node, 0))->producer
                                      : NULL;
    return !producer || facts[first_result(producer)].why_unsupported;
}

const void *vk_analyze(const struct pass_run *run) {
    const struct program *program = run->program;
    const node_list *nodes = &program->graph->nodes;
    struct vk_facts *facts = NEW_ARRAY(program->scratch, struct vk_facts, program->values.count);
    for (value_id value = 0; value < program->values.count; value++) {
        facts[value].magnitude = INFINITY;
    }
    for (uint32_t i = 0; i < nodes->count; i++) {
        note_operands(program, facts, nodes->items[i]);
    }
    note_outputs(program, facts);
    for (uint32_t i = 0; i < nodes->count; i++) {
        try_rule(program, facts, nodes->items[i]);
    }
    for (uint32_t i = nodes->count; i--;) {
        const struct node *node = nodes->items[i];
        const char **reason = &facts[first_result(node)].why_unsupported;
        if (!*reason && is_better_on_host(program, facts, node)) {
            *reason = "the host needs its result";
        }
        FOR_EACH_OPERAND (operand, node) {
            facts[operand->value].is_needed_outside |= *reason != NULL;
        }
    }
    return facts;
}

const char *vk_why_unsupported(const struct program *program, const void *analysis,
                               const struct node *node) {
    const struct vk_facts *facts = analysis;
    if (facts) {
        return facts[first_result(node)].why_unsupported;
    }
    struct vk_builder b = vk_builder_start(program, NULL);
    return vk_translate(&b, node);
}
