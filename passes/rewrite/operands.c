/* From C values and names to a node that calls an operator. */
#include "passes/rewrite/emit.h"

const struct op *builder_op(struct builder *builder, const char *name) {
    const struct op *op = map_find(&builder->named_ops, (uintptr_t)name);
    if (op) {
        return op;
    }
    op = registry_named(builder->program->context, builder->registry, span_of(name));
    return map_add(builder->program->scratch, &builder->named_ops, (uintptr_t)name, op);
}

static struct argument box_number(struct builder *builder, sym number, enum base_type type) {
    switch (type) {
    case TYPE_BOOL:
        return argument_bool(number != 0);
    case TYPE_DTYPE:
        return number ? argument_number(ARGUMENT_DTYPE, number) : argument_none();
    case TYPE_MEMORY_FORMAT:
        return number ? argument_number(ARGUMENT_MEMORY_FORMAT, number) : argument_none();
    default:
        if (type == TYPE_FLOAT && sym_is_constant(number)) {
            return argument_float((double)number);
        }
        return number == SYM_NONE ? argument_none() : emit_size(builder, number);
    }
}

static struct argument box_tensors(struct builder *builder, struct tensor_list tensors) {
    struct argument list =
        argument_new_list(builder->program->context, LIST_TENSORS, tensors.count);
    for (uint32_t i = 0; i < tensors.count; i++) {
        list.items[i] = tensors.items[i] ? argument_tensor(tensors.items[i]) : argument_none();
        list.list = tensors.items[i] ? list.list : LIST_OPTIONAL_TENSORS;
    }
    return list;
}

struct argument operand_box(struct builder *builder, struct operand operand, enum base_type type) {
    switch (operand.kind) {
    case OPERAND_ID:
        if (type == TYPE_TENSOR) {
            return operand.number ? argument_tensor((value_id)operand.number) : argument_none();
        }
        return box_number(builder, operand.number, type);
    case OPERAND_SIZE:
        return box_number(builder, operand.number, type);
    case OPERAND_SIZES:
        return operand.sizes.items ? emit_sizes(builder, operand.sizes.items, operand.sizes.count)
                                   : argument_none();
    case OPERAND_TENSORS:
        return box_tensors(builder, operand.tensors);
    default:
        /* Passes replace operands in place, so two nodes cannot share a list. */
        return argument_copy(builder->program->context, &operand.argument);
    }
}

struct node *builder_node_of(struct builder *builder, const struct op *op,
                             const struct operand *operands, uint32_t count) {
    if (count > op->schema.parameter_count) {
        context_fail(builder->program->context, ERROR_INTERNAL, "%.*s is given too many arguments.",
                     SPAN_ARGS(op->name));
    }
    struct argument arguments[MAX_PARAMETERS];
    for (uint32_t i = 0; i < count; i++) {
        arguments[i] = operand_box(builder, operands[i], op->schema.parameters[i].type);
    }
    /* As in an export, a default is left out where that moves no other argument. */
    bool is_trailing = true;
    for (uint32_t i = count; i-- > 0;) {
        const struct parameter *parameter = &op->schema.parameters[i];
        if (is_trailing && parameter->has_default &&
            argument_equal(&arguments[i], &parameter->default_value)) {
            arguments[i] = ARGUMENT_DEFAULT;
        }
        is_trailing &= parameter->keyword_only || arguments[i].passing == PASSED_NOT;
    }
    return builder_node(builder, op, arguments, count);
}
