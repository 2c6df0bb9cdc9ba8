/* Kernels that read or update the elements that indexes pick. */
#include "passes/backends/portable/rules.h"
#include "passes/ops/layout.h"

RULE(picking, .dtypes = DTYPES_REAL);
RULE(flip, DTYPES_REAL, .check = check_has_dimension, .expand = expand_operands);
RULE(index_select, DTYPES_REAL, .check = check_has_dimension, .expand = expand_operands,
     .translate = emit_index_select);

static void check_roll(const struct rule_call *call) {
    require(call, call->at[2].kind == ARGUMENT_LIST && call->at[2].count,
            "its kernel wants to be told the dimensions");
    check_has_dimension(call);
}
RULE(roll, DTYPES_REAL, .check = check_roll);

static void check_index(const struct rule_call *call) {
    require(call, type_at(call->program, call->node, 2)->dtype == DTYPE_INT64,
            "its kernel wants an index of int64");
    check_has_dimension(call);
}
RULE(gather, DTYPES_REAL, .check = check_index, .expand = expand_operands);
RULE(scatter, DTYPES_REAL, .in_place = 1, .check = check_index, .expand = expand_operands);
RULE(scatter_add, DTYPES_WIDE | DTYPE_BIT(DTYPE_BOOL), .in_place = 1, .check = check_index,
     .expand = expand_operands);

RULE(scatter_reduce, .expand = expand_scatter_reduce);

/* ---- Masks. The kernels of `index` and `index_put` search a mask from its start for each element
 * that it selects, which takes quadratic time. `nonzero` reads it once. ---- */

enum {
    LONGEST_SEARCHED_MASK = 64
};

static bool is_mask(struct builder *b, value_id x) {
    return x && (dtype_of(b, x) == DTYPE_BOOL || dtype_of(b, x) == DTYPE_UINT8);
}

/* The indexes with a column of positions for each dimension of a mask. None if no mask is long. */
static struct tensor_list without_masks(struct builder *b, struct tensor_list indexes) {
    bool is_long = false;
    for (uint32_t i = 0; i < indexes.count; i++) {
        value_id x = indexes.items[i];
        is_long |= is_mask(b, x) && may_exceed(b->program, numel_of(b, x), LONGEST_SEARCHED_MASK);
    }
    VECTOR(value_id) columns = {0};
    for (uint32_t i = 0; is_long && i < indexes.count; i++) {
        value_id x = indexes.items[i];
        if (!is_mask(b, x) || !rank_of(b, x)) {
            VECTOR_PUSH(b->program->scratch, &columns, x);
            continue;
        }
        sym count = sym_min(b->program->syms, builder_new_size(b), numel_of(b, x));
        struct tensor_type like = *type_of(b, x);
        like.dtype = DTYPE_INT64;
        const struct tensor_type *type =
            layout_contiguous(b->program, &like, (sym[]){count, like.rank}, 2);
        value_id positions = emit_typed(b, type, "nonzero", x);
        for (uint32_t d = 0; d < like.rank; d++) {
            value_id column = emit_at(b, positions, 1, d);
            VECTOR_PUSH(b->program->scratch, &columns, column);
        }
    }
    return (struct tensor_list){columns.items, columns.count};
}

static struct tensor_list repair_index(struct builder *b, const struct node *node) {
    struct tensor_list indexes = without_masks(b, unbox_tensors(b->program, node, 1));
    return indexes.count ? RESULTS(b, emit_typed(b, result_type(b->program, node), "index.Tensor",
                                                 node->arguments, indexes))
                         : NO_REPAIR;
}
RULE(index, DTYPES_REAL, .repair = repair_index);

/* ---- Updates. Their kernels first copy the whole operand to the result. In place that is a
 * `memcpy` onto itself, which is free on x86 but not on arm64, where each step of a language model
 * would copy its whole cache. So we write only the new elements where that is possible. ---- */

enum {
    /* A tensor of this size is copied in the time that the index takes to compute. */
    MOST_BYTES_COPIED = 16384
};

