#include "passes/backends/portable/rules.h"
#include "passes/rewrite/assertions.h"

void check_has_dimension(const struct rule_call *call) {
    require(call,
            type_at(call->program, call->node, 0)->rank &&
                !layout_is_empty(result_type(call->program, call->node)),
            "its kernel wants tensors with dimensions and elements");
}

void check_one_dtype(const struct rule_call *call) {
    enum dtype dtype = result_type(call->program, call->node)->dtype;
    FOR_EACH_OPERAND (operand, call->node) {
        require(call,
                operand->kind != ARGUMENT_TENSOR ||
                    program_type(call->program, operand->value)->dtype == dtype,
                "its kernel wants all tensors in one dtype");
    }
}

struct tensor_list emit_again_on(struct builder *b, const struct node *node, value_id x) {
    struct argument *arguments =
        COPY_ARRAY(b->program->scratch, struct argument, node->arguments, node->argument_count);
    arguments[0] = argument_tensor(x);
    return emit_boxed(b, node->op, arguments, node->argument_count);
}

value_id as_result(struct builder *b, const struct node *node, uint32_t index, value_id x) {
    value_id like = node->results[index].value;
    return like ? emit_cast(b, emit_view(b, x, sizes_of(b, like)), dtype_of(b, like)) : NO_VALUE;
}

bool may_exceed(const struct program *program, sym size, int64_t limit) {
    int64_t most;
    return !sym_upper_bound(program->syms, size, &most) || most > limit;
}

void assert_not_empty(struct builder *b, struct sym_list sizes) {
    for (uint32_t i = 0; i < sizes.count; i++) {
        emit_size_assertion(b, 1, RELATION_AT_MOST, sizes.items[i],
                            "since the operator takes no empty dimension there");
    }
}

/* ---- Plainer operands ---- */

/* What is tried, in this order. Sums, products and extremes of booleans are those of 0 and 1. */
enum plainer_form {
    LONG_INDEX,
    ONE_DIMENSION,
    WIDE_FLOAT,
    WIDE_INTEGER
};

static value_id in_form(struct builder *b, enum plainer_form form, value_id x, value_id first,
                        bool is_index) {
    switch (form) {
    case LONG_INDEX:
        return is_index ? emit_cast(b, x, DTYPE_INT64) : x;
    case ONE_DIMENSION:
        return !rank_of(b, first) && !rank_of(b, x) ? emit_unsqueeze(b, x, 0) : x;
    case WIDE_FLOAT:
        return emit_widen(b, x);
    default:
        return is_index || dtype_of(b, x) != dtype_of(b, first) || dtype_is_inexact(dtype_of(b, x))
                   ? x
                   : emit_cast(b, x, DTYPE_INT64);
    }
}

/* Returns whether any operand changed. */
static bool put_in_form(struct builder *b, const struct node *node, enum plainer_form form,
                        struct argument *arguments) {
    bool changed = false;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        struct argument given = arguments[i] = node->arguments[i];
        if (given.kind == ARGUMENT_TENSOR) {
            bool is_index = span_equal(node->argument_names[i], SPAN("index"));
            arguments[i].value = in_form(b, form, given.value, operand_of(b, node, 0), is_index);
            changed |= arguments[i].value != given.value;
        } else if (given.kind == ARGUMENT_DTYPE && form == WIDE_FLOAT) {
            arguments[i].integer = dtype_to_opmath((enum dtype)given.integer);
        }
    }
    return changed;
}

struct tensor_list expand_operands(struct builder *b, const struct node *node) {
    decline_unless(b, node->result_count > 0, "Its result's type is not known.");
    value_id result = node->results->value;
    if (layout_is_empty(type_of(b, result)) && node->result_count == 1) {
        return RESULTS(b, emit_filled(b, sizes_of(b, result), 0, dtype_of(b, result)));
    }
    struct argument arguments[MAX_PARAMETERS];
    for (enum plainer_form form = LONG_INDEX; !put_in_form(b, node, form, arguments); form++) {
        decline_unless(b, form != WIDE_INTEGER, "The kernel does not take these operands.");
    }
    struct tensor_list found = emit_boxed(b, node->op, arguments, node->argument_count);
    value_id *results = tensors_new(b, found.count);
    for (uint32_t i = 0; i < found.count && i < node->result_count; i++) {
        results[i] = as_result(b, node, i, found.items[i]);
    }
    return (struct tensor_list){results, found.count};
}
