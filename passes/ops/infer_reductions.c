/* Operators that work along dimensions: reductions, scans, sorts, transforms and distances. */
#include "passes/ops/infer.h"

/* No dimension at all stands for every one. `dtype` is the one that was asked for, if any. */
static void reduce(struct inference *call, value_id self, struct sym_list dims, bool keepdim,
                   enum dtype dtype) {
    const struct tensor_type *type = infer_type(call, self);
    uint64_t reduced = dims.count ? 0 : UINT64_MAX;
    for (uint32_t i = 0; i < dims.count; i++) {
        reduced |= UINT64_C(1) << infer_dim(call, dims.items[i], type->rank);
    }
    struct inferred *result = infer_add(call, dtype ? dtype : infer_next_dtype(call));
    for (uint32_t d = 0; d < type->rank; d++) {
        if (keepdim || !(reduced >> d & 1)) {
            infer_push(call, result, reduced >> d & 1 ? 1 : type->sizes[d]);
        }
    }
}
KERNEL(inference, reduce, TENSOR, OPTIONAL_SYMS, BOOL, DTYPE);

static struct sym_list only(const sym *dim) {
    return (struct sym_list){dim, *dim != SYM_NONE};
}

static void reduce_along(struct inference *call, value_id self, sym dim, bool keepdim,
                         enum dtype dtype) {
    reduce(call, self, only(&dim), keepdim, dtype);
}
KERNEL(inference, reduce_along, TENSOR, SYM, BOOL, DTYPE);

static void reduce_all(struct inference *call, value_id self, enum dtype dtype) {
    reduce(call, self, (struct sym_list){0}, false, dtype);
}
KERNEL(inference, reduce_all, TENSOR, DTYPE);

static void scan(struct inference *call, value_id self, enum dtype dtype) {
    const struct tensor_type *type = infer_type(call, self);
    infer_add_sized(call, dtype ? dtype : infer_next_dtype(call), type->sizes, type->rank);
}
KERNEL(inference, scan, TENSOR, SKIP, DTYPE);

static void variance(struct inference *call, value_id self, struct sym_list dims, bool keepdim) {
    reduce(call, self, dims, keepdim, DTYPE_UNKNOWN);
}
KERNEL(inference, variance, TENSOR, OPTIONAL_SYMS, SKIP, BOOL);

static void extreme(struct inference *call, value_id self, struct sym_list dims, bool keepdim) {
    reduce(call, self, dims, keepdim, DTYPE_UNKNOWN);
}
KERNEL(inference, extreme, TENSOR, SYMS, BOOL);

/* All results have the same sizes, as the values and the indices of `max.dim` do. */
static void search_along(struct inference *call, value_id self, sym dim, bool keepdim) {
    while (call->count < call->node->op->schema.result_count) {
        reduce(call, self, only(&dim), keepdim, DTYPE_UNKNOWN);
    }
}
KERNEL(inference, search_along, TENSOR, OPTIONAL_SYM, BOOL);

/* Here an empty list does stand for no dimension. */
static void any_over(struct inference *call, value_id self, struct sym_list dims, bool keepdim) {
    if (dims.items && !dims.count) {
        scan(call, self, DTYPE_UNKNOWN);
    } else {
        reduce(call, self, dims, keepdim, DTYPE_UNKNOWN);
    }
}
KERNEL(inference, any_over, TENSOR, OPTIONAL_SYMS, BOOL);

static void any_at_all(struct inference *call, value_id self) {
    reduce_all(call, self, DTYPE_UNKNOWN);
}
KERNEL(inference, any_at_all, TENSOR);

static void sort(struct inference *call, value_id self) {
    infer_add_like(call, self);
    infer_add_again(call, DTYPE_INT64);
}
KERNEL(inference, sort, TENSOR);

static void top_k(struct inference *call, value_id self, sym k, int64_t dim) {
    struct inferred *values = infer_add_like(call, self);
    values->sizes[infer_dim(call, dim, values->rank)] = k;
    infer_add_again(call, DTYPE_INT64);
}
KERNEL(inference, top_k, TENSOR, SYM, INT);

/* The size of the last dimension that a Fourier transform works along. */
static sym *transformed(struct inference *call, value_id self, struct sym_list dims,
                        enum dtype dtype) {
    struct inferred *result = infer_add_like(call, self);
    infer_require(call, dims.count && result->rank, "there is no dimension to transform");
    result->dtype = dtype;
    return &result->sizes[infer_dim(call, dims.items[dims.count - 1], result->rank)];
}

static void fft_of_real(struct inference *call, value_id self, struct sym_list dims,
                        bool onesided) {
    struct sym_table *syms = call->program->syms;
    sym *size = transformed(call, self, dims, dtype_to_complex(infer_dtype(call, self)));
    *size = onesided ? sym_add(syms, sym_floor_div(syms, *size, 2), 1) : *size;
}
KERNEL(inference, fft_of_real, TENSOR, SYMS, SKIP, BOOL);

static void fft_to_real(struct inference *call, value_id self, struct sym_list dims, sym size) {
    *transformed(call, self, dims, dtype_to_real(infer_dtype(call, self))) = size;
}
KERNEL(inference, fft_to_real, TENSOR, SYMS, SKIP, SYM);

static void cross_distances(struct inference *call, value_id left, value_id right) {
    sym rows = infer_size(call, left, -2);
    sym columns = infer_size(call, right, -2);
    struct inferred *result = infer_add_like(call, left);
    result->rank -= 2;
    infer_broadcast(call, result, infer_type(call, right)->sizes,
                    infer_type(call, right)->rank - 2);
    infer_push(call, result, rows);
    infer_push(call, result, columns);
}
KERNEL(inference, cross_distances, TENSOR, TENSOR);

static void pair_distances(struct inference *call, value_id self) {
    struct sym_table *syms = call->program->syms;
    sym rows = infer_size(call, self, 0);
    sym pairs = sym_floor_div(syms, sym_mul(syms, rows, sym_sub(syms, rows, 1)), 2);
    infer_add_sized(call, infer_dtype(call, self), &pairs, 1);
}
KERNEL(inference, pair_distances, TENSOR);

const struct kernel_entry infer_reduction_kernels[] = {
    {&reduce_kernel, "sum.dim_IntList mean.dim"},
    {&reduce_along_kernel, "prod.dim_int"},
    {&reduce_all_kernel, "prod mean"},
    {&scan_kernel, "cumsum"},
    {&variance_kernel, "var.correction var.dim"},
    {&extreme_kernel, "amax amin"},
    {&search_along_kernel, "argmax argmin max.dim min.dim any.dim"},
    {&any_over_kernel, "any.dims"},
    {&any_at_all_kernel, "any"},
    {&sort_kernel, "sort"},
    {&top_k_kernel, "topk"},
    {&fft_of_real_kernel, "_fft_r2c"},
    {&fft_to_real_kernel, "_fft_c2r"},
    {&cross_distances_kernel, "_cdist_forward"},
    {&pair_distances_kernel, "_pdist_forward"},
    {0},
};
