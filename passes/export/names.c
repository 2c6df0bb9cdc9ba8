/* PyTorch's loader has one namespace in each graph for values, for nodes with no or several
 * results, and for subgraphs. It turns the names into Python variables, so a new name is its
 * operator's with a number, which no keyword or builtin is. */
#include "passes/export/names.h"

#include "passes/export/python_names.h"
#include "proto/ir/listing.h"

struct namer {
    struct program *program;
    struct name_set taken;
    SIDE_ARRAY(uint32_t) last_numbers; /* parallel to `taken`, for those that are stems */
    VECTOR(struct nameless) nameless;
    bool avoids_getitem; /* the loader will make up such names itself */
};

struct nameless {
    struct span *name;
    struct span stem;
};

static struct span stem_of(const struct node *node) {
    struct span stem = op_has_schema(node->op) ? node->op->schema.name : node->target;
    stem = span_after_last(stem, '.');
    for (const char *start = stem.data; start < stem.data + stem.size; start++) {
        if (*start != '_') {
            return (struct span){start, (size_t)(stem.data + stem.size - start)};
        }
    }
    return SPAN("value");
}

static void claim(struct namer *namer, struct span *name, struct span stem) {
    bool is_usable =
        name->size && !(namer->avoids_getitem && span_starts_with(*name, SPAN("getitem")));
    if (!is_usable || !name_set_add(namer->program->scratch, &namer->taken, *name)) {
        VECTOR_PUSH(namer->program->scratch, &namer->nameless, ((struct nameless){name, stem}));
    }
}

static void name_graph(struct program *program, struct graph *graph);

/* An autocast region holds values of its parent, so it shares the parent's namespace. */
static void claim_nodes(struct namer *namer, const struct graph *graph) {
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        struct node *node = graph->nodes.items[i];
        bool is_region = node->op->id == OP_AUTOCAST;
        FOR_EACH_BODY (body, node) {
            claim(namer, &body->name, SPAN("submod"));
            if (is_region) {
                claim_nodes(namer, body);
            } else {
                name_graph(namer->program, body);
            }
        }
        if (!node_only_result(node)) {
            claim(namer, &node->name, stem_of(node));
        }
        FOR_EACH_LEAF (result, node->results, is_region ? 0 : node->result_count) {
            claim(namer, &program_value(namer->program, result->value)->name, stem_of(node));
        }
    }
}

static struct span fresh_name(struct namer *namer, struct span stem) {
    struct context *scratch = namer->program->scratch;
    uint32_t index = name_set_intern(scratch, &namer->taken, stem);
    char *text = context_alloc_raw(namer->program->context, stem.size + sizeof "_4294967295", 1);
    memcpy(text, stem.data, stem.size);
    text[stem.size] = '_';
    for (;;) {
        uint32_t number = ++*SIDE_ARRAY_AT(scratch, &namer->last_numbers, index);
        size_t size = stem.size + 1;
        for (uint32_t rest = number; rest; rest /= 10) {
            size++;
        }
        for (size_t at = size; number; number /= 10) {
            text[--at] = (char)('0' + number % 10);
        }
        if (name_set_add(scratch, &namer->taken, (struct span){text, size})) {
            return (struct span){text, size};
        }
    }
}

static bool has_nested_results(const struct graph *graph) {
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        for (uint32_t j = 0; node->result_count > 1 && j < node->result_count; j++) {
            if (node->results[j].kind == ARGUMENT_LIST) {
                return true;
            }
        }
    }
    return false;
}

static bool writes_back_user_input(const struct program *program) {
    for (uint32_t i = 0; i < program->output_specs.count; i++) {
        if (program->output_specs.items[i].kind == OUTPUT_USER_INPUT_MUTATION) {
            return true;
        }
    }
    return false;
}

/* `module()` renames an input that has a reserved name, and then looks for a written input under
 * its old name: it finds none, or another input that it has given that name meanwhile. */
