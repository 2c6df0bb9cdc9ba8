#ifndef DEALIAS_PASSES_DEVICE_SLOW_PATHS_H
#define DEALIAS_PASSES_DEVICE_SLOW_PATHS_H

#include "passes/device/backend.h"

/* Gives the warning `slow_path` once for each reason that keeps much work from the delegate's
 * kernels. `analysis` is the backend's. */
void warn_of_slow_paths(struct pass_run *run, const void *analysis);

#endif
