/* What a pass is given, and how it reports. */
#ifndef DEALIAS_PASSES_REWRITE_PASS_H
#define DEALIAS_PASSES_REWRITE_PASS_H

#include "passes/ops/target.h"
#include "passes/rewrite/builder.h"
#include "proto/ir/diagnostics.h"
#include "proto/ir/weights.h"

/* A number for each value, in the scratch. */
typedef SIDE_ARRAY(uint32_t) value_table;

struct pass_run {
    struct program *program;
    const struct registry *registry;
    const struct target *target;
    const struct opset *opset;       /* NULL if operators stay as exported */
    const struct span *shared_state; /* see struct compile_job */
    size_t shared_state_count;
    enum tied_weights tied_weights;

    /* On the way to an ExecuTorch program. */
    struct lowering *lowering;
    struct schedule *schedule;
    struct {
        uint64_t computed; /* see `constant_of_node` */
        uint64_t grown;    /* bytes of results beyond what their weights allow */
    } folding;             /* what all runs of `fold-constants` have spent of their budgets */

    struct pass_report *report;
    bool repeating;  /* the pass has run before, and has already said what it missed */
    bool changed;    /* set by the pass */
    bool start_over; /* set by a lowering pass that gave the earlier passes more to do */

    /* The rewriter's. The two tables are scratch, and start empty in each pass. */
    value_table uses;
    value_table replacements;
    bool any_replaced;
    node_list spare_nodes;
};

/* Counts a rewrite, and notes that the program changed. */
void pass_count(struct pass_run *run, const char *counter);

void pass_remark(struct pass_run *run, enum remark_kind kind, const char *code,
                 const struct node *node, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* Counts a rewrite under `code`, and remarks on it with a fixed message. */
void pass_applied(struct pass_run *run, const char *code, const struct node *node,
                  const char *message);

/* Sets `table` to a zero for each value of the program. */
void value_table_clear(const struct program *program, value_table *table);

#endif
