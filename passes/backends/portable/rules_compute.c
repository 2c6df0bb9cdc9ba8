/* The kernels that compute, and the arguments on which each agrees with PyTorch. */
#include "passes/backends/portable/emitter.h"
#include "passes/ops/promotion.h"

/* ---- Elementwise ---- */

RULE(unary, DTYPES_REAL, .in_place = 1);
RULE(unary_number, DTYPES_NUMBER, .in_place = 1);
RULE(unary_float, DTYPES_FLOAT, .in_place = 1);
RULE(binary, DTYPES_REAL, .in_place = 3);
RULE(selection, DTYPES_REAL, .in_place = 7);

/* The overload for a number needs no tensor made of it, and keeps its precision beside a half. */
#define ARITHMETIC(name)                                                                           \
    static void name##_call(struct emitter *emitter, const struct node *node) {                    \
        bool by_number = node->arguments[0].kind == ARGUMENT_TENSOR &&                             \
                         node->arguments[1].kind != ARGUMENT_TENSOR;                               \
        emit_kernel(emitter,                                                                       \
                    kernel_table_named(emitter->lowering->kernels,                                 \
                                       by_number ? #name ".Scalar" : #name ".Tensor"),             \
                    node, 3);                                                                      \
    }                                                                                              \
    RULE(name, DTYPES_REAL, .emit = name##_call)

ARITHMETIC(add);
ARITHMETIC(sub);
ARITHMETIC(mul);
ARITHMETIC(div);

static const char *remainder_objection(const struct rule_call *call) {
    return dtype_is_inexact(program_type(call->program, call->node->results->value)->dtype)
               ? NULL
               : "its kernel gives an integer remainder the wrong sign";
}
RULE(remainder, DTYPES_REAL, .objection = remainder_objection);

/* ---- Others ---- */

RULE(real, .dtypes = DTYPES_REAL);
RULE(number, .dtypes = DTYPES_NUMBER);
RULE(floating, .dtypes = DTYPES_FLOAT);
RULE(update, DTYPES_REAL, .in_place = 1);

const struct kernel_entry portable_compute_rules[] = {
    {&unary_kernel,
     "acos acosh asin asinh atan atanh cos cosh erf exp expm1 log log10 log1p log2 reciprocal rsqrt sigmoid sin sinh sqrt tan tanh "
     "isinf isnan logical_not bitwise_not sign clamp masked_fill.Scalar pow.Tensor_Scalar cumsum "
     "eq.Scalar ne.Scalar lt.Scalar le.Scalar gt.Scalar ge.Scalar bitwise_and.Scalar bitwise_or.Scalar bitwise_xor.Scalar"},
    {&unary_number_kernel, "abs neg relu hardtanh ceil floor round trunc"},
    {&unary_float_kernel,
     "elu gelu leaky_relu _softmax _log_softmax native_layer_norm _native_batch_norm_legit_no_training"},
    {&binary_kernel,
     "atan2 maximum minimum pow.Tensor_Tensor pow.Scalar div.Tensor_mode fmod.Tensor fmod.Scalar logical_and logical_or logical_xor "
     "eq.Tensor ne.Tensor lt.Tensor le.Tensor gt.Tensor ge.Tensor bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor"},
    {&selection_kernel, "where.self clamp.Tensor"},
    {&add_kernel, "add.Tensor add.Scalar"},
    {&sub_kernel, "sub.Tensor sub.Scalar"},
    {&mul_kernel, "mul.Tensor mul.Scalar"},
    {&div_kernel, "div.Tensor div.Scalar"},
    {&remainder_kernel, "remainder.Tensor remainder.Scalar"},
    {&real_kernel,
     "full full_like scalar_tensor empty.memory_format amax amin any any.dim any.dims max min max.dim min.dim sum.dim_IntList prod prod.dim_int "
     "constant_pad_nd embedding flip gather index.Tensor index_select nonzero repeat roll tril"},
    {&number_kernel,
     "arange.start_step argmax argmin addmm bmm mm convolution max_pool2d_with_indices topk "
     "reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d"},
    {&floating_kernel,
     "mean mean.dim var.correction avg_pool2d _adaptive_avg_pool2d native_group_norm upsample_bilinear2d.vec grid_sampler_2d rand randn"},
    {&update_kernel, "index_put scatter.src scatter.value scatter_add"},
    {0},
};
