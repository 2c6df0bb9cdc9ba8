/* propagate-reshapes: decomposition puts a reshape on each side of every matrix product, and what
 * runs between two products is mostly row-wise (rowwise.h). That can run on the rows as the
 * products arrange them, and the reshapes then cancel.
 *
 * Row-wise calls that hand their rows to each other form a *region*. Each tensor that enters or
 * leaves a region votes, with the length of its rows, for the arrangement that it has outside. The
 * region takes the winning one. This changes the shapes of computations, so it belongs to the stage
 * of decomposition, and not to those that the equivalence checker follows. */
#include <stdlib.h>

#include "passes/eliminate/eliminate.h"
#include "passes/rewrite/rewriter.h"
#include "passes/rewrite/rowwise.h"

/* For each result of a row-wise call. A region is known by one of its results. */
struct member {
    value_id parent;                  /* towards that one; NO_VALUE for any other value */
    const struct tensor_type *winner; /* of a region that changes: a type with its new rows */
};

struct vote {
    value_id region;
    uint64_t rows; /* a hash of the leading dimensions of `type` */
    value_id source;
    const struct tensor_type *type;
};

struct regions {
    struct rowwise_operators operators;
    SIDE_ARRAY(struct member) members;
    value_table sources; /* of a reshape: the first value before it that is no reshape */
    VECTOR(struct vote) votes;
};

static bool is_reshape(const struct node *node) {
    return node_is_step(node) && node->step->kind == STEP_RESHAPE;
}

static value_id source_of(const struct regions *regions, value_id value) {
    value_id source = value < regions->sources.covered ? regions->sources.items[value] : NO_VALUE;
    return source ? source : value;
}

static void note_source(struct rewriter *rewriter, value_id reshaped, value_id operand) {
    struct regions *regions = rewriter->state;
    value_id source = source_of(regions, operand);
    *SIDE_ARRAY_AT(rewriter->program->scratch, &regions->sources, reshaped) = source;
}

/* ---- Regions ---- */

static value_id region_of(struct regions *regions, value_id value) {
    struct member *members = regions->members.items;
    while (members[value].parent && members[value].parent != value) {
        value = members[value].parent = members[members[value].parent].parent;
    }
    return members[value].parent;
}

static value_id region_of_node(struct regions *regions, const struct node *node) {
    bool has_tensor = node->result_count && node->results[0].kind == ARGUMENT_TENSOR;
    return has_tensor ? region_of(regions, node->results[0].value) : NO_VALUE;
}

/* A reshape may be emitted anywhere only if the inputs tell its sizes. */
static bool has_known_sizes(struct rewriter *rewriter, const struct tensor_type *type) {
    for (uint32_t d = 0; d < type->rank; d++) {
        if (!builder_can_compute_from_inputs(&rewriter->builder, type->sizes[d])) {
            return false;
        }
    }
    return !layout_is_empty(type);
}

static void join_region(struct rewriter *rewriter, const struct node *node) {
    struct regions *regions = rewriter->state;
    value_id region = node->results[0].value;
    FOR_EACH_OPERAND (operand, node) {
        if (operand->kind == ARGUMENT_TENSOR &&
            !has_known_sizes(rewriter, rewriter_type(rewriter, operand->value))) {
            return;
        }
    }
    if (!has_known_sizes(rewriter, rewriter_type(rewriter, region))) {
        return;
    }
    FOR_EACH_RESULT (result, node) {
        regions->members.items[result->value].parent = region;
    }
    FOR_EACH_OPERAND (operand, node) {
        value_id source = source_of(regions, operand->value);
        value_id other = region_of(regions, source);
        if (other && same_rows(rewriter_type(rewriter, source), rewriter_type(rewriter, region)) &&
            same_rows(rewriter_type(rewriter, operand->value), rewriter_type(rewriter, region))) {
            regions->members.items[other].parent = region;
        }
    }
}

/* ---- Votes ---- */

static sym row_length(const struct tensor_type *type) {
    return type->sizes[type->rank - 1];
}

