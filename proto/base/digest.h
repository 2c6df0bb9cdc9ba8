/* SHA-256, for where equal digests must mean equal bytes. */
#ifndef DEALIAS_PROTO_BASE_DIGEST_H
#define DEALIAS_PROTO_BASE_DIGEST_H

#include "proto/base/context.h"
#include "proto/base/sink.h"

struct digest {
    uint8_t bytes[32];
};

/* Of all that `write` sends to the sink. */
struct digest digest_of(void (*write)(const void *data, struct sink sink), const void *data);

/* In hexadecimal. */
const char *digest_text(struct context *context, struct digest digest);

#endif
