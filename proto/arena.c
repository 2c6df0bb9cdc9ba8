#include "proto/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_SIZE = 256 * 1024,
    JUNK = 0xA5,
    MOST_JUNK = 64 * 1024,
};

/* Under AddressSanitizer each allocation is fenced, as if it came from malloc, and starts with junk
 * so that no test passes by reading zeros that nothing wrote. */
#ifndef __has_feature
#define __has_feature(feature) 0 // NOLINT: the name is Clang's
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define RED_ZONE 16
#else
#define RED_ZONE 0
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

struct arena_block {
    struct arena_block *next;
    size_t size;
    char bytes[];
};

struct arena *arena_create(size_t limit) {
    struct arena *arena = calloc(1, sizeof *arena);
    if (arena) {
        arena->limit = limit < SIZE_MAX / 2 ? limit : SIZE_MAX / 2;
        arena->allocations_left = SIZE_MAX;
    }
    return arena;
}

void arena_destroy(struct arena *arena) {
    if (arena) {
        arena_reset(arena, 0);
        free(arena);
    }
}

void arena_reset(struct arena *arena, size_t keep) {
    struct arena_block *lists[] = {arena->in_use, arena->spare};
    *arena = (struct arena){.limit = arena->limit, .allocations_left = SIZE_MAX};
    for (size_t i = 0; i < 2; i++) {
        for (struct arena_block *block = lists[i], *next; block; block = next) {
            next = block->next;
            if (block->size > keep) {
                free(block);
                continue;
            }
            keep -= block->size;
            ASAN_POISON_MEMORY_REGION(block->bytes, block->size);
            block->next = arena->spare;
            arena->spare = block;
        }
    }
}

/* A spare block that fits without wasting half of itself, or else a new one. */
static struct arena_block *take_block(struct arena *arena, size_t size) {
    struct arena_block **link = &arena->spare;
    while (*link && ((*link)->size < size || (*link)->size / 2 > size)) {
        link = &(*link)->next;
    }
    struct arena_block *block = *link;
    if (block) {
        *link = block->next;
    } else {
        block = malloc(sizeof *block + size);
        if (!block) {
            return NULL;
        }
        block->size = size;
        ASAN_POISON_MEMORY_REGION(block->bytes, size);
    }
    block->next = arena->in_use;
    arena->in_use = block;
    return block;
}

static void withdraw_allowance(struct arena *arena) {
    arena->used -= arena->allowance;
    arena->room += arena->allowance;
    arena->allowance = 0;
}

/* None while each allocation has to be fenced or counted. */
static void grant_allowance(struct arena *arena) {
    if (RED_ZONE == 0 && arena->allocations_left == SIZE_MAX) {
        size_t left = arena->limit - arena->used;
        arena->allowance =
            (left < arena->room ? left : arena->room) / ARENA_ALIGNMENT * ARENA_ALIGNMENT;
        arena->used += arena->allowance;
        arena->room -= arena->allowance;
    }
}

void *arena_alloc_checked(struct arena *arena, size_t size) {
    withdraw_allowance(arena);
    if (arena->allocations_left == 0 || size > arena->limit) {
        return NULL;
    }
    size_t padded = (size + RED_ZONE + ARENA_ALIGNMENT - 1) / ARENA_ALIGNMENT * ARENA_ALIGNMENT;
    if (padded > arena->limit - arena->used) {
        return NULL;
    }
    char *memory = arena->cursor;
    if (padded < arena->room) {
        arena->cursor += padded;
        arena->room -= padded;
    } else {
        /* A large allocation gets a block to itself, so that the current one is not abandoned. */
        size_t block_size = padded > BLOCK_SIZE / 8 ? padded : BLOCK_SIZE;
        struct arena_block *block = take_block(arena, block_size);
        if (!block) {
            return NULL;
        }
        memory = block->bytes;
        if (block->size - padded > arena->room) {
            arena->cursor = memory + padded;
            arena->room = block->size - padded;
        }
    }
    arena->allocations_left -= arena->allocations_left != SIZE_MAX;
    arena->used += padded;
    grant_allowance(arena);
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    if (RED_ZONE) {
        memset(memory, JUNK, size < MOST_JUNK ? size : MOST_JUNK);
    }
    return memory;
}

size_t arena_used(const struct arena *arena) {
    return arena->used - arena->allowance;
}

void arena_fail_after(struct arena *arena, size_t count) {
    withdraw_allowance(arena);
    arena->allocations_left = count;
}
