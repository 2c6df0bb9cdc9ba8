/* Each call gets a few scalar instructions around it, which copy nothing. */
#include "passes/backends/portable/emitter.h"

static bool may_be_zero(const struct emitter *emitter, sym size) {
    return sym_may_be_zero(emitter->program->syms, size);
}

static slot_id size_now(struct emitter *emitter, value_id tensor, uint32_t dim) {
    return slot_of_size(emitter, slot_of(emitter, tensor), program_type(emitter->program, tensor),
                        dim);
}

static slot_id sum_of(struct emitter *emitter, slot_id x, slot_id y) {
    return emit_primitive(emitter, "executorch_prim::add.Scalar", SLOT_INT, SLOTS(emitter, x, y));
}

static slot_id product_of(struct emitter *emitter, slot_id x, slot_id y) {
    return emit_primitive(emitter, "executorch_prim::mul.Scalar", SLOT_INT, SLOTS(emitter, x, y));
}

/* Jumps unless `size` compares so with 0. Returns the jump's index, for `land_here`. */
static uint32_t skip_unless(struct emitter *emitter, slot_id size, const char *comparison) {
    slot_id holds = emit_primitive(emitter, comparison, SLOT_BOOL,
                                   SLOTS(emitter, size, schedule_int(emitter->schedule, 0)));
    return emit_jump_unless(emitter, holds, 0);
}

static void resize(struct emitter *emitter, value_id tensor, const slot_id *sizes) {
    slot_id slot = slot_of(emitter, tensor);
    emit_instruction(emitter, (struct instruction){.call = call_of_resize(emitter, slot, sizes)});
}

void emit_product(struct emitter *emitter, const struct node *node) {
    const struct tensor_type *left = type_at(emitter->program, node, 0);
    emit_own_kernel(emitter, node);
    if (!may_be_zero(emitter, left->sizes[left->rank - 1])) {
        return;
    }
    uint32_t jump = skip_unless(emitter, size_now(emitter, node_operand(node, 0), left->rank - 1),
                                "executorch_prim::eq.Scalar");
    slot_id result = slot_of(emitter, node->results->value);
    slot_list arguments = SLOTS(emitter, result, schedule_int(emitter->schedule, 0),
                                schedule_none(emitter->schedule), result, result);
    emit_instruction(emitter, (struct instruction){.call = {"aten::full_like.out", arguments},
                                                   .writes = SLOTS(emitter, result)});
    land_here(emitter, jump);
}

/* `sizes` are those of the result. */
static void emit_unless_result_is_empty(struct emitter *emitter, const struct node *node,
                                        const slot_id *sizes) {
    slot_id count = sizes[0];
    for (uint32_t d = 1; d < result_type(emitter->program, node)->rank; d++) {
        count = product_of(emitter, count, sizes[d]);
    }
    uint32_t jump = skip_unless(emitter, count, "executorch_prim::gt.Scalar");
    emit_own_kernel(emitter, node);
    land_here(emitter, jump);
    resize(emitter, node->results->value, sizes);
}

/* The result has the sizes of the first operand plus the padding, if there is any. */
void emit_unless_empty(struct emitter *emitter, const struct node *node) {
    const struct argument *padding = &node->arguments[1];
    const struct tensor_type *type = result_type(emitter->program, node);
    if (type_is_static(type) ||
        !may_be_zero(emitter, tensor_type_count(emitter->program->syms, type))) {
        emit_own_kernel(emitter, node);
        return;
    }
    slot_id sizes[MAX_RUNTIME_RANK] = {0};
    for (uint32_t d = 0; d < type->rank; d++) {
        sizes[d] = size_now(emitter, node_operand(node, 0), d);
        for (uint32_t i = 0; padding->kind == ARGUMENT_LIST && i < padding->count; i++) {
            if (i / 2 == type->rank - 1 - d) {
                sizes[d] = sum_of(emitter, sizes[d], slot_of_argument(emitter, &padding->items[i]));
            }
        }
    }
    emit_unless_result_is_empty(emitter, node, sizes);
}

void emit_index_select(struct emitter *emitter, const struct node *node) {
    const struct tensor_type *from = type_at(emitter->program, node, 0);
    const struct tensor_type *index = type_at(emitter->program, node, 2);
    uint32_t dim = (uint32_t)(node->arguments[1].integer % from->rank + from->rank) % from->rank;
    if (index->rank != 1 || !may_be_zero(emitter, index->sizes[0]) ||
        !may_be_zero(emitter, from->sizes[dim]) ||
        result_type(emitter->program, node)->rank != from->rank) {
        emit_own_kernel(emitter, node);
        return;
    }
    slot_id sizes[MAX_RUNTIME_RANK] = {0};
    for (uint32_t d = 0; d < from->rank; d++) {
        sizes[d] = d == dim ? size_now(emitter, node_operand(node, 2), 0)
                            : size_now(emitter, node_operand(node, 0), d);
    }
    emit_unless_result_is_empty(emitter, node, sizes);
}