static bool is_large(struct builder *b, value_id x) {
    return may_exceed(b->program, numel_of(b, x), MOST_BYTES_COPIED / dtype_width(dtype_of(b, x)));
}

/* `cache[:, positions] = rows` */
static struct tensor_list repair_index_put(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    struct tensor_list positions = without_masks(b, unbox_tensors(b->program, node, 1));
    if (positions.count) {
        return RESULTS(b, emit_typed(b, type_of(b, x), "index_put", x, positions,
                                     &node->arguments[2], &node->arguments[3]));
    }
    const struct argument *indexes = &node->arguments[1];
    uint32_t count = 0;
    int64_t dim = 0;
    for (uint32_t i = 0; i < indexes->count; i++) {
        if (indexes->items[i].kind == ARGUMENT_TENSOR) {
            count++;
            dim = i;
        }
    }
    if (count != 1 || node->arguments[3].integer || !is_large(b, x)) {
        return NO_REPAIR;
    }
    value_id index = indexes->items[dim].value;
    value_id rows = operand_of(b, node, 2);
    if ((dtype_of(b, index) != DTYPE_INT64 && dtype_of(b, index) != DTYPE_INT32) ||
        rank_of(b, rows) >= rank_of(b, x) + rank_of(b, index)) {
        return NO_REPAIR;
    }
    rows = emit_broadcast(b, rows, syms_replace(b, sizes_of(b, x), dim, sizes_of(b, index)));
    rows = emit_view(b, rows, syms_replace(b, sizes_of(b, x), dim, SYMS(numel_of(b, index))));
    index = emit_cast(b, emit_flatten(b, index), DTYPE_INT64);
    value_id from_front =
        emit_where(b, emit_lt(b, index, 0), emit_add(b, index, size_of(b, x, dim)), index);
    return RESULTS(b, emit(b, "index_copy", x, dim, from_front, rows));
}
RULE(index_put, DTYPES_REAL, .in_place = 1, .repair = repair_index_put);

/* `cache[:, start:end] = rows` and `cache[:, position] = row`. The positions are the same slice or
 * element of 0, 1, 2, ... The scatter stays if it writes one run of bytes, which needs no copy, or
 * so much that the copy matters little. */
static struct tensor_list repair_scatter(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    value_id rows = operand_of(b, node, 1);
    uint64_t offset;
    if (!node->step || !is_large(b, x) ||
        step_is_one_run(b->program, node->step, type_of(b, x), &offset) ||
        sym_proves_less(b->program->syms, numel_of(b, x), size_mul(b, numel_of(b, rows), 4))) {
        return NO_REPAIR;
    }
    const struct step *step = node->step;
    int64_t dim = step->dim;
    value_id all = emit_arange(b, size_of(b, x, dim), DTYPE_INT64);
    struct step along = *step;
    along.dim = 0;
    bool selects = step->kind == STEP_SELECT;
    along.type = layout_contiguous(b->program, type_of(b, all), &step->type->sizes[dim], !selects);
    value_id positions = emit_flatten(b, emit_step(b, all, &along));
    rows = emit_cast(b, selects ? emit_unsqueeze(b, rows, dim) : rows, dtype_of(b, x));
    return RESULTS(b, emit(b, "index_copy", x, dim, positions, rows));
}

static void emit_scatter(struct emitter *emitter, const struct node *node) {
    const struct tensor_type *whole = type_at(emitter->program, node, 0);
    const struct tensor_type *part = type_at(emitter->program, node, 1);
    struct instruction *update = emit_own_kernel(emitter, node);
    uint64_t offset;
    if (node->step && part->dtype == whole->dtype &&
        step_is_one_run(emitter->program, node->step, whole, &offset)) {
        slot_id window = slot_new_tensor(emitter, part);
        buffer_merge(
            slot_tensor(emitter, window)->buffer,
            (struct location){slot_tensor(emitter, update->writes.items[0])->buffer, offset});
        update->if_shared = call_of_copy(emitter, update->reads.items[1], window);
    }
}
RULE(slice_scatter, DTYPES_REAL, .in_place = 1, .repair = repair_scatter,
     .translate = emit_scatter);

