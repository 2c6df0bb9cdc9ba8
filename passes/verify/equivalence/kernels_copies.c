/* Operators that make a tensor from constants and from the elements of others. */
#include <math.h>

#include "passes/verify/equivalence/call.h"

/* ---- Constants ---- */

/* A tensor as it is, or a number as a tensor of no dimensions. `0`, `0.0` and `False` fill
 * alike. */
static const struct tensor *filling(struct element_call *call, const struct argument *value,
                                    enum dtype dtype) {
    if (value->kind == ARGUMENT_TENSOR) {
        return call_tensor(call, value->value);
    }
    struct argument plain = *value;
    if (value->kind == ARGUMENT_FLOAT || value->kind == ARGUMENT_BOOL) {
        double number = argument_to_double(value);
        if (fabs(number) < 0x1p53 && number == trunc(number) && !(number == 0 && signbit(number))) {
            plain = argument_int((int64_t)number);
        }
    }
    uint64_t identity = machine_identify(call->machine, &plain, NULL);
    bool is_zero = identity == machine_identify_sym(call->machine, 0, 0);
    struct source source = source_create(hash_pair(identity, dtype), dtype, call->check->node);
    return tensor_create(call->check, &(struct tensor){0}, dtype,
                         is_zero ? source_of_zeros : source);
}

static void give_filled(struct element_call *call, struct argument value) {
    call_give_broadcast(call, filling(call, &value, call_result(call)->coding.dtype));
}

static void fill(struct element_call *call, const struct argument *shape,
                 const struct argument *value) {
    (void)shape;
    give_filled(call, *value);
}
KERNEL(element_call, fill, ANY, ANY);

static void new_full(struct element_call *call, const struct node *node) {
    give_filled(call, node->arguments[2]);
}
BOXED_KERNEL(element_call, new_full);

static void scalar_tensor(struct element_call *call, const struct argument *value) {
    give_filled(call, *value);
}
KERNEL(element_call, scalar_tensor, ANY);

static void zeros(struct element_call *call, const struct node *node) {
    (void)node;
    give_filled(call, argument_int(0));
}
BOXED_KERNEL(element_call, zeros);

static void ones(struct element_call *call, const struct node *node) {
    (void)node;
    give_filled(call, argument_int(1));
}
BOXED_KERNEL(element_call, ones);

static void empty(struct element_call *call, const struct node *node) {
    (void)node;
    enum dtype dtype = call_result(call)->coding.dtype;
    call_give_broadcast(
        call, tensor_create(call->check, &(struct tensor){0}, dtype, source_of_undefined));
}
BOXED_KERNEL(element_call, empty);

/* With `wraps`, a tall matrix gets one more diagonal after each gap of a row. */
static void fill_diagonal(struct element_call *call, value_id self, const struct argument *value,
                          bool wraps) {
    struct check *check = call->check;
    struct tensor *tensor = call_tensor(call, self);
    check_require(check, tensor->rank >= 2);
    int64_t height = tensor->dimensions[0].size;
    int64_t width = tensor->dimensions[1].size;
    struct tensor *diagonal = tensor_view(check, tensor, 1);
    struct dimension *line = diagonal->dimensions;
    line->size = height < width ? height : width;
    for (uint32_t i = 0; i < tensor->rank; i++) {
        check_require(check, tensor->rank == 2 || tensor->dimensions[i].size == height);
        line->stride += tensor->dimensions[i].stride;
    }
    const struct tensor *source = filling(call, value, tensor->coding.dtype);
    tensor_assign(check, diagonal, source);
    for (int64_t row = width + 1; wraps && width > 0 && row < height; row += width + 1) {
        check_spend(check);
        diagonal->offset = tensor->offset + row * tensor->dimensions[0].stride;
        line->size = height - row < width ? height - row : width;
        tensor_assign(check, diagonal, source);
    }
    call_give(call, tensor);
}
KERNEL(element_call, fill_diagonal, TENSOR, ANY, BOOL);

/* ---- Scatters ---- */

/* PyTorch copies the operand's whole storage and keeps its strides, unless one of them is 0. */
static struct tensor *copy_with_strides(struct element_call *call, value_id self) {
    struct tensor *copy = tensor_alias(call->check, call_tensor(call, self));
    for (uint32_t i = 0; i < copy->rank; i++) {
        if (copy->dimensions[i].size > 1 && copy->dimensions[i].stride == 0) {
            return tensor_copy(call->check, copy);
        }
    }
    copy->storage = COPY_ARRAY(call->check->context, struct storage, copy->storage, 1);
    copy->storage->aliases_unknown = false;
    return copy;
}

