/* Operators that join, repeat or rearrange elements. */
#include "passes/decompose/decomposition.h"

static value_id itself(struct builder *b, value_id x) {
    (void)b;
    return x;
}
DECOMPOSITION(itself, TENSOR);

/* A view that is no step has a rank that depends on whether a dynamic size is 1, or follows one
 * that has. Only the recorded type says what it is. */
static const struct tensor_type *recorded_type(struct builder *b, const struct node *node) {
    return type_of(b, node_only_result(node));
}

static struct tensor_list squeeze(struct builder *b, const struct node *node) {
    value_id x = unbox_tensor(b->program, node, 0);
    return RESULTS(b, emit_typed(b, recorded_type(b, node), "squeeze.dims", x,
                                 syms_range(b, 0, rank_of(b, x))));
}
BOXED_DECOMPOSITION(squeeze);

static struct tensor_list reshape(struct builder *b, const struct node *node) {
    return RESULTS(b, emit_typed(b, recorded_type(b, node), "view_copy", &node->arguments[0],
                                 &node->arguments[1]));
}
BOXED_DECOMPOSITION(reshape);

/* ---- Joining ---- */

DECOMPOSITION(emit_stack, TENSORS, INT);

/* Gives each part at least `rank` dimensions. A vector lies along `vector_dim` of those, and the
 * others gain theirs at the end. */
static value_id join(struct builder *b, struct tensor_list parts, int64_t rank, int64_t vector_dim,
                     int64_t dim) {
    value_id *shaped = tensors_new(b, parts.count);
    for (uint32_t i = 0; i < parts.count; i++) {
        struct sym_list sizes = sizes_of(b, parts.items[i]);
        sizes = sizes.count == 1 ? syms_join(b, syms_repeat(b, 1, vector_dim), sizes) : sizes;
        shaped[i] = emit_view(b, parts.items[i],
                              syms_join(b, sizes, syms_repeat(b, 1, rank - sizes.count)));
    }
    return emit_cat(b, (struct tensor_list){shaped, parts.count}, dim);
}

static value_id hstack(struct builder *b, struct tensor_list parts) {
    return join(b, parts, 1, 0, parts.count && rank_of(b, parts.items[0]) > 1);
}
DECOMPOSITION(hstack, TENSORS);

static value_id vstack(struct builder *b, struct tensor_list parts) {
    return join(b, parts, 2, 1, 0);
}
DECOMPOSITION(vstack, TENSORS);

static value_id dstack(struct builder *b, struct tensor_list parts) {
    return join(b, parts, 3, 1, 2);
}
DECOMPOSITION(dstack, TENSORS);

static value_id column_stack(struct builder *b, struct tensor_list parts) {
    return join(b, parts, 2, 0, 1);
}
DECOMPOSITION(column_stack, TENSORS);

static value_id block_diag(struct builder *b, struct tensor_list blocks) {
    sym width = 0;
    for (uint32_t i = 0; i < blocks.count; i++) {
        width = size_add(b, width, size_of(b, blocks.items[i], -1));
    }
    value_id *bands = tensors_new(b, blocks.count);
    sym before = 0;
    for (uint32_t i = 0; i < blocks.count; i++) {
        value_id block = vstack(b, TENSORS(blocks.items[i]));
        sym end = size_add(b, before, size_of(b, block, 1));
        bands[i] = numel_of(b, block) == 0
                       ? emit_filled(b, SYMS(size_of(b, block, 0), width), 0, dtype_of(b, block))
                       : emit(b, "constant_pad_nd", block, SYMS(before, size_sub(b, width, end)));
        before = end;
    }
    return emit_cat(b, (struct tensor_list){bands, blocks.count}, 0);
}
DECOMPOSITION(block_diag, TENSORS);

static value_id cartesian_prod(struct builder *b, struct tensor_list axes) {
    decline_unless(b, axes.count <= MAX_RANK, "It has too many operands.");
    struct sym_list grid = NO_SYMS;
    for (uint32_t i = 0; i < axes.count; i++) {
        grid = syms_join(b, grid, SYMS(numel_of(b, axes.items[i])));
    }
    value_id *columns = tensors_new(b, axes.count);
    for (uint32_t i = 0; i < axes.count; i++) {
        columns[i] =
            emit_flatten(b, emit_broadcast(b, emit_along(b, axes.items[i], i, axes.count), grid));
    }
    return axes.count == 1 ? columns[0]
                           : emit_stack(b, (struct tensor_list){columns, axes.count}, 1);
}
DECOMPOSITION(cartesian_prod, TENSORS);

