/* The pass that removes writes. */
#ifndef DEALIAS_PASSES_FUNCTIONALIZE_FUNCTIONALIZE_H
#define DEALIAS_PASSES_FUNCTIONALIZE_FUNCTIONALIZE_H

#include "passes/rewrite/pass.h"

void functionalize_register_kernels(struct context *context, struct registry *registry);

void functionalize(struct pass_run *run);

#endif
