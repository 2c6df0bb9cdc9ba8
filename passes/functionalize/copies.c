/* Fills, copies and scatters. Their old contents are not read where they do not matter, which lets
 * whatever computed them die. */
#include "passes/functionalize/functionalizer.h"

static value_id result_of(const struct functionalizer *f) {
    return f->node->results[0].value;
}

/* `source`, a tensor or a number, cast and broadcast to `type`. */
static value_id filled(struct functionalizer *f, const struct tensor_type *type,
                       const struct argument *source) {
    struct builder *builder = &f->builder;
    struct argument current = *source;
    if (argument_is_value(source)) {
        current.value = functionalizer_read_operand(f, source);
    }
    if (source->kind != ARGUMENT_TENSOR) {
        return emit_full(builder, type, current);
    }
    require_broadcasts(f, current.value, type);
    return emit_expand(builder, emit_convert(builder, current.value, type, 0), type->sizes,
                       type->rank);
}

/* ---- Out of place ---- */

static void copy_from(struct functionalizer *f, value_id self, const struct argument *source) {
    const struct tensor_type *type = program_type(f->program, result_of(f));
    bool needs_sizes = source->kind != ARGUMENT_TENSOR ||
                       !tensor_type_same_sizes(type, program_type(f->program, source->value));
    bool misleads = needs_sizes ? shape_may_mislead(f, self) : shape_is_untrue(f, self);
    if (type->layout == LAYOUT_STRIDED && !misleads &&
        builder_can_compute_all(&f->builder, type->sizes, type->rank)) {
        bind_contents(f, result_of(f), filled(f, type, source));
    } else {
        functionalize_computation(f, f->node);
    }
}
KERNEL(functionalizer, copy_from, TENSOR, ANY);

static void zero(struct functionalizer *f, value_id self) {
    copy_from(f, self, (struct argument[]){argument_int(0)});
}
KERNEL(functionalizer, zero, TENSOR);

/* A scatter clones its operand's whole storage, unless the operand is broadcast. */
static sym offset_of_clone(struct sym_table *syms, const struct tensor_type *operand) {
    for (uint32_t d = 0; d < operand->rank; d++) {
        if (operand->strides[d] == 0 && equal_as_traced(syms, operand->sizes[d], 1) != ANSWER_YES) {
            return 0;
        }
    }
    return operand->offset;
}

/* A scatter is a write to a view of a clone. It has the view's arguments after its two tensors. */
static void scatter(struct functionalizer *f, value_id self, value_id source, enum op_id view_id) {
    struct program *program = f->program;
    const struct node *node = f->node;
    struct view *operand = tensor_of(f, self)->view;
    struct argument arguments[MAX_PARAMETERS];
    arguments[0] = node->arguments[0];
    for (uint32_t i = 2; i < node->argument_count; i++) {
        arguments[i - 1] = node->arguments[i];
    }
    struct node *view = builder_node(&f->builder, f->run->registry->named[view_id], arguments,
                                     node->argument_count - 1);
    view->name = node_label(program, node);
    struct view_call call;
    view_call_start(&call, program, view);
    struct tensor_type *part = layout_draft(program, program_type(program, source)).type;
    part->dtype = operand->layout->dtype;
    part->device = operand->layout->device;
    view_describe(&call, f->run->registry, operand->layout, part);

    /* Only `as_strided` can reach beyond `self`, into the rest of a storage that is cloned too. */
    struct view *whole = operand;
    const struct tensor_type *layout =
        layout_in_format(program, operand->layout, MEMORY_CONTIGUOUS);
    if (view_id == OP_AS_STRIDED) {
        const struct tensor_type *window;
        step_layout(program, &call.steps[0], operand->layout, &window);
        whole = view_anchor(program, operand, window);
        layout = whole->layout;
    }
    struct view *clone = alias_set_create(&f->builder, view_read(&f->builder, whole), layout);
    if (whole != operand) {
        if (operand->conjugated || operand->negated) {
            refuse_operator(f, "its operand is a conjugated or negated view. Resolve that first.");
        }
        clone = view_of_storage(&f->builder, clone, operand->layout);
    }
    view_write(&f->builder, apply_steps(f, clone, &call, NULL),
               emit_convert(&f->builder, functionalizer_read(f, source), part, 0));
    struct view *result = bind_contents(f, result_of(f), view_read(&f->builder, clone));
    result->layout =
        layout_at_offset(program, result->layout, offset_of_clone(program->syms, operand->layout));
}

static void slice_scatter(struct functionalizer *f, value_id self, value_id source) {
    scatter(f, self, source, OP_SLICE);
}
KERNEL(functionalizer, slice_scatter, TENSOR, TENSOR);

