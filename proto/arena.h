/* The memory of one request: allocated by bumping a pointer, capped, and freed whole. */
#ifndef DEALIAS_PROTO_ARENA_H
#define DEALIAS_PROTO_ARENA_H

#include <stddef.h>

struct arena;

/* `limit` caps the bytes handed out between resets. Returns NULL when out of memory. */
struct arena *arena_create(size_t limit);
void arena_destroy(struct arena *arena);

/* Frees all allocations, but holds on to at most `keep` bytes of blocks: fresh pages cost more
 * than compiling does. */
void arena_reset(struct arena *arena, size_t keep);

/* Uninitialized memory, aligned to 8 bytes, or NULL past the limit. */
void *arena_alloc(struct arena *arena, size_t size);

size_t arena_used(const struct arena *arena);

/* For tests: lets `count` more allocations succeed and fails the rest, until the next reset. */
void arena_fail_after(struct arena *arena, size_t count);

#endif
