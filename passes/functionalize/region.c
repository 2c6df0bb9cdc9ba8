/* What can be proven of regions at every size. */
#include "passes/functionalize/region.h"

static sym stride_in_bytes(struct sym_table *syms, const struct tensor_type *layout, uint32_t d) {
    return sym_mul(syms, layout->strides[d], dtype_width(layout->dtype));
}

/* The bytes from a layout's first to its last, leaving out the dimensions whose stride is a
 * multiple of `period`, if that is not 0. */
static sym extent(struct sym_table *syms, const struct tensor_type *layout, sym period) {
    sym bytes = dtype_width(layout->dtype);
    for (uint32_t d = 0; d < layout->rank; d++) {
        sym stride = stride_in_bytes(syms, layout, d);
        sym times;
        if (layout->sizes[d] != 1 && (!period || sym_divide(syms, stride, period, &times) != 0)) {
            bytes = sym_add(syms, bytes, sym_mul(syms, sym_sub(syms, layout->sizes[d], 1), stride));
        }
    }
    return bytes;
}

struct byte_range region_range(struct sym_table *syms, const struct tensor_type *layout) {
    sym start = sym_mul(syms, layout->offset, dtype_width(layout->dtype));
    return (struct byte_range){start, sym_add(syms, start, extent(syms, layout, 0))};
}

bool region_fixed_range(struct sym_table *syms, const struct tensor_type *layout,
                        struct byte_range *range) {
    /* Asking first spares the table the expressions of a range that is of no use. */
    for (uint32_t d = 0; d < layout->rank; d++) {
        if (!sym_is_constant(layout->sizes[d]) && layout->strides[d] != 0) {
            return false;
        }
    }
    *range = region_range(syms, layout);
    return sym_is_constant(range->start) && sym_is_constant(range->end) &&
           range->start < range->end;
}

bool region_range_in_row(struct sym_table *syms, const struct tensor_type *layout,
                         const struct tensor_type *whole, struct byte_range *range) {
    sym row = whole->rank ? stride_in_bytes(syms, whole, 0) : 0;
    if (!sym_proves_less(syms, 0, row)) {
        return false;
    }
    sym rows;
    range->start = sym_divide(syms, region_range(syms, layout).start, row, &rows);
    range->end = sym_add(syms, range->start, extent(syms, layout, row));
    return sym_is_constant(range->end) && range->start >= 0 && range->start < range->end &&
           sym_proves_at_most(syms, range->end, row);
}

bool region_equal(const struct tensor_type *a, const struct tensor_type *b) {
    if (a->dtype != b->dtype || a->offset != b->offset || !tensor_type_same_sizes(a, b)) {
        return false;
    }
    for (uint32_t d = 0; d < a->rank; d++) {
        if (a->sizes[d] != 1 && a->strides[d] != b->strides[d]) {
            return false;
        }
    }
    return true;
}

/* Two sets of columns interleave, so their ranges meet. Counted modulo the stride of a row, each
 * is one short interval, and those may be apart. */
static bool apart_in_each_period(struct sym_table *syms, const struct tensor_type *a,
                                 const struct tensor_type *b, sym distance, sym period) {
    sym periods;
    sym gap = sym_divide(syms, distance, period, &periods);
    if (sym_proves_less(syms, gap, 0)) {
        gap = sym_add(syms, gap, period);
    }
    return sym_proves_at_most(syms, extent(syms, a, period), gap) &&
           sym_proves_at_most(syms, sym_add(syms, gap, extent(syms, b, period)), period);
}

bool region_disjoint(struct sym_table *syms, const struct tensor_type *a,
                     const struct tensor_type *b) {
    if (layout_is_empty(a) || layout_is_empty(b)) {
        return true;
    }
    if (!dtype_width(a->dtype) || !dtype_width(b->dtype)) {
        return false;
    }
    struct byte_range left = region_range(syms, a);
    struct byte_range right = region_range(syms, b);
    if (sym_proves_at_most(syms, left.end, right.start) ||
        sym_proves_at_most(syms, right.end, left.start)) {
        return true;
    }
    sym distance = sym_sub(syms, right.start, left.start);
    for (uint32_t i = 0; i < a->rank + b->rank; i++) {
        const struct tensor_type *layout = i < a->rank ? a : b;
        uint32_t d = i < a->rank ? i : i - a->rank;
        if (layout->sizes[d] != 1 && layout->strides[d] != 0 &&
            apart_in_each_period(syms, a, b, distance, stride_in_bytes(syms, layout, d))) {
            return true;
        }
    }
    return false;
}

static sym period_margin(struct sym_table *syms, const struct tensor_type *a,
                         const struct tensor_type *b, sym distance, sym period) {
    sym periods = sym_floor_div(syms, distance, period);
    sym gap = sym_sub(syms, distance, sym_mul(syms, periods, period));
    sym after = sym_sub(syms, period, sym_add(syms, gap, extent(syms, b, period)));
    return sym_min(syms, sym_sub(syms, gap, extent(syms, a, period)), after);
}

sym region_safety_margin(struct sym_table *syms, const struct tensor_type *operand,
                         const struct tensor_type *destination, enum read_order order) {
    struct byte_range read = region_range(syms, operand);
    struct byte_range written = region_range(syms, destination);
    sym distance = sym_sub(syms, read.start, written.start);
    struct tensor_type shifted = *operand;
    shifted.offset = destination->offset;
    /* An operand that runs ahead of the destination, in step, is read before it is overwritten. */
    bool is_in_step = order != READS_IN_ANY_ORDER && region_equal(&shifted, destination);
    sym margin = sym_max(syms, sym_sub(syms, written.start, read.end),
                         is_in_step ? distance : sym_sub(syms, read.start, written.end));
    for (uint32_t d = 0; d < destination->rank; d++) {
        sym period = stride_in_bytes(syms, destination, d);
        if (destination->sizes[d] != 1 &&
            sym_proves_less(syms, dtype_width(operand->dtype), period)) {
            margin =
                sym_max(syms, margin, period_margin(syms, destination, operand, distance, period));
        }
    }
    return margin;
}
