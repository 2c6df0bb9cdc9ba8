/* Sliding windows, diagonals and strided writes, by computed indices. */
#include "passes/decompose/decomposition.h"
#include "passes/ops/infer.h"

static value_id progression(struct builder *b, sym start, sym count, sym step) {
    value_id steps = emit_scale(b, emit_arange(b, count, DTYPE_INT64), step);
    return start ? emit_add(b, steps, start) : steps;
}

/* Splits `dim` into the windows and the positions within one. */
static value_id windows(struct builder *b, value_id x, sym dim, sym size, sym step, sym dilation) {
    sym count =
        size_of_windows(b->program->syms, size_of(b, x, dim), size, step, 0, dilation, false);
    if (step == size && dilation == 1) {
        return emit_unflatten(b, emit_narrow(b, x, dim, 0, size_mul(b, count, size)), dim,
                              SYMS(count, size));
    }
    value_id positions = emit_add(b, emit_unsqueeze(b, progression(b, 0, count, step), 1),
                                  progression(b, 0, size, dilation));
    return emit_unflatten(b, emit(b, "index_select", x, dim, emit_flatten(b, positions)), dim,
                          SYMS(count, size));
}

static value_id unfold(struct builder *b, value_id x, int64_t dim, sym size, sym step) {
    if (rank_of(b, x) == 0) {
        return emit_narrow(b, emit_flatten(b, x), 0, 0, size);
    }
    return emit_move_dim(b, windows(b, x, dim, size, step, 1), dim_of(b, x, dim) + 1, -1);
}
DECOMPOSITION(unfold, TENSOR, INT, SYM, SYM);

static value_id im2col(struct builder *b, value_id x, struct sym_list kernel,
                       struct sym_list dilation, struct sym_list padding, struct sym_list stride) {
    sym above = syms_at(b, padding, 0);
    sym beside = syms_at(b, padding, 1);
    value_id patches =
        above || beside ? emit(b, "constant_pad_nd", x, SYMS(beside, beside, above, above)) : x;
    for (int64_t i = 0; i < 2; i++) {
        patches = windows(b, patches, i - 2, syms_at(b, kernel, i), syms_at(b, stride, i),
                          syms_at(b, dilation, i));
    }
    /* [..., channel, row, row in patch, column, column in patch] */
    patches = emit_reorder(b, patches,
                           syms_join(b, syms_range(b, 0, rank_of(b, x) - 2), SYMS(-3, -1, -4, -2)));
    struct sym_list sizes = sizes_of(b, patches);
    return emit_view(b, patches,
                     syms_join(b, syms_slice(sizes, 0, -5),
                               SYMS(syms_product(b, syms_slice(sizes, -5, -2)),
                                    syms_product(b, syms_slice(sizes, -2, TO_END)))));
}
DECOMPOSITION(im2col, TENSOR, SYMS, SYMS, SYMS, SYMS);

/* ---- Diagonals ---- */

static value_id diagonal_scatter(struct builder *b, value_id x, value_id diagonal, int64_t offset,
                                 int64_t dim, int64_t other_dim) {
    int64_t rows = dim_of(b, x, dim);
    int64_t columns = dim_of(b, x, other_dim);
    sym length = size_of(b, diagonal, -1);
    if (length == 0) {
        return x;
    }
    value_id *indices = tensors_new(b, rank_of(b, x) + 1);
    indices[rows] = progression(b, offset < 0 ? -offset : 0, length, 1);
    indices[columns] = progression(b, offset > 0 ? offset : 0, length, 1);
    int64_t first = rows < columns ? rows : columns;
    int64_t last = rows + columns - first;
    /* Indexing puts its dimension in place of adjacent ones, and otherwise in front. */
    value_id values =
        emit_move_dim(b, emit_cast(b, diagonal, dtype_of(b, x)), -1, last == first + 1 ? first : 0);
    return emit(b, "index_put", x, ((struct tensor_list){indices, (uint32_t)last + 1}), values);
}
DECOMPOSITION(diagonal_scatter, TENSOR, TENSOR, INT, INT, INT);

static value_id diag_embed(struct builder *b, value_id x, int64_t offset, int64_t dim,
                           int64_t other_dim) {
    int64_t rank = rank_of(b, x) + 1;
    sym side = size_add(b, size_of(b, x, -1), offset < 0 ? -offset : offset);
    struct sym_list batch = syms_slice(sizes_of(b, x), 0, -1);
    sym *sizes = syms_new(b, rank);
    for (int64_t d = 0, next = 0; d < rank; d++) {
        bool is_side = d == dim_within(b, dim, rank) || d == dim_within(b, other_dim, rank);
        sizes[d] = is_side ? side : syms_at(b, batch, next++);
    }
    value_id zeros = emit_filled(b, ((struct sym_list){sizes, (uint32_t)rank}), 0, dtype_of(b, x));
    return diagonal_scatter(b, zeros, x, offset, dim, other_dim);
}
DECOMPOSITION(diag_embed, TENSOR, INT, INT, INT);

static value_id diagflat(struct builder *b, value_id x, int64_t offset) {
    return diag_embed(b, emit_flatten(b, x), offset, 0, 1);
}
DECOMPOSITION(diagflat, TENSOR, INT);

static value_id diag(struct builder *b, value_id x, int64_t offset) {
    return rank_of(b, x) == 1 ? diagflat(b, x, offset) : emit(b, "diagonal", x, offset);
}
DECOMPOSITION(diag, TENSOR, INT);

/* `functionalize` has made the strides those of a contiguous operand. */
static value_id as_strided_scatter(struct builder *b, value_id x, value_id part,
                                   struct sym_list sizes, struct sym_list strides, sym offset) {
    value_id positions = emit_filled(b, SYMS(1), offset == SYM_NONE ? 0 : offset, DTYPE_INT64);
    for (uint32_t d = 0; d < sizes.count; d++) {
        value_id steps = progression(b, 0, sizes.items[d], syms_at(b, strides, d));
        positions = emit_add(b, positions, emit_along(b, steps, d, sizes.count));
    }
    value_id written = emit(b, "index_put", emit_flatten(b, x), TENSORS(emit_flatten(b, positions)),
                            emit_flatten(b, emit_cast(b, part, dtype_of(b, x))));
    return emit_view(b, written, sizes_of(b, x));
}
DECOMPOSITION(as_strided_scatter, TENSOR, TENSOR, SYMS, SYMS, OPTIONAL_SYM);

const struct kernel_entry window_decompositions[] = {
    {&unfold_kernel, "unfold"},
    {&im2col_kernel, "im2col"},
    {&diagonal_scatter_kernel, "diagonal_scatter"},
    {&diag_embed_kernel, "diag_embed"},
    {&diagflat_kernel, "diagflat"},
    {&diag_kernel, "diag"},
    {&as_strided_scatter_kernel, "as_strided_scatter"},
    {0},
};
