/* The second half of forward-writes. */
#ifndef DEALIAS_PASSES_ELIMINATE_MERGE_SCATTERS_H
#define DEALIAS_PASSES_ELIMINATE_MERGE_SCATTERS_H

#include "passes/rewrite/pass.h"

void merge_scatters(struct pass_run *run);

#endif
