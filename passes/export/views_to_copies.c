/* views-to-copies: every view becomes its `_copy` variant.
 *
 * Each of those is a kernel launch, so slices or selects that together tile their operand become
 * one `split_with_sizes_copy` or `unbind_copy`. */
#include <stdlib.h>

#include "passes/export/export.h"
#include "passes/ops/view.h"
#include "passes/rewrite/rewriter.h"

/* A slice or select with constant bounds and no gaps, of a tensor with constant sizes. */
struct part {
    value_id operand;
    uint32_t position; /* in its graph */
    const struct node *node;
};

typedef VECTOR(struct part) part_list;

/* For each value: 0, or one more than the index of the node that now defines it. */
struct splits {
    value_table split_of;
    node_list nodes;
};

/* ExecuTorch's compiler cannot unbind into tensors with no dimension, and Core ATen has no
 * `unbind`. */
static bool may_merge(const struct pass_run *run, const struct step *step) {
    if (step->kind == STEP_SELECT) {
        return run->target->prefers_unbind && !run->opset && step->type->rank > 0;
    }
    return step->kind == STEP_SLICE && run->target->prefers_splits;
}

/* It also fixes every dynamic size in the results of a split at its maximum. */
static bool is_fixed_part(const struct rewriter *rewriter, const struct node *node) {
    if (!node_is_step(node) || !may_merge(rewriter->run, node->step)) {
        return false;
    }
    const struct tensor_type *whole = rewriter_type(rewriter, node_operand(node, 0));
    return node->step->stride == 1 && node->step->start >= 0 &&
           tensor_type_count(rewriter->program->syms, whole) > 0 && step_length(node->step) > 0;
}

static int compare_parts(const void *left, const void *right) {
    const struct part *a = left;
    const struct part *b = right;
    const struct step *s = a->node->step;
    const struct step *t = b->node->step;
    int64_t keys[][2] = {{a->operand, b->operand},
                         {s->dim, t->dim},
                         {s->kind, t->kind},
                         {s->start, t->start},
                         {step_length(s), step_length(t)},
                         {a->position, b->position}};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        if (keys[i][0] != keys[i][1]) {
            return keys[i][0] < keys[i][1] ? -1 : 1;
        }
    }
    return 0;
}

static bool are_siblings(const struct part *a, const struct part *b) {
    return a->operand == b->operand && a->node->step->dim == b->node->step->dim &&
           a->node->step->kind == b->node->step->kind;
}

static void plan_split(struct rewriter *rewriter, const struct part *tiles, uint32_t count) {
    struct context *context = rewriter->program->context;
    struct splits *splits = rewriter->state;
    struct builder *builder = &rewriter->builder;
    const struct step *step = tiles[0].node->step;
    struct argument lengths = argument_new_list(context, LIST_INTS, count);
    struct argument pieces = argument_new_list(context, LIST_TENSORS, count);
    const struct part *earliest = tiles;
    for (uint32_t i = 0; i < count; i++) {
        lengths.items[i] = argument_int(step_length(tiles[i].node->step));
        pieces.items[i] = tiles[i].node->results[0];
        splits->split_of.items[pieces.items[i].value] = splits->nodes.count + 1;
        earliest = tiles[i].position < earliest->position ? &tiles[i] : earliest;
    }
    builder->origin = earliest->node;
    struct argument operand = argument_tensor(tiles[0].operand);
    const struct op *const *named = builder->registry->named;
    struct node *split = step->kind == STEP_SELECT
                             ? builder_node(builder, named[OP_UNBIND_COPY],
                                            ARGUMENTS(operand, argument_int(step->dim)))
                             : builder_node(builder, named[OP_SPLIT_WITH_SIZES_COPY],
                                            ARGUMENTS(operand, lengths, argument_int(step->dim)));
    *builder_results(builder, split, 1) = pieces;
    VECTOR_PUSH(context, &splits->nodes, split);
}

static void plan_splits(struct rewriter *rewriter) {
    part_list parts = {0};
    for (uint32_t i = 0; i < rewriter->graph->nodes.count; i++) {
        const struct node *node = rewriter->graph->nodes.items[i];
        if (is_fixed_part(rewriter, node)) {
            VECTOR_PUSH(rewriter->program->scratch, &parts,
                        ((struct part){node_operand(node, 0), i, node}));
        }
    }
    VECTOR_SORT(&parts, compare_parts);
    for (uint32_t start = 0, end = 0; start < parts.count; start = end) {
        /* The siblings that follow each other from index 0 are moved to the front. */
        struct part first = parts.items[start];
        uint32_t tiles = 0;
        int64_t covered = 0;
        for (; end < parts.count && are_siblings(&first, &parts.items[end]); end++) {
            if (parts.items[end].node->step->start == covered) {
                covered += step_length(parts.items[end].node->step);
                parts.items[start + tiles++] = parts.items[end];
            }
        }
        if (tiles > 1 &&
            covered == rewriter_type(rewriter, first.operand)->sizes[first.node->step->dim]) {
            plan_split(rewriter, &parts.items[start], tiles);
        }
    }
}

/* The split takes the place of its earliest piece. */
static bool join_split(struct rewriter *rewriter, const struct node *node) {
    struct splits *splits = rewriter->state;
    uint32_t index = splits->split_of.items[node->results[0].value];
    if (index && splits->nodes.items[index - 1]) {
        builder_append(&rewriter->builder, splits->nodes.items[index - 1]);
        splits->nodes.items[index - 1] = NULL;
        pass_applied(rewriter->run, "splits", node,
                     "it and its siblings tile their operand, and became one split");
    }
    return index != 0;
}

static bool to_copy(struct rewriter *rewriter, struct node *node) {
    const struct registry *registry = rewriter->run->registry;
    if (!node_may_alias(rewriter->program, registry, node) || op_has(node->op, OP_RETAINS)) {
        return false;
    }
    if (node->step && join_split(rewriter, node)) {
        return true;
    }
    const struct op *variant =
        node->op->id == OP_RESHAPE ? registry->named[OP_VIEW_COPY] : node->op->copy_variant;
    if (!variant) {
        node_fail(rewriter->program, node, ERROR_UNSUPPORTED_OPERATOR,
                  "%.*s may return an alias, and has no form that copies. Replace it, or use the "
                  "target `functional`.",
                  SPAN_ARGS(node->op->name));
    }
    node_retarget(node, variant);
    pass_count(rewriter->run, "converted");
    return false;
}

void views_to_copies(struct pass_run *run) {
    struct splits splits = {0};
    value_table_clear(run->program, &splits.split_of);
    rewrite_program(run, (struct rewrite_rules){.begin = plan_splits,
                                                .visit = to_copy,
                                                .state = &splits,
                                                .leaves_no_orphans = true});
}
