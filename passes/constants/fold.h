/* The pass that computes, at compile time, what depends on no input. */
#ifndef DEALIAS_PASSES_CONSTANTS_FOLD_H
#define DEALIAS_PASSES_CONSTANTS_FOLD_H

#include "passes/rewrite/pass.h"

/* A folded value has a `constant`, and no node defines it any more. */
void fold_constants(struct pass_run *run);

#endif
