/* A part is read from a cover: a range of a weight's bytes, or a box of a recipe's result. A part
 * whose cover holds too much else is halved until that is no longer so. */
#include "passes/constants/part.h"

#include "passes/constants/evaluation.h"
#include "passes/constants/source.h"

enum {
    /* Fetching this many bytes in vain costs about as much as fetching once more. */
    TOLERATED_WASTE = 2 << 10
};

struct part part_of(const struct constant *constant) {
    const struct tensor_type *layout = constant->layout;
    int64_t width = dtype_width(layout->dtype);
    struct part part = {constant, {layout->dtype, .rank = layout->rank}, layout->offset * width};
    for (uint32_t d = 0; d < layout->rank; d++) {
        part.shape.sizes[d] = layout->sizes[d];
        part.shape.strides[d] = layout->sizes[d] > 1 ? layout->strides[d] * width : 0;
    }
    return part;
}

void part_narrow(struct part *part, uint32_t dim, int64_t start, int64_t length) {
    part->offset += start * part->shape.strides[dim];
    part->shape.sizes[dim] = length;
    part->shape.strides[dim] *= length > 1;
}

static bool is_worth_fetching(int64_t cover_bytes, const struct part *part) {
    return (cover_bytes - TOLERATED_WASTE) / 2 <= array_bytes(&part->shape);
}

/* ---- Weights ---- */

/* Slices along the innermost dimension lie so close together that each would read the whole weight
 * again. Such a weight stays in memory, as long as half of the limit is still free. */
static void note_waste(struct context *context, const struct constant_source *source,
                       uint64_t wasted) {
    struct stored_range *range = source->range;
    range->wasted += wasted;
    if (range->wasted / 2 > range->size &&
        range->size + arena_limit(context->arena) / 2 < arena_room(context->arena)) {
        range->kept =
            source->weights->read(source->weights, source->storage, range->start, range->size,
                                  context_alloc_raw(context, range->size, 1));
    }
}

static bool read_stored(struct heap *heap, const struct part *part, const struct array *to) {
    const struct constant_source *source = part->constant->source;
    struct array from = part->shape;
    if (source->range->kept) {
        from.data = (char *)source->range->kept + ((uint64_t)part->offset - source->range->start);
        array_copy(to, &from);
        return true;
    }
    int64_t size = dtype_width(from.dtype);
    for (uint32_t d = 0; d < from.rank; d++) {
        size += (from.sizes[d] - 1) * from.strides[d];
    }
    if (size > PIECE_BYTES || !is_worth_fetching(size, part)) {
        return false;
    }
    char *room = heap_push(heap, (uint64_t)size);
    from.data = (char *)source->weights->read(source->weights, source->storage,
                                              (uint64_t)part->offset, (size_t)size, room);
    array_copy(to, &from);
    if (from.data == room && size > array_bytes(to)) {
        note_waste(heap->context, source, (uint64_t)(size - array_bytes(to)));
    }
    return true;
}

/* ---- Recipes ---- */

/* A box of a dense tensor, and where a part of that tensor lies in a dense copy of the box. */
struct cover {
    int64_t origin[MAX_RANK];
    struct array box;
    struct array within;
    int64_t offset;
};

/* Addresses in a dense tensor are numbers with a digit for each dimension. Where the part's steps
 * carry from one digit into the next, the box takes the inner dimension whole, and the two count as
 * one digit. The innermost digit starts as the bytes of an element, so a bitcast is no special
 * case. */
static struct cover find_cover(const struct part *part, const struct tensor_type *whole) {
    const struct array *shape = &part->shape;
    struct cover cover = {.box = {whole->dtype, .rank = whole->rank}, .within = *shape};
    memset(cover.within.strides, 0, whole->rank ? sizeof cover.within.strides : 0);
    cover.offset = whole->rank ? 0 : part->offset;
    int64_t unit = 1;     /* of the digit, in the tensor */
    int64_t box_unit = 1; /* and in the box */
    int64_t inner = dtype_width(whole->dtype);
    for (uint32_t d = whole->rank; d-- > 0;) {
        int64_t radix = inner * whole->sizes[d];
        int64_t first = part->offset / unit % radix;
        int64_t last = first + (unit == 1 ? dtype_width(shape->dtype) - 1 : 0);
        for (uint32_t k = 0; k < shape->rank; k++) {
            last += (shape->sizes[k] - 1) * (shape->strides[k] / unit % radix);
        }
        if (last >= radix) {
            cover.box.sizes[d] = whole->sizes[d];
            inner = radix;
            continue;
        }
        cover.origin[d] = first / inner;
        cover.box.sizes[d] = last / inner - first / inner + 1;
        cover.offset += first % inner * box_unit;
        for (uint32_t k = 0; k < shape->rank; k++) {
            cover.within.strides[k] += shape->strides[k] / unit % radix * box_unit;
        }
        unit *= radix;
        box_unit *= inner * cover.box.sizes[d];
        inner = 1;
    }
    return cover;
}

