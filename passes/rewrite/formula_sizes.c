/* Sizes and lists of them. */
#include "passes/ops/infer.h"
#include "passes/rewrite/formula.h"

int64_t dim_within(struct builder *b, sym dim, int64_t rank) {
    int64_t count = rank ? rank : 1;
    decline_unless(b, dim >= -count && dim < count, "A dimension is out of range.");
    return dim < 0 ? dim + count : dim;
}

int64_t dim_of(struct builder *b, value_id x, sym dim) {
    return dim_within(b, dim, rank_of(b, x));
}

sym size_of(struct builder *b, value_id x, sym dim) {
    int64_t index = dim_of(b, x, dim);
    return rank_of(b, x) ? type_of(b, x)->sizes[index] : 1;
}

sym numel_of(struct builder *b, value_id x) {
    return syms_product(b, sizes_of(b, x));
}

int64_t size_constant(struct builder *b, sym size) {
    decline_unless(b, sym_is_constant(size),
                   "It needs a static size where the program has a dynamic one.");
    return size;
}

sym size_div(struct builder *b, sym x, sym y) {
    decline_unless(b, y != 0, "A size is divided by zero.");
    return sym_floor_div(b->program->syms, x, y);
}

/* ---- Lists ---- */

sym *syms_new(struct builder *b, int64_t count) {
    return NEW_ARRAY(b->program->scratch, sym, (size_t)count);
}

value_id *tensors_new(struct builder *b, int64_t count) {
    return NEW_ARRAY(b->program->scratch, value_id, (size_t)count);
}

static uint32_t position_in(struct builder *b, struct sym_list list, int64_t index) {
    decline_unless(b, index >= -(int64_t)list.count && index < list.count, "A list is too short.");
    return (uint32_t)(index < 0 ? index + list.count : index);
}

sym syms_at(struct builder *b, struct sym_list list, int64_t index) {
    return list.items[list.count == 1 ? 0 : position_in(b, list, index)];
}

static uint32_t slice_bound(int64_t bound, int64_t count) {
    bound = bound < 0 ? bound + count : bound;
    return (uint32_t)(bound < 0 ? 0 : bound > count ? count : bound);
}

struct sym_list syms_slice(struct sym_list list, int64_t start, int64_t end) {
    static const sym none[1];
    uint32_t first = slice_bound(start, list.count);
    uint32_t last = slice_bound(end, list.count);
    return last > first ? (struct sym_list){list.items + first, last - first}
                        : (struct sym_list){none, 0};
}

struct sym_list syms_join(struct builder *b, struct sym_list list, struct sym_list other) {
    uint32_t count = list.count + other.count;
    sym *items = syms_new(b, count);
    for (uint32_t i = 0; i < count; i++) {
        items[i] = i < list.count ? list.items[i] : other.items[i - list.count];
    }
    return (struct sym_list){items, count};
}

struct sym_list syms_repeat(struct builder *b, sym value, int64_t count) {
    count = count > 0 ? count : 0;
    sym *items = syms_new(b, count);
    for (int64_t i = 0; i < count; i++) {
        items[i] = value;
    }
    return (struct sym_list){items, (uint32_t)count};
}

struct sym_list syms_range(struct builder *b, int64_t start, int64_t end) {
    int64_t count = end > start ? end - start : 0;
    sym *items = syms_new(b, count);
    for (int64_t i = 0; i < count; i++) {
        items[i] = start + i;
    }
    return (struct sym_list){items, (uint32_t)count};
}

struct sym_list syms_replace(struct builder *b, struct sym_list list, int64_t index,
                             struct sym_list others) {
    uint32_t at = position_in(b, list, index);
    return syms_join(b, syms_join(b, syms_slice(list, 0, at), others),
                     syms_slice(list, at + 1, TO_END));
}

struct sym_list syms_broadcast(struct builder *b, struct sym_list list, struct sym_list other) {
    uint32_t count = list.count > other.count ? list.count : other.count;
    sym *items = syms_new(b, count);
    for (uint32_t back = 1; back <= count; back++) {
        sym left = back <= list.count ? list.items[list.count - back] : 1;
        sym right = back <= other.count ? other.items[other.count - back] : 1;
        decline_unless(b, size_broadcast(b->program->syms, left, right, &items[count - back]),
                       "The sizes do not broadcast.");
    }
    return (struct sym_list){items, count};
}

sym syms_product(struct builder *b, struct sym_list list) {
    return sym_product(b->program->syms, list.items, list.count);
}

bool syms_equal(struct sym_list list, struct sym_list other) {
    return tensor_type_same_sizes(&(struct tensor_type){.sizes = list.items, .rank = list.count},
                                  &(struct tensor_type){.sizes = other.items, .rank = other.count});
}
