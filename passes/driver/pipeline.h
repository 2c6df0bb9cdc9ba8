/* One program on its way through the compiler. A pipeline is a list of stages (pipelines.c), and
 * one loop runs, times, reports and prints each of them (pipeline.c). */
#ifndef DEALIAS_PASSES_DRIVER_PIPELINE_H
#define DEALIAS_PASSES_DRIVER_PIPELINE_H

#include "passes/driver/compile.h"

struct compiler {
    struct arena *arena;
    const struct registry *registry;
};

/* What a pass did over all its turns. */
struct pass_tally {
    struct pass_report *report; /* NULL if the pass was not chosen */
    uint32_t turns;
    int64_t nodes_added;
    uint64_t bytes_added;
};

struct pipeline {
    const struct compiler *compiler;
    struct context *context;
    const struct compile_job *job;
    struct compile_result *result;
    const struct compile_options *options;

    struct pass_run run;
    struct diagnostics diagnostics;
    struct pass_tally tallies[PASS_COUNT];

    const struct program *reference; /* what the checker compares with next; NULL if it is off */
    struct name_set unchecked;       /* the phases that have run since the last check */
};

/* An entry of a pipeline is a pass, unless it has an `action` or a `fixed_point`. */
struct stage {
    /* What the verdict calls this part of the work. NULL if no check looks at what it does. */
    const char *phase;
    enum pass_id pass;                 /* under whose name it is chosen, timed and reported */
    enum legal_calls legal_calls;      /* from here on, if they change */
    void (*run)(struct pass_run *run); /* if that is not the pass's own function */

    void (*action)(struct pipeline *pipeline);
    const struct stage *fixed_point; /* these passes, again and again until they change nothing */

    bool needs_delegate;
    bool finds_all_at_once; /* in a fixed point: only another pass can give it more to do */
    bool is_end;
};

/* ---- pipelines.c ---- */

extern const struct stage graph_pipeline[];

/* All methods of a file go through the first before any goes through the second. */
extern const struct stage method_start_pipeline[];
extern const struct stage method_pipeline[];

/* ---- pipeline.c ---- */

enum {
    /* Real programs are done after two or three; the limit keeps the work linear on any. */
    MAX_ROUNDS = 16
};

void pipeline_run(struct pipeline *pipeline, const struct stage *stages);

/* Leaves a graph with no write and only primitive views, which all other passes need. */
void pipeline_functionalize(struct pipeline *pipeline);

void pipeline_warn_unsettled(struct pipeline *pipeline);

/* Adds the time since `start` to a stage, and drops what the stage left in the scratch. */
void pipeline_end_stage(struct pipeline *pipeline, const char *name, uint64_t start);

/* ---- pipeline_ends.c ---- */

/* Reads the job's program and options, and sets up a report for each chosen pass. */
void pipeline_start(struct pipeline *pipeline);

/* Completes the reports, and sets the result's diagnostics. */
void pipeline_finish(struct pipeline *pipeline);

/* ---- checks.c. Each enters the phases that it checked in the verdict. ---- */

/* If the checker is on, compares the program with the reference, and keeps the weakest verdict so
 * far. The second is for a program that `legalize` has finished. */
void check_equivalence(struct pipeline *pipeline);
void check_final_equivalence(struct pipeline *pipeline);

/* The checker runs no arithmetic, so it starts afresh after a decomposition. */
void renew_reference(struct pipeline *pipeline);

void check_structure(struct pipeline *pipeline);
void check_plan(struct pipeline *pipeline);

#endif
