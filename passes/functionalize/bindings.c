/* What each value of the input program has become. Most tensors are never viewed or written, so a
 * tensor gets its alias set only when something asks for it. */
#include "passes/functionalize/functionalizer.h"

struct binding *binding_of(struct functionalizer *f, value_id value) {
    return SIDE_ARRAY_AT(f->program->scratch, f->bindings, value);
}

static enum memory_format format_given_by(const struct node *producer) {
    bool copies = producer && (producer->op->id == OP_CLONE || producer->op->id == OP_TO_COPY);
    return copies ? node_memory_format(producer) : 0;
}

struct tensor_object *tensor_of(struct functionalizer *f, value_id value) {
    if (!binding_of(f, value)->tensor) {
        struct view *base = bind_contents(f, value, value);
        base->set->format = format_given_by(base->origin);
    }
    return binding_of(f, value)->tensor;
}

value_id functionalizer_read(struct functionalizer *f, value_id value) {
    const struct tensor_object *tensor = binding_of(f, value)->tensor;
    return tensor ? tensor_object_read(f, tensor) : value;
}

value_id functionalizer_read_operand(struct functionalizer *f, const struct argument *operand) {
    if (operand->kind == ARGUMENT_TENSOR) {
        return functionalizer_read(f, operand->value);
    }
    value_id stand_in = binding_of(f, operand->value)->value;
    return stand_in ? stand_in : operand->value;
}

/* Later nodes are rewritten by the recorded type, so one that lies would make a graph that is no
 * good. */
static void require_as_recorded(const struct functionalizer *f, value_id result,
                                const struct tensor_type *type) {
    if (!layout_fits_record(f->program->syms, type, program_type(f->program, result))) {
        node_fail(f->program, f->node, ERROR_INVALID_PROGRAM,
                  "Its result is recorded with another dtype or size than it has.");
    }
}

void bind_view(struct functionalizer *f, value_id result, struct view *view) {
    struct tensor_object *tensor = NEW(f->program->scratch, struct tensor_object);
    tensor->view = view;
    shapes_correct(f, result, view->layout);
    binding_of(f, result)->tensor = tensor;
}

struct view *bind_contents(struct functionalizer *f, value_id result, value_id contents) {
    require_as_recorded(f, result, program_type(f->program, contents));
    shapes_correct(f, result, program_type(f->program, contents));
    const struct tensor_type *layout = program_type(f->program, result);
    const struct node *producer =
        contents == result ? program_value(f->program, result)->producer : f->node;
    if (producer && !op_may_offset_results(producer->op)) {
        layout = layout_at_offset(f->program, layout, 0);
    }
    struct view *base = alias_set_create(&f->builder, contents, layout);
    base->set->storage = result;
    if (contents != result) {
        base->origin = f->builder.origin;
        builder_inherit_name(&f->builder, contents, result);
    }
    bind_view(f, result, base);
    return base;
}

void trust_recorded_offset(struct functionalizer *f, value_id result) {
    struct view *base = tensor_of(f, result)->view;
    sym offset = program_type(f->program, result)->offset;
    base->layout = layout_at_offset(f->program, base->layout, offset);
}

void bind_same(struct functionalizer *f, value_id result, value_id value) {
    struct tensor_object *tensor = tensor_of(f, value);
    require_as_recorded(f, result, tensor->view->layout);
    shapes_correct(f, result, tensor->view->layout);
    uint8_t faults = binding_of(f, value)->shape_faults;
    binding_of(f, result)->shape_faults |= faults;
    binding_of(f, result)->tensor = tensor;
}
