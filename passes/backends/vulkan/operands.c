#include "passes/backends/vulkan/operands.h"

/* ---- The range of integers ---- */

static double magnitude_of(struct vk_builder *b, value_id value) {
    enum dtype dtype = vk_type(b, value)->dtype;
    return dtype == DTYPE_INT64   ? vk_facts(b, value).magnitude
           : dtype == DTYPE_INT32 ? INT32_MAX
                                  : dtype == DTYPE_BOOL;
}

void vk_require_narrow(struct vk_builder *b, double magnitude) {
    vk_require(b, magnitude <= INT32_MAX,
               "its 64-bit integers may not fit in the device's 32 bits; use int32 if they do");
}

/* ---- Operands ---- */

void vk_bind(struct vk_builder *b, value_id value, vk_id id) {
    *vk_entry(b, &b->ids, value) = id;
}

vk_id vk_input(struct vk_builder *b, value_id source, vk_id id) {
    VECTOR_PUSH(b->graph.context, &b->graph.inputs, id);
    VECTOR_PUSH(b->graph.context, &b->sources, source);
    return id;
}

static vk_id import_tensor(struct vk_builder *b, value_id value) {
    const struct constant *constant = program_value(b->program, value)->constant;
    struct vk_shape shape = vk_shape_of_value(b, value);
    enum vk_dtype dtype = vk_dtype_of(b, vk_type(b, value)->dtype);
    struct vk_shape given = vk_type(b, value)->rank ? shape : vk_ones(0);
    vk_id id = constant ? vk_new_constant(b, constant, shape)
                        : vk_input(b, value, vk_new_tensor(b, dtype, given));
    id = vk_shape(b, id).rank ? id : vk_view_static(b, id, shape);
    vk_require_upload(b, id);
    vk_tensor(b, id)->magnitude = magnitude_of(b, value);
    return id;
}

vk_id vk_indexes(struct vk_builder *b, value_id value) {
    const struct value *known = program_value(b->program, value);
    vk_id *id = vk_entry(b, &b->ids, value);
    if (!*id) {
        *id = known->kind == VALUE_TENSOR ? import_tensor(b, value)
                                          : vk_input(b, value, vk_new_sym_int(b, known->scalar));
    }
    return *id;
}

vk_id vk_operand(struct vk_builder *b, value_id value) {
    vk_id id = vk_indexes(b, value);
    if (vk_tensor(b, id)) {
        vk_require_narrow(b, magnitude_of(b, value));
    }
    return id;
}

vk_id vk_float_operand(struct vk_builder *b, value_id value) {
    vk_require(b, vk_type(b, value)->dtype == DTYPE_FLOAT32, "we run it only in float32 there");
    return vk_operand(b, value);
}

vk_id vk_integer_indexes(struct vk_builder *b, value_id value) {
    vk_id indexes = vk_indexes(b, value);
    vk_require(b, vk_tensor(b, indexes)->dtype == VK_INT32, "its indexes are not integers");
    return indexes;
}

vk_id vk_weight(struct vk_builder *b, value_id value, struct vk_shape shape) {
    if (!value) {
        return VK_NONE;
    }
    vk_require(b, vk_is_constant(b, value) && vk_type(b, value)->dtype == DTYPE_FLOAT32,
               "the runtime needs its weights to be float32 constants");
    return vk_new_weight(b, program_value(b->program, value)->constant, shape);
}

/* ---- Sizes ---- */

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
