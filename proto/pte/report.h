/* A planned method for people and for build systems: as JSON, and as a listing. */
#ifndef DEALIAS_PROTO_PTE_REPORT_H
#define DEALIAS_PROTO_PTE_REPORT_H

#include "proto/base/rope.h"
#include "proto/ir/diagnostics.h"
#include "proto/pte/schedule.h"

struct plan_report {
    const struct program *program;
    const struct schedule *schedule;
    bool with_sources;
    bool with_details; /* each buffer's offset and lifetime, and each instruction's origin */

    /* Why the delegate did not take a node. NULL if there is no delegate. */
    const char *(*why_outside)(const void *data, const struct node *node);
    const void *data;
};

struct method_plan plan_describe(const struct plan_report *report);

/* A line for each instruction that is in the file. */
void plan_list(const struct plan_report *report, struct rope *out);

#endif
