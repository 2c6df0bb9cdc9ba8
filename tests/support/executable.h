/* Lowers bare JSON to a .pte file, with weights that are made up. */
#ifndef DEALIAS_TESTS_SUPPORT_EXECUTABLE_H
#define DEALIAS_TESTS_SUPPORT_EXECUTABLE_H

#include "passes/driver/compile.h"

/* Either way, the same program gets the same weights. */
enum made_up_values {
    ARBITRARY_BYTES,
    PLAUSIBLE_NUMBERS, /* that can stand for scales, variances and indices */
};

/* `job` has `format=pte`. Returns false on an error. A file of more than a few megabytes is laid
 * out but not written; else `file` is set to it. */
bool lower_with_made_up_weights(const struct compiler *compiler, struct context *context,
                                struct compile_job job, enum made_up_values values,
                                struct compile_result *result, struct span *file);

#endif
