/* The table of operators. It is filled once, at start, and only read from then on. */
#ifndef DEALIAS_PASSES_OPS_REGISTRY_H
#define DEALIAS_PASSES_OPS_REGISTRY_H

#include "passes/ops/op.h"
#include "proto/table.h"

struct registry {
    const struct registry *parent; /* of a request's own registry, which adds custom operators */
    VECTOR(struct op *) ops;       /* the first is unused */
    struct table by_target;
    const struct op *named[OP_ID_COUNT];
    const struct kernel *fallbacks[KEY_COUNT];
};

/* ATen and the builtins, with no kernels yet, in the context's arena. */
struct registry *registry_create(struct context *context);

struct registry *registry_extend(struct context *context, const struct registry *parent);

/* Adds an operator by its schema. One that we already know keeps what we know. */
void registry_add_custom(struct context *context, struct registry *registry, struct span schema);

/* By its target in a graph; NULL if unknown. */
const struct op *registry_find(const struct registry *registry, struct span target);

/* By its name in the tables, for filling the registry. An unknown name is our own fault. */
struct op *registry_edit(struct context *context, struct registry *registry, struct span name);

#endif
