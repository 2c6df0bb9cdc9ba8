/* Attention over a cache, at a cost that follows the position and not the capacity: the keys, the
 * values and the mask are cut down to the keys that some query sees.
 *
 * Those follow from the mask of each call alone. Nothing is assumed of what earlier
 * calls wrote, so a position may jump or step back. */
#include <math.h>

#include "passes/fuse/band.h"
#include "passes/fuse/fusion.h"
#include "passes/rewrite/heads.h"

enum {
    MOST_VIEWS = 8,      /* between a cache and the attention over it */
    LEAST_CAPACITY = 64, /* a smaller cache is read whole in less time than it takes to cut it */
};

/* The keys that a call reads, and its mask for them. */
struct window {
    sym count;
    value_id indexes; /* NO_VALUE if they are the first `count` */
    value_id mask;
};

/* ---- From a band to a window ---- */

/* The greatest or least of the elements and `number`, so that there always is one. */
static value_id extreme(struct builder *b, bool is_greatest, value_id x, sym number) {
    value_id elements = emit_flatten(b, x);
    value_id all = emit_cat(b, TENSORS(elements, emit_filled(b, SYMS(1), number, DTYPE_INT64)), 0);
    return emit(b, is_greatest ? "amax" : "amin", all, SYMS(0), true);
}

static value_id edge_within(struct builder *b, struct edge edge, sym least, sym most) {
    value_id inside = emit(b, "clamp", edge.tensor, least - edge.offset, most - edge.offset);
    return edge.offset ? emit_add(b, inside, edge.offset) : inside;
}

static struct window window_of_band(struct builder *b, struct band band, value_id mask) {
    sym capacity = size_of(b, mask, -1);
    decline_unless(b, band.last.tensor, "The mask is not causal.");
    value_id last = edge_within(b, band.last, -1, capacity - 1);
    value_id first = band.first.tensor ? edge_within(b, band.first, 0, capacity) : NO_VALUE;
    value_id read_last = last;
    value_id read_first = first;
    /* Under a finite bias, a query that sees no key weighs all alike. */
    if (dtype_of(b, mask) != DTYPE_BOOL && isfinite(band.hidden)) {
        value_id is_blind = first ? emit_lt(b, last, first) : emit_lt(b, last, 0);
        read_last = emit_where(b, is_blind, capacity - 1, last);
        read_first = first ? emit_where(b, is_blind, 0, first) : NO_VALUE;
    }
    /* Keys from the middle of a cache are copied, which pays only if they are few. */
    bool slides = band.width > 0 && band.width <= capacity / 2;
    value_id start = slides ? extreme(b, false, read_first, capacity - 1) : NO_VALUE;
    value_id count = emit_add(b, extreme(b, true, read_last, 0), 1);
    count = slides ? emit_max(b, emit_sub(b, count, start), 1) : count;

    struct window window = {.count = sym_new_symbol(b->program->syms, 1, capacity)};
    b->tracks_sizes = true; /* the program may have had no symbol so far */
    emit_scalar(b, b->registry->named[OP_LOCAL_SCALAR_DENSE], ARGUMENTS(argument_tensor(count)),
                (struct value){.kind = VALUE_SYM_INT, .scalar = window.count});
    value_id columns = emit_arange(b, window.count, DTYPE_INT64);
    if (slides) {
        columns = window.indexes = emit_add(b, columns, start);
    }
    value_id is_seen = emit_ge(b, last, columns);
    is_seen = first ? emit_and(b, is_seen, emit_ge(b, columns, first)) : is_seen;
    enum dtype dtype = dtype_of(b, mask);
    window.mask = dtype != DTYPE_BOOL
                      ? emit_where(b, is_seen, emit_as_tensor(b, 0.0, dtype), band.hidden)
                      : is_seen;
    return window;
}

/* ---- Caches ---- */

bool is_cache(struct builder *b, value_id x) {
    const struct node *node = program_value(b->program, x)->producer;
    for (int i = 0; i < MOST_VIEWS && node && node_only_moves(node) && !node_is_scatter(node) &&
                    node->arguments->kind == ARGUMENT_TENSOR;
         i++) {
        node = program_value(b->program, node_operand(node, 0))->producer;
    }
    if (!node || !(node_is_scatter(node) || node->op == builder_op(b, "index_copy") ||
                   node->op == builder_op(b, "index_put"))) {
        return false;
    }
    const struct value *updated = program_value(b->program, node_operand(node, 0));
    return !updated->producer && !updated->constant;
}

/* The window's part of dimension `dim`, taken before `x` is transposed or converted. */
static value_id emit_window(struct builder *b, const struct window *window, value_id x, int64_t dim,
                            int depth) {
    const struct node *node = depth < MOST_VIEWS ? program_value(b->program, x)->producer : NULL;
    if (node && value_step(b->program, x, STEP_PERMUTE)) {
        return emit_permute(
            b, emit_window(b, window, node_operand(node, 0), node->step->order[dim], depth + 1),
            node->step->order);
    }
    if (node && node->op->id == OP_TO_COPY) {
        return emit_cast(b, emit_window(b, window, node_operand(node, 0), dim, depth + 1),
                         dtype_of(b, x));
    }
    return window->indexes ? emit(b, "index_select", x, dim, window->indexes)
                           : emit_narrow(b, x, dim, 0, window->count);
}

/* Both operators begin with the queries, the keys, the values and the mask, and end with `grouped`.
 */
value_id fuse_cached_attention(struct rewriter *rewriter, const struct node *node) {
    struct builder *b = &rewriter->builder;
    const struct argument *at = node->arguments;
    uint32_t last = node->argument_count - 1;
    struct attention a = {at[0].value, at[1].value, at[2].value,
                          unbox_bool(b->program, node, last)};
    value_id mask = unbox_optional_tensor(b->program, node, 3);
    bool is_plain = op_has(node->op, OP_IS_FUSED) ||
                    (argument_is_number(&at[4], 0) && argument_is_number(&at[5], 0));
    if (!mask || !is_plain || !is_cache(b, a.key) || !is_cache(b, a.value) ||
        size_of(b, mask, -1) != size_of(b, a.key, -2) || size_of(b, mask, -1) < LEAST_CAPACITY) {
        return NO_VALUE;
    }
    struct map *windows = &((struct fuser *)rewriter->state)->windows;
    const struct window *known = map_find(windows, mask);
    struct window window = known ? *known : window_of_band(b, band_of_mask(rewriter, mask), mask);
    attention_unrepeat(b, &a);
    struct node *call =
        builder_call(b, node->op, at, node->argument_count, type_of(b, node->results->value));
    call->arguments[1] = argument_tensor(emit_window(b, &window, a.key, rank_of(b, a.key) - 2, 0));
    call->arguments[2] =
        argument_tensor(emit_window(b, &window, a.value, rank_of(b, a.value) - 2, 0));
    call->arguments[3] = argument_tensor(window.mask);
    call->arguments[last] = argument_bool(a.is_grouped);
    value_id result = emit_built(b, call);
    if (!known) {
        map_add(b->program->scratch, windows, mask,
                COPY_ARRAY(b->program->scratch, struct window, &window, 1));
    }
    return result;
}
