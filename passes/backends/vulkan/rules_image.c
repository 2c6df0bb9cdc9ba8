/* Convolutions, pools and resizing. Their shaders take one image, as a texture. */
#include "passes/backends/vulkan/rules.h"

enum {
    BATCH,
    CHANNELS,
    HEIGHT,
    WIDTH,
    IMAGE_RANK
};

struct pair {
    int64_t height;
    int64_t width;
};

/* One item stands for both, and none for `otherwise`. */
static struct pair pair_of(struct vk_builder *b, struct sym_list list, struct pair otherwise) {
    if (!list.count) {
        return otherwise;
    }
    struct pair pair = {vk_static(b, list.items[0]), vk_static(b, list.items[list.count - 1])};
    vk_require(b,
               pair.height >= 0 && pair.height <= VK_MAX_EXTENT_3D && pair.width >= 0 &&
                   pair.width <= VK_MAX_EXTENT_3D,
               "its window is larger than a texture");
    return pair;
}

static vk_id pair_list(struct vk_builder *b, struct pair pair) {
    return VK_INTS(b, pair.height, pair.width);
}

/* ---- Convolution ---- */

struct convolution {
    vk_id weight;
    vk_id bias;
    struct pair kernel;
    struct pair stride;
    struct pair padding;
    struct pair dilation;
    struct pair output_padding;
    bool is_transposed;
    bool is_depthwise;
    int64_t groups;
};

static bool has_tiled_kernel(const struct convolution *c) {
    return c->kernel.height == c->kernel.width && (c->kernel.width == 3 || c->kernel.width == 5);
}

/* There are three depthwise shaders. The general one needs a stride equal to the dilation, and
 * takes the wrong weights where a window passes the right edge. The one for 3x3 and 5x5 with
 * another stride reads past a dynamic size. So these two get their padding as data. */
static vk_id pad_for_depthwise(struct vk_builder *b, struct convolution *c, vk_id x) {
    struct vk_shape shape = vk_shape(b, x);
    struct pair padding = c->padding;
    bool is_tiled = has_tiled_kernel(c);
    bool is_dense = c->stride.height == c->dilation.height && c->stride.width == c->dilation.width;
    bool is_static = sym_is_constant(shape.sizes[HEIGHT]) && sym_is_constant(shape.sizes[WIDTH]);
    vk_require(b, is_tiled || is_dense,
               "a depthwise kernel must be 3x3 or 5x5, unless its stride equals its dilation");
    if (is_tiled ? is_dense || is_static : padding.width == 0 || c->kernel.height == 1) {
        return x;
    }
    c->padding = (struct pair){0, 0};
    return vk_pad(
        b, x, VK_ARRAY(int64_t, padding.width, padding.width, padding.height, padding.height), 0);
}

/* Several shaders lay all pixels of the result along one axis. */
static uint64_t convolution_groups(struct vk_builder *b, const struct convolution *c,
                                   struct vk_shape result) {
    enum {
        UNFOLDED_ELEMENTS = 4 << 20
    };
    uint64_t pixels =
        (uint64_t)vk_bound(b, result.sizes[HEIGHT]) * vk_bound(b, result.sizes[WIDTH]);
    uint64_t texels = vk_groups(vk_bound(b, result.sizes[CHANNELS]), VK_TEXEL);
    uint64_t area = (uint64_t)(c->kernel.height * c->kernel.width);
    if (c->is_depthwise) {
        return vk_groups(has_tiled_kernel(c) ? pixels : pixels * texels, VK_GROUP_THREADS);
    }
    if (area == 1) { /* a thread takes four pixels, and a group at least eight threads */
        return vk_groups(pixels, (uint64_t)8 * VK_TEXEL);
    }
    /* Some devices unfold the windows, up to 16 MiB of them at a time, with four to a group. */
    uint64_t inputs = align_up((uint64_t)vk_shape(b, c->weight).sizes[1], VK_TEXEL);
    uint64_t windows = UNFOLDED_ELEMENTS / (area * inputs);
    return c->is_transposed ? 0 : vk_groups(windows < pixels ? windows : pixels, 4);
}

