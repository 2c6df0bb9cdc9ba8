/* Factories, and operators that join, pad or pick elements. */
#include <math.h>

#include "passes/ops/infer.h"

/* ---- Factories ---- */

static void sized(struct inference *call, struct sym_list sizes, enum dtype dtype) {
    infer_add_sized(call, dtype ? dtype : DTYPE_FLOAT32, sizes.items, sizes.count);
}
KERNEL(inference, sized, SYMS, DTYPE);

static void strided(struct inference *call, struct sym_list sizes, enum dtype dtype) {
    sized(call, sizes, dtype);
}
KERNEL(inference, strided, SYMS, SKIP, DTYPE);

static void full(struct inference *call, struct sym_list sizes, const struct argument *value,
                 enum dtype dtype) {
    sized(call, sizes, dtype ? dtype : argument_number_dtype(value));
}
KERNEL(inference, full, SYMS, ANY, DTYPE);

static void scalar_tensor(struct inference *call, enum dtype dtype) {
    infer_add(call, dtype ? dtype : DTYPE_FLOAT32);
}
KERNEL(inference, scalar_tensor, SKIP, DTYPE);

static void permutation(struct inference *call, sym count, enum dtype dtype) {
    infer_add_sized(call, dtype ? dtype : DTYPE_INT64, &count, 1);
}
KERNEL(inference, permutation, SYM, DTYPE);

static sym count_reals(const struct inference *call) {
    double bounds[3];
    for (uint32_t i = 0; i < 3; i++) {
        bounds[i] = unbox_float(call->program, call->node, i);
    }
    double count = ceil((bounds[1] - bounds[0]) / bounds[2]);
    infer_require(call, count >= 0 && count < 0x1p62, "the range has no finite length");
    return (sym)count;
}

static void arange(struct inference *call, enum dtype dtype) {
    const struct program *program = call->program;
    struct sym_table *syms = program->syms;
    if (dtype_is_inexact(arguments_result_type(program, call->node->arguments, 3))) {
        infer_push(call, infer_add(call, dtype ? dtype : DTYPE_FLOAT32), count_reals(call));
        return;
    }
    sym span = sym_sub(syms, unbox_sym(program, call->node, 1), unbox_sym(program, call->node, 0));
    sym step = unbox_sym(program, call->node, 2);
    infer_require(call, step != 0, "the step is zero");
    if (exceeds_as_traced(syms, 0, step)) {
        span = sym_sub(syms, 0, span);
        step = sym_sub(syms, 0, step);
    }
    sym count = sym_floor_div(syms, sym_add(syms, span, sym_sub(syms, step, 1)), step);
    infer_push(call, infer_add(call, dtype ? dtype : DTYPE_INT64), count);
}
KERNEL(inference, arange, SKIP, SKIP, SKIP, DTYPE);

/* ---- Joining and padding ---- */

/* An empty vector may join tensors of any rank. */
static void cat(struct inference *call, struct tensor_list parts, int64_t dim) {
    infer_require(call, parts.count > 0, "there is no tensor");
    struct inferred *result = NULL;
    enum dtype dtype = DTYPE_UNKNOWN;
    for (uint32_t i = 0; i < parts.count; i++) {
        const struct tensor_type *part = infer_type(call, parts.items[i]);
        dtype = dtype_promote(dtype, part->dtype);
        if (part->rank == 1 && part->sizes[0] == 0) {
            continue;
        }
        sym size = infer_size(call, parts.items[i], dim);
        if (!result) {
            result = infer_add_like(call, parts.items[i]);
            continue;
        }
        infer_require(call, part->rank == result->rank, "their ranks differ");
        sym *total = &result->sizes[infer_dim(call, dim, result->rank)];
        *total = sym_add(call->program->syms, *total, size);
    }
    (result ? result : infer_add_like(call, parts.items[0]))->dtype = dtype;
}
KERNEL(inference, cat, TENSORS, INT);

static void repeat(struct inference *call, value_id self, struct sym_list repeats) {
    const struct tensor_type *type = infer_type(call, self);
    infer_require(call, repeats.count >= type->rank, "there are fewer repeats than dimensions");
    struct inferred *result = infer_add_sized(call, type->dtype, repeats.items, repeats.count);
    sym *aligned = result->sizes + (repeats.count - type->rank);
    for (uint32_t d = 0; d < type->rank; d++) {
        aligned[d] = sym_mul(call->program->syms, aligned[d], type->sizes[d]);
    }
}
KERNEL(inference, repeat, TENSOR, SYMS);

/* The amounts come in pairs, from the last dimension backwards. */
static void pad(struct inference *call, value_id self, struct sym_list amounts) {
    struct inferred *result = infer_add_like(call, self);
    infer_require(call, amounts.count % 2 == 0 && amounts.count / 2 <= result->rank,
                  "the padding does not match the dimensions");
    for (uint32_t i = 0; i < amounts.count; i++) {
        sym *size = &result->sizes[result->rank - 1 - i / 2];
        *size = sym_add(call->program->syms, *size, amounts.items[i]);
        infer_require(call, i % 2 == 0 || !sym_is_constant(*size) || *size >= 0,
                      "it crops more than there is");
    }
}
KERNEL(inference, pad, TENSOR, SYMS);

/* ---- Picking ---- */

