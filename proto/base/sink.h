/* Where a large result is written, piece by piece. */
#ifndef DEALIAS_PROTO_BASE_SINK_H
#define DEALIAS_PROTO_BASE_SINK_H

#include "proto/base/span.h"

/* `write` may fail through the context, and must not keep `bytes`. */
struct sink {
    void (*write)(void *data, struct span bytes);
    void *data;
};

#endif
