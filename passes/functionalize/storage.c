/* `as_strided` addresses the storage, not its operand, and a write through an `expand` or an
 * `unfold` has no inverse but to do the same. Both are rewritten in terms of an *anchor*, a dense
 * ancestor that holds all the elements in question, laid out in one row. Later passes can treat
 * that row as plain logical contents. */
#include "passes/functionalize/alias_set.h"

/* How far up we look for a smaller anchor than the base. */
enum {
    ANCHORS_TRIED = 8
};

static _Noreturn void refuse_outside(const struct builder *builder) {
    node_fail(builder->program, builder->origin, ERROR_OUTSIDE_STORAGE,
              "This view may reach memory beyond, or between, the elements of the tensor that it "
              "was taken from, which a backend without aliases does not have. Take it from a "
              "contiguous tensor that holds all of those elements.");
}

static struct view *derive(struct builder *builder, struct view *parent, struct step step) {
    return view_derive(builder, parent, &step, NULL);
}

static struct view *reshaped(struct builder *builder, struct view *parent, const sym *sizes,
                             uint32_t rank) {
    struct step step = step_to_sizes(builder->program, STEP_RESHAPE, parent->layout, sizes, rank);
    return tensor_type_same_sizes(step.type, parent->layout) ? parent
                                                             : derive(builder, parent, step);
}

/* The same elements as `parent`, where the steps cannot tell how they lie in the storage. */
static struct view *relaid(struct builder *builder, struct view *parent,
                           const struct tensor_type *layout) {
    struct view *view = NEW(builder->program->scratch, struct view);
    view->set = parent->set;
    view->parent = parent;
    view->step = step_to_sizes(builder->program, STEP_RESHAPE, layout, layout->sizes, layout->rank);
    view->layout = layout;
    view->conjugated = parent->conjugated;
    view->negated = parent->negated;
    view->origin = builder->origin;
    return view;
}

static struct view *in_memory_order(struct builder *builder, struct view *view) {
    uint8_t order[MAX_RANK];
    return layout_memory_order(builder->program->syms, view->layout, order)
               ? view
               : derive(builder, view, step_permute(builder->program, view->layout, order));
}

static struct view *flattened(struct builder *builder, struct view *view) {
    return reshaped(builder, view, (sym[]){tensor_type_count(builder->program->syms, view->layout)},
                    1);
}

/* `length` elements of a row. They are known to be there, so no bound needs clamping. */
static struct view *part_of(struct builder *builder, struct view *row, sym start, sym length,
                            sym stride) {
    const struct program *program = builder->program;
    struct sym_table *syms = program->syms;
    sym size = row->layout->sizes[0];
    if (stride == 1 && length == size) {
        return row;
    }
    sym end = sym_add(syms, start, sym_mul(syms, length, stride));
    struct step step = step_slice(program, row->layout, 0, start, end, stride);
    step.type = layout_contiguous(program, row->layout, &length, 1);
    return derive(builder, row, step);
}

/* ---- A base with gaps ---- */

struct compactor {
    const struct builder *builder;
    const struct tensor_type *base;
    uint8_t order[MAX_RANK];
    sym reach[MAX_RANK]; /* the largest index so far in each dimension of the base */
};

/* A distance in the storage as a distance in the row, for a view that goes that far `times`
 * times. */
static sym compact(struct compactor *compactor, sym distance, sym times) {
    struct sym_table *syms = compactor->builder->program->syms;
    sym compacted = 0;
    for (uint32_t i = 0; i < compactor->base->rank; i++) {
        uint32_t d = compactor->order[i];
        sym size = compactor->base->sizes[d];
        sym steps = 0;
        if (size != 1) {
            distance = sym_divide(syms, distance, compactor->base->strides[d], &steps);
        }
        compactor->reach[d] = sym_add(syms, compactor->reach[d], sym_mul(syms, steps, times));
        if (!sym_proves_at_most(syms, 0, steps) ||
            !sym_proves_less(syms, compactor->reach[d], size)) {
            refuse_outside(compactor->builder);
        }
        compacted = sym_add(syms, sym_mul(syms, compacted, size), steps);
    }
    if (distance != 0) {
        refuse_outside(compactor->builder);
    }
    return compacted;
}

