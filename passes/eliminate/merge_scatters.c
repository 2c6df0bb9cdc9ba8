/* Each scatter copies the whole tensor. In a run whose middle values nothing else reads, covered
 * scatters go, and neighbours are joined into one, or into the result itself if they tile it.
 * If many would still be left, the result is one concatenation of their parts and the gaps. */
#include "passes/eliminate/merge_scatters.h"

#include <stdlib.h>

#include "passes/eliminate/slice_bounds.h"
#include "passes/rewrite/rewriter.h"

enum {
    /* A consumer may do these in place, which a concatenation rules out. */
    MOST_SCATTERS_LEFT = 8
};

struct piece {
    const struct node *scatter;
    struct slice_bounds bounds;
    int64_t example_first;
    int64_t example_length;
    uint32_t age; /* 0 for the last of the run */
};

typedef VECTOR(struct piece) piece_list;

/* Marks the values in the middle of a run. */
static void find_runs(struct rewriter *rewriter) {
    value_table *continued = rewriter->state;
    for (uint32_t i = 0; i < rewriter->graph->nodes.count; i++) {
        const struct node *node = rewriter->graph->nodes.items[i];
        if (node_is_scatter(node) && step_is_slice_or_select(node->step)) {
            value_id whole = node_operand(node, 0);
            continued->items[whole] =
                rewriter_uses(rewriter, whole) == 1 &&
                scatters_along(rewriter_producer(rewriter, whole), node->step->dim);
        }
    }
}

static bool is_continued(const struct rewriter *rewriter, value_id value) {
    const value_table *continued = rewriter->state;
    return value < continued->covered && continued->items[value];
}

/* The example only suggests an order; what follows from it is proven for every size. */
static bool collect(struct rewriter *rewriter, const struct node *scatter, piece_list *pieces) {
    const struct program *program = rewriter->program;
    for (;; scatter = rewriter_producer(rewriter, node_operand(scatter, 0))) {
        struct piece piece = {
            .scatter = scatter, .bounds = slice_bounds_of(program, scatter), .age = pieces->count};
        if (!sym_hint(program->syms, piece.bounds.first, &piece.example_first) ||
            !sym_hint(program->syms, piece.bounds.length, &piece.example_length)) {
            return false;
        }
        VECTOR_PUSH(program->scratch, pieces, piece);
        if (!is_continued(rewriter, node_operand(scatter, 0))) {
            return true;
        }
    }
}

