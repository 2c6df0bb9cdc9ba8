#include "passes/eliminate/stretch.h"

static sym end_of(struct sym_table *syms, struct stretch stretch) {
    sym last = sym_mul(syms, sym_sub(syms, stretch.length, 1), stretch.stride);
    return sym_add(syms, stretch.first, sym_add(syms, last, 1));
}

struct stretch stretch_of(const struct program *program, const struct node *node) {
    struct stretch stretch = {
        .first = step_first(program, node->step, program_type(program, node_operand(node, 0))),
        .length = step_length(node->step),
        .stride = node->step->stride,
    };
    stretch.end = end_of(program->syms, stretch);
    return stretch;
}

bool stretch_disjoint(struct sym_table *syms, struct stretch a, struct stretch b) {
    if (sym_proves_at_most(syms, a.end, b.first) || sym_proves_at_most(syms, b.end, a.first)) {
        return true;
    }
    /* Interleaved, as the even and the odd indexes are. */
    sym period = a.length == 1 ? b.stride : a.stride;
    sym distance = sym_sub(syms, a.first, b.first);
    return (a.length == 1 || b.length == 1 || a.stride == b.stride) && period > 1 &&
           sym_is_constant(distance) && distance % period != 0;
}

bool stretch_contains(struct sym_table *syms, struct stretch outer, struct stretch inner) {
    bool same =
        outer.first == inner.first && outer.length == inner.length && outer.stride == inner.stride;
    return same || (outer.stride == 1 && sym_proves_at_most(syms, outer.first, inner.first) &&
                    sym_proves_at_most(syms, inner.end, outer.end));
}

value_id emit_stretch(struct builder *builder, value_id operand, const struct step *like,
                      struct stretch stretch) {
    struct program *program = builder->program;
    struct sym_table *syms = program->syms;
    const struct tensor_type *from = program_type(program, operand);
    sym end = end_of(syms, stretch);
    /* A bound below zero would count from the end. */
    if (!sym_proves_at_most(syms, 0, stretch.first) ||
        !builder_can_compute(builder, stretch.first)) {
        return NO_VALUE;
    }
    if (like->kind == STEP_SELECT) {
        return emit_select(builder, operand, like->dim, stretch.first);
    }
    if (stretch.end == OPEN_END || end == from->sizes[like->dim]) {
        end = OPEN_END;
    } else if (!sym_proves_at_most(syms, 0, end) || !builder_can_compute(builder, end)) {
        return NO_VALUE;
    }
    if (!builder_can_compute(builder, stretch.stride)) {
        return NO_VALUE;
    }
    struct step step = step_slice(program, from, like->dim, stretch.first, end, stretch.stride);
    if (step.start == 0 && step.end == OPEN_END && step.stride == 1) {
        return operand;
    }
    step.type = like->type;
    return emit_step(builder, operand, &step);
}
