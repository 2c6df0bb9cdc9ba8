/* What the files of the archive module share. */
#ifndef DEALIAS_PROTO_ARCHIVE_ARCHIVE_INTERNAL_H
#define DEALIAS_PROTO_ARCHIVE_ARCHIVE_INTERNAL_H

#include "proto/archive/archive.h"

struct archive_entry {
    uint64_t index;
    struct span name; /* with the root folder */
    uint64_t size;
    uint32_t checksum;
};

struct archive_entry archive_entry(const struct archive *archive, uint64_t index);

/* Folder entries appear when someone zips an archive again, and PyTorch trips over them. */
bool archive_entry_is_folder(struct archive_entry entry);

/* Hands the entry's bytes to `sink` in parts, and then checks their number and checksum. */
void archive_entry_copy(struct archive *archive, struct archive_entry entry, struct sink sink);

/* Appends the names that a weights or constants config stores under the same path as another. */
void archive_read_shared_state(struct context *context, struct span config, const char *origin,
                               span_vector *names);

#endif
