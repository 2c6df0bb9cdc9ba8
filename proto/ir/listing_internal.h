/* What listing.c and listing_values.c share. */
#ifndef DEALIAS_PROTO_IR_LISTING_INTERNAL_H
#define DEALIAS_PROTO_IR_LISTING_INTERNAL_H

#include "proto/base/map.h"
#include "proto/base/text.h"
#include "proto/ir/listing.h"

struct lister {
    struct context *context;
    const struct program *program;
    struct rope *out;
    bool sources;
    struct map seen; /* its keys are every expression printed so far, and their parts */
};

static inline void put(struct lister *lister, struct span text) {
    rope_append(lister->context, lister->out, text);
}

#define PUT(lister, literal) put(lister, SPAN(literal))

static inline void put_integer(struct lister *lister, int64_t number) {
    rope_append_integer(lister->context, lister->out, number);
}

static inline void put_comma(struct lister *lister, uint32_t index) {
    put(lister, index ? SPAN(", ") : SPAN(""));
}

static inline void put_string(struct lister *lister, struct span text) {
    text_quote(lister->context, lister->out, text);
}

void listing_put_word(struct lister *lister, struct span word);
void listing_put_target(struct lister *lister, struct span target);

/* With `defines`, a value is followed by its type. */
void listing_put_argument(struct lister *lister, const struct argument *argument, bool defines);

#endif
