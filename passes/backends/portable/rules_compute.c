/* The kernels that compute, and the arguments on which each agrees with PyTorch. A call that is
 * turned down here goes to a decomposition, and one that is wrong only for some values to a repair.
 * tests/pte/sweep.py looks for limits that are missing. */
#include "passes/backends/portable/empty_tensors.h"
#include "passes/backends/portable/repairs.h"
#include "passes/ops/promotion.h"

/* Kernels that add up many terms do so in the tensor's own dtype, where PyTorch uses float32. */
#define DTYPES_WIDE_FLOAT (DTYPE_BIT(DTYPE_FLOAT32) | DTYPE_BIT(DTYPE_FLOAT64))
#define DTYPES_WIDE (DTYPES_WIDE_FLOAT | DTYPES_INTEGER)
#define DTYPES_COMPLEX (DTYPE_BIT(DTYPE_COMPLEX64) | DTYPE_BIT(DTYPE_COMPLEX128))

static const struct argument *argument_at(const struct rule_call *call, uint32_t index) {
    return &call->node->arguments[index];
}

static const struct tensor_type *type_at(const struct rule_call *call, uint32_t index) {
    return program_type(call->program, node_operand(call->node, index));
}

static const struct tensor_type *type_of_result(const struct rule_call *call) {
    return program_type(call->program, call->node->results->value);
}

static const char *unless(bool condition, const char *objection) {
    return condition ? NULL : objection;
}

/* ---- Limits that many kernels have ---- */

static const char *needs_dimension(const struct rule_call *call) {
    return unless(type_at(call, 0)->rank && !layout_is_empty(type_of_result(call)),
                  "its kernel wants tensors with dimensions and elements");
}

static const char *needs_one_dtype(const struct rule_call *call) {
    FOR_EACH_OPERAND (operand, call->node) {
        if (operand->kind == ARGUMENT_TENSOR &&
            program_type(call->program, operand->value)->dtype != type_of_result(call)->dtype) {
            return "its kernel wants all tensors in one dtype";
        }
    }
    return NULL;
}

static const char *needs_float_result(const struct rule_call *call) {
    return unless(dtype_category(type_of_result(call)->dtype) == CATEGORY_FLOATING,
                  "its kernel computes integers as doubles, or with the wrong sign");
}

static const char *needs_long_index(const struct rule_call *call) {
    return type_at(call, 2)->dtype == DTYPE_INT64 ? needs_dimension(call)
                                                  : "its kernel wants an index of int64";
}

/* ---- Elementwise ---- */

RULE(unary, DTYPES_REAL, .in_place = 1);
RULE(unary_number, DTYPES_NUMBER, .in_place = 1);
RULE(unary_float, DTYPES_FLOAT, .in_place = 1);
RULE(binary, DTYPES_REAL, .in_place = 3, .repair = repair_promotion);
RULE(binary_float, DTYPES_REAL, .in_place = 3, .objection = needs_float_result,
     .repair = repair_promotion);
RULE(power, DTYPES_REAL, .in_place = 3, .objection = needs_float_result, .repair = repair_power);
RULE(whole_part, DTYPES_NUMBER, .in_place = 1, .repair = repair_rounding);
RULE(remainder, DTYPES_REAL, .in_place = 3, .objection = needs_float_result,
     .repair = repair_remainder);
RULE(comparison, DTYPES_REAL, .in_place = 3, .repair = repair_comparison);
RULE(shift, DTYPES_REAL, .repair = repair_shift);
RULE(sign, DTYPES_NUMBER, .in_place = 1, .repair = repair_sign);
RULE(abs, DTYPES_NUMBER, .in_place = 1, .repair = repair_abs);
RULE(selection, DTYPES_REAL, .in_place = 7);

static const char *clamp_objection(const struct rule_call *call) {
    for (uint32_t i = 1; i <= 2 && type_of_result(call)->dtype == DTYPE_UINT8; i++) {
        if (argument_at(call, i)->kind == ARGUMENT_INT && argument_at(call, i)->integer < 0) {
            return "its kernel takes no negative limit for uint8";
        }
    }
    return NULL;
}
RULE(clamp, DTYPES_REAL, .in_place = 1, .objection = clamp_objection);

static const char *arithmetic_objection(const struct rule_call *call) {
    enum dtype dtype = type_of_result(call)->dtype;
    bool is_scaled =
        call->node->argument_count > 2 &&
        (argument_is_value(argument_at(call, 2)) || argument_to_double(argument_at(call, 2)) != 1);
    if (is_scaled && !dtype_is_inexact(dtype)) {
        return "its kernel does not take every `alpha` for integers";
    }
    if (dtype_category(dtype) != CATEGORY_COMPLEX) {
        return NULL;
    }
    bool is_plain = argument_at(call, 0)->kind == ARGUMENT_TENSOR &&
                    argument_at(call, 1)->kind == ARGUMENT_TENSOR && !needs_one_dtype(call) &&
                    tensor_type_same_sizes(type_at(call, 0), type_at(call, 1)) && !is_scaled;
    return unless(is_plain, "its kernel takes complex numbers only in two tensors of one type");
}

