#include "passes/rewrite/emit.h"

#include "passes/ops/infer.h"
#include "passes/ops/view.h"

/* Deeper than any decomposition goes, unless two lead to each other and neither is admitted. */
enum {
    MAX_DEPTH = 24
};

void builder_decline(struct builder *builder, const char *format, ...) {
    struct context *context = builder->program->context;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(context->error, ERROR_UNSUPPORTED_OPERATOR, format, arguments);
    va_end(arguments);
    node_locate(builder->program, builder->origin);
    context_unwind(context);
}

const char *builder_attempt(struct builder *builder, void (*body)(void *data), void *data) {
    uint32_t start = builder->nodes.count;
    uint32_t depth = builder->depth;
    const struct opset *opset = builder->opset;
    const char *reason = context_attempt(builder->program->scratch, body, data);
    if (reason) {
        builder_rewind(builder, start);
        builder->depth = depth;
        builder->opset = opset;
    }
    return reason;
}

struct tensor_list tensors_copy(struct builder *builder, struct tensor_list list) {
    list.items = COPY_ARRAY(builder->program->scratch, value_id, list.items, list.count);
    return list;
}

static bool is_admitted(const struct builder *builder, const struct node *node) {
    return !builder->opset || builder->opset->admits(builder->opset, builder->program, node);
}

/* ---- Results ---- */

struct tensor_list node_result_values(struct builder *builder, const struct node *node) {
    if (node->result_count == 1 && argument_is_value(node->results)) {
        return (struct tensor_list){&node->results[0].value, 1};
    }
    VECTOR(value_id) values = {0};
    for (uint32_t i = 0; i < node->result_count; i++) {
        const struct argument *result = &node->results[i];
        bool is_list = result->kind == ARGUMENT_LIST;
        for (uint32_t j = 0; j < (is_list ? result->count : 1); j++) {
            const struct argument *item = is_list ? &result->items[j] : result;
            VECTOR_PUSH(builder->program->scratch, &values,
                        argument_is_value(item) ? item->value : NO_VALUE);
        }
    }
    return (struct tensor_list){values.items, values.count};
}

sym builder_size_from_data(struct builder *builder) {
    const struct node *origin = builder->origin;
    FOR_EACH_LEAF (result, origin ? origin->results : NULL, origin ? origin->result_count : 0) {
        const struct tensor_type *type = program_type(builder->program, result->value);
        for (uint32_t d = 0; result->kind == ARGUMENT_TENSOR && d < type->rank; d++) {
            sym operands[2];
            if (sym_split(builder->program->syms, type->sizes[d], operands) == SYM_SYMBOL &&
                !builder_can_compute(builder, type->sizes[d])) {
                return type->sizes[d];
            }
        }
    }
    builder_decline(builder, "A size on the way cannot be told from the sizes of the operands.");
}

static void add_inferred_results(struct builder *builder, struct node *node) {
    struct inference call;
    infer_node(&call, builder->program, node);
    struct argument *results = builder_results(builder, node, call.count);
    for (uint32_t i = 0; i < call.count; i++) {
        struct inferred *result = &call.results[i];
        for (uint32_t d = 0; d < result->rank; d++) {
            if (result->sizes[d] == SIZE_FROM_DATA) {
                result->sizes[d] = builder_size_from_data(builder);
            }
        }
        struct tensor_type like = {
            .dtype = result->dtype, .layout = LAYOUT_STRIDED, .device = call.device};
        const struct tensor_type *type =
            layout_contiguous(builder->program, &like, result->sizes, result->rank);
        if (!tensor_type_is_countable(type)) {
            builder_decline(builder, "A tensor on the way would be too large.");
        }
        results[i] = argument_tensor(builder_new_tensor(builder, type));
    }
}