static void gather(struct inference *call, value_id self, value_id index) {
    infer_add_like(call, index)->dtype = infer_dtype(call, self);
}
KERNEL(inference, gather, TENSOR, SKIP, TENSOR);

static void index_select(struct inference *call, value_id self, int64_t dim, value_id index) {
    struct inferred *result = infer_add_like(call, self);
    result->sizes[infer_dim(call, dim, result->rank)] =
        tensor_type_count(call->program->syms, infer_type(call, index));
}
KERNEL(inference, index_select, TENSOR, INT, TENSOR);

static void embedding(struct inference *call, value_id weight, value_id indices) {
    struct inferred *result = infer_add_like(call, indices);
    result->dtype = infer_dtype(call, weight);
    infer_push(call, result, infer_size(call, weight, 1));
}
KERNEL(inference, embedding, TENSOR, TENSOR);

enum {
    BAG_SUM,
    BAG_MEAN,
    BAG_MAX,
};

/* After the bags come the bag of each index, the size of each bag, and the index of each maximum.
 * A kernel leaves out those that its gradient does not need. */
static void embedding_bag(struct inference *call, value_id weight, value_id indices,
                          value_id offsets, int64_t mode, bool has_last_offset, int64_t padding) {
    bool on_cpu = infer_on_cpu(call);
    enum dtype dtype = infer_dtype(call, weight);
    enum dtype of_index = infer_dtype(call, offsets);
    sym bags[] = {sym_sub(call->program->syms, infer_size(call, offsets, 0), has_last_offset),
                  infer_size(call, weight, 1)};
    bool is_plain_sum = on_cpu && mode == BAG_SUM && padding < 0 && dtype_width(dtype) <= 4;
    infer_add_sized(call, dtype, bags, 2);
    infer_push(call, infer_add(call, of_index), is_plain_sum ? 0 : infer_size(call, indices, 0));
    infer_push(call, infer_add(call, of_index), on_cpu ? bags[0] : infer_size(call, offsets, 0));
    infer_add_sized(call, of_index, on_cpu || mode == BAG_MAX ? bags : (sym[]){0},
                    mode == BAG_MAX ? 2 : 1);
}
KERNEL(inference, embedding_bag, TENSOR, TENSOR, TENSOR, SKIP, INT, SKIP, SKIP, BOOL, INT);

static void nonzero(struct inference *call, value_id self) {
    infer_add_sized(call, DTYPE_INT64, (sym[]){SIZE_FROM_DATA, infer_type(call, self)->rank}, 2);
}
KERNEL(inference, nonzero, TENSOR);

/* The indices broadcast together. Their dimensions replace the indexed ones if those are adjacent,
 * and otherwise come first. A mask indexes as many dimensions as it has. */
static void advanced_index(struct inference *call, value_id self, struct tensor_list indices) {
    const struct tensor_type *type = infer_type(call, self);
    struct inferred picked = {.rank = 0};
    uint64_t indexed = 0;
    for (uint32_t i = 0, dim = 0; i < indices.count; i++) {
        const struct tensor_type *index =
            indices.items[i] ? infer_type(call, indices.items[i]) : NULL;
        bool is_mask = index && (index->dtype == DTYPE_BOOL || index->dtype == DTYPE_UINT8);
        uint32_t end = dim + (is_mask ? index->rank : 1);
        infer_require(call, end <= type->rank && end > dim,
                      "the indices do not match the dimensions");
        if (index) {
            infer_broadcast(call, &picked, is_mask ? (sym[]){SIZE_FROM_DATA} : index->sizes,
                            is_mask ? 1 : index->rank);
            indexed |= (UINT64_C(1) << end) - (UINT64_C(1) << dim);
        }
        dim = end;
    }
    infer_require(call, indexed != 0, "there is no index");
    uint32_t first = (uint32_t)__builtin_ctzll(indexed);
    bool adjacent = ((indexed >> first) & ((indexed >> first) + 1)) == 0;
    struct inferred *result = infer_add(call, type->dtype);
    for (uint32_t d = 0; d < type->rank; d++) {
        for (uint32_t p = 0; d == (adjacent ? first : 0) && p < picked.rank; p++) {
            infer_push(call, result, picked.sizes[p]);
        }
        if (!(indexed >> d & 1)) {
            infer_push(call, result, type->sizes[d]);
        }
    }
}
KERNEL(inference, advanced_index, TENSOR, TENSORS);

const struct kernel_entry infer_shape_kernels[] = {
    {&sized_kernel, "empty.memory_format rand randn"},
    {&strided_kernel, "empty_strided"},
    {&full_kernel, "full"},
    {&scalar_tensor_kernel, "scalar_tensor"},
    {&permutation_kernel, "randperm"},
    {&arange_kernel, "arange.start_step"},
    {&cat_kernel, "cat"},
    {&repeat_kernel, "repeat"},
    {&pad_kernel, "constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d "
                  "replication_pad2d replication_pad3d"},
    {&gather_kernel, "gather"},
    {&index_select_kernel, "index_select"},
    {&embedding_kernel, "embedding"},
    {&embedding_bag_kernel, "_embedding_bag"},
    {&nonzero_kernel, "nonzero"},
    {&advanced_index_kernel, "index.Tensor"},
    {0},
};
