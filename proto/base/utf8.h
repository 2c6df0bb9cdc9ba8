/* UTF-8, as strictly as RFC 3629 has it: no overlong forms, no surrogates, nothing past
 * U+10FFFF. */
#ifndef DEALIAS_PROTO_BASE_UTF8_H
#define DEALIAS_PROTO_BASE_UTF8_H

#include "proto/base/span.h"

/* The length of the character at `at`, which is before `end`; 0 if it is malformed. */
size_t utf8_length(const char *at, const char *end);

/* Writes up to four bytes, and returns how many. */
size_t utf8_encode(uint32_t code_point, char *out);

/* Copies as much of `text` as fits into a C string of `room` bytes, with '?' for each NUL and each
 * byte of a malformed or cut character. `out` may be the text itself. */
void utf8_copy(char *out, size_t room, struct span text);

#endif
