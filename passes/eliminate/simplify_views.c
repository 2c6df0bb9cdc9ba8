/* simplify-views: drops views, copies and conversions that change nothing, and shortens chains of
 * views. A tensor is just its logical contents here, so even a `clone` changes nothing; `legalize`
 * puts back the few that layout or the outputs need.
 *
 * No rule adds a node or a copied byte: one that re-emits an operand's view requires that nothing
 * else uses it. */
#include "passes/eliminate/eliminate.h"
#include "passes/eliminate/shuffle.h"
#include "passes/eliminate/slice_bounds.h"
#include "passes/rewrite/rewriter.h"

/* How many reshapes and permutes are considered together. */
enum {
    LONGEST_CHAIN = 6
};

static bool replace_by(struct rewriter *rewriter, const struct node *node, value_id value) {
    return value &&
           rewriter_replace(rewriter, node, value, "fused", "fused with the views that lead to it");
}

static bool drop(struct rewriter *rewriter, const struct node *node) {
    return rewriter_replace(rewriter, node, node_operand(node, 0), "no_ops", "changes nothing");
}

static const struct node *view_before(const struct rewriter *rewriter, const struct node *node) {
    const struct node *producer = rewriter_producer(rewriter, node_operand(node, 0));
    return node_is_step(producer) ? producer : NULL;
}

static bool is_only_use(const struct rewriter *rewriter, const struct node *node) {
    return rewriter_uses(rewriter, node_operand(node, 0)) == 1;
}

static value_id reshape_to(struct rewriter *rewriter, value_id value,
                           const struct tensor_type *type) {
    struct builder *builder = &rewriter->builder;
    uint32_t unknown = 0;
    for (uint32_t d = 0; d < type->rank; d++) {
        unknown += !builder_can_compute(builder, type->sizes[d]);
    }
    return unknown > 1
               ? NO_VALUE
               : emit_step(builder, value, &(struct step){.kind = STEP_RESHAPE, .type = type});
}

/* Whether `to` is `from` with dimensions of size 1 put in front or taken away there. */
static bool differ_in_leading_ones(const struct tensor_type *from, const struct tensor_type *to) {
    for (uint32_t back = 1; back <= from->rank || back <= to->rank; back++) {
        if ((back <= from->rank ? from->sizes[from->rank - back] : 1) !=
            (back <= to->rank ? to->sizes[to->rank - back] : 1)) {
            return false;
        }
    }
    return true;
}

/* ---- Reshapes and permutes ---- */

static bool is_shuffle(const struct node *node) {
    return node && (node->step->kind == STEP_RESHAPE || node->step->kind == STEP_PERMUTE);
}

static bool plan_chain(struct rewriter *rewriter, const struct node *const *chain, uint32_t length,
                       struct shuffle_plan *plan) {
    struct sym_table *syms = rewriter->program->syms;
    const struct tensor_type *source = rewriter_type(rewriter, node_operand(chain[length - 1], 0));
    struct shuffle shuffle;
    shuffle_start(syms, &shuffle, source);
    for (uint32_t i = length; i-- > 0;) {
        if (chain[i]->step->kind == STEP_PERMUTE &&
            !shuffle_permute(syms, &shuffle, rewriter_type(rewriter, node_operand(chain[i], 0)),
                             chain[i]->step->order)) {
            return false;
        }
    }
    *plan = shuffle_plan(syms, &shuffle, source, chain[0]->step->type);
    return !plan->permutes || builder_can_compute_all(&rewriter->builder, plan->sizes, plan->rank);
}

static bool shorten_chain(struct rewriter *rewriter, const struct node *node) {
    const struct node *chain[LONGEST_CHAIN] = {node};
    uint32_t length = 1;
    uint32_t freed = 1; /* of the chain, those that die with `node` */
    for (; length < LONGEST_CHAIN && is_shuffle(view_before(rewriter, chain[length - 1]));
         length++) {
        freed += freed == length && is_only_use(rewriter, chain[length - 1]);
        chain[length] = view_before(rewriter, chain[length - 1]);
    }
    for (; length > 0; length--) {
        struct shuffle_plan plan;
        if (!plan_chain(rewriter, chain, length, &plan)) {
            continue;
        }
        /* One node in place of one is still progress if it skips others, or is a mere reshape. */
        bool simpler = length > 1 || (node->step->kind == STEP_PERMUTE && !plan.permutes);
        if (plan.nodes >= (freed < length ? freed : length) && !(plan.nodes == 1 && simpler)) {
            continue;
        }
        value_id value = node_operand(chain[length - 1], 0);
        if (plan.permutes) {
            value = emit_reshape(&rewriter->builder, value, plan.sizes, plan.rank);
            value = emit_permute(&rewriter->builder, value, plan.order);
        }
        return replace_by(rewriter, node, reshape_to(rewriter, value, node->step->type));
    }
    return false;
}

