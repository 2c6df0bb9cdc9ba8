#include "proto/base/arena.h"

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

struct arena_pair {
    struct arena lasting;
    struct arena scratch;
    struct arena_block *spare;
    size_t limit;
    size_t charged;
    size_t peak;             /* up to the latest refund or drop of the scratch */
    size_t allocations_left; /* SIZE_MAX for any number */
};

/* ---- Blocks ---- */

/* The first ordinary spare block that fits, else the smallest large one, else a new one. A large
 * allocation gets a new block to itself, so that the current one is not abandoned. */
static struct arena_block *take_block(struct arena_pair *pair, size_t size) {
    struct arena_block **best = NULL;
    for (struct arena_block **link = &pair->spare; *link; link = &(*link)->next) {
        if ((*link)->size >= size && (!best || (*link)->size < (*best)->size)) {
            best = link;
            if ((*best)->size <= BLOCK_SIZE) {
                break;
            }
        }
    }
    if (best) {
        struct arena_block *block = *best;
        *best = block->next;
        return block;
    }
    size = size > BLOCK_SIZE / 8 ? size : BLOCK_SIZE;
    struct arena_block *block = malloc(sizeof *block + size);
    if (block) {
        block->size = size;
        ASAN_POISON_MEMORY_REGION(block->bytes, size);
    }
    return block;
}

static void give_up_blocks(struct arena *arena) {
    struct arena_pair *pair = arena->pair;
    for (struct arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        ASAN_POISON_MEMORY_REGION(block->bytes, block->size);
        block->next = pair->spare;
        pair->spare = block;
    }
    *arena = (struct arena){.pair = pair};
}

/* ---- The life of an arena ---- */

struct arena *arena_create(size_t limit) {
    struct arena_pair *pair = calloc(1, sizeof *pair);
    if (!pair) {
        return NULL;
    }
    pair->lasting.pair = pair->scratch.pair = pair;
    pair->limit = limit < SIZE_MAX / 2 ? limit : SIZE_MAX / 2;
    pair->allocations_left = SIZE_MAX;
    return &pair->lasting;
}

void arena_destroy(struct arena *arena) {
    if (arena) {
        arena_reset(arena, 0);
        free(arena->pair);
    }
}

size_t arena_reset(struct arena *arena, size_t keep) {
    struct arena_pair *pair = arena->pair;
    give_up_blocks(&pair->scratch);
    give_up_blocks(&pair->lasting);
    pair->peak = 0;
    pair->allocations_left = SIZE_MAX;
    size_t kept = 0;
    for (struct arena_block **link = &pair->spare; *link;) {
        struct arena_block *block = *link;
        if (block->size > keep - kept) {
            *link = block->next;
            free(block);
        } else {
            kept += block->size;
            link = &block->next;
        }
    }
    return kept;
}

struct arena *arena_scratch(struct arena *arena) {
    return &arena->pair->scratch;
}

void arena_drop_scratch(struct arena *arena) {
    arena->pair->peak = arena_peak(arena);
    give_up_blocks(&arena->pair->scratch);
}

/* ---- Allocating ---- */

static size_t bytes_left(const struct arena_pair *pair) {
    return pair->limit - pair->lasting.used - pair->scratch.used - pair->charged;
}

static void withdraw_allowance(struct arena *arena) {
    arena->used -= arena->allowance;
    arena->room += arena->allowance;
    arena->allowance = 0;
}

static void withdraw_allowances(struct arena_pair *pair) {
    withdraw_allowance(&pair->lasting);
    withdraw_allowance(&pair->scratch);
}

/* None while each allocation has to be fenced or counted. */
static void grant_allowance(struct arena *arena) {
    if (RED_ZONE == 0 && arena->pair->allocations_left == SIZE_MAX) {
        size_t left = bytes_left(arena->pair);
        arena->allowance =
            (left < arena->room ? left : arena->room) / ARENA_ALIGNMENT * ARENA_ALIGNMENT;
        arena->used += arena->allowance;
        arena->room -= arena->allowance;
    }
}

static char *carve(struct arena *arena, size_t size) {
    if (size < arena->room) {
        arena->cursor += size;
        arena->room -= size;
        return arena->cursor - size;
    }
    struct arena_block *block = take_block(arena->pair, size);
    if (!block) {
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    if (block->size - size > arena->room) {
        arena->cursor = block->bytes + size;
        arena->room = block->size - size;
    }
    return block->bytes;
}

void *arena_alloc_checked(struct arena *arena, size_t size) {
    struct arena_pair *pair = arena->pair;
    if (pair->allocations_left == 0 || size > pair->limit) {
        return NULL;
    }
    size_t padded = (size + RED_ZONE + ARENA_ALIGNMENT - 1) / ARENA_ALIGNMENT * ARENA_ALIGNMENT;
    withdraw_allowance(arena);
    if (padded > bytes_left(pair)) {
        withdraw_allowances(pair);
    }
    char *memory = padded <= bytes_left(pair) ? carve(arena, padded) : NULL;
    if (!memory) {
        return NULL;
    }
    pair->allocations_left -= pair->allocations_left != SIZE_MAX;
    arena->used += padded;
    grant_allowance(arena);
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    if (RED_ZONE) {
        memset(memory, JUNK, size < MOST_JUNK ? size : MOST_JUNK);
    }
    return memory;
}

size_t arena_limit(const struct arena *arena) {
    return arena->pair->limit;
}

size_t arena_room(struct arena *arena) {
    withdraw_allowances(arena->pair);
    return bytes_left(arena->pair);
}

void arena_charge(struct arena *arena, size_t size) {
    withdraw_allowances(arena->pair);
    arena->pair->charged += size;
}

void arena_refund(struct arena *arena, size_t size) {
    arena->pair->peak = arena_peak(arena);
    arena->pair->charged -= size;
}

size_t arena_peak(const struct arena *arena) {
    const struct arena_pair *pair = arena->pair;
    size_t now = pair->limit - bytes_left(pair) - pair->lasting.allowance - pair->scratch.allowance;
    return now > pair->peak ? now : pair->peak;
}

void arena_fail_after(struct arena *arena, size_t count) {
    withdraw_allowances(arena->pair);
    arena->pair->allocations_left = count;
}
