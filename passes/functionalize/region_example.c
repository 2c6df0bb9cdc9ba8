/* Whether a write is defined at all, decided by following addresses in the traced example. */
#include <stdlib.h>

#include "passes/functionalize/region.h"

enum {
    MOST_SORTED = 1 << 16,
    MOST_FOLLOWED = 1 << 20,
};

/* A layout in plain numbers and in bytes, whose addresses do not overflow. */
struct example {
    uint32_t rank;
    int64_t sizes[MAX_RANK];
    int64_t strides[MAX_RANK];
    int64_t start;
    int64_t width;
    int64_t count;
    uint8_t order[MAX_RANK]; /* from the largest stride to the smallest */
};

static bool example_of(struct sym_table *syms, const struct tensor_type *layout,
                       struct example *example) {
    int64_t end;
    example->rank = layout->rank;
    example->width = dtype_width(layout->dtype);
    struct byte_range range = region_range(syms, layout);
    bool known = example->width && sym_hint(syms, range.start, &example->start) &&
                 sym_hint(syms, range.end, &end) && end < INT64_MAX / 4 && example->start >= 0 &&
                 sym_hint(syms, tensor_type_count(syms, layout), &example->count);
    for (uint32_t d = 0; known && d < layout->rank; d++) {
        sym stride = layout->sizes[d] == 1 ? 0 : sym_mul(syms, layout->strides[d], example->width);
        known = sym_hint(syms, layout->sizes[d], &example->sizes[d]) && example->sizes[d] >= 0 &&
                sym_hint(syms, stride, &example->strides[d]) && example->strides[d] >= 0;
    }
    layout_memory_order(syms, layout, example->order);
    return known;
}

/* The address of element number `element` of a tensor with the sizes of `shape`, to which `example`
 * is broadcast. */
static int64_t address_of(const struct example *example, const struct example *shape,
                          int64_t element) {
    int64_t address = example->start;
    for (uint32_t back = 1; back <= shape->rank && back <= example->rank; back++) {
        int64_t size = shape->sizes[shape->rank - back];
        if (example->sizes[example->rank - back] == size) {
            address += element % size * example->strides[example->rank - back];
        }
        element /= size;
    }
    return address;
}

/* ---- Overlap within one view ---- */

/* Each stride reaches past all that the smaller ones cover. */
static bool strides_nest(struct sym_table *syms, const struct tensor_type *layout, bool as_traced) {
    uint8_t order[MAX_RANK];
    layout_memory_order(syms, layout, order);
    sym covered = 1;
    for (uint32_t i = layout->rank; i-- > 0;) {
        sym last = sym_sub(syms, layout->sizes[order[i]], 1);
        sym stride = layout->strides[order[i]];
        if (as_traced && !(sym_hint(syms, last, &last) && sym_hint(syms, stride, &stride))) {
            return false;
        }
        if (last != 0 && !sym_proves_at_most(syms, covered, stride)) {
            return false;
        }
        covered = sym_add(syms, covered, sym_mul(syms, last, stride));
    }
    return true;
}

static int compare_addresses(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a;
    int64_t right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

enum answer region_overlaps_itself(const struct program *program,
                                   const struct tensor_type *layout) {
    struct sym_table *syms = program->syms;
    if (layout->layout != LAYOUT_STRIDED || layout_is_dense(syms, layout) ||
        strides_nest(syms, layout, true) || strides_nest(syms, layout, false)) {
        return ANSWER_NO;
    }
    struct example example;
    if (!example_of(syms, layout, &example) || example.count > MOST_SORTED) {
        return ANSWER_UNSURE;
    }
    context_check_deadline(program->context);
    int64_t *addresses = NEW_ARRAY(program->scratch, int64_t, (size_t)example.count);
    for (int64_t i = 0; i < example.count; i++) {
        addresses[i] = address_of(&example, &example, i);
    }
    qsort(addresses, (size_t)example.count, sizeof *addresses, compare_addresses);
    for (int64_t i = 1; i < example.count; i++) {
        if (addresses[i] == addresses[i - 1]) {
            return ANSWER_YES;
        }
    }
    return ANSWER_NO;
}

/* ---- Overlap of an operand with the destination ---- */

/* The number of the element that holds this byte, or -1. */
static int64_t element_at(const struct example *example, int64_t address) {
    int64_t indexes[MAX_RANK] = {0};
    int64_t rest = address - example->start;
    for (uint32_t i = 0; i < example->rank && rest >= 0; i++) {
        uint32_t d = example->order[i];
        int64_t index = example->strides[d] ? rest / example->strides[d] : 0;
        indexes[d] = index < example->sizes[d] ? index : example->sizes[d] - 1;
        rest -= indexes[d] * example->strides[d];
    }
    int64_t element = 0;
    for (uint32_t d = 0; d < example->rank; d++) {
        element = element * example->sizes[d] + indexes[d];
    }
    return rest >= 0 && rest < example->width ? element : -1;
}

static bool reads_changed(const struct example *operand, const struct example *destination,
                          enum read_order order, int64_t element) {
    bool pointwise = order != READS_IN_ANY_ORDER;
    int64_t read = address_of(operand, pointwise ? destination : operand, element);
    int64_t step = destination->width < operand->width ? destination->width : operand->width;
    for (int64_t byte = read; byte < read + operand->width; byte += step) {
        int64_t written = element_at(destination, byte);
        if (written < 0) {
            continue;
        }
        int64_t address = address_of(destination, destination, written);
        bool unchanged = order == READS_TO_COPY && operand->width == destination->width &&
                         address_of(operand, destination, written) == address;
        if (!pointwise || (!unchanged && address < address_of(destination, destination, element))) {
            return true;
        }
    }
    return false;
}

enum answer region_read_after_write(const struct program *program,
                                    const struct tensor_type *operand,
                                    const struct tensor_type *destination, enum read_order order) {
    struct example reader;
    struct example writer;
    if (!example_of(program->syms, operand, &reader) ||
        !example_of(program->syms, destination, &writer)) {
        return ANSWER_UNSURE;
    }
    int64_t count = order == READS_IN_ANY_ORDER ? reader.count : writer.count;
    for (int64_t i = 0; reader.count && writer.count && i < count && i < MOST_FOLLOWED; i++) {
        context_poll(program->context);
        if (reads_changed(&reader, &writer, order, i)) {
            return ANSWER_YES;
        }
    }
    return count > MOST_FOLLOWED ? ANSWER_UNSURE : ANSWER_NO;
}
