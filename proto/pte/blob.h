/* The blob of a delegate, which XNNPACK and Vulkan frame alike: a header, the graph as a
 * FlatBuffer, and those weights that are not named data of the file. */
#ifndef DEALIAS_PROTO_PTE_BLOB_H
#define DEALIAS_PROTO_PTE_BLOB_H

#include "proto/pte/flatbuffer.h"
#include "proto/pte/schedule.h"

struct blob {
    struct delegate *delegate;
    struct bundle *data; /* its context is that of the blob */
    struct flat flat;
    VECTOR(flat_ref) entries; /* the graph's table of weights */
};

/* Returns the index of the entry. With a key, the bytes lie outside the blob. */
uint32_t blob_add_weight(struct blob *blob, const struct payload *payload, const char *key);

/* Gives the delegate its blob. `graph` must last. */
void blob_finish(struct blob *blob, const char *magic, struct span graph);

#endif
