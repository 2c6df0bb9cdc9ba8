/* Reading files whole, and replacing them in one step. "-" is standard input or output.
 * Errors leave through the context. */
#ifndef DEALIAS_SERVER_FILES_H
#define DEALIAS_SERVER_FILES_H

#include <stdio.h>

#include "proto/base/context.h"

/* Fails with "Cannot `action` `path`" and the reason in `errno`. */
_Noreturn void file_fail(struct context *context, const char *action, const char *path);

/* Whether both paths lead to one existing file. */
bool file_is_same(const char *first, const char *second);

/* A file that can be read more than once, and from anywhere: what comes from a pipe is first
 * copied into a temporary file without a name. The caller closes it, on an error too. */
void file_open(struct context *context, const char *path, int *descriptor);

/* Up to `limit` bytes from the start, in the arena, with a NUL after them. */
struct span file_read_start(struct context *context, int descriptor, const char *path,
                            size_t limit);

struct span file_read(struct context *context, const char *path);

/* Starts as all zeros. It is written beside its target, which is untouched until `output_commit`;
 * a device or a pipe is written directly. `output_close` must follow, on an error too. */
struct output {
    struct context *context;
    const char *path;
    FILE *stream;
    const char *target;    /* `path` with links followed */
    const char *temporary; /* NULL if written directly, or committed */
};

void output_open(struct context *context, struct output *output, const char *path);
void output_write(struct output *output, struct span bytes);

/* With `durable`, a crash of the machine also leaves either the old file or the new. */
void output_commit(struct output *output, bool durable);
void output_close(struct output *output);

#endif
