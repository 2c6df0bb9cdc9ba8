/* Bytes as people send them: compressed, or not a program at all. */
#ifndef DEALIAS_PROTO_ARCHIVE_ENCODING_H
#define DEALIAS_PROTO_ARCHIVE_ENCODING_H

#include "proto/base/context.h"

/* Inflates `bytes` into the arena if they are gzip, to at most `limit` bytes. */
struct span encoding_inflate(struct context *context, struct span bytes, size_t limit);

/* Fails if `bytes` are something that people take for an exported program, and says what. */
void encoding_reject_foreign(struct context *context, struct span bytes);

#endif
