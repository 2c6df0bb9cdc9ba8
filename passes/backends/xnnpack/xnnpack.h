/* The XNNPACK delegate, which runs layers on the CPU far faster than the runtime's own kernels. */
#ifndef DEALIAS_PASSES_BACKENDS_XNNPACK_XNNPACK_H
#define DEALIAS_PASSES_BACKENDS_XNNPACK_XNNPACK_H

#include "passes/backends/backend.h"

extern const struct backend xnnpack_backend;

void xnnpack_register_kernels(struct context *context, struct registry *registry);

#endif
