#include "passes/ops/bind.h"

#include "passes/ops/unknown.h"

#define KIND(name) (1U << ARGUMENT_##name)

enum {
    INTEGERS = KIND(INT) | KIND(SYM_INT) | KIND(BOOL) | KIND(SYM_BOOL),
    SCALARS = INTEGERS | KIND(LARGE_INT) | KIND(FLOAT) | KIND(SYM_FLOAT) | KIND(COMPLEX),
    ENUMERATORS = KIND(DTYPE) | KIND(LAYOUT) | KIND(MEMORY_FORMAT),
};

/* PyTorch converts between numbers freely, and wraps a number that is given for a tensor. */
static const uint32_t accepted_kinds[] = {
    [TYPE_OTHER] = ~KIND(GRAPH),
    [TYPE_TENSOR] = KIND(TENSOR) | SCALARS,
    [TYPE_INT] = INTEGERS | ENUMERATORS,
    [TYPE_FLOAT] = SCALARS,
    [TYPE_BOOL] = INTEGERS,
    [TYPE_SCALAR] = SCALARS | KIND(TENSOR),
    [TYPE_STRING] = KIND(STRING),
    [TYPE_DTYPE] = KIND(DTYPE) | KIND(INT),
    [TYPE_LAYOUT] = KIND(LAYOUT) | KIND(INT),
    [TYPE_DEVICE] = KIND(DEVICE) | KIND(STRING),
    [TYPE_MEMORY_FORMAT] = KIND(MEMORY_FORMAT),
};

static bool item_fits(const struct argument *item, enum base_type type, bool optional) {
    return (accepted_kinds[type] >> item->kind & 1) || (optional && item->kind == ARGUMENT_NONE);
}

static bool argument_fits(const struct argument *argument, const struct parameter *parameter) {
    if (parameter->written && parameter->type == TYPE_TENSOR && !parameter->is_list) {
        return argument->kind == ARGUMENT_TENSOR ||
               (parameter->is_optional && argument->kind == ARGUMENT_NONE);
    }
    if (!parameter->is_list || argument->kind != ARGUMENT_LIST) {
        /* One number stands for a list of them, as in `stride=2`. */
        bool needs_list = parameter->is_list && parameter->type == TYPE_TENSOR;
        return (!needs_list || argument->kind == ARGUMENT_NONE) &&
               item_fits(argument, parameter->type, parameter->is_optional);
    }
    for (uint32_t i = 0; i < argument->count; i++) {
        const struct argument *item = &argument->items[i];
        bool number_for_tensor = parameter->type == TYPE_TENSOR && (SCALARS >> item->kind & 1);
        if (number_for_tensor || !item_fits(item, parameter->type, parameter->items_optional)) {
            return false;
        }
    }
    return true;
}

static bool result_fits(const struct argument *result, const struct parameter *parameter,
                        bool in_tuple) {
    if (result->kind == ARGUMENT_NONE) {
        /* An export records no result for a question that the trace answered. */
        return in_tuple || parameter->is_optional || parameter->type == TYPE_OTHER ||
               parameter->type == TYPE_BOOL;
    }
    if (parameter->type != TYPE_TENSOR) {
        bool is_scalar = result->kind != ARGUMENT_TENSOR &&
                         (parameter->is_list || result->kind != ARGUMENT_LIST);
        return result->kind != ARGUMENT_GRAPH && (parameter->type == TYPE_OTHER || is_scalar);
    }
    return parameter->is_list ? result->kind == ARGUMENT_LIST && argument_fits(result, parameter)
                              : result->kind == ARGUMENT_TENSOR;
}

static bool results_fit(const struct node *node) {
    const struct schema *schema = &node->op->schema;
    if (schema->result_count == 0) {
        return node->result_count == 0 ||
               (node->result_count == 1 && node->results[0].kind == ARGUMENT_NONE);
    }
    if (node->result_count != schema->result_count) {
        return false;
    }
    for (uint32_t i = 0; i < node->result_count; i++) {
        if (!result_fits(&node->results[i], &schema->results[i], node->result_count > 1)) {
            return false;
        }
    }
    return true;
}

void node_check_schema(const struct program *program, const struct node *node,
                       enum error_code code) {
    const struct op *op = node->op;
    if (op_has(op, OP_IS_SCALAR)) {
        FOR_EACH_OPERAND (operand, node) {
            if (operand->kind == ARGUMENT_TENSOR || operand->kind == ARGUMENT_CUSTOM_OBJECT) {
                node_fail(program, node, code, "%.*s takes scalars, and is given a tensor.",
                          SPAN_ARGS(op->name));
            }
        }
        for (uint32_t i = 0; i < node->argument_count; i++) {
            if (node->arguments[i].kind == ARGUMENT_GRAPH) {
                node_fail(program, node, code, "%.*s takes no subgraph.", SPAN_ARGS(op->name));
            }
        }
        if (!node_only_result(node) || node->results[0].kind == ARGUMENT_TENSOR) {
            node_fail(program, node, code, "%.*s must give one scalar.", SPAN_ARGS(op->name));
        }
    }
    if (!op_has_schema(op)) {
        return;
    }
    for (uint32_t i = 0; i < node->argument_count; i++) {
        const struct argument *argument = &node->arguments[i];
        const struct parameter *parameter = &op->schema.parameters[i];
        bool omitted = argument->passing == PASSED_NOT;
        if (omitted ? !parameter->has_default : !argument_fits(argument, parameter)) {
            node_fail(program, node, code, "The argument `%.*s` of %.*s %s.",
                      SPAN_ARGS(node->argument_names[i]), SPAN_ARGS(op->name),
                      omitted ? "is missing" : "does not have the type that its schema asks for");
        }
    }
    if (!results_fit(node)) {
        node_fail(program, node, code, "The outputs of %.*s do not fit its schema.",
                  SPAN_ARGS(op->name));
    }
}

