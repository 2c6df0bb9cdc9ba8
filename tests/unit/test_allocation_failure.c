/* Memory may run out at any allocation of a compilation, and the error is then all that happens.
 * The sanitizers of `make test` would report a leak. */
#include "passes/driver/compile.h"
#include "tests/support/sandbox.h"

enum {
    ARENA_LIMIT = 64 << 20
};

static const struct {
    const char *path;
    const char *target;
    const char *output;
    enum error_code ends_in;
} subjects[] = {
    {"tests/fixtures/example.json", "executorch", "full", ERROR_NONE},
    {"tests/fixtures/dynamic.json", "opaque", "text", ERROR_NONE},
    {"tests/fixtures/control_flow.json", "functional", "full", ERROR_NONE},
    {"tests/fixtures/custom_operator.json", "opaque", "program", ERROR_NONE},
    {"tests/fixtures/scalar_read.json", "vulkan", "diagnostics", ERROR_NONE},
    {"tests/fixtures/refused.json", "opaque", "full", ERROR_CONSTANT_WRITTEN},
};

static struct compile_job job_for(struct context *context, size_t subject) {
    struct compile_job job = {sandbox_read_file(context, subjects[subject].path),
                              .options = compile_options_default()};
    const char *options[][2] = {{"target", subjects[subject].target},
                                {"output", subjects[subject].output},
                                {"verify", "true"}};
    for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
        assert_true(compile_options_set(&job.options, span_of(options[i][0]),
                                        span_of(options[i][1]), context->error));
    }
    return job;
}

/* The answer must match the one with memory to spare, lest a failure was swallowed on the way. */
static void fail_each_allocation(struct context *context, const struct compiler *compiler,
                                 struct arena *arena, size_t subject) {
    struct compile_job job = job_for(context, subject);
    struct compile_result expected;
    bool compiles = compile(compiler, context, &job, &expected);
    assert_int_equal(context->error->code, subjects[subject].ends_in);
    *context->error = (struct error){0};
    for (size_t allowed = 0;; allowed++) {
        struct error error = {0};
        struct context starved = {.arena = arena, .error = &error};
        struct compile_result result;
        arena_reset(arena, ARENA_LIMIT);
        arena_fail_after(arena, allowed);
        bool compiled = compile(compiler, &starved, &job, &result);
        if (!compiled && error.code == ERROR_MEMORY_LIMIT) {
            assert_true(error.detail[0] != '\0');
            continue;
        }
        assert_true(allowed > 0);
        assert_int_equal(error.code, subjects[subject].ends_in);
        if (compiles) {
            assert_true(span_equal(result.diagnostics, expected.diagnostics));
            assert_true(span_equal(rope_flatten(context, &result.answer),
                                   rope_flatten(context, &expected.answer)));
        }
        return;
    }
}

static void every_allocation_may_fail(struct context *context) {
    struct compiler *compiler = compiler_create(context->error);
    struct arena *arena = arena_create(ARENA_LIMIT);
    assert_true(compiler && arena);
    for (size_t i = 0; i < sizeof subjects / sizeof *subjects; i++) {
        fail_each_allocation(context, compiler, arena, i);
    }
    arena_destroy(arena);
    compiler_destroy(compiler);
}

int main(void) {
    const struct CMUnitTest tests[] = {SANDBOX_TEST(every_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
