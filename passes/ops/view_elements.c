/* Views that leave each element in its place: those that read it in another way, and the
 * operators that return their operand when they have nothing to do. */
#include "passes/ops/view.h"

static void add_plain(struct view_call *call, enum step_kind kind) {
    view_add(call, step_plain(call->program, kind, call->type));
}

static bool is_complex(const struct view_call *call) {
    return dtype_category(call->type->dtype) == CATEGORY_COMPLEX;
}

/* ---- Other readings of the same bits ---- */

static void alias_view(struct view_call *call, value_id self) {
    (void)call;
    (void)self;
}
KERNEL(view_call, alias_view, TENSOR);

static void detach_view(struct view_call *call, value_id self) {
    (void)self;
    add_plain(call, STEP_DETACH);
}
KERNEL(view_call, detach_view, TENSOR);

static void bitcast_view(struct view_call *call, value_id self, const struct argument *target) {
    (void)self;
    const struct tensor_type *from = call->type;
    enum dtype dtype =
        target->kind == ARGUMENT_DTYPE ? (enum dtype)target->integer : call->recorded->dtype;
    int64_t old_width = dtype_width(from->dtype);
    int64_t new_width = dtype_width(dtype);
    if (!old_width || !new_width) {
        call->sharing = SHARING_OPAQUE;
        return;
    }
    if (old_width != new_width) {
        view_require(call, from->rank > 0, "a tensor with no dimension cannot change its width");
        int64_t last;
        bool has_example = sym_hint(call->program->syms, from->sizes[from->rank - 1], &last);
        view_require(call, !has_example || last % new_width * old_width % new_width == 0,
                     "its last dimension does not hold a whole number of the new elements");
    }
    if (dtype != from->dtype) {
        view_add(call, step_bitcast(call->program, from, dtype));
    }
}
KERNEL(view_call, bitcast_view, TENSOR, ANY);

static void as_real_view(struct view_call *call, value_id self) {
    (void)self;
    view_require(call, is_complex(call), "its operand is not complex");
    add_plain(call, STEP_AS_REAL);
}
KERNEL(view_call, as_real_view, TENSOR);

static void as_complex_view(struct view_call *call, value_id self) {
    (void)self;
    const struct tensor_type *from = call->type;
    sym last = from->rank ? from->sizes[from->rank - 1] : 0;
    view_require(call,
                 dtype_to_complex(from->dtype) != from->dtype &&
                     !sizes_clash(call->program->syms, last, 2),
                 "its operand does not hold pairs of real numbers");
    add_plain(call, STEP_AS_COMPLEX);
}
KERNEL(view_call, as_complex_view, TENSOR);

static void conjugate_view(struct view_call *call, value_id self) {
    (void)self;
    if (is_complex(call)) {
        add_plain(call, STEP_CONJUGATE);
    } else {
        call->sharing = SHARING_IS_OPERAND;
    }
}
KERNEL(view_call, conjugate_view, TENSOR);

static void negated_view(struct view_call *call, value_id self) {
    (void)self;
    add_plain(call, STEP_NEGATE);
}
KERNEL(view_call, negated_view, TENSOR);

/* Only a tensor with no conjugate bit has a real view, so the bit is taken off first. */
static void component(struct view_call *call, value_id self, sym which) {
    if (call->conjugated) {
        add_plain(call, STEP_CONJUGATE);
    }
    as_real_view(call, self);
    view_add(call, step_select(call->program, call->type, call->type->rank - 1, which));
}

static void real_view(struct view_call *call, value_id self) {
    if (is_complex(call)) {
        component(call, self, 0);
    } else {
        call->sharing = SHARING_IS_OPERAND;
    }
}
KERNEL(view_call, real_view, TENSOR);

static void imag_view(struct view_call *call, value_id self) {
    component(call, self, 1);
    if (call->conjugated) {
        add_plain(call, STEP_NEGATE);
    }
}
KERNEL(view_call, imag_view, TENSOR);

/* ---- The operand itself, or else a copy ---- */

static void copy_unless(struct view_call *call, enum answer nothing_to_do) {
    static const enum sharing sharings[] = {[ANSWER_NO] = SHARING_COPIES,
                                            [ANSWER_YES] = SHARING_IS_OPERAND,
                                            [ANSWER_UNSURE] = SHARING_UNDECIDED};
    call->sharing = sharings[nothing_to_do];
}

static void identity_view(struct view_call *call, value_id self) {
    (void)self;
    call->sharing = SHARING_IS_OPERAND;
}
KERNEL(view_call, identity_view, TENSOR);

static void resolve_conj_view(struct view_call *call, value_id self) {
    (void)self;
    copy_unless(call, call->conjugated ? ANSWER_NO : ANSWER_YES);
}
KERNEL(view_call, resolve_conj_view, TENSOR);

static void resolve_neg_view(struct view_call *call, value_id self) {
    (void)self;
    copy_unless(call, call->negated ? ANSWER_NO : ANSWER_YES);
}
KERNEL(view_call, resolve_neg_view, TENSOR);

static void make_contiguous(struct view_call *call, enum memory_format format) {
    call->format = format ? format : MEMORY_CONTIGUOUS;
    copy_unless(call, layout_has_format(call->program->syms, call->layout, call->format));
}

static void contiguous_view(struct view_call *call, value_id self) {
    (void)self;
    make_contiguous(call, node_memory_format(call->node));
}
KERNEL(view_call, contiguous_view, TENSOR);