static void select_scatter(struct functionalizer *f, value_id self, value_id source) {
    scatter(f, self, source, OP_SELECT);
}
KERNEL(functionalizer, select_scatter, TENSOR, TENSOR);

static void diagonal_scatter(struct functionalizer *f, value_id self, value_id source) {
    scatter(f, self, source, OP_DIAGONAL);
}
KERNEL(functionalizer, diagonal_scatter, TENSOR, TENSOR);

static void as_strided_scatter(struct functionalizer *f, value_id self, value_id source) {
    scatter(f, self, source, OP_AS_STRIDED);
}
KERNEL(functionalizer, as_strided_scatter, TENSOR, TENSOR);

/* ---- In place ---- */

/* Every element gets the same value, so it is no matter how often, or in what order. */
static void fill_view(struct functionalizer *f, struct view *view, const struct argument *source) {
    if (view->may_repeat && !layout_is_empty(view->layout)) {
        struct layout_draft once = layout_draft(f->program, view->layout);
        for (uint32_t d = 0; d < once.type->rank; d++) {
            once.sizes[d] =
                once.strides[d] == 0 ? sym_min(f->program->syms, once.sizes[d], 1) : once.sizes[d];
        }
        view = view_of_storage(&f->builder, view, once.type);
    }
    if (!builder_can_compute_all(&f->builder, view->layout->sizes, view->layout->rank)) {
        view_read(&f->builder, view); /* so that its sizes can be asked for */
    }
    functionalizer_write(f, view, filled(f, view->layout, source));
}

static void fill_in_place(struct functionalizer *f, value_id self, const struct argument *source) {
    if (program_type(f->program, self)->layout != LAYOUT_STRIDED ||
        (shape_may_mislead(f, self) && !tensor_of(f, self)->view->may_repeat)) {
        functionalize_through_variant(f, f->node);
        return;
    }
    fill_view(f, tensor_of(f, self)->view, source);
    bind_same(f, result_of(f), self);
}
KERNEL(functionalizer, fill_in_place, TENSOR, ANY);

static void zero_in_place(struct functionalizer *f, value_id self) {
    fill_in_place(f, self, (struct argument[]){argument_int(0)});
}
KERNEL(functionalizer, zero_in_place, TENSOR);

static void fill_diagonal(struct functionalizer *f, value_id self, const struct argument *number,
                          bool wrap) {
    struct program *program = f->program;
    struct sym_table *syms = program->syms;
    struct view *matrix = tensor_of(f, self)->view;
    const struct tensor_type *layout = matrix->layout;
    if (layout->rank < 2) {
        node_fail(program, f->node, ERROR_INVALID_PROGRAM, "A diagonal needs two dimensions.");
    }
    struct view *diagonal = matrix;
    while (diagonal->layout->rank > 1) {
        struct step step = step_diagonal(program, diagonal->layout, 0, 0, 1);
        diagonal = view_derive(&f->builder, diagonal, &step, NULL);
    }
    fill_view(f, diagonal, number);
    sym columns = layout->sizes[1];
    sym period = sym_add(syms, columns, 1);
    if (wrap && layout->rank == 2 && !sym_proves_at_most(syms, layout->sizes[0], period)) {
        /* The diagonal starts again below an empty row. PyTorch just strides on through memory. */
        sym all =
            sym_floor_div(syms, sym_add(syms, tensor_type_count(syms, layout), columns), period);
        struct layout_draft rest = layout_draft(program, diagonal->layout);
        rest.sizes[0] = sym_sub(syms, all, columns);
        rest.type->offset =
            sym_add(syms, layout->offset, sym_mul(syms, layout->strides[0], period));
        if (!sym_is_constant(rest.sizes[0])) {
            refuse_operator(f, "it wraps around a dynamic size. Export that size as static.");
        }
        fill_view(f, view_of_storage(&f->builder, matrix, rest.type), number);
    }
    bind_same(f, result_of(f), self);
}
KERNEL(functionalizer, fill_diagonal, TENSOR, ANY, BOOL);

const struct kernel_entry copy_kernels[] = {
    {&copy_from_kernel, "copy fill.Scalar fill.Tensor"},
    {&zero_kernel, "zero"},
    {&slice_scatter_kernel, "slice_scatter"},
    {&select_scatter_kernel, "select_scatter"},
    {&diagonal_scatter_kernel, "diagonal_scatter"},
    {&as_strided_scatter_kernel, "as_strided_scatter"},
    {&fill_in_place_kernel, "fill_.Scalar fill_.Tensor"},
    {&zero_in_place_kernel, "zero_"},
    {&fill_diagonal_kernel, "fill_diagonal_"},
    {0},
};
