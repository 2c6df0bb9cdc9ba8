/* The layers of a network: matrix products, convolution, pooling, resampling and normalization. */
#include "passes/ops/infer.h"

static void require_same_dtype(const struct inference *call, value_id a, value_id b) {
    infer_require(call, !b || infer_dtype(call, a) == infer_dtype(call, b), "their dtypes differ");
}

/* A result like `self`, of which the caller sets the last `count` sizes. */
static sym *with_trailing(struct inference *call, value_id self, uint32_t count) {
    struct inferred *result = infer_add_like(call, self);
    infer_require(call, result->rank >= count, "an operand has too few dimensions");
    return result->sizes + (result->rank - count);
}

/* ---- Products ---- */

static void product(struct inference *call, value_id left, value_id right) {
    require_same_dtype(call, left, right);
    infer_require(
        call,
        !sizes_clash(call->program->syms, infer_size(call, left, -1), infer_size(call, right, -2)),
        "their inner sizes differ");
    *with_trailing(call, left, 1) = infer_size(call, right, -1);
}
KERNEL(inference, product, TENSOR, TENSOR);

static void biased_product(struct inference *call, value_id bias, value_id left, value_id right) {
    require_same_dtype(call, left, bias);
    product(call, left, right);
}
KERNEL(inference, biased_product, TENSOR, TENSOR, TENSOR);

static void convolution(struct inference *call, value_id input, value_id weight, value_id bias,
                        struct sym_list strides, struct sym_list paddings,
                        struct sym_list dilations, bool transposed, struct sym_list extras,
                        sym groups) {
    struct sym_table *syms = call->program->syms;
    require_same_dtype(call, input, weight);
    require_same_dtype(call, input, bias);
    sym channels = transposed ? sym_mul(syms, infer_size(call, weight, 1), groups)
                              : infer_size(call, weight, 0);
    struct inferred *result = infer_add_sized(call, infer_dtype(call, input),
                                              (sym[]){infer_size(call, input, 0), channels}, 2);
    for (uint32_t i = 0; i + 2 < infer_type(call, input)->rank; i++) {
        sym size = infer_size(call, input, i + 2);
        sym kernel = infer_size(call, weight, i + 2);
        sym stride = infer_item(call, strides, i);
        sym padding = infer_item(call, paddings, i);
        sym dilation = infer_item(call, dilations, i);
        if (!transposed) {
            infer_push(call, result,
                       size_of_windows(syms, size, kernel, stride, padding, dilation, false));
            continue;
        }
        sym last = sym_add(syms, sym_mul(syms, sym_sub(syms, size, 1), stride),
                           sym_mul(syms, sym_sub(syms, kernel, 1), dilation));
        sym border = sym_sub(syms, infer_item(call, extras, i), sym_mul(syms, 2, padding));
        infer_push(call, result, sym_add(syms, sym_add(syms, last, 1), border));
    }
}
KERNEL(inference, convolution, TENSOR, TENSOR, OPTIONAL_TENSOR, SYMS, SYMS, SYMS, BOOL, SYMS, SYM);

static void attention(struct inference *call, value_id query, value_id key, value_id value,
                      bool grouped) {
    struct inferred *result = infer_add_like(call, query);
    for (uint32_t i = 0; i < 2; i++) {
        const struct tensor_type *type = infer_type(call, i ? value : key);
        infer_require(call, type->rank >= 2U + grouped && result->rank >= 2U + grouped,
                      "an operand has too few dimensions");
        sym sizes[MAX_RANK];
        for (uint32_t d = 0; d < type->rank; d++) {
            sizes[d] = d + 2 + grouped < type->rank ? type->sizes[d] : 1;
        }
        infer_broadcast(call, result, sizes, type->rank);
    }
    result->sizes[result->rank - 1] = infer_size(call, value, -1);
}
KERNEL(inference, attention, TENSOR, TENSOR, TENSOR, SKIP, SKIP, BOOL);

/* ---- Pooling and resampling ---- */

/* The digit in a name such as "avg_pool2d". */
static uint32_t spatial_rank(const struct inference *call) {
    return (uint32_t)(call->node->op->name.data[strcspn(call->node->op->name.data, "123")] - '0');
}

