/* The passes towards an ExecuTorch program that are made of several others. */
#ifndef DEALIAS_PASSES_DRIVER_DEVICE_PASSES_H
#define DEALIAS_PASSES_DRIVER_DEVICE_PASSES_H

#include "passes/rewrite/pass.h"

void device_fold(struct pass_run *run);
void device_partition(struct pass_run *run);
void device_schedule(struct pass_run *run);

#endif
