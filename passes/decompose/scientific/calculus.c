/* Integrals and derivatives of sampled functions. Samples are a fixed step apart, which is a
 * number, or else lie at coordinates, which are a tensor. */
#include "passes/decompose/decomposition.h"

/* `x` along `dim` without its first `front` and its last `back` elements. */
static value_id trimmed(struct builder *b, value_id x, int64_t dim, int64_t front, int64_t back) {
    return emit_slice(b, x, dim, front, back ? -back : TO_END, 1);
}

/* The steps between coordinates, ready to broadcast against the samples. */
static value_id steps_between(struct builder *b, value_id coordinates, value_id y, int64_t dim) {
    int64_t rank = rank_of(b, y);
    value_id x = rank_of(b, coordinates) == 1 ? emit_along(b, coordinates, dim, rank) : coordinates;
    struct sym_list ones = syms_repeat(b, 1, rank - rank_of(b, x));
    value_id aligned = emit_view(b, x, syms_join(b, ones, sizes_of(b, x)));
    return emit(b, "diff", aligned, 1, dim);
}

/* ---- The trapezoidal rule ---- */

static value_id doubled_areas(struct builder *b, value_id y, const struct argument *spacing,
                              int64_t dim) {
    value_id heights = emit_add(b, trimmed(b, y, dim, 0, 1), trimmed(b, y, dim, 1, 0));
    return spacing->kind == ARGUMENT_TENSOR
               ? emit_mul(b, heights, steps_between(b, spacing->value, y, dim))
               : emit_scale(b, heights, spacing);
}

static value_id trapezoid(struct builder *b, value_id y, const struct argument *spacing,
                          int64_t dim) {
    dim = dim_of(b, y, dim);
    return emit_div(b, emit_sum(b, doubled_areas(b, y, spacing, dim), SYMS(dim), false), 2);
}
DECOMPOSITION(trapezoid, TENSOR, ANY, INT);

static value_id cumulative_trapezoid(struct builder *b, value_id y, const struct argument *spacing,
                                     int64_t dim) {
    dim = dim_of(b, y, dim);
    return emit_div(b, emit(b, "cumsum", doubled_areas(b, y, spacing, dim), dim), 2);
}
DECOMPOSITION(cumulative_trapezoid, TENSOR, ANY, INT);

/* ---- Finite differences ---- */

/* Three neighboring samples, and the two steps between them if those are uneven. */
struct stencil {
    value_id y[3];
    value_id steps[2];
};

static struct stencil stencil_at(struct builder *b, value_id y, value_id steps, int64_t dim,
                                 sym start, sym count) {
    struct stencil stencil = {0};
    for (int i = 0; i < 3; i++) {
        stencil.y[i] = emit_narrow(b, y, dim, size_add(b, start, i), count);
    }
    for (int i = 0; steps && i < 2; i++) {
        stencil.steps[i] = emit_narrow(b, steps, dim, size_add(b, start, i), count);
    }
    return stencil;
}

/* With even steps: the slope of the parabola through the samples at sample `at`, per step. */
static value_id even_slope(struct builder *b, struct stencil s, int at) {
    value_id central = emit_div(b, emit_sub(b, s.y[2], s.y[0]), 2);
    if (at == 1) {
        return central;
    }
    value_id bend = emit_sub(b, emit_add(b, s.y[0], s.y[2]), emit_mul(b, s.y[1], 2));
    return at == 0 ? emit_sub(b, central, bend) : emit_add(b, central, bend);
}

/* The same for uneven steps, from Lagrange's form of the parabola. */
static value_id uneven_slope(struct builder *b, struct stencil s, int at) {
    value_id x[] = {emit(b, "neg", s.steps[0]), emit_mul(b, s.steps[0], 0), s.steps[1]};
    value_id slope = NO_VALUE;
    for (int i = 0; i < 3; i++) {
        value_id p = x[(i + 1) % 3];
        value_id q = x[(i + 2) % 3];
        value_id weight = emit_div(b, emit_add(b, emit_sub(b, x[at], p), emit_sub(b, x[at], q)),
                                   emit_mul(b, emit_sub(b, x[i], p), emit_sub(b, x[i], q)));
        value_id term = emit_mul(b, weight, s.y[i]);
        slope = slope ? emit_add(b, slope, term) : term;
    }
    return slope;
}

