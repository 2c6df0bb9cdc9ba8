/* A custom operator that writes is wrapped in `auto_functionalized`, which calls it on clones of
 * the tensors that it writes, and returns those after its own results. One that is given a tensor
 * for several written parameters needs `auto_functionalized_v2`, which makes one clone for all. */
#include "passes/functionalize/functionalizer.h"

static bool is_written_tensor(const struct node *node, const struct argument *argument) {
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (argument == &node->arguments[i]) {
            return node->op->schema.parameters[i].written && argument->kind == ARGUMENT_TENSOR;
        }
    }
    return false;
}

/* Whether the schema has the form that the tag `inplace` or `out` asks for: it writes its first
 * parameter, or keyword parameters, and returns just those. */
static bool returns_what_it_writes(const struct schema *schema) {
    uint32_t result = 0;
    for (uint32_t i = 0; i < schema->parameter_count; i++) {
        const struct parameter *parameter = &schema->parameters[i];
        if (parameter->written &&
            (result == schema->result_count || schema_returned_parameter(schema, result++) != i ||
             parameter->is_list || parameter->is_optional ||
             !(parameter->keyword_only || (i == 0 && schema->result_count == 1)))) {
            return false;
        }
    }
    return result == schema->result_count;
}

bool custom_writes_together(struct functionalizer *f, const struct node *node,
                            const struct argument *a, const struct argument *b) {
    if (!is_written_tensor(node, a) || !is_written_tensor(node, b) ||
        returns_what_it_writes(&node->op->schema)) {
        return false;
    }
    const struct view *one = tensor_of(f, a->value)->view;
    const struct view *other = tensor_of(f, b->value)->view;
    return one->set == other->set && view_same_contents(one, other);
}

static void require_wrappable(struct functionalizer *f, const struct node *node) {
    const struct schema *schema = &node->op->schema;
    if (span_equal(schema->space, SPAN("aten"))) {
        refuse_operator(f, "it writes, and is newer than our table of ATen. Update dealias.");
    }
    for (uint32_t i = 0; i < schema->result_count && !returns_what_it_writes(schema); i++) {
        const struct parameter *result = &schema->results[i];
        if (result->aliased || result->type != TYPE_TENSOR || result->is_list) {
            refuse_operator(
                f,
                "a custom operator that writes may return only new, single tensors, or be tagged `inplace` or `out`. Change it to return those, or nothing.");
        }
    }
    bool apart = operands_lie_apart(f, node);
    for (uint32_t i = 0; i < schema->parameter_count; i++) {
        if (schema->parameters[i].written && schema->parameters[i].type != TYPE_TENSOR) {
            refuse_operator(f, "it writes something that is no tensor or list of tensors. Pass the "
                               "tensors themselves.");
        }
        FOR_EACH_LEAF (destination, &node->arguments[i], schema->parameters[i].written) {
            require_writable(f, tensor_of(f, destination->value)->view);
            if (!apart && tensor_of(f, destination->value)->view->set->occurrences > 1) {
                require_order_independent(f, node, destination);
            }
        }
    }
}

struct keywords {
    argument_list arguments;
    VECTOR(struct span) names;
};

static void add_keyword(struct context *context, struct keywords *keywords, struct span name,
                        const struct argument *argument) {
    struct argument copy = argument_copy(context, argument);
    copy.passing = PASSED_BY_KEYWORD;
    VECTOR_PUSH(context, &keywords->arguments, copy);
    VECTOR_PUSH(context, &keywords->names, name);
}

/* The operator and its arguments, with or without those that it writes. */
static struct keywords keywords_of(struct functionalizer *f, const struct node *node,
                                   bool written) {
    struct context *context = f->program->context;
    struct keywords keywords = {0};
    add_keyword(context, &keywords, SPAN(""),
                &(struct argument){.kind = ARGUMENT_OPERATOR,
                                   .text = node->target.data,
                                   .count = (uint32_t)node->target.size});
    for (uint32_t i = 0; i < node->argument_count; i++) {
        /* The wrapper looks up every written parameter by name, even one that was left out. */
        if (node->op->schema.parameters[i].written ? written
                                                   : node->arguments[i].passing != PASSED_NOT) {
            add_keyword(context, &keywords, node->argument_names[i], &node->arguments[i]);
        }
    }
    return keywords;
}

