/* The targets, the passes, and which of those a target runs. */
#ifndef DEALIAS_PASSES_DRIVER_TARGETS_H
#define DEALIAS_PASSES_DRIVER_TARGETS_H

#include "passes/rewrite/pass.h"

/* In the order in which they first run. */
enum pass_id {
    PASS_FUNCTIONALIZE,
    PASS_WIDEN_BFLOAT16,
    PASS_DECOMPOSE,
    PASS_PROPAGATE_RESHAPES,

    PASS_FORWARD_WRITES,
    PASS_SIMPLIFY_VIEWS,
    PASS_FOLD_BITCASTS,
    PASS_CSE,
    PASS_DCE,

    PASS_VIEWS_TO_COPIES,
    PASS_ELIDE_VIEW_COPIES,
    PASS_REMOVE_SCALAR_READS,
    PASS_LEGALIZE,

    PASS_BIND_WEIGHTS,
    PASS_FOLD_CONSTANTS,
    PASS_GUARDS,
    PASS_FUSE,
    PASS_QUANTIZE,
    PASS_EXPAND,
    PASS_PARTITION,
    PASS_REPAIR_KERNELS,
    PASS_SCHEDULE,
    PASS_FREE_VIEWS,
    PASS_REINPLACE,
    PASS_CAT_IN_PLACE,
    PASS_UPDATE_STATE,
    PASS_PLAN_MEMORY,

    PASS_COUNT,
};

/* The kinds of output to which a pass contributes. */
enum pass_scope {
    FOR_ANY_OUTPUT,
    FOR_GRAPHS,
    FOR_EXECUTABLES,
};

struct pass {
    const char *name;
    const char *description;
    void (*run)(struct pass_run *run);
    enum pass_scope scope;
    bool (*serves)(const struct target *target); /* NULL if it serves all */
    bool is_required; /* where the options allow it at all: `skip` may not name it */
};

/* Both end with NULL. */
extern const struct pass *const pipeline_passes[PASS_COUNT + 1];
extern const struct target *const pipeline_targets[];

enum delegate_choice {
    DELEGATE_DEFAULT, /* of the target */
    DELEGATE_NONE,
#define DELEGATE(enumerator, name) DELEGATE_##enumerator,
#include "passes/ops/delegates.def"
#undef DELEGATE
    DELEGATE_COUNT,
};

/* NULL for the first two choices. */
extern const struct backend *const delegate_backends[DELEGATE_COUNT];

/* Whether the target runs it by default: for a graph whose operators stay as exported. */
bool pass_serves(const struct pass *pass, const struct target *target);

#endif
