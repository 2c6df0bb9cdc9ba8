/* The nodes for each step, forwards and backwards, and the other ways to move elements. */
#include "passes/ops/view.h"
#include "passes/rewrite/builder.h"

static const enum op_id step_operators[STEP_KIND_COUNT] = {
    [STEP_RESHAPE] = OP_RESHAPE,
    [STEP_PERMUTE] = OP_PERMUTE,
    [STEP_SLICE] = OP_SLICE,
    [STEP_SELECT] = OP_SELECT,
    [STEP_DIAGONAL] = OP_DIAGONAL,
    [STEP_EXPAND] = OP_EXPAND,
    [STEP_UNFOLD] = OP_UNFOLD,
    [STEP_STRIDED] = OP_AS_STRIDED,
    [STEP_BITCAST] = OP_BITCAST,
    [STEP_AS_REAL] = OP_VIEW_AS_REAL,
    [STEP_AS_COMPLEX] = OP_VIEW_AS_COMPLEX,
    /* Computed, so that no tensor of the result carries a lazy bit. */
    [STEP_CONJUGATE] = OP_CONJ_PHYSICAL,
    [STEP_NEGATE] = OP_NEG,
    [STEP_DETACH] = OP_DETACH,
};

static const enum op_id scatter_operators[STEP_KIND_COUNT] = {
    [STEP_SLICE] = OP_SLICE_SCATTER,
    [STEP_SELECT] = OP_SELECT_SCATTER,
    [STEP_DIAGONAL] = OP_DIAGONAL_SCATTER,
    [STEP_STRIDED] = OP_AS_STRIDED_SCATTER,
};

const struct step *value_step(const struct program *program, value_id value, enum step_kind kind) {
    const struct node *producer = program_value(program, value)->producer;
    return node_is_step(producer) && producer->step->kind == kind ? producer->step : NULL;
}

/* ---- Arguments ---- */

/* One size may be left to PyTorch as -1, which saves computing it. */
static struct argument reshape_sizes(struct builder *builder, const struct tensor_type *type) {
    sym sizes[MAX_RANK];
    uint32_t symbolic = 0;
    uint32_t inferred = MAX_RANK;
    for (uint32_t d = 0; d < type->rank; d++) {
        symbolic += !sym_is_constant(sizes[d] = type->sizes[d]);
    }
    for (uint32_t d = 0; symbolic && d < type->rank; d++) {
        if (!sym_is_constant(sizes[d]) &&
            (symbolic == 1 || !builder_can_compute(builder, sizes[d]))) {
            inferred = d;
        }
    }
    if (inferred < MAX_RANK && !layout_is_empty(type)) {
        sizes[inferred] = -1;
    }
    return emit_sizes(builder, sizes, type->rank);
}

static struct argument expand_sizes(struct builder *builder, const struct tensor_type *from,
                                    const struct tensor_type *to) {
    sym sizes[MAX_RANK];
    uint32_t added = to->rank - from->rank;
    for (uint32_t d = 0; d < to->rank; d++) {
        bool kept = d >= added && to->sizes[d] == from->sizes[d - added];
        sizes[d] = kept && !sym_is_constant(to->sizes[d]) ? -1 : to->sizes[d];
    }
    return emit_sizes(builder, sizes, to->rank);
}

