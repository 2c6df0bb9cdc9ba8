/* Nodes, graphs and the signature. The text becomes a program, which the writer turns into JSON. */
#include "tests/support/text.h"

#include "proto/export/format.h"
#include "proto/export/reader.h"
#include "proto/export/writer.h"
#include "proto/ir/listing.h"
#include "tests/support/text_internal.h"

static void read_graph(struct text *text, struct graph *graph);

/* Whether a name comes next, and after it one of the bytes of `followers`. */
static bool name_before(const struct text *text, const char *followers) {
    struct text ahead = *text;
    if (!text_at_name(&ahead)) {
        return false;
    }
    text_name(&ahead);
    return strchr(followers, text_peek(&ahead)) != NULL;
}

/* A word such as `buffer`, unless it is the name of a value. */
static bool accept_prefix(struct text *text, const char *word) {
    struct text ahead = *text;
    if (!text_accept(&ahead, word) || !text_at_name(&ahead) || text_accept(&ahead, "mutates")) {
        return false;
    }
    return text_accept(text, word);
}

static void end_line(struct text *text) {
    if (text_peek(text) != '\n') {
        text_fail(text, "the end of the line");
    }
    text_skip_lines(text);
}

/* ---- Definitions ---- */

static struct argument read_definition(struct text *text) {
    if (text_accept(text, "[")) {
        argument_list items = {0};
        while (text_more(text, items.count, "]")) {
            struct argument item = read_definition(text);
            VECTOR_PUSH(text->context, &items, item);
        }
        struct argument list = text_list(items);
        list.list = items.count ? list.list : LIST_TENSORS;
        return list;
    }
    struct text ahead = *text;
    if (!text_at_name(text) || text_accept(&ahead, "None") || text_accept(&ahead, "True") ||
        text_accept(&ahead, "False")) {
        return text_argument(text);
    }
    struct value value = {.name = text_name(text)};
    if (span_equal(value.name, SPAN("_"))) {
        value.name = context_format(text->context, "_%u", text->program->values.count);
    }
    if (text_accept(text, ":")) {
        text_type(text, &value);
    }
    return argument_value(text->program, program_add_value(text->program, value));
}

/* Tensors that were given no type get `fallback`. */
static void bring_into_scope(struct text *text, const struct argument *definitions, uint32_t count,
                             const struct tensor_type *fallback) {
    FOR_EACH_LEAF (leaf, definitions, count) {
        struct value *value = program_value(text->program, leaf->value);
        value->type = value->type || value->kind != VALUE_TENSOR ? value->type : fallback;
        if (value->kind == VALUE_TENSOR && !value->type) {
            text_fail(text, "a type for each value before");
        }
        table_insert(text->context, text->scope, span_hash(value->name), leaf->value);
    }
}

/* ---- Nodes ---- */

/* Returns whether they end in a comma, as a tuple of one does. */
static bool read_results(struct text *text, struct node *node) {
    struct text ahead = *text;
    bool call = text_peek(text) == '"' || name_before(text, "(.");
    if (!call && name_before(text, ":")) {
        text_name(&ahead);
        call = text_accept(&ahead, "::");
    }
    argument_list results = {0};
    bool comma = false;
    while (!call && !text_accept(text, "=")) {
        if (results.count && !comma) {
            text_fail(text, "`=`");
        }
        text_skip_lines(text);
        struct argument result = read_definition(text);
        VECTOR_PUSH(text->context, &results, result);
        comma = text_accept(text, ",");
    }
    node->results = results.items;
    node->result_count = results.count;
    return comma;
}

static void read_call(struct text *text, struct node *node) {
    argument_list arguments = {0};
    VECTOR(struct span) names = {0};
    node->target = text_target(text);
    text_expect(text, "(");
    while (text_more(text, arguments.count, ")")) {
        struct span name = name_before(text, "=") ? text_name(text) : SPAN("");
        bool keyword = text_accept(text, "=");
        struct argument argument = text_argument(text);
        argument.passing = keyword ? PASSED_BY_KEYWORD : PASSED_BY_POSITION;
        VECTOR_PUSH(text->context, &arguments, argument);
        VECTOR_PUSH(text->context, &names, name);
    }
    node->arguments = arguments.items;
    node->argument_names = names.items;
    node->argument_count = arguments.count;
}

