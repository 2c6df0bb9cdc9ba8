/* A body or a reply, which lies in memory while it is small and then in a file without a name. No
 * exit of the process, however sudden, leaves such a file behind. */
#ifndef DEALIAS_SERVER_SPOOL_H
#define DEALIAS_SERVER_SPOOL_H

#include <stdatomic.h>

#include "proto/base/span.h"
#include "server/problem.h"

enum {
    SPOOL_MEMORY_BYTES = 8 << 20
};

/* All spools share one, from any thread. */
struct scratch_disk {
    const char *folder; /* NULL if there is none: the files then lie in memory */
    uint64_t limit;
    _Atomic uint64_t used;
};

/* A new file without a name, or -1. */
int scratch_disk_open(const struct scratch_disk *disk);

/* A request's share of it. A request that is alone always fits: trying again would not help it. */
struct scratch_share {
    struct scratch_disk *disk;
    uint64_t used;
};

/* Starts as all zeros but for `share`. */
struct spool {
    struct scratch_share *share;
    uint64_t size;
    char *memory;
    size_t capacity;
    bool on_disk;
    int file;
};

bool spool_reserve(struct spool *spool, size_t capacity);

/* With `may_spill`, moves to the disk once it has outgrown SPOOL_MEMORY_BYTES. */
bool spool_append(struct spool *spool, struct span bytes, bool may_spill, struct problem *problem);

bool spool_read(const struct spool *spool, uint64_t offset, char *room, size_t size);

/* Empties it, and keeps its memory. */
void spool_clear(struct spool *spool);

#endif
