/* Draws that Core ATen can make from the same stream of random numbers, so that a seed still gives
 * what it gave. */
#include "passes/decompose/decomposition.h"

static value_id draw(struct builder *b, const char *name, struct sym_list sizes, enum dtype dtype) {
    return emit(b, name, sizes, dtype ? dtype : DTYPE_FLOAT32, ARGUMENT_DEFAULT, builder_device(b));
}

/* Numbers are handed out in memory order, which another format changes. */
static value_id draw_like(struct builder *b, const char *name, value_id x, enum dtype dtype,
                          const struct argument *format) {
    decline_unless(b,
                   format->kind == ARGUMENT_NONE || format->integer == MEMORY_CONTIGUOUS ||
                       format->integer == MEMORY_PRESERVE,
                   "It draws in a channels-last format.");
    return draw(b, name, sizes_of(b, x), dtype ? dtype : dtype_of(b, x));
}

static value_id rand_like(struct builder *b, value_id x, enum dtype dtype,
                          const struct argument *format) {
    return draw_like(b, "rand", x, dtype, format);
}
DECOMPOSITION(rand_like, TENSOR, DTYPE, SKIP, SKIP, SKIP, ANY);

static value_id randn_like(struct builder *b, value_id x, enum dtype dtype,
                           const struct argument *format) {
    return draw_like(b, "randn", x, dtype, format);
}
DECOMPOSITION(randn_like, TENSOR, DTYPE, SKIP, SKIP, SKIP, ANY);

/* offset + scale * draws */
static value_id affine(struct builder *b, value_id draws, const struct argument *scale,
                       const struct argument *offset) {
    decline_unless(b, dtype_category(dtype_of(b, draws)) == CATEGORY_FLOATING,
                   "It draws complex numbers.");
    value_id scaled = emit_scale(b, emit_widen(b, draws), scale);
    return emit_cast(b, argument_is_number(offset, 0) ? scaled : emit_add(b, scaled, offset),
                     dtype_of(b, draws));
}

static value_id uniform(struct builder *b, value_id x, double low, double high) {
    struct argument width = argument_float(high - low);
    struct argument start = argument_float(low);
    return affine(b, draw(b, "rand", sizes_of(b, x), dtype_of(b, x)), &width, &start);
}
DECOMPOSITION(uniform, TENSOR, FLOAT, FLOAT);

static value_id normal_of_size(struct builder *b, const struct argument *mean,
                               const struct argument *deviation, struct sym_list sizes,
                               enum dtype dtype) {
    return affine(b, draw(b, "randn", sizes, dtype), deviation, mean);
}
DECOMPOSITION(normal_of_size, ANY, ANY, SYMS, SKIP, DTYPE);

static value_id normal_like(struct builder *b, value_id x, const struct argument *mean,
                            const struct argument *deviation) {
    return normal_of_size(b, mean, deviation, sizes_of(b, x), dtype_of(b, x));
}
DECOMPOSITION(normal_like, TENSOR, ANY, ANY);

static value_id normal(struct builder *b, const struct argument *mean,
                       const struct argument *deviation) {
    const struct argument *first = mean->kind == ARGUMENT_TENSOR ? mean : deviation;
    const struct argument *second = deviation->kind == ARGUMENT_TENSOR ? deviation : mean;
    decline_unless(b, first->kind == ARGUMENT_TENSOR, "It has no tensor.");
    struct sym_list sizes =
        syms_broadcast(b, sizes_of(b, first->value), sizes_of(b, second->value));
    return normal_of_size(b, mean, deviation, sizes, dtype_of(b, first->value));
}
DECOMPOSITION(normal, ANY, ANY);

static value_id bernoulli_like(struct builder *b, value_id x, value_id chance) {
    value_id draws = draw(b, "rand", sizes_of(b, x), dtype_to_opmath(dtype_of(b, chance)));
    return emit_cast(b, emit_lt(b, draws, chance), dtype_of(b, x));
}
DECOMPOSITION(bernoulli_like, TENSOR, TENSOR);