static vk_id convolve_image(struct vk_builder *b, struct convolution *c, vk_id x,
                            struct vk_shape result) {
    x = c->is_depthwise ? pad_for_depthwise(b, c, x) : x;
    vk_id arguments[] = {x, c->weight, c->bias, 0, 0, 0, 0, 0, 0, 0};
    arguments[3] = pair_list(b, c->stride);
    arguments[4] = pair_list(b, c->padding);
    arguments[5] = pair_list(b, c->dilation);
    arguments[6] = vk_bool(b, c->is_transposed);
    arguments[7] = pair_list(b, c->output_padding);
    arguments[8] = vk_int(b, c->groups);
    arguments[9] = vk_new_tensor(b, VK_FLOAT, result);
    return vk_dispatch(b, convolution_groups(b, c, result), "aten.convolution.default", VK_TEXTURE,
                       arguments, 10);
}

/* A batch becomes one tall image. Rows of zeros after each image serve as its padding and that of
 * the next, and bring its height to a multiple of the stride. If that height is dynamic, all rows
 * are computed, and the stride picks among them afterwards. */
static vk_id convolve_batch(struct vk_builder *b, struct convolution *c, vk_id x,
                            struct vk_shape result) {
    struct sym_table *syms = b->program->syms;
    struct vk_shape shape = vk_shape(b, x);
    int64_t later_stride = 1;
    if (!sym_is_constant(shape.sizes[HEIGHT])) {
        later_stride = c->stride.height;
        c->stride.height = 1;
    }
    int64_t stride = c->stride.height;
    int64_t shrinkage = (c->kernel.height - 1) * c->dilation.height - 2 * c->padding.height;
    vk_require(b, !c->is_transposed && shrinkage >= 0 && stride > 0,
               "the runtime convolves only one image at a time");
    int64_t gap = c->padding.height;
    if (stride > 1) {
        gap += (stride - (vk_static(b, shape.sizes[HEIGHT]) + gap) % stride) % stride;
    }
    sym pitch = sym_add(syms, shape.sizes[HEIGHT], gap);
    sym result_pitch = sym_floor_div(syms, pitch, stride);
    x = vk_transpose(b, vk_pad(b, x, VK_ARRAY(int64_t, 0, 0, 0, gap), 0), BATCH, CHANNELS);
    x = vk_view(b, x,
                VK_SHAPE(1, shape.sizes[CHANNELS], sym_mul(syms, shape.sizes[BATCH], pitch),
                         shape.sizes[WIDTH]));
    x = vk_pad(b, x, VK_ARRAY(int64_t, 0, 0, 0, shrinkage), 0);
    x = convolve_image(b, c, x,
                       VK_SHAPE(1, result.sizes[CHANNELS],
                                sym_mul(syms, shape.sizes[BATCH], result_pitch),
                                result.sizes[WIDTH]));
    x = vk_view(
        b, x,
        VK_SHAPE(result.sizes[CHANNELS], shape.sizes[BATCH], result_pitch, result.sizes[WIDTH]));
    return vk_transpose(b, vk_slice(b, x, HEIGHT, 0, result.sizes[HEIGHT], later_stride), BATCH,
                        CHANNELS);
}

/* The shaders know depthwise groups, and groups of whole texels under a kernel larger than 1x1. */
static void check_filter(struct vk_builder *b, const struct convolution *c,
                         struct vk_shape filter) {
    int64_t outputs = filter.sizes[0];
    int64_t inputs = filter.sizes[1];
    int64_t area = c->kernel.height * c->kernel.width;
    bool has_whole_texels =
        c->groups > 0 && inputs % VK_TEXEL == 0 && outputs / c->groups % VK_TEXEL == 0 && area > 1;
    vk_require(b, c->groups == 1 || c->is_depthwise || (!c->is_transposed && has_whole_texels),
               "the runtime has no shader for such groups");
    vk_require(b, !c->is_transposed || (c->dilation.height == 1 && c->dilation.width == 1),
               "the runtime has no transposed convolution with dilation");
    int64_t side = c->kernel.height > c->kernel.width ? c->kernel.height : c->kernel.width;
    int64_t channels = (outputs > inputs ? outputs : inputs) + VK_TEXEL - 1;
    vk_require(b,
               channels * side <= VK_MAX_EXTENT_2D &&
                   (inputs / VK_TEXEL + 1) * area <= VK_MAX_EXTENT_2D,
               "its weights are larger than a texture");
}