static const struct tensor_type *first_tensor_type(const struct text *text,
                                                   const struct node *node) {
    FOR_EACH_OPERAND (operand, node) {
        if (operand->kind == ARGUMENT_TENSOR) {
            return program_type(text->program, operand->value);
        }
    }
    return NULL;
}

/* With no schema to go by, PyTorch writes these of a higher-order operator as below. */
static void spell_as_higher_order(struct node *node, bool tuple) {
    bool single = !tuple && node_only_result(node);
    node->single_return = single ? SINGLE_RETURN_YES : SINGLE_RETURN_NO;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (node->arguments[i].kind == ARGUMENT_LIST && node->arguments[i].count == 0) {
            node->arguments[i].list = LIST_TENSORS;
        }
    }
}

static void read_subgraph(struct text *text, struct graph *graph) {
    text_expect(text, "graph");
    struct text before = *text;
    if (!span_equal(text_name(text), graph->name)) {
        text_fail(&before, "the subgraphs in the order of the arguments");
    }
    read_graph(text, graph);
}

static struct node *read_node(struct text *text) {
    struct node *node = NEW(text->context, struct node);
    node->metadata = context_format(
        text->context, "{\"stack_trace\": \"File \\\"listing.py\\\", line %u, in forward\"}",
        text->line);
    bool tuple = read_results(text, node);
    read_call(text, node);
    if (span_starts_with(node->target, SPAN("torch.ops.higher_order."))) {
        spell_as_higher_order(node, tuple);
    }
    bring_into_scope(text, node->results, node->result_count, first_tensor_type(text, node));
    end_line(text);
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (node->arguments[i].kind == ARGUMENT_GRAPH) {
            read_subgraph(text, node->arguments[i].graph);
        }
    }
    return node;
}

/* ---- Graphs ---- */

static void read_input(struct text *text, struct graph *graph) {
    struct input_spec spec = {.kind = accept_prefix(text, "parameter")  ? INPUT_PARAMETER
                                      : accept_prefix(text, "buffer")   ? INPUT_BUFFER
                                      : accept_prefix(text, "constant") ? INPUT_TENSOR_CONSTANT
                                      : accept_prefix(text, "token")    ? INPUT_TOKEN
                                                                        : INPUT_USER};
    struct argument input = read_definition(text);
    bring_into_scope(text, &input, 1, NULL);
    if (!argument_is_value(&input)) {
        spec.kind = INPUT_CONSTANT;
        spec.target = context_format(text->context, "arg%u", graph->inputs.count);
    } else if (text_accept(text, "as")) {
        spec.target = text_string(text);
    } else {
        spec.target = program_value(text->program, input.value)->name;
    }
    if (spec.kind == INPUT_TENSOR_CONSTANT && input.kind == ARGUMENT_CUSTOM_OBJECT) {
        spec.kind = INPUT_CUSTOM_OBJECT;
    }
    VECTOR_PUSH(text->context, &graph->inputs, input);
    if (graph == text->program->graph) {
        VECTOR_PUSH(text->context, &text->program->input_specs, spec);
    }
}

struct output {
    struct argument argument;
    struct output_spec spec;
};

static struct output read_output(struct text *text) {
    struct output output = {
        .spec.kind = accept_prefix(text, "token")                ? OUTPUT_TOKEN
                     : accept_prefix(text, "loss")               ? OUTPUT_LOSS
                     : accept_prefix(text, "parameter_gradient") ? OUTPUT_GRADIENT_TO_PARAMETER
                     : accept_prefix(text, "input_gradient")     ? OUTPUT_GRADIENT_TO_USER_INPUT
                                                                 : OUTPUT_USER};
    output.argument = text_argument(text);
    output.spec.target = text_accept(text, "as") ? text_string(text) : SPAN("");
    return output;
}

