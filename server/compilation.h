/* What the daemon and the command line both do with an input: find out what it is, decode it, and
 * compile each program in it. */
#ifndef DEALIAS_SERVER_COMPILATION_H
#define DEALIAS_SERVER_COMPILATION_H

#include "passes/driver/compile.h"
#include "proto/archive/archive.h"

enum {
    MAX_STAGES = MAX_PASSES + 8
};

/* Its functions run under `context_run`; `archive_close` must follow, on an error too. */
struct compilation {
    /* The caller sets these and zeroes the rest. */
    const struct compiler *compiler;
    struct context *context;
    struct compile_options options; /* afterwards, with those of an envelope */
    span_vector op_schemas;
    size_t max_size; /* after inflating */

    struct archive archive;
    bool answer_is_archive; /* then `archive_write` gives it, and `answer` is empty */
    struct rope answer;
    struct span diagnostics; /* JSON; of several programs, {"programs": {NAME: ...}} */
    struct stage_time stages[MAX_STAGES];
    size_t stage_count;
};

void compilation_run_bytes(struct compilation *compilation, struct span input);
void compilation_run_archive_file(struct compilation *compilation, int descriptor);

/* Adds to the time of the stage `name`, which must be a static string. */
void compilation_add_time(struct compilation *compilation, const char *name, uint64_t nanoseconds);

#endif
