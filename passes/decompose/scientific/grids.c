/* Sampling grids. A point lists its coordinates from the last dimension of the image to the first,
 * each from -1 to 1. Those are the centers of the outer pixels if corners are aligned, and else
 * their outer edges. */
#include "passes/decompose/decomposition.h"

enum {
    SAMPLE_LINEAR,
    SAMPLE_NEAREST,
};

enum {
    OUTSIDE_ZEROS,
    OUTSIDE_BORDER,
    OUTSIDE_REFLECTION,
};

/* How many pixels lie between the coordinates -1 and 1. */
static value_id extent(struct builder *b, sym size, bool align_corners, enum dtype dtype) {
    return emit_as_tensor(b, size_sub(b, size, align_corners), dtype);
}

static value_id pixel_centers(struct builder *b, sym size, bool align_corners, enum dtype dtype) {
    value_id doubled =
        emit_sub(b, emit_mul(b, emit_arange(b, size, dtype), 2), size_sub(b, size, 1));
    return emit_div(b, doubled, emit_max(b, extent(b, size, align_corners, dtype), 1));
}

/* `theta` is [batch, axes, axes + 1], and `sizes` those of the images. */
static value_id affine_grid(struct builder *b, value_id theta, struct sym_list sizes,
                            bool align_corners) {
    int64_t axes = (int64_t)sizes.count - 2;
    struct sym_list per_image =
        syms_replace(b, SYMS(size_of(b, theta, 0), 1, axes), 1, syms_repeat(b, 1, axes));
    value_id grid = emit_view(b, emit_at(b, theta, 2, axes), per_image);
    for (int64_t axis = 0; axis < axes; axis++) {
        value_id centers =
            pixel_centers(b, syms_at(b, sizes, -1 - axis), align_corners, dtype_of(b, theta));
        value_id column = emit_view(b, emit_at(b, theta, 2, axis), per_image);
        grid = emit_add(b, grid, emit_mul(b, emit_along(b, centers, -2 - axis, axes + 2), column));
    }
    return grid;
}
DECOMPOSITION_IN_FLOAT(affine_grid, TENSOR, SYMS, BOOL);

/* ---- Sampling ---- */

/* Folds a coordinate into [-1, 1], as mirrors at both ends do. */
static value_id reflected(struct builder *b, value_id coordinate) {
    value_id phase = emit(b, "remainder.Scalar", emit_sub(b, coordinate, 1), 4);
    value_id folded = emit_sub(b, emit(b, "abs", emit_sub(b, phase, 2)), 1);
    return emit_where(b, emit_le(b, emit(b, "abs", coordinate), 1), coordinate, folded);
}

static value_id in_pixels(struct builder *b, value_id coordinate, sym size, int64_t outside,
                          bool align_corners) {
    coordinate = outside == OUTSIDE_REFLECTION ? reflected(b, coordinate) : coordinate;
    value_id doubled = emit_mul(b, emit_add(b, coordinate, 1), size_sub(b, size, align_corners));
    value_id position = emit_div(b, align_corners ? doubled : emit_sub(b, doubled, 1), 2);
    return outside == OUTSIDE_ZEROS ? position
                                    : emit(b, "clamp", position, 0, size_sub(b, size, 1));
}

/* A pixel that each point reads, as far as the dimensions so far tell. */
struct tap {
    value_id index; /* into the flattened image */
    value_id is_inside;
    value_id weight;
};

struct sampler {
    value_id pixels;       /* [batch, channels, pixels] */
    struct sym_list sizes; /* of an image */
    value_id positions[3]; /* [batch, 1, points], for each dimension of an image */
    bool is_nearest;
};

static struct tap tap_further(struct builder *b, struct tap tap, value_id pixel, sym size,
                              value_id weight) {
    value_id is_inside = emit_and(b, emit_ge(b, pixel, 0), emit_lt(b, pixel, size));
    value_id index = emit_cast(b, emit_where(b, is_inside, pixel, 0), DTYPE_INT64);
    if (!tap.index) {
        return (struct tap){index, is_inside, weight};
    }
    tap.index = emit_add(b, emit_mul(b, tap.index, size), index);
    tap.is_inside = emit_and(b, tap.is_inside, is_inside);
    tap.weight = weight ? emit_mul(b, tap.weight, weight) : NO_VALUE;
    return tap;
}

/* The weighted sum of all the taps that continue `tap` from dimension `dim` on. */
static value_id sample(struct builder *b, const struct sampler *s, struct tap tap, uint32_t dim) {
    if (dim == s->sizes.count) {
        struct sym_list sizes =
            syms_replace(b, sizes_of(b, s->pixels), 2, SYMS(size_of(b, tap.index, 2)));
        value_id read = emit(b, "gather", s->pixels, 2, emit_broadcast(b, tap.index, sizes));
        return emit_where(b, tap.is_inside, tap.weight ? emit_mul(b, read, tap.weight) : read, 0);
    }
    value_id position = s->positions[dim];
    sym size = s->sizes.items[dim];
    if (s->is_nearest) {
        return sample(b, s, tap_further(b, tap, emit(b, "round", position), size, NO_VALUE),
                      dim + 1);
    }
    value_id below = emit(b, "floor", position);
    value_id above = emit_add(b, below, 1);
    struct tap lower = tap_further(b, tap, below, size, emit_sub(b, above, position));
    struct tap upper = tap_further(b, tap, above, size, emit_sub(b, position, below));
    return emit_add(b, sample(b, s, lower, dim + 1), sample(b, s, upper, dim + 1));
}

static value_id grid_sampler_3d(struct builder *b, value_id x, value_id grid, int64_t mode,
                                int64_t outside, bool align_corners) {
    decline_unless(b, rank_of(b, x) == 5 && (mode == SAMPLE_LINEAR || mode == SAMPLE_NEAREST),
                   "It is not a linear or nearest sampling of volumes.");
    struct sym_list channels = syms_slice(sizes_of(b, x), 0, 2);
    struct sym_list points = syms_slice(sizes_of(b, grid), 1, -1);
    struct sampler s = {.sizes = syms_slice(sizes_of(b, x), 2, TO_END),
                        .is_nearest = mode == SAMPLE_NEAREST};
    s.pixels = emit_view(b, x, syms_join(b, channels, SYMS(syms_product(b, s.sizes))));
    value_id list = emit_view(b, grid, SYMS(size_of(b, x, 0), 1, syms_product(b, points), 3));
    for (int d = 0; d < 3; d++) {
        s.positions[d] =
            in_pixels(b, emit_at(b, list, 3, 2 - d), s.sizes.items[d], outside, align_corners);
    }
    return emit_unflatten(b, sample(b, &s, (struct tap){0}, 0), 2, points);
}
DECOMPOSITION_IN_FLOAT(grid_sampler_3d, TENSOR, TENSOR, INT, INT, BOOL);

const struct kernel_entry grid_decompositions[] = {
    {&affine_grid_kernel, "affine_grid_generator"},
    {&grid_sampler_3d_kernel, "grid_sampler_3d"},
    {0},
};