static value_id bernoulli(struct builder *b, value_id chance) {
    return bernoulli_like(b, chance, chance);
}
DECOMPOSITION(bernoulli, TENSOR);

/* ---- Dropout ---- */

/* The factors by which dropout scales, and the mask of what it keeps. */
static struct tensor_list dropout_noise(struct builder *b, struct sym_list sizes, double p,
                                        enum dtype dtype) {
    return emit_tuple(b, "native_dropout", contiguous(emit_filled(b, sizes, 1, dtype)), p, true);
}

static value_id bernoulli_with_fixed_chance(struct builder *b, value_id x, double chance) {
    return emit_cast(b, dropout_noise(b, sizes_of(b, x), 1 - chance, DTYPE_FLOAT32).items[1],
                     dtype_of(b, x));
}
DECOMPOSITION(bernoulli_with_fixed_chance, TENSOR, FLOAT);

static struct sym_list one_for_each_channel(struct builder *b, value_id x) {
    return syms_join(b, syms_slice(sizes_of(b, x), 0, 2), syms_repeat(b, 1, rank_of(b, x) - 2));
}

/* Dropout draws nothing if it keeps everything or nothing. */
static value_id without_drawing(struct builder *b, value_id x, double p, bool train) {
    return !train || p == 0 ? x : p == 1 ? emit_mul(b, x, 0) : NO_VALUE;
}

static value_id dropout(struct builder *b, value_id x, double p, bool train) {
    value_id certain = without_drawing(b, x, p, train);
    return certain ? certain : emit(b, "native_dropout", contiguous(x), p, true);
}
DECOMPOSITION(dropout, TENSOR, FLOAT, BOOL);

static value_id feature_dropout(struct builder *b, value_id x, double p, bool train) {
    value_id certain = without_drawing(b, x, p, train);
    return certain
               ? certain
               : emit_mul(b, x,
                          dropout_noise(b, one_for_each_channel(b, x), p, dtype_of(b, x)).items[0]);
}
DECOMPOSITION(feature_dropout, TENSOR, FLOAT, BOOL);

/* A dropped element becomes SELU's limit, and the whole is then given its mean and variance back.
 */
static value_id saturate(struct builder *b, value_id x, struct sym_list sizes, double p,
                         bool train) {
    value_id certain = without_drawing(b, x, p, train);
    if (certain) {
        return certain;
    }
    const double limit = -1.7580993408473766;
    double scale = 1 / sqrt((1 - p) * (1 + p * limit * limit));
    value_id kept = dropout_noise(b, sizes, p, DTYPE_FLOAT32).items[1];
    return emit_mul(b, emit_sub(b, emit_where(b, kept, x, limit), p * limit), scale);
}

static value_id alpha_dropout(struct builder *b, value_id x, double p, bool train) {
    return saturate(b, x, sizes_of(b, x), p, train);
}
DECOMPOSITION_PROMOTED(alpha_dropout, TENSOR, FLOAT, BOOL);

static value_id feature_alpha_dropout(struct builder *b, value_id x, double p, bool train) {
    return saturate(b, x, one_for_each_channel(b, x), p, train);
}
DECOMPOSITION_PROMOTED(feature_alpha_dropout, TENSOR, FLOAT, BOOL);

const struct kernel_entry random_decompositions[] = {
    {&rand_like_kernel, "rand_like"},
    {&randn_like_kernel, "randn_like"},
    {&uniform_kernel, "uniform"},
    {&normal_kernel, "normal.Tensor_Tensor normal.Tensor_float normal.float_Tensor"},
    {&normal_of_size_kernel, "normal.float_float"},
    {&normal_like_kernel, "normal_functional"},
    {&bernoulli_kernel, "bernoulli"},
    {&bernoulli_like_kernel, "bernoulli.Tensor"},
    {&bernoulli_with_fixed_chance_kernel, "bernoulli.p"},
    {&dropout_kernel, "dropout"},
    {&feature_dropout_kernel, "feature_dropout"},
    {&alpha_dropout_kernel, "alpha_dropout"},
    {&feature_alpha_dropout_kernel, "feature_alpha_dropout"},
    {0},
};
