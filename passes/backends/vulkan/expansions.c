/* Operators for which the device has no shader, or one that differs from PyTorch, in terms of those
 * that it has. An expansion runs only on a call that no rule takes. */
#include "passes/backends/vulkan/graph.h"
#include "passes/decompose/decomposition.h"

/* Asks for the common decomposition, even of an operator that the CPU has a kernel for. */
static struct tensor_list common(struct builder *b, const struct node *node) {
    struct expansion expansion = {.builder = b};
    node->op->kernels[KEY_DECOMPOSE]->boxed(&expansion, b->program, node);
    return expansion.results;
}
BOXED_DECOMPOSITION(common);

static void require_float(struct builder *b, value_id x) {
    decline_unless(b, dtype_of(b, x) == DTYPE_FLOAT32, "The device has it only for float32.");
}

/* The first operand, in the dtype of the result. */
static value_id float_operand(struct builder *b, const struct node *node) {
    require_float(b, node_only_result(node));
    return emit_cast(b, node_operand(node, 0), DTYPE_FLOAT32);
}

static double number_of(struct builder *b, const struct argument *argument) {
    decline_unless(b, argument->kind == ARGUMENT_INT || argument->kind == ARGUMENT_FLOAT,
                   "The device needs a constant, real number here.");
    return argument_to_double(argument);
}

/* ---- Elementary functions ---- */

static value_id reciprocal(struct builder *b, value_id x) {
    return emit_div(b, emit_as_tensor(b, 1, dtype_of(b, x)), x);
}
DECOMPOSITION_IN_FLOAT(reciprocal, TENSOR);

static value_id natural_log(struct builder *b, value_id x) {
    return emit_mul(b, emit(b, "log10", x), M_LN10);
}
DECOMPOSITION_IN_FLOAT(natural_log, TENSOR);

static value_id binary_log(struct builder *b, value_id x) {
    return emit_mul(b, emit(b, "log10", x), M_LN10 * M_LOG2E);
}
DECOMPOSITION_IN_FLOAT(binary_log, TENSOR);

static value_id ceiling(struct builder *b, value_id x) {
    return emit(b, "neg", emit(b, "floor", emit(b, "neg", x)));
}
DECOMPOSITION(ceiling, TENSOR);

/* The shader is wrong for a negative base under a fraction, and for zero under a negative power. */
static value_id power(struct builder *b, value_id x, const struct argument *exponent) {
    double count = fabs(number_of(b, exponent));
    decline_unless(b, count == 0.5 || (count == trunc(count) && count >= 1 && count <= 8),
                   "The device's power differs from PyTorch's at zero and below.");
    bool is_inexact = exponent->kind == ARGUMENT_FLOAT;
    x = is_inexact ? emit_cast(b, x, dtype_to_inexact(dtype_of(b, x))) : x;
    value_id result = count == 0.5 ? emit(b, "sqrt", x) : x;
    for (int i = 1; i < (int)count; i++) {
        result = emit_mul(b, result, x);
    }
    return number_of(b, exponent) < 0 ? emit(b, "reciprocal", result) : result;
}
DECOMPOSITION_PROMOTED(power, TENSOR, ANY);

static value_id exponential(struct builder *b, const struct argument *base, value_id x) {
    decline_unless(b, number_of(b, base) > 0,
                   "The device's power differs from PyTorch's at zero and below.");
    return emit(b, "exp", emit_mul(b, x, log(number_of(b, base))));
}
DECOMPOSITION(exponential, ANY, TENSOR);

/* ---- Activations ---- */

/* The logit of the normal distribution function, as an odd polynomial. It is a minimax fit, which
 * gives that function to within 1.5e-6 everywhere. The runtime has no `erf`, and its `gelu` is the
 * tanh approximation, whose error is a hundred times that. */
static value_id normal_logit(struct builder *b, value_id x) {
    static const double terms[] = {1.59573911, 0.0727856185, -1.7643887e-4, -7.32000993e-5,
                                   2.83706511e-6};
    require_float(b, x);
    value_id square = emit_mul(b, x, x);
    value_id sum =
        emit(b, "add.Tensor", emit_as_tensor(b, terms[3], DTYPE_FLOAT32), square, terms[4]);
    for (int i = 2; i >= 0; i--) {
        sum = emit_add(b, emit_mul(b, sum, square), terms[i]);
    }
    return emit_mul(b, sum, x);
}

static value_id error_function(struct builder *b, value_id x) {
    return emit(b, "tanh", emit_mul(b, normal_logit(b, emit_mul(b, x, M_SQRT2)), 0.5));
}
DECOMPOSITION_IN_FLOAT(error_function, TENSOR);

