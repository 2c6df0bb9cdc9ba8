/* `as_strided` addresses the storage, not its operand, and a write through an `expand` or an
 * `unfold` has no inverse but to do the same. Both are restated against the base's elements laid
 * out in one dense row, which later passes can treat as plain logical contents. */
#include "passes/functionalize/alias_set.h"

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
    struct view *view = NEW(builder->program->context, struct view);
    view->set = parent->set;
    view->parent = parent;
    view->step = step_to_sizes(builder->program, STEP_RESHAPE, layout, layout->sizes, layout->rank);
    view->layout = layout;
    view->conjugated = parent->conjugated;
    view->negated = parent->negated;
    view->origin = builder->origin;
    return view;
}

/* The base's elements in memory order, in one dimension. */
static struct view *row_of(struct builder *builder, struct view *base) {
    const struct program *program = builder->program;
    uint8_t order[MAX_RANK];
    struct view *row = base;
    if (!layout_memory_order(program->syms, base->layout, order)) {
        row = derive(builder, base, step_permute(program, base->layout, order));
    }
    return reshaped(builder, row, (sym[]){tensor_type_count(program->syms, base->layout)}, 1);
}

static struct view *part_of(struct builder *builder, struct view *row, sym start, sym end,
                            sym stride) {
    struct step step = step_slice(builder->program, row->layout, 0, start, end, stride);
    bool whole = stride == 1 && step_length(&step) == row->layout->sizes[0];
    return whole ? row : derive(builder, row, step);
}

/* ---- A base with gaps ---- */

struct compactor {
    const struct builder *builder;
    const struct tensor_type *base;
    uint8_t order[MAX_RANK];
    sym reach[MAX_RANK]; /* the largest index so far in each dimension of the base */
};

/* A distance in the storage as a distance in the row, for a view that goes that far `times` times.
 */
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

static bool exceeds_as_traced(struct sym_table *syms, sym a, sym b) {
    int64_t excess;
    return sym_hint(syms, sym_sub(syms, a, b), &excess) ? excess > 0 : sym_proves_less(syms, b, a);
}

/* The row from byte `start` to byte `end`, in another dtype; bytes serve where widths do not fit.
 */
static struct view *stretch_of(struct builder *builder, struct view *row, sym start, sym end,
                               enum dtype dtype) {
    const struct program *program = builder->program;
    struct sym_table *syms = program->syms;
    int64_t width = dtype_width(row->layout->dtype);
    if (dtype_width(dtype) < width) {
        row = derive(builder, row, step_bitcast(program, row->layout, dtype));
        width = dtype_width(dtype);
    }
    row = part_of(builder, row, sym_floor_div(syms, start, width),
                  end == OPEN_END ? end : sym_floor_div(syms, end, width), 1);
    return row->layout->dtype == dtype
               ? row
               : derive(builder, row, step_bitcast(program, row->layout, dtype));
}

static struct view *arrange(struct builder *builder, struct view *row, sym start,
                            const struct tensor_type *layout) {
    const struct program *program = builder->program;
    struct sym_table *syms = program->syms;
    struct byte_range range = region_range(syms, layout);
    sym end = sym_add(syms, start, sym_sub(syms, range.end, range.start));
    bool contiguous = layout_proves_format(syms, layout, MEMORY_CONTIGUOUS);
    bool line = layout->rank == 1 && sym_proves_less(syms, 0, layout->strides[0]);
    bool widens = dtype_width(layout->dtype) > dtype_width(row->layout->dtype);
    /* Cutting off the far end is a copy of its own, so it is done only where it is needed. */
    bool cut = contiguous || line || widens || (start != 0 && sym_is_constant(end));
    row = stretch_of(builder, row, start, cut ? end : OPEN_END, layout->dtype);
    if (contiguous) {
        return reshaped(builder, row, layout->sizes, layout->rank);
    }
    if (line) {
        return part_of(builder, row, 0, OPEN_END, layout->strides[0]);
    }
    return derive(
        builder, row,
        step_strided(program, row->layout, layout->sizes, layout->strides, layout->rank, 0));
}

struct view *view_of_storage(struct builder *builder, const struct view *like,
                             const struct tensor_type *layout) {
    const struct program *program = builder->program;
    struct sym_table *syms = program->syms;
    struct view *base = like->set->base;
    struct view *row = row_of(builder, base);
    struct view *view;
    if (!dtype_width(layout->dtype) || base->layout->layout != LAYOUT_STRIDED) {
        refuse_outside(builder);
    }
    if (layout_is_empty(layout)) {
        view = reshaped(builder, stretch_of(builder, row, 0, 0, layout->dtype), layout->sizes,
                        layout->rank);
    } else if (layout_is_dense(syms, base->layout)) {
        struct byte_range whole = region_range(syms, base->layout);
        struct byte_range range = region_range(syms, layout);
        if (layout_is_empty(base->layout) || exceeds_as_traced(syms, whole.start, range.start) ||
            exceeds_as_traced(syms, range.end, whole.end)) {
            refuse_outside(builder);
        }
        view = arrange(builder, row, sym_sub(syms, range.start, whole.start), layout);
    } else {
        struct layout_draft compacted = layout_draft(program, layout);
        close_gaps(builder, base->layout, compacted);
        struct tensor_type *nowhere = layout_draft(program, row->layout).type;
        nowhere->offset = sym_unknown(syms);
        row = relaid(builder, row, nowhere);
        view = arrange(builder, row, region_range(syms, compacted.type).start, compacted.type);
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
    struct tensor_type *type =
        layout_contiguous(program, old->layout, (sym[]){sym_add(syms, count, added)}, 1);
    view_read(builder, old);
    value_id parts[] = {
        view_read(builder, row_of(builder, old)),
        emit_full(builder, layout_contiguous(program, old->layout, &added, 1), argument_int(0)),
    };
    struct view *base = NEW(program->context, struct view);
    base->set = set;
    base->value = emit_join(builder, OP_CAT, parts, 2, 0, type);
    base->generation = set->writes.count;
    base->origin = builder->origin;
    base->layout = type = layout_draft(program, type).type;
    type->offset = old->layout->offset;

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
