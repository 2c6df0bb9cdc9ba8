/* The compiler's entry points: bytes in, and a graph or an ExecuTorch program out. They do no I/O.
 */
#ifndef DEALIAS_PASSES_DRIVER_COMPILE_H
#define DEALIAS_PASSES_DRIVER_COMPILE_H

#include "passes/driver/options.h"
#include "proto/base/rope.h"
#include "proto/base/sink.h"
#include "proto/ir/diagnostics.h"
#include "proto/ir/weights.h"
#include "proto/pte/payload.h"

/* The operator table with its kernels. It never changes, so threads may share one. */
struct compiler;

/* Returns NULL, with the reason in `error`, on failure. */
struct compiler *compiler_create(struct error *error);
void compiler_destroy(struct compiler *compiler);

struct compile_job {
    struct span body; /* UTF-8 JSON with no byte-order mark: a program or an envelope */
    struct compile_options options;
    span_vector op_schemas;         /* beside those of an envelope */
    span_vector shared_state;       /* parameters and buffers that share storage with another */
    enum tied_weights tied_weights; /* an envelope may know better */

    /* For `compile_executable`. */
    struct span method_name;
    struct weights *weights;
};

struct stage_time {
    const char *name; /* "read", the name of a pass, "check", "verify" or "write" */
    uint64_t nanoseconds;
};

/* Points into the context's arena and the job's body. */
struct compile_result {
    struct compile_options options;   /* with those of an envelope filled in */
    struct rope answer;               /* in the form that `options.output` names; finished */
    struct span diagnostics;          /* JSON, whatever the form */
    const struct program *program;    /* as the passes left it */
    const struct diagnostics *report; /* what `diagnostics` spells */
    struct stage_time stages[PASS_COUNT + 4];
    size_t stage_count;
};

/* The caller gives the context an arena, an error and perhaps a deadline. Returns false on an
 * error, after which only `result->options` and the stages so far are meaningful. */
bool compile(const struct compiler *compiler, struct context *context,
             const struct compile_job *job, struct compile_result *result);

/* An ExecuTorch program that is ready to be written. It lives in the context's arena. Writing a
 * file reads the weights of its jobs and computes the folded constants, and may fail through the
 * context. */
struct executable {
    const struct payload *program;
    const struct payload *external; /* NULL without `external_weights` */
    struct span quantization;       /* the JSON of all methods; empty without `quantize` */
};

struct executable_job {
    const struct compile_job *methods; /* each with `format=pte` */
    size_t method_count;
    /* JSON, or empty: an object of methods that return a number, a boolean, a string, or a list of
     * those. */
    struct span constant_methods;
    struct span calibration; /* JSON, or empty: see quantize/calibration.h */
    uint32_t threads;
};

/* Fills in a result for each method. Its `answer` holds the diagnostics or the listing if the
 * options ask for that. Returns NULL on an error. */
struct executable *compile_executable(const struct compiler *compiler, struct context *context,
                                      const struct executable_job *job,
                                      struct compile_result *results);

#endif