/* Gives the node new results with the types of `values`. False if its schema has no such. */
static bool add_results_like(struct builder *builder, struct node *node,
                             struct tensor_list values) {
    const struct program *program = builder->program;
    const struct schema *schema = &node->op->schema;
    bool is_list = schema->result_count == 1 && schema->results[0].is_list;
    if (!is_list && values.count != schema->result_count) {
        return false;
    }
    struct argument *results = builder_results(builder, node, schema->result_count);
    if (is_list) {
        *results = argument_new_list(program->context, LIST_TENSORS, values.count);
        results = results->items;
    }
    for (uint32_t i = 0; i < values.count; i++) {
        if (!values.items[i] || program_value(program, values.items[i])->kind != VALUE_TENSOR) {
            return false;
        }
        const struct tensor_type *type = program_type(program, values.items[i]);
        results[i] = argument_tensor(
            builder_new_tensor(builder, layout_contiguous(program, type, type->sizes, type->rank)));
    }
    return true;
}

/* ---- Expansions ---- */

/* A symbolic size may be spelled in two ways, and later nodes go by the expected one. */
static void adopt_sizes(struct builder *builder, value_id id, const struct tensor_type *expected) {
    struct program *program = builder->program;
    struct value *value = program_value(program, id);
    value->type = layout_contiguous(program, value->type, expected->sizes, expected->rank);
    if (node_is_step(value->producer)) {
        struct step *step = COPY_ARRAY(program->context, struct step, value->producer->step, 1);
        step->type = value->type;
        value->producer->step = step;
    }
    builder_note_value(builder, id);
}

void emit_check_results(struct builder *builder, const struct node *node,
                        struct tensor_list results, value_id first_new) {
    const struct program *program = builder->program;
    struct tensor_list expected = node_result_values(builder, node);
    bool fits = expected.count == results.count;
    for (uint32_t i = 0; fits && i < results.count; i++) {
        if (!expected.items[i] || !results.items[i]) {
            continue;
        }
        const struct value *wanted = program_value(program, expected.items[i]);
        const struct value *given = program_value(program, results.items[i]);
        fits = wanted->kind == given->kind;
        if (fits && wanted->kind == VALUE_TENSOR) {
            fits = layout_fits_record(program->syms, given->type, wanted->type);
            if (fits && results.items[i] >= first_new &&
                !tensor_type_same_sizes(given->type, wanted->type)) {
                adopt_sizes(builder, results.items[i], wanted->type);
            }
        }
    }
    if (!fits) {
        builder_decline(builder,
                        "The decomposition of %.*s gives other sizes or dtypes than are recorded.",
                        SPAN_ARGS(node->op->name));
    }
}

struct expansion_call {
    struct expansion expansion;
    const struct kernel *kernel;
    const struct node *node;
};

static void run_expansion(void *data) {
    struct expansion_call *call = data;
    struct builder *builder = call->expansion.builder;
    value_id first_new = builder->program->values.count;
    builder->depth++;
    call->kernel->boxed(&call->expansion, builder->program, call->node);
    builder->depth--;
    if (call->node->result_count && call->node->op->schema.result_count) {
        emit_check_results(builder, call->node, call->expansion.results, first_new);
    }
}

/* Each kernel but the last may decline in favour of the next. */
struct tensor_list emit_expansion(struct builder *builder, const struct node *node) {
    const struct opset *opset = builder->opset;
    uint32_t own_count = opset ? opset->expansion_count : 0;
    struct expansion_call call = {{.builder = builder}, .node = node};
    bool has_common = builder->depth || !opset || !opset->is_delegate_only;
    for (uint32_t i = 0; i < own_count + has_common && builder->depth < MAX_DEPTH; i++) {
        const struct kernel *next =
            node->op->kernels[i < own_count ? opset->expansions[i] : KEY_DECOMPOSE];
        if (next && call.kernel && !builder_attempt(builder, run_expansion, &call)) {
            return call.expansion.results;
        }
        call.kernel = next ? next : call.kernel;
    }
    if (!call.kernel) {
        builder_decline(
            builder,
            builder->depth
                ? "Its decomposition needs %.*s, which is not supported for these arguments."
                : "%.*s has no decomposition.",
            SPAN_ARGS(node->op->name));
    }
    run_expansion(&call);
    return call.expansion.results;
}

