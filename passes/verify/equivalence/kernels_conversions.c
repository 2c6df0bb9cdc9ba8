/* Operators that keep each element in its place, and return their operand if nothing changes. */
#include "passes/verify/equivalence/call.h"

static void give_operand_if(struct element_call *call, bool unchanged, value_id self,
                            void (*otherwise)(struct element_call *call)) {
    if (unchanged) {
        call_give(call, call_tensor(call, self));
    } else {
        otherwise(call);
    }
}

static void give_copy_of_operand(struct element_call *call) {
    call_give_copy(call, call_tensor(call, call->node->arguments[0].value));
}

static void alias(struct element_call *call, value_id self) {
    call_give(call, tensor_alias(call->check, call_tensor(call, self)));
}
KERNEL(element_call, alias, TENSOR);

/* At most tells autograd or the allocator something. Any result is its operand, and no new view. */
static void annotate(struct element_call *call, value_id self) {
    if (call->slots.count) {
        call_give(call, call_tensor(call, self));
    }
}
KERNEL(element_call, annotate, TENSOR);

static void dropout(struct element_call *call, value_id self, const struct argument *share,
                    bool trains) {
    bool is_zero = (share->kind == ARGUMENT_FLOAT || share->kind == ARGUMENT_INT) &&
                   argument_to_double(share) == 0;
    bool is_empty = tensor_count(call->check, call_tensor(call, self)) == 0;
    give_operand_if(call, !trains || is_zero || is_empty, self, call_compute);
}
KERNEL(element_call, dropout, TENSOR, ANY, BOOL);

static void sum_to_size(struct element_call *call, value_id self) {
    bool unchanged = tensor_same_sizes(call_tensor(call, self), call_result(call));
    give_operand_if(call, unchanged, self, call_compute);
}
KERNEL(element_call, sum_to_size, TENSOR);

static void cartesian_product(struct element_call *call, const struct argument *tensors) {
    bool unchanged = tensors->count == 1;
    give_operand_if(call, unchanged, unchanged ? tensors->items[0].value : NO_VALUE, call_compute);
}
KERNEL(element_call, cartesian_product, ANY);

/* ---- Layouts, dtypes and devices ---- */

/* MEMORY_PRESERVE unless the call names another. */
static int64_t asked_format(struct element_call *call) {
    const struct argument *format = node_argument(call->node, SPAN("memory_format"));
    return format && format->kind != ARGUMENT_NONE ? format->integer : MEMORY_PRESERVE;
}

static bool has_format(struct element_call *call, const struct tensor *tensor, int64_t format) {
    uint32_t order[MAX_RANK];
    tensor_format_order(call->check, tensor->rank, format, order);
    return tensor_is_packed(call->check, tensor, order);
}

static void contiguous(struct element_call *call, value_id self) {
    /* PyTorch takes `preserve_format` only for a tensor that is contiguous already. */
    bool unchanged = has_format(call, call_tensor(call, self), asked_format(call));
    check_require(call->check, unchanged || asked_format(call) != MEMORY_PRESERVE);
    give_operand_if(call, unchanged, self, give_copy_of_operand);
}
KERNEL(element_call, contiguous, TENSOR);

/* `to` keeps any tensor whose strides suggest the format, dense or not. The recorded types tell: a
 * copy would have other strides, unless each image is one element, which suggests no channels-last.
 */
static bool suggests_asked_format(struct element_call *call, value_id self) {
    const struct tensor *from = machine_recorded_layout(call->machine, self);
    const struct tensor *to = machine_recorded_layout(call->machine, call_slot(call)->value);
    tensor_require_format_rank(call->check, from->rank, asked_format(call));
    bool plausible = asked_format(call) == MEMORY_CONTIGUOUS;
    for (uint32_t d = 1; d < from->rank; d++) {
        plausible |= from->dimensions[d].size != 1 || from->dimensions[d].stride != 1;
    }
    return plausible && from->rank == to->rank &&
           memcmp(from->dimensions, to->dimensions, to->rank * sizeof *to->dimensions) == 0;
}

static void convert(struct element_call *call, value_id self) {
    const struct program *program = call->machine->program;
    const struct tensor_type *from = program_type(program, self);
    const struct tensor_type *to = program_type(program, call_slot(call)->value);
    const struct argument *copies = node_argument(call->node, SPAN("copy"));
    bool unchanged = from->dtype == to->dtype && from->layout == to->layout &&
                     device_equal(from->device, to->device) &&
                     !(copies && unbox_bool(program, call->node, copies - call->node->arguments)) &&
                     (asked_format(call) == MEMORY_PRESERVE || suggests_asked_format(call, self));
    give_operand_if(call, unchanged, self, give_copy_of_operand);
}
KERNEL(element_call, convert, TENSOR);

static void copy_whole(struct element_call *call, value_id self) {
    call_give_copy(call, call_tensor(call, self));
}
KERNEL(element_call, copy_whole, TENSOR);

/* ---- Signs ---- */

static bool is_complex(struct element_call *call, value_id self) {
    return dtype_category(call_tensor(call, self)->coding.dtype) == CATEGORY_COMPLEX;
}

static struct tensor *flipped(struct element_call *call, value_id self, bool negates) {
    struct tensor *view = tensor_alias(call->check, call_tensor(call, self));
    view->coding.negated ^= negates;
    view->coding.conjugated ^= !negates && is_complex(call, self);
    return view;
}

static void conjugate_view(struct element_call *call, value_id self) {
    call_give(call, is_complex(call, self) ? flipped(call, self, false) : call_tensor(call, self));
}
KERNEL(element_call, conjugate_view, TENSOR);

static void negate_view(struct element_call *call, value_id self) {
    call_give(call, flipped(call, self, true));
}
KERNEL(element_call, negate_view, TENSOR);