static value_id gelu(struct builder *b, value_id x, struct span approximate) {
    decline_unless(b, span_equal(approximate, SPAN("none")), "Its shader does not take it.");
    return emit_mul(b, x, emit(b, "sigmoid", normal_logit(b, x)));
}
DECOMPOSITION(gelu, TENSOR, STRING);

static value_id elu(struct builder *b, value_id x, const struct argument *alpha,
                    const struct argument *scale, const struct argument *input_scale) {
    value_id below = emit(b, "exp", emit_scale(b, emit_min(b, x, 0), input_scale));
    below = emit_scale(b, emit_sub(b, below, 1), alpha);
    return emit_scale(b, emit_add(b, emit_max(b, x, 0), below), scale);
}
DECOMPOSITION_IN_FLOAT(elu, TENSOR, ANY, ANY, ANY);

/* ---- Signs and bounds. The only shader that orders two tensors, or integers, is `minimum`. ----
 */

static value_id maximum(struct builder *b, value_id x, value_id y) {
    if (!dtype_is_inexact(dtype_of(b, x))) { /* the least integer has no negation */
        return emit_where(b, emit_gt(b, x, y), x, y);
    }
    x = emit(b, "neg", x);
    return emit(b, "neg", emit(b, "minimum", x, emit(b, "neg", y)));
}
DECOMPOSITION_PROMOTED(maximum, TENSOR, TENSOR);

static value_id integers(struct builder *b, value_id x) {
    decline_unless(b, dtype_category(dtype_of(b, x)) == CATEGORY_INTEGER,
                   "Its shader does not take it.");
    return x;
}

static value_id negation(struct builder *b, value_id x) {
    return emit_mul(b, integers(b, x), -1);
}
DECOMPOSITION(negation, TENSOR);

static value_id absolute(struct builder *b, value_id x) {
    return maximum(b, x, negation(b, x));
}
DECOMPOSITION(absolute, TENSOR);

static value_id relu(struct builder *b, value_id x) {
    return maximum(b, integers(b, x), emit_as_tensor(b, 0, dtype_of(b, x)));
}
DECOMPOSITION(relu, TENSOR);

static struct tensor_list clamp(struct builder *b, const struct node *node) {
    const struct argument *least = &node->arguments[1];
    const struct argument *most = &node->arguments[2];
    enum dtype dtype = dtype_of(b, node->results->value);
    value_id x = emit_cast(b, node_operand(node, 0), dtype);
    x = least->kind == ARGUMENT_NONE ? x : maximum(b, x, emit_as_tensor(b, least, dtype));
    x = most->kind == ARGUMENT_NONE ? x : emit(b, "minimum", x, emit_as_tensor(b, most, dtype));
    return RESULTS(b, x);
}
BOXED_DECOMPOSITION(clamp);

/* ---- Reductions ---- */

/* The dimensions that a call names; all of them if it names none. */
static struct sym_list reduced_dims(struct builder *b, const struct node *node) {
    struct sym_list dims =
        node_argument(node, SPAN("dim")) ? unbox_optional_syms(b->program, node, 1) : NO_SYMS;
    return dims.count ? dims : syms_range(b, 0, rank_of(b, node_operand(node, 0)));
}

static sym count_along(struct builder *b, value_id x, struct sym_list dims) {
    sym count = 1;
    for (uint32_t i = 0; i < dims.count; i++) {
        count = size_mul(b, count, size_of(b, x, dims.items[i]));
    }
    return count;
}

/* The device takes a symbolic integer as a tensor only if that is proved not to be negative, but it
 * can always add up that many ones. */
static value_id count_as_tensor(struct builder *b, sym count) {
    return sym_is_constant(count)
               ? emit_as_tensor(b, count, DTYPE_FLOAT32)
               : emit_sum(b, emit_filled(b, SYMS(count), 1, DTYPE_FLOAT32), NO_SYMS, false);
}

static struct tensor_list reduced(struct builder *b, const struct node *node, value_id x) {
    value_id recorded = node->results->value;
    decline_unless(b, numel_of(b, x) == numel_of(b, recorded), "Its sizes do not agree.");
    return RESULTS(b, emit_view(b, x, sizes_of(b, recorded)));
}

static bool is_small_image(struct builder *b, value_id x) {
    enum {
        MOST_POOLED = 64 * 64
    };
    const sym *sizes = sizes_of(b, x).items;
    return rank_of(b, x) == 4 && type_is_static(type_of(b, x)) && sizes[0] == 1 &&
           sizes[1] <= (sym)VK_MAX_EXTENT_3D * VK_TEXEL && sizes[2] <= VK_MAX_EXTENT_3D &&
           sizes[3] <= VK_MAX_EXTENT_3D && sizes[2] * sizes[3] <= MOST_POOLED;
}

