/* Interpolation works on one dimension after another. Each position of the result is a weighted sum
 * of a few positions of the input, its taps. */
#include "passes/decompose/decomposition.h"
#include "passes/ops/infer.h"

/* One dimension of one call. */
struct axis {
    int64_t dim;
    sym from;
    sym to;
    double factor;           /* by which the user asked to scale; 0 if a size was given */
    value_id ignores_factor; /* a boolean, if PyTorch does so at some of the dynamic sizes */
    bool align_corners;
    enum dtype dtype; /* of coordinates and weights */
};

typedef value_id resampler(struct builder *b, value_id x, struct axis axis);

/* ---- Coordinates ---- */

/* The distance in the input between neighbours of the result: a number, or a tensor if it is
 * dynamic. It is rounded as in PyTorch's kernels, since that decides which element is nearest. */
static struct argument pitch(struct builder *b, struct axis axis) {
    sym span = axis.align_corners ? size_sub(b, axis.from, 1) : axis.from;
    sym steps =
        axis.align_corners ? sym_max(b->program->syms, size_sub(b, axis.to, 1), 1) : axis.to;
    bool by_factor = axis.factor > 0 && !axis.align_corners;
    if (axis.ignores_factor || (!by_factor && !(sym_is_constant(span) && sym_is_constant(steps)))) {
        value_id ratio =
            emit_div(b, emit_as_tensor(b, span, axis.dtype), emit_as_tensor(b, steps, axis.dtype));
        return argument_tensor(
            by_factor ? emit_where(b, axis.ignores_factor, ratio, 1 / axis.factor) : ratio);
    }
    double exact = by_factor                            ? 1 / axis.factor
                   : axis.align_corners && axis.to == 1 ? 0
                                                        : (double)span / (double)steps;
    return argument_float(axis.dtype == DTYPE_FLOAT64 ? exact : (float)exact);
}

/* A boolean for whether a dynamic size comes out as a whole multiple, 1 or 2, because it is too
 * short for the fraction of the factor to count. NO_VALUE if it never does. */
static value_id drops_fraction(struct builder *b, struct axis axis, sym most) {
    bool may =
        axis.factor > 1 && axis.factor < (double)most + 1 && axis.factor != floor(axis.factor);
    return may && !sym_is_constant(axis.from) ? emit_eq(b, emit_as_tensor(b, axis.to, DTYPE_INT64),
                                                        size_mul(b, (sym)axis.factor, axis.from))
                                              : NO_VALUE;
}

/* Where the point `offset` into each cell of the result lies in the input. */
static value_id coordinates(struct builder *b, struct axis axis, double offset) {
    value_id cells = emit_arange(b, axis.to, axis.dtype);
    return emit_scale(b, offset != 0 ? emit_add(b, cells, offset) : cells, pitch(b, axis));
}

/* In these, the centre of the input's first element is 0. A column, to broadcast with taps. */
static value_id centres(struct builder *b, struct axis axis) {
    value_id points =
        axis.align_corners ? coordinates(b, axis, 0) : emit_sub(b, coordinates(b, axis, 0.5), 0.5);
    return emit_unsqueeze(b, points, 1);
}

static value_id pick(struct builder *b, value_id x, struct axis axis, value_id positions) {
    value_id inside =
        emit(b, "clamp", emit_cast(b, positions, DTYPE_INT64), 0, size_sub(b, axis.from, 1));
    return emit(b, "index_select", x, axis.dim, emit_flatten(b, inside));
}

/* Both `taps` and `weights` are [to, number of taps]. */
static value_id blend(struct builder *b, value_id x, struct axis axis, value_id taps,
                      value_id weights) {
    value_id picked = emit_unflatten(b, pick(b, x, axis, taps), axis.dim, sizes_of(b, taps));
    struct sym_list spread =
        syms_join(b, sizes_of(b, weights), syms_repeat(b, 1, rank_of(b, x) - axis.dim - 1));
    return emit_sum(b, emit_mul(b, picked, emit_view(b, weights, spread)), SYMS(axis.dim + 1),
                    false);
}

/* ---- Filters, of the distance from a tap ---- */

static value_id triangle(struct builder *b, value_id distance) {
    return emit_max(b, emit_sub(b, 1, distance), 0);
}

/* Keys' cubic, whose slope at distance 1 is `a`. */
static value_id cubic(struct builder *b, value_id distance, double a) {
    value_id d = emit_min(b, distance, 2);
    value_id square = emit_mul(b, d, d);
    value_id near = emit_add(b, emit_mul(b, emit_sub(b, emit_mul(b, d, a + 2), a + 3), square), 1);
    value_id beyond = emit_sub(b, d, 2);
    value_id far = emit_mul(b, emit_mul(b, emit_sub(b, d, 1), a), emit_mul(b, beyond, beyond));
    return emit_where(b, emit_le(b, d, 1), near, far);
}

