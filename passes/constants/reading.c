/* The elements of a constant in the order of their indexes, a piece at a time. */
#include "passes/constants/part.h"
#include "passes/constants/source.h"

enum {
    LARGEST_PIECE_BYTES = 64 << 20
};

static bool is_contiguous(const struct constant *constant) {
    return layout_proves_format(constant->program->syms, constant->layout, MEMORY_CONTIGUOUS);
}

/* Whether neighbouring elements come from neighbouring bytes of the weights. */
static bool reads_in_order(const struct constant *constant) {
    const struct constant_source *source = constant->source;
    if (source->bytes) {
        return true;
    }
    if (!is_contiguous(constant) || (source->converted && !reads_in_order(source->converted))) {
        return false;
    }
    if (source->node) {
        FOR_EACH_OPERAND (operand, source->node) {
            if (!reads_in_order(program_value(constant->program, operand->value)->constant)) {
                return false;
            }
        }
    }
    return true;
}

/* The bytes that are in memory, at most, while one byte of the constant is computed. */
static double working_bytes(const struct constant *constant) {
    const struct constant_source *source = constant->source;
    double width = source->type ? (double)dtype_width(source->type->dtype) : 1;
    double total = 1;
    if (source->converted) {
        total += working_bytes(source->converted) *
                 (double)dtype_width(source->converted->layout->dtype) / width;
    } else if (source->node) {
        FOR_EACH_OPERAND (leaf, source->node) {
            const struct constant *operand =
                program_value(constant->program, leaf->value)->constant;
            total += working_bytes(operand) * (double)dtype_width(operand->layout->dtype) / width;
        }
    }
    return total;
}

/* A piece of a transposed weight takes a little from each row, so the fewer pieces the better. */
static uint64_t piece_bytes(const struct constant *constant) {
    uint64_t room = arena_room(constant->program->context->arena) / 16;
    room = room < LARGEST_PIECE_BYTES ? room : LARGEST_PIECE_BYTES;
    uint64_t size = (uint64_t)((double)room / working_bytes(constant));
    return size < PIECE_BYTES || reads_in_order(constant) ? PIECE_BYTES
                                                          : size / PIECE_BYTES * PIECE_BYTES;
}

/* Reads `count` elements from the one numbered `first` on. The part has one index in each dimension
 * before `dim`. */
static void read_range(struct heap *heap, const struct part *part, uint32_t dim, int64_t first,
                       int64_t count, char *room) {
    if (count == array_count(&part->shape)) {
        struct array to = part->shape;
        array_lay_out(&to, room);
        part_read(heap, part, &to);
        return;
    }
    int64_t row = array_count(&part->shape) / part->shape.sizes[dim];
    while (count) {
        int64_t skipped = first % row;
        int64_t rows = skipped || count < row ? 1 : count / row;
        int64_t taken = rows * row - skipped < count ? rows * row - skipped : count;
        struct part some = *part;
        part_narrow(&some, dim, first / row, rows);
        read_range(heap, &some, dim + 1, skipped, taken, room);
        room += taken * dtype_width(part->shape.dtype);
        first += taken;
        count -= taken;
    }
}

/* The bytes are in `room`, unless they already lie in memory in this order. */
static const char *read_bytes(struct heap *heap, const struct constant *constant, uint64_t start,
                              uint64_t size, char *room) {
    const struct constant_source *source = constant->source;
    struct part part = part_of(constant);
    int64_t width = dtype_width(part.shape.dtype);
    context_check_deadline(heap->context);
    if (size && source->weights && is_contiguous(constant)) {
        return source->weights->read(source->weights, source->storage,
                                     (uint64_t)part.offset + start, size, room);
    }
    read_range(heap, &part, 0, (int64_t)start / width, (int64_t)size / width, room);
    return room;
}

static uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* ---- In pieces ---- */

struct writing {
    const struct constant *constant;
    uint64_t size;
    struct sink sink;
};

static void write_pieces(struct heap *heap, void *data) {
    const struct writing *writing = data;
    uint64_t total = writing->size;
    uint64_t piece = smaller(piece_bytes(writing->constant), total);
    char *room = heap_push(heap, piece);
    for (uint64_t at = 0; at < total; at += piece) {
        uint64_t size = smaller(piece, total - at);
        const char *bytes = read_bytes(heap, writing->constant, at, size, room);
        for (uint64_t sent = 0; sent < size; sent += PIECE_BYTES) {
            writing->sink.write(writing->sink.data,
                                (struct span){bytes + sent, smaller(PIECE_BYTES, size - sent)});
        }
    }
}

void constant_write_first(const struct constant *constant, uint64_t size, struct sink sink) {
    struct writing writing = {constant, smaller(size, constant_bytes(constant)), sink};
    heap_run(constant->program->context, write_pieces, &writing);
}

void constant_write(const struct constant *constant, struct sink sink) {
    constant_write_first(constant, UINT64_MAX, sink);
}

static void check_zeros(void *data, struct span piece) {
    *(bool *)data &= !piece.data[0] && memcmp(piece.data, piece.data + 1, piece.size - 1) == 0;
}

bool constant_is_zeros(const struct constant *constant) {
    bool is_zeros = true;
    constant_write(constant, (struct sink){check_zeros, &is_zeros});
    return is_zeros;
}

/* ---- Whole ---- */

static void append_piece(void *data, struct span piece) {
    char **next = data;
    memcpy(*next, piece.data, piece.size);
    *next += piece.size;
}

void *constant_elements(const struct constant *constant) {
    char *elements = context_alloc_raw(constant->program->context, constant_bytes(constant) + 1, 1);
    char *next = elements;
    constant_write(constant, (struct sink){append_piece, (void *)&next});
    return elements;
}
