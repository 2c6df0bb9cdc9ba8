/* Graphs and their nodes. */
#include "proto/export/read.h"

/* ---- Nodes ---- */

static enum passing read_passing(struct reader *reader) {
    const char *at = json_here(&reader->json);
    int64_t kind = json_null(&reader->json) ? PASSED_UNSAID : json_integer(&reader->json);
    if (kind < PASSED_UNSAID || kind > PASSED_BY_KEYWORD) {
        READER_FAIL(reader, at,
                    "The kind of an argument is 0, 1 (positional), 2 (keyword) or null.");
    }
    return (enum passing)kind;
}

static void push_named(struct reader *reader, struct span name, struct argument argument,
                       enum passing passing) {
    argument.passing = passing;
    VECTOR_PUSH(reader->program->scratch, &reader->arguments, argument);
    VECTOR_PUSH(reader->program->scratch, &reader->names, name);
}

/* A shortcut for over half of all arguments: a tensor by position, as Python writes it. */
static bool accept_named_tensor(struct reader *reader) {
    struct json *json = &reader->json;
    const char *start = json->at;
    struct span name;
    struct span tensor;
    if (json->depth + 3 > JSON_MAX_DEPTH ||
        !json_accept_around(json, SPAN("{\"name\": \""), &name, SPAN("\", \"arg\": ")) ||
        !json_accept_around(json, SPAN("{\"as_tensor\": {\"name\": \""), &tensor,
                            SPAN("\"}}, \"kind\": 1}"))) {
        json->at = start;
        return false;
    }
    push_named(reader, name,
               reader_resolve(reader, tensor.data - 1, tensor, ARGUMENT_TENSOR, NAMING_USES),
               PASSED_BY_POSITION);
    return true;
}

static void read_named_argument(struct reader *reader) {
    static const struct json_field fields[] = {
        {JSON_KEY("name"), .required = true},
        {JSON_KEY("arg"), .required = true},
        {JSON_KEY("kind"), .required = false},
    };
    struct span name = {0};
    struct argument argument = {0};
    enum passing passing = PASSED_UNSAID;
    struct json_record record;
    JSON_OPEN_RECORD(&reader->json, &record, fields);
    while (json_next_field(&reader->json, &record)) {
        if (record.field == 0) {
            name = json_string(&reader->json);
        } else if (record.field == 1) {
            argument = read_operand(reader);
        } else {
            passing = read_passing(reader);
        }
    }
    push_named(reader, name, argument, passing);
}

static void read_arguments(struct reader *reader, struct node *node) {
    struct json *json = &reader->json;
    uint32_t base = reader->arguments.count;
    for (bool more = json_first_item(json); more; more = json_next_item(json)) {
        if (!accept_named_tensor(reader)) {
            read_named_argument(reader);
        }
    }
    node->arguments = reader_pop_arguments(reader, base, &node->argument_count);
}

static bool is_spelled_as(const struct call_spelling *spelling, const struct node *node,
                          const struct span *names) {
    bool same = spelling->argument_names && spelling->argument_count == node->argument_count &&
                span_equal(spelling->target, node->target);
    for (uint32_t i = 0; same && i < node->argument_count; i++) {
        same = span_equal(spelling->argument_names[i], names[i]);
    }
    return same;
}

/* Takes the names of the node's arguments off their stack. Most calls of an operator name the same
 * ones, and then share one copy of those and of the target. */
static void keep_spelling(struct reader *reader, struct node *node) {
    uint32_t count = node->argument_count;
    reader->names.count -= count;
    const struct span *names = count ? &reader->names.items[reader->names.count] : NULL;
    struct call_spelling *spelling =
        &reader->spellings[(span_hash(node->target) + count) % REMEMBERED_SPELLINGS];
    if (!is_spelled_as(spelling, node, names)) {
        struct span *kept = NEW_ARRAY(reader->context, struct span, count);
        for (uint32_t i = 0; i < count; i++) {
            kept[i] = reader_keep(reader, names[i]);
        }
        *spelling = (struct call_spelling){reader_keep(reader, node->target), kept, count};
    }
    node->target = spelling->target;
    node->argument_names = spelling->argument_names;
}

static void read_results(struct reader *reader, struct node *node) {
    struct json *json = &reader->json;
    uint32_t base = reader->arguments.count;
    for (bool more = json_first_item(json); more; more = json_next_item(json)) {
        struct argument result = read_argument(reader, NAMING_DEFINES);
        VECTOR_PUSH(reader->program->scratch, &reader->arguments, result);
    }
    node->results = reader_pop_arguments(reader, base, &node->result_count);
}

enum node_field {
    NODE_TARGET,
    NODE_INPUTS,
    NODE_OUTPUTS,
    NODE_METADATA,
    NODE_SINGLE_RETURN,
    NODE_NAME,
};