/* ---- One dimension ---- */

static value_id nearest(struct builder *b, value_id x, struct axis axis) {
    return pick(b, x, axis, coordinates(b, axis, 0));
}

static value_id nearest_exact(struct builder *b, value_id x, struct axis axis) {
    return pick(b, x, axis, coordinates(b, axis, 0.5));
}

static value_id linear(struct builder *b, value_id x, struct axis axis) {
    if (axis.from == axis.to) {
        return x;
    }
    axis.ignores_factor = drops_fraction(b, axis, 1);
    value_id points = emit_max(b, centres(b, axis), 0);
    value_id taps = emit_add(b, emit(b, "floor", points), emit_arange(b, 2, axis.dtype));
    return blend(b, x, axis, taps, triangle(b, emit(b, "abs", emit_sub(b, points, taps))));
}

static value_id bicubic(struct builder *b, value_id x, struct axis axis) {
    value_id points = centres(b, axis);
    value_id taps =
        emit_add(b, emit(b, "floor", points), emit_sub(b, emit_arange(b, 4, axis.dtype), 1));
    return blend(b, x, axis, taps, cubic(b, emit(b, "abs", emit_sub(b, points, taps)), -0.75));
}

/* When shrinking, the filter widens by the pitch. Taps beyond the border are left out, and the
 * weights of the others are made to add up to 1. */
static value_id antialias(struct builder *b, value_id x, struct axis axis, int64_t radius) {
    if (axis.from == axis.to) {
        return x;
    }
    axis.ignores_factor = drops_fraction(b, axis, 1);
    sym steps = sym_max(b->program->syms, size_sub(b, axis.to, axis.align_corners), 1);
    sym reach = size_mul(b, radius, size_add(b, size_div(b, axis.from, steps), 1));
    value_id points = emit_unsqueeze(b, emit_sub(b, coordinates(b, axis, 0.5), 0.5), 1);
    value_id offsets =
        emit_sub(b, emit_arange(b, size_mul(b, 2, reach), axis.dtype), size_sub(b, reach, 1));
    value_id taps = emit_add(b, emit(b, "floor", points), offsets);
    value_id width = emit_max(b, emit_as_tensor(b, pitch(b, axis), axis.dtype), 1);
    value_id distance = emit_div(b, emit(b, "abs", emit_sub(b, points, taps)), width);
    value_id is_inside = emit_and(b, emit_ge(b, taps, 0), emit_lt(b, taps, axis.from));
    value_id weights =
        emit_where(b, is_inside, radius == 1 ? triangle(b, distance) : cubic(b, distance, -0.5), 0);
    return blend(b, x, axis, taps, emit_div(b, weights, emit_sum(b, weights, SYMS(1), true)));
}

static value_id linear_antialiased(struct builder *b, value_id x, struct axis axis) {
    return antialias(b, x, axis, 1);
}

static value_id bicubic_antialiased(struct builder *b, value_id x, struct axis axis) {
    return antialias(b, x, axis, 2);
}

/* ---- The operators: (input, sizes, [align_corners,] a list of factors or one for each) ---- */

static double factor_of(struct builder *b, const struct node *node, uint32_t first,
                        uint32_t index) {
    const struct argument *given = &node->arguments[first];
    if (node->op->schema.parameters[first].is_list) {
        given = given->kind == ARGUMENT_LIST && index < given->count ? &given->items[index] : NULL;
    } else {
        given = first + index < node->argument_count ? given + index : NULL;
    }
    decline_unless(b, !given || !argument_is_value(given), "A scale factor is symbolic.");
    return given && given->kind != ARGUMENT_NONE ? argument_to_double(given) : 0;
}

/* Integer arithmetic cannot scale a dynamic size by every factor. Core ATen's own interpolation
 * can, so that of one row brings the recorded size into the graph. */
static sym scaled_size(struct builder *b, const struct node *node, struct axis axis) {
    sym size = size_scaled(b->program->syms, axis.from, axis.factor);
    if (size != SYM_NONE) {
        return size;
    }
    decline_unless(b, node_only_result(node) && axis.factor > 0,
                   "It has neither a size nor a factor.");
    size = size_of(b, node_only_result(node), axis.dim);
    if (!builder_can_compute(b, size)) {
        value_id row = emit_filled(b, SYMS(1, 1, 1, axis.from), 0, DTYPE_FLOAT32);
        struct argument factors = argument_new_list(b->program->scratch, LIST_FLOATS, 2);
        factors.items[0] = argument_float(1);
        factors.items[1] = argument_float(axis.factor);
        const struct tensor_type *type =
            layout_contiguous(b->program, type_of(b, row), (sym[]){1, 1, 1, size}, 4);
        emit_typed(b, type, "upsample_bilinear2d.vec", row, argument_none(), false, factors);
    }
    return size;
}

