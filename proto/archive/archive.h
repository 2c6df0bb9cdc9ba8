/* .pt2 archives: ZIP files with one root folder, programs under models/ and weights under data/.
 *
 * Only JSON entries are ever interpreted. All others, pickles included, are copied as bytes. */
#ifndef DEALIAS_PROTO_ARCHIVE_ARCHIVE_H
#define DEALIAS_PROTO_ARCHIVE_ARCHIVE_H

#include "proto/base/rope.h"
#include "proto/base/sink.h"

#define ARCHIVE_DIAGNOSTICS "extra/dealias.json"
#define ARCHIVE_OP_SCHEMAS "extra/op_schemas.json"

typedef VECTOR(struct span) span_vector;

struct archive_program {
    struct span name; /* "model" for models/model.json; a NUL follows it */
    uint64_t entry;
    struct span text;
    span_vector shared_state; /* tensors that the archive stores in one piece with another */
    struct rope compiled;     /* the caller sets it, finished, before `archive_write` */
};

/* Starts as all zeros. It holds more than arena memory, so it must outlive the `context_run` in
 * which it is used, and be closed after it, on an error too. */
struct archive {
    struct context *context;
    struct zip *zip;
    struct zip_file *open_entry;
    char *buffer;     /* through which entries are copied */
    struct span root; /* with its slash */
    uint64_t entry_count;
    uint64_t unpacked_size;
    VECTOR(struct archive_program) programs; /* at least one, in the order of their entries */
    span_vector op_schemas;
};

/* Whether a file that starts with these bytes is a ZIP file. Four are enough. */
bool archive_recognize(struct span start);

/* `bytes` must outlive the archive. All entries together may unpack to `limit` bytes. */
void archive_open_bytes(struct context *context, struct archive *archive, struct span bytes,
                        size_t limit);

/* Reads weights only while they are copied. The descriptor is seekable, and stays the caller's. */
void archive_open_file(struct context *context, struct archive *archive, int descriptor);

/* Writes the archive with its programs replaced and the diagnostics added. */
void archive_write(struct archive *archive, struct span diagnostics, struct sink sink);

void archive_close(struct archive *archive);

/* Appends the operator schemas of `text`, a JSON array of strings from the file `origin`. */
void archive_read_op_schemas(struct context *context, struct span text, const char *origin,
                             span_vector *schemas);

#endif
