/* Softmax, means and norms. XNNPACK's only reduction is the mean over the height and width of a
 * channels-last image, so any other is reshaped to look like that. A sum stays outside: a mean
 * times the count would not be exact for whole numbers. */
#include <float.h>

#include "passes/backends/xnnpack/translate.h"

static void softmax(struct subgraph *g, value_id x, int64_t dim) {
    struct order order = order_with_last(order_of(g, x), value_rank(g, x), value_dim(g, x, dim));
    set_result(g, xnn_unary(g, XNN_SOFTMAX, xnn_widen(g, operand_in(g, x, order))), order);
}
XNN_RULE(softmax, TENSOR, INT);

/* ---- Means ---- */

/* XNNPACK adds one term after another, so its error grows with their number. These are the most
 * that we let it add: floats stay within 1e-4 of the mean, and sums of int8 within int32. */
enum {
    MOST_FLOAT_TERMS = 4096,
    MOST_INTEGER_TERMS = 1 << 23,
};

static sym count_between(struct subgraph *g, const struct xnn_tensor *x, uint32_t first,
                         uint32_t end) {
    return sym_product(g->program->syms, x->sizes + first, end - first);
}

/* A view in which the dimensions from `first` up to `end` are the height and width. */
static struct xnn_tensor *as_image(struct subgraph *g, struct xnn_tensor *x, uint32_t first,
                                   uint32_t end) {
    if (first + 2 == end && end + 1 == x->rank) {
        return x;
    }
    return xnn_reshape(g, x,
                       SYMS(count_between(g, x, 0, first), 1, count_between(g, x, first, end),
                            count_between(g, x, end, x->rank)));
}

static sym pixel_count(struct subgraph *g, const struct xnn_tensor *image) {
    return count_between(g, image, image->rank - 3, image->rank - 1);
}

static bool is_short_sum(struct subgraph *g, const struct xnn_tensor *image) {
    return sym_range(g->program->syms, pixel_count(g, image)).most <=
           (image->quantization ? MOST_INTEGER_TERMS : MOST_FLOAT_TERMS);
}

static struct xnn_tensor *short_mean(struct subgraph *g, struct xnn_tensor *image) {
    require(g, is_short_sum(g, image), "XNNPACK would lose precision in so long a sum");
    struct xnn_tensor *mean = xnn_unary(g, XNN_GLOBAL_AVERAGE_POOL, image);
    mean->producer->flags = XNN_KEEP_DIMS;
    mean->sizes[mean->rank - 3] = mean->sizes[mean->rank - 2] = 1;
    return mean;
}

/* The pixels as [batch, rows, 1, columns, channels]. A fixed number of them is laid out as nearly
 * square as it can be. With dynamic sizes, only broadcasting can add a dimension. */
static struct xnn_tensor *as_rows(struct subgraph *g, struct xnn_tensor *image) {
    sym count = pixel_count(g, image);
    if (sym_is_constant(count)) {
        sym rows = (sym)fmin(sqrt((double)count), MOST_FLOAT_TERMS);
        while (count % rows) {
            rows--;
        }
        return xnn_reshape(g, image,
                           SYMS(count_between(g, image, 0, image->rank - 3), rows, 1, count / rows,
                                image->sizes[image->rank - 1]));
    }
    require(g, image->rank == 4, "XNNPACK would lose precision in so long a sum");
    struct xnn_tensor *one = xnn_reshape(g, xnn_number(g, 1), SYMS(1, 1, 1, 1, 1));
    return xnn_transpose(g, xnn_binary(g, XNN_MULTIPLY, image, one),
                         (struct order){{1, 2, 0, 3, 4}});
}

/* XNNPACK's vectors lie along the channels, so an image of one channel, such as the row of a norm,
 * leaves all lanes but one idle. Its pixels are first dealt out to this many channels. */
enum {
    LANES = 16
};

static bool gains_by_lanes(struct subgraph *g, const struct xnn_tensor *image) {
    sym count = pixel_count(g, image);
    return image->rank == 4 && image->sizes[3] == 1 && !image->quantization &&
           sym_is_constant(count) && count % LANES == 0 && count / LANES >= 4 &&
           count / LANES <= MOST_FLOAT_TERMS;
}

static struct xnn_tensor *mean_by_lanes(struct subgraph *g, struct xnn_tensor *image) {
    sym batch = image->sizes[0];
    image = xnn_reshape(g, image, SYMS(batch, 1, pixel_count(g, image) / LANES, LANES));
    return short_mean(g, xnn_reshape(g, short_mean(g, image), SYMS(batch, 1, LANES, 1)));
}

