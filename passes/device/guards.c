#include "passes/device/guards.h"

#include "passes/device/backend.h"
#include "passes/rewrite/formula.h"
#include "passes/rewrite/rewriter.h"

/* ---- The program's own assertions ---- */

/* "Runtime assertion failed for expression u0 >= 0 on node 'ge'" comes to "u0 >= 0". */
static struct span condition_in(struct span message) {
    const struct span before = SPAN("Runtime assertion failed for expression ");
    const struct span after = SPAN(" on node '");
    for (size_t i = before.size; span_starts_with(message, before) && i < message.size; i++) {
        if (span_starts_with((struct span){message.data + i, message.size - i}, after)) {
            return (struct span){message.data + before.size, i - before.size};
        }
    }
    return message;
}

static struct argument emit_truth(struct builder *b, struct argument x) {
    if (x.kind == ARGUMENT_TENSOR) {
        return dtype_of(b, x.value) == DTYPE_BOOL ? x : argument_tensor(emit_ne(b, x.value, 0));
    }
    return x.kind == ARGUMENT_BOOL || x.kind == ARGUMENT_SYM_BOOL
               ? x
               : emit_comparison(b, x, RELATION_UNEQUAL, argument_int(0));
}

static void emit_range_assertions(struct builder *b, const struct node *node, bool is_size) {
    struct argument number = node->arguments[0];
    struct argument least = node->arguments[1];
    struct argument most = node->arguments[2];
    struct span message = SPAN("the number is in its constrained range");
    if (least.kind != ARGUMENT_NONE || is_size) {
        least = least.kind == ARGUMENT_NONE ? argument_int(0) : argument_int(least.integer);
        emit_assertion(b, emit_comparison(b, least, RELATION_AT_MOST, number), message);
    }
    if (most.kind != ARGUMENT_NONE) {
        most = argument_int(most.integer);
        emit_assertion(b, emit_comparison(b, number, RELATION_AT_MOST, most), message);
    }
}

/* Leaves the two forms that `emit_assertion` gives. What is left out is a print, or asks about a
 * dtype, device or layout, which cannot vary in a file. */
static void normalize_check(struct builder *b, const struct node *node) {
    bool is_size = node->op == builder_op(b, "sym_constrain_range_for_size");
    if (node->op->id == OP_ASSERT_SCALAR || node->op->id == OP_ASSERT_TENSOR) {
        emit_assertion(b, emit_truth(b, node->arguments[0]),
                       condition_in(unbox_string(b->program, node, 1)));
    } else if (node->op == builder_op(b, "_assert_async")) {
        emit_assertion(b, emit_truth(b, node->arguments[0]), SPAN("the tensor is not zero"));
    } else if (is_size || node->op == builder_op(b, "sym_constrain_range")) {
        emit_range_assertions(b, node, is_size);
    }
}

/* ---- What we assumed ---- */

/* Our arithmetic takes the size of an input to be at least 1, so that `x[1:]` has one row fewer
 * than `x`, and `x[:1]` has one. */
static void guard_against_empty(struct builder *b, const struct node *node) {
    const struct step *step = node->step;
    if (step && (step->kind == STEP_SLICE || step->kind == STEP_SELECT)) {
        sym size = size_of(b, node_operand(node, 0), step->dim);
        if (sym_proves_at_most(b->program->syms, 1, size)) {
            emit_size_assertion(b, 1, RELATION_AT_MOST, size, "since a part of it is taken");
        }
    }
}

/* The option `bounds` may have given a maximum to a number that is read from a tensor. */
static void guard_bound(struct builder *b, const struct node *read) {
    int64_t most;
    sym number = program_value(b->program, read->results->value)->scalar;
    if (sym_upper_bound(b->program->syms, number, &most)) {
        emit_assertion(b, emit_comparison(b, *read->results, RELATION_AT_MOST, argument_int(most)),
                       context_format(b->program->context, "%.*s <= %lld",
                                      SPAN_ARGS(sym_pretty(b->program->syms, number)),
                                      (long long)most));
    }
}

/* ---- The pass ---- */

static void guard_inputs(struct rewriter *rewriter) {
    rewriter->builder.opset = rewriter->run->opset;
    if (rewriter->graph == rewriter->program->graph && rewriter->builder.tracks_sizes) {
        guard_input_sizes(&rewriter->builder);
        guard_recorded_conditions(&rewriter->builder);
    }
}

static bool guard_node(struct rewriter *rewriter, struct node *node) {
    struct builder *b = &rewriter->builder;
    const struct lowering *lowering = rewriter->run->lowering;
    if (op_only_checks(node->op)) {
        normalize_check(b, node);
        return true;
    }
    guard_against_empty(b, node);
    guard_cache_positions(b, node);
    guard_quantized_embedding(b, node);
    bool may_be_delegated = lowering->delegate && rewriter->graph == rewriter->program->graph;
    /* From ExecuTorch 1.6 on, the kernel behind `index_copy` counts a negative index from the end.
     */
    if ((may_be_delegated && lowering->delegate->trusts_indexes) ||
        node->op == builder_op(b, "index_copy")) {
        guard_indexes(b, node);
    }
    bool reads_integer = (node->op->id == OP_ITEM || node->op->id == OP_LOCAL_SCALAR_DENSE) &&
                         node->result_count && node->results->kind == ARGUMENT_SYM_INT;
    if (reads_integer && lowering->bounds.size) {
        builder_keep(b, node);
        guard_bound(b, node);
        return true;
    }
    return false;
}

const bool *guards_find_conditions(const struct program *program) {
    const node_list *nodes = &program->graph->nodes;
    bool *is_condition = NEW_ARRAY(program->scratch, bool, nodes->count);
    bool *is_checked = NEW_ARRAY(program->scratch, bool, program->values.count);
    for (uint32_t i = nodes->count; i-- > 0;) {
        const struct node *node = nodes->items[i];
        value_id result = node_only_result(node);
        const struct tensor_type *type = program_type(program, result);
        is_condition[i] = node_is_assertion(node) || (is_checked[result] && !node_must_run(node) &&
                                                      !(type && dtype_is_inexact(type->dtype)));
        FOR_EACH_LEAF (operand, node->arguments, is_condition[i] ? node->argument_count : 0) {
            is_checked[operand->value] = true;
        }
    }
    return is_condition;
}

/* Guards that need only the inputs run first, so that a call that they fail changes no state. */
static void hoist_guards(struct program *program) {
    node_list *nodes = &program->graph->nodes;
    const bool *is_condition = guards_find_conditions(program);
    bool *is_late = NEW_ARRAY(program->scratch, bool, program->values.count);
    node_list rest = {0};
    uint32_t hoisted = 0;
    for (uint32_t i = 0; i < nodes->count; i++) {
        struct node *node = nodes->items[i];
        bool stays = !is_condition[i];
        FOR_EACH_OPERAND (operand, node) {
            stays |= is_late[operand->value];
        }
        FOR_EACH_RESULT (result, node) {
            is_late[result->value] = stays;
        }
        if (stays) {
            VECTOR_PUSH(program->scratch, &rest, node);
        } else {
            nodes->items[hoisted++] = node;
        }
    }
    for (uint32_t i = 0; i < rest.count; i++) {
        nodes->items[hoisted + i] = rest.items[i];
    }
}

void insert_guards(struct pass_run *run) {
    rewrite_program(run, (struct rewrite_rules){.begin = guard_inputs, .visit = guard_node});
    remove_unused(run, node_can_be_skipped);
    hoist_guards(run->program);
    run->changed = true;
}
