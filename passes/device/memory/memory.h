/* The passes over a schedule that decide where tensors lie. They run in this order; all but the
 * first and the last may be left out. */
#ifndef DEALIAS_PASSES_DEVICE_MEMORY_MEMORY_H
#define DEALIAS_PASSES_DEVICE_MEMORY_MEMORY_H

#include "passes/rewrite/pass.h"
#include "proto/pte/schedule.h"

/* Works out when each buffer is first and last used. */
void memory_find_lifetimes(struct schedule *schedule);

void free_views(struct pass_run *run);
void reinplace(struct pass_run *run);
void cat_in_place(struct pass_run *run);
void update_state(struct pass_run *run);

void plan_memory(struct pass_run *run);

#endif
