/* The table of operators.
 *
 * Parsing all of ATen would take longer than most compilations, so an operator is parsed when it is
 * first asked for, into the registry that was asked. The first registry gets those with kernels or
 * corrections at start, and is only read from then on. Each compilation extends it with its own. */
#ifndef DEALIAS_PASSES_OPS_REGISTRY_H
#define DEALIAS_PASSES_OPS_REGISTRY_H

#include "passes/ops/op.h"
#include "proto/base/table.h"

struct op_list {
    VECTOR(struct op *) ops; /* the first is unused */
    struct table by_target;
};

/* A line of aten.txt. */
struct op_source {
    struct span name;
    struct span schema;
    struct span facts;
    const struct kernel **kernels; /* that it gets when it is parsed; NULL for none */
};

struct registry {
    struct arena *arena;
    struct op_list *own;
    const struct op_list *inherited; /* NULL in the first registry */
    VECTOR(struct op_source) sources;
    struct table sources_by_name; /* to one more than the index */
    const struct op *named[OP_ID_COUNT];
    const struct kernel *fallbacks[KEY_COUNT];
};

/* ATen, the builtins and the known libraries, with no kernels yet, in the context's arena. */
struct registry *registry_create(struct context *context);

struct registry *registry_extend(struct context *context, const struct registry *parent);

/* Adds an operator by its schema, which must outlive the registry. One that is known already keeps
 * what we know, unless it is from libraries.txt and has another schema there. */
void registry_add_custom(struct context *context, struct registry *registry, struct span schema);

/* By its target in a graph; NULL if unknown. */
const struct op *registry_find(struct context *context, const struct registry *registry,
                               struct span target);

/* By its name in the tables, which is the only way to one of fused.txt. An unknown name is our own
 * fault. The second is for filling the registry. */
const struct op *registry_named(struct context *context, const struct registry *registry,
                                struct span name);
struct op *registry_edit(struct context *context, struct registry *registry, struct span name);

/* The KEY_COUNT kernels of the ATen operator with this name, for filling the first registry. Unlike
 * `registry_edit`, this does not parse the operator. */
const struct kernel **registry_kernels(struct context *context, struct registry *registry,
                                       struct span name);

#endif
