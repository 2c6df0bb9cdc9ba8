#include "passes/eliminate/slice_bounds.h"

static sym end_of(struct sym_table *syms, struct slice_bounds bounds) {
    sym last = sym_mul(syms, sym_sub(syms, bounds.length, 1), bounds.stride);
    return sym_add(syms, bounds.first, sym_add(syms, last, 1));
}

struct slice_bounds slice_bounds_of(const struct program *program, const struct node *node) {
    struct slice_bounds bounds = {
        .first = step_first(program, node->step, program_type(program, node_operand(node, 0))),
        .length = step_length(node->step),
        .stride = node->step->stride,
    };
    bounds.end = end_of(program->syms, bounds);
    return bounds;
}

bool slice_bounds_disjoint(struct sym_table *syms, struct slice_bounds a, struct slice_bounds b) {
    if (sym_proves_at_most(syms, a.end, b.first) || sym_proves_at_most(syms, b.end, a.first)) {
        return true;
    }
    /* Interleaved, as the even and the odd indexes are. */
    sym period = a.length == 1 ? b.stride : a.stride;
    sym distance = sym_sub(syms, a.first, b.first);
    return (a.length == 1 || b.length == 1 || a.stride == b.stride) && period > 1 &&
           sym_is_constant(distance) && distance % period != 0;
}

bool slice_bounds_contains(struct sym_table *syms, struct slice_bounds outer,
                           struct slice_bounds inner) {
    bool same =
        outer.first == inner.first && outer.length == inner.length && outer.stride == inner.stride;
    return same || (outer.stride == 1 && sym_proves_at_most(syms, outer.first, inner.first) &&
                    sym_proves_at_most(syms, inner.end, outer.end));
}

value_id emit_slice_like(struct builder *builder, value_id operand, const struct step *like,
                         struct slice_bounds bounds) {
    struct program *program = builder->program;
    struct sym_table *syms = program->syms;
    const struct tensor_type *from = program_type(program, operand);
    sym end = end_of(syms, bounds);
    /* A bound below zero would count from the end. */
    if (!sym_proves_at_most(syms, 0, bounds.first) || !builder_can_compute(builder, bounds.first)) {
        return NO_VALUE;
    }
    if (like->kind == STEP_SELECT) {
        return emit_select(builder, operand, like->dim, bounds.first);
    }
    if (bounds.end == OPEN_END || end == from->sizes[like->dim]) {
        end = OPEN_END;
    } else if (!sym_proves_at_most(syms, 0, end) || !builder_can_compute(builder, end)) {
        return NO_VALUE;
    }
    if (!builder_can_compute(builder, bounds.stride)) {
        return NO_VALUE;
    }
    struct step step = step_slice(program, from, like->dim, bounds.first, end, bounds.stride);
    if (step.start == 0 && step.end == OPEN_END && step.stride == 1) {
        return operand;
    }
    step.type = like->type;
    return emit_step(builder, operand, &step);
}