static void convert_box(const struct evaluation *evaluation, const struct constant_source *source) {
    struct heap *heap = evaluation->heap;
    struct part original = evaluation_window(evaluation, part_of(source->converted));
    if (!source->convert) {
        part_read(heap, &original, &evaluation->result);
        return;
    }
    const float *scales = NULL;
    if (source->scales) {
        struct part some = part_of(source->scales);
        part_narrow(&some, 0, evaluation->origin[0], evaluation->result.sizes[0]);
        scales = (const float *)part_load(heap, some).data;
    }
    struct array from = original.shape;
    void *room = heap_push(heap, (uint64_t)array_bytes(&from));
    array_lay_out(&from, (char *)part_elements(heap, &original, room));
    source->convert(&evaluation->result, &from, scales);
}

static bool read_computed(struct heap *heap, const struct part *part, const struct array *to) {
    const struct program *program = part->constant->program;
    const struct constant_source *source = part->constant->source;
    const struct tensor_type *whole = source->type;
    struct cover cover = find_cover(part, whole);
    if (!is_worth_fetching(array_bytes(&cover.box), part)) {
        return false;
    }
    array_lay_out(&cover.box, heap_push(heap, (uint64_t)array_bytes(&cover.box)));
    struct evaluation evaluation = {program, source->node, whole, cover.origin, cover.box, heap};
    if (source->converted) {
        convert_box(&evaluation, source);
    } else {
        source->node->op->kernels[KEY_EVALUATE]->boxed(&evaluation, program, source->node);
    }
    cover.within.data = cover.box.data + cover.offset;
    array_copy(to, &cover.within);
    return true;
}

/* ---- Reading ---- */

/* Along the longest stride, since the gaps lie between its steps. */
static void read_halves(struct heap *heap, const struct part *part, const struct array *to) {
    uint32_t dim = 0;
    for (uint32_t d = 1; d < part->shape.rank; d++) {
        dim = part->shape.strides[d] > part->shape.strides[dim] ? d : dim;
    }
    int64_t ends[] = {0, to->sizes[dim] / 2, to->sizes[dim]};
    for (int i = 0; i < 2; i++) {
        struct part half = *part;
        struct array place = *to;
        part_narrow(&half, dim, ends[i], ends[i + 1] - ends[i]);
        array_narrow(&place, dim, ends[i], ends[i + 1] - ends[i]);
        part_read(heap, &half, &place);
    }
}

void part_read(struct heap *heap, const struct part *part, const struct array *to) {
    const struct constant_source *source = part->constant->source;
    const struct heap_block *mark = heap->top;
    context_poll(heap->context);
    if (!array_count(to)) {
        return;
    }
    if (source->bytes) {
        struct array from = part->shape;
        from.data = (char *)source->bytes + part->offset;
        array_copy(to, &from);
    } else if (!(source->weights ? read_stored : read_computed)(heap, part, to)) {
        read_halves(heap, part, to);
    }
    heap_pop_to(heap, mark);
}

const void *part_elements(struct heap *heap, const struct part *part, void *room) {
    const struct constant_source *source = part->constant->source;
    struct array dense = part->shape;
    array_lay_out(&dense, room);
    bool is_stored_so = source->weights && array_count(&dense);
    for (uint32_t d = 0; d < dense.rank; d++) {
        is_stored_so &= dense.sizes[d] == 1 || dense.strides[d] == part->shape.strides[d];
    }
    if (!is_stored_so) {
        part_read(heap, part, &dense);
        return room;
    }
    size_t size = (size_t)array_bytes(&dense);
    const void *bytes =
        source->weights->read(source->weights, source->storage, (uint64_t)part->offset, size, room);
    return (uintptr_t)bytes % (uintptr_t)dtype_width(dense.dtype) ? memmove(room, bytes, size)
                                                                  : bytes;
}

struct array part_load(struct heap *heap, struct part part) {
    const struct array wanted = part.shape;
    for (uint32_t d = 0; d < wanted.rank; d++) {
        part.shape.sizes[d] = wanted.strides[d] ? wanted.sizes[d] : wanted.sizes[d] > 0;
    }
    struct array loaded = part.shape;
    array_lay_out(&loaded, heap_push(heap, (uint64_t)array_bytes(&loaded)));
    part_read(heap, &part, &loaded);
    array_broadcast(&loaded, wanted.sizes, wanted.rank);
    return loaded;
}