static void conjugate(struct element_call *call, value_id self) {
    if (!is_complex(call, self) && op_has(call->node->op, OP_HIDES_ALIAS)) {
        call_give(call, call_tensor(call, self));
    } else {
        call_give_copy(call, flipped(call, self, false));
    }
}
KERNEL(element_call, conjugate, TENSOR);

static void negate(struct element_call *call, value_id self) {
    call_give_copy(call, flipped(call, self, true));
}
KERNEL(element_call, negate, TENSOR);

static void resolve_conjugation(struct element_call *call, value_id self) {
    give_operand_if(call, !call_tensor(call, self)->coding.conjugated, self, give_copy_of_operand);
}
KERNEL(element_call, resolve_conjugation, TENSOR);

static void resolve_negation(struct element_call *call, value_id self) {
    give_operand_if(call, !call_tensor(call, self)->coding.negated, self, give_copy_of_operand);
}
KERNEL(element_call, resolve_negation, TENSOR);

/* ---- Bitcasts ---- */

static int64_t rescale(struct check *check, int64_t elements, int64_t from, int64_t to) {
    int64_t bytes = check_multiply_add(check, elements, from, 0);
    check_require(check, bytes % to == 0);
    return bytes / to;
}

/* Between widths, the last dimension takes up the difference. */
static struct tensor *reinterpreted(struct check *check, const struct tensor *tensor,
                                    enum dtype dtype) {
    struct tensor *view = tensor_alias(check, tensor);
    int64_t from = dtype_width(tensor->coding.dtype);
    int64_t to = dtype_width(dtype);
    view->coding.dtype = dtype;
    if (from == to) {
        return view;
    }
    check_require(check, view->rank > 0 && to > 0);
    bool is_empty = tensor_count(check, view) == 0;
    view->offset = is_empty ? 0 : rescale(check, view->offset, from, to);
    for (uint32_t i = 0; i + 1 < view->rank; i++) {
        struct dimension *outer = &view->dimensions[i];
        outer->stride = outer->size > 1 && !is_empty ? rescale(check, outer->stride, from, to) : 0;
    }
    struct dimension *last = &view->dimensions[view->rank - 1];
    check_require(check, last->stride == 1 || last->size == 1 || is_empty);
    *last = (struct dimension){rescale(check, last->size, from, to), 1};
    return view;
}

static void bitcast(struct element_call *call, value_id self, const struct argument *dtype) {
    const struct tensor *tensor = call_tensor(call, self);
    check_require(call->check, !tensor->coding.conjugated && !tensor->coding.negated &&
                                   dtype->integer > 0 && dtype->integer < DTYPE_COUNT);
    call_give(call, reinterpreted(call->check, tensor, dtype->integer));
}
KERNEL(element_call, bitcast, TENSOR, ANY);

static struct tensor *as_pairs(struct element_call *call, value_id self) {
    check_require(call->check, is_complex(call, self));
    struct tensor *view = tensor_alias(call->check, call_tensor(call, self));
    tensor_insert_dimension(call->check, view, view->rank, (struct dimension){1, 1});
    view->coding.conjugated = false;
    return reinterpreted(call->check, view, dtype_to_real(view->coding.dtype));
}

static void view_as_real(struct element_call *call, value_id self) {
    check_require(call->check, !call_tensor(call, self)->coding.conjugated);
    call_give(call, as_pairs(call, self));
}
KERNEL(element_call, view_as_real, TENSOR);

static void view_as_complex(struct element_call *call, value_id self) {
    const struct tensor *pairs = call_tensor(call, self);
    struct tensor *view = reinterpreted(call->check, pairs, dtype_to_complex(pairs->coding.dtype));
    call_give(call, call_select(call, view, -1, 0));
}
KERNEL(element_call, view_as_complex, TENSOR);

static void real(struct element_call *call, value_id self) {
    if (is_complex(call, self)) {
        call_give(call, call_select(call, as_pairs(call, self), -1, 0));
    } else {
        call_give(call, call_tensor(call, self));
    }
}
KERNEL(element_call, real, TENSOR);

static void imaginary(struct element_call *call, value_id self) {
    struct tensor *view = call_select(call, as_pairs(call, self), -1, 1);
    view->coding.negated ^= call_tensor(call, self)->coding.conjugated;
    call_give(call, view);
}
KERNEL(element_call, imaginary, TENSOR);

const struct kernel_entry element_conversion_kernels[] = {
    {&alias_kernel, "alias detach data"},
    {&annotate_kernel, "requires_grad_ retain_grad record_stream lift lift_fresh positive"},
    {&dropout_kernel, "dropout alpha_dropout feature_dropout feature_alpha_dropout"},
    {&sum_to_size_kernel, "sum_to_size"},
    {&cartesian_product_kernel, "cartesian_prod"},
    {&contiguous_kernel, "contiguous"},
    {&convert_kernel, "to.dtype to.dtype_layout to.device to.other type_as to_dense _cast_Byte "
                      "_cast_Char _cast_Double _cast_Float _cast_Half _cast_Int _cast_Long "
                      "_cast_Short"},
    {&copy_whole_kernel, "clone _to_copy"},
    {&conjugate_view_kernel, "conj _conj"},
    {&negate_view_kernel, "_neg_view"},
    {&conjugate_kernel, "conj_physical _conj_physical"},
    {&negate_kernel, "neg"},
    {&resolve_conjugation_kernel, "resolve_conj"},
    {&resolve_negation_kernel, "resolve_neg"},
    {&bitcast_kernel, "view.dtype"},
    {&view_as_real_kernel, "view_as_real"},
    {&view_as_complex_kernel, "view_as_complex"},
    {&real_kernel, "real"},
    {&imaginary_kernel, "imag"},
    {0},
};
