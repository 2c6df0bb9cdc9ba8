/* Views that hold all of their operand: reshapes, permutes and broadcasts.
 *
 * A kernel's `self` is there for the signature. What it needs of the operand is in `call`. */
#include "passes/ops/view.h"

/* ---- Reshapes ---- */

static void require_sizes(const struct view_call *call, struct sym_list sizes) {
    view_require(call, sizes.count <= MAX_RANK, "it has too many dimensions");
    for (uint32_t d = 0; d < sizes.count; d++) {
        view_require(call, !sym_is_constant(sizes.items[d]) || sizes.items[d] >= -1,
                     "a size is negative");
    }
}

/* Replaces dimensions `first` up to `end` by `parts`, one of which may be -1. */
static void regroup(struct view_call *call, uint32_t first, uint32_t end, struct sym_list parts) {
    struct sym_table *syms = call->program->syms;
    const struct tensor_type *from = call->type;
    require_sizes(call, parts);
    sym sizes[2 * MAX_RANK];
    sym *inferred = NULL;
    sym given = 1;
    uint32_t rank = 0;
    for (; rank < first; rank++) {
        sizes[rank] = from->sizes[rank];
    }
    for (uint32_t i = 0; i < parts.count; i++, rank++) {
        sizes[rank] = parts.items[i];
        if (parts.items[i] == -1) {
            view_require(call, !inferred, "two sizes are -1");
            inferred = &sizes[rank];
        } else {
            given = sym_mul(syms, given, parts.items[i]);
        }
    }
    if (inferred) {
        view_require(call, given != 0, "a size of -1 stands beside one of 0");
        *inferred = sym_floor_div(syms, sym_product(syms, from->sizes + first, end - first), given);
    }
    for (uint32_t d = end; d < from->rank; d++) {
        sizes[rank++] = from->sizes[d];
    }
    view_reshape(call, sizes, rank);
}

static void view_view(struct view_call *call, value_id self, struct sym_list sizes) {
    (void)self;
    regroup(call, 0, call->type->rank, sizes);
}
KERNEL(view_call, view_view, TENSOR, SYMS);

static void reshape_view(struct view_call *call, value_id self, struct sym_list sizes) {
    view_view(call, self, sizes);
    call->sharing = SHARING_IF_STRIDES_FIT;
}
KERNEL(view_call, reshape_view, TENSOR, SYMS);

/* The sizes come from another tensor, so the recorded type is where we learn them. */
static void view_as_view(struct view_call *call, value_id self) {
    (void)self;
    view_reshape(call, call->recorded->sizes, call->recorded->rank);
}
KERNEL(view_call, view_as_view, TENSOR);

static void reshape_as_view(struct view_call *call, value_id self) {
    view_as_view(call, self);
    call->sharing = SHARING_IF_STRIDES_FIT;
}
KERNEL(view_call, reshape_as_view, TENSOR);

static void flatten_view(struct view_call *call, value_id self, int64_t start, int64_t end) {
    (void)self;
    uint32_t rank = call->type->rank;
    uint32_t first = view_dim(call, start, rank);
    uint32_t last = view_dim(call, end, rank);
    view_require(call, first <= last, "its first dimension is after its last");
    call->sharing = rank && first == last ? SHARING_IS_OPERAND : SHARING_IF_STRIDES_FIT;
    regroup(call, first, rank ? last + 1 : 0, (struct sym_list){(sym[]){-1}, 1});
}
KERNEL(view_call, flatten_view, TENSOR, INT, INT);

static void unflatten_view(struct view_call *call, value_id self, int64_t dim,
                           struct sym_list sizes) {
    (void)self;
    view_require(call, call->type->rank > 0, "its operand has no dimension");
    uint32_t at = view_dim(call, dim, call->type->rank);
    regroup(call, at, at + 1, sizes);
}
KERNEL(view_call, unflatten_view, TENSOR, INT, SYMS);

static void unsqueeze_view(struct view_call *call, value_id self, int64_t dim) {
    (void)self;
    uint32_t at = view_dim(call, dim, call->type->rank + 1);
    regroup(call, at, at, (struct sym_list){(sym[]){1}, 1});
}
KERNEL(view_call, unsqueeze_view, TENSOR, INT);

