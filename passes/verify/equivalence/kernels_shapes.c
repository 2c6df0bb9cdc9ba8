/* Views of all of a tensor in another shape or order. */
#include "passes/verify/equivalence/call.h"

/* ---- Reshapes ---- */

static void give_reshaped(struct element_call *call, const struct tensor *tensor,
                          const struct tensor *shape) {
    struct tensor *view = tensor_reshape(call->check, tensor, shape);
    if (!view) {
        view = tensor_reshape(call->check, tensor_copy(call->check, tensor), shape);
    }
    call_give(call, view);
}

/* PyTorch fails where the strides do not fit, so the recorded types cannot be true. */
static void give_view(struct element_call *call, const struct tensor *tensor,
                      const struct tensor *shape) {
    struct tensor *view = tensor_reshape(call->check, tensor, shape);
    check_require(call->check, view != NULL);
    call_give(call, view);
}

static struct tensor *inferred_shape(struct element_call *call, value_id self,
                                     struct sym_list sizes) {
    struct tensor *shape = call_shape(call, sizes);
    for (uint32_t i = 0; i < shape->rank; i++) {
        if (shape->dimensions[i].size == -1) {
            shape->dimensions[i].size = 1;
            int64_t others = tensor_count(call->check, shape);
            check_require(call->check, others > 0);
            shape->dimensions[i].size = tensor_count(call->check, call_tensor(call, self)) / others;
        }
    }
    return shape;
}

static void reshape(struct element_call *call, value_id self, struct sym_list sizes) {
    give_reshaped(call, call_tensor(call, self), inferred_shape(call, self, sizes));
}
KERNEL(element_call, reshape, TENSOR, SYMS);

/* `view_copy` takes any strides. */
static void plain_view(struct element_call *call, value_id self, struct sym_list sizes) {
    (op_has(call->node->op, OP_IS_VIEW_COPY) ? give_reshaped : give_view)(
        call, call_tensor(call, self), inferred_shape(call, self, sizes));
}
KERNEL(element_call, plain_view, TENSOR, SYMS);

static void reshape_as_recorded(struct element_call *call, value_id self) {
    give_reshaped(call, call_tensor(call, self), call_result(call));
}
KERNEL(element_call, reshape_as_recorded, TENSOR);

/* With no dimension to merge or add, this and the next return the operand itself. */
static void flatten(struct element_call *call, value_id self) {
    struct tensor *tensor = call_tensor(call, self);
    if (tensor->rank == call_result(call)->rank) {
        call_give(call, tensor);
    } else {
        give_reshaped(call, tensor, call_result(call));
    }
}
KERNEL(element_call, flatten, TENSOR);

static void at_least(struct element_call *call, const struct argument *tensors) {
    FOR_EACH_LEAF (leaf, tensors, 1) {
        struct tensor *tensor = call_tensor(call, leaf->value);
        if (tensor->rank == call_result(call)->rank) {
            call_give(call, tensor);
        } else {
            give_view(call, tensor, call_result(call));
        }
    }
}
KERNEL(element_call, at_least, ANY);

static void view_as_recorded(struct element_call *call, value_id self) {
    give_view(call, call_tensor(call, self), call_result(call));
}
KERNEL(element_call, view_as_recorded, TENSOR);

/* Unlike `reshape(-1)`, it copies a tensor with even gaps. */
static void ravel(struct element_call *call, value_id self) {
    const struct tensor *tensor = call_tensor(call, self);
    bool is_packed = tensor_is_packed(call->check, tensor, NULL);
    give_reshaped(call, is_packed ? tensor : tensor_copy(call->check, tensor), call_result(call));
}
KERNEL(element_call, ravel, TENSOR);

/* ---- Broadcasts ---- */

static void give_broadcast(struct element_call *call, const struct tensor *tensor,
                           const struct tensor *shape) {
    struct tensor *view = tensor_broadcast(call->check, tensor, shape);
    check_require(call->check, view != NULL);
    call_give(call, view);
}

static void expand(struct element_call *call, value_id self, struct sym_list sizes) {
    const struct tensor *tensor = call_tensor(call, self);
    struct tensor *shape = call_shape(call, sizes);
    check_require(call->check, shape->rank >= tensor->rank);
    for (uint32_t i = 0; i < tensor->rank; i++) {
        int64_t *size = &shape->dimensions[shape->rank - tensor->rank + i].size;
        *size = *size == -1 ? tensor->dimensions[i].size : *size;
    }
    give_broadcast(call, tensor, shape);
}
KERNEL(element_call, expand, TENSOR, SYMS);

