/* Seeded random programs of views, writes, reads and bitcasts, in the language of the pass tests.
 *
 * Every program is one that PyTorch could have exported, so the passes have little reason to refuse
 * it. A quarter of them have symbolic sizes, and half of those allow every size from 1 up. */
#ifndef DEALIAS_TESTS_PROPERTY_GENERATOR_H
#define DEALIAS_TESTS_PROPERTY_GENERATOR_H

#include "proto/base/context.h"

enum {
    GENERATED_SYMBOLS = 2,
    /* A program runs at the first few of these sets of sizes, or at all if its ranges start at 1.
     */
    LARGE_SIZE_SETS = 2,
    SIZE_SETS = 8,
};

/* Each symbol with its example size, and others at which the program aliases in the same way. */
extern const struct generated_symbol {
    const char *name;
    const char *srepr;
    int64_t sizes[SIZE_SETS];
} generated_symbols[GENERATED_SYMBOLS];

typedef VECTOR(struct span) span_list;

/* In pieces, so that a failing program can be made smaller. */
struct generated {
    struct span head; /* up to the colon after the inputs */
    span_list lines;
    span_list outputs;
    bool is_symbolic;
    int size_sets; /* at which it runs */
};

struct generated generate_program(struct context *context, uint64_t seed);
struct span generated_text(struct context *context, const struct generated *program);

/* The next number below `limit` from a seeded sequence. */
int64_t random_below(uint64_t *state, int64_t limit);

#endif
