/* An error as a value: a stable code, what to do about it, and where it is. */
#ifndef DEALIAS_PROTO_BASE_ERROR_H
#define DEALIAS_PROTO_BASE_ERROR_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

enum error_code {
    ERROR_NONE,
#define ERROR(enumerator, code, cause, title) ERROR_##enumerator,
#include "proto/base/errors.def"
#undef ERROR
};

enum error_cause {
    CAUSE_MALFORMED,
    CAUSE_REFUSED, /* the program is valid, and we cannot compile it rightly */
    CAUSE_LIMIT,
    CAUSE_TIMEOUT,
    CAUSE_INTERNAL,
    CAUSE_IO,
};

enum {
    ERROR_DETAIL_SIZE = 4096,
    ERROR_PLACE_SIZE = 256,
};

/* Owns its text, so it outlives the arena. A location that does not apply is empty. */
struct error {
    enum error_code code;
    char detail[ERROR_DETAIL_SIZE];
    bool has_offset;
    size_t offset;                  /* in bytes, into the JSON text */
    char pointer[ERROR_PLACE_SIZE]; /* RFC 6901 */
    char node[ERROR_PLACE_SIZE];
    char source[ERROR_PLACE_SIZE]; /* "model.py:41" */
};

/* Sets the code and the detail, leaves the location alone, and returns false. */
bool error_set(struct error *error, enum error_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void error_set_list(struct error *error, enum error_code code, const char *format,
                    va_list arguments) __attribute__((format(printf, 3, 0)));

const char *error_name(enum error_code code);
const char *error_title(enum error_code code);
enum error_cause error_cause(enum error_code code);

#endif