/* A select, and a slice of one index, differ only by a reshape; either absorbs it. */
static bool absorb_reshape(struct rewriter *rewriter, const struct node *node) {
    const struct node *before = view_before(rewriter, node);
    if (!before || !step_is_slice_or_select(before->step) || step_length(before->step) != 1) {
        return false;
    }
    const struct program *program = rewriter->program;
    const struct tensor_type *from = rewriter_type(rewriter, node_operand(before, 0));
    struct step other = before->step->kind == STEP_SLICE
                            ? step_select(program, from, before->step->dim, 0)
                            : step_slice(program, from, before->step->dim, 0, 1, 1);
    if (!tensor_type_same_sizes(other.type, node->step->type)) {
        return false;
    }
    struct slice_bounds bounds = slice_bounds_of(program, before);
    bounds.stride = 1;
    return replace_by(rewriter, node,
                      emit_slice_like(&rewriter->builder, node_operand(before, 0), &other, bounds));
}

/* ---- Slices and selects ---- */

static bool fuse_stretches(struct rewriter *rewriter, const struct node *node,
                           const struct node *slice) {
    struct sym_table *syms = rewriter->program->syms;
    struct slice_bounds outer = slice_bounds_of(rewriter->program, slice);
    struct slice_bounds inner = slice_bounds_of(rewriter->program, node);
    /* A select at an index that is not fixed keeps the bounds that it is checked against. */
    if (node->step->kind == STEP_SELECT && !sym_proves_less(syms, inner.first, outer.length)) {
        return false;
    }
    inner.first = sym_add(syms, outer.first, sym_mul(syms, inner.first, outer.stride));
    inner.stride = sym_mul(syms, inner.stride, outer.stride);
    inner.end = node->step->end == OPEN_END && slice->step->end == OPEN_END ? OPEN_END : 0;
    return replace_by(
        rewriter, node,
        emit_slice_like(&rewriter->builder, node_operand(slice, 0), node->step, inner));
}

/* The dimension of a reshape's operand that dimension `dim` of its result is, or -1. */
static int32_t dim_before_reshape(struct sym_table *syms, const struct tensor_type *from,
                                  const struct tensor_type *to, uint32_t dim) {
    sym outside = sym_product(syms, to->sizes, dim);
    sym product = 1;
    for (uint32_t d = 0; d < from->rank && !layout_is_empty(from); d++) {
        if (product == outside && from->sizes[d] == to->sizes[dim]) {
            return (int32_t)d;
        }
        product = sym_mul(syms, product, from->sizes[d]);
    }
    return -1;
}

/* Taking the part first leaves less for the other view to copy, and often makes it a no-op. */
static bool narrow_first(struct rewriter *rewriter, const struct node *node,
                         const struct node *before) {
    const struct program *program = rewriter->program;
    struct builder *builder = &rewriter->builder;
    const struct step *step = node->step;
    value_id source = node_operand(before, 0);
    const struct tensor_type *from = rewriter_type(rewriter, source);
    bool permutes = before->step->kind == STEP_PERMUTE;
    int32_t dim = permutes ? before->step->order[step->dim]
                           : dim_before_reshape(program->syms, from, before->step->type, step->dim);
    if (dim < 0 || !builder_can_compute_all(builder, step->type->sizes, step->type->rank)) {
        return false;
    }
    struct layout_draft part = layout_draft(program, from);
    part.sizes[dim] = step_length(step);
    bool selects = step->kind == STEP_SELECT;
    if (selects) {
        layout_draft_remove(part, (uint32_t)dim);
    }
    struct step moved = *step;
    moved.dim = (uint8_t)dim;
    moved.type = part.type;
    value_id value = emit_step(builder, source, &moved);
    if (permutes) {
        uint8_t order[MAX_RANK];
        for (uint32_t d = 0, kept = 0; d < from->rank; d++) {
            uint8_t old = before->step->order[d];
            order[kept] = (uint8_t)(old - (selects && old > dim));
            kept += !selects || d != step->dim;
        }
        value = emit_permute(builder, value, order);
    }
    return rewriter_replace(rewriter, node, reshape_to(rewriter, value, step->type),
                            "narrowed_first",
                            "now comes before the view that led to it, which then copies less");
}

