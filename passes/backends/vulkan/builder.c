#include "passes/backends/vulkan/builder.h"

#include <math.h>

struct vk_builder vk_builder_start(const struct program *program, const struct vk_facts *facts) {
    struct vk_builder b = {.graph.context = program->scratch, .program = program, .facts = facts};
    vk_add_value(&b.graph, (struct vk_value){.kind = VK_KIND_NONE});
    return b;
}

struct vk_facts vk_facts(const struct vk_builder *b, value_id value) {
    if (b->facts) {
        return b->facts[value];
    }
    const struct value *known = program_value(b->program, value);
    bool may_be_narrow =
        known->constant || (known->producer && known->producer->op->kernels[KEY_VULKAN]);
    return (struct vk_facts){.magnitude = may_be_narrow ? 0 : INFINITY};
}

uint32_t *vk_entry(struct vk_builder *b, struct map *map, uint64_t key) {
    uint32_t *entry = map_find(map, key);
    return entry ? entry : map_add(b->graph.context, map, key, NEW(b->graph.context, uint32_t));
}

/* ---- Types ---- */

enum vk_dtype vk_dtype_of(struct vk_builder *b, enum dtype dtype) {
    switch (dtype) {
    case DTYPE_FLOAT32:
        return VK_FLOAT;
    case DTYPE_INT32:
    case DTYPE_INT64:
        return VK_INT32;
    case DTYPE_BOOL:
        return VK_BOOL;
    default:
        context_decline(b->graph.context,
                        "we use only float32, int32, int64 and bool on the device");
    }
}

struct vk_shape vk_shape_of_value(struct vk_builder *b, value_id value) {
    const struct tensor_type *type = vk_type(b, value);
    vk_require(b, type && type->layout == LAYOUT_STRIDED && type->rank <= VK_MAX_RANK,
               "the device has only dense tensors of up to eight dimensions");
    struct vk_shape shape = vk_ones(type->rank ? type->rank : 1);
    for (uint32_t d = 0; d < type->rank; d++) {
        shape.sizes[d] = type->sizes[d];
    }
    return shape;
}

double vk_number_of(struct vk_builder *b, const struct argument *argument) {
    vk_require(b,
               argument->kind == ARGUMENT_INT || argument->kind == ARGUMENT_BOOL ||
                   argument->kind == ARGUMENT_FLOAT,
               "the runtime needs a constant, real number here");
    return argument_to_double(argument);
}

/* ---- Shapes ---- */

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

sym vk_value_at_load(struct sym_table *syms, sym size) {
    sym x[2];
    int64_t hint;
    enum sym_operation operation = sym_split(syms, size, x);
    if (operation >= SYM_ADD) {
        x[0] = vk_value_at_load(syms, x[0]);
        x[1] = vk_value_at_load(syms, x[1]);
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
        vk_require(b, sym_upper_bound(syms, size, &most) && most == vk_value_at_load(syms, size),
                   "a size is not at its largest when the inputs are");
        b->graph.is_dynamic = true;
    }
    vk_require(b, most > 0, "the device has no empty tensors");
    return most < INT32_MAX ? (uint32_t)most : INT32_MAX;
}

struct vk_split vk_split(struct vk_builder *b, struct vk_shape shape) {
    uint64_t elements = 1;
    for (uint32_t d = 0; d < shape.rank; d++) {
        elements *= vk_bound(b, shape.sizes[d]);
    }
    if (elements <= VK_MAX_THREADS) {
        return (struct vk_split){.count = 1};
    }
    for (uint32_t d = 0; d < shape.rank; d++) {
        uint64_t size = sym_is_constant(shape.sizes[d]) ? (uint64_t)shape.sizes[d] : 1;
        uint64_t length = VK_MAX_THREADS / (elements / size);
        if (length) {
            return (struct vk_split){(uint32_t)vk_groups(size, length), d, (sym)length, (sym)size};
        }
    }
    context_decline(b->graph.context,
                    "its result is too large to read back at once, and no static size divides it");
}
