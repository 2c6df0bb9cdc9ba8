#include "passes/export/placement.h"

#include "passes/ops/view.h"

static void place(const struct builder *builder, placement_table *placements, value_id value,
                  const struct tensor_type *type, struct placement placement) {
    placement.root = placement.root ? placement.root : value;
    *SIDE_ARRAY_AT(builder->program->scratch, placements, value) = placement;
    program_value(builder->program, value)->type = type;
}

static void place_dense(const struct builder *builder, placement_table *placements, value_id value,
                        enum memory_format format, enum trust trust) {
    const struct tensor_type *type = program_type(builder->program, value);
    if (type->layout == LAYOUT_STRIDED) {
        type = layout_in_format(builder->program, type, format);
    }
    place(builder, placements, value, type, (struct placement){.trust = trust});
}

void place_inputs(const struct builder *builder, placement_table *placements,
                  const struct graph *graph) {
    const struct program *program = builder->program;
    FOR_EACH_LEAF (input, graph->inputs.items, graph->inputs.count) {
        if (input->kind != ARGUMENT_TENSOR) {
            continue;
        }
        const struct tensor_type *type = program_type(program, input->value);
        struct placement placement = {.trust = TRUST_CERTAIN};
        if (graph == program->graph) {
            placement.may_overlap_itself = !layout_is_dense(program->syms, type);
        } else {
            /* The caller of a body keeps its operands contiguous where they were. */
            bool contiguous = layout_proves_format(program->syms, type, MEMORY_CONTIGUOUS);
            placement = (struct placement){contiguous ? TRUST_LIKELY : TRUST_NONE,
                                           .may_overlap_itself = !contiguous};
        }
        place(builder, placements, input->value, type, placement);
    }
}

static enum trust at_most(enum trust trust, enum trust limit) {
    return trust < limit ? trust : limit;
}

static bool is_printable(struct sym_table *syms, const struct tensor_type *type) {
    for (uint32_t d = 0; d <= type->rank; d++) {
        sym s = d < type->rank ? type->strides[d] : type->offset;
        if (!sym_is_constant(s) && !sym_text(syms, s).size) {
            return false;
        }
    }
    return true;
}

/* The stride of a dimension of size 1 means nothing, and neither does any of an empty tensor, so
 * those are always recorded as the dense ones. */
static const struct tensor_type *tidied(const struct program *program,
                                        const struct tensor_type *type,
                                        const struct tensor_type *dense) {
    if (layout_is_empty(type)) {
        return dense;
    }
    struct layout_draft draft = layout_draft(program, type);
    bool is_dense = type->offset == 0;
    for (uint32_t d = 0; d < type->rank; d++) {
        draft.strides[d] = type->sizes[d] == 1 ? dense->strides[d] : type->strides[d];
        is_dense &= draft.strides[d] == dense->strides[d];
    }
    return is_dense ? dense : draft.type;
}

static void place_view(const struct builder *builder, placement_table *placements,
                       const struct node *node) {
    const struct program *program = builder->program;
    value_id result = node->results[0].value;
    struct placement placement = placement_of(placements, node_operand(node, 0));
    const struct tensor_type *from =
        layout_simplified(program, program_type(program, node_operand(node, 0)));
    struct step step = *node->step;
    step.type = program_type(program, result);
    const struct tensor_type *type;
    bool fits = step_layout(program, &step, from, &type) == ANSWER_YES;
    bool stays_dense = (step.kind == STEP_RESHAPE || step.kind == STEP_BITCAST) &&
                       layout_in_format(program, from, MEMORY_CONTIGUOUS) == from;
    placement.trust = at_most(placement.trust, stays_dense ? TRUST_CERTAIN : TRUST_LIKELY);
    placement.may_overlap_itself |=
        step.kind == STEP_EXPAND || step.kind == STEP_UNFOLD || step.kind == STEP_STRIDED;
    const struct tensor_type *dense = layout_in_format(program, step.type, MEMORY_CONTIGUOUS);
    if (!fits && placement.trust && sym_is_constant(tensor_type_count(program->syms, dense))) {
        /* It copies. An input is given the benefit of the doubt: its caller may pass other
         * strides. */
        bool of_input = !program_value(program, placement.root)->producer;
        placement = (struct placement){TRUST_LIKELY, .root = of_input ? placement.root : NO_VALUE};
    } else if (!fits || !is_printable(program->syms, type)) {
        placement.trust = TRUST_NONE;
    }
    if (!fits && placement.root && step.kind == STEP_RESHAPE) {
        placement.copy = result;
    }
    place(builder, placements, result,
          fits && is_printable(program->syms, type) ? tidied(program, type, dense) : dense,
          placement);
}

/* What the tensor operands of a computation have in common. */
struct operands {
    enum trust trust;
    bool contiguous;
    bool in_order; /* their strides fall from the first dimension to the last */
};

static struct operands survey(const struct program *program, const placement_table *placements,
                              const struct node *node) {
    struct operands operands = {TRUST_LIKELY, true, true};
    FOR_EACH_OPERAND (operand, node) {
        if (operand->kind != ARGUMENT_TENSOR) {
            continue;
        }
        const struct tensor_type *type = program_type(program, operand->value);
        operands.trust = at_most(operands.trust, placement_of(placements, operand->value).trust);
        if (!layout_proves_format(program->syms, type, MEMORY_CONTIGUOUS)) {
            uint8_t order[MAX_RANK];
            operands.contiguous = false;
            operands.in_order &= layout_memory_order(program->syms, type, order);
        }
    }
    return operands;
}

