/* What all work on one compilation shares: its arena, its deadline, and the one way out on an
 * error.
 *
 * `context_fail` does not return: it fills in the error and unwinds to `context_run`. That is safe
 * because code under `context_run` owns nothing but arena memory. Code that holds anything else
 * (a file, a buffer from malloc) must release it before it calls a function that takes a context.
 */
#ifndef DEALIAS_PROTO_BASE_CONTEXT_H
#define DEALIAS_PROTO_BASE_CONTEXT_H

#include <setjmp.h>
#include <stdatomic.h>
#include <stdint.h>

#include "proto/base/arena.h"
#include "proto/base/error.h"
#include "proto/base/span.h"

struct context {
    struct arena *arena;
    struct error *error;
    uint64_t deadline;            /* on `context_clock`; 0 for none */
    const atomic_bool *abandoned; /* if set by another thread, acts as the deadline; may be NULL */
    uint32_t polls;
    jmp_buf *escape;
    struct context *owner; /* if this is its scratch */
};

/* The same context, but its allocations last only until `context_drop_scratch`. */
struct context *context_scratch(struct context *context);

static inline void context_drop_scratch(struct context *context) {
    arena_drop_scratch(context->arena);
}

/* Calls `body`, and returns false if it failed. Calls may nest. */
bool context_run(struct context *context, void (*body)(void *data), void *data);

_Noreturn void context_fail(struct context *context, enum error_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* ---- Declining: how a rule, a decomposition or an evaluation says that it does not cover a call.
 * Outside an attempt, that refuses the program. ---- */

_Noreturn void context_decline(struct context *context, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static inline void context_decline_unless(struct context *context, bool condition,
                                          const char *reason) {
    if (!condition) {
        context_decline(context, "%s", reason);
    }
}

/* Calls `body`. Returns NULL if that ran to its end, or else why it declined, in the arena of
 * `context`. Arguments that do not fit what `body` expects of them count as declining. Any other
 * error, and above all an internal one, goes on unwinding. */
const char *context_attempt(struct context *context, void (*body)(void *data), void *data);

/* Unwinds with the error that is already in `context->error`. */
_Noreturn void context_unwind(struct context *context);

/* The same, but says in which `file` the error is. If that is malformed, the code becomes
 * `malformed` unless that is ERROR_NONE. */
_Noreturn void context_fail_within(struct context *context, const char *file,
                                   enum error_code malformed);

/* Monotonic nanoseconds. */
uint64_t context_clock(void);

void context_check_deadline(struct context *context);

/* Cheap enough for any loop whose length the input decides. */
static inline void context_poll(struct context *context) {
    if (++context->polls % 1024 == 0) {
        context_check_deadline(context);
    }
}

_Noreturn void context_fail_for_memory(struct context *context);

/* Memory for `count` items: uninitialized, zeroed or copied. Never NULL. */
static inline void *context_alloc_raw(struct context *context, size_t count, size_t size) {
    size_t bytes;
    void *memory =
        __builtin_mul_overflow(count, size, &bytes) ? NULL : arena_alloc(context->arena, bytes);
    if (!memory) {
        context_fail_for_memory(context);
    }
    return memory;
}

static inline void *context_alloc(struct context *context, size_t count, size_t size) {
    return memset(context_alloc_raw(context, count, size), 0, count * size);
}

static inline void *context_copy(struct context *context, const void *items, size_t count,
                                 size_t size) {
    void *copy = context_alloc_raw(context, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

#define NEW(context, type) ((type *)context_alloc(context, 1, sizeof(type)))
#define NEW_ARRAY(context, type, count) ((type *)context_alloc(context, count, sizeof(type)))
#define COPY_ARRAY(context, type, items, count)                                                    \
    ((type *)context_copy(context, items, count, sizeof(type)))

/* Formatted text in the arena, with a NUL after it. */
struct span context_format(struct context *context, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
struct span context_format_list(struct context *context, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

#endif