/* Arguments nearly always come in the schema's order, so `position` is tried first. */
static uint32_t find_parameter(const struct node *node, uint32_t position) {
    const struct schema *schema = &node->op->schema;
    struct span name = node->argument_names[position];
    if (position < schema->parameter_count &&
        (!name.size || span_equal(name, schema->parameter_names[position]))) {
        return position;
    }
    return schema_find(schema, name);
}

static bool is_arranged(const struct node *node) {
    const struct schema *schema = &node->op->schema;
    bool same = node->argument_count == schema->parameter_count;
    for (uint32_t i = 0; same && i < node->argument_count; i++) {
        same = span_equal(node->argument_names[i], schema->parameter_names[i]);
    }
    return same;
}

static struct argument *arranged_arguments(struct program *program, struct node *node) {
    const struct schema *schema = &node->op->schema;
    struct argument *arranged =
        context_alloc_raw(program->context, schema->parameter_count, sizeof *arranged);
    for (uint32_t i = 0; i < schema->parameter_count; i++) {
        arranged[i] = schema->parameters[i].default_value;
    }
    for (uint32_t i = 0; i < node->argument_count; i++) {
        uint32_t index = find_parameter(node, i);
        if (index == schema->parameter_count || arranged[index].passing != PASSED_NOT) {
            node_fail(program, node, ERROR_INVALID_PROGRAM,
                      "%.*s has no parameter `%.*s`, or is given it twice.",
                      SPAN_ARGS(node->op->name), SPAN_ARGS(node->argument_names[i]));
        }
        arranged[index] = node->arguments[i];
    }
    return arranged;
}

static void arrange_arguments(struct program *program, struct node *node) {
    if (!is_arranged(node)) {
        node->arguments = arranged_arguments(program, node);
    }
    node->argument_count = node->op->schema.parameter_count;
    node->argument_names = node->op->schema.parameter_names;
    /* No record shows which format was asked for, as the result's does for a dtype. */
    for (uint32_t i = 0; i < node->argument_count; i++) {
        struct argument *argument = &node->arguments[i];
        if (argument->kind == ARGUMENT_INT &&
            node->op->schema.parameters[i].type == TYPE_MEMORY_FORMAT) {
            struct argument format = schema_integer(TYPE_MEMORY_FORMAT, argument->integer);
            format.passing = argument->passing;
            *argument = format;
        }
    }
}

static void refuse_unknown_arguments(const struct program *program, const struct node *node,
                                     const struct argument *arguments, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (arguments[i].kind == ARGUMENT_UNKNOWN) {
            node_fail(program, node, ERROR_UNSUPPORTED_VERSION,
                      "An argument is of a kind that we do not know, and may name values. Export "
                      "with a supported PyTorch, or update dealias.");
        }
        if (arguments[i].kind == ARGUMENT_LIST && arguments[i].list == LIST_DICTIONARY) {
            refuse_unknown_arguments(program, node, arguments[i].items, arguments[i].count);
        }
    }
}

static void bind_graph(struct program *program, struct graph *graph,
                       const struct registry *registry, bool tolerate_unknown) {
    if (!tolerate_unknown) {
        refuse_unknown_arguments(program, NULL, graph->inputs.items, graph->inputs.count);
        refuse_unknown_arguments(program, NULL, graph->outputs.items, graph->outputs.count);
    }
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        context_poll(program->context);
        struct node *node = graph->nodes.items[i];
        bool all_known = true;
        for (uint32_t j = 0; j < node->argument_count; j++) {
            all_known &= node->arguments[j].kind != ARGUMENT_UNKNOWN;
            if (node->arguments[j].kind == ARGUMENT_GRAPH) {
                bind_graph(program, node->arguments[j].graph, registry, tolerate_unknown);
            }
        }
        const struct op *op = registry_find(program->context, registry, node->target);
        if (!tolerate_unknown) {
            if (!op) {
                refuse_unknown_operators(program, registry, node);
            }
            refuse_unknown_arguments(program, node, node->arguments, node->argument_count);
            refuse_unknown_arguments(program, node, node->results, node->result_count);
        }
        if (op && all_known) {
            node->op = op;
            /* PyTorch heeds it for no other operator. */
            if (!op_has(op, OP_IS_HIGHER_ORDER)) {
                node->single_return = SINGLE_RETURN_UNSAID;
            }
            if (op_has_schema(op)) {
                arrange_arguments(program, node);
            }
            node_check_schema(program, node, ERROR_INVALID_PROGRAM);
        }
    }
}

void program_bind(struct program *program, const struct registry *registry, bool tolerate_unknown) {
    bind_graph(program, program->graph, registry, tolerate_unknown);
}