/* ---- Repeating ---- */

static value_id tile(struct builder *b, value_id x, struct sym_list times) {
    return emit(b, "repeat", x,
                syms_join(b, syms_repeat(b, 1, rank_of(b, x) - times.count), times));
}
DECOMPOSITION(tile, TENSOR, SYMS);

static value_id repeat_each(struct builder *b, value_id x, sym times, sym dim) {
    if (dim == SYM_NONE) {
        return repeat_each(b, emit_flatten(b, x), times, 0);
    }
    struct sym_list sizes = sizes_of(b, x);
    sym size = size_of(b, x, dim);
    value_id copies = emit_broadcast(b, emit_unflatten(b, x, dim, SYMS(size, 1)),
                                     syms_replace(b, sizes, dim, SYMS(size, times)));
    return emit_view(b, copies, syms_replace(b, sizes, dim, SYMS(size_mul(b, size, times))));
}
DECOMPOSITION(repeat_each, TENSOR, SYM, OPTIONAL_SYM);

/* Each index as often as `counts` says. */
static value_id repeat_indices(struct builder *b, value_id counts, sym total) {
    total = total != SYM_NONE ? total : emit_read_size(b, emit_sum(b, counts, NO_SYMS, false));
    value_id indices =
        emit_upper_bound(b, emit(b, "cumsum", counts, 0), emit_arange(b, total, DTYPE_INT64));
    return emit_cast(b, indices, dtype_of(b, counts));
}
DECOMPOSITION(repeat_indices, TENSOR, OPTIONAL_SYM);

static value_id repeat_by_counts(struct builder *b, value_id x, value_id counts, sym dim,
                                 sym total) {
    if (dim == SYM_NONE) {
        return repeat_by_counts(b, emit_flatten(b, x), counts, 0, total);
    }
    value_id indices =
        repeat_indices(b, emit_broadcast(b, counts, SYMS(size_of(b, x, dim))), total);
    return emit(b, "index_select", x, dim, indices);
}
DECOMPOSITION(repeat_by_counts, TENSOR, TENSOR, OPTIONAL_SYM, OPTIONAL_SYM);

/* ---- Rearranging ---- */

static value_id roll_along(struct builder *b, value_id x, sym shift, sym dim) {
    sym size = size_of(b, x, dim);
    if (numel_of(b, x) == 0 || size == 1) {
        return x;
    }
    struct sym_table *syms = b->program->syms;
    if (sym_is_constant(shift) && sym_is_constant(size)) {
        shift %= size;
    }
    sym cut = size_sub(b, sym_proves_at_most(syms, shift, 0) ? 0 : size, shift);
    if (cut == 0) {
        return x;
    }
    if (sym_proves_at_most(syms, 0, cut) && sym_proves_at_most(syms, cut, size)) {
        return emit_cat(b,
                        TENSORS(emit_narrow(b, x, dim, cut, size_sub(b, size, cut)),
                                emit_narrow(b, x, dim, 0, cut)),
                        dim);
    }
    value_id sources =
        emit(b, "remainder.Scalar", emit_sub(b, emit_arange(b, size, DTYPE_INT64), shift), size);
    return emit(b, "index_select", x, dim, sources);
}

static value_id roll(struct builder *b, value_id x, struct sym_list shifts, struct sym_list dims) {
    if (!dims.count) {
        return emit_view(b, roll_along(b, emit_flatten(b, x), syms_at(b, shifts, 0), 0),
                         sizes_of(b, x));
    }
    for (uint32_t i = 0; i < dims.count; i++) {
        x = roll_along(b, x, syms_at(b, shifts, i), dims.items[i]);
    }
    return x;
}
DECOMPOSITION(roll, TENSOR, SYMS, SYMS);

static value_id rot90(struct builder *b, value_id x, int64_t turns, struct sym_list dims) {
    sym first = syms_at(b, dims, 0);
    sym second = syms_at(b, dims, 1);
    if (turns % 2 == 0) {
        return turns % 4 ? emit(b, "flip", x, dims) : x;
    }
    return emit_transpose(b, emit(b, "flip", x, SYMS((turns % 4 + 4) % 4 == 1 ? second : first)),
                          first, second);
}
DECOMPOSITION(rot90, TENSOR, INT, SYMS);

static value_id flipud(struct builder *b, value_id x) {
    return emit(b, "flip", x, SYMS(0));
}
DECOMPOSITION(flipud, TENSOR);

