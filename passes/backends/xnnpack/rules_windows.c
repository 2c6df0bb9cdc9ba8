/* Pooling and resizing of channels-last images. */
#include "passes/backends/xnnpack/translate.h"

#define CHANNELS_LAST ((struct order){{0, 2, 3, 1, 4, 5}})

/* Where the parameters of a pooling node are. Rows come before columns in the pairs. */
enum {
    POOL_TOP,
    POOL_RIGHT,
    POOL_BOTTOM,
    POOL_LEFT,
    POOL_KERNEL,
    POOL_STRIDE = POOL_KERNEL + 2,
    POOL_DILATION = POOL_STRIDE + 2,
};

uint32_t xnn_pair_item(struct subgraph *g, struct sym_list pair, uint32_t index, int64_t least) {
    require(g, pair.count == 1 || index < pair.count, "a list has too few items");
    return xnn_fixed(g, pair.items[pair.count == 1 ? 0 : index], least);
}

/* A tensor of three dimensions is a batch of images with one channel. */
static struct xnn_tensor *image_operand(struct subgraph *g, value_id x) {
    uint32_t rank = value_rank(g, x);
    require(g, (rank == 3 || rank == 4) && rank == value_rank(g, g->node->results->value),
            "its operand is no image");
    if (rank == 4) {
        return operand_in(g, x, CHANNELS_LAST);
    }
    struct xnn_tensor *planes = operand_in(g, x, ORDER_PLAIN);
    return xnn_reshape(g, planes, SYMS(planes->sizes[0], planes->sizes[1], planes->sizes[2], 1));
}

static sym result_extent(struct subgraph *g, uint32_t index) {
    const struct tensor_type *type = program_type(g->program, g->node->results->value);
    return type->sizes[type->rank - 2 + index];
}

static void set_image(struct subgraph *g, struct xnn_tensor *image) {
    struct order order = value_rank(g, g->node->results->value) == 4 ? CHANNELS_LAST : ORDER_PLAIN;
    set_result(g, xnn_reshape(g, image, xnn_sizes(new_result(g, order))), order);
}

/* Appends a node that gives an image of the result's height and width. */
static struct xnn_tensor *append_image(struct subgraph *g, struct xnn_node node) {
    const struct xnn_tensor *x = node.inputs[0];
    struct sym_list sizes =
        SYMS(x->sizes[0], result_extent(g, 0), result_extent(g, 1), x->sizes[3]);
    return xnn_append(g, node, xnn_new_like(g, x, sizes));
}

/* ---- Pooling. On x86, the maximum skips a NaN, and an average that is NaN becomes -inf. ---- */

/* The averages of another image over the windows of `pool`. */
static struct xnn_tensor *averages(struct subgraph *g, struct xnn_node pool,
                                   struct xnn_tensor *image) {
    pool.kind = XNN_AVERAGE_POOL;
    pool.inputs[0] = image;
    return append_image(g, pool);
}

/* Windows that `ceil_mode` adds become padding on the far side. */
static struct xnn_node pooling(struct subgraph *g, enum xnn_operator kind, struct xnn_tensor *image,
                               struct sym_list kernel, struct sym_list stride,
                               struct sym_list padding, struct sym_list dilation, bool ceil_mode) {
    struct xnn_node node = {kind, .inputs = {image}};
    uint32_t *at = node.parameters;
    for (uint32_t d = 0; d < 2; d++) {
        int64_t near = xnn_pair_item(g, padding, d, 0);
        int64_t far = near;
        at[POOL_KERNEL + d] = xnn_pair_item(g, kernel, d, 1);
        at[POOL_STRIDE + d] = xnn_pair_item(g, stride.count ? stride : kernel, d, 1);
        at[POOL_DILATION + d] = xnn_pair_item(g, dilation, d, 1);
        if (ceil_mode) {
            int64_t last =
                ((int64_t)xnn_fixed(g, result_extent(g, d), 1) - 1) * at[POOL_STRIDE + d];
            int64_t reach = ((int64_t)at[POOL_KERNEL + d] - 1) * at[POOL_DILATION + d] + 1;
            int64_t needed = last - near - xnn_fixed(g, image->sizes[d + 1], 1) + reach;
            far = needed > far ? needed : far;
        }
        require(g, at[POOL_DILATION + d] == 1 || (far == 0 && image->quantization),
                "XNNPACK dilates a window correctly only on int8, and with no padding");
        require(g, at[POOL_STRIDE + d] <= at[POOL_KERNEL + d], "its stride exceeds its window");
        at[d ? POOL_LEFT : POOL_TOP] = (uint32_t)near;
        at[d ? POOL_RIGHT : POOL_BOTTOM] = xnn_fixed(g, far, 0);
    }
    require(g, at[POOL_KERNEL] > 1 || at[POOL_KERNEL + 1] > 1, "its window has one element");
    return node;
}

/* An average of clamped elements is finite unless one of them is NaN. So that average times 0 is
 * NaN for just the windows whose maximum must be, and 0 for the others. */
static void max_pool(struct subgraph *g, value_id x, struct sym_list kernel, struct sym_list stride,
                     struct sym_list padding, struct sym_list dilation, bool ceil_mode) {
    struct xnn_tensor *image = xnn_widen(g, image_operand(g, x));
    struct xnn_node pool =
        pooling(g, XNN_MAX_POOL, image, kernel, stride, padding, dilation, ceil_mode);
    struct xnn_tensor *result = append_image(g, pool);
    if (!image->quantization) {
        struct xnn_tensor *finite = averages(g, pool, xnn_clamp(g, image, 0, 1));
        result = xnn_binary(g, XNN_SUBTRACT, result, xnn_times(g, finite, 0));
    }
    set_image(g, result);
}
XNN_RULE(max_pool, TENSOR, SYMS, SYMS, SYMS, SYMS, BOOL);

