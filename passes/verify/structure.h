/* The linear check that every output program passes before it leaves. */
#ifndef DEALIAS_PASSES_VERIFY_STRUCTURE_H
#define DEALIAS_PASSES_VERIFY_STRUCTURE_H

#include "passes/ops/registry.h"
#include "passes/ops/target.h"

/* Values are defined once, before use; arguments fit their schemas; views have the sizes that their
 * arguments give; nothing writes; views obey `policy`; and outputs can be written back. Fails with
 * ERROR_INTERNAL. */
void structure_check(const struct program *program, const struct registry *registry,
                     enum view_policy policy);

/* The same for a graph on its way to an ExecuTorch program. It has constants and views, its values
 * need no names, and the schedule sees to its write-backs. */
void structure_check_unfinished(const struct program *program, const struct registry *registry);

#endif
