/* Where a large result is written, piece by piece. */
#ifndef DEALIAS_PROTO_BASE_SINK_H
#define DEALIAS_PROTO_BASE_SINK_H

#include "proto/base/span.h"

/* `write` may fail through the context, and must not keep `bytes`. */
struct sink {
    void (*write)(void *data, struct span bytes);
    void *data;
};

#define SPAN_OF_OBJECT(object) ((struct span){(const char *)&(object), sizeof(object)})

/* Sends each argument as an int64_t. */
#define SINK_NUMBERS(sink, ...)                                                                    \
    (sink).write((sink).data, SPAN_OF_OBJECT(((int64_t[]){__VA_ARGS__})))

#endif
