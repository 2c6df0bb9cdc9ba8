/* Pooling. One dimension is pooled as two, of which the first has size 1. */
#include "passes/decompose/decomposition.h"

static struct tensor_list without_rows(struct builder *b, struct tensor_list pooled) {
    return RESULTS(b, emit_squeeze(b, pooled.items[0], -2), emit_squeeze(b, pooled.items[1], -2));
}

static struct tensor_list max_pool1d(struct builder *b, value_id x, struct sym_list kernel,
                                     struct sym_list stride, struct sym_list padding,
                                     struct sym_list dilation, bool ceil_mode) {
    return without_rows(b, emit_tuple(b, "max_pool2d_with_indices", emit_unsqueeze(b, x, -2),
                                      SYMS(1, syms_at(b, kernel, 0)),
                                      SYMS(1, syms_at(b, stride.count ? stride : kernel, 0)),
                                      SYMS(0, syms_at(b, padding, 0)),
                                      SYMS(1, syms_at(b, dilation, 0)), ceil_mode));
}
DECOMPOSITION_OF_MANY(max_pool1d, TENSOR, SYMS, SYMS, SYMS, SYMS, BOOL);

static value_id adaptive_avg_pool2d(struct builder *b, value_id x, struct sym_list sizes) {
    if (syms_at(b, sizes, 0) == size_of(b, x, -2) && syms_at(b, sizes, 1) == size_of(b, x, -1)) {
        return x;
    }
    return syms_product(b, sizes) == 1 ? emit_mean(b, x, SYMS(-2, -1), true)
                                       : emit(b, "_adaptive_avg_pool2d", x,
                                              SYMS(syms_at(b, sizes, 0), syms_at(b, sizes, 1)));
}
DECOMPOSITION(adaptive_avg_pool2d, TENSOR, SYMS);

/* [count, longest window]: window `i` runs from floor(i * size / count) up to ceil((i + 1) * size /
 * count). A shorter one repeats its last position. */
static value_id adaptive_windows(struct builder *b, sym size, sym count) {
    value_id scaled = emit_mul(b, emit_unsqueeze(b, emit_arange(b, count, DTYPE_INT64), 1), size);
    value_id first = emit_floor_div(b, scaled, count);
    value_id last = emit_floor_div(b, emit_add(b, scaled, size_sub(b, size, 1)), count);
    sym longest = size_add(b, size_div(b, size, count), 2);
    return emit_min(b, emit_add(b, first, emit_arange(b, longest, DTYPE_INT64)), last);
}

/* Pools the last `counts.count` dimensions. */
static struct tensor_list adaptive_max_pool(struct builder *b, value_id x, struct sym_list counts) {
    int64_t rank = counts.count;
    value_id positions = emit_as_tensor(b, 0, DTYPE_INT64);
    for (int64_t d = 0; d < rank; d++) {
        sym size = size_of(b, x, d - rank);
        value_id windows = adaptive_windows(b, size, counts.items[d]);
        struct sym_list ones = syms_repeat(b, 1, rank);
        struct sym_list spread = syms_join(b, syms_replace(b, ones, d, SYMS(counts.items[d])),
                                           syms_replace(b, ones, d, SYMS(size_of(b, windows, 1))));
        positions = emit_add(b, emit_mul(b, positions, size), emit_view(b, windows, spread));
    }
    struct sym_list batch = syms_slice(sizes_of(b, x), 0, -rank);
    struct sym_list table = SYMS(syms_product(b, counts),
                                 syms_product(b, syms_slice(sizes_of(b, positions), rank, TO_END)));
    value_id planes = emit_view(
        b, x,
        syms_join(b, batch, SYMS(syms_product(b, syms_slice(sizes_of(b, x), -rank, TO_END)))));
    value_id flat = emit_flatten(b, positions);
    struct tensor_list best = emit_tuple(
        b, "max.dim", emit_unflatten(b, emit(b, "index_select", planes, -1, flat), -1, table), -1);
    value_id row_starts = emit_mul(b, emit_arange(b, table.items[0], DTYPE_INT64), table.items[1]);
    value_id indices =
        emit(b, "index.Tensor", flat, TENSORS(emit_add(b, best.items[1], row_starts)));
    return RESULTS(b, emit_unflatten(b, best.items[0], -1, counts),
                   emit_unflatten(b, indices, -1, counts));
}

static bool divides(struct builder *b, sym count, sym size) {
    return sym_is_constant(size) && size_constant(b, count) > 0 && size % count == 0;
}

static struct tensor_list adaptive_max_pool2d(struct builder *b, value_id x,
                                              struct sym_list counts) {
    sym rows = syms_at(b, counts, 0);
    sym columns = syms_at(b, counts, 1);
    if (divides(b, rows, size_of(b, x, -2)) && divides(b, columns, size_of(b, x, -1))) {
        return emit_tuple(b, "max_pool2d_with_indices", x,
                          SYMS(size_of(b, x, -2) / rows, size_of(b, x, -1) / columns));
    }
    return adaptive_max_pool(b, x, SYMS(rows, columns));
}
DECOMPOSITION_OF_MANY(adaptive_max_pool2d, TENSOR, SYMS);

static struct tensor_list adaptive_max_pool1d(struct builder *b, value_id x,
                                              struct sym_list counts) {
    return without_rows(
        b, adaptive_max_pool2d(b, emit_unsqueeze(b, x, -2), SYMS(1, syms_at(b, counts, 0))));
}
DECOMPOSITION_OF_MANY(adaptive_max_pool1d, TENSOR, SYMS);

static struct tensor_list adaptive_max_pool3d(struct builder *b, value_id x,
                                              struct sym_list counts) {
    return adaptive_max_pool(
        b, x, SYMS(syms_at(b, counts, 0), syms_at(b, counts, 1), syms_at(b, counts, 2)));
}
DECOMPOSITION_OF_MANY(adaptive_max_pool3d, TENSOR, SYMS);

const struct kernel_entry pooling_decompositions[] = {
    {&max_pool1d_kernel, "max_pool1d_with_indices"},
    {RENAMED("max_pool1d_with_indices"), "max_pool1d"},
    {RENAMED("max_pool2d_with_indices"), "max_pool2d"},
    {RENAMED("max_pool3d_with_indices"), "max_pool3d"},
    {&adaptive_avg_pool2d_kernel, "adaptive_avg_pool2d"},
    {RENAMED("_adaptive_avg_pool3d"), "adaptive_avg_pool3d"},
    {&adaptive_max_pool1d_kernel, "adaptive_max_pool1d"},
    {&adaptive_max_pool2d_kernel, "adaptive_max_pool2d"},
    {&adaptive_max_pool3d_kernel, "adaptive_max_pool3d"},
    {0},
};
