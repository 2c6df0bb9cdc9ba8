#include "proto/base/error.h"

#include <stdio.h>

static const struct {
    const char *name;
    enum error_cause cause;
    const char *title;
} errors[] = {
    [ERROR_NONE] = {"none", CAUSE_INTERNAL, "No error"},
#define ERROR(enumerator, code, cause, title) [ERROR_##enumerator] = {code, cause, title},
#include "proto/base/errors.def"
#undef ERROR
};

void error_set_list(struct error *error, enum error_code code, const char *format,
                    va_list arguments) {
    error->code = code;
    (void)vsnprintf(error->detail, sizeof error->detail, format, arguments);
}

bool error_set(struct error *error, enum error_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, code, format, arguments);
    va_end(arguments);
    return false;
}

const char *error_name(enum error_code code) {
    return errors[code].name;
}

const char *error_title(enum error_code code) {
    return errors[code].title;
}

enum error_cause error_cause(enum error_code code) {
    return errors[code].cause;
}
