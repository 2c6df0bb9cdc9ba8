/* The stages through which one program goes. `compile.c` calls them in this order. */
#ifndef DEALIAS_PASSES_DRIVER_PIPELINE_H
#define DEALIAS_PASSES_DRIVER_PIPELINE_H

#include "passes/driver/options.h"

/* What a pass did over all its turns. */
struct pass_tally {
    struct pass_report *report; /* NULL if the pass was not chosen */
    uint32_t turns;
    int64_t nodes_added;
    uint64_t bytes_added;
};

struct pipeline {
    struct pass_run run;
    const struct compile_options *options;
    struct diagnostics diagnostics;
    struct pass_tally tallies[PASS_COUNT];
};

/* Whether these options run the pass. */
bool pipeline_chooses(const struct compile_options *options, enum pass_id id);

/* Sets up a report for each chosen pass. `run` and `options` must be set. */
void pipeline_start(struct pipeline *pipeline);

/* Runs a pass if it was chosen, and returns whether it changed the program. */
bool pipeline_run_pass(struct pipeline *pipeline, enum pass_id id);

/* Leaves a graph with no write and only primitive views, which all other passes need. */
void pipeline_functionalize(struct pipeline *pipeline);

/* Runs the elimination passes to a fixed point. */
void pipeline_eliminate(struct pipeline *pipeline);

/* Fits the graph to its target, and makes it a program that PyTorch can run again. */
void pipeline_lower(struct pipeline *pipeline);

/* A copy of the program as it stands, legalized so that the equivalence checker can run it. */
struct program *pipeline_checkpoint(const struct pipeline *pipeline);

/* Fills in the counts of the reports. */
void pipeline_finish(struct pipeline *pipeline);

/* Which views may be left after `pipeline_lower`. */
enum view_policy pipeline_promise(const struct compile_options *options);

#endif