static void pool(struct inference *call, value_id self, struct sym_list kernel,
                 struct sym_list strides, struct sym_list paddings, struct sym_list dilations,
                 bool ceil_mode) {
    uint32_t count = spatial_rank(call);
    sym *sizes = with_trailing(call, self, count);
    for (uint32_t i = 0; i < count; i++) {
        sizes[i] = size_of_windows(call->program->syms, sizes[i], infer_item(call, kernel, i),
                                   infer_item(call, strides.count ? strides : kernel, i),
                                   infer_item(call, paddings, i), infer_item(call, dilations, i),
                                   ceil_mode);
    }
}

static void average_pool(struct inference *call, value_id self, struct sym_list kernel,
                         struct sym_list strides, struct sym_list paddings, bool ceil_mode) {
    pool(call, self, kernel, strides, paddings, (struct sym_list){(sym[]){1}, 1}, ceil_mode);
}
KERNEL(inference, average_pool, TENSOR, SYMS, SYMS, SYMS, BOOL);

static void max_pool(struct inference *call, value_id self, struct sym_list kernel,
                     struct sym_list strides, struct sym_list paddings, struct sym_list dilations,
                     bool ceil_mode) {
    pool(call, self, kernel, strides, paddings, dilations, ceil_mode);
    infer_add_again(call, DTYPE_INT64);
}
KERNEL(inference, max_pool, TENSOR, SYMS, SYMS, SYMS, SYMS, BOOL);

static void resize(struct inference *call, value_id self, struct sym_list wanted) {
    uint32_t count = spatial_rank(call);
    sym *sizes = with_trailing(call, self, count);
    for (uint32_t i = 0; i < count; i++) {
        sizes[i] = infer_item(call, wanted, i);
    }
}
KERNEL(inference, resize, TENSOR, SYMS);

static void upsample(struct inference *call, value_id self, struct sym_list wanted) {
    if (wanted.items) {
        resize(call, self, wanted);
        return;
    }
    const struct argument *factors = &call->node->arguments[call->node->argument_count - 1];
    infer_require(call, factors->kind == ARGUMENT_LIST && factors->count == 2,
                  "it needs two sizes or two factors");
    sym *sizes = with_trailing(call, self, 2);
    for (uint32_t i = 0; i < 2; i++) {
        infer_require(call, !argument_is_value(&factors->items[i]), "a factor is symbolic");
        sizes[i] =
            size_scaled(call->program->syms, sizes[i], argument_to_double(&factors->items[i]));
    }
}
KERNEL(inference, upsample, TENSOR, OPTIONAL_SYMS);

static void grid_sample(struct inference *call, value_id input, value_id grid) {
    require_same_dtype(call, input, grid);
    sym *sizes = with_trailing(call, input, 2);
    sizes[0] = infer_size(call, grid, 1);
    sizes[1] = infer_size(call, grid, 2);
}
KERNEL(inference, grid_sample, TENSOR, TENSOR);

static void fold_columns(struct inference *call, value_id self, struct sym_list wanted,
                         struct sym_list kernel) {
    struct sym_table *syms = call->program->syms;
    sym *sizes = with_trailing(call, self, 2);
    sym window = sym_mul(syms, infer_item(call, kernel, 0), infer_item(call, kernel, 1));
    sizes[0] = sym_floor_div(syms, sizes[0], window);
    sizes[1] = infer_item(call, wanted, 0);
    infer_push(call, call->results, infer_item(call, wanted, 1));
}
KERNEL(inference, fold_columns, TENSOR, SYMS, SYMS);

/* ---- Normalization ---- */

/* Accelerators keep statistics in float32 at least. The CPU follows the parameters, if any. */
static enum dtype statistics_dtype(const struct inference *call, value_id input,
                                   value_id parameter) {
    return infer_on_cpu(call) ? infer_dtype(call, parameter ? parameter : input)
                              : dtype_to_opmath(infer_dtype(call, input));
}

static void add_statistics(struct inference *call, enum dtype dtype, const sym *sizes,
                           uint32_t rank) {
    infer_add_sized(call, dtype, sizes, rank);
    infer_add_again(call, dtype);
}

static void layer_norm(struct inference *call, value_id input, struct sym_list shape,
                       value_id weight, value_id bias) {
    infer_add_like(call, input);
    sym *normalized = with_trailing(call, input, shape.count);
    for (uint32_t i = 0; i < shape.count; i++) {
        normalized[i] = 1;
    }
    call->results[1].dtype = statistics_dtype(call, input, weight ? weight : bias);
    infer_add_again(call, call->results[1].dtype);
}
KERNEL(inference, layer_norm, TENSOR, SYMS, OPTIONAL_TENSOR, OPTIONAL_TENSOR);