static void squeeze_among(struct view_call *call, uint64_t dims) {
    sym sizes[MAX_RANK];
    uint32_t rank = 0;
    for (uint32_t d = 0; d < call->type->rank; d++) {
        sym size = call->type->sizes[d];
        /* As in the trace, a size that depends on data stays. */
        bool may_be_one = size != 1 && !sym_proves_less(call->program->syms, 1, size) &&
                          !sym_proves_less(call->program->syms, size, 1);
        call->squeezed_if_one |= dims & (uint64_t)may_be_one << d;
        if (!(dims >> d & 1) || equal_as_traced(call->program->syms, size, 1) != ANSWER_YES) {
            sizes[rank++] = size;
        }
    }
    view_reshape(call, sizes, rank);
}

static void squeeze_all_view(struct view_call *call, value_id self) {
    (void)self;
    squeeze_among(call, UINT64_MAX);
}
KERNEL(view_call, squeeze_all_view, TENSOR);

static void squeeze_dims_view(struct view_call *call, value_id self, struct sym_list dims) {
    (void)self;
    uint64_t chosen = 0;
    for (uint32_t i = 0; i < dims.count; i++) {
        chosen |= UINT64_C(1) << view_dim(call, dims.items[i], call->type->rank);
    }
    squeeze_among(call, chosen);
}
KERNEL(view_call, squeeze_dims_view, TENSOR, SYMS);

static void squeeze_dim_view(struct view_call *call, value_id self, int64_t dim) {
    squeeze_dims_view(call, self, (struct sym_list){&dim, 1});
}
KERNEL(view_call, squeeze_dim_view, TENSOR, INT);

static void at_least_view(struct view_call *call, const struct argument *tensors) {
    (void)tensors;
    view_reshape(call, call->recorded->sizes, call->recorded->rank);
    call->sharing = call->step_count ? SHARING_ALIASES : SHARING_IS_OPERAND;
}
KERNEL(view_call, at_least_view, ANY);

/* ---- Permutes ---- */

static void permute_view(struct view_call *call, value_id self, struct sym_list dims) {
    (void)self;
    view_require(call, dims.count == call->type->rank, "it does not list every dimension");
    uint8_t order[MAX_RANK];
    uint64_t seen = 0;
    for (uint32_t d = 0; d < dims.count; d++) {
        order[d] = (uint8_t)view_dim(call, dims.items[d], dims.count);
        view_require(call, !(seen >> order[d] & 1), "it lists a dimension twice");
        seen |= UINT64_C(1) << order[d];
    }
    view_permute(call, order);
}
KERNEL(view_call, permute_view, TENSOR, SYMS);

static void transpose_view(struct view_call *call, value_id self, int64_t one, int64_t other) {
    (void)self;
    uint32_t a = view_dim(call, one, call->type->rank);
    uint32_t b = view_dim(call, other, call->type->rank);
    uint8_t order[MAX_RANK];
    for (uint32_t d = 0; d < call->type->rank; d++) {
        order[d] = (uint8_t)(d == a || d == b ? a + b - d : d);
    }
    view_permute(call, order);
}
KERNEL(view_call, transpose_view, TENSOR, INT, INT);

static void matrix_transpose_view(struct view_call *call, value_id self) {
    if (call->type->rank >= 2) {
        transpose_view(call, self, -2, -1);
    }
}
KERNEL(view_call, matrix_transpose_view, TENSOR);

static void adjoint_view(struct view_call *call, value_id self) {
    matrix_transpose_view(call, self);
    if (dtype_category(call->type->dtype) == CATEGORY_COMPLEX) {
        view_add(call, step_plain(call->program, STEP_CONJUGATE, call->type));
    }
}
KERNEL(view_call, adjoint_view, TENSOR);

static void reversed_view(struct view_call *call, value_id self) {
    (void)self;
    uint8_t order[MAX_RANK];
    for (uint32_t d = 0; d < call->type->rank; d++) {
        order[d] = (uint8_t)(call->type->rank - 1 - d);
    }
    view_permute(call, order);
}
KERNEL(view_call, reversed_view, TENSOR);

