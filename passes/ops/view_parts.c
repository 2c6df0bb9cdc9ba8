/* Views of a part of their operand: slices, splits, diagonals, windows and `as_strided`. */
#include "passes/ops/view.h"

static uint32_t existing_dim(const struct view_call *call, int64_t dim) {
    view_require(call, call->type->rank > 0, "its operand has no dimension");
    return view_dim(call, dim, call->type->rank);
}

static void slice_view(struct view_call *call, value_id self, int64_t dim, sym start, sym end,
                       sym stride) {
    (void)self;
    view_slice(call, existing_dim(call, dim), start == SYM_NONE ? 0 : start,
               end == SYM_NONE ? OPEN_END : end, stride);
}
KERNEL(view_call, slice_view, TENSOR, INT, OPTIONAL_SYM, OPTIONAL_SYM, SYM);

static void select_view(struct view_call *call, value_id self, int64_t dim, sym index) {
    (void)self;
    uint32_t at = existing_dim(call, dim);
    int64_t size;
    int64_t example;
    bool has_examples = sym_hint(call->program->syms, call->type->sizes[at], &size) &&
                        sym_hint(call->program->syms, index, &example);
    view_require(call, !has_examples || (example >= -size && example < size),
                 "its index is out of range");
    view_add(call, step_select(call->program, call->type, at, index));
}
KERNEL(view_call, select_view, TENSOR, INT, SYM);

static void narrow_view(struct view_call *call, value_id self, int64_t dim, sym start, sym length) {
    (void)self;
    uint32_t at = existing_dim(call, dim);
    /* Its start counts from the end as the index of a select does. */
    struct step first = {.kind = STEP_SELECT, .dim = (uint8_t)at, .start = start};
    start = step_first(call->program, &first, call->type);
    view_slice(call, at, start, sym_add(call->program->syms, start, length), 1);
}
KERNEL(view_call, narrow_view, TENSOR, INT, SYM, SYM);

/* ---- Splits ---- */

static void unbind_view(struct view_call *call, value_id self, int64_t dim) {
    select_view(call, self, dim, call->index);
}
KERNEL(view_call, unbind_view, TENSOR, INT);

static void next_piece(struct view_call *call, uint32_t dim, sym length) {
    sym start = call->position;
    call->position = sym_add(call->program->syms, start, length);
    view_slice(call, dim, start, call->position, 1);
}

/* However the lengths were chosen, the pieces follow each other, and their recorded types tell
 * them. */
static void split_view(struct view_call *call, value_id self, const struct argument *lengths,
                       int64_t dim) {
    (void)self;
    (void)lengths;
    uint32_t at = existing_dim(call, dim);
    view_require(call, call->recorded->rank == call->type->rank, "a piece has another rank");
    next_piece(call, at, call->recorded->sizes[at]);
    if (call->step_count) {
        step_mark_piece(call->program->syms, &call->steps[0], call->node, call->index);
    }
}
KERNEL(view_call, split_view, TENSOR, ANY, INT);

/* Pieces between indexes may overlap or be empty, as Python's slices may. */
static void split_at_view(struct view_call *call, value_id self, const struct argument *indexes,
                          int64_t dim) {
    if (indexes->kind != ARGUMENT_LIST) {
        split_view(call, self, indexes, dim);
        return;
    }
    sym start = call->position;
    call->position = OPEN_END;
    if (call->index < indexes->count) {
        const struct argument *end = &indexes->items[call->index];
        call->position = argument_is_value(end) ? program_value(call->program, end->value)->scalar
                                                : sym_clamped(end->integer);
    }
    view_slice(call, existing_dim(call, dim), start, call->position, 1);
}
KERNEL(view_call, split_at_view, TENSOR, ANY, INT);

static void vsplit_view(struct view_call *call, value_id self, const struct argument *where) {
    split_at_view(call, self, where, 0);
}
KERNEL(view_call, vsplit_view, TENSOR, ANY);

static void hsplit_view(struct view_call *call, value_id self, const struct argument *where) {
    split_at_view(call, self, where, call->type->rank > 1);
}
KERNEL(view_call, hsplit_view, TENSOR, ANY);

static void dsplit_view(struct view_call *call, value_id self, const struct argument *where) {
    split_at_view(call, self, where, 2);
}
KERNEL(view_call, dsplit_view, TENSOR, ANY);

static void unflatten_pieces_view(struct view_call *call, value_id flat) {
    (void)flat;
    next_piece(call, existing_dim(call, 0), tensor_type_count(call->program->syms, call->recorded));
    view_reshape(call, call->recorded->sizes, call->recorded->rank);
}
KERNEL(view_call, unflatten_pieces_view, TENSOR);

