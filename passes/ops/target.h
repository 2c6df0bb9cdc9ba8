/* What the consumer of an output program can do. Passes and checks read this, never its name. */
#ifndef DEALIAS_PASSES_OPS_TARGET_H
#define DEALIAS_PASSES_OPS_TARGET_H

#include "passes/ops/op.h"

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
    bool prefers_splits; /* one `split_with_sizes_copy` costs less than a slice for each piece */
    bool prefers_unbind; /* one `unbind_copy` costs less than a select for each index */
    bool tensors_as_scalars; /* a one-element integer tensor may stand where an integer goes */
};

/* The calls that a consumer takes whole. `decompose` takes all others apart. */
struct opset {
    /* `node` is bound and its results have their types, but it may not be in a graph yet. */
    bool (*admits)(const struct opset *opset, const struct program *program,
                   const struct node *node);

    /* The keys of the consumer's own expansions, which are tried in this order before the common
     * decomposition. */
    enum dispatch_key expansions[2];
    uint32_t expansion_count;

    /* It is a delegate's alone. So only a call of the top graph that has an expansion of that
     * delegate is rewritten, and only if the delegate takes all that comes of it. */
    bool is_delegate_only;
};

/* The opsets on the way to an ExecuTorch program. All but one have what the runtime's own kernels
 * take. */
enum legal_calls {
    CALLS_AS_BEFORE,
    CALLS_DELEGATE_MAY_TAKE, /* by operator and dtype, while nobody knows what is a constant */
    CALLS_DELEGATE_TAKES,
    CALLS_ONLY_DELEGATE_TAKES,
    CALLS_RUNTIME_TAKES,
};

#endif
