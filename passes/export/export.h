/* The passes that fit a functional graph to its target. */
#ifndef DEALIAS_PASSES_EXPORT_EXPORT_H
#define DEALIAS_PASSES_EXPORT_EXPORT_H

#include "passes/rewrite/pass.h"

void views_to_copies(struct pass_run *run);
void elide_view_copies(struct pass_run *run);
void remove_scalar_reads(struct pass_run *run);
void legalize(struct pass_run *run);

#endif
