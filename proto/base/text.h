/* Text as people save it, and text that is safe to show. Nothing here depends on the locale. */
#ifndef DEALIAS_PROTO_BASE_TEXT_H
#define DEALIAS_PROTO_BASE_TEXT_H

#include "proto/base/rope.h"

/* UTF-8 without a byte-order mark, from UTF-8, UTF-16 or UTF-32. It lies in the arena or in
 * `bytes`. What was UTF-8 already is not validated. */
struct span text_to_utf8(struct context *context, struct span bytes);

/* Without the spaces and line ends around it. */
struct span text_trim(struct span text);

/* Takes the next word off a list that commas or spaces separate. Empty at the end. */
struct span text_take_word(struct span *list);

/* A copy with a NUL after it, and with '?' for each NUL in it and each byte that is not UTF-8. */
struct span text_mend(struct context *context, struct span text);

/* Whether a character in it could drive a terminal, end the line or reorder it. */
bool text_has_controls(struct span text);

/* Makes one line of `text`. Line ends and tabs become spaces; other such characters, and bytes that
 * are not UTF-8, become '?'. */
void text_make_printable(char *text);

/* Appends UTF-8 as a JSON string in which all such characters are escaped. */
void text_quote(struct context *context, struct rope *out, struct span text);

#endif
