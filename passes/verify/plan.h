/* The check of a memory plan: each instruction reads bytes that still hold its operand.
 *
 * It looks only at addresses and at what instructions read and write, and at none of the lifetimes
 * from which the planner worked. */
#ifndef DEALIAS_PASSES_VERIFY_PLAN_H
#define DEALIAS_PASSES_VERIFY_PLAN_H

#include "proto/pte/schedule.h"

/* Fails with ERROR_INTERNAL, naming the instruction's node. */
void plan_check(const struct program *program, const struct schedule *schedule,
                uint64_t state_bytes);

#endif