/* The overload for a number needs no tensor made of it, and keeps its precision beside a half. But
 * it fails if the number promotes the tensor, as a float does an integer. */
static bool takes_number(const struct program *program, const struct node *node) {
    return node->arguments[0].kind == ARGUMENT_TENSOR &&
           node->arguments[1].kind != ARGUMENT_TENSOR &&
           program_type(program, node->arguments[0].value)->dtype ==
               arguments_result_type(program, node->arguments, 2);
}

static void emit_named(struct emitter *emitter, const struct node *node, const char *kernel) {
    emit_kernel(emitter, kernel_table_named(emitter->lowering->kernels, kernel), node, 3);
}

#define ARITHMETIC(name, ...)                                                                      \
    static void name##_call(struct emitter *emitter, const struct node *node) {                    \
        bool by_number = takes_number(emitter->program, node);                                     \
        emit_named(emitter, node, by_number ? #name ".Scalar" : #name ".Tensor");                  \
    }                                                                                              \
    RULE(name, __VA_ARGS__, .objection = arithmetic_objection, .emit = name##_call)

ARITHMETIC(add, DTYPES_REAL | DTYPES_COMPLEX, .repair = repair_scaled_add);
ARITHMETIC(sub, DTYPES_NUMBER);
ARITHMETIC(mul, DTYPES_REAL); /* its optimized kernel fails on one complex number */

/* The optimized kernels multiply by the reciprocal of a single divisor, so 41 / 41 is less than 1.
 * The overloads with a rounding mode, here None, have only portable kernels, which divide. */
static void emit_division(struct emitter *emitter, const struct node *node) {
    bool is_single = may_be_one_element(emitter->program, &node->arguments[1]);
    emit_named(emitter, node,
               takes_number(emitter->program, node) ? "div.Scalar_mode"
               : is_single                          ? "div.Tensor_mode"
                                                    : "div.Tensor");
}
RULE(div, DTYPES_REAL | DTYPES_COMPLEX, .objection = arithmetic_objection, .emit = emit_division);

/* It truncates through a double, and floors 0.0 / 0.0 to an infinity. */
static const char *rounding_objection(const struct rule_call *call) {
    bool floors = argument_at(call, 2)->kind == ARGUMENT_STRING &&
                  span_equal(argument_text(argument_at(call, 2)), SPAN("floor"));
    return unless(floors && dtype_category(type_of_result(call)->dtype) == CATEGORY_INTEGER,
                  "its kernel is exact only in flooring integers");
}
RULE(rounding, DTYPES_REAL, .in_place = 3, .objection = rounding_objection,
     .repair = repair_floor_division);

/* ---- Products ---- */

enum {
    /* The kernel of `addmm` is a plain loop. Past this many products, `mm` and `add` are faster. */
    SMALL_PRODUCT = 4096
};

static const char *addmm_objection(const struct rule_call *call) {
    int64_t products;
    bool is_small =
        sym_upper_bound(call->program->syms,
                        sym_mul(call->program->syms,
                                tensor_type_count(call->program->syms, type_at(call, 1)),
                                type_at(call, 2)->rank == 2 ? type_at(call, 2)->sizes[1] : 1),
                        &products) &&
        products <= SMALL_PRODUCT;
    bool is_plain =
        !argument_is_value(argument_at(call, 3)) && argument_to_double(argument_at(call, 3)) != 0;
    return unless(is_small && is_plain, "its kernel is slow, and keeps a NaN that is scaled by 0");
}
RULE(addmm, DTYPES_WIDE, .objection = addmm_objection);

static const char *matmul_objection(const struct rule_call *call) {
    return unless(!layout_is_empty(type_at(call, 0)),
                  "its kernel leaves a sum of no terms unwritten");
}
RULE(matmul, DTYPES_NUMBER, .objection = matmul_objection, .repair = repair_product,
     .emit = emit_product);

static const char *convolution_objection(const struct rule_call *call) {
    return type_at(call, 0)->rank > 4 ? "its kernel has only one or two spatial dimensions"
                                      : needs_one_dtype(call);
}
RULE(convolution, DTYPES_WIDE, .objection = convolution_objection, .repair = repair_empty_image);

/* ---- Images ---- */

static const char *padding_objection(const struct rule_call *call) {
    struct sym_list padding = unbox_syms(call->program, call->node, 1);
    for (uint32_t i = 0; i < padding.count; i++) {
        if (!sym_proves_at_most(call->program->syms, 0, padding.items[i])) {
            return "its kernel takes no negative padding";
        }
    }
    return NULL;
}
RULE(padding, DTYPES_REAL, .objection = padding_objection, .repair = repair_empty_edge);
RULE(constant_padding, DTYPES_REAL, .objection = padding_objection, .emit = emit_padding);

/* At a fractional scale it picks other neighbours than PyTorch. */
static const char *nearest_objection(const struct rule_call *call) {
    const struct argument *scales = argument_at(call, 2);
    bool is_whole = type_at(call, 0)->rank == 4 && type_of_result(call)->rank == 4;
    for (uint32_t d = 2; is_whole && d < 4; d++) {
        sym factor = 0;
        is_whole = sym_divide(call->program->syms, type_of_result(call)->sizes[d],
                              type_at(call, 0)->sizes[d], &factor) == 0 &&
                   factor > 0 &&
                   (scales->kind != ARGUMENT_LIST ||
                    (scales->count == 2 && scales->items[d - 2].kind == ARGUMENT_FLOAT &&
                     scales->items[d - 2].real == (double)factor));
    }
    return unless(is_whole, "its kernel is right only at whole scales");
}
RULE(nearest, DTYPES_NUMBER, .objection = nearest_objection, .repair = repair_empty_image);

/* Its weights are float32 whatever the dtype. */
RULE(bilinear, DTYPE_BIT(DTYPE_FLOAT32), .repair = repair_empty_image);
RULE(grid_sample, DTYPES_WIDE_FLOAT, .repair = repair_empty_image);
RULE(average_pool, DTYPES_WIDE_FLOAT, .repair = repair_empty_plane);

/* ---- Others ---- */

static const char *roll_objection(const struct rule_call *call) {
    bool has_dims = argument_at(call, 2)->kind == ARGUMENT_LIST && argument_at(call, 2)->count;
    return has_dims ? needs_dimension(call) : "its kernel wants to be told the dimensions";
}
RULE(roll, DTYPES_REAL, .objection = roll_objection);

static const char *fft_objection(const struct rule_call *call) {
    return unless(argument_at(call, 3)->integer, "its kernel gives only one side of the spectrum");
}
RULE(real_fft, DTYPES_WIDE_FLOAT, .objection = fft_objection, .repair = repair_empty_signal);

static const char *sum_objection(const struct rule_call *call) {
    bool has_dims = argument_at(call, 1)->kind == ARGUMENT_LIST && argument_at(call, 1)->count;
    return unless(type_at(call, 0)->rank || !has_dims, "its kernel wants a tensor with dimensions");
}
RULE(sum, DTYPES_REAL, .objection = sum_objection, .repair = repair_sum);

RULE(complex, .dtypes = DTYPES_COMPLEX);
RULE(real, .dtypes = DTYPES_REAL);
RULE(number, .dtypes = DTYPES_NUMBER);
RULE(wide_float, .dtypes = DTYPES_WIDE_FLOAT);
RULE(mean, DTYPES_WIDE_FLOAT, .repair = repair_mean);
RULE(variance, DTYPES_WIDE_FLOAT, .repair = repair_variance);
RULE(adaptive_average, DTYPES_WIDE_FLOAT, .repair = repair_adaptive_average);
RULE(max_pool, DTYPES_NUMBER, .repair = repair_max_pool);
RULE(amax, DTYPES_REAL, .objection = needs_dimension, .repair = repair_amax);
RULE(extreme_of_all, DTYPES_REAL, .repair = repair_extreme_of_all);
RULE(argmax, DTYPES_NUMBER, .objection = needs_dimension, .repair = repair_argmax);
RULE(any, .dtypes = DTYPES_ANY);
RULE(along_dimension, DTYPES_REAL, .objection = needs_dimension);
RULE(ranking, DTYPES_NUMBER, .objection = needs_dimension);
RULE(product, DTYPES_WIDE | DTYPE_BIT(DTYPE_BOOL), .objection = needs_dimension);
RULE(running_sum, DTYPES_WIDE | DTYPE_BIT(DTYPE_BOOL), .in_place = 1, .objection = needs_dimension,
     .repair = repair_cumsum);
RULE(softmax, DTYPES_FLOAT, .in_place = 1, .objection = needs_dimension, .repair = repair_softmax);
RULE(log_softmax, DTYPE_BIT(DTYPE_FLOAT32), .in_place = 1, .objection = needs_dimension,
     .repair = repair_log_softmax, .emit = emit_log_softmax_kernel);
RULE(norm, DTYPES_WIDE_FLOAT, .in_place = 1, .objection = needs_one_dtype);
RULE(layer_norm, DTYPES_WIDE_FLOAT, .objection = needs_one_dtype, .repair = repair_layer_norm);
RULE(group_norm, DTYPES_WIDE_FLOAT, .repair = repair_group_norm);
RULE(training_norm, DTYPES_WIDE_FLOAT, .objection = needs_one_dtype, .repair = repair_batch_norm);
RULE(gather, DTYPES_REAL, .objection = needs_long_index);
RULE(scatter, DTYPES_REAL, .in_place = 1, .objection = needs_long_index);
RULE(scatter_add, DTYPES_WIDE | DTYPE_BIT(DTYPE_BOOL), .in_place = 1,
     .objection = needs_long_index);
RULE(update, DTYPES_REAL, .in_place = 1, .repair = repair_index_put);

/* `le.Tensor` has no rule: its optimized kernel swaps the operands if the first is broadcast. */
const struct kernel_entry portable_compute_rules[] = {
    {&unary_kernel,
     "acos acosh asin asinh atan atanh cos cosh erf exp expm1 log log10 log1p log2 reciprocal rsqrt sigmoid sin sinh sqrt tan tanh "
     "isinf isnan logical_not bitwise_not masked_fill.Scalar "
     "bitwise_and.Scalar bitwise_or.Scalar bitwise_xor.Scalar"},
    {&comparison_kernel,
     "eq.Scalar ne.Scalar lt.Scalar le.Scalar gt.Scalar ge.Scalar eq.Tensor ne.Tensor lt.Tensor gt.Tensor ge.Tensor"},
    {&shift_kernel, "bitwise_left_shift.Tensor bitwise_right_shift.Tensor"},
    {&sign_kernel, "sign"},
    {&abs_kernel, "abs"},
    {&remainder_kernel, "remainder.Tensor remainder.Scalar"},
    {&clamp_kernel, "clamp"},
    {&unary_number_kernel, "neg relu hardtanh round"},
    {&whole_part_kernel, "ceil floor trunc"},
    {&unary_float_kernel, "elu gelu leaky_relu"},
    {&binary_kernel, "atan2 maximum minimum logical_and logical_or logical_xor "
                     "bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor"},
    {&power_kernel, "pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar"},
    {&binary_float_kernel, "fmod.Tensor fmod.Scalar"},
    {&selection_kernel, "where.self clamp.Tensor"},
    {&add_kernel, "add.Tensor add.Scalar"},
    {&sub_kernel, "sub.Tensor sub.Scalar"},
    {&mul_kernel, "mul.Tensor mul.Scalar"},
    {&div_kernel, "div.Tensor div.Scalar"},
    {&rounding_kernel, "div.Tensor_mode"},
    {&roll_kernel, "roll"},
    {&matmul_kernel, "mm bmm"},
    {&addmm_kernel, "addmm"},
    {&convolution_kernel, "convolution"},
    {&constant_padding_kernel, "constant_pad_nd"},
    {&padding_kernel,
     "reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d"},
    {&nearest_kernel, "upsample_nearest2d.vec"},
    {&real_kernel,
     "full full_like scalar_tensor any any.dim any.dims embedding index.Tensor nonzero repeat tril masked_scatter"},
    {&number_kernel, "arange.start_step rand randn"},
    {&bilinear_kernel, "upsample_bilinear2d.vec"},
    {&grid_sample_kernel, "grid_sampler_2d"},
    {&average_pool_kernel, "avg_pool2d"},
    {&wide_float_kernel, "_cdist_forward _pdist_forward"},
    {&mean_kernel, "mean mean.dim"},
    {&variance_kernel, "var.correction"},
    {&adaptive_average_kernel, "_adaptive_avg_pool2d"},
    {&max_pool_kernel, "max_pool2d_with_indices"},
    {&amax_kernel, "amax amin"},
    {&extreme_of_all_kernel, "max min"},
    {&argmax_kernel, "argmax argmin"},
    {&any_kernel, "empty.memory_format"},
    {&along_dimension_kernel, "max.dim min.dim flip index_select"},
    {&sum_kernel, "sum.dim_IntList"},
    {&ranking_kernel, "topk"},
    {&product_kernel, "prod prod.dim_int"},
    {&running_sum_kernel, "cumsum"},
    {&softmax_kernel, "_softmax"},
    {&log_softmax_kernel, "_log_softmax"},
    {&layer_norm_kernel, "native_layer_norm"},
    {&group_norm_kernel, "native_group_norm"},
    {&norm_kernel, "_native_batch_norm_legit_no_training"},
    {&training_norm_kernel, "_native_batch_norm_legit.no_stats"},
    {&real_fft_kernel, "_fft_r2c"},
    {&complex_kernel, "_fft_c2r _conj_physical"},
    {&gather_kernel, "gather"},
    {&scatter_kernel, "scatter.src scatter.value"},
    {&scatter_add_kernel, "scatter_add"},
    {&update_kernel, "index_put"},
    {0},
};
