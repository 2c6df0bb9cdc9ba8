/* Text that is put together from pieces, so that long spans of the input need not be copied.
 * The pieces point into the arena and into the input; both must outlive the rope. */
#ifndef DEALIAS_PROTO_BASE_ROPE_H
#define DEALIAS_PROTO_BASE_ROPE_H

#include "proto/base/vector.h"

/* All zeros is an empty rope. Readers use `pieces` and `size`, after `rope_finish`. */
struct rope {
    VECTOR(struct span) pieces;
    size_t size;
    char *open; /* the piece being written runs from here to `cursor` */
    char *cursor;
    size_t room;
};

/* Makes `room` at least `size`. */
void rope_reserve(struct context *context, struct rope *rope, size_t size);

/* Appends `size` bytes, for the caller to fill in. */
ALWAYS_INLINE char *rope_extend(struct context *context, struct rope *rope, size_t size) {
    if (size >= rope->room) {
        rope_reserve(context, rope, size + 1);
    }
    rope->cursor += size;
    rope->room -= size;
    return rope->cursor - size;
}

/* Appends a copy of `text`. */
ALWAYS_INLINE void rope_append(struct context *context, struct rope *rope, struct span text) {
    bytes_copy(rope_extend(context, rope, text.size), text.data, text.size);
}

/* Appends `text`, by reference if it is long. */
void rope_splice(struct context *context, struct rope *rope, struct span text);

void rope_append_integer(struct context *context, struct rope *rope, int64_t number);
void rope_append_unsigned(struct context *context, struct rope *rope, uint64_t number);

/* What was appended since `rope` was as `before` is; empty unless that lies in one piece. */
static inline struct span rope_since(const struct rope *rope, const struct rope *before) {
    bool whole = before->open && rope->open == before->open && rope->size == before->size;
    return whole ? (struct span){before->cursor, (size_t)(rope->cursor - before->cursor)}
                 : SPAN("");
}

/* Closes the last piece. More may be appended afterwards. */
void rope_finish(struct context *context, struct rope *rope);

/* Finishes the rope, and copies it into one span with a NUL after it. */
struct span rope_flatten(struct context *context, struct rope *rope);

#endif
