/* cse: computes equal pure expressions once.
 *
 * With no write left, equal operators on equal operands give equal results. Outputs that thereby
 * become one value are separated again by `legalize`. */
#include "passes/eliminate/eliminate.h"
#include "passes/rewrite/rewriter.h"

struct seen_node {
    const struct graph *graph;
    const struct node *node;
};

struct seen_nodes {
    VECTOR(struct seen_node) nodes;
    struct table index;
};

/* An assertion that passed once passes again. */
static bool can_merge(const struct node *node) {
    if (op_has(node->op, OP_IS_HIGHER_ORDER)) {
        return false;
    }
    return !node_must_run(node) || node->op->id == OP_ASSERT_SCALAR ||
           node->op->id == OP_ASSERT_TENSOR_METADATA;
}

static uint64_t hash_call(const struct program *program, const struct graph *graph,
                          const struct node *node) {
    uint64_t hash = hash_mix((uintptr_t)graph ^ (uintptr_t)node->autocast, (uintptr_t)node->op);
    if (node_only_result(node)) {
        hash = hash_mix(hash, (uint64_t)program_value(program, node_only_result(node))->scalar);
    }
    for (uint32_t i = 0; i < node->argument_count; i++) {
        hash = hash_mix(hash, argument_hash(&node->arguments[i]));
    }
    return hash;
}

/* Two `item` calls may bind two symbols, and the records of later values use both. */
static bool same_records(const struct program *program, const struct argument *a,
                         const struct argument *b) {
    if (a->kind != b->kind || (a->kind == ARGUMENT_LIST && a->count != b->count)) {
        return false;
    }
    for (uint32_t i = 0; a->kind == ARGUMENT_LIST && i < a->count; i++) {
        if (!same_records(program, &a->items[i], &b->items[i])) {
            return false;
        }
    }
    if (!argument_is_value(a)) {
        return true;
    }
    const struct value *left = program_value(program, a->value);
    const struct value *right = program_value(program, b->value);
    if (a->kind == ARGUMENT_TENSOR) {
        return tensor_type_interchangeable(left->type, right->type);
    }
    return a->kind == ARGUMENT_SYM_INT ? left->scalar == right->scalar
                                       : span_equal(left->text, right->text);
}

static bool same_call(const struct program *program, const struct node *a, const struct node *b) {
    if (a->op != b->op || a->autocast != b->autocast || a->argument_count != b->argument_count ||
        a->result_count != b->result_count) {
        return false;
    }
    for (uint32_t i = 0; i < a->argument_count; i++) {
        if (!argument_equal(&a->arguments[i], &b->arguments[i])) {
            return false;
        }
    }
    for (uint32_t i = 0; i < a->result_count; i++) {
        if (!same_records(program, &a->results[i], &b->results[i])) {
            return false;
        }
    }
    return true;
}

static bool merge_if_seen(struct rewriter *rewriter, struct node *node) {
    struct seen_nodes *seen = rewriter->state;
    struct context *scratch = rewriter->program->scratch;
    if (!can_merge(node)) {
        return false;
    }
    uint64_t hash = hash_call(rewriter->program, rewriter->graph, node);
    struct table_probe probe = table_probe(&seen->index, hash);
    for (uint32_t index; (index = table_next(&probe));) {
        context_poll(rewriter->program->context);
        const struct seen_node *earlier = &seen->nodes.items[index - 1];
        if (earlier->graph == rewriter->graph &&
            same_call(rewriter->program, earlier->node, node)) {
            struct leaf_stack stack;
            struct leaf_cursor kept =
                leaf_cursor_start(&stack, earlier->node->results, earlier->node->result_count);
            FOR_EACH_RESULT (result, node) {
                rewriter_forward(rewriter, result->value, leaf_cursor_next(&kept)->value);
            }
            pass_applied(rewriter->run, "merged", node, "computed earlier already");
            return true;
        }
    }
    VECTOR_PUSH(scratch, &seen->nodes, ((struct seen_node){rewriter->graph, node}));
    table_insert(scratch, &seen->index, hash, seen->nodes.count);
    return false;
}

void eliminate_common_subexpressions(struct pass_run *run) {
    struct seen_nodes seen = {0};
    uint32_t nodes = run->program->graph->nodes.count;
    VECTOR_RESERVE(run->program->scratch, &seen.nodes, nodes);
    table_reserve(run->program->scratch, &seen.index, nodes);
    rewrite_program(run, (struct rewrite_rules){
                             .visit = merge_if_seen, .state = &seen, .leaves_no_orphans = true});
}