static struct output read_mutation(struct text *text, const struct graph *graph) {
    struct text before = *text;
    struct argument written = text_argument(text);
    uint32_t input = 0;
    while (input < graph->inputs.count && !argument_equal(&graph->inputs.items[input], &written)) {
        input++;
    }
    if (input == graph->inputs.count || graph != text->program->graph) {
        text_fail(&before, "an input of the top graph");
    }
    text_expect(text, "=");
    const struct input_spec *spec = &text->program->input_specs.items[input];
    enum output_kind kind = spec->kind == INPUT_BUFFER      ? OUTPUT_BUFFER_MUTATION
                            : spec->kind == INPUT_PARAMETER ? OUTPUT_PARAMETER_MUTATION
                                                            : OUTPUT_USER_INPUT_MUTATION;
    return (struct output){text_argument(text), {kind, spec->target, .input = input}};
}

/* PyTorch wants tokens first, then mutations, then the rest. */
static int output_rank(enum output_kind kind) {
    return kind == OUTPUT_TOKEN ? 0 : output_is_mutation(kind) ? 1 : 2;
}

static void read_return(struct text *text, struct graph *graph) {
    VECTOR(struct output) outputs = {0};
    graph->single_tensor_return = accept_prefix(text, "only");
    for (bool mutations = false; text_peek(text) != '\n';) {
        if (text_accept(text, "mutates")) {
            mutations = true;
        } else if (outputs.count) {
            text_expect(text, ",");
            text_skip_lines(text);
        }
        struct output output = mutations ? read_mutation(text, graph) : read_output(text);
        VECTOR_PUSH(text->context, &outputs, output);
    }
    for (int rank = 0; rank < 3; rank++) {
        for (uint32_t i = 0; i < outputs.count; i++) {
            if (output_rank(outputs.items[i].spec.kind) != rank) {
                continue;
            }
            VECTOR_PUSH(text->context, &graph->outputs, outputs.items[i].argument);
            if (graph == text->program->graph) {
                VECTOR_PUSH(text->context, &text->program->output_specs, outputs.items[i].spec);
            }
        }
    }
}

/* From the opening parenthesis to the end of the `return` line. */
static void read_graph(struct text *text, struct graph *graph) {
    struct table *outer = text->scope;
    text->scope = NEW(text->context, struct table);
    text_expect(text, "(");
    while (text_more(text, graph->inputs.count, ")")) {
        read_input(text, graph);
    }
    text_expect(text, ":");
    end_line(text);
    while (!text_accept(text, "return")) {
        struct node *node = read_node(text);
        VECTOR_PUSH(text->context, &graph->nodes, node);
    }
    read_return(text, graph);
    end_line(text);
    text->scope = outer;
}

/* What an export has beside its graph. */
static const struct program_text blank_text = {
    .program = {[PROGRAM_OPSET_VERSION] = SPAN_INITIALIZER("{\"aten\": 10}"),
                [PROGRAM_SCHEMA_VERSION] = SPAN_INITIALIZER("{\"major\": 8, \"minor\": 20}"),
                [PROGRAM_VERIFIERS] = SPAN_INITIALIZER("[\"TRAINING\"]")},
};

struct span text_to_json(struct context *context, struct span source) {
    struct text text = {context, program_create(context), source.data, source.data + source.size,
                        .line = 1};
    text_skip_lines(&text);
    while (text_accept(&text, "size")) {
        text_declare_symbol(&text);
        end_line(&text);
    }
    text_expect(&text, "graph");
    read_graph(&text, text.program->graph);
    if (text.at != text.end) {
        text_fail(&text, "nothing more");
    }
    struct rope json = {0};
    text.program->text = &blank_text;
    program_write(text.program, false, &json);
    return rope_flatten(context, &json);
}

struct span text_from_json(struct context *context, struct span json) {
    struct rope listing = {0};
    program_list(request_read(context, json).program, false, &listing);
    return rope_flatten(context, &listing);
}
