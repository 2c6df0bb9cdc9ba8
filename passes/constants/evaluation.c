/* Brings the elements of a constant into memory. That memory is not the arena's, and is freed as
 * soon as the constant has been used, on an error too. */
#include "passes/constants/evaluation.h"

#include <stdlib.h>

#include "passes/constants/source.h"

enum {
    PIECE_BYTES = 256 << 10,
    FINGERPRINT_BYTES = 256,
};

/* A stack of blocks. */
struct heap {
    struct context *context;
    struct block {
        struct block *below;
        max_align_t bytes[];
    } * top;
};

static char *heap_push(struct heap *heap, uint64_t size) {
    struct block *block = malloc(sizeof *block + size);
    if (!block) {
        context_fail(heap->context, ERROR_MEMORY_LIMIT,
                     "There is no memory for a constant of %llu bytes.", (unsigned long long)size);
    }
    block->below = heap->top;
    heap->top = block;
    return (char *)block->bytes;
}

static void heap_pop_to(struct heap *heap, const struct block *mark) {
    while (heap->top != mark) {
        struct block *below = heap->top->below;
        free(heap->top);
        heap->top = below;
    }
}

void evaluation_register_kernels(struct context *context, struct registry *registry) {
    dispatch_register(context, registry, KEY_EVALUATE, evaluation_pointwise_kernels);
    dispatch_register(context, registry, KEY_EVALUATE, evaluation_structure_kernels);
}

_Noreturn void evaluation_fail(const struct evaluation *evaluation) {
    node_fail(evaluation->program, evaluation->node, ERROR_INVALID_PROGRAM,
              "The constant operands of %.*s do not fit each other, or its result.",
              SPAN_ARGS(evaluation->node->op->name));
}

void evaluation_broadcast(const struct evaluation *evaluation, struct array *array,
                          const struct array *like) {
    evaluation_require(evaluation, array->rank <= like->rank);
    for (uint32_t d = 0; d < array->rank; d++) {
        evaluation_require(evaluation,
                           array->sizes[d] == 1 ||
                               array->sizes[d] == like->sizes[like->rank - array->rank + d]);
    }
    array_broadcast(array, like->sizes, like->rank);
}

/* ---- Loading ---- */

static struct array dense_array(struct heap *heap, const struct tensor_type *type) {
    struct array array = {type->dtype, .rank = type->rank};
    int64_t stride = dtype_width(type->dtype);
    for (uint32_t d = type->rank; d-- > 0; stride *= type->sizes[d]) {
        array.sizes[d] = type->sizes[d];
        array.strides[d] = stride;
    }
    array.data = heap_push(heap, (uint64_t)stride);
    return array;
}

static struct array load(struct heap *heap, const struct constant *constant);

static const char *compute(struct heap *heap, const struct program *program,
                           const struct constant_source *source) {
    const struct tensor_type *type = source->copied
                                         ? source->copied->layout
                                         : program_type(program, node_only_result(source->node));
    struct evaluation evaluation = {program, source->node, dense_array(heap, type), heap};
    const struct block *mark = heap->top;
    if (source->copied) {
        struct array original = load(heap, source->copied);
        array_copy(&evaluation.result, &original);
    } else {
        source->node->op->kernels[KEY_EVALUATE]->boxed(&evaluation, program, source->node);
    }
    heap_pop_to(heap, mark);
    return evaluation.result.data;
}

static struct array load(struct heap *heap, const struct constant *constant) {
    const struct constant_source *source = constant->source;
    const struct tensor_type *layout = constant->layout;
    if (!source->weights) {
        return array_of(layout,
                        source->bytes ? source->bytes : compute(heap, constant->program, source));
    }
    struct tensor_type at_start = *layout;
    int64_t width = dtype_width(layout->dtype);
    size_t size = layout_is_empty(layout)
                      ? 0
                      : (size_t)(layout_extent(layout) - layout->offset) * (size_t)width;
    char *room = heap_push(heap, size);
    at_start.offset = 0;
    return array_of(&at_start,
                    size ? source->weights->read(source->weights, source->storage,
                                                 (uint64_t)(layout->offset * width), size, room)
                         : room);
}

struct array evaluation_operand(struct evaluation *evaluation, value_id value) {
    return load(evaluation->heap, program_value(evaluation->program, value)->constant);
}

/* ---- Using ---- */

struct use {
    struct heap heap;
    const struct constant *constant;
    struct sink sink;
    void (*visit)(void *data, const char *elements);
    void *data;
};

