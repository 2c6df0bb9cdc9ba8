/* `scatter_reduce`, from the kernels that scatter and that add. Both go through their source in
 * order, so of the elements with one target the last one stays. */
#include "passes/backends/portable/rules.h"

struct scattered {
    int64_t dim;
    value_id index;
    value_id source; /* with the sizes of `index` */
};

static struct scattered sorted_by(struct builder *b, struct scattered s, value_id keys,
                                  bool descending) {
    value_id order =
        emit_tuple(b, "topk", keys, size_of(b, keys, s.dim), s.dim, descending).items[1];
    s.index = emit(b, "gather", s.index, s.dim, order);
    s.source = emit(b, "gather", s.source, s.dim, order);
    return s;
}

/* NaN is sorted last, and so wins as in PyTorch. */
static struct scattered extreme_last(struct builder *b, struct scattered s, bool is_max) {
    bool negates = !is_max && dtype_is_inexact(dtype_of(b, s.source));
    return sorted_by(b, s, negates ? emit(b, "neg", s.source) : s.source, !is_max && !negates);
}

/* A prefix product within each run of equal targets, whose reach doubles in each round. */
static struct scattered product_last(struct builder *b, struct scattered s) {
    s = sorted_by(b, s, s.index, false);
    sym count = size_of(b, s.index, s.dim);
    value_id positions = emit_arange(b, count, DTYPE_INT64);
    for (int64_t reach = 1; reach < INT32_MAX && may_exceed(b->program, count, reach); reach *= 2) {
        value_id earlier = emit_max(b, emit_sub(b, positions, reach), 0);
        value_id exists = emit_along(b, emit_ge(b, positions, reach), s.dim, rank_of(b, s.index));
        value_id is_same = emit_eq(b, emit(b, "index_select", s.index, s.dim, earlier), s.index);
        value_id product = emit_mul(b, emit(b, "index_select", s.source, s.dim, earlier), s.source);
        s.source = emit_where(b, emit_and(b, exists, is_same), product, s.source);
    }
    return s;
}

static value_id sum(struct builder *b, value_id x, struct scattered s, bool includes_self) {
    x = includes_self ? x : emit(b, "scatter.value", x, s.dim, s.index, 0);
    return emit(b, "scatter_add", x, s.dim, s.index, s.source);
}

static value_id mean(struct builder *b, value_id x, struct scattered s, bool includes_self) {
    value_id sums = sum(b, x, s, includes_self);
    s.source = emit_filled(b, sizes_of(b, s.index), 1, DTYPE_INT64);
    value_id counts = sum(b, emit_filled(b, sizes_of(b, x), 1, DTYPE_INT64), s, includes_self);
    return dtype_is_inexact(dtype_of(b, x)) ? emit_div(b, sums, counts)
                                            : emit_floor_div(b, sums, counts);
}

static value_id reduce(struct builder *b, value_id x, struct scattered s, struct span mode,
                       bool includes_self) {
    if (span_equal(mode, SPAN("sum"))) {
        return sum(b, x, s, includes_self);
    }
    if (span_equal(mode, SPAN("mean"))) {
        return mean(b, x, s, includes_self);
    }
    if (span_equal(mode, SPAN("prod"))) {
        s = product_last(b, s);
        s.source =
            includes_self ? emit_mul(b, emit(b, "gather", x, s.dim, s.index), s.source) : s.source;
        return emit(b, "scatter.src", x, s.dim, s.index, s.source);
    }
    bool is_max = span_equal(mode, SPAN("amax")) || span_equal(mode, SPAN("max"));
    decline_unless(b, is_max || span_equal(mode, SPAN("amin")) || span_equal(mode, SPAN("min")),
                   "Its reduction is unknown.");
    s = extreme_last(b, s, is_max);
    value_id extremes = emit(b, "scatter.src", x, s.dim, s.index, s.source);
    return !includes_self ? extremes : is_max ? emit_max(b, x, extremes) : emit_min(b, x, extremes);
}

static value_id with_a_dimension(struct builder *b, value_id x) {
    return rank_of(b, x) ? x : emit_flatten(b, x);
}

struct tensor_list expand_scatter_reduce(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    struct scattered s = {.dim = unbox_int(b->program, node, 1)};
    s.index = emit_cast(b, with_a_dimension(b, operand_of(b, node, 2)), DTYPE_INT64);
    if (numel_of(b, s.index) == 0) {
        return RESULTS(b, x);
    }
    s.source = emit_widen(b, with_a_dimension(b, operand_of(b, node, 3)));
    for (int64_t d = 0; d < rank_of(b, s.index); d++) {
        s.source = emit_narrow(b, s.source, d, 0, size_of(b, s.index, d));
    }
    value_id reduced = reduce(b, emit_widen(b, with_a_dimension(b, x)), s,
                              unbox_string(b->program, node, 4), unbox_bool(b->program, node, 5));
    return RESULTS(b, as_result(b, node, 0, reduced));
}
