#include "passes/backends/vulkan/moves.h"

static vk_id new_like(struct vk_builder *b, vk_id x, struct vk_shape shape) {
    return vk_new_tensor(b, vk_tensor(b, x)->dtype, shape);
}

vk_id vk_copy(struct vk_builder *b, vk_id x) {
    return VK_CALL(b, "aten.clone.default", VK_BUFFER, x, VK_NONE, new_like(b, x, vk_shape(b, x)));
}

/* The last dynamic size is left for the runtime to infer. */
vk_id vk_view_into(struct vk_builder *b, vk_id x, vk_id target) {
    struct vk_shape shape = vk_shape(b, target);
    vk_require(b, vk_tensor_elements(vk_tensor(b, x)) == vk_tensor_elements(vk_tensor(b, target)),
               "the sizes of its operands are not known to agree");
    for (uint32_t d = shape.rank; d--;) {
        if (!sym_is_constant(shape.sizes[d])) {
            shape.sizes[d] = -1;
            break;
        }
    }
    return VK_CALL(b, "aten.view_copy.default", VK_BUFFER, x, vk_sizes(b, shape), target);
}

/* The operand of the last call, if that is a reshape which gave `x`; else `x`. */
static vk_id before_reshape(struct vk_builder *b, vk_id x) {
    const struct vk_call *last =
        b->graph.calls.count ? &b->graph.calls.items[b->graph.calls.count - 1] : NULL;
    bool is_reshape = last && last->result == x && !strcmp(last->name, "aten.view_copy.default");
    return is_reshape && vk_shape(b, last->arguments[0]).rank ? last->arguments[0] : x;
}

vk_id vk_view(struct vk_builder *b, vk_id x, struct vk_shape shape) {
    if (vk_same_shape(vk_shape(b, x), shape)) {
        return x;
    }
    double magnitude = vk_tensor(b, x)->magnitude;
    x = before_reshape(b, x);
    const struct vk_tensor *tensor = vk_tensor(b, x);
    if (tensor->weight && !tensor->is_state) {
        x = vk_new_constant(b, vk_tensor(b, tensor->weight)->contents, shape);
    } else if (!vk_same_shape(tensor->shape, shape)) {
        x = vk_view_into(b, x, new_like(b, x, shape));
    }
    vk_tensor(b, x)->magnitude = magnitude;
    return x;
}

vk_id vk_expand(struct vk_builder *b, vk_id x, struct vk_shape shape) {
    struct vk_shape from = vk_shape(b, x);
    if (vk_product(b, from, 0, from.rank) == vk_product(b, shape, 0, shape.rank)) {
        return vk_view(b, x, shape);
    }
    vk_require(b, vk_same_shape(vk_broadcast(b, shape, from), shape),
               "the sizes of its operands are not known to agree");
    vk_id sizes = vk_sizes(b, shape);
    vk_id implicit = vk_bool(b, false);
    return VK_CALL(b, "aten.expand_copy.default", VK_BUFFER, x, sizes, implicit,
                   new_like(b, x, shape));
}

vk_id vk_permute(struct vk_builder *b, vk_id x, const int64_t *order) {
    struct vk_shape from = vk_shape(b, x);
    struct vk_shape to = from;
    bool keeps_order = true;
    int64_t previous = -1;
    for (uint32_t d = 0; d < to.rank; d++) {
        to.sizes[d] = from.sizes[order[d]];
        if (to.sizes[d] != 1) {
            keeps_order &= order[d] > previous;
            previous = order[d];
        }
    }
    if (keeps_order) {
        return vk_view(b, x, to);
    }
    vk_id dims = vk_ints(b, order, to.rank);
    return VK_CALL(b, "aten.permute_copy.default", VK_BUFFER, x, dims, new_like(b, x, to));
}