static int compare(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int by_position(const void *left, const void *right) {
    const struct piece *a = left;
    const struct piece *b = right;
    int order = compare(a->example_first, b->example_first);
    order = order ? order : compare(b->example_length, a->example_length);
    return order ? order : compare(a->age, b->age);
}

static int oldest_first(const void *left, const void *right) {
    return compare(((const struct piece *)right)->age, ((const struct piece *)left)->age);
}

/* Drops the pieces that a later one covers. Returns whether the rest lie apart, in their order. */
static bool drop_covered(struct rewriter *rewriter, piece_list *pieces) {
    struct sym_table *syms = rewriter->program->syms;
    bool apart = true;
    uint32_t kept = 1;
    for (uint32_t i = 1; i < pieces->count; i++) {
        const struct piece *last = &pieces->items[kept - 1];
        struct piece piece = pieces->items[i];
        if (last->age < piece.age && slice_bounds_contains(syms, last->bounds, piece.bounds)) {
            pass_applied(rewriter->run, "scatters_covered", piece.scatter,
                         "overwritten by a later scatter");
        } else {
            apart &= sym_proves_at_most(syms, last->bounds.end, piece.bounds.first);
            pieces->items[kept++] = piece;
        }
    }
    pieces->count = kept;
    return apart;
}

/* ---- Groups: pieces that follow each other with no gap ---- */

struct group {
    const struct piece *pieces;
    uint32_t count;
    uint32_t selects;
    sym first;
    sym end;
    bool tiles;
};

static struct group group_at(struct rewriter *rewriter, const piece_list *pieces, uint32_t index) {
    struct group group = {.pieces = &pieces->items[index],
                          .first = pieces->items[index].bounds.first};
    group.end = group.first;
    do {
        const struct piece *piece = &group.pieces[group.count++];
        group.selects += piece->scatter->step->kind == STEP_SELECT;
        group.end = piece->bounds.end;
    } while (index + group.count < pieces->count && group.pieces[0].bounds.stride == 1 &&
             group.pieces[group.count].bounds.stride == 1 &&
             group.pieces[group.count].bounds.first == group.end);
    const struct node *scatter = group.pieces[0].scatter;
    sym size = rewriter_type(rewriter, node_operand(scatter, 0))->sizes[scatter->step->dim];
    group.tiles = group.first == 0 && group.end == size;
    return group;
}

/* Among slices, each select needs a reshape first. */
static bool worth_joining(const struct group *group) {
    uint32_t reshapes = group->selects == group->count ? 0 : group->selects;
    bool has_bounds = sym_is_constant(group->first) && sym_is_constant(group->end);
    return group->count > 1 && (group->tiles || has_bounds) &&
           reshapes + 1 + !group->tiles <= group->count;
}

/* The parts of a group as one tensor of the given type. Core ATen has no `stack`, and there the
 * parts of selects are concatenated along their next dimension, which is then cut in two. */
static value_id emit_joined(struct rewriter *rewriter, const struct group *group, uint32_t dim,
                            const struct tensor_type *type) {
    struct program *program = rewriter->program;
    struct builder *builder = &rewriter->builder;
    bool only_selects = group->selects == group->count;
    bool stacks = only_selects && !rewriter->run->opset;
    bool flattens = only_selects && !stacks && dim + 1 < type->rank;
    struct layout_draft row = layout_draft(program, type);
    row.sizes[dim] = 1;
    value_id *parts = NEW_ARRAY(program->scratch, value_id, group->count);
    for (uint32_t i = 0; i < group->count; i++) {
        const struct node *scatter = group->pieces[i].scatter;
        parts[i] = node_operand(scatter, 1);
        if (!stacks && !flattens && scatter->step->kind == STEP_SELECT) {
            parts[i] = emit_reshape(builder, parts[i], row.sizes, type->rank);
        }
    }
    if (!flattens) {
        return emit_join(builder, stacks ? OP_STACK : OP_CAT, parts, group->count, dim, type);
    }
    struct layout_draft flat = layout_draft(program, type);
    flat.sizes[dim + 1] = sym_mul(program->syms, type->sizes[dim], type->sizes[dim + 1]);
    layout_draft_remove(flat, dim);
    return emit_reshape(builder, emit_join(builder, OP_CAT, parts, group->count, dim, flat.type),
                        type->sizes, type->rank);
}

static value_id emit_group(struct rewriter *rewriter, value_id whole, const struct group *group) {
    struct program *program = rewriter->program;
    struct builder *builder = &rewriter->builder;
    uint32_t dim = group->pieces[0].scatter->step->dim;
    const struct tensor_type *type = program_type(program, whole);
    struct layout_draft shape = layout_draft(program, type);
    shape.sizes[dim] = sym_sub(program->syms, group->end, group->first);
    value_id joined = emit_joined(rewriter, group, dim, shape.type);
    if (group->tiles) {
        pass_applied(rewriter->run, "concatenations", builder->origin,
                     "the scatters up to here tile the tensor, and became one concatenation");
        return joined;
    }
    pass_applied(rewriter->run, "scatters_joined", builder->origin,
                 "neighbouring scatters became one");
    struct step step = step_slice(program, type, dim, group->first, group->end, 1);
    step.type = program_type(program, joined);
    return emit_write_back(builder, whole, &step, joined);
}

static value_id emit_pieces(struct rewriter *rewriter, value_id whole, const struct piece *pieces,
                            uint32_t count) {
    const struct node *origin = rewriter->builder.origin;
    for (uint32_t i = 0; i < count; i++) {
        const struct node *scatter = rewriter->builder.origin = pieces[i].scatter;
        whole = emit_write_back(&rewriter->builder, whole, scatter->step, node_operand(scatter, 1));
    }
    rewriter->builder.origin = origin;
    return whole;
}

/* ---- Many pieces with gaps between them ---- */

static bool have_fixed_bounds(const struct rewriter *rewriter, const piece_list *pieces) {
    const struct node *any = pieces->items[0].scatter;
    sym size = rewriter_type(rewriter, node_operand(any, 0))->sizes[any->step->dim];
    for (uint32_t i = 0; i < pieces->count; i++) {
        struct slice_bounds bounds = pieces->items[i].bounds;
        if (!sym_is_constant(bounds.first) || !sym_is_constant(bounds.end) || bounds.stride != 1 ||
            !sym_proves_at_most(rewriter->program->syms, bounds.end, size)) {
            return false;
        }
    }
    return true;
}

static value_id emit_with_gaps(struct rewriter *rewriter, value_id whole,
                               const piece_list *pieces) {
    struct program *program = rewriter->program;
    struct builder *builder = &rewriter->builder;
    uint32_t dim = pieces->items[0].scatter->step->dim;
    const struct tensor_type *type = program_type(program, whole);
    struct layout_draft shape = layout_draft(program, type);
    VECTOR(value_id) parts = {0};
    sym end = 0;
    for (uint32_t i = 0; i <= pieces->count; i++) {
        const struct piece *piece = i < pieces->count ? &pieces->items[i] : NULL;
        sym next = piece ? piece->bounds.first : type->sizes[dim];
        if (next != end) {
            struct step gap = step_slice(program, type, dim, end, next, 1);
            value_id part = emit_step(builder, whole, &gap);
            VECTOR_PUSH(program->scratch, &parts, part);
        }
        if (piece) {
            shape.sizes[dim] = piece->bounds.length;
            value_id part =
                emit_reshape(builder, node_operand(piece->scatter, 1), shape.sizes, type->rank);
            VECTOR_PUSH(program->scratch, &parts, part);
            end = piece->bounds.end;
        }
    }
    pass_applied(rewriter->run, "concatenations", builder->origin,
                 "the scatters up to here and the gaps between them became one concatenation");
    return emit_join(builder, OP_CAT, parts.items, parts.count, dim, type);
}

/* ---- Runs ---- */

static bool merge_run(struct rewriter *rewriter, struct node *last) {
    piece_list pieces = {0};
    if (!node_is_scatter(last) || !step_is_slice_or_select(last->step) ||
        is_continued(rewriter, last->results[0].value) ||
        !is_continued(rewriter, node_operand(last, 0)) || !collect(rewriter, last, &pieces)) {
        return false;
    }
    value_id whole = node_operand(pieces.items[pieces.count - 1].scatter, 0);
    uint32_t count = pieces.count;
    qsort(pieces.items, pieces.count, sizeof *pieces.items, by_position);
    bool apart = drop_covered(rewriter, &pieces);
    bool joins = false;
    uint32_t left = 0;
    for (uint32_t i = 0; apart && i < pieces.count;) {
        struct group group = group_at(rewriter, &pieces, i);
        joins |= worth_joining(&group);
        left += worth_joining(&group) ? 1 : group.count;
        i += group.count;
    }
    if (left > MOST_SCATTERS_LEFT && have_fixed_bounds(rewriter, &pieces)) {
        rewriter_forward(rewriter, last->results[0].value,
                         emit_with_gaps(rewriter, whole, &pieces));
        return true;
    }
    if (!joins && pieces.count == count) {
        return false;
    }
    if (!joins) {
        qsort(pieces.items, pieces.count, sizeof *pieces.items, oldest_first);
        whole = emit_pieces(rewriter, whole, pieces.items, pieces.count);
    }
    for (uint32_t i = 0; joins && i < pieces.count;) {
        struct group group = group_at(rewriter, &pieces, i);
        whole = worth_joining(&group) ? emit_group(rewriter, whole, &group)
                                      : emit_pieces(rewriter, whole, group.pieces, group.count);
        i += group.count;
    }
    rewriter_forward(rewriter, last->results[0].value, whole);
    return true;
}

void merge_scatters(struct pass_run *run) {
    value_table continued = {0};
    value_table_clear(run->program, &continued);
    rewrite_program(
        run, (struct rewrite_rules){
                 .begin = find_runs, .visit = merge_run, .state = &continued, .counts_uses = true});
}
