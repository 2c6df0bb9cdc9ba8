/* The passes, the targets that list them, and the loop that runs them. */
#ifndef DEALIAS_PASSES_DRIVER_PIPELINE_H
#define DEALIAS_PASSES_DRIVER_PIPELINE_H

#include "passes/driver/options.h"
#include "passes/rewrite/pass.h"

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
    bool (*serves)(const struct target *target); /* NULL if it serves all */
};

/* Both end with NULL. Passes are in the order in which they run. */
extern const struct pass *const pipeline_passes[];
extern const struct target *const pipeline_targets[];

static inline bool pass_serves(const struct pass *pass, const struct target *target) {
    return !pass->serves || pass->serves(target);
}

pass_set target_passes(const struct target *target);

/* The passes that these options run. */
pass_set pipeline_choose(const struct compile_options *options);

/* Runs them on `run->program`, and reports on each. `diagnostics->before` must be set. */
void pipeline_run(struct pass_run *run, const struct compile_options *options,
                  struct diagnostics *diagnostics);

/* Which views may be left after them. */
enum view_policy pipeline_promise(const struct compile_options *options);

#endif
