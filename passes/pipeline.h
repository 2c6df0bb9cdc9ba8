/* The passes, the targets that list them, and the loop that runs them. */
#ifndef DEALIAS_PASSES_PIPELINE_H
#define DEALIAS_PASSES_PIPELINE_H

#include "passes/options.h"
#include "proto/diagnostics.h"

struct pass_run;

struct pass {
    const char *name;
    const char *description;
    void (*run)(struct pass_run *run);
    bool repeats; /* runs again while it or a neighbour that repeats finds more to do */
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

#endif