static value_id fliplr(struct builder *b, value_id x) {
    return emit(b, "flip", x, SYMS(1));
}
DECOMPOSITION(fliplr, TENSOR);

/* Both work on one dimension for the batch and the result's channels, which keeps the rank low. */
static value_id pixel_shuffle(struct builder *b, value_id x, sym factor) {
    sym height = size_of(b, x, -2);
    sym width = size_of(b, x, -1);
    struct sym_list planes =
        syms_join(b, syms_slice(sizes_of(b, x), 0, -3),
                  SYMS(size_div(b, size_of(b, x, -3), size_mul(b, factor, factor))));
    value_id split = emit_view(b, x, SYMS(syms_product(b, planes), factor, factor, height, width));
    return emit_view(
        b, emit_reorder(b, split, SYMS(0, 3, 1, 4, 2)),
        syms_join(b, planes, SYMS(size_mul(b, height, factor), size_mul(b, width, factor))));
}
DECOMPOSITION(pixel_shuffle, TENSOR, SYM);

static value_id pixel_unshuffle(struct builder *b, value_id x, sym factor) {
    sym height = size_div(b, size_of(b, x, -2), factor);
    sym width = size_div(b, size_of(b, x, -1), factor);
    sym channels = size_mul(b, size_of(b, x, -3), size_mul(b, factor, factor));
    value_id split = emit_view(
        b, x,
        SYMS(syms_product(b, syms_slice(sizes_of(b, x), 0, -2)), height, factor, width, factor));
    return emit_view(
        b, emit_reorder(b, split, SYMS(0, 2, 4, 1, 3)),
        syms_join(b, syms_slice(sizes_of(b, x), 0, -3), SYMS(channels, height, width)));
}
DECOMPOSITION(pixel_unshuffle, TENSOR, SYM);

static value_id channel_shuffle(struct builder *b, value_id x, sym groups) {
    value_id grouped = emit_unflatten(b, x, 1, SYMS(groups, size_div(b, size_of(b, x, 1), groups)));
    return emit_view(b, emit_transpose(b, grouped, 1, 2), sizes_of(b, x));
}
DECOMPOSITION(channel_shuffle, TENSOR, SYM);

enum {
    MAX_DIFFERENCES = 256
};

static value_id diff(struct builder *b, value_id x, int64_t order, int64_t dim, value_id before,
                     value_id after) {
    decline_unless(b, order <= MAX_DIFFERENCES, "Its order is too high to write out.");
    if (order == 0) {
        return x;
    }
    x = before ? emit_cat(b, TENSORS(before, x), dim) : x;
    x = after ? emit_cat(b, TENSORS(x, after), dim) : x;
    for (int64_t i = 0; i < order; i++) {
        x = emit(b, dtype_of(b, x) == DTYPE_BOOL ? "logical_xor" : "sub.Tensor",
                 emit_slice(b, x, dim, 1, TO_END, 1), emit_slice(b, x, dim, 0, -1, 1));
    }
    return x;
}
DECOMPOSITION(diff, TENSOR, INT, INT, OPTIONAL_TENSOR, OPTIONAL_TENSOR);

const struct kernel_entry shape_decompositions[] = {
    {&itself_kernel, "detach lift_fresh_copy"},
    {&squeeze_kernel, "squeeze"},
    {&reshape_kernel, "reshape"},
    {RENAMED("cat"), "concat concatenate"},
    {&emit_stack_kernel, "stack _stack"},
    {&hstack_kernel, "hstack"},
    {&vstack_kernel, "vstack row_stack"},
    {&dstack_kernel, "dstack"},
    {&column_stack_kernel, "column_stack"},
    {&block_diag_kernel, "block_diag"},
    {&cartesian_prod_kernel, "cartesian_prod"},
    {&tile_kernel, "tile"},
    {&repeat_each_kernel, "repeat_interleave.self_int"},
    {&repeat_indices_kernel, "repeat_interleave.Tensor"},
    {&repeat_by_counts_kernel, "repeat_interleave.self_Tensor"},
    {&roll_kernel, "roll"},
    {&rot90_kernel, "rot90"},
    {&flipud_kernel, "flipud"},
    {&fliplr_kernel, "fliplr"},
    {&pixel_shuffle_kernel, "pixel_shuffle"},
    {&pixel_unshuffle_kernel, "pixel_unshuffle"},
    {&channel_shuffle_kernel, "channel_shuffle native_channel_shuffle"},
    {&diff_kernel, "diff"},
    {0},
};
