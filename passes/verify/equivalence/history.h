/* The contents of memory, as a source and the writes that followed it.
 *
 * Nothing is stored for each element, so the size of a tensor costs nothing. A write copies a
 * strided region from an earlier snapshot, and reading follows writes backwards to a source. */
#ifndef DEALIAS_PASSES_VERIFY_EQUIVALENCE_HISTORY_H
#define DEALIAS_PASSES_VERIFY_EQUIVALENCE_HISTORY_H

#include "passes/verify/equivalence/check.h"
#include "passes/verify/equivalence/origin.h"

/* Contents that never change: the first `writes` writes of a history. */
struct snapshot {
    struct history *history;
    uint32_t writes;
};

/* A dimension of a write. Addresses and strides count bytes. */
struct axis {
    int64_t size;
    int64_t stride;
    int64_t source_stride;
    int64_t inner_extent; /* the bytes that the later axes span; set by `snapshot_write` */
};

struct write {
    int64_t address;
    struct coding coding;
    struct snapshot source;
    int64_t source_address;
    struct coding source_coding;
    struct axis *axes; /* in any order; none is empty */
    uint32_t rank;
    int64_t width;  /* of an element; set by `snapshot_write`, as is the next */
    int64_t extent; /* from its first byte to the end of its last element */
};

struct snapshot snapshot_create(struct check *check, struct source source);

/* What `before` holds after the write, whose axes are copied. `size` is that of the storage. */
struct snapshot snapshot_write(struct check *check, struct snapshot before, struct write write,
                               int64_t size);

/* Names the `width` bytes of an element, and returns the source of the last. */
const struct source *snapshot_read(struct check *check, struct snapshot snapshot, int64_t address,
                                   int64_t width, byte_name *bytes);

/* The source that all of it comes from, byte for byte, if it was never written; else NULL. */
const struct source *snapshot_source(struct snapshot snapshot);

static inline bool snapshot_equal(struct snapshot a, struct snapshot b) {
    return a.history == b.history && a.writes == b.writes;
}

#endif
