/* The memory of one compilation: allocated by bumping a pointer, capped, and freed whole.
 *
 * Each arena comes with a second one, its scratch, which can be emptied on its own. The two share
 * one limit and one supply of blocks, so that what one stage drops, the next can keep. */
#ifndef DEALIAS_PROTO_BASE_ARENA_H
#define DEALIAS_PROTO_BASE_ARENA_H

#include <stddef.h>

enum {
    ARENA_ALIGNMENT = 8
};

/* The fields are here only so that `arena_alloc` can be inlined. */
struct arena {
    char *cursor;
    size_t allowance; /* what may be taken at `cursor` with no check; it counts as used */
    size_t room;      /* in the current block, past the allowance */
    size_t used;
    struct arena_block *blocks;
    struct arena_pair *pair;
};

/* `limit` caps the bytes in use at any time. Returns NULL when out of memory. */
struct arena *arena_create(size_t limit);
void arena_destroy(struct arena *arena);

/* Frees all allocations, but holds on to at most `keep` bytes of blocks: fresh pages cost more
 * than compiling does. Returns how many it holds. */
size_t arena_reset(struct arena *arena, size_t keep);

struct arena *arena_scratch(struct arena *arena);
void arena_drop_scratch(struct arena *arena);

void *arena_alloc_checked(struct arena *arena, size_t size);

/* Uninitialized memory, or NULL past the limit. */
static inline void *arena_alloc(struct arena *arena, size_t size) {
    if (size >= arena->allowance) {
        return arena_alloc_checked(arena, size);
    }
    size_t padded = (size + ARENA_ALIGNMENT - 1) / ARENA_ALIGNMENT * ARENA_ALIGNMENT;
    arena->cursor += padded;
    arena->allowance -= padded;
    return arena->cursor - padded;
}

size_t arena_limit(const struct arena *arena);

/* How many more bytes the limit allows. */
size_t arena_room(struct arena *arena);

/* Counts memory that lies elsewhere against the limit, until it is refunded. There must be room. */
void arena_charge(struct arena *arena, size_t size);
void arena_refund(struct arena *arena, size_t size);

/* The most bytes that were in use at once since the last reset, the scratch included. */
size_t arena_peak(const struct arena *arena);

/* For tests: lets `count` more allocations succeed and fails the rest, until the next reset. */
void arena_fail_after(struct arena *arena, size_t count);

#endif
