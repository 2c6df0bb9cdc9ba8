/* One program on its way through the compiler: the stages that graphs and executables share. */
#ifndef DEALIAS_PASSES_DRIVER_COMPILE_RUN_H
#define DEALIAS_PASSES_DRIVER_COMPILE_RUN_H

#include "passes/driver/compile.h"
#include "passes/driver/pipeline.h"

struct compiler {
    struct arena *arena;
    const struct registry *registry;
};

struct program_run {
    const struct compiler *compiler;
    struct context *context;
    const struct compile_job *job;
    struct compile_result *result;
    struct pipeline pipeline;
    const struct program *reference; /* what the checker compares with next; NULL if it is off */
};

/* Reads the job's program and options, and sets up the pipeline. */
void run_read(struct program_run *run);

/* Runs `decompose`. The checker runs no arithmetic, so it covers the stretches on either side. */
void run_decomposition(struct program_run *run);

/* If the checker is on: compares the program with what it was at the start of the stretch, and
 * keeps the weakest verdict so far. */
void run_check(struct program_run *run, bool is_legalized);

/* After the last pass: completes the reports. */
void run_finish_passes(struct program_run *run);

/* Sets the result's diagnostics. */
void run_report(struct program_run *run);

/* Adds the time since `start` to a stage, and drops what the stage left in the scratch. */
void run_end_stage(struct program_run *run, const char *name, uint64_t start);

#endif