static void move_dims_view(struct view_call *call, value_id self, struct sym_list sources,
                           struct sym_list destinations) {
    (void)self;
    uint32_t rank = call->type->rank;
    view_require(call, sources.count == destinations.count, "its lists differ in length");
    uint8_t order[MAX_RANK];
    uint64_t moved = 0;
    uint64_t filled = 0;
    for (uint32_t i = 0; i < sources.count; i++) {
        uint32_t from = view_dim(call, sources.items[i], rank);
        uint32_t to = view_dim(call, destinations.items[i], rank);
        view_require(call, !(moved >> from & 1) && !(filled >> to & 1), "it repeats a dimension");
        moved |= UINT64_C(1) << from;
        filled |= UINT64_C(1) << to;
        order[to] = (uint8_t)from;
    }
    for (uint32_t from = 0, to = 0; to < rank; to++) {
        if (!(filled >> to & 1)) {
            while (moved >> from & 1) {
                from++;
            }
            order[to] = (uint8_t)from++;
        }
    }
    view_permute(call, order);
}
KERNEL(view_call, move_dims_view, TENSOR, SYMS, SYMS);

static void move_dim_view(struct view_call *call, value_id self, int64_t from, int64_t to) {
    move_dims_view(call, self, (struct sym_list){&from, 1}, (struct sym_list){&to, 1});
}
KERNEL(view_call, move_dim_view, TENSOR, INT, INT);

/* ---- Broadcasts ---- */

static void expand_view(struct view_call *call, value_id self, struct sym_list wanted) {
    (void)self;
    require_sizes(call, wanted);
    sym sizes[MAX_RANK];
    for (uint32_t d = 0; d < wanted.count; d++) {
        uint32_t from_end = wanted.count - d;
        bool kept = wanted.items[d] == -1;
        view_require(call, !kept || from_end <= call->type->rank, "a new dimension has size -1");
        sizes[d] = kept ? call->type->sizes[call->type->rank - from_end] : wanted.items[d];
    }
    view_expand(call, sizes, wanted.count);
}
KERNEL(view_call, expand_view, TENSOR, SYMS);

static void broadcast_view(struct view_call *call, const struct argument *operands) {
    (void)operands;
    view_expand(call, call->recorded->sizes, call->recorded->rank);
}
KERNEL(view_call, broadcast_view, ANY);

static void meshgrid_view(struct view_call *call, const struct argument *tensors) {
    const struct tensor_type *grid = call->recorded;
    view_require(call, tensors->count == grid->rank, "it needs a dimension for each operand");
    const struct argument *indexing = node_argument(call->node, SPAN("indexing"));
    bool swapped = indexing && span_equal(argument_text(indexing), SPAN("xy")) && grid->rank > 1;
    uint32_t along = swapped && call->index < 2 ? 1 - call->index : call->index;
    sym line[MAX_RANK];
    for (uint32_t d = 0; d < grid->rank; d++) {
        line[d] = d == along ? grid->sizes[d] : 1;
    }
    view_reshape(call, line, grid->rank);
    view_expand(call, grid->sizes, grid->rank);
}
KERNEL(view_call, meshgrid_view, ANY);

const struct kernel_entry view_shape_kernels[] = {
    {&view_view_kernel, "view _unsafe_view"},
    {&reshape_view_kernel, "reshape"},
    {&view_as_view_kernel, "view_as"},
    {&reshape_as_view_kernel, "reshape_as _reshape_from_tensor"},
    {&flatten_view_kernel, "flatten.using_ints"},
    {&unflatten_view_kernel, "unflatten.int"},
    {&unsqueeze_view_kernel, "unsqueeze"},
    {&squeeze_all_view_kernel, "squeeze"},
    {&squeeze_dims_view_kernel, "squeeze.dims"},
    {&squeeze_dim_view_kernel, "squeeze.dim"},
    {&at_least_view_kernel, "atleast_1d atleast_2d atleast_3d atleast_1d.Sequence "
                            "atleast_2d.Sequence atleast_3d.Sequence"},
    {&permute_view_kernel, "permute"},
    {&transpose_view_kernel, "transpose.int swapaxes swapdims"},
    {&matrix_transpose_view_kernel, "t mT"},
    {&adjoint_view_kernel, "adjoint mH matrix_H"},
    {&reversed_view_kernel, "numpy_T"},
    {&move_dims_view_kernel, "movedim.intlist moveaxis.intlist"},
    {&move_dim_view_kernel, "movedim.int moveaxis.int"},
    {&expand_view_kernel, "expand broadcast_to"},
    {&broadcast_view_kernel, "expand_as broadcast_tensors"},
    {&meshgrid_view_kernel, "meshgrid meshgrid.indexing"},
    {0},
};
