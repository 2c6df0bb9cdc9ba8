/* Batch, instance, group, layer, RMS and weight normalization. */
#include <float.h>

#include "passes/decompose/decomposition.h"

static struct sym_list dims_except(struct builder *b, value_id x, int64_t dim) {
    return syms_replace(b, syms_range(b, 0, rank_of(b, x)), dim, NO_SYMS);
}

static struct tensor_list batch_norm_with_statistics(struct builder *b, value_id x, value_id weight,
                                                     value_id bias, value_id mean,
                                                     value_id variance, bool training,
                                                     double momentum, double eps) {
    decline_unless(b, !training || (!mean && !variance), "It updates its running statistics.");
    return training ? emit_tuple(b, "_native_batch_norm_legit.no_stats", x, weight, bias, true,
                                 momentum, eps)
                    : emit_tuple(b, "_native_batch_norm_legit_no_training", x, weight, bias, mean,
                                 variance, momentum, eps);
}
DECOMPOSITION_OF_MANY(batch_norm_with_statistics, TENSOR, OPTIONAL_TENSOR, OPTIONAL_TENSOR,
                      OPTIONAL_TENSOR, OPTIONAL_TENSOR, BOOL, FLOAT, FLOAT);

static value_id batch_norm(struct builder *b, value_id x, value_id weight, value_id bias,
                           value_id mean, value_id variance, bool training, double momentum,
                           double eps) {
    if (numel_of(b, x) == 0) {
        return x;
    }
    return batch_norm_with_statistics(b, x, weight, bias, mean, variance, training, momentum, eps)
        .items[0];
}
DECOMPOSITION(batch_norm, TENSOR, OPTIONAL_TENSOR, OPTIONAL_TENSOR, OPTIONAL_TENSOR,
              OPTIONAL_TENSOR, BOOL, FLOAT, FLOAT);

static value_id moving_average(struct builder *b, value_id running, value_id current,
                               double momentum) {
    value_id sum =
        emit(b, "add.Tensor", emit_mul(b, emit_widen(b, running), 1 - momentum), current, momentum);
    return emit_cast(b, sum, dtype_of(b, running));
}

/* The running variance is the unbiased one, unlike that which normalizes. */
static struct tensor_list updating_batch_norm(struct builder *b, value_id x, value_id weight,
                                              value_id bias, value_id mean, value_id variance,
                                              bool training, double momentum, double eps) {
    const value_id *results =
        batch_norm_with_statistics(b, x, weight, bias, training ? NO_VALUE : mean,
                                   training ? NO_VALUE : variance, training, momentum, eps)
            .items;
    if (!training) {
        return RESULTS(b, results[0], results[1], results[2], mean, variance);
    }
    value_id unbiased = emit(b, "var.correction", emit_widen(b, x), dims_except(b, x, 1), 1);
    return RESULTS(
        b, results[0],
        emit_cast(b, results[1], dtype_promote(dtype_of(b, results[1]), dtype_of(b, mean))),
        emit_cast(b, results[2], dtype_promote(dtype_of(b, results[2]), dtype_of(b, mean))),
        moving_average(b, mean, emit_widen(b, results[1]), momentum),
        moving_average(b, variance, unbiased, momentum));
}
DECOMPOSITION_OF_MANY(updating_batch_norm, TENSOR, OPTIONAL_TENSOR, OPTIONAL_TENSOR, TENSOR, TENSOR,
                      BOOL, FLOAT, FLOAT);

/* The fourth result is cuDNN's workspace. */
static struct tensor_list batch_norm_with_update(struct builder *b, value_id x, value_id weight,
                                                 value_id bias, value_id mean, value_id variance,
                                                 double momentum, double eps) {
    const value_id *results =
        updating_batch_norm(b, x, weight, bias, mean, variance, true, momentum, eps).items;
    return RESULTS(b, results[0], results[1], results[2], emit_filled(b, SYMS(0), 0, DTYPE_UINT8),
                   results[3], results[4]);
}
DECOMPOSITION_OF_MANY(batch_norm_with_update, TENSOR, OPTIONAL_TENSOR, OPTIONAL_TENSOR, TENSOR,
                      TENSOR, FLOAT, FLOAT);

static struct tensor_list batch_norm_without_update(struct builder *b, value_id x, value_id weight,
                                                    value_id bias, value_id mean, value_id variance,
                                                    double momentum, double eps) {
    return RESULTS(b, batch_norm(b, x, weight, bias, mean, variance, false, momentum, eps),
                   NO_VALUE, NO_VALUE, NO_VALUE);
}
DECOMPOSITION_OF_MANY(batch_norm_without_update, TENSOR, OPTIONAL_TENSOR, OPTIONAL_TENSOR,
                      OPTIONAL_TENSOR, OPTIONAL_TENSOR, FLOAT, FLOAT);

static value_id group_norm(struct builder *b, value_id x, int64_t groups, value_id weight,
                           value_id bias, double eps) {
    sym positions = syms_product(b, syms_slice(sizes_of(b, x), 2, TO_END));
    return emit(b, "native_group_norm", contiguous(x), contiguous(weight), contiguous(bias),
                size_of(b, x, 0), size_of(b, x, 1), positions, groups, eps);
}
DECOMPOSITION(group_norm, TENSOR, INT, OPTIONAL_TENSOR, OPTIONAL_TENSOR, FLOAT);