/* A tensor whose rows are cut or joined on the way needs a reshape whatever the region takes. */
static void cast_vote(struct rewriter *rewriter, value_id region, value_id source,
                      const struct tensor_type *inside, const struct tensor_type *outside) {
    struct regions *regions = rewriter->state;
    struct sym_table *syms = rewriter->program->syms;
    if (outside->rank < 2 || row_length(inside) != row_length(outside) ||
        tensor_type_count(syms, inside) != tensor_type_count(syms, outside) ||
        !has_known_sizes(rewriter, outside)) {
        return;
    }
    struct vote vote = {region, outside->rank, source, outside};
    for (uint32_t d = 0; d + 1 < outside->rank; d++) {
        vote.rows = hash_mix(vote.rows, (uint64_t)outside->sizes[d]);
    }
    VECTOR_PUSH(rewriter->program->scratch, &regions->votes, vote);
}

static void vote_on_use(struct rewriter *rewriter, value_id value, value_id user) {
    struct regions *regions = rewriter->state;
    value_id source = source_of(regions, value);
    value_id maker = region_of(regions, source);
    const struct tensor_type *made = rewriter_type(rewriter, source);
    const struct tensor_type *used = rewriter_type(rewriter, value);
    user = user && same_rows(used, rewriter_type(rewriter, user)) ? user : NO_VALUE;
    if (maker && maker != user) {
        cast_vote(rewriter, maker, source, made, used);
    }
    if (user && maker != user) {
        cast_vote(rewriter, user, source, used, made);
    }
}

static int by_region_and_rows(const void *left, const void *right) {
    const struct vote *a = left;
    const struct vote *b = right;
    if (a->region != b->region) {
        return a->region < b->region ? -1 : 1;
    }
    if (a->rows != b->rows) {
        return a->rows < b->rows ? -1 : 1;
    }
    return (a->source > b->source) - (a->source < b->source);
}

/* One reshape serves all uses of a tensor, so that has one vote. A tie changes nothing. */
static void count_votes(struct rewriter *rewriter, const struct vote *votes, uint32_t count) {
    struct regions *regions = rewriter->state;
    const struct tensor_type *present = rewriter_type(rewriter, votes[0].region);
    double most = 0;
    for (uint32_t start = 0, end = 0; start < count; start = end) {
        bool stays = same_rows(votes[start].type, present);
        double weight = stays ? 0.5 : 0;
        for (; end < count && votes[end].rows == votes[start].rows; end++) {
            int64_t length = 1;
            if (end == start || votes[end].source != votes[end - 1].source) {
                sym_hint(rewriter->program->syms, row_length(votes[end].type), &length);
                weight += (double)length;
            }
        }
        if (weight > most) {
            most = weight;
            regions->members.items[votes[0].region].winner = stays ? NULL : votes[start].type;
        }
    }
}

static void hold_elections(struct rewriter *rewriter) {
    struct regions *regions = rewriter->state;
    const struct graph *graph = rewriter->graph;
    regions->votes.count = 0;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        /* Later passes take the last two off a view. */
        if (is_reshape(node) || node->op->id == OP_SYM_SIZE ||
            node->op->id == OP_ASSERT_TENSOR_METADATA) {
            continue;
        }
        FOR_EACH_OPERAND (operand, node) {
            if (operand->kind == ARGUMENT_TENSOR) {
                vote_on_use(rewriter, operand->value, region_of_node(regions, node));
            }
        }
    }
    FOR_EACH_LEAF (output, graph->outputs.items, graph->outputs.count) {
        if (output->kind == ARGUMENT_TENSOR) {
            vote_on_use(rewriter, output->value, NO_VALUE);
        }
    }
    struct vote *votes = regions->votes.items;
    VECTOR_SORT(&regions->votes, by_region_and_rows);
    for (uint32_t start = 0, end = 0; start < regions->votes.count; start = end) {
        while (end < regions->votes.count && votes[end].region == votes[start].region) {
            end++;
        }
        count_votes(rewriter, &votes[start], end - start);
    }
}

