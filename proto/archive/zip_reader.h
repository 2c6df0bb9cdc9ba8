/* The entries of a ZIP file that lies in memory or on disk, read with libzip. */
#ifndef DEALIAS_PROTO_ARCHIVE_ZIP_READER_H
#define DEALIAS_PROTO_ARCHIVE_ZIP_READER_H

#include <sys/stat.h>

#include "proto/base/context.h"
#include "proto/base/sink.h"

/* `bytes` is NULL for a file. Neither is owned. */
struct zip_input {
    const char *bytes;
    int descriptor;
    uint64_t start; /* within that file, of a ZIP file that lies in another */
    uint64_t size;
    bool is_watched;    /* a file that another process may write */
    struct stat status; /* of such a file, from before it was first read */
};

/* Fails if a watched file has been written. Otherwise returns whether it may have been, with its
 * time put back as `cp -p` does: that looks like a rename or a chmod, and only checksums tell. */
bool zip_input_check_unchanged(struct context *context, const struct zip_input *input);

/* Starts as all zeros. It holds more than arena memory, so it must outlive the `context_run` in
 * which it is used, and be closed after it, on an error too. */
struct zip_reader {
    struct context *context;
    struct zip_input input;
    uint64_t entry_count;
    struct zip *zip;
    struct zip_file *open_entry;
    char *buffer;        /* through which entries are copied */
    uint64_t position;   /* of libzip in the input */
    uint64_t read_up_to; /* where its last read ended */
    uint64_t bytes_read;
    struct zip_error *failure; /* what it is told of a failed read */
};

struct zip_entry {
    uint64_t index;
    struct span name; /* a NUL follows it */
    uint64_t size;
    uint32_t checksum;
    bool compressed;
};

/* Whether a file that starts with these bytes is a ZIP file. Four are enough. */
bool zip_reader_recognizes(struct span start);

void zip_reader_open(struct context *context, struct zip_reader *reader, struct zip_input input);
void zip_reader_close(struct zip_reader *reader);

struct zip_entry zip_reader_entry(const struct zip_reader *reader, uint64_t index);
bool zip_reader_find(const struct zip_reader *reader, const char *name, struct zip_entry *entry);

/* Hands the entry's bytes to `sink` in parts, and then checks their number and checksum. Returns
 * where they start in the input, if the entry is neither compressed nor empty. */
uint64_t zip_reader_copy(struct zip_reader *reader, struct zip_entry entry, struct sink sink);

/* The same, into the arena. */
struct span zip_reader_load(struct zip_reader *reader, struct zip_entry entry);

_Noreturn void zip_reader_fail(const struct zip_reader *reader, struct span name, const char *why);

/* Folder entries appear when someone zips an archive again, and PyTorch trips over them. */
static inline bool zip_entry_is_folder(struct zip_entry entry) {
    return entry.name.size > 0 && entry.name.data[entry.name.size - 1] == '/';
}

#endif
