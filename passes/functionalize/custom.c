/* A custom operator that writes is wrapped in `auto_functionalized`, which calls it on clones of
 * the tensors that it writes, and returns those after its own results. */
#include "passes/functionalize/functionalizer.h"

static void require_wrappable(struct functionalizer *f, const struct node *node) {
    const struct schema *schema = &node->op->schema;
    if (span_equal(schema->space, SPAN("aten"))) {
        refuse_operator(f, "it writes, and is newer than our table of ATen. Update dealias.");
    }
    for (uint32_t i = 0; i < schema->result_count; i++) {
        const struct parameter *result = &schema->results[i];
        if (result->aliased || result->type != TYPE_TENSOR || result->is_list) {
            refuse_operator(f, "a custom operator that writes may return only new, single tensors. "
                               "Change it to return those, or nothing.");
        }
    }
    for (uint32_t i = 0; i < schema->parameter_count; i++) {
        if (schema->parameters[i].written && schema->parameters[i].type != TYPE_TENSOR) {
            refuse_operator(f, "it writes something that is no tensor or list of tensors. Pass the "
                               "tensors themselves.");
        }
        FOR_EACH_LEAF (destination, &node->arguments[i], schema->parameters[i].written) {
            require_writable(f, tensor_of(f, destination->value)->view);
            require_order_independent(f, node, destination);
        }
    }
}

static struct node *wrap(struct functionalizer *f, const struct node *node) {
    struct context *context = f->program->context;
    struct argument arguments[MAX_PARAMETERS + 1] = {{.kind = ARGUMENT_OPERATOR,
                                                      .text = node->target.data,
                                                      .count = (uint32_t)node->target.size}};
    struct span *names = NEW_ARRAY(context, struct span, node->argument_count + 1);
    uint32_t count = 1;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        /* The wrapper looks up every written parameter by name, even one that was left out. */
        if (node->arguments[i].passing != PASSED_NOT || node->op->schema.parameters[i].written) {
            names[count] = node->argument_names[i];
            arguments[count] = argument_copy(context, &node->arguments[i]);
            arguments[count++].passing = PASSED_BY_KEYWORD;
        }
    }
    struct node *wrapper = builder_node(
        &f->builder, f->run->registry->named[OP_AUTO_FUNCTIONALIZED], arguments, count);
    wrapper->argument_names = names;
    for (uint32_t i = 1; i < count; i++) {
        wrapper->arguments[i].passing = PASSED_BY_KEYWORD;
    }
    return wrapper;
}

/* The same shape of argument, with a new value in the place of each tensor. */
static struct argument new_contents(struct functionalizer *f, const struct argument *written) {
    struct argument result = argument_copy(f->program->context, written);
    FOR_EACH_LEAF (leaf, &result, 1) {
        const struct tensor_type *layout = tensor_of(f, leaf->value)->view->layout;
        leaf->value = builder_new_tensor(&f->builder,
                                         layout_in_format(f->program, layout, MEMORY_CONTIGUOUS));
    }
    if (result.kind == ARGUMENT_LIST && result.list != LIST_TENSORS && result.count) {
        refuse_operator(f,
                        "PyTorch cannot load a written list that holds None. Pass only tensors.");
    }
    return result;
}

void functionalize_custom_write(struct functionalizer *f, struct node *node) {
    require_wrappable(f, node);
    const struct schema *schema = &node->op->schema;
    struct node *wrapper = wrap(f, node);
    uint32_t own = schema->result_count ? schema->result_count : 1; /* None stands for no result */
    struct argument *results = builder_results(&f->builder, wrapper, own + node->argument_count);
    memcpy(results, node->results, schema->result_count * sizeof *results);
    wrapper->result_count = own;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (schema->parameters[i].written) {
            results[wrapper->result_count++] = new_contents(f, &node->arguments[i]);
        }
    }
    functionalize_computation(f, wrapper);
    const struct argument *result = results + own;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (!schema->parameters[i].written) {
            continue;
        }
        struct leaf_stack stack;
        struct leaf_cursor contents = leaf_cursor_start(&stack, result++, 1);
        FOR_EACH_LEAF (destination, &node->arguments[i], 1) {
            functionalizer_write(f, tensor_of(f, destination->value)->view,
                                 leaf_cursor_next(&contents)->value);
        }
    }
    pass_applied(f->run, "auto_functionalized", node,
                 "now works on copies of the tensors that it writes");
}
