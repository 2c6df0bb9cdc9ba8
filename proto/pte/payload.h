/* Bulk data whose size is known now, and whose bytes are produced only as the file is written. That
 * is why memory follows the largest tensor and not the model. */
#ifndef DEALIAS_PROTO_PTE_PAYLOAD_H
#define DEALIAS_PROTO_PTE_PAYLOAD_H

#include "proto/base/sink.h"
#include "proto/base/table.h"
#include "proto/base/vector.h"

enum {
    SEGMENT_ALIGNMENT = 128
};

/* The first member of whatever produces the bytes. */
struct payload {
    uint64_t size;
    void (*write)(const struct payload *payload, struct sink sink);
    bool is_external; /* as a constant or as named data, it lies in the .ptd file */
};

/* `bytes` must last until it is written. */
const struct payload *payload_of_bytes(struct context *context, struct span bytes);

/* Payloads one after another, each aligned: a segment, a delegate's blob, or the whole file. */
struct bundle {
    struct payload payload;
    struct context *context;
    VECTOR(const struct payload *) parts;
    VECTOR(uint64_t) offsets; /* parallel to `parts` */
    struct table by_address;
};

struct bundle *bundle_create(struct context *context);

/* Whether the bundle has this part, and at which index. */
bool bundle_find(const struct bundle *bundle, const struct payload *part, uint32_t *index);

/* Appends a part, which must have its final size, unless the bundle has it. Returns its index. */
uint32_t bundle_add(struct bundle *bundle, const struct payload *part, uint64_t alignment);

/* The same, but returns its offset. */
uint64_t bundle_place(struct bundle *bundle, const struct payload *part, uint64_t alignment);

void bundle_add_zeros(struct bundle *bundle, size_t count);

static inline uint64_t align_up(uint64_t size, uint64_t alignment) {
    return (size + alignment - 1) / alignment * alignment;
}

#endif
