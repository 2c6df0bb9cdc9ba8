/* Each node is expanded as a whole or not at all: an expansion that fails is taken back.
 *
 * Autocast regions go too, since a decomposition means something else inside one. What autocast did
 * to a call shows in its recorded result: if the call gives another dtype as it stands, its
 * operands were cast to the recorded one. */
#include "passes/decompose/decompose.h"

#include "passes/ops/quantizers.h"
#include "passes/rewrite/formula.h"
#include "passes/rewrite/rewriter.h"
#include "proto/ir/autocast.h"

struct attempt {
    struct rewriter *rewriter;
    struct node *node;
    struct tensor_list (*expand)(struct builder *b, const struct node *node);
    struct tensor_list results;
};

/* ---- Autocast ---- */

static bool runs_under_autocast(struct builder *b, const struct node *node) {
    struct argument device = node->autocast ? builder_device(b) : argument_none();
    for (const struct autocast *region = node->autocast; region; region = region->outer) {
        const struct argument *kind = &region->settings[AUTOCAST_DEVICE];
        if (device.kind == ARGUMENT_DEVICE && kind->kind == ARGUMENT_STRING &&
            span_equal(argument_text(kind), device.device->type)) {
            return !argument_is_number(&region->settings[AUTOCAST_ENABLED], 0);
        }
    }
    return false;
}

static struct tensor_list emit_again(struct builder *b, const struct node *node) {
    value_id first_new = b->program->values.count;
    struct tensor_list results = emit_boxed(b, node->op, node->arguments, node->argument_count);
    emit_check_results(b, node, results, first_new);
    return results;
}

static struct tensor_list emit_with_casts(struct builder *b, const struct node *node) {
    enum dtype dtype = dtype_of(b, node_result_values(b, node).items[0]);
    decline_unless(b, dtype_category(dtype) == CATEGORY_FLOATING,
                   "What autocast does to it is not known.");
    struct node cast = *node;
    struct argument all = {
        .kind = ARGUMENT_LIST, .count = node->argument_count, .items = node->arguments};
    cast.arguments = argument_copy(b->program->scratch, &all).items;
    FOR_EACH_OPERAND (operand, &cast) {
        if (operand->kind == ARGUMENT_TENSOR && dtype_of(b, operand->value) != DTYPE_FLOAT64 &&
            dtype_category(dtype_of(b, operand->value)) == CATEGORY_FLOATING) {
            operand->value = emit_cast(b, operand->value, dtype);
        }
    }
    return emit_again(b, &cast);
}

static bool has_tensor_result(const struct node *node) {
    FOR_EACH_RESULT (result, node) {
        return result->kind == ARGUMENT_TENSOR;
    }
    return false;
}

/* The bodies of control flow run in the region of their caller. */
static void begin_graph(struct rewriter *rewriter) {
    rewriter->builder.opset = rewriter->run->opset;
    for (uint32_t i = 0; i < rewriter->graph->nodes.count; i++) {
        struct node *node = rewriter->graph->nodes.items[i];
        if (!node->autocast) {
            continue;
        }
        const struct autocast *region = node->autocast;
        FOR_EACH_BODY (body, node) {
            for (uint32_t j = 0; j < body->nodes.count; j++) {
                struct node *inner = body->nodes.items[j];
                inner->autocast = inner->autocast ? inner->autocast : region;
            }
            node->autocast = NULL;
        }
    }
}

/* ---- One node ---- */

static void require_strided(struct builder *b, const struct argument *arguments, uint32_t count) {
    FOR_EACH_LEAF (leaf, arguments, count) {
        decline_unless(
            b, leaf->kind != ARGUMENT_TENSOR || type_of(b, leaf->value)->layout == LAYOUT_STRIDED,
            "It works on a sparse tensor.");
    }
}

static void run_attempt(void *data) {
    struct attempt *attempt = data;
    struct builder *b = &attempt->rewriter->builder;
    const struct node *node = attempt->node;
    require_strided(b, node->arguments, node->argument_count);
    require_strided(b, node->results, node->result_count);
    attempt->results = attempt->expand(b, node);
    struct tensor_list old = node_result_values(b, node);
    for (uint32_t i = 0; i < old.count && i < attempt->results.count; i++) {
        decline_unless(b,
                       attempt->results.items[i] || !old.items[i] ||
                           !rewriter_uses(attempt->rewriter, old.items[i]),
                       "The program uses a result that its decomposition does not give.");
    }
}

/* An operator that takes the place of another, on the same operand, lays its result out alike. */
static void keep_recorded_strides(struct rewriter *rewriter, const struct node *node, value_id old,
                                  value_id new) {
    struct value *value = program_value(rewriter->program, new);
    const struct node *producer = value->producer;
    if (new >= rewriter->first_new && value->kind == VALUE_TENSOR &&
        !producer->step &&argument_equal(&producer->arguments[0], &node->arguments[0])) {
        value->type = rewriter_type(rewriter, old);
    }
}

/* Returns NULL, or why the expansion declined. */
static const char *try_expanding(struct rewriter *rewriter, struct node *node,
                                 struct tensor_list (*expand)(struct builder *b,
                                                              const struct node *node)) {
    struct builder *b = &rewriter->builder;
    struct attempt attempt = {rewriter, node, expand, {0}};
    const char *reason = builder_attempt(b, run_attempt, &attempt);
    if (reason) {
        return reason;
    }
    struct tensor_list old = node_result_values(b, node);
    for (uint32_t i = 0; i < old.count && i < attempt.results.count; i++) {
        value_id new = attempt.results.items[i];
        if (old.items[i] && new &&new != old.items[i]) {
            keep_recorded_strides(rewriter, node, old.items[i], new);
            const struct tensor_type *type = rewriter_type(rewriter, old.items[i]);
            value_set_quantization(b->program, new, type ? type->quantization : NULL);
            rewriter_forward(rewriter, old.items[i], new);
        }
    }
    pass_count(rewriter->run, "decomposed");
    return NULL;
}

static bool decompose_node(struct rewriter *rewriter, struct node *node) {
    const struct opset *opset = rewriter->run->opset;
    if (opset->is_delegate_only &&
        (rewriter->graph != rewriter->program->graph || !node->op->kernels[opset->expansions[0]])) {
        return false;
    }
    bool is_aten = op_has_schema(node->op) && !op_has(node->op, OP_IS_CUSTOM);
    if (node->autocast &&
        (op_has(node->op, OP_IS_SCALAR) || !runs_under_autocast(&rewriter->builder, node) ||
         (is_aten && (node_only_moves(node) || !has_tensor_result(node))))) {
        node->autocast = NULL;
        rewriter->run->changed = true;
    }
    bool is_admitted = opset->admits(opset, rewriter->program, node);
    if (is_admitted && !(node->autocast && is_aten)) {
        return false;
    }
    bool is_autocast = node->autocast && is_aten;
    const char *reason = try_expanding(rewriter, node, is_autocast ? emit_again : emit_expansion);
    if (reason && is_autocast) {
        reason = try_expanding(rewriter, node, emit_with_casts);
    }
    if (reason && !is_admitted) {
        node->why_not_decomposed = context_format(rewriter->program->context, "%s", reason).data;
        pass_remark(rewriter->run, REMARK_MISSED, "not_decomposed", node, "%.*s stays: %s",
                    SPAN_ARGS(node->op->name), reason);
    }
    return !reason;
}

void decompose(struct pass_run *run) {
    rewrite_program(run, (struct rewrite_rules){
                             .begin = begin_graph, .visit = decompose_node, .counts_uses = true});
}