/* ---- Diagonals, windows and strides ---- */

static void diagonal_view(struct view_call *call, value_id self, int64_t offset, int64_t one,
                          int64_t other) {
    (void)self;
    uint32_t a = existing_dim(call, one);
    uint32_t b = existing_dim(call, other);
    view_require(call, a != b, "its two dimensions are the same");
    view_add(call, step_diagonal(call->program, call->type, offset, a, b));
}
KERNEL(view_call, diagonal_view, TENSOR, INT, INT, INT);

static void unfold_view(struct view_call *call, value_id self, int64_t dim, sym size, sym stride) {
    (void)self;
    struct sym_table *syms = call->program->syms;
    uint32_t at = view_dim(call, dim, call->type->rank);
    sym available = call->type->rank ? call->type->sizes[at] : 1;
    view_require(call,
                 !exceeds_as_traced(syms, 0, size) && !exceeds_as_traced(syms, size, available) &&
                     !exceeds_as_traced(syms, 1, stride),
                 "its window does not fit");
    if (call->type->rank == 0) {
        view_reshape(call, (sym[]){1}, 1);
        view_slice(call, 0, 0, size, 1);
    } else {
        view_add(call, step_unfold(call->program, call->type, at, size, stride));
    }
}
KERNEL(view_call, unfold_view, TENSOR, INT, SYM, SYM);

static void strided_view(struct view_call *call, value_id self, struct sym_list sizes,
                         struct sym_list strides, sym offset) {
    (void)self;
    struct sym_table *syms = call->program->syms;
    view_require(call, sizes.count == strides.count, "it needs a stride for each size");
    for (uint32_t d = 0; d < sizes.count; d++) {
        view_require(call,
                     !sym_proves_less(syms, sizes.items[d], 0) &&
                         !sym_proves_less(syms, strides.items[d], 0),
                     "a size or a stride is negative");
    }
    sym relative = offset == SYM_NONE ? 0 : sym_sub(syms, offset, call->layout->offset);
    view_add(call, step_strided(call->program, call->type, sizes.items, strides.items, sizes.count,
                                relative));
}
KERNEL(view_call, strided_view, TENSOR, SYMS, SYMS, OPTIONAL_SYM);

/* It takes whatever strides it is given. Mostly they are those of a reshape, which unlike a strided
 * step can cross the gaps of an input. */
static void reshape_alias_view(struct view_call *call, value_id self, struct sym_list sizes,
                               struct sym_list strides) {
    const struct program *program = call->program;
    strided_view(call, self, sizes, strides, SYM_NONE);
    struct step reshape = {.kind = STEP_RESHAPE, .type = call->type};
    const struct tensor_type *reshaped;
    bool reshapes = tensor_type_count(program->syms, call->type) ==
                        tensor_type_count(program->syms, call->layout) &&
                    step_layout(program, &reshape, call->layout, &reshaped) == ANSWER_YES;
    for (uint32_t d = 0; reshapes && d < sizes.count; d++) {
        reshapes = sizes.items[d] == 1 || reshaped->strides[d] == strides.items[d];
    }
    if (reshapes) {
        call->steps[0] = reshape;
    }
}
KERNEL(view_call, reshape_alias_view, TENSOR, SYMS, SYMS);

const struct kernel_entry view_part_kernels[] = {
    {&slice_view_kernel, "slice.Tensor"},
    {&select_view_kernel, "select.int"},
    {&narrow_view_kernel, "narrow"},
    {&unbind_view_kernel, "unbind.int"},
    {&split_view_kernel, "split.Tensor split.sizes split_with_sizes chunk tensor_split.sections "
                         "unsafe_split.Tensor unsafe_split_with_sizes unsafe_chunk"},
    {&split_at_view_kernel, "tensor_split.indices tensor_split.tensor_indices_or_sections"},
    {&vsplit_view_kernel, "vsplit.int vsplit.array"},
    {&hsplit_view_kernel, "hsplit.int hsplit.array"},
    {&dsplit_view_kernel, "dsplit.int dsplit.array"},
    {&unflatten_pieces_view_kernel, "unflatten_dense_tensors"},
    {&diagonal_view_kernel, "diagonal linalg_diagonal"},
    {&unfold_view_kernel, "unfold"},
    {&strided_view_kernel, "as_strided"},
    {&reshape_alias_view_kernel, "_reshape_alias"},
    {0},
};
