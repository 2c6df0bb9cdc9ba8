/* Where an element came from, as a name for each of its bytes.
 *
 * Equal names mean equal bytes, whatever the inputs. Naming bytes and not elements makes a bitcast
 * nothing at all. Negations and casts rename bytes in such a way that what is true of numbers is
 * true of names: two negations cancel, and so does an exact cast with the cast back. */
#ifndef DEALIAS_PASSES_VERIFY_EQUIVALENCE_ORIGIN_H
#define DEALIAS_PASSES_VERIFY_EQUIVALENCE_ORIGIN_H

#include "proto/ir/graph.h"

typedef uint64_t byte_name;

enum {
    MAX_ELEMENT_WIDTH = 16
};

/* Bytes that did not come from other bytes: an input, the result of a computation, a constant. */
struct source {
    byte_name first;
    uint64_t step;           /* from one byte's name to the next */
    const struct node *node; /* for messages; NULL for an input */
    bool is_undefined;       /* so that anything may stand in its place */
};

extern const struct source source_of_zeros;
extern const struct source source_of_undefined;

/* Sources with the same identity hold the same bytes. */
struct source source_create(uint64_t identity, enum dtype dtype, const struct node *node);

static inline byte_name source_byte(const struct source *source, int64_t address) {
    return source->first + source->step * (uint64_t)address;
}

/* How stored bytes stand for a number. */
struct coding {
    enum dtype dtype;
    bool conjugated;
    bool negated;
};

static inline bool coding_equal(struct coding a, struct coding b) {
    return a.dtype == b.dtype && a.conjugated == b.conjugated && a.negated == b.negated;
}

/* Renames the bytes of one element, in room for MAX_ELEMENT_WIDTH, as `copy_` changes them. */
void origin_recode(byte_name *bytes, struct coding from, struct coding to);

/* The name of an element: a weighted sum of those of its bytes. It is linear so that the names of
 * many elements of one source can be summed without visiting them (probes.c). */
#define BYTE_WEIGHT UINT64_C(0x9E6C63D0676A9A99)

static inline uint64_t origin_hash(const byte_name *bytes, int64_t width) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < width; i++) {
        hash = (hash + bytes[i]) * BYTE_WEIGHT;
    }
    return hash;
}

/* The name of the element at this address. */
static inline uint64_t source_element(const struct source *source, int64_t address, int64_t width) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < width; i++) {
        hash = (hash + source_byte(source, address + i)) * BYTE_WEIGHT;
    }
    return hash;
}

#endif