static void run_use(void (*body)(void *data), struct use use) {
    use.heap.context = use.constant->program->context;
    bool done = context_run(use.heap.context, body, &use);
    heap_pop_to(&use.heap, NULL);
    if (!done) {
        context_unwind(use.heap.context);
    }
}

static bool is_in_order(const struct constant *constant) {
    return layout_proves_format(constant->program->syms, constant->layout, MEMORY_CONTIGUOUS);
}

static void visit_whole(void *data) {
    struct use *use = data;
    const struct constant_source copy = {.copied = use->constant};
    use->visit(use->data, is_in_order(use->constant)
                              ? load(&use->heap, use->constant).data
                              : compute(&use->heap, use->constant->program, &copy));
}

void constant_visit(const struct constant *constant,
                    void (*visit)(void *data, const char *elements), void *data) {
    run_use(visit_whole, (struct use){.constant = constant, .visit = visit, .data = data});
}

static void copy_elements(void *data, const char *elements) {
    const struct span *copy = data;
    memcpy((char *)copy->data, elements, copy->size);
}

const void *constant_elements(const struct constant *constant) {
    size_t size = constant_bytes(constant);
    struct span copy = {context_alloc_raw(constant->program->context, size + 1, 1), size};
    constant_visit(constant, copy_elements, &copy);
    return copy.data;
}

/* A weight that is in order never needs to be in memory whole. */
static void write_stored(void *data) {
    struct use *use = data;
    const struct constant_source *source = use->constant->source;
    uint64_t start =
        (uint64_t)(use->constant->layout->offset * dtype_width(use->constant->layout->dtype));
    uint64_t end = start + constant_bytes(use->constant);
    char *room = heap_push(&use->heap, PIECE_BYTES);
    for (uint64_t at = start; at < end; at += PIECE_BYTES) {
        size_t size = end - at < PIECE_BYTES ? end - at : PIECE_BYTES;
        use->sink.write(
            use->sink.data,
            (struct span){source->weights->read(source->weights, source->storage, at, size, room),
                          size});
    }
}

static void write_gathered(void *data) {
    struct use *use = data;
    struct array array = load(&use->heap, use->constant);
    int64_t width = dtype_width(array.dtype);
    char *piece = heap_push(&use->heap, PIECE_BYTES + ROW_LENGTH * (uint64_t)width);
    size_t size = 0;
    struct rows rows;
    for (rows_start(&rows, &array, 1); rows_next(&rows);) {
        if (size >= PIECE_BYTES) {
            use->sink.write(use->sink.data, (struct span){piece, size});
            size = 0;
        }
        elements_copy(piece + size, width, rows.starts[0], rows.steps[0], rows.length, width);
        size += rows.length * (size_t)width;
    }
    use->sink.write(use->sink.data, (struct span){piece, size});
}

void constant_write(const struct constant *constant, struct sink sink) {
    bool is_stored = constant->source->weights && is_in_order(constant);
    run_use(is_stored ? write_stored : write_gathered,
            (struct use){.constant = constant, .sink = sink});
}

uint64_t constant_fingerprint(const struct constant *constant) {
    const struct constant_source *source = constant->source;
    const struct tensor_type *layout = constant->layout;
    uint64_t hash = constant_bytes(constant);
    for (uint32_t d = 0; !is_in_order(constant) && d < layout->rank; d++) {
        hash = hash_mix(hash, layout->sizes[d] > 1 ? (uint64_t)layout->strides[d] : 0);
    }
    if (source->copied) {
        return hash_mix(hash + (uint64_t)layout->offset, constant_fingerprint(source->copied));
    }
    if (source->node) {
        hash = hash_mix(hash + (uint64_t)layout->offset, span_hash(source->node->op->name));
        FOR_EACH_OPERAND (operand, source->node) {
            hash = hash_mix(hash, constant_fingerprint(
                                      program_value(constant->program, operand->value)->constant));
        }
        return hash;
    }
    if (layout_is_empty(layout)) {
        return hash;
    }
    char room[FINGERPRINT_BYTES];
    uint64_t width = (uint64_t)dtype_width(layout->dtype);
    uint64_t start = (uint64_t)layout->offset * width;
    uint64_t size = (uint64_t)layout_extent(layout) * width - start;
    size = size < sizeof room ? size : sizeof room;
    const char *bytes =
        source->bytes ? source->bytes + start
                      : source->weights->read(source->weights, source->storage, start, size, room);
    return hash_mix(hash, span_hash((struct span){bytes, size}));
}
