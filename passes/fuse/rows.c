/* Where only some rows of a tensor are used, as only a language model's last token or a
 * classifier's first is, the layers that lead to it compute only those. */
#include "passes/fuse/fusion.h"
#include "passes/rewrite/rowwise.h"

enum {
    LARGEST_REGION = 64 /* nodes */
};

bool node_takes_rows(struct builder *b, const struct node *node) {
    if (!node->argument_count || node->arguments->kind != ARGUMENT_TENSOR) {
        return false;
    }
    value_id x = node_operand(node, 0);
    int64_t last = rank_of(b, x) - 1;
    if (node_is_step(node)) {
        enum step_kind kind = node->step->kind;
        return kind == STEP_RESHAPE
                   ? size_of(b, node->results->value, -1) == size_of(b, x, -1)
                   : (kind == STEP_SLICE || kind == STEP_SELECT) && node->step->dim < last;
    }
    if (node->op == builder_op(b, "index.Tensor") && node->arguments[1].kind == ARGUMENT_LIST) {
        FOR_EACH_LEAF (index, &node->arguments[1], 1) {
            last =
                dtype_of(b, index->value) == DTYPE_INT64 || dtype_of(b, index->value) == DTYPE_INT32
                    ? last
                    : -1;
        }
        return node->arguments[1].count <= last;
    }
    return node->op->id == OP_INDEX_SELECT && dim_of(b, x, unbox_int(b->program, node, 1)) < last;
}

/* Of the rows that `node` would take of `x`. */
static const struct tensor_type *type_of_rows(struct builder *b, const struct node *node,
                                              value_id x) {
    struct sym_list sizes =
        syms_replace(b, sizes_of(b, node->results->value), -1, SYMS(size_of(b, x, -1)));
    return layout_contiguous(b->program, type_of(b, x), sizes.items, sizes.count);
}

value_id emit_same_rows(struct builder *b, const struct node *node, value_id x) {
    if (!node->step) {
        struct argument arguments[MAX_PARAMETERS] = {argument_tensor(x)};
        memcpy(arguments + 1, node->arguments + 1, (node->argument_count - 1) * sizeof *arguments);
        return emit_boxed(b, node->op, arguments, node->argument_count).items[0];
    }
    struct step step = *node->step;
    step.type = type_of_rows(b, node, x);
    step.split = NULL;
    return emit_step(b, x, &step);
}

/* ---- The region: nodes that work row by row, and whose results nothing outside it reads ---- */

struct region {
    struct rewriter *rewriter;
    struct rowwise_operators operators;
    uint32_t count;
    struct member {
        const struct node *node;
        value_id rows;         /* the used rows of its result, if they are computed apart */
    } members[LARGEST_REGION]; /* each before those that it reads */
};

static bool is_layer(struct builder *b, const struct node *node) {
    return node->op == builder_op(b, "linear") ||
           node->op == builder_op(b, "dealias::quantized_linear");
}

/* The other operands are shared by all rows. */
static bool has_rows(struct builder *b, const struct node *node, const struct argument *operand) {
    return is_layer(b, node) ? operand == node->arguments : rank_of(b, operand->value) > 1;
}

static bool maps_rows(struct region *region, const struct node *node) {
    struct builder *b = &region->rewriter->builder;
    const struct tensor_type *result = program_type(b->program, node_only_result(node));
    if (!result || result->quantization || !node_can_be_skipped(node) || node->autocast ||
        !(is_layer(b, node) || node_is_rowwise(b->program, &region->operators, node))) {
        return false;
    }
    FOR_EACH_OPERAND (operand, node) {
        const struct tensor_type *type = program_type(b->program, operand->value);
        if (operand->kind != ARGUMENT_TENSOR ||
            (has_rows(b, node, operand) ? !same_rows(type, result) || type->quantization
                                        : type->rank > 1 && operand != &node->arguments[1])) {
            return false;
        }
    }
    return true;
}

static struct member *member_of(struct region *region, value_id x) {
    for (uint32_t i = 0; i < region->count; i++) {
        if (region->members[i].node->results->value == x) {
            return &region->members[i];
        }
    }
    return NULL;
}

static uint32_t uses_within(const struct region *region, value_id x) {
    struct builder *b = &region->rewriter->builder;
    uint32_t uses = 0;
    for (uint32_t i = 0; i < region->count; i++) {
        FOR_EACH_OPERAND (operand, region->members[i].node) {
            uses += operand->value == x && has_rows(b, region->members[i].node, operand);
        }
    }
    return uses;
}

/* Adds the producer of `x`, if `uses` are all that it has. */
static void grow(struct region *region, value_id x, uint32_t uses) {
    const struct node *node = rewriter_producer(region->rewriter, x);
    if (node && uses && uses == rewriter_uses(region->rewriter, x) &&
        region->count < LARGEST_REGION && !member_of(region, x) && maps_rows(region, node)) {
        region->members[region->count++] = (struct member){node, NO_VALUE};
    }
}

/* ---- Rewriting ---- */

static value_id rows_so_far(struct region *region, value_id x) {
    const struct member *member = member_of(region, x);
    return member ? member->rows : NO_VALUE;
}

/* The call of `node` on the rows that `part` takes. What follows no layer is left as it is. */
static value_id emit_on_rows(struct region *region, const struct node *part,
                             const struct node *node) {
    struct builder *b = &region->rewriter->builder;
    bool gains = is_layer(b, node);
    FOR_EACH_OPERAND (operand, node) {
        gains |= rows_so_far(region, operand->value) != NO_VALUE;
    }
    if (!gains) {
        return NO_VALUE;
    }
    b->origin = node;
    struct node *call = builder_call(b, node->op, node->arguments, node->argument_count,
                                     type_of_rows(b, part, node->results->value));
    FOR_EACH_OPERAND (operand, call) {
        if (has_rows(b, call, operand)) {
            value_id rows = rows_so_far(region, operand->value);
            operand->value = rows ? rows : emit_same_rows(b, part, operand->value);
        }
    }
    rowwise_count_from_end(b->program, call);
    return emit_built(b, call);
}

/* A delegate may not take a layer whose number of rows depends on data. */
value_id fuse_used_rows(struct rewriter *rewriter, const struct node *node) {
    struct builder *b = &rewriter->builder;
    int64_t example;
    if (!node_takes_rows(b, node) ||
        !sym_hint(b->program->syms, step_length(node->step), &example)) {
        return NO_VALUE;
    }
    struct region region = {rewriter, .operators = rowwise_operators(b)};
    grow(&region, node_operand(node, 0), 1);
    for (uint32_t i = 0; i < region.count; i++) {
        FOR_EACH_OPERAND (operand, region.members[i].node) {
            grow(&region, operand->value, uses_within(&region, operand->value));
        }
    }
    for (uint32_t i = region.count; i-- > 0;) {
        region.members[i].rows = emit_on_rows(&region, node, region.members[i].node);
    }
    return rows_so_far(&region, node_operand(node, 0));
}
