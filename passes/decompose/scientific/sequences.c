/* Ranges, batches of sequences, and combinations. */
#include "passes/decompose/decomposition.h"

/* Unlike `arange`, it includes its end. */
static value_id range_by(struct builder *b, double start, double end, double step,
                         enum dtype dtype) {
    double steps = floor((end - start) / step);
    dtype = dtype ? dtype : DTYPE_FLOAT32;
    decline_unless(b, steps >= 0 && steps < INT32_MAX, "Its length is out of range.");
    decline_unless(b, dtype_is_inexact(dtype) || (start == trunc(start) && step == trunc(step)),
                   "It counts integers by fractions.");
    value_id offsets = emit_scale(b, emit_arange(b, (sym)steps + 1, DTYPE_FLOAT64), step);
    return emit_cast(b, emit_add(b, offsets, start), dtype);
}
DECOMPOSITION(range_by, FLOAT, FLOAT, FLOAT, DTYPE);

static value_id range(struct builder *b, double start, double end, enum dtype dtype) {
    return range_by(b, start, end, 1, dtype);
}
DECOMPOSITION(range, FLOAT, FLOAT, DTYPE);

static value_id dim_arange(struct builder *b, value_id x, int64_t dim) {
    return emit_arange(b, size_of(b, x, dim), DTYPE_INT64);
}
DECOMPOSITION(dim_arange, TENSOR, INT);

static value_id pad_sequence(struct builder *b, struct tensor_list sequences, bool batch_first,
                             double padding, struct span side) {
    sym longest = 0;
    for (uint32_t i = 0; i < sequences.count; i++) {
        longest = sym_max(b->program->syms, longest, size_of(b, sequences.items[i], 0));
    }
    value_id *padded = tensors_new(b, sequences.count);
    for (uint32_t i = 0; i < sequences.count; i++) {
        value_id x = emit_cast(b, sequences.items[i], dtype_of(b, sequences.items[0]));
        sym missing = size_sub(b, longest, size_of(b, x, 0));
        struct sym_list ends = span_equal(side, SPAN("left")) ? SYMS(missing, 0) : SYMS(0, missing);
        struct sym_list pads = syms_join(b, syms_repeat(b, 0, 2 * (rank_of(b, x) - 1)), ends);
        padded[i] = missing == 0 ? x : emit(b, "constant_pad_nd", x, pads, padding);
    }
    return emit_stack(b, (struct tensor_list){padded, sequences.count}, !batch_first);
}
DECOMPOSITION(pad_sequence, TENSORS, BOOL, FLOAT, STRING);

/* The tuples of positions that rise, found in the grid of all tuples. */
static value_id combinations(struct builder *b, value_id x, int64_t length, bool may_repeat) {
    decline_unless(b, length >= 0 && length <= MAX_RANK, "Its tuples are too long.");
    if (length == 0) {
        return emit_filled(b, SYMS(0), 0, dtype_of(b, x));
    }
    int64_t size = size_constant(b, size_of(b, x, 0));
    value_id positions = emit_arange(b, size, DTYPE_INT64);
    value_id rises = emit_filled(b, SYMS(size), argument_bool(true), DTYPE_BOOL);
    sym count = size;
    for (int64_t i = 1; i < length; i++) {
        value_id is_next = emit(b, may_repeat ? "le.Tensor" : "lt.Tensor",
                                emit_unsqueeze(b, positions, 1), positions);
        rises = emit_and(b, emit_unsqueeze(b, rises, -1), is_next);
        count = size_div(b, size_mul(b, count, may_repeat ? size + i : size - i), i + 1);
    }
    return emit(b, "index.Tensor", x, TENSORS(emit(b, "nonzero_static", rises, count)));
}
DECOMPOSITION(combinations, TENSOR, INT, BOOL);

const struct kernel_entry sequence_decompositions[] = {
    {&range_kernel, "range"},
    {&range_by_kernel, "range.step"},
    {&dim_arange_kernel, "_dim_arange"},
    {&pad_sequence_kernel, "pad_sequence"},
    {&combinations_kernel, "combinations"},
    {0},
};