void emit_joined_sizes(struct emitter *emitter, const struct node *node, uint32_t dim) {
    const struct tensor_type *type = program_type(emitter->program, node->results->value);
    bool may_skip = false;
    for (uint32_t d = 0; d < type->rank; d++) {
        may_skip |= d != dim && may_be_zero(emitter, type->sizes[d]);
    }
    if (!may_skip) {
        return;
    }
    slot_id sizes[MAX_RUNTIME_RANK];
    for (uint32_t d = 0; d < type->rank; d++) {
        sizes[d] = d == dim && !sym_is_constant(type->sizes[d])
                       ? schedule_int(emitter->schedule, 0)
                       : size_now(emitter, node->results->value, d);
    }
    FOR_EACH_OPERAND (piece, node) {
        if (!sym_is_constant(type->sizes[dim]) &&
            program_type(emitter->program, piece->value)->rank == type->rank) {
            sizes[dim] = sum_of(emitter, sizes[dim], size_now(emitter, piece->value, dim));
        }
    }
    resize(emitter, node->results->value, sizes);
}

/* ---- Delegates ---- */

/* Where a size can be read as the program runs. `tensor` is NO_VALUE if nowhere. */
struct dimension {
    value_id tensor;
    uint32_t dim;
};

static struct dimension find_size(const struct emitter *emitter, const struct argument *arguments,
                                  uint32_t count, sym size) {
    FOR_EACH_LEAF (leaf, arguments, count) {
        const struct tensor_type *type = program_type(emitter->program, leaf->value);
        for (uint32_t d = 0; leaf->kind == ARGUMENT_TENSOR && d < type->rank; d++) {
            if (type->sizes[d] == size) {
                return (struct dimension){leaf->value, d};
            }
        }
    }
    return (struct dimension){0};
}

static slot_id size_from_operands(struct emitter *emitter, const struct node *node, sym size) {
    if (sym_is_constant(size)) {
        return schedule_int(emitter->schedule, size);
    }
    struct dimension found = find_size(emitter, node->arguments, node->argument_count, size);
    return size_now(emitter, found.tensor, found.dim);
}

/* Whether each result has this size, and no dynamic size that the operands lack. */
static bool empties_all_results(const struct emitter *emitter, const struct node *node, sym size) {
    bool does = may_be_zero(emitter, size);
    FOR_EACH_LEAF (result, node->results, does ? node->result_count : 0) {
        const struct tensor_type *type = program_type(emitter->program, result->value);
        does = does && find_size(emitter, result, 1, size).tensor;
        for (uint32_t d = 0; does && d < type->rank; d++) {
            does = sym_is_constant(type->sizes[d]) ||
                   find_size(emitter, node->arguments, node->argument_count, type->sizes[d]).tensor;
        }
    }
    return does;
}

void emit_delegate_unless_empty(struct emitter *emitter, const struct node *node,
                                struct instruction call) {
    const struct tensor_type *first = program_type(emitter->program, node->results->value);
    slot_id count = NO_SLOT;
    for (uint32_t d = 0; first && d < first->rank; d++) {
        if (empties_all_results(emitter, node, first->sizes[d])) {
            slot_id size = size_from_operands(emitter, node, first->sizes[d]);
            count = count == NO_SLOT ? size : product_of(emitter, count, size);
        }
    }
    if (count == NO_SLOT) {
        emit_instruction(emitter, call);
        return;
    }
    uint32_t jump = skip_unless(emitter, count, "executorch_prim::gt.Scalar");
    emit_instruction(emitter, call);
    land_here(emitter, jump);
    jump = skip_unless(emitter, count, "executorch_prim::eq.Scalar");
    FOR_EACH_RESULT (result, node) {
        const struct tensor_type *type = program_type(emitter->program, result->value);
        slot_id sizes[MAX_RUNTIME_RANK];
        for (uint32_t d = 0; d < type->rank; d++) {
            sizes[d] = size_from_operands(emitter, node, type->sizes[d]);
        }
        resize(emitter, result->value, sizes);
    }
    land_here(emitter, jump);
}