/* The mean of a small image is a pool, which spares a convolutional network two conversions. */
static struct tensor_list mean(struct builder *b, const struct node *node) {
    value_id x = float_operand(b, node);
    struct sym_list dims = reduced_dims(b, node);
    if (is_small_image(b, x) && dims.count == 2 &&
        dim_of(b, x, dims.items[0]) + dim_of(b, x, dims.items[1]) == 2 + 3) {
        return reduced(b, node, emit(b, "avg_pool2d", x, syms_slice(sizes_of(b, x), 2, 4)));
    }
    value_id sum = emit_sum(b, x, dims, rank_of(b, node->results->value) == rank_of(b, x));
    return RESULTS(b, emit_div(b, sum, count_as_tensor(b, count_along(b, x, dims))));
}
BOXED_DECOMPOSITION(mean);

/* The second subtraction removes the rounding error of the first mean. */
static value_id deviations(struct builder *b, value_id x, struct sym_list dims) {
    x = emit_sub(b, x, emit_mean(b, x, dims, true));
    return emit_sub(b, x, emit_mean(b, x, dims, true));
}

static struct tensor_list variance(struct builder *b, const struct node *node) {
    const struct argument *correction = &node->arguments[2];
    struct sym_list dims = reduced_dims(b, node);
    value_id x = deviations(b, float_operand(b, node), dims);
    value_id result = emit_mean(b, emit_mul(b, x, x), dims, true);
    double lost = correction->kind == ARGUMENT_NONE ? 1 : number_of(b, correction);
    if (lost != 0) {
        double count = (double)size_constant(b, count_along(b, x, dims));
        decline_unless(b, count > lost, "It has no degrees of freedom.");
        result = emit_mul(b, result, count / (count - lost));
    }
    return reduced(b, node, result);
}
BOXED_DECOMPOSITION(variance);

static struct tensor_list any(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    decline_unless(b, dtype_of(b, x) != DTYPE_BOOL, "Its shader does not take it.");
    struct argument *arguments =
        COPY_ARRAY(b->program->scratch, struct argument, node->arguments, node->argument_count);
    arguments[0] = argument_tensor(emit_cast(b, x, DTYPE_BOOL));
    return emit_boxed(b, node->op, arguments, node->argument_count);
}
BOXED_DECOMPOSITION(any);

/* The shader would turn minus infinity into zero. */
static value_id log_softmax(struct builder *b, value_id x, int64_t dim) {
    x = emit_sub(b, x, emit(b, "amax", x, SYMS(dim), true));
    return emit_sub(b, x, emit(b, "log", emit_sum(b, emit(b, "exp", x), SYMS(dim), true)));
}
DECOMPOSITION_IN_FLOAT(log_softmax, TENSOR, INT);

static value_id even_pool(struct builder *b, value_id x, struct sym_list sizes) {
    sym window[2];
    for (int i = 0; i < 2; i++) {
        int64_t from = size_constant(b, size_of(b, x, i - 2));
        int64_t to = size_constant(b, syms_at(b, sizes, i));
        decline_unless(b, to > 0 && from % to == 0, "Its windows differ in size.");
        window[i] = from / to;
    }
    return emit(b, "avg_pool2d", x, SYMS(window[0], window[1]));
}
DECOMPOSITION(even_pool, TENSOR, SYMS);

/* ---- Layers. Their shaders take only constant weights, and rows of a static length. ---- */

static value_id addmm(struct builder *b, value_id term, value_id x, value_id y,
                      const struct argument *beta, const struct argument *alpha) {
    value_id product = emit_scale(b, emit(b, "mm", x, y), alpha);
    return argument_is_number(beta, 0) ? product : emit(b, "add.Tensor", product, term, beta);
}
DECOMPOSITION(addmm, TENSOR, TENSOR, TENSOR, ANY, ANY);

static value_id affine(struct builder *b, value_id x, value_id weight, value_id bias) {
    x = weight ? emit_mul(b, x, weight) : x;
    return bias ? emit_add(b, x, bias) : x;
}

static struct tensor_list layer_norm(struct builder *b, value_id x, struct sym_list shape,
                                     value_id weight, value_id bias, double epsilon) {
    require_float(b, x);
    struct sym_list dims = syms_range(b, -(int64_t)shape.count, 0);
    if ((weight || bias) && sym_is_constant(syms_product(b, shape))) {
        x = emit(b, "native_layer_norm", x, shape, argument_none(), argument_none(), epsilon);
    } else {
        x = deviations(b, x, dims);
        value_id spread = emit_add(b, emit_mean(b, emit_mul(b, x, x), dims, true), epsilon);
        x = emit_mul(b, x, emit(b, "rsqrt", spread));
    }
    return RESULTS(b, affine(b, x, weight, bias), NO_VALUE, NO_VALUE);
}
DECOMPOSITION_OF_MANY(layer_norm, TENSOR, SYMS, OPTIONAL_TENSOR, OPTIONAL_TENSOR, FLOAT);