/* A sequence is an image that is one row high. */
static struct vk_shape as_image(struct vk_builder *b, struct vk_shape shape) {
    vk_require(b, shape.rank == 3 || shape.rank == IMAGE_RANK,
               "the runtime has no convolution in three dimensions");
    return shape.rank == 3 ? vk_splice(b, shape, HEIGHT, HEIGHT, VK_SHAPE(1)) : shape;
}

static void convolution_rule(struct vk_builder *b, value_id self, value_id weight, value_id bias,
                             struct sym_list stride, struct sym_list padding,
                             struct sym_list dilation, bool is_transposed,
                             struct sym_list output_padding, sym groups) {
    struct vk_shape filter = as_image(b, vk_shape_of_value(b, weight));
    struct vk_shape result = as_image(b, vk_result_shape(b));
    struct pair ones = {1, 1};
    struct pair zeros = {0, 0};
    struct convolution c = {.weight = vk_weight(b, weight, filter),
                            .kernel = {filter.sizes[HEIGHT], filter.sizes[WIDTH]},
                            .stride = pair_of(b, stride, ones),
                            .padding = pair_of(b, padding, zeros),
                            .dilation = pair_of(b, dilation, ones),
                            .output_padding = pair_of(b, output_padding, zeros),
                            .is_transposed = is_transposed,
                            .groups = vk_static(b, groups)};
    c.is_depthwise = !is_transposed && filter.sizes[0] == c.groups && filter.sizes[1] == 1;
    c.bias = vk_weight(b, bias, VK_SHAPE(result.sizes[CHANNELS]));
    if (vk_type(b, weight)->rank == 3) {
        c.stride.height = c.dilation.height = 1;
        c.padding.height = c.output_padding.height = 0;
    }
    check_filter(b, &c, filter);
    vk_id x = vk_view(b, vk_operand(b, self), as_image(b, vk_shape_of_value(b, self)));
    vk_return(b, result.sizes[BATCH] == 1 ? convolve_image(b, &c, x, result)
                                          : convolve_batch(b, &c, x, result));
}
VK_RULE(convolution_rule, TENSOR, TENSOR, OPTIONAL_TENSOR, SYMS, SYMS, SYMS, BOOL, SYMS, SYM);

/* ---- Operators that treat each channel alone, so that a batch is just more channels ---- */

static struct vk_shape as_planes(struct vk_builder *b, struct vk_shape shape) {
    uint32_t height = vk_dim(b, -2, shape.rank);
    return VK_SHAPE(1, vk_product(b, shape, 0, height), shape.sizes[height],
                    shape.sizes[height + 1]);
}

static vk_id planes_of(struct vk_builder *b, value_id self) {
    return vk_view(b, vk_operand(b, self), as_planes(b, vk_shape_of_value(b, self)));
}

static vk_id new_planes(struct vk_builder *b) {
    return vk_new_tensor(b, VK_FLOAT, as_planes(b, vk_result_shape(b)));
}

/* The shader starts from the least float, and so gives that for a window of minus infinity. Between
 * a halving and a doubling nothing else gives it, and it overflows to the right result. */
static void max_pool_rule(struct vk_builder *b, value_id self, struct sym_list kernel,
                          struct sym_list stride, struct sym_list padding, struct sym_list dilation,
                          bool ceil_mode) {
    struct pair window = pair_of(b, kernel, (struct pair){1, 1});
    const struct node *producer = program_value(b->program, self)->producer;
    double scale = producer && producer->op->id == OP_RELU ? 1 : 2;
    vk_id x = vk_scale(b, planes_of(b, self), 1 / scale);
    x = VK_CALL(b, "aten.max_pool2d.default", VK_TEXTURE, x, pair_list(b, window),
                pair_list(b, pair_of(b, stride, window)),
                pair_list(b, pair_of(b, padding, (struct pair){0, 0})),
                pair_list(b, pair_of(b, dilation, (struct pair){1, 1})), vk_bool(b, ceil_mode),
                new_planes(b));
    vk_return(b, vk_scale(b, x, scale));
}
VK_RULE(max_pool_rule, TENSOR, SYMS, SYMS, SYMS, SYMS, BOOL);