struct tensor_list emit_whole_if_admitted(struct builder *builder, struct node *node,
                                          uint32_t start, struct tensor_list results) {
    if (!add_results_like(builder, node, results) || !is_admitted(builder, node)) {
        return results;
    }
    builder_rewind(builder, start);
    builder_append(builder, node);
    return node_result_values(builder, node);
}

/* ---- Calls ---- */

struct tensor_list emit_node(struct builder *builder, struct node *node) {
    if (!is_admitted(builder, node)) {
        return emit_expansion(builder, node);
    }
    builder_append(builder, node);
    return node_result_values(builder, node);
}

static value_id describe_view(struct builder *builder, const struct node *node,
                              struct view_call *call) {
    value_id operand = unbox_tensor(builder->program, node, 0);
    view_call_start(call, builder->program, node);
    view_call_reset(call, program_type(builder->program, operand));
    dispatch_boxed(builder->registry, KEY_VIEW, call, builder->program, node);
    if (call->sharing >= SHARING_CONVERTS || node->op->schema.results[0].is_list) {
        builder_decline(builder, "%.*s is not a plain view.", SPAN_ARGS(node->op->name));
    }
    return operand;
}

static value_id emit_view_as_steps(struct builder *builder, const struct node *node) {
    struct view_call call;
    value_id value = describe_view(builder, node, &call);
    for (uint32_t i = 0; i < call.step_count; i++) {
        value = emit_step(builder, value, &call.steps[i]);
    }
    return value;
}

/* A scatter has the arguments of its view after its two tensors. */
static value_id emit_scatter_as_step(struct builder *builder, const struct node *node,
                                     enum op_id view) {
    struct argument arguments[MAX_PARAMETERS] = {node->arguments[0]};
    memcpy(arguments + 1, node->arguments + 2, (node->argument_count - 2) * sizeof *arguments);
    struct view_call call;
    value_id whole = describe_view(
        builder,
        builder_node(builder, builder->registry->named[view], arguments, node->argument_count - 1),
        &call);
    value_id part = emit_convert(builder, unbox_tensor(builder->program, node, 1), call.layout, 0);
    part = emit_expand(builder, part, call.type->sizes, call.type->rank);
    return call.step_count ? emit_write_back(builder, whole, call.steps, part) : part;
}

static struct tensor_list emit_untyped(struct builder *builder, struct node *node) {
    if (node->op->id == OP_SLICE_SCATTER || node->op->id == OP_SELECT_SCATTER) {
        enum op_id view = node->op->id == OP_SLICE_SCATTER ? OP_SLICE : OP_SELECT;
        return tensors_copy(builder, TENSORS(emit_scatter_as_step(builder, node, view)));
    }
    if (op_can_infer(node->op)) {
        add_inferred_results(builder, node);
        return emit_node(builder, node);
    }
    if (op_has(node->op, OP_IS_VIEW)) {
        return tensors_copy(builder, TENSORS(emit_view_as_steps(builder, node)));
    }
    uint32_t start = builder->nodes.count;
    return emit_whole_if_admitted(builder, node, start, emit_expansion(builder, node));
}

struct tensor_list emit_operands(struct builder *builder, const struct op *op,
                                 const struct operand *operands, uint32_t count) {
    return emit_untyped(builder, builder_node_of(builder, op, operands, count));
}

struct tensor_list emit_boxed(struct builder *builder, const struct op *op,
                              const struct argument *arguments, uint32_t count) {
    struct operand operands[MAX_PARAMETERS];
    for (uint32_t i = 0; i < count; i++) {
        operands[i] = operand_forwarded(&arguments[i]);
    }
    return emit_operands(builder, op, operands, count);
}

value_id emit_operands_typed(struct builder *builder, const struct tensor_type *type,
                             const struct op *op, const struct operand *operands, uint32_t count) {
    struct node *node = builder_node_of(builder, op, operands, count);
    *builder_results(builder, node, 1) = argument_tensor(builder_new_tensor(builder, type));
    return emit_built(builder, node);
}