/* Fills in the arguments that follow the tensors, and returns their number. */
static uint32_t step_arguments(struct builder *builder, const struct step *step,
                               const struct tensor_type *from, struct argument *arguments) {
    const struct tensor_type *to = step->type;
    switch (step->kind) {
    case STEP_RESHAPE:
        arguments[0] = reshape_sizes(builder, to);
        return 1;
    case STEP_EXPAND:
        arguments[0] = expand_sizes(builder, from, to);
        return 1;
    case STEP_PERMUTE:
        arguments[0] = argument_new_list(builder->program->context, LIST_INTS, to->rank);
        for (uint32_t d = 0; d < to->rank; d++) {
            arguments[0].items[d] = argument_int(step->order[d]);
        }
        return 1;
    case STEP_SLICE:
        arguments[0] = argument_int(step->dim);
        arguments[1] = emit_size(builder, step->start);
        arguments[2] = emit_size(builder, step->end);
        arguments[3] = emit_size(builder, step->stride);
        return step->stride == 1 ? 3 : 4;
    case STEP_SELECT:
        arguments[0] = argument_int(step->dim);
        arguments[1] = emit_size(builder, step->start);
        return 2;
    case STEP_DIAGONAL:
        arguments[0] = argument_int(step->start);
        arguments[1] = argument_int(step->dim);
        arguments[2] = argument_int(step->other_dim);
        return 3;
    case STEP_UNFOLD:
        arguments[0] = argument_int(step->dim);
        arguments[1] = emit_size(builder, to->sizes[to->rank - 1]);
        arguments[2] = emit_size(builder, step->stride);
        return 3;
    case STEP_STRIDED:
        /* No offset: that argument is absolute, and an input may lie anywhere in its storage. */
        arguments[0] = emit_sizes(builder, to->sizes, to->rank);
        arguments[1] = emit_sizes(builder, step->strides, to->rank);
        return 2;
    case STEP_BITCAST:
        arguments[0] = argument_number(ARGUMENT_DTYPE, to->dtype);
        return 1;
    default:
        return 0;
    }
}

static value_id emit_with_step(struct builder *builder, enum op_id id,
                               const struct argument *arguments, uint32_t count,
                               const struct tensor_type *type, const struct step *step) {
    struct node *node = builder_call(builder, builder->registry->named[id], arguments, count, type);
    node->step = COPY_ARRAY(builder->program->context, struct step, step, 1);
    return emit_built(builder, node);
}

/* ---- Steps ---- */

value_id emit_step(struct builder *builder, value_id operand, const struct step *step) {
    if (step->kind == STEP_RESHAPE &&
        tensor_type_same_sizes(step->type, program_type(builder->program, operand))) {
        return operand;
    }
    struct argument arguments[5] = {argument_tensor(operand)};
    uint32_t count =
        1 + step_arguments(builder, step, program_type(builder->program, operand), arguments + 1);
    enum op_id id = step_operators[step->kind];
    bool computed = step->kind == STEP_CONJUGATE || step->kind == STEP_NEGATE;
    return computed ? emit_call(builder, id, arguments, count, step->type)
                    : emit_with_step(builder, id, arguments, count, step->type, step);
}

value_id emit_write_back(struct builder *builder, value_id whole, const struct step *step,
                         value_id part) {
    const struct program *program = builder->program;
    const struct tensor_type *type = program_type(program, whole);
    if (scatter_operators[step->kind]) {
        struct argument arguments[6] = {argument_tensor(whole), argument_tensor(part)};
        uint32_t count = 2 + step_arguments(builder, step, type, arguments + 2);
        return emit_with_step(builder, scatter_operators[step->kind], arguments, count, type, step);
    }
    struct step inverse = {.kind = step->kind, .type = type};
    switch (step->kind) {
    case STEP_PERMUTE: {
        uint8_t order[MAX_RANK];
        order_invert(step->order, type->rank, order);
        return emit_permute(builder, part, order);
    }
    case STEP_AS_REAL:
        inverse.kind = STEP_AS_COMPLEX;
        break;
    case STEP_AS_COMPLEX:
        inverse.kind = STEP_AS_REAL;
        break;
    case STEP_DETACH:
        return part;
    case STEP_EXPAND:
    case STEP_UNFOLD:
        node_fail(program, builder->origin, ERROR_INTERNAL, "This view has no inverse.");
    default:
        break;
    }
    return emit_step(builder, part, &inverse);
}

/* ---- Views by their arguments, which the operator's own kernel turns into steps ---- */

static struct view_call *begin(struct view_call *call, const struct builder *builder,
                               value_id operand) {
    view_call_start(call, builder->program, builder->origin);
    view_call_reset(call, program_type(builder->program, operand));
    return call;
}

static value_id emit_steps(struct builder *builder, value_id value, const struct view_call *call) {
    for (uint32_t i = 0; i < call->step_count; i++) {
        value = emit_step(builder, value, &call->steps[i]);
    }
    return value;
}

#define VIEW_KERNEL(builder, id, ...)                                                              \
    DISPATCH_UNBOXED((builder)->program->context, (builder)->registry->named[id], KEY_VIEW,        \
                     view_call, __VA_ARGS__)