static void give_scattered(struct element_call *call, struct tensor *copy,
                           const struct tensor *region, value_id source) {
    tensor_assign(call->check, region, call_tensor(call, source));
    call_give(call, copy);
}

static void slice_scatter(struct element_call *call, value_id self, value_id source, int64_t dim,
                          sym start, sym end, sym step) {
    struct tensor *copy = copy_with_strides(call, self);
    give_scattered(call, copy, call_slice(call, copy, dim, start, end, step), source);
}
KERNEL(element_call, slice_scatter, TENSOR, TENSOR, INT, OPTIONAL_SYM, OPTIONAL_SYM, SYM);

static void select_scatter(struct element_call *call, value_id self, value_id source, int64_t dim,
                           sym index) {
    struct tensor *copy = copy_with_strides(call, self);
    give_scattered(call, copy, call_select(call, copy, dim, index), source);
}
KERNEL(element_call, select_scatter, TENSOR, TENSOR, INT, SYM);

static void diagonal_scatter(struct element_call *call, value_id self, value_id source,
                             int64_t offset, int64_t dim1, int64_t dim2) {
    struct tensor *copy = copy_with_strides(call, self);
    give_scattered(call, copy, call_diagonal(call, copy, offset, dim1, dim2), source);
}
KERNEL(element_call, diagonal_scatter, TENSOR, TENSOR, INT, INT, INT);

static void as_strided_scatter(struct element_call *call, value_id self, value_id source,
                               struct sym_list sizes, struct sym_list strides, sym offset) {
    struct tensor *copy = copy_with_strides(call, self);
    give_scattered(call, copy, call_strided(call, copy, sizes, strides, offset), source);
}
KERNEL(element_call, as_strided_scatter, TENSOR, TENSOR, SYMS, SYMS, OPTIONAL_SYM);

/* ---- Joining ---- */

static void concatenate(struct element_call *call, const struct argument *tensors, int64_t dim) {
    struct check *check = call->check;
    const struct tensor *result = call_result(call);
    uint32_t at = tensor_dimension(check, result->rank, dim);
    int64_t start = 0;
    FOR_EACH_LEAF (leaf, tensors, 1) {
        check_spend(check);
        struct tensor *piece = tensor_alias(check, call_tensor(call, leaf->value));
        if (call->node->op->id == OP_STACK) {
            check_require(check, at <= piece->rank);
            tensor_insert_dimension(check, piece, at, (struct dimension){1, 0});
        }
        /* For old programs' sake, `cat` skips an empty vector whatever the rank. */
        if (piece->rank != 1 || piece->dimensions[0].size != 0) {
            check_require(check, piece->rank == result->rank);
            struct tensor *place = tensor_alias(check, result);
            tensor_narrow(check, place, at, start, piece->dimensions[at].size);
            tensor_assign(check, place, piece);
            start += piece->dimensions[at].size;
        }
    }
    check_require(check, start == result->dimensions[at].size);
    call_give_result(call);
}
KERNEL(element_call, concatenate, ANY, INT);

/* From a tensor of one element, any index that is in range selects that one. */
static void index_select(struct element_call *call, value_id self) {
    const struct tensor *tensor = call_tensor(call, self);
    if (tensor_count(call->check, tensor) == 1) {
        call_give_broadcast(call, tensor);
    } else {
        call_compute(call);
    }
}
KERNEL(element_call, index_select, TENSOR);

const struct kernel_entry element_copy_kernels[] = {
    {&fill_kernel, "full full_like fill.Scalar fill.Tensor copy"},
    {&new_full_kernel, "new_full"},
    {&scalar_tensor_kernel, "scalar_tensor"},
    {&zeros_kernel, "zeros zeros_like new_zeros zero"},
    {&ones_kernel, "ones ones_like new_ones"},
    {&empty_kernel, "empty.memory_format empty_like empty_permuted empty_strided new_empty "
                    "new_empty_strided"},
    {&fill_diagonal_kernel, "fill_diagonal_"},
    {&slice_scatter_kernel, "slice_scatter"},
    {&select_scatter_kernel, "select_scatter"},
    {&diagonal_scatter_kernel, "diagonal_scatter"},
    {&as_strided_scatter_kernel, "as_strided_scatter"},
    {&concatenate_kernel, "cat concat concatenate stack"},
    {&index_select_kernel, "index_select"},
    {0},
};
