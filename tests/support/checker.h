/* Calls the equivalence checker on programs that need not have come from the passes. */
#ifndef DEALIAS_TESTS_SUPPORT_CHECKER_H
#define DEALIAS_TESTS_SUPPORT_CHECKER_H

#include "passes/verify/equivalence.h"

/* The operator table with the checker's kernels and no others, in the context's arena. */
struct registry *checker_registry(struct context *context);

/* Reads a program and binds it. */
struct program *checker_read(struct context *context, const struct registry *registry,
                             struct span json);

#endif
