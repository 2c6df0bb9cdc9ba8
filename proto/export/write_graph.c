/* Graphs and their nodes. */
#include "proto/export/write.h"

/* These name classes, functions and nodes. Any other key may hold a path: `stack_trace` does, and
 * `custom` holds whatever the user put there. */
static bool is_free_of_paths(struct span key) {
    return span_equal(key, SPAN("nn_module_stack")) || span_equal(key, SPAN("torch_fn")) ||
           span_equal(key, SPAN("source_fn_stack")) || span_equal(key, SPAN("from_node"));
}

static void write_metadata(struct writer *writer, struct span metadata) {
    if (!metadata.size || !writer->strip_metadata) {
        write_spliced(writer, metadata.size ? metadata : SPAN("{}"));
        return;
    }
    struct json json = json_start(writer->context, metadata);
    uint32_t written = 0;
    WRITE(writer, "{");
    for (struct json_object object = json_open_object(&json); json_next_member(&json, &object);) {
        json_skip(&json);
        if (is_free_of_paths(object.key)) {
            write_comma(writer, written++);
            write_spliced(writer, json_since(&json, object.key_start));
        }
    }
    WRITE(writer, "}");
}

static void write_named_arguments(struct writer *writer, const struct node *node) {
    uint32_t written = 0;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        const struct argument *argument = &node->arguments[i];
        if (argument->passing == PASSED_NOT) {
            continue;
        }
        write_comma(writer, written++);
        WRITE(writer, "{\"name\": ");
        write_string(writer, node->argument_names ? node->argument_names[i] : SPAN(""));
        WRITE(writer, ", \"arg\": ");
        write_argument(writer, argument);
        if (argument->passing == PASSED_BY_POSITION) {
            WRITE(writer, ", \"kind\": 1}");
        } else if (argument->passing == PASSED_BY_KEYWORD) {
            WRITE(writer, ", \"kind\": 2}");
        } else {
            WRITE(writer, ", \"kind\": null}");
        }
    }
}

static void write_node_name(struct writer *writer, const struct node *node) {
    /* The output goes back to the PyTorch that wrote the input. */
    if (writer->program->text->nameless_nodes) {
        return;
    }
    WRITE(writer, ", \"name\": ");
    if (node_only_result(node)) {
        write_name(writer, node_only_result(node));
    } else if (node->name.size) {
        write_string(writer, node->name);
    } else {
        WRITE(writer, "null");
    }
}

static void write_node(struct writer *writer, const struct node *node) {
    WRITE(writer, "{\"target\": ");
    write_string(writer, node->target);
    WRITE(writer, ", \"inputs\": [");
    write_named_arguments(writer, node);
    WRITE(writer, "], \"outputs\": ");
    write_arguments(writer, node->results, node->result_count);
    WRITE(writer, ", \"metadata\": ");
    write_metadata(writer, node->metadata);
    WRITE(writer, ", \"is_hop_single_tensor_return\": ");
    if (node->single_return == SINGLE_RETURN_UNSAID) {
        WRITE(writer, "null");
    } else {
        write_bool(writer, node->single_return == SINGLE_RETURN_YES);
    }
    write_node_name(writer, node);
    write_spliced(writer, node->extra);
    WRITE(writer, "}");
}

static void write_nodes(struct writer *writer, const node_list *nodes) {
    for (uint32_t n = 0; n < nodes->count; n++) {
        context_poll(writer->context);
        write_comma(writer, n);
        write_node(writer, nodes->items[n]);
    }
}

void write_graph(struct writer *writer, const struct graph *graph) {
    WRITE(writer, "{\"inputs\": ");
    write_arguments(writer, graph->inputs.items, graph->inputs.count);
    WRITE(writer, ", \"outputs\": ");
    write_arguments(writer, graph->outputs.items, graph->outputs.count);
    WRITE(writer, ", \"nodes\": [");
    write_nodes(writer, &graph->nodes);
    WRITE(writer, "]");
    write_table(writer, graph, VALUE_TENSOR);
    write_table(writer, graph, VALUE_SYM_INT);
    write_table(writer, graph, VALUE_SYM_BOOL);
    WRITE(writer, ", \"is_single_tensor_return\": ");
    write_bool(writer, graph->single_tensor_return);
    write_table(writer, graph, VALUE_CUSTOM_OBJECT);
    write_table(writer, graph, VALUE_SYM_FLOAT);
    write_spliced(writer, graph->extra);
    WRITE(writer, "}");
}