/* Moves `wanted` from the storage into the row, from which the gaps are gone. */
static void close_gaps(const struct builder *builder, const struct tensor_type *base,
                       struct layout_draft wanted) {
    struct sym_table *syms = builder->program->syms;
    struct compactor compactor = {.builder = builder, .base = base};
    if (dtype_width(wanted.type->dtype) != dtype_width(base->dtype)) {
        refuse_outside(builder);
    }
    layout_memory_order(syms, base, compactor.order);
    wanted.type->offset = compact(&compactor, sym_sub(syms, wanted.type->offset, base->offset), 1);
    for (uint32_t d = 0; d < wanted.type->rank; d++) {
        sym last = sym_sub(syms, wanted.sizes[d], 1);
        wanted.strides[d] = last == 0 ? 1 : compact(&compactor, wanted.strides[d], last);
    }
}

/* ---- Views of the row ---- */

/* `count` elements of another dtype, from byte `start` of the row on. */
static struct view *recast(struct builder *builder, struct view *row, sym start, sym count,
                           enum dtype dtype) {
    const struct program *program = builder->program;
    struct sym_table *syms = program->syms;
    if (dtype_width(dtype) < dtype_width(row->layout->dtype)) {
        row = derive(builder, row, step_bitcast(program, row->layout, dtype));
    }
    int64_t width = dtype_width(row->layout->dtype);
    row = part_of(builder, row, sym_floor_div(syms, start, width),
                  sym_mul(syms, count, dtype_width(dtype) / width), 1);
    return row->layout->dtype == dtype
               ? row
               : derive(builder, row, step_bitcast(program, row->layout, dtype));
}

/* `layout`, from byte `start` of an anchor that is in memory order. */
static struct view *arrange(struct builder *builder, struct view *anchor, sym start,
                            const struct tensor_type *layout) {
    const struct program *program = builder->program;
    struct sym_table *syms = program->syms;
    int64_t width = dtype_width(layout->dtype);
    if (layout_proves_format(syms, layout, MEMORY_CONTIGUOUS)) {
        struct view *row = recast(builder, flattened(builder, anchor), start,
                                  tensor_type_count(syms, layout), layout->dtype);
        return reshaped(builder, row, layout->sizes, layout->rank);
    }
    bool is_line = layout->rank == 1 && sym_proves_less(syms, 0, layout->strides[0]);
    bool same_dtype = layout->dtype == anchor->layout->dtype;
    if (is_line && same_dtype) {
        return part_of(builder, flattened(builder, anchor), sym_floor_div(syms, start, width),
                       layout->sizes[0], layout->strides[0]);
    }
    /* The step itself starts at the first element. */
    if (start != 0 || !same_dtype) {
        struct byte_range range = region_range(syms, layout);
        sym count = sym_floor_div(syms, sym_sub(syms, range.end, range.start), width);
        anchor = recast(builder, flattened(builder, anchor), start, sym_max(syms, count, 0),
                        layout->dtype);
    }
    if (is_line) {
        return part_of(builder, anchor, 0, layout->sizes[0], layout->strides[0]);
    }
    return derive(
        builder, anchor,
        step_strided(program, anchor->layout, layout->sizes, layout->strides, layout->rank, 0));
}

struct view *view_anchor(const struct program *program, struct view *view,
                         const struct tensor_type *layout) {
    struct sym_table *syms = program->syms;
    struct byte_range wanted = region_range(syms, layout);
    for (uint32_t tried = 0; view->parent && tried < ANCHORS_TRIED; tried++, view = view->parent) {
        struct byte_range range = region_range(syms, view->layout);
        if (!view->may_repeat && !view->conjugated && !view->negated &&
            view->layout->dtype == layout->dtype &&
            sym_proves_at_most(syms, range.start, wanted.start) &&
            sym_proves_at_most(syms, wanted.end, range.end) && !layout_is_empty(view->layout) &&
            layout_proves_format(syms, view->layout, MEMORY_CONTIGUOUS)) {
            return view;
        }
    }
    return view->set->base;
}

