#include "passes/ops/step.h"

/* Sizes being edited on the stack, with room for one dimension too many. */
struct shape {
    sym sizes[MAX_RANK + 1];
    uint32_t rank;
};

static void shape_of(struct shape *shape, const struct tensor_type *type, uint64_t dims_left_out) {
    shape->rank = 0;
    for (uint32_t d = 0; d < type->rank; d++) {
        if (!(dims_left_out >> d & 1)) {
            shape->sizes[shape->rank++] = type->sizes[d];
        }
    }
}

static struct step finish(const struct program *program, struct step step,
                          const struct tensor_type *from, const struct shape *shape) {
    step.type = layout_contiguous(program, from, shape->sizes, shape->rank);
    return step;
}

struct step step_to_sizes(const struct program *program, enum step_kind kind,
                          const struct tensor_type *from, const sym *sizes, uint32_t rank) {
    return (struct step){.kind = kind, .type = layout_contiguous(program, from, sizes, rank)};
}

struct step step_permute(const struct program *program, const struct tensor_type *from,
                         const uint8_t *order) {
    struct shape shape;
    for (shape.rank = 0; shape.rank < from->rank; shape.rank++) {
        shape.sizes[shape.rank] = from->sizes[order[shape.rank]];
    }
    struct step step = {.kind = STEP_PERMUTE,
                        .order = COPY_ARRAY(program->context, uint8_t, order, from->rank)};
    return finish(program, step, from, &shape);
}

/* A bound of a slice as Python reads it: from the end if negative, and clamped. */
static sym slice_bound(struct sym_table *syms, sym bound, sym size) {
    if (bound == OPEN_END) {
        return size;
    }
    if (sym_proves_at_most(syms, 0, bound)) {
        return sym_min(syms, bound, size);
    }
    if (sym_proves_less(syms, bound, 0)) {
        return sym_max(syms, sym_add(syms, bound, size), 0);
    }
    sym wraps = sym_max(syms, sym_min(syms, bound, 0), -1); /* -1 if it is negative, else 0 */
    return sym_min(syms, sym_max(syms, sym_sub(syms, bound, sym_mul(syms, wraps, size)), 0), size);
}

/* No symbolic size comes near such a number, and arithmetic on the two would overflow. */
static bool is_far_beyond(sym number, sym size) {
    return number >= -SYM_LEAST_CONSTANT && (!sym_is_constant(size) || number >= size);
}

struct step step_slice(const struct program *program, const struct tensor_type *from, uint32_t dim,
                       sym start, sym end, sym stride) {
    struct sym_table *syms = program->syms;
    sym size = from->sizes[dim];
    if (is_far_beyond(end, size) || sym_proves_at_most(syms, size, end)) {
        end = OPEN_END;
    }
    sym first = slice_bound(syms, start, size);
    sym span = sym_max(syms, sym_sub(syms, slice_bound(syms, end, size), first), 0);
    sym length = is_far_beyond(stride, size)
                     ? sym_min(syms, span, 1)
                     : sym_add(syms, sym_floor_div(syms, sym_sub(syms, span, 1), stride), 1);
    /* Where all is known, equal slices get equal arguments. */
    if (sym_is_constant(first) && sym_is_constant(length) && sym_is_constant(stride)) {
        stride = length > 1 ? stride : 1;
        start = first;
        end = length ? first + (length - 1) * stride + 1 : first;
    }
    struct shape shape;
    shape_of(&shape, from, 0);
    shape.sizes[dim] = length;
    struct step step = {
        .kind = STEP_SLICE, .dim = (uint8_t)dim, .start = start, .end = end, .stride = stride};
    return finish(program, step, from, &shape);
}

struct step step_select(const struct program *program, const struct tensor_type *from, uint32_t dim,
                        sym index) {
    if (sym_is_constant(index) && index < 0 && sym_is_constant(from->sizes[dim])) {
        index += from->sizes[dim];
    }
    struct shape shape;
    shape_of(&shape, from, UINT64_C(1) << dim);
    struct step step = {.kind = STEP_SELECT, .dim = (uint8_t)dim, .start = index, .stride = 1};
    return finish(program, step, from, &shape);
}

struct step step_diagonal(const struct program *program, const struct tensor_type *from,
                          int64_t offset, uint32_t dim, uint32_t other_dim) {
    struct sym_table *syms = program->syms;
    sym rows = sym_add(syms, from->sizes[dim], offset < 0 ? offset : 0);
    sym columns = sym_sub(syms, from->sizes[other_dim], offset > 0 ? offset : 0);
    struct shape shape;
    shape_of(&shape, from, UINT64_C(1) << dim | UINT64_C(1) << other_dim);
    shape.sizes[shape.rank++] = sym_max(syms, sym_min(syms, rows, columns), 0);
    struct step step = {.kind = STEP_DIAGONAL,
                        .dim = (uint8_t)dim,
                        .other_dim = (uint8_t)other_dim,
                        .start = offset};
    return finish(program, step, from, &shape);
}