/* Each channel is a group of its own. The number of groups must be static, so dynamic channels go
 * by the formula. */
static value_id instance_norm(struct builder *b, value_id x, value_id weight, value_id bias,
                              value_id mean, value_id variance, bool use_input, double momentum,
                              double eps) {
    if (!use_input || mean || variance || numel_of(b, x) == 0) {
        return batch_norm(b, x, weight, bias, mean, variance, use_input, momentum, eps);
    }
    if (sym_is_constant(size_of(b, x, 1))) {
        return group_norm(b, x, size_of(b, x, 1), weight, bias, eps);
    }
    int64_t rank = rank_of(b, x);
    value_id y = emit(b, "native_layer_norm", emit_widen(b, x),
                      syms_slice(sizes_of(b, x), 2, TO_END), argument_none(), argument_none(), eps);
    y = weight ? emit_mul(b, y, emit_along(b, weight, 1, rank)) : y;
    y = bias ? emit_add(b, y, emit_along(b, bias, 1, rank)) : y;
    return emit_cast(b, y, dtype_of(b, x));
}
DECOMPOSITION(instance_norm, TENSOR, OPTIONAL_TENSOR, OPTIONAL_TENSOR, OPTIONAL_TENSOR,
              OPTIONAL_TENSOR, BOOL, FLOAT, FLOAT);

static struct tensor_list rms_norm_with_factor(struct builder *b, value_id x, struct sym_list shape,
                                               value_id weight, const struct argument *eps) {
    decline_unless(b, dtype_category(dtype_of(b, x)) == CATEGORY_FLOATING,
                   "Its operand is not a float.");
    value_id wide = emit_widen(b, x);
    struct argument least =
        argument_float(dtype_of(b, x) == DTYPE_FLOAT64 ? DBL_EPSILON : FLT_EPSILON);
    value_id power =
        emit_mean(b, emit_mul(b, wide, wide), syms_range(b, -(int64_t)shape.count, 0), true);
    value_id factor =
        emit(b, "rsqrt", emit_add(b, power, eps->kind == ARGUMENT_NONE ? &least : eps));
    value_id y = emit_mul(b, wide, factor);
    return RESULTS(b, emit_cast(b, weight ? emit_mul(b, y, weight) : y, dtype_of(b, x)), factor);
}
DECOMPOSITION_OF_MANY(rms_norm_with_factor, TENSOR, SYMS, OPTIONAL_TENSOR, ANY);

static value_id rms_norm(struct builder *b, value_id x, struct sym_list shape, value_id weight,
                         const struct argument *eps) {
    return rms_norm_with_factor(b, x, shape, weight, eps).items[0];
}
DECOMPOSITION(rms_norm, TENSOR, SYMS, OPTIONAL_TENSOR, ANY);

/* Here a `dim` of -1 spares no dimension. */
static value_id norm_except_dim(struct builder *b, value_id x, int64_t order, int64_t dim) {
    if (dim == -1) {
        return emit(b, "linalg_vector_norm", x, order);
    }
    return rank_of(b, x) == 1
               ? emit(b, "abs", x)
               : emit(b, "linalg_vector_norm", x, order, dims_except(b, x, dim), true);
}
DECOMPOSITION(norm_except_dim, TENSOR, INT, INT);

static value_id weight_norm(struct builder *b, value_id direction, value_id magnitude,
                            int64_t dim) {
    return emit_mul(b, direction, emit_div(b, magnitude, norm_except_dim(b, direction, 2, dim)));
}
DECOMPOSITION_IN_FLOAT(weight_norm, TENSOR, TENSOR, INT);

static struct tensor_list weight_norm_with_norms(struct builder *b, value_id direction,
                                                 value_id magnitude, int64_t dim) {
    value_id norms = norm_except_dim(b, emit_widen(b, direction), 2, dim_of(b, direction, dim));
    value_id weight = emit_mul(b, direction, emit_div(b, magnitude, norms));
    return RESULTS(b, emit_cast(b, weight, dtype_of(b, direction)), norms);
}
DECOMPOSITION_OF_MANY(weight_norm_with_norms, TENSOR, TENSOR, INT);

const struct kernel_entry normalization_decompositions[] = {
    {&batch_norm_kernel, "batch_norm"},
    {&batch_norm_with_statistics_kernel, "native_batch_norm"},
    {&updating_batch_norm_kernel, "_native_batch_norm_legit_functional"},
    {&batch_norm_with_update_kernel, "_batch_norm_with_update_functional"},
    {&batch_norm_without_update_kernel, "_batch_norm_no_update"},
    {&group_norm_kernel, "group_norm"},
    {&instance_norm_kernel, "instance_norm"},
    {RENAMED("native_layer_norm"), "layer_norm"},
    {&rms_norm_kernel, "rms_norm"},
    {&rms_norm_with_factor_kernel, "_fused_rms_norm"},
    {&norm_except_dim_kernel, "norm_except_dim"},
    {&weight_norm_kernel, "_weight_norm"},
    {&weight_norm_with_norms_kernel, "_weight_norm_interface"},
    {0},
};