static void average_pool_rule(struct vk_builder *b, value_id self, struct sym_list kernel,
                              struct sym_list stride, struct sym_list padding, bool ceil_mode,
                              bool counts_padding, sym divisor) {
    struct pair window = pair_of(b, kernel, (struct pair){1, 1});
    vk_id x = planes_of(b, self);
    vk_require(b, divisor == SYM_NONE || divisor > 0, "its divisor is not a positive constant");
    vk_return(b, VK_CALL(b, "aten.avg_pool2d.default", VK_TEXTURE, x, pair_list(b, window),
                         pair_list(b, pair_of(b, stride, window)),
                         pair_list(b, pair_of(b, padding, (struct pair){0, 0})),
                         vk_bool(b, ceil_mode), vk_bool(b, counts_padding),
                         divisor == SYM_NONE ? VK_NONE : vk_int(b, divisor), new_planes(b)));
}
VK_RULE(average_pool_rule, TENSOR, SYMS, SYMS, SYMS, BOOL, BOOL, OPTIONAL_SYM);

/* The new height and width. The shaders take their scale from those, once, as the method loads. */
static vk_id resized(struct vk_builder *b, vk_id x, vk_id result, const struct argument *scales) {
    bool has_scales = scales->kind == ARGUMENT_LIST && scales->count == 2;
    int64_t sizes[2];
    for (uint32_t i = 0; i < 2; i++) {
        double given = (double)vk_static(b, vk_shape(b, x).sizes[HEIGHT + i]);
        sizes[i] = vk_static(b, vk_shape(b, result).sizes[HEIGHT + i]);
        vk_require(b, !has_scales || given * vk_number_of(b, &scales->items[i]) == (double)sizes[i],
                   "its scale is not the ratio of its sizes");
    }
    return vk_ints(b, sizes, 2);
}

static void bilinear_rule(struct vk_builder *b, value_id self, bool aligns_corners,
                          const struct argument *scales) {
    vk_id x = planes_of(b, self);
    vk_id result = new_planes(b);
    vk_id sizes = resized(b, x, result, scales);
    struct vk_shape shape = vk_shape(b, result);
    vk_require(b, !aligns_corners || (shape.sizes[HEIGHT] > 1 && shape.sizes[WIDTH] > 1),
               "its shader cannot align the corners of a single row or column");
    vk_return(b, VK_CALL(b, "aten.upsample_bilinear2d.vec", VK_TEXTURE, x, sizes,
                         vk_bool(b, aligns_corners), VK_NONE, result));
}
VK_RULE(bilinear_rule, TENSOR, SKIP, BOOL, ANY);

/* The shader rounds to the nearest pixel where PyTorch rounds down, which is the same only for a
 * whole scale. */
static void nearest_rule(struct vk_builder *b, value_id self, const struct argument *scales) {
    vk_id x = planes_of(b, self);
    vk_id result = new_planes(b);
    vk_id sizes = resized(b, x, result, scales);
    for (uint32_t d = HEIGHT; d < IMAGE_RANK; d++) {
        vk_require(b, vk_shape(b, result).sizes[d] % vk_shape(b, x).sizes[d] == 0,
                   "its scale is not whole");
    }
    vk_return(b, VK_CALL(b, "aten.upsample_nearest2d.vec", VK_TEXTURE, x, sizes, VK_NONE, result));
}
VK_RULE(nearest_rule, TENSOR, SKIP, ANY);

const struct kernel_entry vk_image_rules[] = {
    {&convolution_rule_kernel, "convolution"},
    {&max_pool_rule_kernel, "max_pool2d_with_indices"},
    {&average_pool_rule_kernel, "avg_pool2d"},
    {&bilinear_rule_kernel, "upsample_bilinear2d.vec"},
    {&nearest_rule_kernel, "upsample_nearest2d.vec"},
    {0},
};
