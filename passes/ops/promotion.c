#include "passes/ops/promotion.h"

enum dtype dtype_promote(enum dtype a, enum dtype b) {
    if (a == b || !a || !b) {
        return a ? a : b;
    }
    if (dtype_category(a) < dtype_category(b)) {
        return dtype_promote(b, a);
    }
    if (dtype_category(a) == CATEGORY_COMPLEX) {
        return dtype_to_complex(dtype_promote(dtype_to_real(a), dtype_to_real(b)));
    }
    if (dtype_category(a) > dtype_category(b)) {
        return a;
    }
    if (dtype_width(a) != dtype_width(b)) {
        return dtype_width(a) > dtype_width(b) ? a : b;
    }
    /* uint8 with int8, or float16 with bfloat16: neither holds the other. */
    return dtype_category(a) == CATEGORY_INTEGER ? DTYPE_INT16 : DTYPE_FLOAT32;
}

enum dtype argument_number_dtype(const struct argument *argument) {
    switch (argument->kind) {
    case ARGUMENT_BOOL:
    case ARGUMENT_SYM_BOOL:
        return DTYPE_BOOL;
    case ARGUMENT_INT:
    case ARGUMENT_LARGE_INT:
    case ARGUMENT_SYM_INT:
        return DTYPE_INT64;
    case ARGUMENT_FLOAT:
    case ARGUMENT_SYM_FLOAT:
        return DTYPE_FLOAT32;
    case ARGUMENT_COMPLEX:
        return DTYPE_COMPLEX64;
    default:
        return DTYPE_UNKNOWN;
    }
}

void promoter_add(struct promoter *promoter, const struct program *program,
                  const struct argument *argument) {
    if (argument->kind != ARGUMENT_TENSOR) {
        promoter->number = dtype_promote(promoter->number, argument_number_dtype(argument));
        return;
    }
    const struct tensor_type *type = program_type(program, argument->value);
    enum dtype *tier = type->rank ? &promoter->dimensioned : &promoter->dimensionless;
    *tier = dtype_promote(*tier, type->dtype);
}

/* A weaker operand counts only if it is of a higher category. */
static enum dtype combine(enum dtype strong, enum dtype weak) {
    if (!strong || !weak) {
        return strong ? strong : weak;
    }
    if (dtype_category(weak) <= dtype_category(strong)) {
        return strong;
    }
    if (dtype_category(strong) == CATEGORY_FLOATING) {
        return dtype_to_complex(strong == DTYPE_BFLOAT16 ? DTYPE_FLOAT32 : strong);
    }
    return weak;
}

enum dtype promoter_result(const struct promoter *promoter) {
    return combine(promoter->dimensioned, combine(promoter->dimensionless, promoter->number));
}

enum dtype arguments_result_type(const struct program *program, const struct argument *arguments,
                                 uint32_t count) {
    struct promoter promoter = {0};
    for (uint32_t i = 0; i < count; i++) {
        promoter_add(&promoter, program, &arguments[i]);
    }
    return promoter_result(&promoter);
}
