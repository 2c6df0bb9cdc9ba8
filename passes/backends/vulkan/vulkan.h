/* The Vulkan delegate of ExecuTorch. docs/vulkan.md says what it runs, and how that is tested. */
#ifndef DEALIAS_PASSES_BACKENDS_VULKAN_VULKAN_H
#define DEALIAS_PASSES_BACKENDS_VULKAN_VULKAN_H

#include "passes/backends/backend.h"

extern const struct backend vulkan_backend;

void vulkan_register_kernels(struct context *context, struct registry *registry);

#endif