static void group_norm(struct inference *call, value_id input, value_id weight, value_id bias,
                       sym batch, sym groups) {
    infer_add_like(call, input);
    enum dtype dtype = infer_dtype(call, weight ? weight : bias ? bias : input);
    add_statistics(call, dtype, (sym[]){batch, groups}, 2);
}
KERNEL(inference, group_norm, TENSOR, OPTIONAL_TENSOR, OPTIONAL_TENSOR, SYM, SKIP, SKIP, SYM);

static void batch_norm_of_batch(struct inference *call, value_id input, value_id weight,
                                value_id bias) {
    infer_add_like(call, input);
    add_statistics(call, statistics_dtype(call, input, weight ? weight : bias),
                   (sym[]){infer_size(call, input, 1)}, 1);
}
KERNEL(inference, batch_norm_of_batch, TENSOR, OPTIONAL_TENSOR, OPTIONAL_TENSOR);

static void batch_norm_of_running(struct inference *call, value_id input, value_id mean) {
    infer_add_like(call, input);
    add_statistics(call, statistics_dtype(call, input, mean),
                   (sym[]){infer_on_cpu(call) ? 0 : infer_size(call, input, 1)}, 1);
}
KERNEL(inference, batch_norm_of_running, TENSOR, SKIP, SKIP, TENSOR);

/* ---- Gradients ---- */

static void gradient_of_second(struct inference *call, value_id self) {
    infer_add_like(call, self);
}
KERNEL(inference, gradient_of_second, SKIP, TENSOR);

static void embedding_gradient(struct inference *call, value_id gradient, sym rows) {
    infer_add_sized(call, infer_dtype(call, gradient),
                    (sym[]){rows, infer_size(call, gradient, -1)}, 2);
}
KERNEL(inference, embedding_gradient, TENSOR, SKIP, SYM);

static void convolution_gradients(struct inference *call, value_id gradient, value_id input,
                                  value_id weight) {
    infer_add_like(call, input);
    infer_add_like(call, weight);
    infer_add_sized(call, infer_dtype(call, weight), (sym[]){infer_size(call, gradient, 1)}, 1);
}
KERNEL(inference, convolution_gradients, TENSOR, TENSOR, TENSOR);

static void layer_norm_gradients(struct inference *call, value_id input, struct sym_list shape,
                                 value_id weight) {
    infer_add_like(call, input);
    add_statistics(call, infer_dtype(call, weight ? weight : input), shape.items, shape.count);
}
KERNEL(inference, layer_norm_gradients, SKIP, TENSOR, SYMS, SKIP, SKIP, OPTIONAL_TENSOR);

static void group_norm_gradients(struct inference *call, value_id input, value_id weight,
                                 sym channels) {
    layer_norm_gradients(call, input, (struct sym_list){&channels, 1}, weight);
}
KERNEL(inference, group_norm_gradients, SKIP, TENSOR, SKIP, SKIP, OPTIONAL_TENSOR, SKIP, SYM);

const struct kernel_entry infer_layer_kernels[] = {
    {&product_kernel, "mm bmm"},
    {&biased_product_kernel, "addmm"},
    {&attention_kernel, "dealias::attention"},
    {&convolution_kernel, "convolution"},
    {&average_pool_kernel, "avg_pool1d avg_pool2d avg_pool3d"},
    {&max_pool_kernel, "max_pool2d_with_indices max_pool3d_with_indices"},
    {&resize_kernel, "adaptive_avg_pool1d _adaptive_avg_pool2d _adaptive_avg_pool3d"},
    {&upsample_kernel, "upsample_nearest2d.vec upsample_bilinear2d.vec"},
    {&grid_sample_kernel, "grid_sampler_2d"},
    {&fold_columns_kernel, "col2im"},
    {&layer_norm_kernel, "native_layer_norm"},
    {&group_norm_kernel, "native_group_norm"},
    {&batch_norm_of_batch_kernel, "_native_batch_norm_legit.no_stats"},
    {&batch_norm_of_running_kernel, "_native_batch_norm_legit_no_training"},
    {&gradient_of_second_kernel,
     "_adaptive_avg_pool2d_backward avg_pool2d_backward max_pool2d_with_indices_backward"},
    {&embedding_gradient_kernel, "embedding_dense_backward"},
    {&convolution_gradients_kernel, "convolution_backward"},
    {&layer_norm_gradients_kernel, "native_layer_norm_backward"},
    {&group_norm_gradients_kernel, "native_group_norm_backward"},
    {0},
};
