/* The runtime has few kernels for complex numbers, so we compute on pairs of reals. Viewing one as
 * the other costs nothing. */
#include "passes/backends/portable/rules.h"

static value_id pair_up(struct builder *b, value_id real, value_id imaginary) {
    return emit_stack(b, TENSORS(real, imaginary), -1);
}

static value_id as_complex(struct builder *b, value_id pairs) {
    return emit(b, "view_as_complex", pairs);
}

/* A tensor or a number as the complex `dtype`, with its two parts along a new last dimension. */
static value_id as_pairs(struct builder *b, const struct argument *x, enum dtype dtype) {
    decline_unless(b, DTYPES_COMPLEX & DTYPE_BIT(dtype), "The kernel does not take these dtypes.");
    decline_unless(b, x->kind != ARGUMENT_COMPLEX, "The runtime has no complex scalars.");
    enum dtype part = dtype_to_real(dtype);
    if (x->kind == ARGUMENT_TENSOR && dtype_category(dtype_of(b, x->value)) == CATEGORY_COMPLEX) {
        return emit_cast(b, emit(b, "view_as_real", x), part);
    }
    value_id real = emit_as_tensor(b, x, part);
    return pair_up(b, real, emit_filled(b, sizes_of(b, real), 0, part));
}

struct tensor_list expand_complex_conversion(struct builder *b, const struct node *node) {
    return RESULTS(b,
                   as_complex(b, as_pairs(b, node->arguments, unbox_dtype(b->program, node, 1))));
}

value_id emit_complex_sum(struct builder *b, const struct node *node, const char *name) {
    const struct argument *operands = node->arguments;
    enum dtype dtype = arguments_result_type(b->program, operands, 2);
    decline_unless(b, operands[2].kind != ARGUMENT_COMPLEX, "The runtime has no complex scalars.");
    value_id x = as_pairs(b, &operands[0], dtype);
    value_id y = as_pairs(b, &operands[1], dtype);
    return as_complex(b, emit(b, name, x, y, &operands[2]));
}

/* (p + qi)(r + si) = (pr - qs) + (ps + qr)i */
struct tensor_list expand_complex_product(struct builder *b, const struct node *node) {
    enum dtype dtype = arguments_result_type(b->program, node->arguments, 2);
    value_id x = as_pairs(b, &node->arguments[0], dtype);
    value_id y = as_pairs(b, &node->arguments[1], dtype);
    value_id p = emit_at(b, x, -1, 0);
    value_id q = emit_at(b, x, -1, 1);
    value_id r = emit_at(b, y, -1, 0);
    value_id s = emit_at(b, y, -1, 1);
    value_id real = emit_sub(b, emit_mul(b, p, r), emit_mul(b, q, s));
    value_id imaginary = emit_add(b, emit_mul(b, p, s), emit_mul(b, q, r));
    return RESULTS(b, as_complex(b, pair_up(b, real, imaginary)));
}

struct tensor_list expand_complex_choice(struct builder *b, const struct node *node) {
    enum dtype dtype = arguments_result_type(b->program, &node->arguments[1], 2);
    value_id x = as_pairs(b, &node->arguments[1], dtype);
    value_id y = as_pairs(b, &node->arguments[2], dtype);
    value_id condition = emit_unsqueeze(b, operand_of(b, node, 0), -1);
    return RESULTS(b, as_complex(b, emit_where(b, condition, x, y)));
}

/* The kernel of `abs` squares the parts, which overflows from 1e19 up. */
struct tensor_list expand_complex_abs(struct builder *b, const struct node *node) {
    enum dtype dtype = dtype_of(b, operand_of(b, node, 0));
    if (dtype_category(dtype) != CATEGORY_COMPLEX) {
        return expand_operands(b, node);
    }
    value_id pairs = as_pairs(b, &node->arguments[0], dtype);
    return RESULTS(b, emit(b, "hypot", emit_at(b, pairs, -1, 0), emit_at(b, pairs, -1, 1)));
}
