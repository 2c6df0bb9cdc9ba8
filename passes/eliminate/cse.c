/* cse: computes equal pure expressions once.
 *
 * With no write left, equal operators on equal operands give equal results. If those depend on
 * data, each call has bound a symbol of its own, and the later symbol becomes the earlier one. */
#include "passes/eliminate/eliminate.h"
#include "passes/rewrite/rewriter.h"
#include "proto/ir/symbol_renames.h"

struct seen_node {
    const struct graph *graph;
    const struct node *node;
};

/* How a value's storage leaves its graph. */
struct output_use {
    value_id storage; /* as in the origin of the output that returns it or a view of it */
    bool written_back;
};

struct cse {
    VECTOR(struct seen_node) seen;
    struct table seen_index;
    SIDE_ARRAY(struct output_use) output_uses; /* by value */
    struct symbol_renames *renames;            /* NULL if the program has no symbol */
};

/* ---- Equal calls ---- */

/* An assertion that passed once passes again. */
static bool can_merge(const struct node *node) {
    if (op_has(node->op, OP_IS_HIGHER_ORDER)) {
        return false;
    }
    return !node_must_run(node) || node_is_assertion(node) ||
           node->op->id == OP_ASSERT_TENSOR_METADATA;
}

static uint64_t hash_call(const struct graph *graph, const struct node *node) {
    uint64_t hash = hash_mix((uintptr_t)graph ^ (uintptr_t)node->autocast, (uintptr_t)node->op);
    for (uint32_t i = 0; i < node->argument_count; i++) {
        hash = hash_mix(hash, argument_hash(&node->arguments[i]));
    }
    return hash;
}

static bool same_call(const struct node *a, const struct node *b) {
    if (a->op != b->op || a->autocast != b->autocast || a->argument_count != b->argument_count ||
        a->result_count != b->result_count) {
        return false;
    }
    for (uint32_t i = 0; i < a->argument_count; i++) {
        if (!argument_equal(&a->arguments[i], &b->arguments[i])) {
            return false;
        }
    }
    return true;
}

/* The entry of an equal call; or NULL, after adding one for `node`. */
static struct seen_node *find_or_add(struct rewriter *rewriter, const struct node *node) {
    struct cse *cse = rewriter->state;
    struct context *scratch = rewriter->program->scratch;
    uint64_t hash = hash_call(rewriter->graph, node);
    struct table_probe probe = table_probe(&cse->seen_index, hash);
    for (uint32_t index; (index = table_next(&probe));) {
        context_poll(rewriter->program->context);
        struct seen_node *earlier = &cse->seen.items[index - 1];
        if (earlier->graph == rewriter->graph && same_call(earlier->node, node)) {
            return earlier;
        }
    }
    VECTOR_PUSH(scratch, &cse->seen, ((struct seen_node){rewriter->graph, node}));
    table_insert(scratch, &cse->seen_index, hash, cse->seen.count);
    return NULL;
}

/* ---- Symbols ---- */

static bool unify_syms(const struct cse *cse, sym later, sym earlier) {
    return later == earlier ||
           (cse->renames && (symbol_renames_unify(cse->renames, later, earlier) ||
                             symbol_renames_in_sym(cse->renames, later) == earlier));
}

/* Whether two results have the same type, once the symbols that `later` binds are renamed. */
static bool unify_results(const struct rewriter *rewriter, const struct argument *later,
                          const struct argument *earlier) {
    if (later->kind != earlier->kind || later->count != earlier->count) {
        return false;
    }
    for (uint32_t i = 0; later->kind == ARGUMENT_LIST && i < later->count; i++) {
        if (!unify_results(rewriter, &later->items[i], &earlier->items[i])) {
            return false;
        }
    }
    if (!argument_is_value(later)) {
        return true;
    }
    const struct value *a = program_value(rewriter->program, later->value);
    const struct value *b = program_value(rewriter->program, earlier->value);
    if (later->kind != ARGUMENT_TENSOR) {
        return unify_syms(rewriter->state, a->scalar, b->scalar);
    }
    struct tensor_type unified = *a->type;
    for (uint32_t d = 0; d < unified.rank; d++) {
        if (d >= b->type->rank ||
            !unify_syms(rewriter->state, unified.sizes[d], b->type->sizes[d])) {
            return false;
        }
    }
    unified.sizes = b->type->sizes;
    return tensor_type_interchangeable(&unified, b->type);
}

