/* Views of a part of a tensor. */
#include "passes/verify/equivalence/call.h"

static int64_t clamp_index(int64_t index, int64_t least, int64_t size) {
    index += index < 0 ? size : 0;
    return index < least ? least : index > size ? size : index;
}

struct tensor *call_slice(struct element_call *call, const struct tensor *tensor, int64_t dim,
                          sym start, sym end, sym step) {
    struct tensor *view = tensor_alias(call->check, tensor);
    uint32_t at = tensor_dimension(call->check, view->rank, dim);
    struct dimension *dimension = &view->dimensions[at];
    int64_t size = dimension->size;
    int64_t first = start == SYM_NONE ? 0 : clamp_index(call_number(call, start), 0, size);
    int64_t limit = end == SYM_NONE ? size : clamp_index(call_number(call, end), first, size);
    int64_t stride = call_number(call, step);
    check_require(call->check, stride > 0);
    tensor_narrow(call->check, view, at, first, limit - first);
    if (dimension->size > 1) {
        dimension->size = (dimension->size - 1) / stride + 1;
        stride = dimension->size > 1 ? stride : 1;
        dimension->stride = check_multiply_add(call->check, dimension->stride, stride, 0);
    }
    return view;
}

static struct tensor *narrowed(struct element_call *call, const struct tensor *tensor, uint32_t dim,
                               int64_t start, int64_t length) {
    struct tensor *view = tensor_alias(call->check, tensor);
    tensor_narrow(call->check, view, dim, start < 0 ? start + view->dimensions[dim].size : start,
                  length);
    return view;
}

struct tensor *call_select(struct element_call *call, const struct tensor *tensor, int64_t dim,
                           sym index) {
    uint32_t at = tensor_dimension(call->check, tensor->rank, dim);
    struct tensor *view = narrowed(call, tensor, at, call_number(call, index), 1);
    tensor_remove_dimension(view, at);
    return view;
}

struct tensor *call_diagonal(struct element_call *call, const struct tensor *tensor, int64_t offset,
                             int64_t dim1, int64_t dim2) {
    struct check *check = call->check;
    uint32_t rows = tensor_dimension(check, tensor->rank, dim1);
    uint32_t columns = tensor_dimension(check, tensor->rank, dim2);
    check_require(check, rows != columns);
    struct tensor *view = call_slice(call, tensor, offset < 0 ? rows : columns,
                                     offset < 0 ? -offset : offset, SYM_NONE, 1);
    struct dimension a = view->dimensions[rows];
    struct dimension b = view->dimensions[columns];
    tensor_remove_dimension(view, rows > columns ? rows : columns);
    tensor_remove_dimension(view, rows > columns ? columns : rows);
    struct dimension diagonal = {a.size < b.size ? a.size : b.size, a.stride + b.stride};
    tensor_insert_dimension(check, view, view->rank, diagonal);
    return view;
}

struct tensor *call_strided(struct element_call *call, const struct tensor *tensor,
                            struct sym_list sizes, struct sym_list strides, sym offset) {
    check_require(call->check, sizes.count == strides.count);
    struct tensor *view = tensor_view(call->check, tensor, sizes.count);
    for (uint32_t i = 0; i < view->rank; i++) {
        view->dimensions[i] = (struct dimension){call_number(call, sizes.items[i]),
                                                 call_number(call, strides.items[i])};
    }
    view->offset = offset == SYM_NONE ? view->offset : call_number(call, offset);
    if (tensor_end(call->check, view) > view->storage->size) {
        call->check->doubt = "A view reaches past the memory that we know of.";
    }
    return view;
}

static void slice(struct element_call *call, value_id self, int64_t dim, sym start, sym end,
                  sym step) {
    call_give(call, call_slice(call, call_tensor(call, self), dim, start, end, step));
}
KERNEL(element_call, slice, TENSOR, INT, OPTIONAL_SYM, OPTIONAL_SYM, SYM);

static void narrow(struct element_call *call, value_id self, int64_t dim, sym start, sym length) {
    const struct tensor *tensor = call_tensor(call, self);
    call_give(call, narrowed(call, tensor, tensor_dimension(call->check, tensor->rank, dim),
                             call_number(call, start), call_number(call, length)));
}
KERNEL(element_call, narrow, TENSOR, INT, SYM, SYM);

static void select_one(struct element_call *call, value_id self, int64_t dim, sym index) {
    call_give(call, call_select(call, call_tensor(call, self), dim, index));
}
KERNEL(element_call, select_one, TENSOR, INT, SYM);

static void unbind(struct element_call *call, value_id self, int64_t dim) {
    for (uint32_t i = 0; i < call->slots.count; i++) {
        call_give(call, call_select(call, call_tensor(call, self), dim, i));
    }
}
KERNEL(element_call, unbind, TENSOR, INT);

static void diagonal(struct element_call *call, value_id self, int64_t offset, int64_t dim1,
                     int64_t dim2) {
    call_give(call, call_diagonal(call, call_tensor(call, self), offset, dim1, dim2));
}
KERNEL(element_call, diagonal, TENSOR, INT, INT, INT);

static void unfold(struct element_call *call, value_id self, int64_t dim, int64_t size,
                   int64_t step) {
    struct tensor *view = tensor_alias(call->check, call_tensor(call, self));
    struct dimension window = {size, 1};
    if (view->rank > 0) {
        struct dimension *windows =
            &view->dimensions[tensor_dimension(call->check, view->rank, dim)];
        check_require(call->check, size >= 0 && size <= windows->size && step > 0);
        window.stride = windows->stride;
        *windows = (struct dimension){(windows->size - size) / step + 1,
                                      check_multiply_add(call->check, windows->stride, step, 0)};
    }
    tensor_insert_dimension(call->check, view, view->rank, window);
    call_give(call, view);
}
KERNEL(element_call, unfold, TENSOR, INT, INT, INT);