static bool simplify_stretch(struct rewriter *rewriter, const struct node *node) {
    const struct step *step = node->step;
    const struct tensor_type *from = rewriter_type(rewriter, node_operand(node, 0));
    if (step_length(step) == from->sizes[step->dim] &&
        (step->kind == STEP_SLICE || sym_is_constant(step->start))) {
        return step->kind == STEP_SLICE
                   ? drop(rewriter, node)
                   : replace_by(rewriter, node,
                                reshape_to(rewriter, node_operand(node, 0), step->type));
    }
    const struct node *before = view_before(rewriter, node);
    if (before && before->step->kind == STEP_SLICE && before->step->dim == step->dim) {
        return !step->split && !before->step->split && fuse_stretches(rewriter, node, before);
    }
    return is_shuffle(before) && is_only_use(rewriter, node) &&
           narrow_first(rewriter, node, before);
}

/* ---- Broadcasts ---- */

/* The operand of a view that broadcasting makes needless, or NO_VALUE. */
static value_id before_broadcast(const struct rewriter *rewriter, value_id value) {
    const struct node *view = rewriter_producer(rewriter, value);
    if (!node_is_step(view)) {
        return NO_VALUE;
    }
    value_id source = node_operand(view, 0);
    bool broadcasts = view->step->kind == STEP_EXPAND ||
                      (view->step->kind == STEP_RESHAPE &&
                       differ_in_leading_ones(rewriter_type(rewriter, source), view->step->type));
    return broadcasts ? source : NO_VALUE;
}

static bool fuse_expand(struct rewriter *rewriter, const struct node *node) {
    const struct tensor_type *type = node->step->type;
    value_id source = before_broadcast(rewriter, node_operand(node, 0));
    return source && rewriter_type(rewriter, source)->rank <= type->rank &&
           builder_can_compute_all(&rewriter->builder, type->sizes, type->rank) &&
           replace_by(rewriter, node, emit_step(&rewriter->builder, source, node->step));
}

/* Whether the result keeps its sizes and dtype if `operand` gets this type. */
static bool broadcasts_alike(const struct rewriter *rewriter, const struct node *node,
                             const struct argument *operand, const struct tensor_type *type) {
    const struct tensor_type *result = rewriter_type(rewriter, node->results[0].value);
    /* A tensor with no dimension counts for less when dtypes are promoted. */
    bool changes_rank_class = !type->rank != !rewriter_type(rewriter, operand->value)->rank;
    uint64_t supplied = 0;
    FOR_EACH_OPERAND (other, node) {
        if (other->kind != ARGUMENT_TENSOR) {
            continue;
        }
        const struct tensor_type *given =
            other == operand ? type : rewriter_type(rewriter, other->value);
        if (given->rank > result->rank ||
            (changes_rank_class &&
             (given->dtype != type->dtype || !device_equal(given->device, type->device)))) {
            return false;
        }
        for (uint32_t back = 1; back <= given->rank; back++) {
            bool same = given->sizes[given->rank - back] == result->sizes[result->rank - back];
            supplied |= (uint64_t)same << (back - 1);
        }
    }
    return supplied == (UINT64_C(1) << result->rank) - 1;
}

static void leave_broadcast_to_operator(struct rewriter *rewriter, struct node *node) {
    FOR_EACH_OPERAND (operand, node) {
        value_id source = operand->kind == ARGUMENT_TENSOR
                              ? before_broadcast(rewriter, operand->value)
                              : NO_VALUE;
        if (source && broadcasts_alike(rewriter, node, operand, rewriter_type(rewriter, source))) {
            pass_applied(rewriter->run, "broadcasts_dropped",
                         rewriter_producer(rewriter, operand->value),
                         "the operator that uses it broadcasts by itself");
            rewriter_set_operand(rewriter, operand, source);
        }
    }
}

/* ---- Other nodes ---- */

static bool simplify_step(struct rewriter *rewriter, const struct node *node) {
    const struct node *before = view_before(rewriter, node);
    value_id operand = node_operand(node, 0);
    switch (node->step->kind) {
    case STEP_RESHAPE:
        return (before && shorten_chain(rewriter, node)) || absorb_reshape(rewriter, node);
    case STEP_PERMUTE:
        return shorten_chain(rewriter, node);
    case STEP_SLICE:
    case STEP_SELECT:
        return simplify_stretch(rewriter, node);
    case STEP_EXPAND:
        return fuse_expand(rewriter, node);
    case STEP_STRIDED: /* It counts elements from the start of a dense operand, of any shape. */
        return before && before->step->kind == STEP_RESHAPE &&
               replace_by(rewriter, node,
                          emit_step(&rewriter->builder, node_operand(before, 0), node->step));
    case STEP_AS_REAL:
        return before && before->step->kind == STEP_AS_COMPLEX &&
               replace_by(rewriter, node, node_operand(before, 0));
    case STEP_AS_COMPLEX:
        return before && before->step->kind == STEP_AS_REAL &&
               replace_by(rewriter, node, node_operand(before, 0));
    case STEP_DETACH:
        return (rewriter->run->target->views != VIEWS_ALLOWED ||
                !rewriter_type(rewriter, operand)->requires_grad) &&
               drop(rewriter, node);
    default:
        return false;
    }
}

