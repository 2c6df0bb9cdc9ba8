/* Operators whose result has the sizes of their operands, broadcast. */
#include "passes/ops/infer.h"

static void pointwise(struct inference *call) {
    struct inferred *result = infer_add(call, infer_next_dtype(call));
    FOR_EACH_OPERAND (operand, call->node) {
        if (operand->kind == ARGUMENT_TENSOR) {
            const struct tensor_type *type = infer_type(call, operand->value);
            infer_broadcast(call, result, type->sizes, type->rank);
        }
    }
}
KERNEL(inference, pointwise, SKIP, SKIP);

static void unary(struct inference *call, value_id self) {
    const struct tensor_type *type = infer_type(call, self);
    infer_add_sized(call, infer_next_dtype(call), type->sizes, type->rank);
}
KERNEL(inference, unary, TENSOR);

static void same_type(struct inference *call, value_id self) {
    infer_add_like(call, self);
}
KERNEL(inference, same_type, TENSOR);

static void converted(struct inference *call, value_id self, enum dtype dtype) {
    infer_add_like(call, self)->dtype = dtype ? dtype : infer_dtype(call, self);
}
KERNEL(inference, converted, TENSOR, DTYPE);

static void full_like(struct inference *call, value_id self, enum dtype dtype) {
    converted(call, self, dtype);
}
KERNEL(inference, full_like, TENSOR, SKIP, DTYPE);

static void softmax(struct inference *call, value_id self, bool half_to_float) {
    converted(call, self, half_to_float ? DTYPE_FLOAT32 : DTYPE_UNKNOWN);
}
KERNEL(inference, softmax, TENSOR, SKIP, BOOL);

static void dropout(struct inference *call, value_id self) {
    infer_add_like(call, self);
    infer_add_again(call, DTYPE_BOOL);
}
KERNEL(inference, dropout, TENSOR);

static void masked_scatter(struct inference *call, value_id self, value_id mask) {
    const struct tensor_type *type = infer_type(call, mask);
    infer_broadcast(call, infer_add_like(call, self), type->sizes, type->rank);
}
KERNEL(inference, masked_scatter, TENSOR, TENSOR);

static void written(struct inference *call, value_id self, value_id source) {
    infer_require(call, infer_dtype(call, self) == infer_dtype(call, source),
                  "their dtypes differ");
    infer_add_like(call, self);
}
KERNEL(inference, written, TENSOR, SKIP, TENSOR);

static void scattered(struct inference *call, value_id self, value_id source) {
    written(call, self, source);
}
KERNEL(inference, scattered, TENSOR, SKIP, SKIP, TENSOR);

const struct kernel_entry infer_pointwise_kernels[] = {
    {&unary_kernel,
     "abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh elu erf exp expm1 floor gelu "
     "hardtanh isinf isnan leaky_relu log log10 log1p log2 logical_not neg reciprocal relu round "
     "rsqrt sigmoid sign sin sinh sqrt tan tanh trunc"},
    {&pointwise_kernel,
     "add.Tensor add.Scalar sub.Tensor sub.Scalar mul.Tensor mul.Scalar div.Tensor div.Scalar "
     "div.Tensor_mode div.Scalar_mode fmod.Tensor fmod.Scalar remainder.Tensor remainder.Scalar "
     "pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar atan2 maximum minimum clamp clamp.Tensor "
     "bitwise_and.Tensor bitwise_and.Scalar bitwise_or.Tensor bitwise_or.Scalar "
     "bitwise_xor.Tensor bitwise_xor.Scalar logical_and logical_or logical_xor where.self "
     "eq.Tensor eq.Scalar ne.Tensor ne.Scalar lt.Tensor lt.Scalar le.Tensor le.Scalar gt.Tensor "
     "gt.Scalar ge.Tensor ge.Scalar"},
    {&same_type_kernel,
     "clone copy fill.Scalar flip scatter.value select_scatter slice_scatter diagonal_scatter "
     "as_strided_scatter"},
    {&written_kernel, "index_put"},
    {&scattered_kernel, "scatter.src scatter_add scatter_reduce.two"},
    {&converted_kernel, "_to_copy"},
    {&full_like_kernel, "full_like"},
    {&softmax_kernel, "_softmax _log_softmax"},
    {&dropout_kernel, "native_dropout"},
    {&masked_scatter_kernel, "masked_scatter"},
    {0},
};
