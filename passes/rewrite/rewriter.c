#include "passes/rewrite/rewriter.h"

static void count_uses(value_table *uses, const struct graph *graph) {
    FOR_EACH_LEAF (output, graph->outputs.items, graph->outputs.count) {
        uses->items[output->value]++;
    }
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        FOR_EACH_OPERAND (operand, node) {
            uses->items[operand->value]++;
        }
        FOR_EACH_BODY (body, node) {
            count_uses(uses, body);
        }
    }
}

bool graph_has_node(const struct graph *graph, bool (*matches)(const struct node *node)) {
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        if (matches(graph->nodes.items[i])) {
            return true;
        }
        FOR_EACH_BODY (body, graph->nodes.items[i]) {
            if (graph_has_node(body, matches)) {
                return true;
            }
        }
    }
    return false;
}

static value_id replacement_of(const struct pass_run *run, value_id value) {
    value_id replacement = value < run->replacements.covered ? run->replacements.items[value] : 0;
    return replacement ? replacement : value;
}

static void adjust_uses(struct pass_run *run, const struct node *node, int32_t by) {
    FOR_EACH_OPERAND (operand, node) {
        *SIDE_ARRAY_AT(run->program->scratch, &run->uses, operand->value) += (uint32_t)by;
    }
}

static void rewrite_graph(struct pass_run *run, struct graph *graph,
                          const struct rewrite_rules *rules) {
    struct program *program = run->program;
    bool is_top = graph == program->graph;
    node_list room = is_top ? run->spare_nodes : (node_list){0};
    struct rewriter rewriter = {.run = run,
                                .program = program,
                                .graph = graph,
                                .builder = builder_start(program, run->registry, graph, room),
                                .state = rules->state};
    struct builder *builder = &rewriter.builder;
    if (rules->begin) {
        rules->begin(&rewriter);
    }
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        struct node *node = graph->nodes.items[i];
        FOR_EACH_LEAF (operand, node->arguments, run->any_replaced ? node->argument_count : 0) {
            operand->value = replacement_of(run, operand->value);
        }
        FOR_EACH_BODY (body, node) {
            rewrite_graph(run, body, rules);
        }
        builder->origin = node;
        rewriter.first_new = program->values.count;
        uint32_t first_emitted = builder->nodes.count;
        bool replaced = rules->visit(&rewriter, node);
        for (uint32_t j = first_emitted; j < builder->nodes.count; j++) {
            adjust_uses(run, builder->nodes.items[j], 1);
        }
        if (replaced) {
            adjust_uses(run, node, -1);
        } else {
            builder_keep(builder, node);
        }
    }
    FOR_EACH_LEAF (output, graph->outputs.items, graph->outputs.count) {
        output->value = replacement_of(run, output->value);
    }
    if (rules->finish) {
        rules->finish(&rewriter);
    }
    if (is_top) {
        run->spare_nodes = graph->nodes;
    }
    graph->nodes = builder->nodes;
}

void rewrite_program(struct pass_run *run, struct rewrite_rules rules) {
    value_table_clear(run->program, &run->uses);
    value_table_clear(run->program, &run->replacements);
    run->any_replaced = false;
    if (rules.counts_uses) {
        count_uses(&run->uses, run->program->graph);
    }
    bool changed_before = run->changed;
    run->changed = false;
    rewrite_graph(run, run->program->graph, &rules);
    if (run->changed && !rules.leaves_no_orphans) {
        remove_unused_moves(run);
    }
    run->changed |= changed_before;
}

void rewriter_forward(struct rewriter *rewriter, value_id old, value_id replacement) {
    struct pass_run *run = rewriter->run;
    struct context *scratch = rewriter->program->scratch;
    uint32_t uses = rewriter_uses(rewriter, old);
    *SIDE_ARRAY_AT(scratch, &run->replacements, old) = replacement;
    run->any_replaced = true;
    *SIDE_ARRAY_AT(scratch, &run->uses, replacement) += uses;
    if (replacement >= rewriter->first_new) {
        builder_inherit_name(&rewriter->builder, replacement, old);
    }
}

void rewriter_set_operand(struct rewriter *rewriter, struct argument *operand, value_id value) {
    struct context *scratch = rewriter->program->scratch;
    --*SIDE_ARRAY_AT(scratch, &rewriter->run->uses, operand->value);
    ++*SIDE_ARRAY_AT(scratch, &rewriter->run->uses, value);
    operand->value = value;
}

bool rewriter_replace(struct rewriter *rewriter, const struct node *node, value_id replacement,
                      const char *code, const char *message) {
    rewriter_forward(rewriter, node->results[0].value, replacement);
    pass_applied(rewriter->run, code, node, message);
    return true;
}

/* ---- Removing what nothing uses ---- */

static bool has_used_result(const value_table *used, const struct node *node) {
    FOR_EACH_RESULT (result, node) {
        if (used->items[result->value]) {
            return true;
        }
    }
    return false;
}

static uint32_t sweep(value_table *used, struct graph *graph,
                      bool (*removable)(const struct node *node)) {
    FOR_EACH_LEAF (output, graph->outputs.items, graph->outputs.count) {
        used->items[output->value] = true;
    }
    struct node **nodes = graph->nodes.items;
    uint32_t first_kept = graph->nodes.count;
    uint32_t removed_inside = 0;
    for (uint32_t i = graph->nodes.count; i-- > 0;) {
        struct node *node = nodes[i];
        if (!has_used_result(used, node) && removable(node)) {
            continue;
        }
        FOR_EACH_OPERAND (operand, node) {
            used->items[operand->value] = true;
        }
        FOR_EACH_BODY (body, node) {
            removed_inside += sweep(used, body, removable);
        }
        nodes[--first_kept] = node;
    }
    graph->nodes.count -= first_kept;
    if (first_kept) {
        memmove(nodes, nodes + first_kept, graph->nodes.count * sizeof(struct node *));
    }
    return first_kept + removed_inside;
}

uint32_t remove_unused(struct pass_run *run, bool (*removable)(const struct node *node)) {
    value_table_clear(run->program, &run->uses);
    return sweep(&run->uses, run->program->graph, removable);
}

void remove_unused_moves(struct pass_run *run) {
    remove_unused(run, node_only_moves);
}
