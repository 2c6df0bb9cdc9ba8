/* .pt2 archives: ZIP files with one root folder, programs under models/ and weights under data/.
 *
 * Nothing in an archive is ever executed. Pickled weights are read as data (saved_tensors.h). */
#ifndef DEALIAS_PROTO_ARCHIVE_ARCHIVE_H
#define DEALIAS_PROTO_ARCHIVE_ARCHIVE_H

#include "proto/archive/catalog.h"
#include "proto/archive/zip_reader.h"
#include "proto/base/rope.h"

#define ARCHIVE_DIAGNOSTICS "extra/dealias.json"
#define ARCHIVE_OP_SCHEMAS "extra/op_schemas.json"
#define ARCHIVE_CALIBRATION "extra/calibration.json"
#define ARCHIVE_CONSTANT_METHODS "extra/constant_methods.json"

/* A program with its weights. */
struct named_program {
    struct span name; /* "model" for models/model.json; a NUL follows it */
    struct span text;
    struct catalog catalog;
    bool hides_tied_weights; /* they are one pickle, as in PyTorch 2.8, that cannot be read */
    uint64_t entry;          /* in an archive */
    struct rope compiled;    /* the caller sets it, finished, before `archive_write` */
};

typedef VECTOR(struct named_program *) named_programs;

struct archive_settings {
    uint64_t max_unpacked_size; /* of all entries together */
    const char *scratch_folder; /* where compressed weights are unpacked; NULL for the arena */
    struct sink checked;        /* sees the bytes of each weight once, when it is first read */
};

/* Starts as all zeros. It holds more than arena memory, so it must outlive the `context_run` in
 * which it is used, and be closed after it, on an error too. */
struct archive {
    struct context *context;
    struct archive_settings settings;
    struct zip_reader zip;
    struct span root; /* with its slash */
    uint64_t unpacked_size;
    named_programs programs;           /* at least one, in the order of their entries */
    struct storage_place *places;      /* by entry, once a weight has been read */
    struct zip_input unpacked_weights; /* a scratch file, opened when it is needed */
};

void archive_open(struct context *context, struct archive *archive, struct zip_input input,
                  struct archive_settings settings);
void archive_close(struct archive *archive);

/* The text of the entry at `path` below the root; its data is NULL if there is none. */
struct span archive_read_text(struct archive *archive, const char *path);

/* archive_weights.c: fills in the program's catalog from the configs under data/. */
void archive_list_weights(struct archive *archive, struct named_program *program);

/* archive_weights.c: weights are read in place after their checksum, so whoever has used them
 * calls this. It fails if the file was written in the meantime. */
void archive_check_unchanged(struct archive *archive);

/* archive_write.c: writes the archive with its programs replaced and the diagnostics added. */
void archive_write(struct archive *archive, struct span diagnostics, struct sink sink);

#endif