static const struct json_field node_fields[] = {
    [NODE_TARGET] = {JSON_KEY("target"), .required = true},
    [NODE_INPUTS] = {JSON_KEY("inputs"), .required = true},
    [NODE_OUTPUTS] = {JSON_KEY("outputs"), .required = true, .after = 1U << NODE_INPUTS},
    [NODE_METADATA] = {JSON_KEY("metadata"), .required = true},
    [NODE_SINGLE_RETURN] = {JSON_KEY("is_hop_single_tensor_return"), .required = false},
    [NODE_NAME] = {JSON_KEY("name"), .required = false},
};

static struct node *read_node(struct reader *reader) {
    struct json *json = &reader->json;
    struct node *node = NEW(reader->context, struct node);
    struct json_record record;
    JSON_OPEN_RECORD(json, &record, node_fields);
    reader->node_start = record.start;
    reader->node = node;
    while (json_next_field(json, &record)) {
        switch ((enum node_field)record.field) {
        case NODE_TARGET:
            node->target = json_string(json);
            break;
        case NODE_INPUTS:
            read_arguments(reader, node);
            break;
        case NODE_OUTPUTS:
            read_results(reader, node);
            break;
        case NODE_METADATA:
            node->metadata = read_metadata(reader);
            break;
        case NODE_SINGLE_RETURN:
            if (!json_null(json)) {
                node->single_return = json_bool(json) ? SINGLE_RETURN_YES : SINGLE_RETURN_NO;
            }
            break;
        case NODE_NAME:
            node->name = json_null(json) ? node->name : json_string(json);
            reader->saw_node_name = true;
            break;
        }
    }
    reader->node = NULL;
    keep_spelling(reader, node);
    node->extra = record.extra;
    return node;
}

/* ---- Graphs ---- */

/* The inputs or the outputs. */
static void read_border(struct reader *reader, argument_list *border, enum naming naming) {
    struct json *json = &reader->json;
    for (bool more = json_first_item(json); more; more = json_next_item(json)) {
        const char *at = json_here(json);
        struct argument argument = read_argument(reader, naming);
        if (argument.kind == ARGUMENT_LIST) {
            READER_FAIL(reader, at, "The inputs and outputs of a graph are flat: none is a list.");
        }
        VECTOR_PUSH(reader->context, border, argument);
    }
}

static void read_graph_member(struct reader *reader, struct graph *graph, enum graph_field field) {
    struct json *json = &reader->json;
    switch (field) {
    case GRAPH_INPUTS:
        read_border(reader, &graph->inputs, NAMING_DEFINES);
        break;
    case GRAPH_OUTPUTS:
        read_border(reader, &graph->outputs, NAMING_USES);
        break;
    case GRAPH_NODES:
        for (bool more = json_first_item(json); more; more = json_next_item(json)) {
            struct node *node = read_node(reader);
            VECTOR_PUSH(reader->context, &graph->nodes, node);
        }
        break;
    case GRAPH_SINGLE_TENSOR_RETURN:
        graph->single_tensor_return = json_bool(json);
        break;
    default:
        for (uint32_t kind = 0; kind < VALUE_TABLE_COUNT; kind++) {
            if (format_tables[kind] == field) {
                read_table(reader, kind);
            }
        }
    }
}

void read_graph(struct reader *reader, struct graph *graph) {
    struct json_record record;
    JSON_OPEN_RECORD(&reader->json, &record, format_graph_fields);
    const char *outputs = record.start;
    while (json_next_field(&reader->json, &record)) {
        outputs = record.field == GRAPH_OUTPUTS ? json_here(&reader->json) : outputs;
        read_graph_member(reader, graph, record.field);
    }
    graph->extra = record.extra;
    reader_check_scope(reader);
    if (graph->single_tensor_return && graph->outputs.count != 1) {
        READER_FAIL(reader, outputs, "The graph has is_single_tensor_return set, but %u outputs.",
                    graph->outputs.count);
    }
}

struct graph *read_subgraph(struct reader *reader) {
    static const struct json_field fields[] = {
        {JSON_KEY("name"), .required = true},
        {JSON_KEY("graph"), .required = true},
    };
    struct graph *graph = NEW(reader->context, struct graph);
    struct scope *outer_scope = reader->scope;
    struct node *outer_node = reader->node;
    const char *outer_start = reader->node_start;
    reader->scope = NEW(reader->context, struct scope);
    reader->node = NULL;
    struct json_record record;
    JSON_OPEN_RECORD(&reader->json, &record, fields);
    while (json_next_field(&reader->json, &record)) {
        if (record.field == 0) {
            graph->name = json_string(&reader->json);
        } else {
            read_graph(reader, graph);
        }
    }
    reader->scope = outer_scope;
    reader->node = outer_node;
    reader->node_start = outer_start;
    return graph;
}
