/* A context for a cmocka test, and what tests often do with one. */
#ifndef DEALIAS_TESTS_SUPPORT_SANDBOX_H
#define DEALIAS_TESTS_SUPPORT_SANDBOX_H

#include "proto/base/context.h"

/* cmocka.h needs the standard headers that context.h has included. */
#include <cmocka.h>

/* A test that is given a fresh context. If it unwinds, the test fails with the error. */
#define SANDBOX_TEST(function)                                                                     \
    {                                                                                              \
        .name = #function, .test_func = sandbox_run,                                               \
        .initial_state = &(struct sandbox_test){function},                                         \
    }

struct sandbox_test {
    void (*function)(struct context *context);
};

void sandbox_run(void **state);

/* Calls `body`, which must fail, and returns its error. The context can be used again. */
struct error sandbox_expect_failure(struct context *context, void (*body)(void *data), void *data);

/* A whole file, in the arena and with a NUL after it. */
struct span sandbox_read_file(struct context *context, const char *path);

/* `text` with the first `old` replaced; there must be one. */
struct span sandbox_replace(struct context *context, struct span text, const char *old,
                            const char *replacement);

/* A copy with a NUL after it. */
const char *sandbox_string(struct context *context, struct span text);

#define assert_span_equal(context, actual, expected)                                               \
    assert_string_equal(sandbox_string(context, actual), expected)

#endif
