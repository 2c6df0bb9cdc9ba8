/* New tensors. One that is made like another takes only its sizes, so the other may die. */
#include "passes/decompose/decomposition.h"

static enum dtype or_default(enum dtype dtype) {
    return dtype ? dtype : DTYPE_FLOAT32;
}

static enum dtype or_like(struct builder *b, enum dtype dtype, value_id x) {
    return dtype ? dtype : dtype_of(b, x);
}

static value_id zeros(struct builder *b, struct sym_list sizes, enum dtype dtype) {
    return emit_filled(b, sizes, 0, or_default(dtype));
}
DECOMPOSITION(zeros, SYMS, DTYPE);

static value_id ones(struct builder *b, struct sym_list sizes, enum dtype dtype) {
    return emit_filled(b, sizes, 1, or_default(dtype));
}
DECOMPOSITION(ones, SYMS, DTYPE);

static value_id empty(struct builder *b, struct sym_list sizes, enum dtype dtype) {
    return emit(b, "empty.memory_format", sizes, or_default(dtype), ARGUMENT_DEFAULT,
                builder_device(b));
}
DECOMPOSITION(empty, SYMS, SKIP, DTYPE);

static value_id new_zeros(struct builder *b, value_id x, struct sym_list sizes, enum dtype dtype) {
    return zeros(b, sizes, or_like(b, dtype, x));
}
DECOMPOSITION(new_zeros, TENSOR, SYMS, DTYPE);

static value_id new_ones(struct builder *b, value_id x, struct sym_list sizes, enum dtype dtype) {
    return ones(b, sizes, or_like(b, dtype, x));
}
DECOMPOSITION(new_ones, TENSOR, SYMS, DTYPE);

static value_id new_empty(struct builder *b, value_id x, struct sym_list sizes, enum dtype dtype) {
    return empty(b, sizes, or_like(b, dtype, x));
}
DECOMPOSITION(new_empty, TENSOR, SYMS, DTYPE);

static value_id new_empty_strided(struct builder *b, value_id x, struct sym_list sizes,
                                  enum dtype dtype) {
    return new_empty(b, x, sizes, dtype);
}
DECOMPOSITION(new_empty_strided, TENSOR, SYMS, SKIP, DTYPE);

static value_id new_full(struct builder *b, value_id x, struct sym_list sizes,
                         const struct argument *value, enum dtype dtype) {
    return emit_filled(b, sizes, value, or_like(b, dtype, x));
}
DECOMPOSITION(new_full, TENSOR, SYMS, ANY, DTYPE);

static value_id zeros_like(struct builder *b, value_id x, enum dtype dtype) {
    return new_zeros(b, x, sizes_of(b, x), dtype);
}
DECOMPOSITION(zeros_like, TENSOR, DTYPE);

static value_id ones_like(struct builder *b, value_id x, enum dtype dtype) {
    return new_ones(b, x, sizes_of(b, x), dtype);
}
DECOMPOSITION(ones_like, TENSOR, DTYPE);

static value_id empty_like(struct builder *b, value_id x, enum dtype dtype) {
    return new_empty(b, x, sizes_of(b, x), dtype);
}
DECOMPOSITION(empty_like, TENSOR, DTYPE);

static value_id fill(struct builder *b, value_id x, value_id value) {
    return emit_broadcast(b, emit_cast(b, value, dtype_of(b, x)), sizes_of(b, x));
}
DECOMPOSITION(fill, TENSOR, TENSOR);

/* ---- Sequences ---- */

static value_id arange_from(struct builder *b, const struct argument *start,
                            const struct argument *end, enum dtype dtype) {
    enum dtype implied =
        dtype_of_sum(dtype_promote(argument_dtype(b, start), argument_dtype(b, end)));
    return emit(b, "arange.start_step", start, end, 1, dtype ? dtype : implied, ARGUMENT_DEFAULT,
                builder_device(b));
}
DECOMPOSITION(arange_from, ANY, ANY, DTYPE);

static value_id arange(struct builder *b, const struct argument *end, enum dtype dtype) {
    return arange_from(b, (struct argument[]){argument_int(0)}, end, dtype);
}
DECOMPOSITION(arange, ANY, DTYPE);

/* The first half counts from the start and the second from the end, so both are exact. For a result
 * of integers, the bounds are made integers first. */
static value_id spaced(struct builder *b, const struct argument *start, const struct argument *end,
                       int64_t steps, enum dtype dtype) {
    enum dtype wide = dtype_is_inexact(dtype) ? dtype_to_opmath(dtype) : DTYPE_FLOAT64;
    value_id first = emit_cast(b, emit_as_tensor(b, start, dtype), wide);
    if (steps <= 1) {
        return emit_broadcast(b, first, SYMS(steps));
    }
    value_id last = emit_cast(b, emit_as_tensor(b, end, dtype), wide);
    value_id step = emit_div(b, emit_sub(b, last, first), steps - 1);
    value_id index = emit_arange(b, steps, dtype_to_real(wide));
    return emit_where(b, emit_lt(b, index, steps / 2), emit_add(b, first, emit_mul(b, index, step)),
                      emit_sub(b, last, emit_mul(b, emit_sub(b, steps - 1, index), step)));
}

static enum dtype spaced_dtype(struct builder *b, const struct argument *start,
                               const struct argument *end, enum dtype dtype) {
    bool is_complex = dtype_category(dtype_promote(argument_dtype(b, start),
                                                   argument_dtype(b, end))) == CATEGORY_COMPLEX;
    return dtype ? dtype : is_complex ? DTYPE_COMPLEX64 : DTYPE_FLOAT32;
}

