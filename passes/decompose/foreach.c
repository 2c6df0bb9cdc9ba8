/* An operator on lists is its namesake on each item. */
#include "passes/decompose/decomposition.h"

static void expand_each(void *data, const struct program *program, const struct node *node) {
    (void)program;
    struct expansion *expansion = data;
    struct builder *b = expansion->builder;
    const struct op *op = forwarded_op(b, node);
    uint32_t count = node->arguments[node->arguments[0].kind != ARGUMENT_LIST].count;
    value_id *results = tensors_new(b, count);
    for (uint32_t item = 0; item < count; item++) {
        struct argument arguments[MAX_PARAMETERS];
        for (uint32_t i = 0; i < node->argument_count; i++) {
            const struct argument *given = &node->arguments[i];
            decline_unless(b, given->kind != ARGUMENT_LIST || given->count == count,
                           "Its lists differ in length.");
            arguments[i] = given->kind == ARGUMENT_LIST ? given->items[item] : *given;
        }
        results[item] = emit_boxed(b, op, arguments, node->argument_count).items[0];
    }
    expansion->results = (struct tensor_list){results, count};
}
#define EACH(name) FORWARDING(expand_each, name)

static struct tensor_list each_norm(struct builder *b, struct tensor_list xs,
                                    const struct argument *order, enum dtype dtype) {
    value_id *norms = tensors_new(b, xs.count);
    for (uint32_t i = 0; i < xs.count; i++) {
        norms[i] = emit(b, "linalg_vector_norm", xs.items[i], order, argument_none(), false, dtype);
    }
    return (struct tensor_list){norms, xs.count};
}
DECOMPOSITION_OF_MANY(each_norm, TENSORS, ANY, DTYPE);

/* `xs[i] + factors[i] * combine(ys[i], zs[i])` */
static struct tensor_list add_each(struct builder *b, const char *combine, struct tensor_list xs,
                                   struct tensor_list ys, struct tensor_list zs, value_id factors) {
    decline_unless(b, xs.count == ys.count && xs.count == zs.count, "Its lists differ in length.");
    value_id *sums = tensors_new(b, xs.count);
    for (uint32_t i = 0; i < xs.count; i++) {
        value_id term = emit(b, combine, emit_widen(b, ys.items[i]), zs.items[i]);
        value_id factor = emit_cast(b, emit_at(b, factors, 0, i), dtype_of(b, term));
        sums[i] = emit_cast(b, emit_add(b, xs.items[i], emit_mul(b, term, factor)),
                            dtype_of(b, xs.items[i]));
    }
    return (struct tensor_list){sums, xs.count};
}

static struct tensor_list add_products(struct builder *b, struct tensor_list xs,
                                       struct tensor_list ys, struct tensor_list zs,
                                       value_id factors) {
    return add_each(b, "mul.Tensor", xs, ys, zs, factors);
}
DECOMPOSITION_OF_MANY(add_products, TENSORS, TENSORS, TENSORS, TENSOR);

static struct tensor_list add_quotients(struct builder *b, struct tensor_list xs,
                                        struct tensor_list ys, struct tensor_list zs,
                                        value_id factors) {
    return add_each(b, "div.Tensor", xs, ys, zs, factors);
}
DECOMPOSITION_OF_MANY(add_quotients, TENSORS, TENSORS, TENSORS, TENSOR);

#define UNARY(name)                                                                                \
    { EACH(name), "_foreach_" name }
#define BINARY(each, name)                                                                         \
    { EACH(each), "_foreach_" name ".List _foreach_" name ".Scalar _foreach_" name ".ScalarList" }

// clang-format off
const struct kernel_entry foreach_decompositions[] = {
    UNARY("abs"), UNARY("acos"), UNARY("asin"), UNARY("atan"), UNARY("ceil"), UNARY("clone"),
    UNARY("copy"), UNARY("cos"), UNARY("cosh"), UNARY("erf"), UNARY("erfc"), UNARY("exp"),
    UNARY("expm1"), UNARY("floor"), UNARY("frac"), UNARY("lgamma"), UNARY("log"), UNARY("log10"),
    UNARY("log1p"), UNARY("log2"), UNARY("max"), UNARY("mm"), UNARY("neg"), UNARY("reciprocal"),
    UNARY("round"), UNARY("rsqrt"), UNARY("sigmoid"), UNARY("sign"), UNARY("sin"), UNARY("sinh"),
    UNARY("sqrt"), UNARY("tan"), UNARY("tanh"), UNARY("trunc"), UNARY("zero"),
    BINARY("add.Tensor", "add"),
    BINARY("sub.Tensor", "sub"),
    BINARY("mul.Tensor", "mul"),
    BINARY("div.Tensor", "div"),
    {EACH("add.Tensor"), "_foreach_add.Tensor"},
    {EACH("mul.Tensor"), "_foreach_mul.Tensor"},
    {EACH("div.Tensor"), "_foreach_div.Tensor"},
    {EACH("maximum"), "_foreach_maximum.List _foreach_clamp_min.List"},
    {EACH("minimum"), "_foreach_minimum.List _foreach_clamp_max.List"},
    {EACH("clamp_min"), "_foreach_maximum.Scalar _foreach_maximum.ScalarList "
                        "_foreach_clamp_min.Scalar _foreach_clamp_min.ScalarList"},
    {EACH("clamp_max"), "_foreach_minimum.Scalar _foreach_minimum.ScalarList "
                        "_foreach_clamp_max.Scalar _foreach_clamp_max.ScalarList"},
    {EACH("pow.Tensor_Tensor"), "_foreach_pow.List"},
    {EACH("pow.Tensor_Scalar"), "_foreach_pow.Scalar _foreach_pow.ScalarList"},
    {EACH("pow.Scalar"), "_foreach_pow.ScalarAndTensor"},
    {EACH("lerp.Tensor"), "_foreach_lerp.List"},
    {EACH("lerp.Scalar"), "_foreach_lerp.Scalar _foreach_lerp.ScalarList"},
    {EACH("addcmul"), "_foreach_addcmul.Scalar _foreach_addcmul.ScalarList"},
    {EACH("addcdiv"), "_foreach_addcdiv.Scalar _foreach_addcdiv.ScalarList"},
    {&add_products_kernel, "_foreach_addcmul.Tensor"},
    {&add_quotients_kernel, "_foreach_addcdiv.Tensor"},
    {&each_norm_kernel, "_foreach_norm.Scalar"},
    {0},
};
// clang-format on
