/* Reading and writing by index, in terms of index, index_put, gather and the scatters. */
#include "passes/decompose/decomposition.h"

static value_id with_a_dimension(struct builder *b, value_id x) {
    return rank_of(b, x) ? x : emit_flatten(b, x);
}

/* `x[:, ..., index] = values`, or `+=`. */
static value_id put_along(struct builder *b, value_id x, int64_t dim, value_id index,
                          value_id values, bool accumulate) {
    uint32_t at = (uint32_t)dim_of(b, x, dim);
    value_id *indices = tensors_new(b, at + 1);
    indices[at] = with_a_dimension(b, index);
    value_id result = emit(b, "index_put", with_a_dimension(b, x),
                           ((struct tensor_list){indices, at + 1}), values, accumulate);
    return emit_view(b, result, sizes_of(b, x));
}

static value_id index_copy(struct builder *b, value_id x, int64_t dim, value_id index,
                           value_id source) {
    return put_along(b, x, dim, index, source, false);
}
DECOMPOSITION(index_copy, TENSOR, INT, TENSOR, TENSOR);

static value_id index_add(struct builder *b, value_id x, int64_t dim, value_id index,
                          value_id source, const struct argument *alpha) {
    value_id terms = argument_is_number(alpha, 1)
                         ? source
                         : emit_mul(b, source, emit_as_tensor(b, alpha, dtype_of(b, x)));
    return put_along(b, x, dim, index, terms, true);
}
DECOMPOSITION(index_add, TENSOR, INT, TENSOR, TENSOR, ANY);

static value_id index_fill(struct builder *b, value_id x, int64_t dim, value_id index,
                           const struct argument *value) {
    return put_along(b, x, dim, index, emit_as_tensor(b, value, dtype_of(b, x)), false);
}
DECOMPOSITION(index_fill, TENSOR, INT, TENSOR, ANY);

static value_id index_reduce(struct builder *b, value_id x, int64_t dim, value_id index,
                             value_id source, const struct argument *reduction, bool include_self) {
    value_id values = with_a_dimension(b, source);
    value_id positions = emit_along(b, emit_cast(b, index, DTYPE_INT64), dim, rank_of(b, values));
    value_id result =
        emit(b, "scatter_reduce.two", with_a_dimension(b, x), dim,
             emit_broadcast(b, positions, sizes_of(b, values)), values, reduction, include_self);
    return emit_view(b, result, sizes_of(b, x));
}
DECOMPOSITION(index_reduce, TENSOR, INT, TENSOR, TENSOR, ANY, BOOL);

static value_id scatter_with_reduction(struct builder *b, value_id x, int64_t dim, value_id index,
                                       const struct argument *source, struct span reduction) {
    value_id values = source->kind == ARGUMENT_TENSOR
                          ? source->value
                          : emit_filled(b, sizes_of(b, index), source, dtype_of(b, x));
    return span_equal(reduction, SPAN("add"))
               ? emit(b, "scatter_add", x, dim, index, values)
               : emit(b, "scatter_reduce.two", x, dim, index, values, "prod");
}
DECOMPOSITION(scatter_with_reduction, TENSOR, INT, TENSOR, ANY, STRING);

static value_id take(struct builder *b, value_id x, value_id index) {
    return emit_view(
        b, emit(b, "index.Tensor", emit_flatten(b, x), TENSORS(with_a_dimension(b, index))),
        sizes_of(b, index));
}
DECOMPOSITION(take, TENSOR, TENSOR);

static value_id put(struct builder *b, value_id x, value_id index, value_id source,
                    bool accumulate) {
    value_id flat = put_along(b, emit_flatten(b, x), 0, emit_flatten(b, index),
                              emit_flatten(b, source), accumulate);
    return emit_view(b, flat, sizes_of(b, x));
}
DECOMPOSITION(put, TENSOR, TENSOR, TENSOR, BOOL);

/* Unlike in gather, the other dimensions broadcast, and an index may count from the end. */
static value_id take_along_dim(struct builder *b, value_id x, value_id index, sym dim) {
    if (dim == SYM_NONE) {
        return take(b, x, emit_flatten(b, index));
    }
    struct sym_list others = syms_broadcast(b, syms_replace(b, sizes_of(b, x), dim, SYMS(1)),
                                            syms_replace(b, sizes_of(b, index), dim, SYMS(1)));
    sym size = size_of(b, x, dim);
    value_id positions = emit_where(b, emit_lt(b, index, 0), emit_add(b, index, size), index);
    return emit(
        b, "gather", emit_broadcast(b, x, syms_replace(b, others, dim, SYMS(size))), dim,
        emit_broadcast(b, positions, syms_replace(b, others, dim, SYMS(size_of(b, index, dim)))));
}
DECOMPOSITION(take_along_dim, TENSOR, TENSOR, OPTIONAL_SYM);

