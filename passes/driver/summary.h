/* What a program holds and costs, for the diagnostics. */
#ifndef DEALIAS_PASSES_DRIVER_SUMMARY_H
#define DEALIAS_PASSES_DRIVER_SUMMARY_H

#include "proto/ir/diagnostics.h"

/* Subgraphs count once each. A node that is not bound counts only as a node. */
struct graph_summary program_summarize(const struct program *program);

#endif