static void check_select_scatter(const struct rule_call *call) {
    require(call,
            sym_proves_at_most(call->program->syms, 0, unbox_sym(call->program, call->node, 3)),
            "its kernel takes no negative index");
}

static struct tensor_list expand_select_scatter(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    int64_t dim = unbox_int(b->program, node, 2);
    struct step select = step_select(b->program, type_of(b, x), (uint32_t)dim_of(b, x, dim),
                                     unbox_sym(b->program, node, 3));
    sym first = step_first(b->program, &select, type_of(b, x));
    value_id at = emit_add(b, emit_arange(b, 1, DTYPE_INT64), first);
    value_id row = emit_unsqueeze(b, emit_cast(b, operand_of(b, node, 1), dtype_of(b, x)), dim);
    return RESULTS(b, emit(b, "index_copy", x, dim, at, row));
}
RULE(select_scatter, DTYPES_REAL, .in_place = 1, .check = check_select_scatter,
     .expand = expand_select_scatter, .repair = repair_scatter, .translate = emit_scatter);

static void check_index_copy(const struct rule_call *call) {
    uint32_t rank = result_type(call->program, call->node)->rank;
    require(call,
            rank && type_at(call->program, call->node, 2)->rank == 1 &&
                type_at(call->program, call->node, 3)->rank == rank,
            "its index or its source has no dimension");
}

/* A copy, which the plan may spare, and then `index_put_` on that. It writes whole rows at once.
 * A guard has refused a negative index, as `index_copy` does. */
static void emit_index_copy(struct emitter *emitter, const struct node *node) {
    const struct tensor_type *type = result_type(emitter->program, node);
    uint32_t dim = (uint32_t)(node->arguments[1].integer % type->rank + type->rank) % type->rank;
    slot_id whole = slot_of(emitter, node_operand(node, 0));
    slot_id index = slot_of(emitter, node_operand(node, 2));
    slot_id rows = slot_of(emitter, node_operand(node, 3));
    slot_id sizes[MAX_RUNTIME_RANK];
    slot_id indexes[MAX_RUNTIME_RANK];
    for (uint32_t d = 0; d < type->rank; d++) {
        sizes[d] = slot_of_size(emitter, whole, type, d);
        indexes[d] = d == dim ? index : NO_SLOT;
    }
    slot_id result = slot_define(emitter, node->results->value);
    struct call resize =
        type_is_static(type) ? (struct call){0} : call_of_resize(emitter, result, sizes);
    struct instruction *copy = emit_copy(emitter, whole, result, SHARE_OVERWRITE);
    copy->overwritable = 1;
    copy->if_shared = resize;
    slot_id list = slot_new_list(emitter, SLOT_OPTIONAL_TENSOR_LIST, indexes, dim + 1);
    slot_list arguments =
        SLOTS(emitter, result, list, rows, schedule_bool(emitter->schedule, false), result);
    emit_instruction(emitter, (struct instruction){.call = {"aten::index_put_", arguments},
                                                   .reads = SLOTS(emitter, result, index, rows),
                                                   .writes = SLOTS(emitter, result)});
}
RULE(index_copy, DTYPES_REAL, .check = check_index_copy, .translate = emit_index_copy);

const struct kernel_entry portable_index_rules[] = {
    {&picking_rule.kernel, "embedding nonzero repeat tril masked_scatter"},
    {&index_rule.kernel, "index.Tensor"},
    {&flip_rule.kernel, "flip"},
    {&index_select_rule.kernel, "index_select"},
    {&roll_rule.kernel, "roll"},
    {&gather_rule.kernel, "gather"},
    {&scatter_rule.kernel, "scatter.src scatter.value"},
    {&scatter_add_rule.kernel, "scatter_add"},
    {&scatter_reduce_rule.kernel, "scatter_reduce.two"},
    {&index_put_rule.kernel, "index_put"},
    {&slice_scatter_rule.kernel, "slice_scatter"},
    {&select_scatter_rule.kernel, "select_scatter"},
    {&index_copy_rule.kernel, "index_copy"},
    {0},
};
