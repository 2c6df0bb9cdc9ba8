#include "passes/fuse/fusion.h"

/* ---- Batch norm in inference is a scale and a shift for each channel. The nodes that compute
 * those are folded afterwards. ---- */

enum {
    NORM_WEIGHT = 1,
    NORM_BIAS = 2,
    NORM_MEAN = 3,
    NORM_VARIANCE = 4,
    NORM_EPSILON = 6,
};

struct affine {
    value_id scale;
    value_id shift;
};

/* What the norm does to an operand to which `offset` is added first, unless that is NO_VALUE. */
static struct affine as_affine(struct builder *b, const struct node *norm, value_id offset) {
    value_id weight = unbox_optional_tensor(b->program, norm, NORM_WEIGHT);
    value_id bias = unbox_optional_tensor(b->program, norm, NORM_BIAS);
    value_id mean = node_operand(norm, NORM_MEAN);
    value_id variance = emit_widen(b, node_operand(norm, NORM_VARIANCE));
    value_id scale = emit(b, "rsqrt", emit_add(b, variance, &norm->arguments[NORM_EPSILON]));
    scale = weight ? emit_mul(b, scale, weight) : scale;
    value_id shift = emit_mul(b, offset ? emit_sub(b, offset, mean) : emit(b, "neg", mean), scale);
    return (struct affine){scale, bias ? emit_add(b, shift, bias) : shift};
}

value_id fuse_batch_norm(struct rewriter *rewriter, const struct node *node) {
    struct builder *b = &rewriter->builder;
    value_id x = node_operand(node, 0);
    if (dtype_to_opmath(dtype_of(b, x)) != DTYPE_FLOAT32) {
        return NO_VALUE;
    }
    struct affine norm = as_affine(b, node, NO_VALUE);
    value_id scaled = emit_mul(b, emit_widen(b, x), emit_along(b, norm.scale, 1, rank_of(b, x)));
    return emit_cast(b, emit_add(b, scaled, emit_along(b, norm.shift, 1, rank_of(b, x))),
                     dtype_of(b, x));
}

/* Whether all its tensors but the first are constants, the vectors with one item for each channel.
 */
static bool has_constant_weights(const struct program *program, const struct node *node,
                                 sym channels) {
    FOR_EACH_LEAF (operand, node->arguments + 1, node->argument_count - 1) {
        const struct value *value = program_value(program, operand->value);
        if (!value->constant || (value->type->rank == 1 && value->type->sizes[0] != channels)) {
            return false;
        }
    }
    return true;
}

value_id fold_batch_norm(struct rewriter *rewriter, const struct node *node) {
    struct builder *b = &rewriter->builder;
    value_id y, x, weight, bias;
    double groups;
    if (!match_operand(rewriter, node_operand(node, 0),
                       NAMED(&y, CALL("convolution", &x, &weight, &bias, ANYTHING, ANYTHING,
                                      ANYTHING, ANYTHING, ANYTHING, &groups)))) {
        return NO_VALUE;
    }
    const struct node *convolution = rewriter_producer(rewriter, y);
    const struct argument *at = convolution->arguments;
    bool is_transposed = at[6].integer;
    if (rank_of(b, y) < 3 || dtype_of(b, y) != DTYPE_FLOAT32 || (is_transposed && groups != 1) ||
        !has_constant_weights(b->program, convolution, size_of(b, y, 1)) ||
        !has_constant_weights(b->program, node, size_of(b, y, 1))) {
        return NO_VALUE;
    }
    struct affine norm = as_affine(b, node, bias);
    weight = emit_mul(b, weight, emit_along(b, norm.scale, is_transposed, rank_of(b, weight)));
    b->origin = convolution;
    return emit(b, "convolution", x, weight, norm.shift, &at[3], &at[4], &at[5], &at[6], &at[7],
                &at[8]);
}

/* ---- RMS norm: x * rsqrt(mean(x^2) + epsilon), and then perhaps a product with weights ---- */

static bool is_square_of(struct rewriter *rewriter, value_id square, value_id x) {
    value_id base, other;
    return match_operand(rewriter, square, CALL("pow.Tensor_Scalar", &base, 2))
               ? base == x
               : match_operand(rewriter, square, CALL("mul.Tensor", &base, &other)) && base == x &&
                     other == x;
}

value_id fuse_rms_norm(struct rewriter *rewriter, const struct node *node) {
    struct builder *b = &rewriter->builder;
    value_id x, mean, square;
    double epsilon;
    struct pattern power = NAMED(&mean, CALL("mean.dim", &square, ANYTHING, true));
    struct pattern sum = CALL("add.Tensor", power, &epsilon);
    if ((!match(rewriter, node->results->value,
                COMMUTATIVE("mul.Tensor", &x, CALL("rsqrt", sum))) &&
         !match(rewriter, node->results->value, CALL("div.Tensor", &x, CALL("sqrt", sum)))) ||
        !is_square_of(rewriter, square, x) || dtype_of(b, x) != DTYPE_FLOAT32 || !rank_of(b, x)) {
        return NO_VALUE;
    }
    struct sym_list dims = unbox_optional_syms(b->program, rewriter_producer(rewriter, mean), 1);
    return dims.count == 1 && dim_of(b, x, dims.items[0]) == rank_of(b, x) - 1
               ? emit_fused(b, "rms_norm", x, SYMS(size_of(b, x, -1)), argument_none(), epsilon)
               : NO_VALUE;
}

value_id fuse_norm_weights(struct rewriter *rewriter, const struct node *node) {
    struct builder *b = &rewriter->builder;
    value_id x, norm, weight, own_weight;
    if (!match(rewriter, node->results->value,
               COMMUTATIVE("mul.Tensor", &weight,
                           NAMED(&norm, CALL("rms_norm", &x, ANYTHING, &own_weight, ANYTHING))))) {
        return NO_VALUE;
    }
    const struct node *call = rewriter_producer(rewriter, norm);
    return !own_weight && dtype_of(b, weight) == dtype_of(b, x) &&
                   syms_equal(sizes_of(b, weight), unbox_syms(b->program, call, 1))
               ? emit_fused(b, "rms_norm", x, &call->arguments[1], weight, &call->arguments[3])
               : NO_VALUE;
}
