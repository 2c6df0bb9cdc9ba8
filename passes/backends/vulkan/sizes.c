/* Shapes, and the symbolic integers that the runtime computes on the host before it dispatches. */
#include "passes/backends/vulkan/builder.h"

uint32_t vk_dim(struct vk_builder *b, int64_t dim, uint32_t rank) {
    vk_require(b, dim >= -(int64_t)rank && dim < rank, "a dimension is out of range");
    return (uint32_t)(dim < 0 ? dim + rank : dim);
}

struct vk_shape vk_splice(struct vk_builder *b, struct vk_shape shape, uint32_t start, uint32_t end,
                          struct vk_shape others) {
    vk_require(b, start <= end && end <= shape.rank, "a dimension is out of range");
    struct vk_shape result = shape;
    result.rank = shape.rank - (end - start) + others.rank;
    vk_require(b, result.rank <= VK_MAX_RANK, "the device has at most eight dimensions");
    memcpy(result.sizes + start, others.sizes, others.rank * sizeof(sym));
    memcpy(result.sizes + start + others.rank, shape.sizes + end, (shape.rank - end) * sizeof(sym));
    return result;
}

struct vk_shape vk_ones(uint32_t rank) {
    return (struct vk_shape){rank, {1, 1, 1, 1, 1, 1, 1, 1}};
}

sym vk_product(struct vk_builder *b, struct vk_shape shape, uint32_t start, uint32_t end) {
    return sym_product(b->program->syms, shape.sizes + start, end - start);
}

struct vk_shape vk_around(struct vk_builder *b, struct vk_shape shape, uint32_t dim) {
    return VK_SHAPE(vk_product(b, shape, 0, dim), shape.sizes[dim],
                    vk_product(b, shape, dim + 1, shape.rank));
}

bool vk_sizes_agree(struct vk_builder *b, sym x, sym y) {
    return x == y ||
           (!sym_is_constant(x) && !sym_is_constant(y) && vk_bound(b, x) == vk_bound(b, y));
}

struct vk_shape vk_broadcast(struct vk_builder *b, struct vk_shape x, struct vk_shape y) {
    if (x.rank < y.rank) {
        return vk_broadcast(b, y, x);
    }
    for (uint32_t d = 0; d < y.rank; d++) {
        sym *size = &x.sizes[x.rank - y.rank + d];
        *size = *size == 1 ? y.sizes[d] : *size;
        vk_require(b, y.sizes[d] == 1 || vk_sizes_agree(b, y.sizes[d], *size),
                   "the sizes of its operands are not known to agree");
    }
    return x;
}

bool vk_same_shape(struct vk_shape x, struct vk_shape y) {
    return x.rank == y.rank && !memcmp(x.sizes, y.sizes, x.rank * sizeof(sym));
}

int64_t vk_static(struct vk_builder *b, sym size) {
    vk_require(b, sym_is_constant(size),
               "the runtime needs a constant where it has a dynamic size");
    return size;
}

/* The runtime builds a graph once, and later resizes only what follows an input that has changed.
 * So all that the file states must hold at one point: each size at its maximum, and each position
 * that comes from data at zero. */
static sym value_at_load(struct sym_table *syms, sym size) {
    sym x[2];
    int64_t hint;
    enum sym_operation operation = sym_split(syms, size, x);
    if (operation >= SYM_ADD) {
        x[0] = value_at_load(syms, x[0]);
        x[1] = value_at_load(syms, x[1]);
    }
    switch (operation) {
    case SYM_SYMBOL:
        return sym_hint(syms, size, &hint) ? sym_range(syms, size).most : 0;
    case SYM_ADD:
        return sym_add(syms, x[0], x[1]);
    case SYM_MUL:
        return sym_mul(syms, x[0], x[1]);
    case SYM_FLOOR_DIV:
        return sym_floor_div(syms, x[0], x[1]);
    case SYM_MIN:
        return sym_min(syms, x[0], x[1]);
    case SYM_MAX:
        return sym_max(syms, x[0], x[1]);
    default:
        return size;
    }
}

uint32_t vk_bound(struct vk_builder *b, sym size) {
    int64_t most = size;
    if (!sym_is_constant(size)) {
        struct sym_table *syms = b->program->syms;
        vk_require(b, sym_hint(syms, size, &most), "a size depends on data");
        vk_require(b, sym_upper_bound(syms, size, &most) && most == value_at_load(syms, size),
                   "a size is not at its largest when the inputs are");
        b->graph.is_dynamic = true;
    }
    vk_require(b, most > 0, "the device has no empty tensors");
    return most < INT32_MAX ? (uint32_t)most : INT32_MAX;
}

vk_id vk_new_sym_int(struct vk_builder *b, sym size) {
    sym value = value_at_load(b->program->syms, size);
    vk_require(b, value >= -INT32_MAX && value <= INT32_MAX,
               "a size is not known to fit in 32 bits");
    b->graph.is_dynamic = true;
    return vk_add_value(&b->graph, (struct vk_value){VK_KIND_SYM_INT, .integer = value});
}

static vk_id size_among_operands(struct vk_builder *b, sym size) {
    FOR_EACH_OPERAND (operand, b->node) {
        const struct value *value = program_value(b->program, operand->value);
        if (operand->kind == ARGUMENT_SYM_INT && value->scalar == size) {
            return vk_operand(b, operand->value);
        }
        sym factor = 0;
        if (operand->kind == ARGUMENT_SYM_INT &&
            sym_divide(b->program->syms, value->scalar, size, &factor) == 0 &&
            sym_is_constant(factor) && factor > 1) {
            vk_id multiple = vk_operand(b, operand->value);
            vk_id divisor = vk_int(b, factor);
            return VK_CALL(b, "floordiv", 0, multiple, divisor, vk_new_sym_int(b, size));
        }
        for (uint32_t d = 0; operand->kind == ARGUMENT_TENSOR && d < value->type->rank; d++) {
            if (value->type->sizes[d] == size) {
                vk_id tensor = vk_indexes(b, operand->value);
                vk_id dim = vk_int(b, d);
                return VK_CALL(b, "sym_size.int", 0, tensor, dim, vk_new_sym_int(b, size));
            }
        }
    }
    return VK_NONE;
}

vk_id vk_size(struct vk_builder *b, sym size) {
    vk_id found = sym_is_constant(size) ? vk_int(b, size) : size_among_operands(b, size);
    if (found) {
        return found;
    }
    sym operands[2];
    enum sym_operation operation = sym_split(b->program->syms, size, operands);
    const char *name = operation == SYM_ADD                            ? "add"
                       : operation == SYM_MUL                          ? "mul"
                       : operation == SYM_FLOOR_DIV && operands[1] > 0 ? "floordiv"
                                                                       : NULL;
    vk_require(b, name, "the runtime cannot compute one of its sizes");
    vk_id x = vk_size(b, operands[0]);
    vk_id y = vk_size(b, operands[1]);
    return VK_CALL(b, name, 0, x, y, vk_new_sym_int(b, size));
}

vk_id vk_sizes(struct vk_builder *b, struct vk_shape shape) {
    bool is_static = true;
    for (uint32_t d = 0; d < shape.rank; d++) {
        is_static &= sym_is_constant(shape.sizes[d]);
    }
    if (is_static) {
        return vk_ints(b, shape.sizes, shape.rank);
    }
    vk_id items[VK_MAX_RANK];
    for (uint32_t d = 0; d < shape.rank; d++) {
        items[d] = vk_size(b, shape.sizes[d]);
    }
    return vk_list(b, items, shape.rank);
}
