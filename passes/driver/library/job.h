/* What stands behind the handles of dealias.h. */
#ifndef DEALIAS_PASSES_DRIVER_LIBRARY_JOB_H
#define DEALIAS_PASSES_DRIVER_LIBRARY_JOB_H

#include "passes/driver/compile.h"
#include "passes/driver/dealias.h"
#include "proto/archive/archive.h"

enum {
    MAX_STAGES = PASS_COUNT + 8
};

struct dealias_job {
    const struct compiler *compiler;
    struct context context;
    struct error error;
    struct dealias_failure failure; /* has a code once a step has failed */
    atomic_bool cancelled;

    /* What the caller has set. */
    struct compile_options options;
    span_vector op_schemas;
    struct span method;
    struct span constant_methods;
    struct span calibration;
    uint32_t threads;
    uint64_t max_inflated;
    uint64_t max_unpacked;
    const char *scratch_folder;
    bool has_scratch_folder;
    dealias_progress *progress;
    void *progress_data;
    bool has_input;
    struct zip_input input;

    /* The programs, from the caller or from the input. */
    named_programs programs;
    struct archive archive; /* open if it has programs */
    uint64_t weight_bytes_checked;

    /* Once compiled. */
    struct compile_result *results; /* by program */
    bool compiled;
    bool writing;
    enum dealias_result kind;
    struct executable *executable;
    struct rope text; /* the result, unless that is an archive or an executable */
    uint32_t pieces_read;
    size_t bytes_read; /* of the next piece */
    struct span diagnostics;
    VECTOR(struct dealias_message) messages;
    struct dealias_stage stages[MAX_STAGES];
    size_t stage_count;
};

/* Runs one step of the job unless an earlier one has failed, and publishes its error. */
bool job_run(dealias_job *job, void (*step)(dealias_job *job, const void *argument),
             const void *argument);

/* A copy in the job's arena, with a NUL after it. */
struct span job_keep(dealias_job *job, struct span text);

void job_report_progress(const dealias_job *job, const char *step, uint64_t done, uint64_t total);

/* input.c: finds the programs in the input. */
void job_decode_input(dealias_job *job);

#endif