value_id emit_reshape(struct builder *builder, value_id operand, const sym *sizes, uint32_t rank) {
    struct view_call call;
    struct sym_list list = {sizes, rank};
    VIEW_KERNEL(builder, OP_RESHAPE, TENSOR, SYMS)(begin(&call, builder, operand), operand, list);
    return emit_steps(builder, operand, &call);
}

value_id emit_expand(struct builder *builder, value_id operand, const sym *sizes, uint32_t rank) {
    struct view_call call;
    struct sym_list list = {sizes, rank};
    VIEW_KERNEL(builder, OP_EXPAND, TENSOR, SYMS)(begin(&call, builder, operand), operand, list);
    return emit_steps(builder, operand, &call);
}

value_id emit_permute(struct builder *builder, value_id operand, const uint8_t *order) {
    struct view_call call;
    sym dims[MAX_RANK];
    struct sym_list list = {dims, program_type(builder->program, operand)->rank};
    for (uint32_t d = 0; d < list.count; d++) {
        dims[d] = order[d];
    }
    VIEW_KERNEL(builder, OP_PERMUTE, TENSOR, SYMS)(begin(&call, builder, operand), operand, list);
    return emit_steps(builder, operand, &call);
}

value_id emit_select(struct builder *builder, value_id operand, uint32_t dim, sym index) {
    struct view_call call;
    begin(&call, builder, operand);
    VIEW_KERNEL(builder, OP_SELECT, TENSOR, INT, SYM)(&call, operand, dim, index);
    return emit_steps(builder, operand, &call);
}

/* ---- Copies ---- */

static struct argument format_argument(enum memory_format format) {
    return format ? argument_number(ARGUMENT_MEMORY_FORMAT, format) : ARGUMENT_DEFAULT;
}

value_id emit_convert(struct builder *builder, value_id operand, const struct tensor_type *like,
                      enum memory_format format) {
    const struct tensor_type *from = program_type(builder->program, operand);
    bool same_layout = from->layout == like->layout;
    bool same_device = device_equal(from->device, like->device);
    if (from->dtype == like->dtype && same_layout && same_device) {
        return operand;
    }
    const struct tensor_type *type = like;
    if (!tensor_type_same_sizes(from, like)) {
        type = layout_contiguous(builder->program, like, from->sizes, from->rank);
    }
    struct argument arguments[] = {
        argument_tensor(operand),
        argument_number(ARGUMENT_DTYPE, like->dtype),
        same_layout ? ARGUMENT_DEFAULT : argument_number(ARGUMENT_LAYOUT, like->layout),
        same_device ? ARGUMENT_DEFAULT : argument_device(like->device),
        ARGUMENT_DEFAULT,
        ARGUMENT_DEFAULT,
        format_argument(format),
    };
    return emit_call(builder, OP_TO_COPY, arguments, sizeof arguments / sizeof *arguments, type);
}

value_id emit_clone(struct builder *builder, value_id operand, enum memory_format format) {
    const struct program *program = builder->program;
    const struct tensor_type *type = program_type(program, operand);
    if (type->layout != LAYOUT_STRIDED) {
        format = 0;
    }
    return emit_call(builder, OP_CLONE,
                     ARGUMENTS(argument_tensor(operand), format_argument(format)),
                     format ? layout_in_format(program, type, format) : type);
}

value_id emit_full(struct builder *builder, const struct tensor_type *type,
                   struct argument number) {
    struct argument sizes = emit_sizes(builder, type->sizes, type->rank);
    number.passing = PASSED_BY_POSITION;
    return emit_call(builder, OP_FULL,
                     ARGUMENTS(sizes, number, argument_number(ARGUMENT_DTYPE, type->dtype),
                               ARGUMENT_DEFAULT, argument_device(type->device)),
                     layout_in_format(builder->program, type, MEMORY_CONTIGUOUS));
}

value_id emit_join(struct builder *builder, enum op_id id, const value_id *parts, uint32_t count,
                   uint32_t dim, const struct tensor_type *type) {
    struct argument list = argument_new_list(builder->program->context, LIST_TENSORS, count);
    for (uint32_t i = 0; i < count; i++) {
        list.items[i] = argument_tensor(parts[i]);
    }
    return emit_call(builder, id, ARGUMENTS(list, argument_int(dim)),
                     layout_in_format(builder->program, type, MEMORY_CONTIGUOUS));
}
