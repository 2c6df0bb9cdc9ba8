/* Seeded random programs of views, writes, reads and bitcasts, in the language of the pass tests.
 *
 * Every program is one that PyTorch could have exported, so the passes have little reason to refuse
 * it. A quarter of them have symbolic sizes. */
#ifndef DEALIAS_TESTS_PROPERTY_GENERATOR_H
#define DEALIAS_TESTS_PROPERTY_GENERATOR_H

#include "proto/base/context.h"

enum {
    GENERATED_SYMBOLS = 2
};

/* Each symbol with its example size, and another at which the program aliases in the same way. */
extern const struct generated_symbol {
    const char *name;
    const char *srepr;
    int64_t sizes[2];
} generated_symbols[GENERATED_SYMBOLS];

typedef VECTOR(struct span) span_list;

/* In pieces, so that a failing program can be made smaller. */
struct generated {
    struct span head; /* up to the colon after the inputs */
    span_list lines;
    span_list outputs;
    bool is_symbolic;
};

struct generated generate_program(struct context *context, uint64_t seed);
struct span generated_text(struct context *context, const struct generated *program);

/* The next number below `limit` from a seeded sequence. */
int64_t random_below(uint64_t *state, int64_t limit);

#endif
