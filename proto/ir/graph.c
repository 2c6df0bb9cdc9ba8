#include "proto/ir/graph.h"

#include "proto/base/utf8.h"

struct program *program_create(struct context *context) {
    struct program *program = NEW(context, struct program);
    program->context = context;
    program->scratch = context_scratch(context);
    program->recent_types = NEW_ARRAY(context, const struct tensor_type *, RECENT_TYPES);
    program->syms = sym_table_create(context);
    program->graph = NEW(context, struct graph);
    program_add_value(program, (struct value){0});
    return program;
}

value_id program_add_value(struct program *program, struct value value) {
    VECTOR_PUSH(program->context, &program->values, value);
    return program->values.count - 1;
}

struct span node_label(const struct program *program, const struct node *node) {
    if (node->name.size) {
        return node->name;
    }
    FOR_EACH_RESULT (result, node) {
        if (program_value(program, result->value)->name.size) {
            return program_value(program, result->value)->name;
        }
    }
    return node->target;
}

void node_locate(const struct program *program, const struct node *node) {
    struct error *error = program->context->error;
    utf8_copy(error->source, sizeof error->source, node_source(program->context, node));
    utf8_copy(error->node, sizeof error->node, node_label(program, node));
}

void node_fail(const struct program *program, const struct node *node, enum error_code code,
               const char *format, ...) {
    struct error *error = program->context->error;
    if (node) {
        node_locate(program, node);
    }
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, code, format, arguments);
    va_end(arguments);
    utf8_copy(error->detail, sizeof error->detail, span_of(error->detail));
    context_unwind(program->context);
}

uint32_t graph_count_nodes(const struct graph *graph) {
    uint32_t count = graph->nodes.count;
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const struct node *node = graph->nodes.items[n];
        for (uint32_t i = 0; i < node->argument_count; i++) {
            if (node->arguments[i].kind == ARGUMENT_GRAPH) {
                count += graph_count_nodes(node->arguments[i].graph);
            }
        }
    }
    return count;
}
