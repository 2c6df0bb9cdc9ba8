#include "proto/base/context.h"

#include <stdio.h>
#include <time.h>

bool context_run(struct context *context, void (*body)(void *data), void *data) {
    jmp_buf escape;
    jmp_buf *outer = context->escape;
    context->escape = &escape;
    if (setjmp(escape) != 0) {
        context->escape = outer;
        return false;
    }
    body(data);
    context->escape = outer;
    return true;
}

struct context *context_scratch(struct context *context) {
    struct context *scratch = COPY_ARRAY(context, struct context, context, 1);
    scratch->arena = arena_scratch(context->arena);
    scratch->owner = context;
    return scratch;
}

void context_unwind(struct context *context) {
    longjmp(*(context->owner ? context->owner : context)->escape, 1);
}

void context_fail(struct context *context, enum error_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(context->error, code, format, arguments);
    va_end(arguments);
    context_unwind(context);
}

void context_decline(struct context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(context->error, ERROR_UNSUPPORTED_OPERATOR, format, arguments);
    va_end(arguments);
    context_unwind(context);
}

const char *context_attempt(struct context *context, void (*body)(void *data), void *data) {
    if (context_run(context->owner ? context->owner : context, body, data)) {
        return NULL;
    }
    struct error *error = context->error;
    if (error->code != ERROR_UNSUPPORTED_OPERATOR && error->code != ERROR_INVALID_PROGRAM &&
        error->code != ERROR_UNKNOWN_SIZE && error->code != ERROR_RANK_LIMIT) {
        context_unwind(context);
    }
    const char *reason = context_copy(context, error->detail, strlen(error->detail) + 1, 1);
    error->code = ERROR_NONE;
    error->detail[0] = error->node[0] = error->source[0] = '\0';
    return reason;
}

void context_fail_within(struct context *context, const char *file, enum error_code malformed) {
    const struct error cause = *context->error;
    bool replaces = malformed && error_cause(cause.code) == CAUSE_MALFORMED;
    context_fail(context, replaces ? malformed : cause.code, "In %s: %s", file, cause.detail);
}

uint64_t context_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

void context_check_deadline(struct context *context) {
    if ((context->deadline && context_clock() > context->deadline) ||
        (context->abandoned && atomic_load(context->abandoned))) {
        context_fail(context, ERROR_DEADLINE, "Compiling took longer than it was given.");
    }
}

void context_fail_for_memory(struct context *context) {
    size_t limit = arena_limit(context->arena);
    bool in_megabytes = limit % (1 << 20) == 0;
    context_fail(context, ERROR_MEMORY_LIMIT, "The program needs more than its limit of %zu %s.",
                 in_megabytes ? limit >> 20 : limit, in_megabytes ? "MB" : "bytes");
}

struct span context_format_list(struct context *context, const char *format, va_list arguments) {
    char small[256];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(small, sizeof small, format, again);
    va_end(again);
    size_t size = length < 0 ? 0 : (size_t)length;
    char *text = context_alloc_raw(context, size + 1, 1);
    if (size < sizeof small) {
        memcpy(text, small, size);
        text[size] = '\0';
    } else {
        (void)vsnprintf(text, size + 1, format, arguments);
    }
    return (struct span){text, size};
}

struct span context_format(struct context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    struct span text = context_format_list(context, format, arguments);
    va_end(arguments);
    return text;
}