/* XNNPACK never counts its own padding, so what must count is added first. */
static void pad_ahead(struct subgraph *g, struct xnn_node *pool) {
    uint32_t *at = pool->parameters;
    struct xnn_tensor *x = pool->inputs[0];
    struct xnn_node pad = {
        XNN_PAD, .inputs = {x},
        .parameters = {0, at[POOL_TOP], at[POOL_LEFT], 0, 0, at[POOL_TOP], at[POOL_LEFT], 0}};
    struct xnn_tensor *padded = xnn_new_like(g, x, xnn_sizes(x));
    for (uint32_t d = 1; d <= 2; d++) {
        padded->sizes[d] = sym_add(g->program->syms, x->sizes[d], 2 * (sym)pad.parameters[d]);
    }
    pool->inputs[0] = xnn_append(g, pad, padded);
    at[POOL_BOTTOM] -= at[POOL_TOP];
    at[POOL_RIGHT] -= at[POOL_LEFT];
    at[POOL_TOP] = at[POOL_LEFT] = 0;
}

/* Half the average, less the average of the negated halves. Where both are -inf, that is NaN. */
static void average_pool(struct subgraph *g, value_id x, struct sym_list kernel,
                         struct sym_list stride, struct sym_list padding, bool ceil_mode,
                         bool counts_padding, sym divisor) {
    require(g, divisor == SYM_NONE, "XNNPACK takes no divisor");
    struct xnn_node node = pooling(g, XNN_AVERAGE_POOL, xnn_widen(g, image_operand(g, x)), kernel,
                                   stride, padding, SYMS(1), ceil_mode);
    if (counts_padding && (node.parameters[POOL_TOP] || node.parameters[POOL_LEFT])) {
        pad_ahead(g, &node);
    }
    struct xnn_tensor *half = xnn_times(g, append_image(g, node), 0.5);
    struct xnn_tensor *negated = averages(g, node, xnn_times(g, node.inputs[0], -0.5));
    set_image(g, xnn_binary(g, XNN_SUBTRACT, half, negated));
}
XNN_RULE(average_pool, TENSOR, SYMS, SYMS, SYMS, BOOL, BOOL, OPTIONAL_SYM);

/* How many of `part` make `whole`. */
static sym ratio(struct subgraph *g, sym whole, sym part) {
    require(g, xnn_fixed(g, whole, 1) % xnn_fixed(g, part, 1) == 0,
            "one size is no multiple of the other");
    return whole / part;
}

static void adaptive_average_pool(struct subgraph *g, value_id x) {
    const struct xnn_tensor *image = image_operand(g, x);
    struct sym_list kernel = SYMS(ratio(g, image->sizes[1], result_extent(g, 0)),
                                  ratio(g, image->sizes[2], result_extent(g, 1)));
    average_pool(g, x, kernel, kernel, SYMS(0), false, false, SYM_NONE);
}
XNN_RULE(adaptive_average_pool, TENSOR);

/* ---- Resizing ---- */

/* PyTorch samples by the given factors, and XNNPACK by the ratio of the sizes. */
static void require_exact_factors(struct subgraph *g, const struct xnn_tensor *image,
                                  const struct argument *factors) {
    for (uint32_t d = 0; factors->kind == ARGUMENT_LIST && d < factors->count && d < 2; d++) {
        require(g,
                argument_to_double(&factors->items[d]) * xnn_fixed(g, image->sizes[d + 1], 1) ==
                    xnn_fixed(g, result_extent(g, d), 1),
                "its scale factor gives no whole size");
    }
}

static void bilinear(struct subgraph *g, value_id x, bool aligns, const struct argument *factors) {
    struct xnn_node node = {
        XNN_RESIZE_BILINEAR, .inputs = {xnn_widen(g, image_operand(g, x))},
        .parameters = {xnn_fixed(g, result_extent(g, 0), 1), xnn_fixed(g, result_extent(g, 1), 1)},
        .flags = aligns ? XNN_ALIGN_CORNERS : 0};
    require_exact_factors(g, node.inputs[0], factors);
    set_image(g, append_image(g, node));
}
XNN_RULE(bilinear, TENSOR, SKIP, BOOL, ANY);

static void nearest(struct subgraph *g, value_id x, const struct argument *factors) {
    struct xnn_tensor *image = image_operand(g, x);
    require_exact_factors(g, image, factors);
    struct sym_list repeats = SYMS(ratio(g, result_extent(g, 0), image->sizes[1]), 1,
                                   ratio(g, result_extent(g, 1), image->sizes[2]), 1);
    image = xnn_reshape(g, image,
                        SYMS(sym_mul(g->program->syms, image->sizes[0], image->sizes[1]), 1,
                             image->sizes[2], 1, image->sizes[3]));
    set_image(g, xnn_repeat(g, image, repeats));
}
XNN_RULE(nearest, TENSOR, SKIP, ANY);

const struct kernel_entry xnnpack_window_rules[] = {
    {&max_pool_kernel, "max_pool2d dealias::quantized_max_pool2d"},
    {&average_pool_kernel, "avg_pool2d"},
    {&adaptive_average_pool_kernel, "_adaptive_avg_pool2d"},
    {&bilinear_kernel, "upsample_bilinear2d.vec"},
    {&nearest_kernel, "upsample_nearest2d.vec"},
    {0},
};