struct step step_unfold(const struct program *program, const struct tensor_type *from, uint32_t dim,
                        sym size, sym stride) {
    struct sym_table *syms = program->syms;
    struct shape shape;
    shape_of(&shape, from, 0);
    sym room = sym_sub(syms, from->sizes[dim], size);
    shape.sizes[dim] = sym_add(syms, sym_floor_div(syms, room, stride), 1);
    shape.sizes[shape.rank++] = size;
    struct step step = {.kind = STEP_UNFOLD, .dim = (uint8_t)dim, .stride = stride};
    return finish(program, step, from, &shape);
}

struct step step_strided(const struct program *program, const struct tensor_type *from,
                         const sym *sizes, const sym *strides, uint32_t rank, sym offset) {
    struct step step = step_to_sizes(program, STEP_STRIDED, from, sizes, rank);
    step.strides = COPY_ARRAY(program->context, sym, strides, rank);
    step.start = offset;
    return step;
}

struct step step_bitcast(const struct program *program, const struct tensor_type *from,
                         enum dtype dtype) {
    struct shape shape;
    shape_of(&shape, from, 0);
    if (shape.rank && dtype_width(dtype) != dtype_width(from->dtype)) {
        sym *last = &shape.sizes[shape.rank - 1];
        sym bytes = sym_mul(program->syms, *last, dtype_width(from->dtype));
        *last = sym_floor_div(program->syms, bytes, dtype_width(dtype));
    }
    struct tensor_type like = *from;
    like.dtype = dtype;
    like.requires_grad = false;
    return finish(program, (struct step){.kind = STEP_BITCAST}, &like, &shape);
}

struct step step_plain(const struct program *program, enum step_kind kind,
                       const struct tensor_type *from) {
    struct shape shape;
    shape_of(&shape, from, 0);
    struct tensor_type like = *from;
    like.requires_grad &= kind != STEP_DETACH;
    if (kind == STEP_AS_REAL) {
        shape.sizes[shape.rank++] = 2;
        like.dtype = dtype_to_real(from->dtype);
    } else if (kind == STEP_AS_COMPLEX) {
        shape.rank--;
        like.dtype = dtype_to_complex(from->dtype);
    }
    return finish(program, (struct step){.kind = kind}, &like, &shape);
}

void step_mark_piece(struct sym_table *syms, struct step *slice, const struct node *split,
                     uint32_t piece) {
    int64_t example;
    if (!sym_hint(syms, slice->start, &example) || !sym_hint(syms, slice->end, &example)) {
        slice->split = split;
        slice->piece = piece;
    }
}

bool step_equal(const struct step *a, const struct step *b) {
    if (a->kind != b->kind || a->dim != b->dim || a->other_dim != b->other_dim ||
        a->start != b->start || a->end != b->end || a->stride != b->stride ||
        !tensor_type_interchangeable(a->type, b->type)) {
        return false;
    }
    uint32_t rank = a->type->rank;
    if (a->kind == STEP_PERMUTE) {
        return memcmp(a->order, b->order, rank) == 0;
    }
    return a->kind != STEP_STRIDED || memcmp(a->strides, b->strides, rank * sizeof(sym)) == 0;
}

const struct step *step_renamed(const struct program *program, const struct step *step,
                                struct symbol_renames *renames) {
    struct step renamed = *step;
    renamed.start = symbol_renames_in_sym(renames, step->start);
    renamed.end = symbol_renames_in_sym(renames, step->end);
    renamed.stride = symbol_renames_in_sym(renames, step->stride);
    renamed.type = symbol_renames_in_type(renames, step->type);
    if (step->kind == STEP_STRIDED) {
        sym *strides = NEW_ARRAY(program->context, sym, step->type->rank);
        for (uint32_t d = 0; d < step->type->rank; d++) {
            strides[d] = symbol_renames_in_sym(renames, step->strides[d]);
        }
        renamed.strides = strides;
    }
    return step_equal(step, &renamed) && step->type == renamed.type
               ? step
               : COPY_ARRAY(program->context, struct step, &renamed, 1);
}

sym step_length(const struct step *step) {
    return step->kind == STEP_SELECT ? 1 : step->type->sizes[step->dim];
}

sym step_first(const struct program *program, const struct step *step,
               const struct tensor_type *from) {
    struct sym_table *syms = program->syms;
    sym size = from->sizes[step->dim];
    if (sym_proves_at_most(syms, 0, step->start)) {
        return step->start;
    }
    if (step->kind == STEP_SELECT) {
        sym wraps =
            sym_proves_less(syms, step->start, 0) ? -1 : sym_floor_div(syms, step->start, size);
        return sym_sub(syms, step->start, sym_mul(syms, wraps, size));
    }
    return step->end == OPEN_END && step->stride == 1 ? sym_sub(syms, size, step_length(step))
                                                      : slice_bound(syms, step->start, size);
}

void order_invert(const uint8_t *order, uint32_t rank, uint8_t inverse[MAX_RANK]) {
    for (uint32_t d = 0; d < rank; d++) {
        inverse[order[d]] = (uint8_t)d;
    }
}