static bool repeats_elements(const struct tensor_type *type) {
    for (uint32_t d = 0; d < type->rank; d++) {
        if (type->strides[d] == 0 && type->sizes[d] != 1) {
            return type->layout == LAYOUT_STRIDED;
        }
    }
    return false;
}

/* Whatever the strides of its operands. A product with a sparse one may come out transposed. */
static bool is_always_contiguous(const struct program *program, const struct node *node) {
    enum op_id id = node->op->id;
    if (id != OP_MM && id != OP_BMM && id != OP_ADDMM && id != OP_SOFTMAX) {
        return id == OP_FULL || op_has(node->op, OP_IS_VIEW_COPY);
    }
    FOR_EACH_OPERAND (operand, node) {
        if (operand->kind == ARGUMENT_TENSOR &&
            program_type(program, operand->value)->layout != LAYOUT_STRIDED) {
            return false;
        }
    }
    return true;
}

/* A Fourier transform orders the dimensions of its result in memory as its library likes. */
static bool may_permute(const struct node *node) {
    return node->op->id == OP_FFT_R2C || node->op->id == OP_FFT_C2R;
}

static void place_computed(const struct builder *builder, placement_table *placements,
                           const struct node *node, value_id result, struct operands operands) {
    const struct program *program = builder->program;
    const struct tensor_type *type = program_type(program, result);
    bool copies = node->op->id == OP_CLONE || node->op->id == OP_TO_COPY;
    bool follows_operands = copies || op_has(node->op, OP_IS_POINTWISE) || node->op->id == OP_CAT ||
                            node->op->id == OP_STACK;
    if (copies && node_memory_format(node)) {
        place_dense(builder, placements, result, node_memory_format(node), TRUST_CERTAIN);
    } else if (is_always_contiguous(program, node)) {
        place_dense(builder, placements, result, MEMORY_CONTIGUOUS, TRUST_CERTAIN);
    } else if (follows_operands && operands.in_order && operands.trust) {
        place_dense(builder, placements, result, MEMORY_CONTIGUOUS, operands.trust);
    } else if (!type->recorded && (may_permute(node) || !layout_is_dense(program->syms, type))) {
        place_dense(builder, placements, result, MEMORY_CONTIGUOUS, TRUST_NONE);
    } else {
        bool as_recorded = operands.contiguous && type->offset == 0 &&
                           layout_proves_format(program->syms, type, MEMORY_CONTIGUOUS);
        place(builder, placements, result, type,
              (struct placement){as_recorded ? operands.trust : TRUST_NONE,
                                 .may_overlap_itself = repeats_elements(type)});
    }
}

void place_results(const struct builder *builder, placement_table *placements,
                   const struct node *node) {
    const struct program *program = builder->program;
    if (node_is_step(node) && op_has(node->op, OP_IS_VIEW)) {
        place_view(builder, placements, node);
        return;
    }
    if (node_is_scatter(node)) {
        enum trust trust = placement_of(placements, node_operand(node, 0)).trust;
        place(builder, placements, node->results[0].value,
              program_type(program, node_operand(node, 0)),
              (struct placement){.trust = at_most(trust, TRUST_LIKELY)});
        return;
    }
    struct operands operands = survey(program, placements, node);
    value_id aliased =
        node_may_alias(program, builder->registry, node) ? view_operand(node, 0) : NO_VALUE;
    FOR_EACH_RESULT (result, node) {
        if (result->kind == ARGUMENT_TENSOR && aliased) {
            place(builder, placements, result->value, program_type(program, result->value),
                  (struct placement){TRUST_NONE, true, placement_of(placements, aliased).root,
                                     placement_of(placements, aliased).copy});
        } else if (result->kind == ARGUMENT_TENSOR) {
            place_computed(builder, placements, node, result->value, operands);
        }
    }
}

bool placement_meets(const struct program *program, const placement_table *placements,
                     value_id value, enum layout_need need) {
    struct placement placement = placement_of(placements, value);
    const struct tensor_type *type = program_type(program, value);
    if (type->layout != LAYOUT_STRIDED) {
        return true;
    }
    switch (need) {
    case NEED_NO_OVERLAP:
        return !placement.may_overlap_itself;
    case NEED_CONTIGUOUS:
        return placement.trust && layout_proves_format(program->syms, type, MEMORY_CONTIGUOUS);
    case NEED_DENSE:
        type = layout_simplified(program, type);
        return placement.trust == TRUST_CERTAIN &&
               layout_in_format(program, type, MEMORY_CONTIGUOUS) == type;
    case NEED_CHANNELS_LAST:
        return placement.trust && layout_proves_format(program->syms, type, MEMORY_CHANNELS_LAST);
    case NEED_CHANNELS_LAST_3D:
        return placement.trust &&
               layout_proves_format(program->syms, type, MEMORY_CHANNELS_LAST_3D);
    default:
        return true;
    }
}

/* Cutting dimensions into several works on any strides. */
static bool only_splits(struct sym_table *syms, const struct tensor_type *from,
                        const struct tensor_type *to) {
    uint32_t next = 0;
    for (uint32_t d = 0; d < from->rank; d++) {
        sym taken = 1;
        while (taken != from->sizes[d] && next < to->rank) {
            taken = sym_mul(syms, taken, to->sizes[next++]);
        }
        if (taken != from->sizes[d]) {
            return false;
        }
    }
    return true;
}

bool placement_fits_view(const struct program *program, const placement_table *placements,
                         const struct node *reshape) {
    value_id operand = node_operand(reshape, 0);
    return placement_meets(program, placements, operand, NEED_CONTIGUOUS) ||
           (reshape->step &&
            only_splits(program->syms, program_type(program, operand), reshape->step->type));
}
