/* Operators whose result has the sizes of their operands, broadcast. */
#include "passes/ops/infer.h"

/* The first `count` arguments, tensors or numbers, broadcast and promoted. */
static struct inferred *broadcast_first(struct inference *call, uint32_t count) {
    const struct argument *arguments = call->node->arguments;
    struct inferred *result =
        infer_add(call, arguments_result_type(call->program, arguments, count));
    for (uint32_t i = 0; i < count; i++) {
        if (arguments[i].kind == ARGUMENT_TENSOR) {
            const struct tensor_type *type = infer_type(call, arguments[i].value);
            infer_broadcast(call, result, type->sizes, type->rank);
        }
    }
    return result;
}

static void same_type(struct inference *call, value_id self) {
    infer_add_like(call, self);
}
KERNEL(inference, same_type, TENSOR);

static void unary_inexact(struct inference *call, value_id self) {
    infer_add_like(call, self)->dtype = dtype_to_inexact(infer_dtype(call, self));
}
KERNEL(inference, unary_inexact, TENSOR);

static void unary_real(struct inference *call, value_id self) {
    infer_add_like(call, self)->dtype = dtype_to_real(infer_dtype(call, self));
}
KERNEL(inference, unary_real, TENSOR);

static void unary_bool(struct inference *call, value_id self) {
    infer_add_like(call, self)->dtype = DTYPE_BOOL;
}
KERNEL(inference, unary_bool, TENSOR);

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

static void binary(struct inference *call) {
    broadcast_first(call, 2);
}
KERNEL(inference, binary, SKIP, SKIP);

static void binary_inexact(struct inference *call) {
    struct inferred *result = broadcast_first(call, 2);
    result->dtype = dtype_to_inexact(result->dtype);
}
KERNEL(inference, binary_inexact, SKIP, SKIP);

static void binary_bool(struct inference *call) {
    broadcast_first(call, 2)->dtype = DTYPE_BOOL;
}
KERNEL(inference, binary_bool, SKIP, SKIP);

static void rounded_division(struct inference *call, struct span rounding) {
    (rounding.size ? binary : binary_inexact)(call);
}
KERNEL(inference, rounded_division, SKIP, SKIP, STRING);

static void ternary(struct inference *call) {
    broadcast_first(call, 3);
}
KERNEL(inference, ternary, SKIP, SKIP, SKIP);

static void where(struct inference *call) {
    broadcast_first(call, 3)->dtype =
        arguments_result_type(call->program, call->node->arguments + 1, 2);
}
KERNEL(inference, where, SKIP, SKIP, SKIP);

static void masked_scatter(struct inference *call, value_id self) {
    broadcast_first(call, 2)->dtype = infer_dtype(call, self);
}
KERNEL(inference, masked_scatter, TENSOR, SKIP);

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
    {&same_type_kernel,
     "bitwise_not ceil floor round trunc neg sign relu elu gelu hardtanh leaky_relu clone copy "
     "fill.Scalar flip scatter.value select_scatter slice_scatter diagonal_scatter as_strided_scatter"},
    {&written_kernel, "index_put"},
    {&scattered_kernel, "scatter.src scatter_add scatter_reduce.two"},
    {&unary_inexact_kernel,
     "acos acosh asin asinh atan atanh cos cosh erf exp expm1 log log10 log1p log2 reciprocal "
     "rsqrt sigmoid sin sinh sqrt tan tanh"},
    {&unary_real_kernel, "abs"},
    {&unary_bool_kernel, "isinf isnan logical_not"},
    {&converted_kernel, "_to_copy"},
    {&full_like_kernel, "full_like"},
    {&softmax_kernel, "_softmax _log_softmax"},
    {&dropout_kernel, "native_dropout"},
    {&binary_kernel,
     "add.Tensor add.Scalar sub.Tensor sub.Scalar mul.Tensor mul.Scalar fmod.Tensor fmod.Scalar "
     "remainder.Tensor remainder.Scalar pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar maximum "
     "minimum bitwise_and.Tensor bitwise_and.Scalar bitwise_or.Tensor bitwise_or.Scalar "
     "bitwise_xor.Tensor bitwise_xor.Scalar"},
    {&binary_inexact_kernel, "div.Tensor div.Scalar atan2"},
    {&binary_bool_kernel,
     "eq.Tensor eq.Scalar ne.Tensor ne.Scalar lt.Tensor lt.Scalar le.Tensor le.Scalar gt.Tensor "
     "gt.Scalar ge.Tensor ge.Scalar logical_and logical_or logical_xor"},
    {&rounded_division_kernel, "div.Tensor_mode div.Scalar_mode"},
    {&ternary_kernel, "clamp clamp.Tensor"},
    {&where_kernel, "where.self"},
    {&masked_scatter_kernel, "masked_scatter"},
    {0},
};
