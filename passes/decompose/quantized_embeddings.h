/* An embedding in a dequantized table becomes one in the table of integers, so that only the rows
 * that a call needs are dequantized. A table of 4-bit weights is stored two to a byte. */
#ifndef DEALIAS_PASSES_DECOMPOSE_QUANTIZED_EMBEDDINGS_H
#define DEALIAS_PASSES_DECOMPOSE_QUANTIZED_EMBEDDINGS_H

#include "passes/rewrite/pass.h"

void decompose_quantized_embeddings(struct pass_run *run);

#endif