/* Asking a view for its size would keep it alive. A size that depends on data is left alone, since
 * an assertion may be comparing it with one that is recorded as the same. */
static bool ask_inputs_for_size(struct rewriter *rewriter, const struct node *node) {
    if (node->arguments[0].kind != ARGUMENT_TENSOR || node->results[0].kind != ARGUMENT_SYM_INT ||
        !view_before(rewriter, node)) {
        return false;
    }
    sym size = program_value(rewriter->program, node->results[0].value)->scalar;
    int64_t example;
    return !sym_is_constant(size) && sym_hint(rewriter->program->syms, size, &example) &&
           builder_can_compute_from_inputs(&rewriter->builder, size) &&
           rewriter_replace(rewriter, node, emit_size(&rewriter->builder, size).value,
                            "sizes_from_inputs", "computed from the sizes of the inputs");
}

static bool pins_memory(const struct node *node) {
    const struct argument *pinned = node_argument(node, SPAN("pin_memory"));
    return pinned && pinned->integer;
}

static bool copies_unchanged(const struct rewriter *rewriter, const struct node *node) {
    const struct argument *operand = &node->arguments[0];
    if (operand->kind == ARGUMENT_LIST && operand->count == 1) {
        operand = operand->items;
    }
    return operand->kind == ARGUMENT_TENSOR && !pins_memory(node) &&
           tensor_type_interchangeable(rewriter_type(rewriter, operand->value),
                                       rewriter_type(rewriter, node->results[0].value));
}

static bool holds_every_value_of(enum dtype wide, enum dtype narrow) {
    if (dtype_width(narrow) >= dtype_width(wide)) {
        return false;
    }
    if (wide == DTYPE_FLOAT32 || wide == DTYPE_FLOAT64) {
        return narrow == DTYPE_FLOAT16 || narrow == DTYPE_BFLOAT16 || narrow == DTYPE_FLOAT32 ||
               narrow == DTYPE_BOOL;
    }
    return (wide == DTYPE_INT32 || wide == DTYPE_INT64) && dtype_width(narrow) &&
           dtype_category(narrow) <= CATEGORY_INTEGER;
}

static bool undoes_widening(const struct rewriter *rewriter, const struct node *node) {
    const struct node *before = node->arguments[0].kind == ARGUMENT_TENSOR
                                    ? rewriter_producer(rewriter, node_operand(node, 0))
                                    : NULL;
    if (!before || before->op->id != OP_TO_COPY || before->arguments[0].kind != ARGUMENT_TENSOR) {
        return false;
    }
    const struct tensor_type *narrow = rewriter_type(rewriter, node_operand(before, 0));
    return !pins_memory(node) &&
           tensor_type_interchangeable(narrow, rewriter_type(rewriter, node->results[0].value)) &&
           holds_every_value_of(rewriter_type(rewriter, node_operand(node, 0))->dtype,
                                narrow->dtype);
}

static bool simplify(struct rewriter *rewriter, struct node *node) {
    if (node->step) {
        return node_is_step(node) && simplify_step(rewriter, node);
    }
    switch (node->op->id) {
    case OP_CLONE:
        return copies_unchanged(rewriter, node) && drop(rewriter, node);
    case OP_TO_COPY:
        if (undoes_widening(rewriter, node)) {
            const struct node *before = rewriter_producer(rewriter, node_operand(node, 0));
            return rewriter_replace(rewriter, node, node_operand(before, 0), "casts_cancelled",
                                    "undoes the exact cast before it");
        }
        return copies_unchanged(rewriter, node) && drop(rewriter, node);
    case OP_CAT:
        return copies_unchanged(rewriter, node) &&
               rewriter_replace(rewriter, node, node->arguments[0].items[0].value, "no_ops",
                                "joins one tensor");
    case OP_SYM_SIZE:
        return ask_inputs_for_size(rewriter, node);
    default:
        if (op_has(node->op, OP_IS_POINTWISE) && !op_has(node->op, OP_IS_RANDOM) &&
            node_only_result(node) && node->results[0].kind == ARGUMENT_TENSOR) {
            leave_broadcast_to_operator(rewriter, node);
        }
        return false;
    }
}

void simplify_views(struct pass_run *run) {
    rewrite_program(run, (struct rewrite_rules){.visit = simplify, .counts_uses = true});
}