static struct axis read_axis(struct builder *b, const struct node *node, value_id x,
                             uint32_t index) {
    struct sym_list sizes = unbox_optional_syms(b->program, node, 1);
    bool has_alignment = node->op->schema.parameters[2].type == TYPE_BOOL;
    struct axis axis = {.dim = index + 2,
                        .from = size_of(b, x, index + 2),
                        .factor = factor_of(b, node, 2 + has_alignment, index),
                        .align_corners = has_alignment && unbox_bool(b->program, node, 2),
                        .dtype = dtype_of(b, x) == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32};
    axis.to = sizes.items ? syms_at(b, sizes, index) : scaled_size(b, node, axis);
    return axis;
}

static struct tensor_list interpolate(struct builder *b, const struct node *node,
                                      resampler *resample) {
    value_id input = unbox_tensor(b->program, node, 0);
    bool blends = resample != nearest && resample != nearest_exact;
    decline_unless(b, !blends || dtype_is_inexact(dtype_of(b, input)),
                   "PyTorch blends integers in fixed point.");
    value_id x = blends ? emit_widen(b, input) : input;
    for (int64_t i = rank_of(b, x) - 3; i >= 0; i--) {
        x = resample(b, x, read_axis(b, node, x, (uint32_t)i));
    }
    return RESULTS(b, emit_cast(b, x, dtype_of(b, input)));
}

#define INTERPOLATION(resampler)                                                                   \
    static struct tensor_list by_##resampler(struct builder *b, const struct node *node) {         \
        return interpolate(b, node, resampler);                                                    \
    }                                                                                              \
    BOXED_DECOMPOSITION(by_##resampler)

INTERPOLATION(nearest);
INTERPOLATION(nearest_exact);
INTERPOLATION(linear);
INTERPOLATION(bicubic);
INTERPOLATION(linear_antialiased);
INTERPOLATION(bicubic_antialiased);

/* PyTorch has a second CPU kernel for images whose height and width add up to at most this. It
 * ignores the factor of a size that stays or doubles. */
enum {
    SMALL_IMAGE = 128
};

static struct tensor_list by_nearest_in_image(struct builder *b, const struct node *node) {
    value_id x = unbox_tensor(b->program, node, 0);
    struct axis axes[] = {read_axis(b, node, x, 1), read_axis(b, node, x, 0)};
    sym extent = size_add(b, axes[0].to, axes[1].to);
    bool is_small = sym_proves_at_most(b->program->syms, extent, SMALL_IMAGE);
    for (int i = 0; i < 2; i++) {
        bool is_simple = axes[i].to == axes[i].from || axes[i].to == size_mul(b, 2, axes[i].from);
        axes[i].factor = is_small && is_simple ? 0 : axes[i].factor;
        value_id is_simple_now = drops_fraction(b, axes[i], 2);
        if (is_simple_now) {
            value_id is_small_now = emit_le(b, emit_as_tensor(b, extent, DTYPE_INT64), SMALL_IMAGE);
            axes[i].ignores_factor = emit_and(b, is_simple_now, is_small_now);
        }
        x = axes[i].to == axes[i].from && axes[i].factor == 0 ? x : nearest(b, x, axes[i]);
    }
    return RESULTS(b, x);
}
BOXED_DECOMPOSITION(by_nearest_in_image);

static value_id grid_sampler(struct builder *b, value_id x, value_id grid, int64_t mode,
                             int64_t padding, bool align_corners) {
    return emit(b, rank_of(b, x) == 4 ? "grid_sampler_2d" : "grid_sampler_3d", x, grid, mode,
                padding, align_corners);
}
DECOMPOSITION(grid_sampler, TENSOR, TENSOR, INT, INT, BOOL);

const struct kernel_entry interpolation_decompositions[] = {
    {&by_nearest_kernel,
     "upsample_nearest1d upsample_nearest1d.vec upsample_nearest3d upsample_nearest3d.vec"},
    {&by_nearest_in_image_kernel, "upsample_nearest2d upsample_nearest2d.vec"},
    {&by_nearest_exact_kernel,
     "_upsample_nearest_exact1d _upsample_nearest_exact1d.vec _upsample_nearest_exact2d "
     "_upsample_nearest_exact2d.vec _upsample_nearest_exact3d _upsample_nearest_exact3d.vec"},
    {&by_linear_kernel,
     "upsample_linear1d upsample_linear1d.vec upsample_bilinear2d upsample_bilinear2d.vec "
     "upsample_trilinear3d upsample_trilinear3d.vec"},
    {&by_bicubic_kernel, "upsample_bicubic2d upsample_bicubic2d.vec"},
    {&by_linear_antialiased_kernel, "_upsample_bilinear2d_aa _upsample_bilinear2d_aa.vec"},
    {&by_bicubic_antialiased_kernel, "_upsample_bicubic2d_aa _upsample_bicubic2d_aa.vec"},
    {&grid_sampler_kernel, "grid_sampler"},
    {0},
};
