/* Operators that give a tensor object another shape or storage. Its aliases keep theirs. */
#include "passes/functionalize/functionalizer.h"

static void return_self(struct functionalizer *f, value_id self) {
    if (node_only_result(f->node)) {
        bind_same(f, node_only_result(f->node), self);
    }
}
KERNEL(functionalizer, return_self, TENSOR);

/* `t_` is `t`, with the result put in its operand's place. */
void functionalize_rebinding(struct functionalizer *f, struct node *node) {
    if (!node->op->functional_variant || !op_has(node->op->functional_variant, OP_IS_VIEW)) {
        refuse_operator(f, "it changes its operand's storage. Export the program without it.");
    }
    struct node *view = COPY_ARRAY(f->program->context, struct node, node, 1);
    node_retarget(view, node->op->functional_variant);
    struct tensor_object *tensor = tensor_of(f, node_operand(node, 0));
    struct view_call call;
    view_call_start(&call, f->program, view);
    describe_view(f, &call, tensor->view, node->results[0].value);
    if (call.sharing != SHARING_ALIASES) {
        refuse_operator(f,
                        "its operand is not a strided tensor. Use the form that returns a view.");
    }
    struct tensor_object before = *tensor;
    tensor->view = apply_steps(f, tensor->view, &call, NULL);
    if (call.squeezed_if_one || shape_is_untrue(f, node_operand(node, 0))) {
        shapes_keep_view(f, view, before, tensor, &call);
        binding_of(f, node_operand(node, 0))->shape_faults |= f->shape_faults;
    }
    return_self(f, node_operand(node, 0));
}

/* Gives the tensor new storage. Its contents are undefined, and zeros will do. */
static void allocate(struct functionalizer *f, struct tensor_object *tensor,
                     const struct tensor_type *layout) {
    struct builder *builder = &f->builder;
    /* A size that the `out=` call itself produces cannot be had yet; the call then writes it
     * all. */
    value_id contents = builder_can_compute_all(builder, layout->sizes, layout->rank)
                            ? emit_full(builder, layout, argument_int(0))
                            : builder_new_tensor(builder, layout);
    tensor->view = alias_set_create(builder, contents, layout);
    tensor->view->origin = builder->origin;
}

void resize_tensor(struct functionalizer *f, struct tensor_object *tensor, const sym *sizes,
                   uint32_t rank, enum memory_format format) {
    const struct program *program = f->program;
    struct view *view = tensor->view;
    struct alias_set *set = view->set;
    const struct tensor_type *resized = layout_contiguous(program, view->layout, sizes, rank);
    if (!format && tensor_type_same_sizes(resized, view->layout)) {
        return;
    }
    struct tensor_type *layout =
        layout_draft(program, format ? layout_in_format(program, resized, format) : resized).type;
    if (layout_is_empty(set->base->layout)) {
        allocate(f, tensor, layout);
        return;
    }
    layout->offset = view->layout->offset;
    if (alias_set_grow(&f->builder, set, layout) && binding_of(f, set->storage)->input) {
        node_fail(program, f->node, ERROR_INPUT_RESHAPED,
                  "This grows the storage of an input, which a functional program cannot hand "
                  "back. Resize a clone instead.");
    }
    tensor->view = view_of_storage(&f->builder, view, layout);
}

static void resize(struct functionalizer *f, value_id self) {
    const struct tensor_type *recorded = program_type(f->program, f->node->results[0].value);
    const struct argument *given = node_argument(f->node, SPAN("memory_format"));
    enum memory_format format = 0;
    if (given->kind == ARGUMENT_MEMORY_FORMAT) {
        format = layout_suggested_format(f->program->syms, recorded);
    }
    resize_tensor(f, tensor_of(f, self), recorded->sizes, recorded->rank, format);
    return_self(f, self);
}
KERNEL(functionalizer, resize, TENSOR);

static void set_empty(struct functionalizer *f, value_id self) {
    struct tensor_object *tensor = tensor_of(f, self);
    allocate(f, tensor, layout_contiguous(f->program, tensor->view->layout, (sym[]){0}, 1));
    return_self(f, self);
}
KERNEL(functionalizer, set_empty, TENSOR);

static void set_to_tensor(struct functionalizer *f, value_id self, value_id source) {
    struct view *view = tensor_of(f, source)->view;
    struct tensor_object *tensor = tensor_of(f, self);
    if (view->conjugated != tensor->view->conjugated || view->negated != tensor->view->negated) {
        refuse_operator(f, "it mixes conjugated or negated views with plain ones. Resolve them.");
    }
    if (binding_of(f, tensor->view->set->storage)->input && view->set != tensor->view->set) {
        /* A view of its own, so that a refusal at the end can name this node. */
        struct step same = {.kind = STEP_DETACH, .type = view->layout};
        view = view_derive(&f->builder, view, &same, NULL);
    }
    tensor->view = view;
    return_self(f, self);
}
KERNEL(functionalizer, set_to_tensor, TENSOR, TENSOR);

static void set_to_window(struct functionalizer *f, value_id self, value_id source, sym offset,
                          struct sym_list sizes, struct sym_list strides) {
    set_to_tensor(f, self, source);
    struct tensor_object *tensor = tensor_of(f, self);
    const struct tensor_type *from = tensor->view->layout;
    bool valid = !strides.count || strides.count == sizes.count;
    for (uint32_t d = 0; valid && d < sizes.count; d++) {
        valid = !sym_proves_less(f->program->syms, sizes.items[d], 0) &&
                !(strides.count && sym_proves_less(f->program->syms, strides.items[d], 0));
    }
    if (!valid) {
        node_fail(f->program, f->node, ERROR_INVALID_PROGRAM, "Its sizes and strides do not fit.");
    }
    struct tensor_type layout = *layout_contiguous(f->program, from, sizes.items, sizes.count);
    layout.strides = strides.count ? strides.items : layout.strides;
    layout.offset = sym_add(f->program->syms, from->offset, offset);
    tensor->view = view_of_storage(&f->builder, tensor->view, layout_keep(f->program, &layout));
}
KERNEL(functionalizer, set_to_window, TENSOR, TENSOR, SYM, SYMS, SYMS);

const struct kernel_entry rebinding_kernels[] = {
    {&return_self_kernel, "requires_grad_ retain_grad record_stream"},
    {&resize_kernel, "resize_ resize_as_"},
    {&set_empty_kernel, "set_"},
    {&set_to_tensor_kernel, "set_.source_Tensor set_data"},
    {&set_to_window_kernel, "set_.source_Tensor_storage_offset"},
    {0},
};
