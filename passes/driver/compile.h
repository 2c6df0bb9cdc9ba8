/* The compiler's one entry point: bytes in, bytes out. It does no I/O. */
#ifndef DEALIAS_PASSES_DRIVER_COMPILE_H
#define DEALIAS_PASSES_DRIVER_COMPILE_H

#include "passes/driver/options.h"
#include "proto/base/rope.h"
#include "proto/ir/diagnostics.h"

/* The operator table with its kernels. It never changes, so threads may share one. */
struct compiler;

/* Returns NULL, with the reason in `error`, on failure. */
struct compiler *compiler_create(struct error *error);
void compiler_destroy(struct compiler *compiler);

struct compile_job {
    struct span body; /* UTF-8 JSON with no byte-order mark: a program or an envelope */
    struct compile_options options;
    const struct span *op_schemas; /* beside those of an envelope */
    size_t op_schema_count;
    const struct span *shared_state; /* parameters and buffers that share storage with another */
    size_t shared_state_count;
};

struct stage_time {
    const char *name; /* "read", the name of a pass, "check", "verify" or "write" */
    uint64_t nanoseconds;
};

/* Points into the context's arena and the job's body. */
struct compile_result {
    struct compile_options options; /* with those of an envelope filled in */
    struct rope answer;             /* in the form that `options.output` names; finished */
    struct span diagnostics;        /* JSON, whatever the form */
    struct stage_time stages[MAX_PASSES + 4];
    size_t stage_count;
};

/* The caller gives the context an arena, an error and perhaps a deadline. Returns false on an
 * error, after which only `result->options` and the stages so far are meaningful. */
bool compile(const struct compiler *compiler, struct context *context,
             const struct compile_job *job, struct compile_result *result);

#endif
