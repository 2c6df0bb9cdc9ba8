/* In-place, `out=` and foreach operators: call the functional variant, and write what it gives.
 *
 * The functional variant returns what the writer does, then its `out=` lists, then whatever else it
 * writes. The call is made up of the input program's own values and handled like any node, so a
 * functional variant that is itself a view, or hides a write, needs no care here. */
#include "passes/functionalize/functionalizer.h"
#include "passes/ops/result_dtype.h"

struct variant_call {
    struct functionalizer *f;
    const struct node *writer;
    struct node *node;
    /* For each result of the functional variant, the writer's argument that it goes to; NULL for a
     * plain result. */
    const struct argument *destinations[MAX_PARAMETERS];
    bool is_out[MAX_PARAMETERS];
    enum dtype common_dtype; /* of all operands */
};

/* ---- Arguments ---- */

static const struct argument *argument_for(const struct node *writer, struct span name) {
    const struct argument *argument = node_argument(writer, name);
    return argument || !span_equal(name, SPAN("input")) ? argument
                                                        : node_argument(writer, SPAN("self"));
}

static struct node *call_variant(struct functionalizer *f, const struct node *writer) {
    const struct schema *schema = &writer->op->functional_variant->schema;
    struct argument arguments[MAX_PARAMETERS];
    for (uint32_t i = 0; i < schema->parameter_count; i++) {
        const struct parameter *parameter = &schema->parameters[i];
        const struct argument *given = argument_for(writer, schema->parameter_names[i]);
        arguments[i] = given ? argument_copy(f->program->context, given) : ARGUMENT_DEFAULT;
        if (given && given->passing == PASSED_NOT &&
            !(parameter->has_default && argument_equal(given, &parameter->default_value))) {
            arguments[i].passing = PASSED_BY_POSITION;
        }
    }
    return builder_node(&f->builder, writer->op->functional_variant, arguments,
                        schema->parameter_count);
}

static void find_destinations(struct variant_call *call) {
    const struct schema *schema = &call->writer->op->schema;
    bool taken[MAX_PARAMETERS] = {false};
    uint32_t count = 0;
    for (; count < schema->result_count; count++) {
        uint32_t i = schema_returned_parameter(schema, count);
        if (i < schema->parameter_count) {
            call->destinations[count] = &call->writer->arguments[i];
            call->is_out[count] = schema->parameters[i].keyword_only;
            taken[i] = true;
        }
    }
    for (int out = true; out >= 0; out--) {
        for (uint32_t i = 0; i < schema->parameter_count; i++) {
            const struct parameter *parameter = &schema->parameters[i];
            if (parameter->written && parameter->aliased && !taken[i] &&
                parameter->keyword_only == out) {
                call->is_out[count] = out;
                call->destinations[count++] = &call->writer->arguments[i];
            }
        }
    }
}

/* ---- Results ---- */

static enum dtype operand_dtype(const struct variant_call *call, int64_t item) {
    return item == ALL_ITEMS ? call->common_dtype
                             : node_operand_dtype(call->f->program, call->node, item);
}

static bool is_exact(enum dtype dtype) {
    return dtype_category(dtype) < CATEGORY_FLOATING;
}

static void give_option(struct node *node, struct span name, struct argument option) {
    struct argument *argument = node_argument(node, name);
    if (argument && argument->kind == ARGUMENT_NONE) {
        option.passing = argument->passing == PASSED_NOT ? PASSED_BY_KEYWORD : argument->passing;
        *argument = option;
    }
}

/* `cat` and its kin copy each operand straight into an `out=` tensor, with no common dtype
 * between. */
static bool converts_each_operand(const struct node *node) {
    return op_has(node->op, OP_PROMOTES) && !op_is_foreach(node->op) &&
           node->arguments[0].kind == ARGUMENT_LIST;
}

static enum dtype convert_operands(struct variant_call *call, enum dtype dtype) {
    struct functionalizer *f = call->f;
    FOR_EACH_LEAF (operand, call->node->arguments, 1) {
        struct tensor_type *type =
            layout_draft(f->program, program_type(f->program, operand->value)).type;
        if (type->dtype != dtype) {
            type->dtype = dtype;
            operand->value =
                emit_convert(&f->builder, functionalizer_read(f, operand->value), type, 0);
        }
    }
    return dtype;
}

/* The dtype that the functional variant gives for a destination of dtype `wanted`. Where the
 * functional variant takes a dtype, it is given that one: `sum(half, out=float)` adds in float, so
 * a cast afterwards is too late. */
