/* The passes treated each tensor as its logical contents, and PyTorch will run the result on real
 * strides and real storage. This adds a copy wherever the difference would show. */
#ifndef DEALIAS_PASSES_EXPORT_COPIES_H
#define DEALIAS_PASSES_EXPORT_COPIES_H

#include "passes/rewrite/pass.h"

void insert_copies(struct pass_run *run);

#endif
