/* The walk that most passes share: each node in order, in subgraphs too.
 *
 * A visitor sees a node with its operands already replaced. It either leaves the node, or emits
 * what takes its place and returns true. Views and copies that lose their last use are removed. */
#ifndef DEALIAS_PASSES_REWRITE_REWRITER_H
#define DEALIAS_PASSES_REWRITE_REWRITER_H

#include "passes/rewrite/builder.h"
#include "passes/rewrite/pass.h"

struct rewriter {
    struct pass_run *run;
    struct program *program;
    struct graph *graph;
    struct builder builder; /* its origin is the node being visited */
    value_id first_new;     /* values from here on were made during this visit */
    void *state;            /* the pass's own */
};

typedef bool visitor(struct rewriter *rewriter, struct node *node);

/* The hooks may be NULL. They are called for each graph, before its first node and after its
 * last. */
struct rewrite_rules {
    void (*begin)(struct rewriter *rewriter);
    visitor *visit;
    void (*finish)(struct rewriter *rewriter);
    void *state;
    bool counts_uses;       /* for `rewriter_uses`; it costs a walk of its own */
    bool leaves_no_orphans; /* or removes them itself, so that no unused view or copy need be looked
                               for */
};

/* Whether it or a subgraph has a node that `matches`: a cheap way to find that a pass has no
 * work. */
bool graph_has_node(const struct graph *graph, bool (*matches)(const struct node *node));

void rewrite_program(struct pass_run *run, struct rewrite_rules rules);

/* Later uses of `old` become uses of `replacement`. */
void rewriter_forward(struct rewriter *rewriter, value_id old, value_id replacement);

/* Gives the node being visited another operand. */
void rewriter_set_operand(struct rewriter *rewriter, struct argument *operand, value_id value);

/* Forwards the one result of `node`, reports that under `code`, and returns true. */
bool rewriter_replace(struct rewriter *rewriter, const struct node *node, value_id replacement,
                      const char *code, const char *message);

/* Never too few; too many only for an operand of a node that this pass has made dead. */
static inline uint32_t rewriter_uses(const struct rewriter *rewriter, value_id value) {
    return value < rewriter->run->uses.covered ? rewriter->run->uses.items[value] : 0;
}

static inline struct node *rewriter_producer(const struct rewriter *rewriter, value_id value) {
    return program_value(rewriter->program, value)->producer;
}

static inline const struct tensor_type *rewriter_type(const struct rewriter *rewriter,
                                                      value_id value) {
    return program_type(rewriter->program, value);
}

/* Removes, from the last node to the first, those that `removable` accepts and whose results
 * nothing uses, and returns their number. */
uint32_t remove_unused(struct pass_run *run, bool (*removable)(const struct node *node));

/* `remove_unused` for what the builder emits to move elements. */
void remove_unused_moves(struct pass_run *run);

#endif
