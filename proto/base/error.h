/* An error as a value: a stable code, what to do about it, and where it is. */
#ifndef DEALIAS_PROTO_BASE_ERROR_H
#define DEALIAS_PROTO_BASE_ERROR_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

enum error_code {
    ERROR_NONE,
#define ERROR(enumerator, code, status, title) ERROR_##enumerator,
#include "proto/base/errors.def"
#undef ERROR
};

/* Owns its text, so it outlives the request's arena. A location that does not apply is empty. */
struct error {
    enum error_code code;
    char detail[768];
    bool has_offset;
    size_t offset;     /* in bytes, into the JSON text */
    char pointer[256]; /* RFC 6901 */
    char node[128];
    char source[256]; /* "model.py:41" */
};

/* Sets the code and the detail, leaves the location alone, and returns false. */
bool error_set(struct error *error, enum error_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void error_set_list(struct error *error, enum error_code code, const char *format,
                    va_list arguments) __attribute__((format(printf, 3, 0)));

const char *error_name(enum error_code code);
const char *error_title(enum error_code code);
int error_status(enum error_code code);

#endif