struct view *view_of_storage(struct builder *builder, struct view *like,
                             const struct tensor_type *layout) {
    const struct program *program = builder->program;
    struct sym_table *syms = program->syms;
    struct view *anchor = view_anchor(program, like, layout);
    struct view *ordered = in_memory_order(builder, anchor);
    struct view *view;
    if (!dtype_width(layout->dtype) || anchor->layout->layout != LAYOUT_STRIDED ||
        !tensor_type_is_countable(layout)) {
        refuse_outside(builder);
    }
    if (layout_is_empty(layout)) {
        view = reshaped(builder, recast(builder, flattened(builder, ordered), 0, 0, layout->dtype),
                        layout->sizes, layout->rank);
    } else if (layout_is_dense(syms, anchor->layout)) {
        struct byte_range whole = region_range(syms, anchor->layout);
        struct byte_range range = region_range(syms, layout);
        if (layout_is_empty(anchor->layout) || exceeds_as_traced(syms, whole.start, range.start) ||
            exceeds_as_traced(syms, range.end, whole.end)) {
            refuse_outside(builder);
        }
        view = arrange(builder, ordered, sym_sub(syms, range.start, whole.start), layout);
    } else {
        struct layout_draft compacted = layout_draft(program, layout);
        close_gaps(builder, anchor->layout, compacted);
        const struct tensor_type *nowhere =
            layout_at_offset(program, ordered->layout, sym_unknown(syms));
        view = arrange(builder, relaid(builder, ordered, nowhere),
                       region_range(syms, compacted.type).start, compacted.type);
    }
    if (like->conjugated) {
        view = derive(builder, view, step_plain(program, STEP_CONJUGATE, view->layout));
    }
    if (like->negated) {
        view = derive(builder, view, step_plain(program, STEP_NEGATE, view->layout));
    }
    view = relaid(builder, view, layout);
    view->may_repeat = region_overlaps_itself(program, layout) != ANSWER_NO;
    return view;
}

/* ---- Growing ---- */

bool alias_set_grow(struct builder *builder, struct alias_set *set,
                    const struct tensor_type *layout) {
    const struct program *program = builder->program;
    struct sym_table *syms = program->syms;
    struct view *old = set->base;
    struct byte_range whole = region_range(syms, old->layout);
    sym end = region_range(syms, layout).end;
    if (layout_is_empty(layout) || sym_proves_at_most(syms, end, whole.end)) {
        return false;
    }
    if (!sym_proves_less(syms, whole.end, end) || !layout_is_dense(syms, old->layout) ||
        !dtype_width(old->layout->dtype)) {
        refuse_outside(builder);
    }
    int64_t width = dtype_width(old->layout->dtype);
    sym count = tensor_type_count(syms, old->layout);
    sym added = sym_floor_div(syms, sym_add(syms, sym_sub(syms, end, whole.end), width - 1), width);
    const struct tensor_type *type =
        layout_contiguous(program, old->layout, (sym[]){sym_add(syms, count, added)}, 1);
    view_read(builder, old);
    value_id parts[] = {
        view_read(builder, flattened(builder, in_memory_order(builder, old))),
        emit_full(builder, layout_contiguous(program, old->layout, &added, 1), argument_int(0)),
    };
    struct view *base = NEW(program->scratch, struct view);
    base->set = set;
    base->value = emit_join(builder, OP_CAT, parts, 2, 0, type);
    base->generation = set->writes.count;
    base->origin = builder->origin;
    base->layout = layout_at_offset(program, type, old->layout->offset);

    /* The old base, with all its views, becomes a view of the new one. */
    for (struct view *view = set->focus; view; view = view->parent) {
        view->toward_focus = NULL;
    }
    set->base = set->focus = base;
    old->parent = view_of_storage(builder, base, old->layout);
    old->step = old->parent->step;
    old->origin = builder->origin;
    return true;
}
