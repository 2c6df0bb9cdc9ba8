/* What all parts of the checker share during one comparison: its budget, and the ways in which the
 * verdict can fall short of `proved`. Everything lives in the compilation's arena.
 *
 * A hash has 64 bits, so the checker takes equal hashes for equal things. */
#ifndef DEALIAS_PASSES_VERIFY_EQUIVALENCE_CHECK_H
#define DEALIAS_PASSES_VERIFY_EQUIVALENCE_CHECK_H

#include "proto/base/map.h"
#include "proto/ir/graph.h"

#define DOUBT_OF_STRIDES "The input program records strides that its operator does not give."

struct check {
    struct context *context;
    int64_t work_left;

    /* Where we are, for messages. */
    const struct program *program;
    const struct node *node;

    const char *sampled; /* why agreement would not be a proof */
    const char *doubt;   /* why a difference would not be a fault */
    bool read_undefined;

    struct map write_cells; /* see history.c */
};

/* Ends the comparison with the verdict `unknown`. */
_Noreturn void check_give_up(struct check *check, const char *reason);

static inline void check_spend(struct check *check) {
    context_poll(check->context);
    if (--check->work_left < 0) {
        check_give_up(check, "The work budget ran out.");
    }
}

static inline void check_require(struct check *check, bool holds) {
    if (!holds) {
        check_give_up(check, "A call does not fit the sizes or strides that we gave its operands.");
    }
}

/* The largest size, stride or offset whose bytes can be counted with no overflow. */
#define LARGEST_NUMBER (INT64_C(1) << 56)

/* `a * b + c`. Gives up beyond LARGEST_NUMBER. */
static inline int64_t check_multiply_add(struct check *check, int64_t a, int64_t b, int64_t c) {
    int64_t result;
    if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result) ||
        (uint64_t)result + LARGEST_NUMBER > 2 * (uint64_t)LARGEST_NUMBER) {
        check_give_up(check, "A size, stride or offset is too large to follow.");
    }
    return result;
}

/* `hash_mix` twice: with one round, flipping the same bits in both operands changes nothing. */
static inline uint64_t hash_pair(uint64_t first, uint64_t second) {
    return hash_mix(hash_mix(first, 0x5851F42D4C957F2DU), second);
}

#endif
