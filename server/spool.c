#include "server/spool.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/base/descriptor.h"

enum {
    SLOW_TO_FREE_BYTES = 64 << 20
};

int scratch_disk_open(const struct scratch_disk *disk) {
    return disk->folder ? descriptor_open_scratch(disk->folder)
                        : memfd_create("dealias", MFD_CLOEXEC);
}

bool spool_reserve(struct spool *spool, size_t capacity) {
    if (capacity > spool->capacity) {
        char *memory = realloc(spool->memory, capacity);
        if (!memory) {
            return false;
        }
        spool->memory = memory;
        spool->capacity = capacity;
    }
    return true;
}

static bool fail_to_write(struct problem *problem) {
    return problem_set(problem, PROBLEM_SCRATCH_FAILED,
                       "The server cannot write a scratch file: %s. Give its --scratch-dir more "
                       "room, or use `dealias compile`.",
                       strerror(errno));
}

static bool append_to_file(struct spool *spool, struct span bytes, struct problem *problem) {
    struct scratch_share *share = spool->share;
    share->used += bytes.size;
    spool->size += bytes.size;
    uint64_t used = atomic_fetch_add(&share->disk->used, bytes.size) + bytes.size;
    if (used > share->disk->limit && used > share->used) {
        return problem_set(problem, PROBLEM_SCRATCH_BUSY,
                           "Other requests hold the server's scratch disk. Try again, or raise "
                           "--max-scratch.");
    }
    return descriptor_write(spool->file, bytes) || fail_to_write(problem);
}

static bool spill(struct spool *spool, struct problem *problem) {
    spool->file = scratch_disk_open(spool->share->disk);
    if (spool->file < 0) {
        return fail_to_write(problem);
    }
    struct span held = {spool->memory, spool->size};
    spool->on_disk = true;
    spool->size = 0;
    return append_to_file(spool, held, problem);
}

bool spool_append(struct spool *spool, struct span bytes, bool may_spill, struct problem *problem) {
    uint64_t size = spool->size + bytes.size;
    if (may_spill && !spool->on_disk && size > SPOOL_MEMORY_BYTES && !spill(spool, problem)) {
        return false;
    }
    if (spool->on_disk) {
        return append_to_file(spool, bytes, problem);
    }
    if (size > spool->capacity && !spool_reserve(spool, size + size / 2)) {
        return problem_set(problem, PROBLEM_MEMORY_BUSY, "The server is out of memory. Try again.");
    }
    if (bytes.size) {
        memcpy(spool->memory + spool->size, bytes.data, bytes.size);
    }
    spool->size = size;
    return true;
}

bool spool_read(const struct spool *spool, uint64_t offset, char *room, size_t size) {
    if (spool->on_disk) {
        return descriptor_read_at(spool->file, offset, room, size);
    }
    memcpy(room, spool->memory + offset, size);
    return true;
}

static void *close_file(void *file) {
    close((int)(intptr_t)file);
    return NULL;
}

void spool_clear(struct spool *spool) {
    if (spool->on_disk) {
        /* Freeing gigabytes takes seconds, for which the event loop must not stand still. */
        pthread_t thread;
        void *file = (void *)(intptr_t)spool->file; // NOLINT(performance-no-int-to-ptr)
        if (spool->size >= SLOW_TO_FREE_BYTES && !pthread_create(&thread, NULL, close_file, file)) {
            pthread_detach(thread);
        } else {
            close_file(file);
        }
        spool->share->used -= spool->size;
        spool->share->disk->used -= spool->size;
    }
    spool->on_disk = false;
    spool->size = 0;
}
