/* Bytes as people send them: compressed, in UTF-16, behind a byte-order mark, or not a program at
 * all. Results lie in the arena or in the input. */
#ifndef DEALIAS_PROTO_ARCHIVE_ENCODING_H
#define DEALIAS_PROTO_ARCHIVE_ENCODING_H

#include "proto/base/rope.h"

/* Inflates `bytes` if they are gzip, to at most `limit` bytes. */
struct span encoding_inflate(struct context *context, struct span bytes, size_t limit);

/* The gzip of a finished rope. */
struct rope encoding_deflate(struct context *context, const struct rope *text);

/* JSON text in UTF-8 without a byte-order mark. The reader validates the UTF-8. */
struct span encoding_to_utf8(struct context *context, struct span bytes);

/* Without the spaces and line ends around it. */
struct span encoding_trim(struct span text);

/* Fails if `bytes` are something that people take for an exported program, and says what. */
void encoding_reject_foreign(struct context *context, struct span bytes);

/* Turns into '?' each byte that is not UTF-8, and each control character but line feed and tab. */
void encoding_make_printable(char *text);

#endif
