/* The strides and offset that each step gives its result. */
#include "passes/ops/step.h"

/* A layout whose sizes are settled, and whose strides and offset are being worked out. */
struct placing {
    struct tensor_type *type;
    sym *strides;
};

static bool is_single(struct sym_table *syms, sym size) {
    return equal_as_traced(syms, size, 1) == ANSWER_YES;
}

/* Whether some of the dimensions of `to` just before `end` hold `count` elements at every size. */
static bool fills_exactly(struct sym_table *syms, const struct tensor_type *to, uint32_t end,
                          sym count) {
    sym taken = 1;
    while (end > 0 && taken != count) {
        taken = sym_mul(syms, taken, to->sizes[--end]);
    }
    return taken == count;
}

/* A reshape is a view if it only regroups dimensions within runs: neighbouring dimensions
 * in which each stride is the next one times its size. Both are walked from the innermost. */
static enum answer reshape_strides(struct sym_table *syms, const struct tensor_type *from,
                                   const struct tensor_type *to, sym *strides) {
    uint32_t d = from->rank;
    uint32_t e = to->rank;
    bool unsure = false;
    sym stride = 1;
    while (d > 0) {
        if (is_single(syms, from->sizes[--d])) {
            continue;
        }
        stride = from->strides[d];
        sym run = from->sizes[d];
        for (; d > 0; d--) {
            if (!is_single(syms, from->sizes[d - 1])) {
                sym next = sym_mul(syms, run, stride);
                /* No guard keeps together what the reshape leaves apart, so the example may not. */
                if (from->strides[d - 1] != next && fills_exactly(syms, to, e, run)) {
                    break;
                }
                enum answer joins = equal_as_traced(syms, from->strides[d - 1], next);
                unsure |= joins == ANSWER_UNSURE;
                if (joins != ANSWER_YES) {
                    break;
                }
                run = sym_mul(syms, run, from->sizes[d - 1]);
            }
        }
        enum answer filled = ANSWER_NO;
        for (sym taken = 1; filled != ANSWER_YES;) {
            if (e == 0) {
                return unsure ? ANSWER_UNSURE : ANSWER_NO;
            }
            strides[--e] = stride;
            stride = sym_mul(syms, stride, to->sizes[e]);
            taken = sym_mul(syms, taken, to->sizes[e]);
            filled = equal_as_traced(syms, taken, run);
            unsure |= filled == ANSWER_UNSURE;
        }
    }
    while (e > 0) {
        strides[--e] = stride;
    }
    return ANSWER_YES;
}

static enum answer reshape_layout(const struct program *program, const struct tensor_type *from,
                                  struct placing to) {
    struct sym_table *syms = program->syms;
    if (layout_proves_format(syms, from, MEMORY_CONTIGUOUS) ||
        equal_as_traced(syms, tensor_type_count(syms, from), 0) == ANSWER_YES) {
        sym stride = 1;
        for (uint32_t d = to.type->rank; d-- > 0;) {
            to.strides[d] = stride;
            stride = to.type->sizes[d] ? sym_mul(syms, stride, to.type->sizes[d]) : stride;
        }
        return ANSWER_YES;
    }
    enum answer answer = reshape_strides(syms, from, to.type, to.strides);
    for (uint32_t d = 0; answer != ANSWER_YES && d < to.type->rank; d++) {
        to.strides[d] = sym_unknown(syms);
    }
    return answer;
}

static void copy_strides(const struct tensor_type *from, sym *strides, uint64_t dims_left_out) {
    for (uint32_t d = 0; d < from->rank; d++) {
        if (!(dims_left_out >> d & 1)) {
            *strides++ = from->strides[d];
        }
    }
}

static void advance(struct sym_table *syms, struct tensor_type *layout, sym count, sym stride) {
    layout->offset = sym_add(syms, layout->offset, sym_mul(syms, count, stride));
}

static void expand_strides(struct sym_table *syms, const struct tensor_type *from,
                           struct placing to) {
    uint32_t added = to.type->rank - from->rank;
    for (uint32_t d = 0; d < to.type->rank; d++) {
        bool kept = d >= added && (from->sizes[d - added] == to.type->sizes[d] ||
                                   !is_single(syms, from->sizes[d - added]) ||
                                   is_single(syms, to.type->sizes[d]));
        to.strides[d] = kept ? from->strides[d - added] : 0;
    }
}

/* The same memory counted in elements of another width; the innermost dimension absorbs it. */
static void rescale(struct sym_table *syms, const struct tensor_type *from, struct placing to,
                    bool has_innermost) {
    int64_t old_width = dtype_width(from->dtype);
    int64_t new_width = dtype_width(to.type->dtype);
    for (uint32_t d = 0; d < to.type->rank; d++) {
        bool innermost = has_innermost && d + 1 == to.type->rank && old_width != new_width;
        to.strides[d] =
            innermost ? 1
                      : sym_floor_div(syms, sym_mul(syms, from->strides[d], old_width), new_width);
    }
    to.type->offset = sym_floor_div(syms, sym_mul(syms, from->offset, old_width), new_width);
}

static enum answer lay_out(const struct program *program, const struct step *step,
                           const struct tensor_type *from, struct placing to) {
    struct sym_table *syms = program->syms;
    uint32_t rank = to.type->rank;
    switch (step->kind) {
    case STEP_RESHAPE:
        return reshape_layout(program, from, to);
    case STEP_PERMUTE:
        for (uint32_t d = 0; d < rank; d++) {
            to.strides[d] = from->strides[step->order[d]];
        }
        break;
    case STEP_SLICE:
        copy_strides(from, to.strides, 0);
        to.strides[step->dim] = sym_mul(syms, from->strides[step->dim], step->stride);
        advance(syms, to.type, step_first(program, step, from), from->strides[step->dim]);
        break;
    case STEP_SELECT:
        copy_strides(from, to.strides, UINT64_C(1) << step->dim);
        advance(syms, to.type, step_first(program, step, from), from->strides[step->dim]);
        break;
    case STEP_DIAGONAL: {
        sym down = from->strides[step->dim];
        sym across = from->strides[step->other_dim];
        copy_strides(from, to.strides, UINT64_C(1) << step->dim | UINT64_C(1) << step->other_dim);
        to.strides[rank - 1] = sym_add(syms, down, across);
        advance(syms, to.type, step->start < 0 ? -step->start : step->start,
                step->start < 0 ? down : across);
        break;
    }
    case STEP_EXPAND:
        expand_strides(syms, from, to);
        break;
    case STEP_UNFOLD:
        copy_strides(from, to.strides, 0);
        to.strides[rank - 1] = from->strides[step->dim];
        to.strides[step->dim] = sym_mul(syms, from->strides[step->dim], step->stride);
        break;
    case STEP_STRIDED:
        memcpy(to.strides, step->strides, rank * sizeof(sym));
        advance(syms, to.type, step->start, 1);
        break;
    case STEP_BITCAST:
    case STEP_AS_REAL:
    case STEP_AS_COMPLEX:
        rescale(syms, from, to, step->kind != STEP_AS_COMPLEX);
        break;
    default:
        copy_strides(from, to.strides, 0);
    }
    return ANSWER_YES;
}

enum answer step_layout(const struct program *program, const struct step *step,
                        const struct tensor_type *from, const struct tensor_type **result) {
    struct tensor_type type = *step->type;
    sym strides[MAX_RANK];
    memcpy(strides, type.strides, type.rank * sizeof *strides);
    type.strides = strides;
    type.offset = from->offset;
    enum answer fits = lay_out(program, step, from, (struct placing){&type, strides});
    *result = layout_keep(program, &type);
    return fits;
}