static enum dtype variant_dtype(struct variant_call *call, uint32_t index, int64_t item,
                                enum dtype wanted) {
    const struct program *program = call->f->program;
    struct node *node = call->node;
    enum dtype operand = operand_dtype(call, item);
    enum dtype natural = op_result_dtype(node->op, index, operand);
    const struct argument *option = node_argument(node, SPAN("dtype"));
    if (option && option->kind == ARGUMENT_DTYPE) {
        enum dtype given = (enum dtype)option->integer;
        return dtype_to_real(given) == wanted ? wanted : given;
    }
    bool takes_real_part = operand != wanted && dtype_to_real(operand) == wanted;
    if (option && natural != wanted && (natural || operand != wanted) && !takes_real_part) {
        give_option(node, SPAN("dtype"), argument_number(ARGUMENT_DTYPE, wanted));
        return wanted;
    }
    if (natural && natural != wanted && converts_each_operand(node)) {
        return convert_operands(call, wanted);
    }
    /* Options such as `out_int32` choose the dtype of indexes, and the destination has to match. */
    bool gives_indexes = !op_has(node->op, OP_IS_POINTWISE) &&
                         node_argument(node, SPAN("out_int32")) && is_exact(wanted);
    if (natural && !gives_indexes) {
        return natural;
    }
    if (!call->is_out[index] || !operand || dtype_to_real(operand) == dtype_to_real(wanted) ||
        (is_exact(wanted) && !is_exact(operand)) || gives_indexes) {
        return wanted;
    }
    node_fail(program, call->writer, ERROR_UNKNOWN_RESULT_TYPE,
              "We do not know in which dtype %.*s computes when its operand and its `out=` tensor "
              "differ. Call it without `out=`, and copy the result.",
              SPAN_ARGS(call->writer->op->name));
}

static bool has_sizes_as_traced(struct sym_table *syms, const struct tensor_type *a,
                                const struct tensor_type *b) {
    for (uint32_t d = 0; d < a->rank && a->rank == b->rank; d++) {
        if (equal_as_traced(syms, a->sizes[d], b->sizes[d]) != ANSWER_YES) {
            return false;
        }
    }
    return a->rank == b->rank;
}

/* A value for what the functional variant gives to `destination`. An `out=` tensor takes the
 * recorded sizes. */
static struct argument result_for(struct variant_call *call, uint32_t index, int64_t item,
                                  const struct argument *destination) {
    struct functionalizer *f = call->f;
    if (destination->kind != ARGUMENT_TENSOR) {
        refuse_operator(f, "one of the tensors that it writes is absent. Pass all of them.");
    }
    struct tensor_object *tensor = tensor_of(f, destination->value);
    if (call->is_out[index] && index < call->writer->op->schema.result_count &&
        call->writer->results[index].kind == ARGUMENT_TENSOR) {
        const struct tensor_type *recorded =
            program_type(f->program, call->writer->results[index].value);
        if (!has_sizes_as_traced(f->program->syms, recorded, tensor->view->layout)) {
            resize_tensor(f, tensor, recorded->sizes, recorded->rank, MEMORY_CONTIGUOUS);
        }
    }
    struct tensor_type like = *tensor->view->layout;
    like.dtype = variant_dtype(call, index, item, like.dtype);
    const struct tensor_type *type = layout_contiguous(f->program, &like, like.sizes, like.rank);
    if (!operand_dtype(call, item)) {
        give_option(call->node, SPAN("device"), argument_device(like.device));
    }
    return argument_tensor(builder_new_tensor(&f->builder, type));
}

static void make_results(struct variant_call *call) {
    struct functionalizer *f = call->f;
    uint32_t count = call->node->op->schema.result_count;
    struct argument *results = builder_results(&f->builder, call->node, count);
    for (uint32_t i = 0; i < count; i++) {
        const struct argument *destination = call->destinations[i];
        if (!destination) {
            results[i] = call->writer->results[i];
        } else if (destination->kind != ARGUMENT_LIST) {
            results[i] = result_for(call, i, ALL_ITEMS, destination);
        } else {
            results[i] = argument_new_list(f->program->context, LIST_TENSORS, destination->count);
            for (uint32_t j = 0; j < destination->count; j++) {
                int64_t item = op_is_foreach(call->node->op) ? (int64_t)j : ALL_ITEMS;
                results[i].items[j] = result_for(call, i, item, &destination->items[j]);
            }
        }
    }
}

/* ---- The write ---- */

