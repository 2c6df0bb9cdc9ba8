/* What the pipeline needs of the backends. */
#ifndef DEALIAS_PASSES_BACKENDS_OPSETS_H
#define DEALIAS_PASSES_BACKENDS_OPSETS_H

#include "passes/device/backend.h"

const struct opset *lowering_opset(const struct pass_run *run, enum legal_calls calls);

#endif
