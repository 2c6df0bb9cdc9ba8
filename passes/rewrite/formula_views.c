/* Views and joins, by dimensions and lists. */
#include "passes/rewrite/formula.h"

static void require_sizes(struct builder *b, struct sym_list sizes) {
    decline_unless(b, sizes.count <= MAX_RANK, "A tensor would have too many dimensions.");
}

value_id emit_view(struct builder *b, value_id x, struct sym_list sizes) {
    require_sizes(b, sizes);
    type_of(b, x);
    return emit_reshape(b, x, sizes.items, sizes.count);
}

value_id emit_broadcast(struct builder *b, value_id x, struct sym_list sizes) {
    require_sizes(b, sizes);
    type_of(b, x);
    return emit_expand(b, x, sizes.items, sizes.count);
}

value_id emit_reorder(struct builder *b, value_id x, struct sym_list dims) {
    decline_unless(b, dims.count == rank_of(b, x), "The dimensions are no permutation.");
    uint8_t order[MAX_RANK];
    for (uint32_t d = 0; d < dims.count; d++) {
        order[d] = (uint8_t)dim_of(b, x, dims.items[d]);
    }
    return emit_permute(b, x, order);
}

value_id emit_transpose(struct builder *b, value_id x, sym dim, sym other_dim) {
    int64_t first = dim_of(b, x, dim);
    int64_t second = dim_of(b, x, other_dim);
    uint8_t order[MAX_RANK];
    for (int64_t d = 0; d < rank_of(b, x); d++) {
        order[d] = (uint8_t)(d == first ? second : d == second ? first : d);
    }
    return emit_permute(b, x, order);
}

value_id emit_move_dim(struct builder *b, value_id x, sym from, sym to) {
    int64_t source = dim_of(b, x, from);
    int64_t destination = dim_of(b, x, to);
    uint8_t order[MAX_RANK];
    for (int64_t d = 0, next = 0; d < rank_of(b, x); d++) {
        next += next == source;
        order[d] = (uint8_t)(d == destination ? source : next++);
    }
    return emit_permute(b, x, order);
}

value_id emit_unsqueeze(struct builder *b, value_id x, sym dim) {
    struct sym_list sizes = sizes_of(b, x);
    int64_t at = dim_within(b, dim, sizes.count + 1);
    struct sym_list front = syms_join(b, syms_slice(sizes, 0, at), SYMS(1));
    return emit_view(b, x, syms_join(b, front, syms_slice(sizes, at, TO_END)));
}

value_id emit_squeeze(struct builder *b, value_id x, sym dim) {
    return rank_of(b, x) ? emit_unflatten(b, x, dim, NO_SYMS) : x;
}

value_id emit_flatten(struct builder *b, value_id x) {
    return emit_view(b, x, SYMS(numel_of(b, x)));
}

value_id emit_unflatten(struct builder *b, value_id x, sym dim, struct sym_list sizes) {
    return emit_view(b, x, syms_replace(b, sizes_of(b, x), dim, sizes));
}

value_id emit_slice(struct builder *b, value_id x, sym dim, sym start, sym end, sym step) {
    decline_unless(b, rank_of(b, x) > 0 && (!sym_is_constant(step) || step > 0),
                   "A slice has no dimension, or a step that is not positive.");
    struct step slice =
        step_slice(b->program, type_of(b, x), (uint32_t)dim_of(b, x, dim), start, end, step);
    return slice.stride == 1 && step_length(&slice) == size_of(b, x, dim) ? x
                                                                          : emit_step(b, x, &slice);
}

/* The caller vouches that the range is inside, which may be more than the sizes can prove. */
value_id emit_narrow(struct builder *b, value_id x, sym dim, sym start, sym length) {
    if (sym_is_constant(size_of(b, x, dim)) && sym_is_constant(start) && sym_is_constant(length)) {
        return emit_slice(b, x, dim, start, size_add(b, start, length), 1);
    }
    if (length == size_of(b, x, dim)) {
        return x;
    }
    struct sym_list sizes = syms_replace(b, sizes_of(b, x), dim, SYMS(length));
    struct step slice = step_slice(b->program, type_of(b, x), (uint32_t)dim_of(b, x, dim), start,
                                   size_add(b, start, length), 1);
    decline_unless(b, !sizes_clash(b->program->syms, step_length(&slice), length),
                   "A range is out of bounds.");
    slice.type = layout_contiguous(b->program, slice.type, sizes.items, sizes.count);
    return emit_step(b, x, &slice);
}

value_id emit_at(struct builder *b, value_id x, sym dim, sym index) {
    return emit_select(b, x, (uint32_t)dim_of(b, x, dim), index);
}

value_id emit_along(struct builder *b, value_id x, sym dim, int64_t rank) {
    struct sym_list ones = syms_repeat(b, 1, rank - 1 - dim_within(b, dim, rank));
    return emit_view(b, x, rank ? syms_join(b, SYMS(numel_of(b, x)), ones) : ones);
}

value_id emit_cat(struct builder *b, struct tensor_list parts, sym dim) {
    return parts.count == 1 ? parts.items[0] : emit(b, "cat", parts, dim);
}

/* Joining along an existing dimension and splitting that needs one reshape, not one for each. */
value_id emit_stack(struct builder *b, struct tensor_list parts, sym dim) {
    decline_unless(b, parts.count > 0, "There is no tensor to stack.");
    int64_t rank = rank_of(b, parts.items[0]);
    int64_t at = dim_within(b, dim, rank + 1);
    if (at < rank) {
        struct sym_list split = SYMS(parts.count, size_of(b, parts.items[0], at));
        return emit_unflatten(b, emit_cat(b, parts, at), at, split);
    }
    value_id *columns = tensors_new(b, parts.count);
    for (uint32_t i = 0; i < parts.count; i++) {
        columns[i] = emit_unsqueeze(b, parts.items[i], at);
    }
    return emit_cat(b, (struct tensor_list){columns, parts.count}, at);
}