static void rename_in_values(const struct cse *cse, const struct argument *first, uint32_t count) {
    FOR_EACH_LEAF (leaf, first, cse->renames ? count : 0) {
        symbol_renames_in_value(cse->renames, leaf->value);
    }
}

static void rename_in_node(const struct rewriter *rewriter, struct node *node) {
    const struct cse *cse = rewriter->state;
    rename_in_values(cse, node->results, node->result_count);
    if (cse->renames && node->step) {
        node->step = step_renamed(rewriter->program, node->step, cse->renames);
    }
}

/* ---- Outputs ---- */

static struct output_use *output_use(const struct rewriter *rewriter, value_id value) {
    struct cse *cse = rewriter->state;
    return SIDE_ARRAY_AT(rewriter->program->scratch, &cse->output_uses, value);
}

static void note_outputs(const struct rewriter *rewriter) {
    const struct program *program = rewriter->program;
    const struct graph *graph = rewriter->graph;
    for (uint32_t i = 0; i < graph->outputs.count; i++) {
        if (graph->outputs.items[i].kind != ARGUMENT_TENSOR) {
            continue;
        }
        value_id value = graph->outputs.items[i].value;
        if (graph == program->graph && output_is_mutation(program->output_specs.items[i].kind)) {
            output_use(rewriter, value)->written_back = true;
            continue;
        }
        while (!output_use(rewriter, value)->storage) {
            output_use(rewriter, value)->storage = graph->output_origins[i].storage;
            const struct node *view = rewriter_producer(rewriter, value);
            if (!node_is_step(view) || rewriter->run->target->views != VIEWS_ALLOWED) {
                break;
            }
            value = node_operand(view, 0);
        }
    }
}

/* Two outputs that became one value would only be copied apart again by `legalize`. */
static bool must_stay_apart(const struct rewriter *rewriter, const struct node *later,
                            const struct node *earlier) {
    struct leaf_stack stack;
    struct leaf_cursor kept = leaf_cursor_start(&stack, earlier->results, earlier->result_count);
    FOR_EACH_RESULT (result, later) {
        const struct argument *other = leaf_cursor_next(&kept);
        struct output_use a = *output_use(rewriter, result->value);
        struct output_use b = *output_use(rewriter, other->value);
        if ((a.written_back && b.written_back) ||
            (a.storage && b.storage && a.storage != b.storage)) {
            return true;
        }
    }
    return false;
}

/* ---- Merging ---- */

static void merge(struct rewriter *rewriter, const struct node *later, const struct node *earlier) {
    struct leaf_stack stack;
    struct leaf_cursor kept = leaf_cursor_start(&stack, earlier->results, earlier->result_count);
    FOR_EACH_RESULT (result, later) {
        value_id replacement = leaf_cursor_next(&kept)->value;
        struct output_use use = *output_use(rewriter, result->value);
        struct output_use *heir = output_use(rewriter, replacement);
        heir->storage = heir->storage ? heir->storage : use.storage;
        heir->written_back |= use.written_back;
        rewriter_forward(rewriter, result->value, replacement);
    }
    pass_applied(rewriter->run, "merged", later, "computed earlier already");
}

static bool merge_if_seen(struct rewriter *rewriter, struct node *node) {
    struct seen_node *earlier = can_merge(node) ? find_or_add(rewriter, node) : NULL;
    bool unified = earlier != NULL;
    for (uint32_t i = 0; unified && i < node->result_count; i++) {
        unified = unify_results(rewriter, &node->results[i], &earlier->node->results[i]);
    }
    if (unified && !must_stay_apart(rewriter, node, earlier->node)) {
        merge(rewriter, node, earlier->node);
        return true;
    }
    if (earlier && !unified) {
        earlier->node = node;
    }
    rename_in_node(rewriter, node);
    return false;
}

static void begin_graph(struct rewriter *rewriter) {
    note_outputs(rewriter);
    rename_in_values(rewriter->state, rewriter->graph->inputs.items, rewriter->graph->inputs.count);
}

void eliminate_common_subexpressions(struct pass_run *run) {
    struct program *program = run->program;
    struct cse cse = {.renames =
                          sym_table_in_use(program->syms) ? symbol_renames_create(program) : NULL};
    VECTOR_RESERVE(program->scratch, &cse.seen, program->graph->nodes.count);
    table_reserve(program->scratch, &cse.seen_index, program->graph->nodes.count);
    rewrite_program(run, (struct rewrite_rules){.begin = begin_graph,
                                                .visit = merge_if_seen,
                                                .state = &cse,
                                                .leaves_no_orphans = true});
}