static struct node *wrapper_node(struct functionalizer *f, const struct op *op,
                                 struct keywords keywords) {
    struct node *wrapper =
        builder_node(&f->builder, op, keywords.arguments.items, keywords.arguments.count);
    wrapper->argument_names = keywords.names.items;
    for (uint32_t i = 1; i < wrapper->argument_count; i++) {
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

/* Appends the wrapper, whose results are the operator's own and then the new contents of each of
 * `written`. Returns where the latter begin. */
static const struct argument *append_wrapper(struct functionalizer *f, struct node *wrapper,
                                             const struct argument *own, argument_list written) {
    uint32_t own_count = f->node->op->schema.result_count;
    uint32_t first = own_count ? own_count : 1; /* None stands for no result */
    struct argument *results = builder_results(&f->builder, wrapper, first + written.count);
    for (uint32_t i = 0; i < own_count; i++) {
        results[i] = own[i];
    }
    for (uint32_t i = 0; i < written.count; i++) {
        results[first + i] = new_contents(f, &written.items[i]);
    }
    functionalize_computation(f, wrapper);
    return results + first;
}

static void write_all(struct functionalizer *f, argument_list written,
                      const struct argument *contents) {
    struct leaf_stack stack;
    struct leaf_cursor next = leaf_cursor_start(&stack, contents, written.count);
    FOR_EACH_LEAF (destination, written.items, written.count) {
        functionalizer_write(f, tensor_of(f, destination->value)->view,
                             leaf_cursor_next(&next)->value);
    }
}

/* The results of a tagged operator are its destinations. */
static void wrap_tagged(struct functionalizer *f, const struct node *node, argument_list written) {
    struct argument *own = NEW_ARRAY(f->program->scratch, struct argument, written.count);
    for (uint32_t i = 0; i < written.count; i++) {
        const struct tensor_type *layout = tensor_of(f, written.items[i].value)->view->layout;
        if (node->results[i].kind != ARGUMENT_TENSOR ||
            !layout_fits_record(f->program->syms, layout,
                                program_type(f->program, node->results[i].value))) {
            refuse_operator(f,
                            "it resizes a tensor that it writes. Give that its final size first.");
        }
        own[i] = new_contents(f, &written.items[i]);
    }
    append_wrapper(f,
                   wrapper_node(f, f->run->registry->named[OP_AUTO_FUNCTIONALIZED],
                                keywords_of(f, node, true)),
                   own, written);
    write_all(f, written, own);
    for (uint32_t i = 0; i < written.count; i++) {
        bind_same(f, node->results[i].value, written.items[i].value);
    }
    pass_remark(
        f->run, REMARK_WARNING, "needs_tag", node,
        "it returns what it writes, so PyTorch runs the result only if the operator has the "
        "tag `inplace` or `out`, which a schema does not show");
}

/* The first written argument that is the same elements as argument `index`. */
static uint32_t first_written_with(struct functionalizer *f, const struct node *node,
                                   uint32_t index) {
    uint32_t first = 0;
    while (first < index &&
           !custom_writes_together(f, node, &node->arguments[first], &node->arguments[index])) {
        first++;
    }
    return first;
}

static void wrap_with_bases(struct functionalizer *f, const struct node *node) {
    struct context *context = f->program->context;
    struct keywords keywords = keywords_of(f, node, false);
    argument_list bases = {0};
    struct argument base_indexes[MAX_PARAMETERS] = {0};
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (!node->op->schema.parameters[i].written) {
            continue;
        }
        if (node->op->schema.parameters[i].is_list) {
            refuse_operator(f,
                            "it writes a list, and also one tensor twice. Pass a clone for one.");
        }
        uint32_t first = first_written_with(f, node, i);
        base_indexes[i] = base_indexes[first];
        if (first == i && node->arguments[i].kind == ARGUMENT_TENSOR) {
            base_indexes[i] = argument_int(bases.count);
            VECTOR_PUSH(context, &bases, argument_tensor(node->arguments[i].value));
        }
        struct span name =
            context_format(context, "_%.*s_base_index", SPAN_ARGS(node->argument_names[i]));
        add_keyword(context, &keywords, name, &base_indexes[i]);
    }
    add_keyword(context, &keywords, SPAN("_all_bases"),
                &(struct argument){ARGUMENT_LIST, LIST_TENSORS, .count = bases.count,
                                   .items = bases.items});
    struct node *wrapper =
        wrapper_node(f,
                     registry_find(context, f->run->registry,
                                   SPAN("torch.ops.higher_order.auto_functionalized_v2")),
                     keywords);
    write_all(f, bases, append_wrapper(f, wrapper, node->results, bases));
}

void functionalize_custom_write(struct functionalizer *f, struct node *node) {
    require_wrappable(f, node);
    argument_list written = {0};
    bool repeats = false;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (node->op->schema.parameters[i].written) {
            VECTOR_PUSH(f->program->scratch, &written, node->arguments[i]);
            repeats |= first_written_with(f, node, i) < i;
        }
    }
    if (returns_what_it_writes(&node->op->schema)) {
        wrap_tagged(f, node, written);
    } else if (repeats) {
        wrap_with_bases(f, node);
    } else {
        struct node *wrapper = wrapper_node(f, f->run->registry->named[OP_AUTO_FUNCTIONALIZED],
                                            keywords_of(f, node, true));
        write_all(f, written, append_wrapper(f, wrapper, node->results, written));
    }
    pass_applied(f->run, "auto_functionalized", node,
                 "now works on copies of the tensors that it writes");
}
