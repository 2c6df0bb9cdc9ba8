/* What every libFuzzer target needs. A target is a file fuzz_NAME.c that defines `fuzz_one`, with
 * its seeds in seeds/NAME/. */
#ifndef DEALIAS_TESTS_FUZZ_HARNESS_H
#define DEALIAS_TESTS_FUZZ_HARNESS_H

#include "proto/base/context.h"

/* Tries one input. Unwinding is how it refuses one; an internal error counts as a finding. */
void fuzz_one(struct context *context, struct span input);

_Noreturn void fuzz_report(const char *file, int line, const char *condition);

#define FUZZ_REQUIRE(condition)                                                                    \
    ((condition) ? (void)0 : fuzz_report(__FILE__, __LINE__, #condition))

/* Calls `body`, which may fail only for want of memory or time. */
void fuzz_must_succeed(struct context *context, void (*body)(void *data), void *data);

/* Calls `fuzz_one`, and aborts on a finding. */
// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
