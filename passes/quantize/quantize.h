/* The pass `quantize`: stores the weights of linear layers and embeddings as integers. */
#ifndef DEALIAS_PASSES_QUANTIZE_QUANTIZE_H
#define DEALIAS_PASSES_QUANTIZE_QUANTIZE_H

#include "passes/quantize/quantizer.h"
#include "passes/rewrite/pass.h"

void quantize_weights(struct pass_run *run);

#endif
