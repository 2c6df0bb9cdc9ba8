/* The memory of one request: allocated by bumping a pointer, capped, and freed whole. */
#ifndef DEALIAS_PROTO_ARENA_H
#define DEALIAS_PROTO_ARENA_H

#include <stddef.h>

enum {
    ARENA_ALIGNMENT = 8
};

/* The fields are here only so that `arena_alloc` can be inlined. */
struct arena {
    char *cursor;
    size_t allowance; /* what may be taken at `cursor` with no check; it counts as used */
    size_t room;      /* in the current block, past the allowance */
    struct arena_block *in_use;
    struct arena_block *spare;
    size_t used;
    size_t limit;
    size_t allocations_left; /* SIZE_MAX for any number */
};

/* `limit` caps the bytes handed out between resets. Returns NULL when out of memory. */
struct arena *arena_create(size_t limit);
void arena_destroy(struct arena *arena);

/* Frees all allocations, but holds on to at most `keep` bytes of blocks: fresh pages cost more
 * than compiling does. */
void arena_reset(struct arena *arena, size_t keep);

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

size_t arena_used(const struct arena *arena);

/* For tests: lets `count` more allocations succeed and fails the rest, until the next reset. */
void arena_fail_after(struct arena *arena, size_t count);

#endif