/* A long mean is the mean of the means of rows. */
static struct xnn_tensor *image_mean(struct subgraph *g, struct xnn_tensor *image) {
    if (gains_by_lanes(g, image)) {
        return mean_by_lanes(g, image);
    }
    if (is_short_sum(g, image) || image->quantization) {
        return short_mean(g, image);
    }
    struct xnn_tensor *rows = short_mean(g, as_rows(g, image));
    struct xnn_tensor *mean =
        short_mean(g, xnn_transpose(g, rows, (struct order){{0, 2, 1, 3, 4}}));
    struct xnn_tensor *like = xnn_new_like(g, image, xnn_sizes(image));
    like->sizes[like->rank - 3] = like->sizes[like->rank - 2] = 1;
    return xnn_reshape(g, mean, xnn_sizes(like));
}

/* The order with the reduced dimensions after all others but the innermost one of `x`, so that a
 * channels-last image needs no transposing. Sets `first` to where they begin. */
static struct order order_for_reducing(struct subgraph *g, value_id x, uint32_t reduced,
                                       uint32_t *first) {
    uint32_t rank = value_rank(g, x);
    struct order order = ORDER_PLAIN;
    *first = rank;
    for (uint32_t d = 0; d < rank; d++) {
        if (reduced >> d & 1) {
            order = order_with_last(order, rank, d);
            --*first;
        }
    }
    bool is_image = rank == 4 && reduced == 0xC;
    bool is_static = type_is_static(program_type(g->program, x));
    if (*first && (order_of(g, x).dims[rank - 1] == order.dims[*first - 1] || !is_static) &&
        (is_static || is_image)) {
        --*first;
        order = order_with_last(order, rank, order.dims[*first]);
    }
    return order;
}

static void mean(struct subgraph *g, value_id x, struct sym_list dims, bool keepdim) {
    uint32_t rank = value_rank(g, x);
    uint32_t reduced = dims.count ? 0 : (1U << rank) - 1;
    for (uint32_t i = 0; i < dims.count; i++) {
        reduced |= 1U << value_dim(g, x, dims.items[i]);
    }
    uint32_t first;
    struct order order = order_for_reducing(g, x, reduced, &first);
    uint32_t end = first + (uint32_t)__builtin_popcount(reduced);
    struct xnn_tensor *operand = operand_in(g, x, order);
    require(g, rank && operand->dtype == new_result(g, ORDER_PLAIN)->dtype,
            "it converts its operand");
    struct xnn_tensor *result = image_mean(g, as_image(g, xnn_widen(g, operand), first, end));
    order = keepdim ? order : ORDER_PLAIN;
    set_result(g, xnn_reshape(g, result, xnn_sizes(new_result(g, order))), order);
}
XNN_RULE(mean, TENSOR, OPTIONAL_SYMS, BOOL);

/* ---- Layer norm. XNNPACK takes the mean of a square in one pass. ---- */

/* Each row first loses its first element, so that a flat one becomes exactly 0. Otherwise the
 * rounding error of its mean would be all that is left, and be scaled up to a variance of 1. */
static struct xnn_tensor *centered(struct subgraph *g, struct xnn_tensor *rows) {
    rows = xnn_binary(g, XNN_SUBTRACT, rows, xnn_narrow(g, rows, rows->rank - 2, 0, 1));
    return xnn_binary(g, XNN_SUBTRACT, rows, image_mean(g, rows));
}

static void layer_norm(struct subgraph *g, value_id x, struct sym_list shape, value_id weight,
                       value_id bias, double epsilon) {
    struct xnn_tensor *operand = xnn_widen(g, operand_in(g, x, ORDER_PLAIN));
    require(g, shape.count && shape.count <= operand->rank, "a dimension is out of range");
    require(g, epsilon >= FLT_MIN, "its variance may be 0, for which XNNPACK gives NaN");
    struct xnn_tensor *rows = as_image(g, operand, operand->rank - shape.count, operand->rank);
    rows = centered(g, rows);
    struct xnn_tensor *variance = image_mean(g, xnn_unary(g, XNN_SQUARE, rows));
    variance = xnn_binary(g, XNN_ADD, variance, xnn_number(g, epsilon));
    rows = xnn_binary(g, XNN_MULTIPLY, rows, xnn_unary(g, XNN_RSQRT, variance));
    struct xnn_tensor *result = xnn_reshape(g, rows, xnn_sizes(operand));
    if (weight) {
        result =
            xnn_binary(g, XNN_MULTIPLY, result, xnn_widen(g, operand_in(g, weight, ORDER_PLAIN)));
    }
    if (bias) {
        result = xnn_binary(g, XNN_ADD, result, xnn_widen(g, operand_in(g, bias, ORDER_PLAIN)));
    }
    set_result(g, result, ORDER_PLAIN);
}
XNN_RULE(layer_norm, TENSOR, SYMS, OPTIONAL_TENSOR, OPTIONAL_TENSOR, FLOAT);

const struct kernel_entry xnnpack_reduction_rules[] = {
    {&softmax_kernel, "_softmax"},
    {&mean_kernel, "mean.dim dealias::quantized_mean"},
    {&layer_norm_kernel, "layer_norm"},
    {0},
};