static void write_results(struct variant_call *call) {
    struct functionalizer *f = call->f;
    for (uint32_t i = 0; i < call->node->result_count; i++) {
        const struct argument *destination = call->destinations[i];
        if (!destination) {
            continue;
        }
        bool is_list = destination->kind == ARGUMENT_LIST;
        const struct argument *targets = is_list ? destination->items : destination;
        const struct argument *results =
            is_list ? call->node->results[i].items : &call->node->results[i];
        for (uint32_t j = 0; j < (is_list ? destination->count : 1); j++) {
            const struct tensor_object *same = binding_of(f, results[j].value)->tensor;
            struct tensor_object *tensor = tensor_of(f, targets[j].value);
            if (same != tensor) { /* as it is for a `dropout_` that does nothing */
                functionalizer_write(f, tensor->view, functionalizer_read(f, results[j].value));
            }
        }
        if (i < call->writer->op->schema.result_count && !is_list &&
            call->writer->results[i].kind == ARGUMENT_TENSOR) {
            bind_same(f, call->writer->results[i].value, destination->value);
        }
    }
}

static void write_through_variant(struct functionalizer *f, const struct node *writer) {
    struct variant_call call = {.f = f, .writer = writer, .node = call_variant(f, writer)};
    call.node->name = node_label(f->program, writer); /* for messages */
    find_destinations(&call);
    call.common_dtype = node_operand_dtype(f->program, call.node, ALL_ITEMS);
    make_results(&call);
    for (uint32_t i = 0; i < call.node->result_count; i++) {
        const struct argument *written = call.destinations[i];
        if (!written) {
            continue;
        }
        FOR_EACH_LEAF (destination, written, 1) {
            require_writable(f, tensor_of(f, destination->value)->view);
            if (written->kind != ARGUMENT_LIST || written->count == 1) {
                require_order_independent(f, writer, destination);
            }
        }
    }
    /* Autocast lets in-place and `out=` operators through untouched, and would catch the functional
     * variant. */
    const struct autocast *autocast = f->autocast;
    f->autocast = f->without_autocast;
    if (!functionalize_draw(f, call.node, writer->op)) {
        functionalize_node(f, call.node);
    }
    f->autocast = autocast;
    call.node->name = SPAN("");
    write_results(&call);
}

/* ---- Foreach operators ---- */

/* Whether a storage that one item writes also occurs at another position. */
static bool items_interfere(struct functionalizer *f, const struct node *node) {
    count_occurrences(f, node);
    for (uint32_t i = 0; i < node->argument_count; i++) {
        FOR_EACH_LEAF (item, &node->arguments[i], node_writes_argument(node, i)) {
            if (tensor_of(f, item->value)->view->set->occurrences > 1) {
                return true;
            }
        }
    }
    return false;
}

/* PyTorch handles the items one after another, so a later one sees what an earlier one wrote. */
static void write_item_by_item(struct functionalizer *f, const struct node *node, uint32_t items) {
    struct context *context = f->program->context;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (node->op->schema.parameters[i].type == TYPE_TENSOR &&
            span_equal(node->argument_names[i], SPAN("scalars"))) {
            refuse_operator(f, "its items share storage. Pass its scalars as a list.");
        }
    }
    for (uint32_t item = 0; item < items; item++) {
        struct node *single = COPY_ARRAY(context, struct node, node, 1);
        single->arguments =
            COPY_ARRAY(context, struct argument, node->arguments, node->argument_count);
        for (uint32_t i = 0; i < node->argument_count; i++) {
            struct argument *list = &single->arguments[i];
            if (list->kind == ARGUMENT_LIST && list->count == items) {
                list->items += item;
                list->count = 1;
            }
        }
        write_through_variant(f, single);
    }
}

void functionalize_through_variant(struct functionalizer *f, struct node *node) {
    if (!node->op->functional_variant || op_has(node->op->functional_variant, OP_IS_UNSUPPORTED)) {
        refuse_operator(f, "it writes, and PyTorch has no form of it that does not. Compute the "
                           "same with other operators.");
    }
    uint32_t items = 0;
    for (uint32_t i = 0; i < node->argument_count && !items; i++) {
        bool written_list =
            node_writes_argument(node, i) && node->arguments[i].kind == ARGUMENT_LIST;
        items = written_list ? node->arguments[i].count : 0;
    }
    bool interfere = items > 1 && items_interfere(f, node);
    if (interfere && op_is_foreach(node->op)) {
        write_item_by_item(f, node, items);
        return;
    }
    interfere = interfere && !operands_lie_apart(f, node);
    for (uint32_t i = 0; interfere && i < node->argument_count; i++) {
        FOR_EACH_LEAF (destination, &node->arguments[i], node_writes_argument(node, i)) {
            if (tensor_of(f, destination->value)->view->set->occurrences > 1) {
                require_order_independent(f, node, destination);
            }
        }
    }
    write_through_variant(f, node);
}
