/* Cumulative reductions other than the sum, as parallel prefix scans: each round combines every
 * element with the one `reach` before it, and the reach doubles. A dynamic size takes as many
 * rounds as its maximum needs. */
#include "passes/decompose/decomposition.h"

struct round {
    value_id earlier;     /* the position `reach` before each, or else 0 */
    value_id has_earlier; /* broadcasts against the operand */
};

static int64_t longest(struct builder *b, value_id x, int64_t dim) {
    int64_t most = 0;
    decline_unless(
        b, sym_upper_bound(b->program->syms, size_of(b, x, dim), &most) && most <= INT32_MAX,
        "Its dimension is dynamic and has no maximum. Give it one with Dim(max=...).");
    return most;
}

static struct round round_with(struct builder *b, value_id x, int64_t dim, int64_t reach) {
    value_id earlier = emit_sub(b, emit_arange(b, size_of(b, x, dim), DTYPE_INT64), reach);
    value_id has_earlier = emit_along(b, emit_ge(b, earlier, 0), dim, rank_of(b, x));
    return (struct round){emit_max(b, earlier, 0), has_earlier};
}

static value_id prefixes(struct builder *b, const char *combine, value_id x, int64_t dim) {
    for (int64_t reach = 1, most = longest(b, x, dim); reach < most; reach *= 2) {
        struct round round = round_with(b, x, dim, reach);
        value_id earlier = emit(b, "index_select", x, dim, round.earlier);
        x = emit_where(b, round.has_earlier, emit(b, combine, earlier, x), x);
    }
    return x;
}

static value_id cumprod(struct builder *b, value_id x, int64_t dim, enum dtype dtype) {
    dtype = dtype ? dtype : dtype_of_sum(dtype_of(b, x));
    value_id factors = emit_widen(b, emit_cast(b, x, dtype));
    return emit_cast(b, prefixes(b, "mul.Tensor", factors, dim), dtype);
}
DECOMPOSITION(cumprod, TENSOR, INT, DTYPE);

static value_id logcumsumexp(struct builder *b, value_id x, int64_t dim) {
    return prefixes(b, "logaddexp", x, dim);
}
DECOMPOSITION_IN_FLOAT(logcumsumexp, TENSOR, INT);

/* NaN beats every number, and the later of two equals wins. */
static struct tensor_list running_best(struct builder *b, const char *is_as_good, value_id x,
                                       int64_t dim) {
    value_id positions = emit_arange(b, size_of(b, x, dim), DTYPE_INT64);
    value_id indices =
        emit_broadcast(b, emit_along(b, positions, dim, rank_of(b, x)), sizes_of(b, x));
    for (int64_t reach = 1, most = longest(b, x, dim); reach < most; reach *= 2) {
        /* Meeting the first element once more changes no extreme. */
        value_id from = round_with(b, x, dim, reach).earlier;
        value_id earlier = emit(b, "index_select", x, dim, from);
        value_id stays = emit_or(b, emit(b, is_as_good, x, earlier), emit_ne(b, x, x));
        x = emit_where(b, stays, x, earlier);
        indices = emit_where(b, stays, indices, emit(b, "index_select", indices, dim, from));
    }
    return RESULTS(b, x, indices);
}

static struct tensor_list cummax(struct builder *b, value_id x, int64_t dim) {
    return running_best(b, "ge.Tensor", x, dim);
}
DECOMPOSITION_OF_MANY(cummax, TENSOR, INT);

static struct tensor_list cummin(struct builder *b, value_id x, int64_t dim) {
    return running_best(b, "le.Tensor", x, dim);
}
DECOMPOSITION_OF_MANY(cummin, TENSOR, INT);

const struct kernel_entry cumulative_decompositions[] = {
    {&cumprod_kernel, "cumprod"},
    {&logcumsumexp_kernel, "logcumsumexp _logcumsumexp"},
    {&cummax_kernel, "cummax"},
    {&cummin_kernel, "cummin"},
    {0},
};
