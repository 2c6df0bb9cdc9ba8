/* fuse: finds the operators that a model spells as several nodes, where the backend gains by it. */
#ifndef DEALIAS_PASSES_FUSE_FUSE_H
#define DEALIAS_PASSES_FUSE_FUSE_H

#include "passes/rewrite/pass.h"

void fuse(struct pass_run *run);

/* The fusions that look for linear layers, and so must follow those of quantized ones. */
void fuse_around_layers(struct pass_run *run);

/* Scales a convolution's constant weights by the batch norm that follows it. */
void fold_batch_norms(struct pass_run *run);

/* quantized.c. The first needs no constants and no delegate, since its decomposition is a gain. */
void fuse_quantized_embeddings(struct pass_run *run);
void fuse_quantized_layers(struct pass_run *run);

#endif
