/* Operators that alias, always or sometimes, and their `_copy` variants. */
#include "passes/functionalize/functionalizer.h"

void describe_view(struct functionalizer *f, struct view_call *call, const struct view *operand,
                   value_id result) {
    call->conjugated = operand->conjugated;
    call->negated = operand->negated;
    view_describe(call, f->run->registry, operand->layout, program_type(f->program, result));
    if (call->step_count && operand->layout->layout != LAYOUT_STRIDED) {
        call->sharing = SHARING_OPAQUE;
    }
}

struct view *apply_steps(struct functionalizer *f, struct view *view, const struct view_call *call,
                         enum answer *fits) {
    for (uint32_t i = 0; i < call->step_count; i++) {
        const struct step *step = &call->steps[i];
        if (step->kind == STEP_STRIDED) {
            const struct tensor_type *layout;
            step_layout(f->program, step, view->layout, &layout);
            view = view_of_storage(&f->builder, view, layout);
        } else {
            view = view_derive(&f->builder, view, step, fits);
        }
    }
    return view;
}

static void bind_alias(struct functionalizer *f, value_id result, struct view *view) {
    bind_view(f, result, view);
    view->namesake = view->value ? NO_VALUE : result;
    /* Where nothing was written, the view stays at its place in the graph. Otherwise it waits for a
     * reader, so that a view that is only written forces no update. */
    if (!view->set->writes.count) {
        view_read(&f->builder, view);
    }
}

static void bind_copy(struct functionalizer *f, value_id result, value_id source, struct view *view,
                      const struct view_call *call) {
    const struct view *operand = tensor_of(f, source)->view;
    struct builder *builder = &f->builder;
    view->namesake = view->value ? NO_VALUE : result;
    value_id contents =
        call->step_count ? view_read(builder, view) : functionalizer_read(f, source);
    if (call->sharing == SHARING_CONVERTS) {
        contents = emit_convert(builder, contents, program_type(f->program, result), call->format);
    } else if (!call->step_count) {
        contents = emit_clone(builder, contents, call->format);
    }
    struct alias_set *set = bind_contents(f, result, contents)->set;
    set->format = call->format;
    if (call->sharing == SHARING_UNDECIDED) {
        trust_recorded_offset(f, result);
        alias_set_doubt(builder, operand->set, set, f->node);
    } else if (call->sharing == SHARING_COPIES && op_has(f->node->op, OP_IS_VIEW)) {
        near_alias_note(f, operand, set, call);
    }
}

void functionalize_view(struct functionalizer *f, struct node *node) {
    struct view_call call;
    view_call_start(&call, f->program, node);
    FOR_EACH_RESULT (result, node) {
        value_id operand = view_operand(node, call.index);
        if (!operand || result->kind != ARGUMENT_TENSOR) {
            functionalize_as_undecided(f, node);
            return;
        }
        struct view *source = tensor_of(f, operand)->view;
        describe_view(f, &call, source, result->value);
        if (call.sharing == SHARING_OPAQUE || call.sharing == SHARING_COMPUTES) {
            bool fresh = call.sharing == SHARING_COMPUTES || op_has(node->op, OP_IS_VIEW_COPY);
            (fresh ? functionalize_computation : functionalize_as_undecided)(f, node);
            return;
        }
        shapes_note_slices(f, &call);
        enum answer fits = ANSWER_YES;
        struct view *view = apply_steps(f, source, &call, &fits);
        if (call.sharing == SHARING_IF_STRIDES_FIT && fits != ANSWER_YES) {
            call.sharing = fits == ANSWER_NO ? SHARING_COPIES : SHARING_UNDECIDED;
        }
        if (call.sharing == SHARING_IS_OPERAND) {
            bind_same(f, result->value, operand);
        } else if (call.sharing <= SHARING_IF_STRIDES_FIT) {
            bind_alias(f, result->value, view);
        } else {
            bind_copy(f, result->value, operand, view, &call);
        }
        if (call.squeezed_if_one || shape_is_untrue(f, operand)) {
            shapes_keep_view(f, node, *tensor_of(f, operand), tensor_of(f, result->value), &call);
        }
    }
}