static void as_strided(struct element_call *call, value_id self, struct sym_list sizes,
                       struct sym_list strides, sym offset) {
    call_give(call, call_strided(call, call_tensor(call, self), sizes, strides, offset));
}
KERNEL(element_call, as_strided, TENSOR, SYMS, SYMS, OPTIONAL_SYM);

static void reshape_alias(struct element_call *call, value_id self, struct sym_list sizes,
                          struct sym_list strides) {
    as_strided(call, self, sizes, strides, SYM_NONE);
}
KERNEL(element_call, reshape_alias, TENSOR, SYMS, SYMS);

/* ---- Splits ---- */

/* `hsplit` and its kin have the dimension in their name. */
static uint32_t split_dimension(struct element_call *call, const struct tensor *tensor) {
    const struct node *node = call->node;
    enum op_id id = node->op->id;
    int64_t dim = 0;
    if (node->argument_count > 2) {
        dim = unbox_int(call->machine->program, node, 2);
    } else if (id == OP_DSPLIT || id == OP_DSPLIT_AT) {
        dim = 2;
    } else if ((id == OP_HSPLIT || id == OP_HSPLIT_AT) && tensor->rank > 1) {
        dim = 1;
    }
    return tensor_dimension(call->check, tensor->rank, dim);
}

/* The pieces lie end to end, so their recorded sizes say where each begins. */
static void split(struct element_call *call, value_id self) {
    const struct tensor *tensor = call_tensor(call, self);
    uint32_t dim = split_dimension(call, tensor);
    for (int64_t start = 0; call->given < call->slots.count;) {
        const struct tensor *piece = call_result(call);
        check_require(call->check, piece->rank == tensor->rank);
        call_give(call, narrowed(call, tensor, dim, start, piece->dimensions[dim].size));
        start += piece->dimensions[dim].size;
    }
}
KERNEL(element_call, split, TENSOR);

static void split_at(struct element_call *call, value_id self, struct sym_list indexes) {
    const struct tensor *tensor = call_tensor(call, self);
    uint32_t dim = split_dimension(call, tensor);
    for (uint32_t i = 0; i <= indexes.count; i++) {
        call_give(call, call_slice(call, tensor, dim, i > 0 ? indexes.items[i - 1] : SYM_NONE,
                                   i < indexes.count ? indexes.items[i] : SYM_NONE, 1));
    }
}
KERNEL(element_call, split_at, TENSOR, SYMS);

/* ---- Pointing a tensor at other memory ---- */

static void set_to_strided(struct element_call *call, const struct argument *self, value_id source,
                           sym offset, struct sym_list sizes, struct sym_list strides) {
    (void)self;
    const struct tensor *base = call_tensor(call, source);
    sym start = check_multiply_add(call->check, call_number(call, offset), 1, base->offset);
    struct tensor *view = call_strided(call, base, sizes, strides.count ? strides : sizes, start);
    if (strides.count == 0) {
        tensor_pack(call->check, view, NULL);
    }
    call_give(call, view);
}
KERNEL(element_call, set_to_strided, ANY, TENSOR, SYM, SYMS, SYMS);

static void set_to(struct element_call *call, const struct argument *self, value_id source) {
    (void)self;
    call_give(call, call_tensor(call, source));
}
KERNEL(element_call, set_to, ANY, TENSOR);

static void set_to_nothing(struct element_call *call, value_id self) {
    (void)self;
    call_give(call, call_result(call));
}
KERNEL(element_call, set_to_nothing, TENSOR);

static void resize(struct element_call *call, value_id self) {
    struct tensor *tensor = call_tensor(call, self);
    struct tensor *layout = call_result(call);
    const struct argument *format = &call->node->arguments[2];
    check_require(call->check,
                  format->kind == ARGUMENT_NONE || format->kind == ARGUMENT_MEMORY_FORMAT);
    if (!tensor_same_sizes(tensor, layout) || format->kind != ARGUMENT_NONE) {
        uint32_t order[MAX_RANK];
        tensor_format_order(call->check, layout->rank, format->integer, order);
        tensor_pack(call->check, layout, order);
        call_resize(call, tensor, layout);
    }
    call_give(call, tensor);
}
KERNEL(element_call, resize, TENSOR);

const struct kernel_entry element_view_kernels[] = {
    {&slice_kernel, "slice.Tensor"},
    {&narrow_kernel, "narrow"},
    {&select_one_kernel, "select.int"},
    {&unbind_kernel, "unbind.int"},
    {&diagonal_kernel, "diagonal linalg_diagonal"},
    {&unfold_kernel, "unfold"},
    {&as_strided_kernel, "as_strided"},
    {&reshape_alias_kernel, "_reshape_alias"},
    {&split_kernel, "split.Tensor split.sizes split_with_sizes chunk tensor_split.sections "
                    "hsplit.int vsplit.int dsplit.int unsafe_chunk unsafe_split.Tensor "
                    "unsafe_split_with_sizes"},
    {&split_at_kernel, "tensor_split.indices hsplit.array vsplit.array dsplit.array"},
    {&set_to_strided_kernel, "set_.source_Tensor_storage_offset"},
    {&set_to_kernel, "set_.source_Tensor"},
    {&set_to_nothing_kernel, "set_"},
    {&resize_kernel, "resize_ resize_as_"},
    {0},
};