static void expand_as_recorded(struct element_call *call, const struct argument *tensors) {
    FOR_EACH_LEAF (leaf, tensors, 1) {
        give_broadcast(call, call_tensor(call, leaf->value), call_result(call));
    }
}
KERNEL(element_call, expand_as_recorded, ANY);

static void meshgrid(struct element_call *call, const struct argument *tensors) {
    const struct argument *indexing = node_argument(call->node, SPAN("indexing"));
    bool swaps = indexing && span_equal(argument_text(indexing), SPAN("xy")) && tensors->count > 1;
    FOR_EACH_LEAF (leaf, tensors, 1) {
        const struct tensor *line = call_tensor(call, leaf->value);
        struct tensor *view = tensor_view(call->check, line, tensors->count);
        for (uint32_t i = 0; i < view->rank; i++) {
            bool along = line->rank == 1 && call->given == (swaps && i < 2 ? 1 - i : i);
            view->dimensions[i] = along ? line->dimensions[0] : (struct dimension){1, 0};
        }
        give_broadcast(call, view, call_result(call));
    }
}
KERNEL(element_call, meshgrid, ANY);

/* ---- Permutations ---- */

static void permute(struct element_call *call, value_id self, struct sym_list dims) {
    const struct tensor *tensor = call_tensor(call, self);
    check_require(call->check, dims.count == tensor->rank);
    struct tensor *view = tensor_view(call->check, tensor, tensor->rank);
    for (uint32_t i = 0; i < view->rank; i++) {
        uint32_t from = tensor_dimension(call->check, view->rank, dims.items[i]);
        view->dimensions[i] = tensor->dimensions[from];
    }
    call_give(call, view);
}
KERNEL(element_call, permute, TENSOR, SYMS);

static struct tensor *transposed(struct element_call *call, value_id self, int64_t dim0,
                                 int64_t dim1) {
    const struct tensor *tensor = call_tensor(call, self);
    struct tensor *view = tensor_alias(call->check, tensor);
    uint32_t a = tensor_dimension(call->check, view->rank, dim0);
    uint32_t b = tensor_dimension(call->check, view->rank, dim1);
    view->dimensions[a] = tensor->dimensions[b];
    view->dimensions[b] = tensor->dimensions[a];
    return view;
}

static void transpose(struct element_call *call, value_id self, int64_t dim0, int64_t dim1) {
    call_give(call, transposed(call, self, dim0, dim1));
}
KERNEL(element_call, transpose, TENSOR, INT, INT);

static void transpose_matrix(struct element_call *call, value_id self) {
    transpose(call, self, -1, call_tensor(call, self)->rank < 2 ? -1 : -2);
}
KERNEL(element_call, transpose_matrix, TENSOR);

static void adjoint(struct element_call *call, value_id self) {
    struct tensor *view = transposed(call, self, -1, call_tensor(call, self)->rank < 2 ? -1 : -2);
    view->coding.conjugated ^= dtype_category(view->coding.dtype) == CATEGORY_COMPLEX;
    call_give(call, view);
}
KERNEL(element_call, adjoint, TENSOR);

static void reverse_dimensions(struct element_call *call, value_id self) {
    sym dims[MAX_RANK];
    uint32_t rank = call_tensor(call, self)->rank;
    for (uint32_t i = 0; i < rank; i++) {
        dims[i] = rank - 1 - i;
    }
    permute(call, self, (struct sym_list){dims, rank});
}
KERNEL(element_call, reverse_dimensions, TENSOR);

static void move_dimensions(struct element_call *call, value_id self, struct sym_list sources,
                            struct sym_list destinations) {
    uint32_t rank = call_tensor(call, self)->rank;
    check_require(call->check, sources.count == destinations.count);
    sym dims[MAX_RANK + 1] = {0};
    uint64_t moved = 0;
    uint64_t filled = 0;
    for (uint32_t i = 0; i < sources.count; i++) {
        uint32_t place = tensor_dimension(call->check, rank, destinations.items[i]);
        dims[place] = tensor_dimension(call->check, rank, sources.items[i]);
        moved |= UINT64_C(1) << dims[place];
        filled |= UINT64_C(1) << place;
    }
    for (uint32_t place = 0; place < rank; place++) {
        if (!(filled >> place & 1)) {
            dims[place] = __builtin_ctzll(~moved);
            moved |= UINT64_C(1) << dims[place];
        }
    }
    permute(call, self, (struct sym_list){dims, rank});
}
KERNEL(element_call, move_dimensions, TENSOR, SYMS, SYMS);