static value_id linspace(struct builder *b, const struct argument *start,
                         const struct argument *end, int64_t steps, enum dtype dtype) {
    dtype = spaced_dtype(b, start, end, dtype);
    return emit_cast(b, spaced(b, start, end, steps, dtype), dtype);
}
DECOMPOSITION(linspace, ANY, ANY, INT, DTYPE);

static value_id logspace(struct builder *b, const struct argument *start,
                         const struct argument *end, int64_t steps, double base, enum dtype dtype) {
    dtype = spaced_dtype(b, start, end, dtype);
    return emit_cast(b, emit(b, "pow.Scalar", base, spaced(b, start, end, steps, dtype)), dtype);
}
DECOMPOSITION(logspace, ANY, ANY, INT, FLOAT, DTYPE);

/* ---- Triangles ---- */

/* Which diagonal each element of a matrix is on. */
static value_id diagonal_numbers(struct builder *b, sym rows, sym columns) {
    return emit_sub(b, emit_arange(b, columns, DTYPE_INT64),
                    emit_unsqueeze(b, emit_arange(b, rows, DTYPE_INT64), 1));
}

static value_id eye(struct builder *b, sym rows, sym columns, enum dtype dtype) {
    return emit_cast(b, emit_eq(b, diagonal_numbers(b, rows, columns), 0), or_default(dtype));
}
DECOMPOSITION(eye, SYM, SYM, DTYPE);

static value_id square_eye(struct builder *b, sym size, enum dtype dtype) {
    return eye(b, size, size, dtype);
}
DECOMPOSITION(square_eye, SYM, DTYPE);

static value_id keep_where(struct builder *b, value_id mask, value_id x) {
    return dtype_of(b, x) == DTYPE_BOOL ? emit_and(b, mask, x) : emit_where(b, mask, x, 0);
}

static value_id tril(struct builder *b, value_id x, sym diagonal) {
    return keep_where(
        b, emit_le(b, diagonal_numbers(b, size_of(b, x, -2), size_of(b, x, -1)), diagonal), x);
}
DECOMPOSITION(tril, TENSOR, SYM);

static value_id triu(struct builder *b, value_id x, sym diagonal) {
    return keep_where(
        b, emit_ge(b, diagonal_numbers(b, size_of(b, x, -2), size_of(b, x, -1)), diagonal), x);
}
DECOMPOSITION(triu, TENSOR, SYM);

/* How many elements are on or below a diagonal: the sum of clamp(row + offset + 1, 0, columns). */
static sym count_below(struct builder *b, sym rows, sym columns, sym offset) {
    sym total = 0;
    sym ends[] = {size_add(b, rows, offset), offset};
    for (int i = 0; i < 2; i++) {
        sym whole = sym_max(b->program->syms, ends[i], 0);
        sym rising = sym_min(b->program->syms, whole, columns);
        sym sum = size_add(b, size_div(b, size_mul(b, rising, size_add(b, rising, 1)), 2),
                           size_mul(b, size_sub(b, whole, rising), columns));
        total = i ? size_sub(b, total, sum) : sum;
    }
    return total;
}

static value_id indices_of(struct builder *b, value_id mask, sym count, enum dtype dtype) {
    return emit_cast(b, emit_transpose(b, emit(b, "nonzero_static", mask, count), 0, 1), dtype);
}

static value_id tril_indices(struct builder *b, sym rows, sym columns, sym offset,
                             enum dtype dtype) {
    return indices_of(b, emit_le(b, diagonal_numbers(b, rows, columns), offset),
                      count_below(b, rows, columns, offset), dtype);
}
DECOMPOSITION(tril_indices, SYM, SYM, SYM, DTYPE);

static value_id triu_indices(struct builder *b, sym rows, sym columns, sym offset,
                             enum dtype dtype) {
    sym count = count_below(b, columns, rows, size_sub(b, 0, offset));
    return indices_of(b, emit_ge(b, diagonal_numbers(b, rows, columns), offset), count, dtype);
}
DECOMPOSITION(triu_indices, SYM, SYM, SYM, DTYPE);

const struct kernel_entry factory_decompositions[] = {
    {&zeros_kernel, "zeros"},
    {&ones_kernel, "ones"},
    {&empty_kernel, "empty_permuted"},
    {&new_zeros_kernel, "new_zeros"},
    {&new_ones_kernel, "new_ones"},
    {&new_empty_kernel, "new_empty"},
    {&new_empty_strided_kernel, "new_empty_strided"},
    {&new_full_kernel, "new_full"},
    {&zeros_like_kernel, "zeros_like"},
    {&ones_like_kernel, "ones_like"},
    {&empty_like_kernel, "empty_like"},
    {RENAMED("zeros_like"), "zero"},
    {&fill_kernel, "fill.Tensor"},
    {&arange_kernel, "arange"},
    {&arange_from_kernel, "arange.start"},
    {&linspace_kernel,
     "linspace linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor"},
    {&logspace_kernel,
     "logspace logspace.Tensor_Tensor logspace.Tensor_Scalar logspace.Scalar_Tensor"},
    {&eye_kernel, "eye.m"},
    {&square_eye_kernel, "eye"},
    {&tril_kernel, "tril"},
    {&triu_kernel, "triu"},
    {&tril_indices_kernel, "tril_indices"},
    {&triu_indices_kernel, "triu_indices"},
    {0},
};
