#include "passes/ops/view.h"

static void opaque_view(struct view_call *call, const struct node *node) {
    (void)node;
    call->sharing = SHARING_OPAQUE;
}
BOXED_KERNEL(view_call, opaque_view);

void view_register_kernels(struct context *context, struct registry *registry) {
    registry->fallbacks[KEY_VIEW] = &opaque_view_kernel;
    dispatch_register(context, registry, KEY_VIEW, view_shape_kernels);
    dispatch_register(context, registry, KEY_VIEW, view_part_kernels);
    dispatch_register(context, registry, KEY_VIEW, view_element_kernels);
    dispatch_register(context, registry, KEY_VIEW, view_einsum_kernels);
}

/* A custom view names its operand by an annotation, and a sparse tensor is made of its values. */
static uint32_t first_candidate(const struct node *node) {
    const struct schema *schema = &node->op->schema;
    for (uint32_t i = 0; op_has(node->op, OP_IS_CUSTOM | OP_RETAINS) && i < node->argument_count;
         i++) {
        if (schema->parameters[i].aliased ||
            (op_has(node->op, OP_RETAINS) &&
             span_equal(schema->parameter_names[i], SPAN("values")))) {
            return i;
        }
    }
    return 0;
}

value_id view_operand(const struct node *node, uint32_t index) {
    for (uint32_t i = first_candidate(node); i < node->argument_count; i++) {
        if (node->op->schema.parameters[i].type != TYPE_TENSOR) {
            continue;
        }
        const struct argument *operand = &node->arguments[i];
        if (operand->kind == ARGUMENT_LIST && index < operand->count) {
            operand = &operand->items[index];
        }
        return operand->kind == ARGUMENT_TENSOR ? operand->value : NO_VALUE;
    }
    return NO_VALUE;
}

void view_call_start(struct view_call *call, const struct program *program,
                     const struct node *node) {
    call->program = program;
    call->node = node;
    call->conjugated = call->negated = false;
    call->index = 0;
    call->recorded = NULL;
    call->position = 0;
}

void view_call_reset(struct view_call *call, const struct tensor_type *layout) {
    call->layout = call->type = layout;
    call->sharing = SHARING_ALIASES;
    call->format = 0;
    call->squeezed_if_one = 0;
    call->step_count = 0;
}

static void require_reshapes(const struct view_call *call, const struct tensor_type *from,
                             const sym *sizes, uint32_t rank) {
    struct sym_table *syms = call->program->syms;
    view_require(call,
                 !sizes_clash(syms, tensor_type_count(syms, from), sym_product(syms, sizes, rank)),
                 "it changes the number of elements");
}

static void require_expands(const struct view_call *call, const struct tensor_type *from,
                            const sym *sizes, uint32_t rank) {
    view_require(call, rank >= from->rank, "it has fewer dimensions than its operand");
    view_require(call, layout_may_broadcast(call->program->syms, from, sizes, rank),
                 "only a dimension of size 1 can be expanded");
}

/* The recorded type may give a number for a size that had no example, and so was not yet checked.
 */
static void adopt_recorded_type(struct view_call *call) {
    const struct tensor_type *recorded = call->recorded;
    struct step *last = &call->steps[call->step_count - 1];
    const struct tensor_type *from = call->step_count > 1 ? last[-1].type : call->layout;
    bool differs = !tensor_type_same_sizes(last->type, recorded);
    if (differs && last->kind == STEP_RESHAPE) {
        require_reshapes(call, from, recorded->sizes, recorded->rank);
    } else if (differs && last->kind == STEP_EXPAND) {
        require_expands(call, from, recorded->sizes, recorded->rank);
    } else if (differs && last->kind == STEP_SLICE) {
        view_require(call,
                     !exceeds_as_traced(call->program->syms, recorded->sizes[last->dim],
                                        from->sizes[last->dim]),
                     "it is longer than its operand");
    }
    call->type = last->type = recorded;
}