static value_id rms_norm(struct builder *b, value_id x, struct sym_list shape, value_id weight,
                         const struct argument *epsilon) {
    require_float(b, x);
    decline_unless(b, weight, "Its shader does not take it.");
    return emit_mul(b, emit(b, "rms_norm", x, shape, argument_none(), epsilon), weight);
}
DECOMPOSITION(rms_norm, TENSOR, SYMS, OPTIONAL_TENSOR, ANY);

static struct tensor_list group_norm(struct builder *b, value_id x, value_id weight, value_id bias,
                                     int64_t groups, double epsilon) {
    struct sym_list sizes = sizes_of(b, x);
    require_float(b, x);
    decline_unless(b, groups > 0, "It has no groups.");
    sym length = size_mul(b, size_constant(b, size_of(b, x, 1)) / groups,
                          syms_product(b, syms_slice(sizes, 2, TO_END)));
    value_id rows = emit_view(b, x, SYMS(sizes.items[0], groups, length));
    rows =
        emit(b, "native_layer_norm", rows, SYMS(length), argument_none(), argument_none(), epsilon);
    weight = weight ? emit_along(b, weight, 1, sizes.count) : NO_VALUE;
    bias = bias ? emit_along(b, bias, 1, sizes.count) : NO_VALUE;
    return RESULTS(b, affine(b, emit_view(b, rows, sizes), weight, bias), NO_VALUE, NO_VALUE);
}
DECOMPOSITION_OF_MANY(group_norm, TENSOR, OPTIONAL_TENSOR, OPTIONAL_TENSOR, SKIP, SKIP, SKIP, INT,
                      FLOAT);

/* ---- Moves ---- */

static value_id flip(struct builder *b, value_id x, struct sym_list dims) {
    for (uint32_t i = 0; i < dims.count && rank_of(b, x); i++) {
        sym size = size_of(b, x, dims.items[i]);
        value_id indexes = emit_sub(b, size_sub(b, size, 1), emit_arange(b, size, DTYPE_INT64));
        x = emit(b, "index_select", x, dims.items[i], indexes);
    }
    return x;
}
DECOMPOSITION(flip, TENSOR, SYMS);

static value_id repeat(struct builder *b, value_id x, struct sym_list repeats) {
    x = emit_view(b, x,
                  syms_join(b, syms_repeat(b, 1, repeats.count - rank_of(b, x)), sizes_of(b, x)));
    for (uint32_t d = 0; d < repeats.count; d++) {
        struct sym_list sizes = sizes_of(b, x);
        if (repeats.items[d] != 1) {
            x = emit_broadcast(b, emit_unsqueeze(b, x, d),
                               syms_replace(b, sizes, d, SYMS(repeats.items[d], sizes.items[d])));
            x = emit_view(
                b, x,
                syms_replace(b, sizes, d, SYMS(size_mul(b, repeats.items[d], sizes.items[d]))));
        }
    }
    return x;
}
DECOMPOSITION(repeat, TENSOR, SYMS);

const struct kernel_entry vk_expansions[] = {
    {&common_kernel, "masked_fill.Scalar roll tril"},
    {&reciprocal_kernel, "reciprocal"},
    {&natural_log_kernel, "log"},
    {&binary_log_kernel, "log2"},
    {&ceiling_kernel, "ceil"},
    {&power_kernel, "pow.Tensor_Scalar"},
    {&exponential_kernel, "pow.Scalar"},
    {&error_function_kernel, "erf"},
    {&gelu_kernel, "gelu"},
    {&elu_kernel, "elu"},
    {&maximum_kernel, "maximum"},
    {&negation_kernel, "neg"},
    {&absolute_kernel, "abs"},
    {&relu_kernel, "relu"},
    {&clamp_kernel, "clamp clamp.Tensor hardtanh"},
    {&mean_kernel, "mean mean.dim"},
    {&variance_kernel, "var.correction"},
    {&any_kernel, "any any.dim any.dims"},
    {&log_softmax_kernel, "_log_softmax"},
    {&even_pool_kernel, "_adaptive_avg_pool2d"},
    {&addmm_kernel, "addmm"},
    {&layer_norm_kernel, "native_layer_norm"},
    {&rms_norm_kernel, "rms_norm"},
    {&group_norm_kernel, "native_group_norm"},
    {&flip_kernel, "flip"},
    {&repeat_kernel, "repeat"},
    {0},
};