static void move_dimension(struct element_call *call, value_id self, sym source, sym destination) {
    move_dimensions(call, self, (struct sym_list){&source, 1}, (struct sym_list){&destination, 1});
}
KERNEL(element_call, move_dimension, TENSOR, SYM, SYM);

/* ---- Einsum, which is a view if it has one operand and sums nothing ---- */

enum {
    /* The dimensions under an ellipsis are labelled from 0, below all letters. */
    LABEL_COUNT = 128,
};

/* Reads the labels of one side of an equation, and returns their number. */
static uint32_t read_labels(struct element_call *call, struct span text, uint32_t hidden,
                            uint8_t *labels) {
    uint32_t count = 0;
    for (size_t i = 0; i < text.size; i++) {
        bool is_ellipsis = text.data[i] == '.';
        uint32_t added = is_ellipsis ? hidden : text.data[i] != ' ';
        check_require(call->check, count + added <= MAX_RANK);
        for (uint32_t j = 0; j < added; j++) {
            labels[count++] = is_ellipsis ? j : (uint8_t)text.data[i] % LABEL_COUNT;
        }
        i += is_ellipsis ? 2 : 0;
    }
    return count;
}

static void einsum(struct element_call *call, const struct argument *equation,
                   const struct argument *tensors) {
    if (tensors->count != 1) {
        call_compute(call);
        return;
    }
    const struct tensor *tensor = call_tensor(call, tensors->items[0].value);
    struct span text = argument_text(equation);
    const char *arrow = text.size ? memmem(text.data, text.size, "->", 2) : NULL;
    struct span left = {text.data, arrow ? (size_t)(arrow - text.data) : text.size};
    uint8_t labels[MAX_RANK] = {0};
    uint32_t named = read_labels(call, left, 0, labels);
    check_require(call->check, named <= tensor->rank);
    uint32_t hidden = tensor->rank - named;
    check_require(call->check, read_labels(call, left, hidden, labels) == tensor->rank);

    struct dimension by_label[LABEL_COUNT] = {{0}};
    uint8_t uses[LABEL_COUNT] = {0};
    uint32_t distinct = 0;
    for (uint32_t i = 0; i < tensor->rank; i++) {
        distinct += uses[labels[i]]++ == 0;
        by_label[labels[i]].size = tensor->dimensions[i].size;
        by_label[labels[i]].stride += tensor->dimensions[i].stride;
    }
    uint32_t kept = 0;
    if (arrow) {
        kept =
            read_labels(call, (struct span){arrow + 2, text.size - left.size - 2}, hidden, labels);
    }
    for (uint32_t label = 0; !arrow && label < LABEL_COUNT; label++) {
        if (uses[label] == 1) {
            labels[kept++] = label;
        }
    }
    if (kept != distinct) {
        call_compute(call);
        return;
    }
    struct tensor *view = tensor_view(call->check, tensor, kept);
    for (uint32_t i = 0; i < kept; i++) {
        view->dimensions[i] = by_label[labels[i]];
    }
    call_give(call, view);
}
KERNEL(element_call, einsum, ANY, ANY);

const struct kernel_entry element_shape_kernels[] = {
    {&reshape_kernel, "reshape"},
    {&plain_view_kernel, "view _unsafe_view"},
    {&reshape_as_recorded_kernel, "reshape_as"},
    {&view_as_recorded_kernel, "unflatten.int view_as unsqueeze squeeze squeeze.dim squeeze.dims"},
    {&flatten_kernel, "flatten.using_ints"},
    {&at_least_kernel, "atleast_1d atleast_2d atleast_3d atleast_1d.Sequence "
                       "atleast_2d.Sequence atleast_3d.Sequence"},
    {&ravel_kernel, "ravel"},
    {&expand_kernel, "expand broadcast_to"},
    {&expand_as_recorded_kernel, "expand_as broadcast_tensors"},
    {&meshgrid_kernel, "meshgrid meshgrid.indexing"},
    {&permute_kernel, "permute"},
    {&transpose_kernel, "transpose.int swapaxes swapdims"},
    {&transpose_matrix_kernel, "t mT"},
    {&adjoint_kernel, "adjoint mH matrix_H"},
    {&reverse_dimensions_kernel, "numpy_T"},
    {&move_dimensions_kernel, "movedim.intlist moveaxis.intlist"},
    {&move_dimension_kernel, "movedim.int moveaxis.int"},
    {&einsum_kernel, "einsum"},
    {0},
};
