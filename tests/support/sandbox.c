#include "tests/support/sandbox.h"

#include <stdio.h>

#include "proto/base/rope.h"

enum {
    ARENA_LIMIT = 1 << 30
};

struct run {
    const struct sandbox_test *test;
    struct context context;
};

static void call(void *data) {
    struct run *run = data;
    run->test->function(&run->context);
}

void sandbox_run(void **state) {
    struct error error = {0};
    struct run run = {*state, {.arena = arena_create(ARENA_LIMIT), .error = &error}};
    assert_non_null(run.context.arena);
    bool finished = context_run(&run.context, call, &run);
    arena_destroy(run.context.arena);
    if (!finished) {
        fail_msg("%s at \"%s\": %s", error_name(error.code), error.pointer, error.detail);
    }
}

struct error sandbox_expect_failure(struct context *context, void (*body)(void *data), void *data) {
    *context->error = (struct error){0};
    assert_false(context_run(context, body, data));
    struct error error = *context->error;
    *context->error = (struct error){0};
    return error;
}

struct span sandbox_read_file(struct context *context, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        context_fail(context, ERROR_INTERNAL, "%s cannot be opened.", path);
    }
    struct rope text = {0};
    char chunk[4096];
    for (size_t size; (size = fread(chunk, 1, sizeof chunk, file));) {
        rope_append(context, &text, (struct span){chunk, size});
    }
    fclose(file);
    return rope_flatten(context, &text);
}

struct span sandbox_replace(struct context *context, struct span text, const char *old,
                            const char *replacement) {
    const char *found = memmem(text.data, text.size, old, strlen(old));
    if (!found) {
        context_fail(context, ERROR_INTERNAL, "The text holds no `%s`.", old);
    }
    struct span before = {text.data, (size_t)(found - text.data)};
    struct span after = {found + strlen(old), text.size - before.size - strlen(old)};
    return context_format(context, "%.*s%s%.*s", SPAN_ARGS(before), replacement, SPAN_ARGS(after));
}

const char *sandbox_string(struct context *context, struct span text) {
    return context_format(context, "%.*s", SPAN_ARGS(text)).data;
}