static void plan(struct rewriter *rewriter) {
    struct regions *regions = rewriter->state;
    if (rewriter->graph == rewriter->program->graph) {
        regions->operators = rowwise_operators(&rewriter->builder);
    }
    for (uint32_t i = 0; i < rewriter->graph->nodes.count; i++) {
        const struct node *node = rewriter->graph->nodes.items[i];
        if (is_reshape(node)) {
            note_source(rewriter, node->results[0].value, node_operand(node, 0));
        } else if (node_is_rowwise(rewriter->program, &regions->operators, node)) {
            join_region(rewriter, node);
        }
    }
    hold_elections(rewriter);
}

/* ---- Rewriting ---- */

static const struct tensor_type *with_rows_of(const struct program *program,
                                              const struct tensor_type *type,
                                              const struct tensor_type *rows) {
    sym sizes[MAX_RANK];
    memcpy(sizes, rows->sizes, rows->rank * sizeof *sizes);
    sizes[rows->rank - 1] = row_length(type);
    return layout_contiguous(program, type, sizes, rows->rank);
}

static void rearrange_operands(struct rewriter *rewriter, struct node *node,
                               const struct tensor_type *winner) {
    const struct tensor_type *old = rewriter_type(rewriter, node->results[0].value);
    FOR_EACH_OPERAND (operand, node) {
        if (operand->kind != ARGUMENT_TENSOR) {
            continue;
        }
        const struct tensor_type *type = rewriter_type(rewriter, operand->value);
        value_id source = source_of(rewriter->state, operand->value);
        if (same_rows(type, old)) {
            type = with_rows_of(rewriter->program, type, winner);
            operand->value = emit_reshape(&rewriter->builder, source, type->sizes, type->rank);
        } else if (type->rank > winner->rank) {
            operand->value = emit_reshape(&rewriter->builder, source, (sym[]){row_length(type)}, 1);
        }
    }
}

static bool rearrange(struct rewriter *rewriter, struct node *node) {
    struct regions *regions = rewriter->state;
    struct builder *builder = &rewriter->builder;
    if (is_reshape(node)) {
        note_source(rewriter, node->results[0].value, node_operand(node, 0));
    }
    value_id region = region_of_node(regions, node);
    const struct tensor_type *winner = region ? regions->members.items[region].winner : NULL;
    if (!winner) {
        return false;
    }
    rearrange_operands(rewriter, node, winner);
    struct node *moved = COPY_ARRAY(rewriter->program->context, struct node, node, 1);
    rowwise_count_from_end(rewriter->program, moved);
    builder_results(builder, moved, node->result_count);
    for (uint32_t i = 0; i < node->result_count; i++) {
        if (node->results[i].kind == ARGUMENT_TENSOR) {
            const struct tensor_type *type = rewriter_type(rewriter, node->results[i].value);
            moved->results[i] = argument_tensor(
                builder_new_tensor(builder, with_rows_of(rewriter->program, type, winner)));
        }
    }
    builder_append(builder, moved);
    for (uint32_t i = 0; i < node->result_count; i++) {
        if (node->results[i].kind == ARGUMENT_TENSOR) {
            const struct tensor_type *type = rewriter_type(rewriter, node->results[i].value);
            value_id back = emit_reshape(builder, moved->results[i].value, type->sizes, type->rank);
            note_source(rewriter, back, moved->results[i].value);
            rewriter_forward(rewriter, node->results[i].value, back);
        }
    }
    pass_applied(rewriter->run, "rearranged", node,
                 "now works on the rows as its neighbours arrange them");
    return true;
}

/* After such a view, the recorded shapes may not be those at run time. */
static bool is_view_of_unknown_shape(const struct node *node) {
    return op_has(node->op, OP_IS_VIEW) && !node->step;
}

void propagate_reshapes(struct pass_run *run) {
    struct program *program = run->program;
    if (graph_has_node(program->graph, is_view_of_unknown_shape)) {
        return;
    }
    struct regions regions = {0};
    SIDE_ARRAY_COVER(program->scratch, &regions.members, program->values.count);
    rewrite_program(run,
                    (struct rewrite_rules){.begin = plan, .visit = rearrange, .state = &regions});
}
