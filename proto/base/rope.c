#include "proto/base/rope.h"

enum {
    FIRST_CHUNK = 256,
    /* Small enough to fill the arena's blocks with little left over. */
    LARGEST_CHUNK = 16 * 1024,
    /* Under this size, copying a span is cheaper than sending one more piece. */
    SHORTEST_REFERENCE = 64,
};

static void add_piece(struct context *context, struct rope *rope, struct span piece) {
    struct span *pieces = rope->pieces.items;
    uint32_t count = rope->pieces.count;
    if (count && pieces[count - 1].data + pieces[count - 1].size == piece.data) {
        pieces[count - 1].size += piece.size;
    } else {
        VECTOR_PUSH(context, &rope->pieces, piece);
    }
    rope->size += piece.size;
}

void rope_finish(struct context *context, struct rope *rope) {
    if (rope->cursor != rope->open) {
        add_piece(context, rope, (struct span){rope->open, (size_t)(rope->cursor - rope->open)});
        rope->open = rope->cursor;
    }
}

void rope_reserve(struct context *context, struct rope *rope, size_t size) {
    if (size <= rope->room) {
        return;
    }
    rope_finish(context, rope);
    size_t chunk = rope->size < LARGEST_CHUNK ? rope->size + FIRST_CHUNK : LARGEST_CHUNK;
    rope->room = size > chunk ? size : chunk;
    rope->open = rope->cursor = context_alloc_raw(context, rope->room, 1);
}

void rope_splice(struct context *context, struct rope *rope, struct span text) {
    if (text.size < SHORTEST_REFERENCE) {
        rope_append(context, rope, text);
        return;
    }
    rope_finish(context, rope);
    add_piece(context, rope, text);
}

void rope_append_unsigned(struct context *context, struct rope *rope, uint64_t number) {
    size_t size = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10) {
        size++;
    }
    for (char *digits = rope_extend(context, rope, size); size > 0; number /= 10) {
        digits[--size] = (char)('0' + number % 10);
    }
}

void rope_append_integer(struct context *context, struct rope *rope, int64_t number) {
    if (number < 0) {
        rope_append(context, rope, SPAN("-"));
    }
    rope_append_unsigned(context, rope, number < 0 ? 0 - (uint64_t)number : (uint64_t)number);
}

struct span rope_flatten(struct context *context, struct rope *rope) {
    rope_finish(context, rope);
    char *text = context_alloc_raw(context, rope->size + 1, 1);
    char *end = text;
    for (uint32_t i = 0; i < rope->pieces.count; i++) {
        memcpy(end, rope->pieces.items[i].data, rope->pieces.items[i].size);
        end += rope->pieces.items[i].size;
    }
    *end = '\0';
    return (struct span){text, rope->size};
}