static void ravel_view(struct view_call *call, const struct argument *operand) {
    if (operand->kind == ARGUMENT_LIST && operand->count != 1) {
        call->sharing = SHARING_COMPUTES;
        return;
    }
    make_contiguous(call, MEMORY_CONTIGUOUS);
    call->sharing = call->sharing == SHARING_IS_OPERAND ? SHARING_ALIASES : call->sharing;
    view_reshape(call, (sym[]){tensor_type_count(call->program->syms, call->type)}, 1);
}
KERNEL(view_call, ravel_view, ANY);

/* All forms of `to`. What they convert to is in the recorded type of the result. */
static void conversion_view(struct view_call *call, value_id self) {
    (void)self;
    const struct tensor_type *from = call->layout;
    const struct tensor_type *to = call->recorded;
    const struct argument *copy = node_argument(call->node, SPAN("copy"));
    call->format = node_memory_format(call->node);
    if (from->layout != LAYOUT_STRIDED && !op_has(call->node->op, OP_IS_VIEW) &&
        from->layout != to->layout) {
        call->sharing = SHARING_COMPUTES;
    } else if (from->dtype != to->dtype || from->layout != to->layout ||
               !device_equal(from->device, to->device)) {
        call->sharing = SHARING_CONVERTS;
    } else if (copy && argument_is_value(copy)) {
        call->sharing = SHARING_UNDECIDED;
    } else {
        bool format_kept =
            !call->format || call->format == layout_suggested_format(call->program->syms, from);
        copy_unless(call, format_kept && !(copy && copy->integer) ? ANSWER_YES : ANSWER_NO);
    }
}
KERNEL(view_call, conversion_view, TENSOR);

/* ---- The operand itself, or else a computation ---- */

static void compute_unless(struct view_call *call, bool nothing_to_do) {
    call->sharing = nothing_to_do ? SHARING_IS_OPERAND : SHARING_COMPUTES;
}

static void dropout_view(struct view_call *call, value_id input, const struct argument *rate,
                         bool train) {
    (void)input;
    if (train && argument_is_value(rate)) {
        call->sharing = SHARING_OPAQUE;
        return;
    }
    compute_unless(call, !train || argument_to_double(rate) == 0 || layout_is_empty(call->type));
}
KERNEL(view_call, dropout_view, TENSOR, ANY, BOOL);

static void conj_physical_view(struct view_call *call, value_id self) {
    (void)self;
    compute_unless(call, !is_complex(call));
}
KERNEL(view_call, conj_physical_view, TENSOR);

static void sum_to_size_view(struct view_call *call, value_id self) {
    (void)self;
    bool same = call->type->rank == call->recorded->rank;
    for (uint32_t d = 0; same && d < call->type->rank; d++) {
        same = call->recorded->sizes[d] != 1 ||
               equal_as_traced(call->program->syms, call->type->sizes[d], 1) == ANSWER_YES;
    }
    compute_unless(call, same);
}
KERNEL(view_call, sum_to_size_view, TENSOR);

static void dequantize_view(struct view_call *call, value_id self) {
    (void)self;
    compute_unless(call, call->type->dtype == call->recorded->dtype);
}
KERNEL(view_call, dequantize_view, TENSOR);

static void to_sparse_view(struct view_call *call, value_id self) {
    (void)self;
    compute_unless(call, call->type->layout == call->recorded->layout);
}
KERNEL(view_call, to_sparse_view, TENSOR);

static void cartesian_prod_view(struct view_call *call, const struct argument *tensors) {
    compute_unless(call, tensors->count == 1);
}
KERNEL(view_call, cartesian_prod_view, ANY);

const struct kernel_entry view_element_kernels[] = {
    {&alias_view_kernel, "alias"},
    {&detach_view_kernel, "detach data"},
    {&bitcast_view_kernel, "view.dtype"},
    {&as_real_view_kernel, "view_as_real"},
    {&as_complex_view_kernel, "view_as_complex"},
    {&conjugate_view_kernel, "conj _conj"},
    {&negated_view_kernel, "_neg_view"},
    {&real_view_kernel, "real"},
    {&imag_view_kernel, "imag"},
    {&identity_view_kernel, "lift lift_fresh positive"},
    {&resolve_conj_view_kernel, "resolve_conj"},
    {&resolve_neg_view_kernel, "resolve_neg"},
    {&contiguous_view_kernel, "contiguous"},
    {&ravel_view_kernel, "ravel flatten_dense_tensors"},
    {&conversion_view_kernel, "to.device to.dtype to.dtype_layout to.other type_as to_dense "
                              "_cast_Byte _cast_Char _cast_Double _cast_Float _cast_Half "
                              "_cast_Int _cast_Long _cast_Short"},
    {&dropout_view_kernel, "dropout alpha_dropout feature_dropout feature_alpha_dropout"},
    {&conj_physical_view_kernel, "conj_physical"},
    {&sum_to_size_view_kernel, "sum_to_size"},
    {&dequantize_view_kernel, "dequantize.self"},
    {&to_sparse_view_kernel,
     "to_sparse to_sparse.sparse_dim to_sparse_bsc to_sparse_bsr to_sparse_csc to_sparse_csr"},
    {&cartesian_prod_view_kernel, "cartesian_prod"},
    {0},
};