vk_id vk_transpose(struct vk_builder *b, vk_id x, uint32_t dim, uint32_t other_dim) {
    int64_t order[VK_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[dim] = other_dim;
    order[other_dim] = dim;
    return vk_permute(b, x, order);
}

/* The runtime wraps a bound that is out of range where PyTorch clamps it, so it gets exact ones. */
vk_id vk_slice(struct vk_builder *b, vk_id x, uint32_t dim, sym start, sym length, int64_t stride) {
    struct sym_table *syms = b->program->syms;
    struct vk_shape shape = vk_shape(b, x);
    if (length == shape.sizes[dim] && stride == 1) {
        return x;
    }
    sym span = sym_add(syms, sym_mul(syms, sym_sub(syms, length, 1), stride), 1);
    shape.sizes[dim] = length;
    vk_id result = new_like(b, x, shape);
    vk_id along = vk_int(b, dim);
    vk_id first = vk_size(b, start);
    sym after = sym_add(syms, start, span);
    vk_id end = sym_is_constant(span) && !sym_is_constant(after)
                    ? VK_CALL(b, "add", 0, first, vk_int(b, span), vk_new_sym_int(b, after))
                    : vk_size(b, after);
    return VK_CALL(b, "aten.slice_copy.Tensor", VK_EITHER, x, along, first, end, vk_int(b, stride),
                   result);
}

/* On textures, `cat` lays all its threads along one axis, with a texel to spare for each pixel. */
static uint64_t texture_cat_groups(const struct vk_tensor *result) {
    uint64_t channels = result->bounds[result->shape.rank - 3];
    uint64_t pixels = vk_tensor_elements(result) / channels;
    return vk_groups(pixels * (vk_groups(channels, VK_TEXEL) + 1), VK_GROUP_THREADS);
}

vk_id vk_cat(struct vk_builder *b, const vk_id *pieces, uint32_t count, uint32_t dim) {
    struct vk_shape shape = vk_shape(b, pieces[0]);
    if (count == 1) {
        return pieces[0];
    }
    bool is_folded = shape.rank > VK_PLAIN_RANK;
    vk_id *parts = NEW_ARRAY(b->graph.context, vk_id, count);
    sym total = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct vk_shape own = vk_shape(b, pieces[i]);
        shape.sizes[dim] = own.sizes[dim];
        vk_require(b, vk_same_shape(own, shape),
                   "the sizes of its operands are not known to agree");
        total = sym_add(b->program->syms, total, own.sizes[dim]);
        parts[i] = is_folded ? vk_view(b, pieces[i], vk_around(b, own, dim)) : pieces[i];
    }
    shape.sizes[dim] = total;
    vk_id list = vk_list(b, parts, count);
    vk_id along = vk_int(b, is_folded ? 1 : dim);
    vk_id joined = VK_CALL(b, "aten.cat.default", VK_EITHER, list, along,
                           new_like(b, parts[0], is_folded ? vk_around(b, shape, dim) : shape));
    if (vk_is_large(vk_tensor(b, joined))) {
        vk_require_groups(b, texture_cat_groups(vk_tensor(b, joined)));
    }
    return vk_view(b, joined, shape);
}

vk_id vk_pad(struct vk_builder *b, vk_id x, const int64_t *amounts, uint32_t count, double fill) {
    struct vk_shape shape = vk_shape(b, x);
    vk_require(b, shape.rank <= VK_PLAIN_RANK && count <= 2 * shape.rank && count % 2 == 0,
               "the runtime pads only tensors of up to four dimensions");
    for (uint32_t i = 0; i < count; i++) {
        sym *size = &shape.sizes[shape.rank - 1 - i / 2];
        *size = sym_add(b->program->syms, *size, vk_static(b, amounts[i]));
    }
    bool is_empty = true;
    for (uint32_t i = 0; i < count; i++) {
        is_empty &= amounts[i] == 0;
    }
    if (is_empty) {
        return x;
    }
    vk_id list = vk_ints(b, amounts, count);
    vk_id number = vk_double(b, fill);
    return VK_CALL(b, "aten.constant_pad_nd.default", VK_EITHER, x, list, number,
                   new_like(b, x, shape));
}

vk_id vk_gather(struct vk_builder *b, vk_id x, uint32_t dim, vk_id indexes) {
    vk_require(b, vk_tensor(b, indexes)->dtype == VK_INT32, "its indexes are not integers");
    vk_require(b, vk_shape(b, indexes).rank == vk_shape(b, x).rank, "its ranks do not agree");
    vk_id along = vk_int(b, dim);
    vk_id is_sparse = vk_bool(b, false);
    vk_id result = VK_CALL(b, "aten.gather.default", VK_BUFFER, x, along, indexes, is_sparse,
                           new_like(b, x, vk_shape(b, indexes)));
    vk_tensor(b, result)->magnitude = vk_tensor(b, x)->magnitude;
    return result;
}

vk_id vk_take(struct vk_builder *b, vk_id x, uint32_t dim, vk_id indexes) {
    struct vk_shape shape = vk_shape(b, x);
    struct vk_shape named = vk_shape(b, indexes);
    struct vk_shape flat = VK_SHAPE(vk_product(b, named, 0, named.rank));
    vk_id column = vk_view(b, indexes, vk_splice(b, vk_ones(shape.rank), dim, dim + 1, flat));
    vk_id taken =
        vk_gather(b, x, dim, vk_expand(b, column, vk_splice(b, shape, dim, dim + 1, flat)));
    return vk_view(b, taken, vk_splice(b, shape, dim, dim + 1, named));
}

/* The shader counts in float32. */
vk_id vk_arange(struct vk_builder *b, sym count, enum vk_dtype dtype) {
    vk_require(b, vk_bound(b, count) <= 1 << 24, "the runtime cannot count that far exactly");
    vk_id result = vk_new_tensor(b, dtype, VK_SHAPE(count));
    vk_id start = vk_int(b, 0);
    vk_id end = vk_size(b, count);
    VK_CALL(b, "aten.arange.start_step", VK_BUFFER, start, end, vk_int(b, 1), VK_NONE, VK_NONE,
            VK_NONE, VK_NONE, result);
    vk_tensor(b, result)->magnitude = vk_bound(b, count);
    return result;
}

/* No operator turns a symbolic integer into a tensor, so this picks it from all that it can be. */
vk_id vk_size_as_tensor(struct vk_builder *b, sym size, enum vk_dtype dtype) {
    if (sym_is_constant(size)) {
        return vk_number(b, (double)size, dtype);
    }
    vk_require(b, dtype != VK_BOOL && sym_proves_at_most(b->program->syms, 0, size),
               "the runtime cannot compute with a symbolic integer");
    return vk_slice(b, vk_arange(b, (sym)vk_bound(b, size) + 1, dtype), 0, size, 1, 1);
}