static void claim_inputs(struct namer *namer, const struct graph *graph) {
    const struct program *program = namer->program;
    bool renames = graph == program->graph && writes_back_user_input(program);
    for (uint32_t i = 0; i < graph->inputs.count; i++) {
        FOR_EACH_LEAF (input, &graph->inputs.items[i], 1) {
            struct span *name = &program_value(program, input->value)->name;
            struct span stem = SPAN("input");
            if (renames && program->input_specs.items[i].kind == INPUT_USER &&
                python_name_is_reserved(*name)) {
                stem = *name;
                *name = SPAN("");
            }
            claim(namer, name, stem);
        }
    }
}

static void name_graph(struct program *program, struct graph *graph) {
    struct namer namer = {.program = program};
    size_t expected = (size_t)graph->nodes.count + graph->inputs.count + graph->nodes.count / 4;
    table_reserve(program->scratch, &namer.taken.index, expected);
    VECTOR_RESERVE(program->scratch, &namer.taken.names, expected);
    claim_inputs(&namer, graph);
    namer.avoids_getitem = has_nested_results(graph);
    claim_nodes(&namer, graph);
    for (uint32_t i = 0; i < namer.nameless.count; i++) {
        *namer.nameless.items[i].name = fresh_name(&namer, namer.nameless.items[i].stem);
    }
}

/* ---- module_call_graph ---- */

static void mark_if_true(const struct program *program, value_table *is_true, value_id id) {
    const struct value *value = program_value(program, id);
    value_id original = value->stands_for ? value->stands_for : id;
    is_true->items[original] |= !program_value(program, original)->overwritten;
}

static void check_signatures(struct pass_run *run, const struct span *old_names) {
    struct program *program = run->program;
    const struct graph *graph = program->graph;
    value_table *is_true = &run->uses;
    value_table_clear(program, is_true);
    FOR_EACH_LEAF (input, graph->inputs.items, graph->inputs.count) {
        if (span_equal(program_value(program, input->value)->name, old_names[input->value])) {
            mark_if_true(program, is_true, input->value);
        }
    }
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        FOR_EACH_RESULT (result, graph->nodes.items[i]) {
            if (span_equal(program_value(program, result->value)->name, old_names[result->value])) {
                mark_if_true(program, is_true, result->value);
            }
        }
    }
    for (uint32_t i = 0; i < program->module_calls.count; i++) {
        struct module_call *call = &program->module_calls.items[i];
        for (uint32_t j = 0; j < call->values.count; j++) {
            call->signature_dropped |= !is_true->items[call->values.items[j]];
        }
        if (call->signature_dropped) {
            pass_remark(run, REMARK_WARNING, "module_signature_dropped", NULL,
                        "the call signature of module `%.*s` named values that changed, and was "
                        "dropped; torch.export.unflatten() will not restore it",
                        SPAN_ARGS(call->module));
        }
    }
}

void name_values(struct pass_run *run) {
    struct program *program = run->program;
    bool has_signatures = false;
    for (uint32_t i = 0; i < program->module_calls.count; i++) {
        const struct module_call *call = &program->module_calls.items[i];
        has_signatures |= call->values.count || call->signature_dropped;
    }
    uint32_t count = has_signatures ? program->values.count : 0;
    struct span *old_names = NEW_ARRAY(program->scratch, struct span, count);
    for (value_id id = 0; id < count; id++) {
        old_names[id] = program_value(program, id)->name;
    }
    name_graph(program, program->graph);
    for (uint32_t i = 0; i < program->output_specs.count; i++) {
        struct output_spec *spec = &program->output_specs.items[i];
        if (spec->kind == OUTPUT_USER_INPUT_MUTATION) {
            spec->target =
                program_value(program, program->graph->inputs.items[spec->input].value)->name;
        }
    }
    if (has_signatures) {
        check_signatures(run, old_names);
    }
}

struct span list_unfinished(struct program *program, bool sources) {
    VECTOR(value_id) named = {0};
    for (value_id id = 1; id < program->values.count; id++) {
        struct value *value = program_value(program, id);
        if (!value->name.size) {
            value->name = context_format(program->context, "new_%u", id);
            VECTOR_PUSH(program->scratch, &named, id);
        }
    }
    struct rope listing = {0};
    program_list(program, sources, &listing);
    for (uint32_t i = 0; i < named.count; i++) {
        program_value(program, named.items[i])->name = SPAN("");
    }
    return rope_flatten(program->context, &listing);
}
