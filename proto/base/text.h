/* Text as people save it, and text that is safe to show. Nothing here depends on the locale. */
#ifndef DEALIAS_PROTO_BASE_TEXT_H
#define DEALIAS_PROTO_BASE_TEXT_H

#include "proto/base/context.h"

/* UTF-8 without a byte-order mark, from UTF-8, UTF-16 or UTF-32. It lies in the arena or in
 * `bytes`. What was UTF-8 already is not validated. */
struct span text_to_utf8(struct context *context, struct span bytes);

/* Without the spaces and line ends around it. */
struct span text_trim(struct span text);

/* Makes one line of `text`. Line ends and tabs become spaces; bytes that are not UTF-8, and
 * characters that could drive a terminal or reorder the line, become '?'. */
void text_make_printable(char *text);

#endif