void view_describe(struct view_call *call, const struct registry *registry,
                   const struct tensor_type *layout, const struct tensor_type *recorded) {
    view_call_reset(call, layout);
    call->recorded = recorded;
    dispatch_boxed(registry, KEY_VIEW, call, call->program, call->node);
    call->index++;
    if (call->sharing >= SHARING_CONVERTS) {
        return;
    }
    if (op_has(call->node->op, OP_IS_VIEW_COPY)) {
        call->sharing = SHARING_COPIES;
        call->format = MEMORY_CONTIGUOUS;
    }
    view_require(call, layout_fits_record(call->program->syms, call->type, recorded),
                 "its result is recorded with another dtype or size than it has");
    if (call->step_count && !layouts_differ_when_small(call->program->syms, call->type, recorded)) {
        adopt_recorded_type(call);
    }
}

bool node_may_alias(const struct program *program, const struct registry *registry,
                    const struct node *node) {
    if (!op_has(node->op, OP_HIDES_ALIAS)) {
        return op_has(node->op, OP_IS_VIEW | OP_RETAINS) && op_has_schema(node->op);
    }
    value_id operand = view_operand(node, 0);
    if (!operand || !node_only_result(node) || node->results[0].kind != ARGUMENT_TENSOR) {
        return true;
    }
    struct view_call call;
    view_call_start(&call, program, node);
    view_describe(&call, registry, program_type(program, operand),
                  program_type(program, node_only_result(node)));
    return call.sharing != SHARING_COMPUTES;
}

/* ---- For kernels ---- */

void view_add(struct view_call *call, struct step step) {
    view_require(call, call->step_count < MAX_STEPS, "it has too many steps");
    call->steps[call->step_count++] = step;
    call->type = step.type;
}

void view_require(const struct view_call *call, bool condition, const char *what_is_wrong) {
    if (!condition) {
        /* With no recorded type to describe, the arguments are a pass's own. */
        node_fail(call->program, call->node,
                  call->recorded ? ERROR_INVALID_PROGRAM : ERROR_INTERNAL,
                  "This view cannot be taken: %s.", what_is_wrong);
    }
}

uint32_t view_dim(const struct view_call *call, int64_t dim, uint32_t rank) {
    int64_t count = rank ? rank : 1;
    view_require(call, dim >= -count && dim < count, "a dimension is out of range");
    return (uint32_t)(dim < 0 ? dim + count : dim);
}

static bool has_sizes(const struct tensor_type *type, const sym *sizes, uint32_t rank) {
    return tensor_type_same_sizes(type, &(struct tensor_type){.sizes = sizes, .rank = rank});
}

void view_reshape(struct view_call *call, const sym *sizes, uint32_t rank) {
    if (has_sizes(call->type, sizes, rank)) {
        return;
    }
    require_reshapes(call, call->type, sizes, rank);
    view_add(call, step_to_sizes(call->program, STEP_RESHAPE, call->type, sizes, rank));
}

void view_expand(struct view_call *call, const sym *sizes, uint32_t rank) {
    const struct tensor_type *from = call->type;
    require_expands(call, from, sizes, rank);
    bool repeats = false;
    for (uint32_t d = 0; d < rank; d++) {
        repeats |= sizes[d] != (d < rank - from->rank ? 1 : from->sizes[d - (rank - from->rank)]);
    }
    if (repeats) {
        view_add(call, step_to_sizes(call->program, STEP_EXPAND, from, sizes, rank));
    } else {
        view_reshape(call, sizes, rank);
    }
}

void view_permute(struct view_call *call, const uint8_t *order) {
    for (uint32_t d = 0; d < call->type->rank; d++) {
        if (order[d] != d) {
            view_add(call, step_permute(call->program, call->type, order));
            return;
        }
    }
}

void view_slice(struct view_call *call, uint32_t dim, sym start, sym end, sym stride) {
    view_require(call, call->type->rank > 0, "its operand has no dimension");
    view_require(call, !sym_is_constant(stride) || stride > 0, "its step is not positive");
    struct step step = step_slice(call->program, call->type, dim, start, end, stride);
    if (step.stride != 1 || step_length(&step) != call->type->sizes[dim]) {
        view_add(call, step);
    }
}
