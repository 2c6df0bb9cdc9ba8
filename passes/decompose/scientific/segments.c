/* Operators that send elements to groups: bags of embeddings, chunks, and unpooling. */
#include "passes/decompose/decomposition.h"

/* ---- Bags of embeddings ---- */

enum {
    BAG_SUM,
    BAG_MEAN,
    BAG_MAX,
};

/* The bag of each of `count` positions: one less than the number of offsets up to it. */
static value_id bag_numbers(struct builder *b, value_id offsets, sym count) {
    value_id starts = emit(
        b, "scatter_add", emit_filled(b, SYMS(size_add(b, count, 1)), 0, DTYPE_INT64), 0,
        emit_cast(b, offsets, DTYPE_INT64), emit_filled(b, sizes_of(b, offsets), 1, DTYPE_INT64));
    return emit_sub(b, emit(b, "cumsum", emit_narrow(b, starts, 0, 0, count), 0), 1);
}

/* An empty bag gives zeros. */
static value_id reduce_bags(struct builder *b, value_id rows, value_id bags, sym bag_count,
                            int64_t mode) {
    value_id zeros = emit_filled(b, SYMS(bag_count, size_of(b, rows, 1)), 0, dtype_of(b, rows));
    value_id targets = emit_broadcast(b, emit_unsqueeze(b, bags, 1), sizes_of(b, rows));
    if (mode == BAG_MAX) {
        return emit(b, "scatter_reduce.two", zeros, 0, targets, rows, "amax", false);
    }
    value_id sums = emit(b, "scatter_add", zeros, 0, targets, rows);
    if (mode == BAG_SUM) {
        return sums;
    }
    value_id sizes = emit(b, "scatter_add", emit_filled(b, SYMS(bag_count), 0, DTYPE_INT64), 0,
                          bags, emit_filled(b, sizes_of(b, bags), 1, DTYPE_INT64));
    return emit_div(b, sums, emit_unsqueeze(b, emit_max(b, sizes, 1), 1));
}

/* Padding goes to one more bag, which is dropped. The other results serve only the backward pass.
 */
static struct tensor_list padded_embedding_bag(struct builder *b, value_id table, value_id indices,
                                               value_id offsets, int64_t mode, value_id weights,
                                               bool has_last_offset, sym padding) {
    decline_unless(b, rank_of(b, indices) == 1, "Its indices are not a vector.");
    sym bag_count = size_sub(b, size_of(b, offsets, 0), has_last_offset);
    decline_unless(b, bag_count != 0, "It has no bag.");
    value_id bags = bag_numbers(b, offsets, size_of(b, indices, 0));
    if (padding != SYM_NONE) {
        padding =
            size_constant(b, padding) < 0 ? size_add(b, padding, size_of(b, table, 0)) : padding;
        bags = emit_where(b, emit_eq(b, indices, padding), bag_count, bags);
    }
    value_id rows = emit_widen(b, emit(b, "embedding", table, indices));
    rows = weights ? emit_mul(b, rows, emit_unsqueeze(b, weights, 1)) : rows;
    value_id reduced = reduce_bags(b, rows, bags, size_add(b, bag_count, 1), mode);
    value_id result = emit_cast(b, emit_narrow(b, reduced, 0, 0, bag_count), dtype_of(b, table));
    return RESULTS(b, result, NO_VALUE, NO_VALUE, NO_VALUE);
}
DECOMPOSITION_OF_MANY(padded_embedding_bag, TENSOR, TENSOR, TENSOR, SKIP, INT, SKIP,
                      OPTIONAL_TENSOR, BOOL, OPTIONAL_SYM);

static struct tensor_list embedding_bag(struct builder *b, value_id table, value_id indices,
                                        value_id offsets, int64_t mode, value_id weights,
                                        bool has_last_offset) {
    return padded_embedding_bag(b, table, indices, offsets, mode, weights, has_last_offset,
                                SYM_NONE);
}
DECOMPOSITION_OF_MANY(embedding_bag, TENSOR, TENSOR, TENSOR, SKIP, INT, SKIP, OPTIONAL_TENSOR,
                      BOOL);

/* Here a negative index means that there is no padding. */
static struct tensor_list internal_embedding_bag(struct builder *b, value_id table,
                                                 value_id indices, value_id offsets, int64_t mode,
                                                 value_id weights, bool has_last_offset,
                                                 int64_t padding) {
    return padded_embedding_bag(b, table, indices, offsets, mode, weights, has_last_offset,
                                padding < 0 ? SYM_NONE : padding);
}
DECOMPOSITION_OF_MANY(internal_embedding_bag, TENSOR, TENSOR, TENSOR, SKIP, INT, SKIP,
                      OPTIONAL_TENSOR, BOOL, INT);

/* ---- Chunks ---- */

/* Pads `dim` to a multiple of `count`, and makes each chunk a row. */
static value_id chunks_as_rows(struct builder *b, value_id x, int64_t dim, sym count) {
    sym size = size_of(b, x, dim);
    sym chunk = size_div(b, size_add(b, size, size_sub(b, count, 1)), count);
    sym missing = size_sub(b, size_mul(b, chunk, count), size);
    struct sym_list later = syms_slice(sizes_of(b, x), dim + 1, TO_END);
    struct sym_list pads =
        syms_join(b, syms_repeat(b, 0, 2 * (int64_t)later.count), SYMS(0, missing));
    value_id padded = missing == 0 ? x : emit(b, "constant_pad_nd", x, pads);
    struct sym_list rows = SYMS(count, size_mul(b, chunk, syms_product(b, later)));
    return emit_view(b, padded, syms_join(b, syms_slice(sizes_of(b, x), 0, dim), rows));
}

static value_id chunk_cat(struct builder *b, struct tensor_list tensors, int64_t dim, sym count) {
    decline_unless(b, tensors.count > 0, "There is no tensor to join.");
    dim = dim_of(b, tensors.items[0], dim);
    value_id *parts = tensors_new(b, tensors.count);
    for (uint32_t i = 0; i < tensors.count; i++) {
        parts[i] = chunks_as_rows(b, tensors.items[i], dim, count);
    }
    return emit_cat(b, ((struct tensor_list){parts, tensors.count}), dim + 1);
}
DECOMPOSITION(chunk_cat, TENSORS, INT, SYM);

/* ---- Unpooling ---- */

/* An index counts through the positions of one channel of the result. */
static value_id max_unpool(struct builder *b, value_id x, value_id indices, struct sym_list sizes) {
    int64_t first = -(int64_t)sizes.count;
    struct sym_list channels = syms_slice(sizes_of(b, x), 0, first);
    sym pooled = syms_product(b, syms_slice(sizes_of(b, x), first, TO_END));
    struct sym_list flat = syms_join(b, channels, SYMS(pooled));
    value_id zeros =
        emit_filled(b, syms_join(b, channels, SYMS(syms_product(b, sizes))), 0, dtype_of(b, x));
    value_id spread =
        emit(b, "scatter.src", zeros, -1, emit_view(b, indices, flat), emit_view(b, x, flat));
    return emit_unflatten(b, spread, -1, sizes);
}
DECOMPOSITION(max_unpool, TENSOR, TENSOR, SYMS);

const struct kernel_entry segment_decompositions[] = {
    {&embedding_bag_kernel, "embedding_bag"},
    {&padded_embedding_bag_kernel, "embedding_bag.padding_idx"},
    {&internal_embedding_bag_kernel, "_embedding_bag _embedding_bag_forward_only"},
    {&chunk_cat_kernel, "_chunk_cat"},
    {&max_unpool_kernel, "max_unpool2d max_unpool3d"},
    {0},
};
