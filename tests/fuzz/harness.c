#include "tests/fuzz/harness.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    ARENA_LIMIT = 256 << 20,
    ARENA_KEPT = 4 << 20,
    /* Well under libFuzzer's timeout, which then finds the loops that do not poll the deadline. */
    DEADLINE_NANOSECONDS = 2000000000,
};

void fuzz_report(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

static _Noreturn void report_error(const struct error *error) {
    fprintf(stderr, "%s at \"%s\": %s\n", error_name(error->code), error->pointer, error->detail);
    abort();
}

void fuzz_must_succeed(struct context *context, void (*body)(void *data), void *data) {
    if (context_run(context, body, data)) {
        return;
    }
    if (context->error->code != ERROR_MEMORY_LIMIT && context->error->code != ERROR_DEADLINE) {
        report_error(context->error);
    }
    context_unwind(context);
}

struct attempt {
    struct context context;
    struct span input;
};

static void call(void *data) {
    struct attempt *attempt = data;
    fuzz_one(&attempt->context, attempt->input);
}

// NOLINTBEGIN(readability-identifier-naming): the name is libFuzzer's
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct arena *arena;
    arena = arena ? arena : arena_create(ARENA_LIMIT);
    struct error error = {0};
    struct attempt attempt = {
        {.arena = arena, .error = &error, .deadline = context_clock() + DEADLINE_NANOSECONDS},
        {(const char *)data, size},
    };
    if (!context_run(&attempt.context, call, &attempt) &&
        error_cause(error.code) == CAUSE_INTERNAL) {
        report_error(&error);
    }
    arena_reset(arena, ARENA_KEPT);
    return 0;
}
// NOLINTEND(readability-identifier-naming)
