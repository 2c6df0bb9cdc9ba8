/* The check of a memory plan: each instruction reads bytes that still hold its operand.
 *
 * It looks only at addresses and at what instructions read and write, and at none of the lifetimes
 * from which the planner worked. */
#ifndef DEALIAS_PASSES_VERIFY_PLAN_H
#define DEALIAS_PASSES_VERIFY_PLAN_H

#include "proto/pte/schedule.h"

/* Fails with ERROR_INTERNAL, naming the instruction's node. */
void plan_check(const struct program *program, const struct schedule *schedule);

/* For methods whose activations lie in one arena, or for one alone: the caller may pass any output
 * as any input, so none of them share a byte. */
void plan_check_exchanges(const struct program *program, struct schedule *const *methods,
                          uint32_t count);

#endif
