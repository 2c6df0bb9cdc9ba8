#include "proto/archive/catalog.h"

#include <inttypes.h>
#include <stdlib.h>

const struct device catalog_device = {SPAN_INITIALIZER("cpu"), -1};

static const struct stored_tensor *look_up(const struct catalog *catalog, struct span name) {
    uint32_t index = name_set_find(&catalog->names, name);
    return index == NO_NAME ? NULL : &catalog->tensors.items[index];
}

bool catalog_add(struct catalog *catalog, struct stored_tensor tensor) {
    bool is_new = name_set_add(catalog->context, &catalog->names, tensor.name);
    if (is_new) {
        VECTOR_PUSH(catalog->context, &catalog->tensors, tensor);
    }
    return is_new;
}

/* The bytes of its storage between which a tensor lies. */
struct extent {
    const struct stored_tensor *tensor;
    uint64_t start;
    uint64_t end;
};

/* With a `period`, addresses are taken modulo that many bytes, and the end may lie past it. */
static struct extent extent_of(const struct stored_tensor *tensor, uint64_t period) {
    const struct tensor_type *type = tensor->type;
    uint64_t width = type ? (uint64_t)dtype_width(type->dtype) : 0;
    if (width == 0) {
        return (struct extent){tensor, 0, UINT64_MAX};
    }
    uint64_t start = (uint64_t)type->offset * width;
    start = period ? start % period : start;
    uint64_t length = width;
    for (uint32_t d = 0; d < type->rank; d++) {
        uint64_t stride = (uint64_t)type->strides[d] * width;
        if (type->sizes[d] == 0) {
            return (struct extent){tensor, 0, 0};
        }
        length += (uint64_t)(type->sizes[d] - 1) * (period ? stride % period : stride);
    }
    return (struct extent){tensor, start, start + length};
}

static struct weight find(struct weights *weights, const struct input_spec *spec) {
    const struct catalog *catalog = (struct catalog *)weights;
    const struct stored_tensor *tensor = look_up(catalog, spec->target);
    if (!tensor || tensor->defect) {
        context_fail(catalog->context, ERROR_WEIGHTS_NEEDED, "The weight `%.*s` %s",
                     SPAN_ARGS(spec->target), tensor ? tensor->defect : catalog->absence);
    }
    if (!tensor->type || dtype_width(tensor->type->dtype) == 0 ||
        tensor->type->layout != LAYOUT_STRIDED) {
        context_fail(catalog->context, ERROR_WEIGHTS_NEEDED,
                     "The weight `%.*s` is not a dense tensor of a known dtype. Store it as one.",
                     SPAN_ARGS(spec->target));
    }
    uint64_t end = extent_of(tensor, 0).end;
    if (end > tensor->storage_size) {
        context_fail(catalog->context, ERROR_WEIGHTS_NEEDED,
                     "The weight `%.*s` is cut short: it needs %" PRIu64 " bytes, and its storage "
                     "has %" PRIu64 ". Save the program again.",
                     SPAN_ARGS(spec->target), end, tensor->storage_size);
    }
    return (struct weight){tensor->type, tensor->storage};
}

void catalog_init(struct context *context, struct catalog *catalog, const char *absence) {
    *catalog = (struct catalog){.weights.find = find, .context = context, .absence = absence};
}

/* ---- Tensors that share bytes ---- */

static int compare_extents(const void *first, const void *second) {
    const struct extent *a = first;
    const struct extent *b = second;
    if (a->tensor->storage != b->tensor->storage) {
        return a->tensor->storage < b->tensor->storage ? -1 : 1;
    }
    return (a->start > b->start) - (a->start < b->start);
}

/* Columns of one matrix span the same bytes and share none: modulo a stride, they lie apart. */
static bool interleave(struct extent *extents, uint32_t count) {
    const struct tensor_type *type = extents[0].tensor->type;
    bool apart = false;
    for (uint32_t d = 0; type && d < type->rank && !apart; d++) {
        uint64_t period = (uint64_t)type->strides[d] * (uint64_t)dtype_width(type->dtype);
        for (uint32_t i = 0; i < count; i++) {
            extents[i] = extent_of(extents[i].tensor, period);
        }
        qsort(extents, count, sizeof *extents, compare_extents);
        apart = extents[count - 1].end <= period;
        for (uint32_t i = 1; i < count; i++) {
            apart &= extents[i - 1].end <= extents[i].start;
        }
    }
    return apart;
}

enum tied_weights catalog_tied_weights(const struct catalog *catalog) {
    for (uint32_t i = 0; i < catalog->tensors.count; i++) {
        const struct stored_tensor *tensor = &catalog->tensors.items[i];
        if (tensor->storage_size == 0 && extent_of(tensor, 0).end > 0) {
            return TIED_WEIGHTS_UNRECORDED;
        }
    }
    return catalog->tensors.count ? TIED_WEIGHTS_LISTED : TIED_WEIGHTS_UNRECORDED;
}

span_vector catalog_shared_state(const struct catalog *catalog) {
    struct extent *extents = NEW_ARRAY(catalog->context, struct extent, catalog->tensors.count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < catalog->tensors.count; i++) {
        extents[count] = extent_of(&catalog->tensors.items[i], 0);
        count += extents[count].end > 0 && catalog->tensors.items[i].storage_size > 0;
    }
    qsort(extents, count, sizeof *extents, compare_extents);
    span_vector names = {0};
    for (uint32_t first = 0, next; first < count; first = next) {
        uint64_t storage = extents[first].tensor->storage;
        uint64_t end = extents[first].end;
        for (next = first + 1;
             next < count && extents[next].tensor->storage == storage && extents[next].start < end;
             next++) {
            end = extents[next].end > end ? extents[next].end : end;
        }
        bool shared = next - first > 1 && !interleave(extents + first, next - first);
        for (uint32_t i = first; shared && i < next; i++) {
            VECTOR_PUSH(catalog->context, &names, extents[i].tensor->name);
        }
    }
    return names;
}
