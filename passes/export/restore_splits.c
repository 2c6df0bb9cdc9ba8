#include "passes/export/restore_splits.h"

#include <stdlib.h>

#include "passes/rewrite/rewriter.h"

/* The pieces of one split that are still in use. */
struct split {
    VECTOR(const struct node *) pieces;
    bool tried;
    bool restored;
};

struct splits {
    VECTOR(struct split) list;
    struct table index;
};

static bool is_piece(const struct node *node) {
    return node_is_step(node) && node->step->kind == STEP_SLICE && node->step->split;
}

static struct split *split_of(struct rewriter *rewriter, const struct node *piece) {
    struct splits *splits = rewriter->state;
    struct context *scratch = rewriter->program->scratch;
    uint64_t hash = hash_mix((uintptr_t)piece->step->split, node_operand(piece, 0));
    struct table_probe probe = table_probe(&splits->index, hash);
    for (uint32_t index; (index = table_next(&probe));) {
        const struct node *other = splits->list.items[index - 1].pieces.items[0];
        if (other->step->split == piece->step->split && other->step->dim == piece->step->dim &&
            node_operand(other, 0) == node_operand(piece, 0)) {
            return &splits->list.items[index - 1];
        }
    }
    VECTOR_PUSH(scratch, &splits->list, (struct split){0});
    table_insert(scratch, &splits->index, hash, splits->list.count);
    return &splits->list.items[splits->list.count - 1];
}

static void collect_pieces(struct rewriter *rewriter) {
    for (uint32_t i = 0; i < rewriter->graph->nodes.count; i++) {
        const struct node *node = rewriter->graph->nodes.items[i];
        if (is_piece(node)) {
            struct split *split = split_of(rewriter, node);
            VECTOR_PUSH(rewriter->program->scratch, &split->pieces, node);
        }
    }
}

static int by_position(const void *left, const void *right) {
    uint32_t a = (*(const struct node *const *)left)->step->piece;
    uint32_t b = (*(const struct node *const *)right)->step->piece;
    return (a > b) - (a < b);
}

/* A result of the new split: one of the pieces, or else what lies between two of them. */
struct part {
    sym start;
    sym length;
    value_id piece;
};

typedef VECTOR(struct part) part_list;

static bool plan_parts(struct rewriter *rewriter, struct split *split, part_list *parts) {
    const struct program *program = rewriter->program;
    qsort(split->pieces.items, split->pieces.count, sizeof(struct node *), by_position);
    uint32_t next = 0;
    sym end = 0;
    for (uint32_t i = 0; i < split->pieces.count; i++) {
        const struct step *step = split->pieces.items[i]->step;
        if (step->piece < next) {
            return false;
        }
        if (step->piece > next) {
            struct part gap = {end, sym_sub(program->syms, step->start, end), NO_VALUE};
            VECTOR_PUSH(program->scratch, parts, gap);
        }
        struct part part = {step->start, step_length(step), split->pieces.items[i]->results->value};
        VECTOR_PUSH(program->scratch, parts, part);
        next = step->piece + 1;
        end = sym_add(program->syms, part.start, part.length);
    }
    const struct node *any = split->pieces.items[0];
    if (next < any->step->split->results->count) {
        sym size = program_type(program, node_operand(any, 0))->sizes[any->step->dim];
        struct part rest = {end, sym_sub(program->syms, size, end), NO_VALUE};
        VECTOR_PUSH(program->scratch, parts, rest);
    }
    for (uint32_t i = 0; i < parts->count; i++) {
        if (!builder_can_compute(&rewriter->builder, parts->items[i].length)) {
            return false;
        }
    }
    return true;
}

static value_id new_gap(struct rewriter *rewriter, const struct node *sibling, struct part gap) {
    const struct program *program = rewriter->program;
    const struct tensor_type *from = program_type(program, node_operand(sibling, 0));
    uint32_t dim = sibling->step->dim;
    struct layout_draft draft = layout_draft(program, from);
    draft.sizes[dim] = gap.length;
    draft.type->offset =
        sym_add(program->syms, from->offset, sym_mul(program->syms, gap.start, from->strides[dim]));
    return builder_new_tensor(&rewriter->builder,
                              op_has(sibling->op, OP_IS_VIEW)
                                  ? draft.type
                                  : layout_in_format(program, draft.type, MEMORY_CONTIGUOUS));
}

/* The split takes the place of its earliest piece. */
static bool emit_split(struct rewriter *rewriter, struct split *split,
                       const struct node *earliest) {
    struct program *program = rewriter->program;
    struct builder *builder = &rewriter->builder;
    part_list parts = {0};
    if (!plan_parts(rewriter, split, &parts)) {
        return false;
    }
    sym *lengths = NEW_ARRAY(program->scratch, sym, parts.count);
    struct argument results = argument_new_list(program->context, LIST_TENSORS, parts.count);
    for (uint32_t i = 0; i < parts.count; i++) {
        struct part part = parts.items[i];
        lengths[i] = part.length;
        results.items[i] =
            argument_tensor(part.piece ? part.piece : new_gap(rewriter, earliest, part));
    }
    enum op_id id =
        op_has(earliest->op, OP_IS_VIEW) ? OP_SPLIT_WITH_SIZES : OP_SPLIT_WITH_SIZES_COPY;
    struct argument sizes = emit_sizes(builder, lengths, parts.count);
    struct node *node = builder_node(builder, builder->registry->named[id],
                                     ARGUMENTS(argument_tensor(node_operand(earliest, 0)), sizes,
                                               argument_int(earliest->step->dim)));
    *builder_results(builder, node, 1) = results;
    builder_append(builder, node);
    pass_applied(rewriter->run, "splits", earliest, "it and its siblings became one split again");
    return true;
}

static bool restore(struct rewriter *rewriter, struct node *node) {
    if (!is_piece(node)) {
        return false;
    }
    struct split *split = split_of(rewriter, node);
    if (!split->tried) {
        split->tried = true;
        split->restored = emit_split(rewriter, split, node);
    }
    return split->restored;
}

static bool is_arithmetic(const struct node *node) {
    return op_has(node->op, OP_IS_SCALAR) || node->op->id == OP_SYM_SIZE;
}

void restore_splits(struct pass_run *run) {
    if (!sym_table_in_use(run->program->syms) || !graph_has_node(run->program->graph, is_piece)) {
        return;
    }
    struct splits splits = {0};
    rewrite_program(run, (struct rewrite_rules){.begin = collect_pieces,
                                                .visit = restore,
                                                .state = &splits,
                                                .leaves_no_orphans = true});
    remove_unused(run, is_arithmetic);
}