/* Where the mask is false an index may be anything, so all are brought into range. */
static struct tensor_list clamped(struct builder *b, value_id x, struct tensor_list indices) {
    value_id *inside = tensors_new(b, indices.count);
    for (uint32_t d = 0; d < indices.count; d++) {
        sym size = size_of(b, x, d);
        decline_unless(b, size != 0, "Its operand is empty.");
        inside[d] = indices.items[d] ? emit(b, "clamp", indices.items[d], size_sub(b, 0, size),
                                            size_sub(b, size, 1))
                                     : NO_VALUE;
    }
    return (struct tensor_list){inside, indices.count};
}

static value_id masked_index(struct builder *b, value_id x, value_id mask,
                             struct tensor_list indices, const struct argument *fill) {
    return emit_where(b, mask, emit(b, "index.Tensor", x, clamped(b, x, indices)),
                      emit_as_tensor(b, fill, dtype_of(b, x)));
}
DECOMPOSITION(masked_index, TENSOR, TENSOR, TENSORS, ANY);

static value_id masked_accumulate(struct builder *b, value_id x, value_id mask,
                                  struct tensor_list indices, value_id values) {
    if (numel_of(b, x) == 0) {
        return x;
    }
    value_id terms = emit_where(b, mask, values, emit_as_tensor(b, 0, dtype_of(b, values)));
    return emit(b, "index_put", x, clamped(b, x, indices), terms, true);
}
DECOMPOSITION(masked_accumulate, TENSOR, TENSOR, TENSORS, TENSOR);

/* ---- Masks ---- */

static value_id masked_select(struct builder *b, value_id x, value_id mask) {
    struct sym_list sizes = syms_broadcast(b, sizes_of(b, x), sizes_of(b, mask));
    return emit(b, "index.Tensor", emit_flatten(b, emit_broadcast(b, x, sizes)),
                TENSORS(emit_flatten(b, emit_broadcast(b, mask, sizes))));
}
DECOMPOSITION(masked_select, TENSOR, TENSOR);

static struct tensor_list nonzero_by_dimension(struct builder *b, value_id x) {
    value_id coordinates = emit(b, "nonzero", with_a_dimension(b, x));
    uint32_t count = (uint32_t)size_of(b, coordinates, 1);
    value_id *columns = tensors_new(b, count);
    for (uint32_t d = 0; d < count; d++) {
        columns[d] = emit_at(b, coordinates, 1, d);
    }
    return (struct tensor_list){columns, count};
}
DECOMPOSITION_OF_MANY(nonzero_by_dimension, TENSOR);

/* The k-th element that is not zero is where the running count of those first exceeds k. */
static value_id nonzero_static(struct builder *b, value_id x, sym count, sym fill) {
    int64_t rank = rank_of(b, x);
    if (rank == 0 || count == 0 || numel_of(b, x) == 0) {
        return emit_filled(b, SYMS(count, rank), fill, DTYPE_INT64);
    }
    value_id running = emit(b, "cumsum", emit_ne(b, emit_flatten(b, x), 0), 0);
    value_id flat =
        emit_unsqueeze(b, emit_upper_bound(b, running, emit_arange(b, count, DTYPE_INT64)), 1);
    value_id *coordinates = tensors_new(b, rank);
    value_id rest = flat;
    for (int64_t d = rank - 1; d > 0; d--) {
        coordinates[d] = emit(b, "fmod.Scalar", rest, size_of(b, x, d));
        rest = emit_floor_div(b, rest, size_of(b, x, d));
    }
    coordinates[0] = rest;
    return emit_where(b, emit_lt(b, flat, numel_of(b, x)),
                      emit_cat(b, ((struct tensor_list){coordinates, (uint32_t)rank}), 1), fill);
}
DECOMPOSITION(nonzero_static, TENSOR, SYM, SYM);

static value_id one_hot(struct builder *b, value_id labels, sym classes) {
    classes = classes != -1 ? classes : emit_read_size(b, emit_add(b, emit(b, "amax", labels), 1));
    return emit_cast(
        b, emit_eq(b, emit_unsqueeze(b, labels, -1), emit_arange(b, classes, DTYPE_INT64)),
        DTYPE_INT64);
}
DECOMPOSITION(one_hot, TENSOR, SYM);

const struct kernel_entry indexing_decompositions[] = {
    {RENAMED("index.Tensor"), "_unsafe_index.Tensor"},
    {RENAMED("index_put"), "_unsafe_index_put _index_put_impl"},
    {&index_copy_kernel, "index_copy"},
    {&index_add_kernel, "index_add"},
    {&index_fill_kernel, "index_fill.int_Scalar index_fill.int_Tensor"},
    {&index_reduce_kernel, "index_reduce"},
    {&scatter_with_reduction_kernel, "scatter.reduce scatter.value_reduce"},
    {&take_kernel, "take"},
    {&put_kernel, "put"},
    {&take_along_dim_kernel, "take_along_dim"},
    {&masked_index_kernel, "_unsafe_masked_index"},
    {&masked_accumulate_kernel, "_unsafe_masked_index_put_accumulate"},
    {&masked_select_kernel, "masked_select"},
    {RENAMED("nonzero"), "argwhere"},
    {&nonzero_by_dimension_kernel, "where nonzero_numpy"},
    {&nonzero_static_kernel, "nonzero_static"},
    {&one_hot_kernel, "one_hot"},
    {0},
};
