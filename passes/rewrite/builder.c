#include "passes/rewrite/builder.h"

#include "passes/rewrite/emit.h"

struct builder builder_start(struct program *program, const struct registry *registry,
                             const struct graph *graph, node_list room) {
    struct builder builder = {.program = program,
                              .registry = registry,
                              .nodes = {room.items, .capacity = room.capacity},
                              .tracks_sizes = sym_table_in_use(program->syms)};
    VECTOR_RESERVE(program->context, &builder.nodes, graph->nodes.count);
    if (builder.tracks_sizes) {
        FOR_EACH_LEAF (input, graph->inputs.items, graph->inputs.count) {
            builder_note_value(&builder, input->value);
        }
    }
    return builder;
}

void builder_append(struct builder *builder, struct node *node) {
    struct program *program = builder->program;
    context_poll(program->context);
    VECTOR_PUSH(program->context, &builder->nodes, node);
    FOR_EACH_RESULT (result, node) {
        program_value(program, result->value)->producer = node;
        if (builder->tracks_sizes) {
            builder_note_value(builder, result->value);
        }
    }
}

void builder_rewind(struct builder *builder, uint32_t count) {
    for (uint32_t i = count; builder->tracks_sizes && i < builder->nodes.count; i++) {
        FOR_EACH_RESULT (result, builder->nodes.items[i]) {
            builder_forget_value(builder, result->value);
        }
    }
    builder->nodes.count = count;
}

struct node *builder_node(struct builder *builder, const struct op *op,
                          const struct argument *arguments, uint32_t count) {
    struct context *context = builder->program->context;
    const struct schema *schema = &op->schema;
    struct node *node = NEW(context, struct node);
    node->op = op;
    node->target = op->target;
    node->metadata = builder->origin ? builder->origin->metadata : SPAN("");
    node->argument_count = op_has_schema(op) ? schema->parameter_count : count;
    node->argument_names =
        op_has_schema(op) ? schema->parameter_names : NEW_ARRAY(context, struct span, count);
    node->arguments = context_alloc_raw(context, node->argument_count, sizeof(struct argument));
    bool by_position = true;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (i >= count || arguments[i].passing == PASSED_NOT) {
            node->arguments[i] = schema->parameters[i].default_value;
            by_position = false;
        } else {
            by_position &= !op_has_schema(op) || !schema->parameters[i].keyword_only;
            node->arguments[i] = arguments[i];
            node->arguments[i].passing = by_position ? PASSED_BY_POSITION : PASSED_BY_KEYWORD;
        }
    }
    return node;
}

struct argument *builder_results(struct builder *builder, struct node *node, uint32_t count) {
    node->result_count = count;
    node->results = NEW_ARRAY(builder->program->context, struct argument, count);
    return node->results;
}

value_id builder_new_tensor(struct builder *builder, const struct tensor_type *type) {
    return program_add_value(builder->program, (struct value){.kind = VALUE_TENSOR, .type = type});
}

void builder_inherit_name(struct builder *builder, value_id heir, value_id replaced) {
    struct value *value = program_value(builder->program, heir);
    const struct value *old = program_value(builder->program, replaced);
    if (!value->name.size) {
        value->name = old->name;
        value->stands_for = old->stands_for ? old->stands_for : replaced;
    }
}

void node_retarget(struct node *node, const struct op *op) {
    node->op = op;
    node->target = op->target;
    node->argument_names = op->schema.parameter_names;
}

struct node *builder_call(struct builder *builder, const struct op *op,
                          const struct argument *arguments, uint32_t count,
                          const struct tensor_type *type) {
    struct node *node = builder_node(builder, op, arguments, count);
    *builder_results(builder, node, 1) = argument_tensor(builder_new_tensor(builder, type));
    return node;
}

value_id emit_built(struct builder *builder, struct node *node) {
    if (builder->opset) {
        return emit_node(builder, node).items[0];
    }
    builder_append(builder, node);
    return node->results[0].value;
}

value_id emit_call(struct builder *builder, enum op_id id, const struct argument *arguments,
                   uint32_t count, const struct tensor_type *type) {
    const struct op *op = builder->registry->named[id];
    return emit_built(builder, builder_call(builder, op, arguments, count, type));
}