static value_id parabola_slope(struct builder *b, struct stencil s, int at) {
    return s.steps[0] ? uneven_slope(b, s, at) : even_slope(b, s, at);
}

static value_id line_slope(struct builder *b, value_id y, value_id steps, int64_t dim, sym start) {
    value_id rise = emit(b, "diff", emit_narrow(b, y, dim, start, 2), 1, dim);
    return steps ? emit_div(b, rise, emit_narrow(b, steps, dim, start, 1)) : rise;
}

static value_id derivative(struct builder *b, value_id y, const struct argument *spacing,
                           int64_t dim, int64_t edge_order) {
    value_id steps =
        spacing->kind == ARGUMENT_TENSOR ? steps_between(b, spacing->value, y, dim) : NO_VALUE;
    sym inner = size_sub(b, size_of(b, y, dim), 2);
    value_id parts[3];
    parts[1] = parabola_slope(b, stencil_at(b, y, steps, dim, 0, inner), 1);
    if (edge_order == 1) {
        parts[0] = line_slope(b, y, steps, dim, 0);
        parts[2] = line_slope(b, y, steps, dim, inner);
    } else {
        parts[0] = parabola_slope(b, stencil_at(b, y, steps, dim, 0, 1), 0);
        parts[2] = parabola_slope(b, stencil_at(b, y, steps, dim, size_sub(b, inner, 1), 1), 2);
    }
    for (int i = 0; i < 3; i++) {
        parts[i] = emit_cast(b, parts[i], dtype_of(b, parts[1]));
    }
    value_id slopes = emit_cat(b, ((struct tensor_list){parts, 3}), dim);
    return steps || spacing->kind == ARGUMENT_NONE ? slopes : emit_div(b, slopes, spacing);
}

/* The overloads take (self, spacing, dim, edge_order), or no spacing. `spacing` and `dim` are each
 * a list, a single item or None. */
static struct tensor_list gradient(struct builder *b, const struct node *node) {
    uint32_t last = node->argument_count - 1;
    value_id y = unbox_tensor(b->program, node, 0);
    struct argument spacing = last == 3 ? node->arguments[1] : argument_none();
    enum argument_kind dim_kind = node->arguments[last - 1].kind;
    struct sym_list dims = dim_kind == ARGUMENT_NONE ? syms_range(b, 0, rank_of(b, y))
                           : dim_kind == ARGUMENT_LIST
                               ? unbox_syms(b->program, node, last - 1)
                               : syms_repeat(b, unbox_int(b->program, node, last - 1), 1);
    bool is_list = spacing.kind == ARGUMENT_LIST;
    decline_unless(b, !is_list || spacing.count == dims.count, "A dimension has no spacing.");
    value_id *results = tensors_new(b, dims.count);
    for (uint32_t i = 0; i < dims.count; i++) {
        results[i] = derivative(b, y, is_list ? &spacing.items[i] : &spacing,
                                dim_of(b, y, dims.items[i]), unbox_int(b->program, node, last));
    }
    return (struct tensor_list){results, dims.count};
}
BOXED_DECOMPOSITION(gradient);

const struct kernel_entry calculus_decompositions[] = {
    {&trapezoid_kernel, "trapezoid.x trapezoid.dx trapz.x trapz.dx"},
    {&cumulative_trapezoid_kernel, "cumulative_trapezoid.x cumulative_trapezoid.dx"},
    {&gradient_kernel, "gradient.array gradient.scalarint gradient.scalararray "
                       "gradient.scalarrayint gradient.scalarrayarray gradient.tensorarrayint "
                       "gradient.tensorarray"},
    {0},
};
