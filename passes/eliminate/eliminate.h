/* The passes that remove copies and dead work from a functional graph. */
#ifndef DEALIAS_PASSES_ELIMINATE_ELIMINATE_H
#define DEALIAS_PASSES_ELIMINATE_ELIMINATE_H

#include "passes/rewrite/pass.h"

void propagate_reshapes(struct pass_run *run);
void forward_writes(struct pass_run *run);
void simplify_views(struct pass_run *run);
void fold_bitcasts(struct pass_run *run);
void eliminate_common_subexpressions(struct pass_run *run);
void eliminate_dead_code(struct pass_run *run);

#endif
