/* The passes, the targets that list them, and the loop that runs them. */
#ifndef DEALIAS_PASSES_PIPELINE_H
#define DEALIAS_PASSES_PIPELINE_H

#include "passes/options.h"
#include "proto/diagnostics.h"

struct pass_run;

/* Neighbours that repeat take turns. */
enum repetition {
    RUNS_ONCE,
    REPEATS,   /* after any change, even its own */
    CLEANS_UP, /* finds all in one run, and only a pass that REPEATS can give it more */
};

struct pass {
    const char *name;
    const char *description;
    void (*run)(struct pass_run *run);
    enum repetition repetition;
};

/* Which views a finished program may hold. */
enum view_policy {
    VIEWS_ALLOWED,
    VIEWS_NONE,
    VIEWS_FREE_RESHAPES, /* `view` and `reshape`, except as outputs */
};

struct target {
    const char *name;
    const char *description;
    enum view_policy views;
    const struct pass *const *passes; /* ends with NULL */
};

/* Both end with NULL. Passes are in the order in which they run. */
extern const struct pass *const pipeline_passes[];
extern const struct target *const pipeline_targets[];

pass_set target_passes(const struct target *target);

/* The passes that these options run. */
pass_set pipeline_choose(const struct compile_options *options);

/* Runs them on `run->program`, and reports on each. `diagnostics->before` must be set. */
void pipeline_run(struct pass_run *run, const struct compile_options *options,
                  struct diagnostics *diagnostics);

/* Which views may be left after them. */
enum view_policy pipeline_promise(const struct compile_options *options);

#endif
