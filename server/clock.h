/* Times and durations in the server are nanoseconds on `context_clock`. */
#ifndef DEALIAS_SERVER_CLOCK_H
#define DEALIAS_SERVER_CLOCK_H

#include "proto/base/context.h"

#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

static inline double clock_seconds(uint64_t duration) {
    return (double)duration / SECOND;
}

static inline double clock_milliseconds(uint64_t duration) {
    return (double)duration / MILLISECOND;
}

/* A timeout holds for each gigabyte that is begun. */
static inline uint64_t clock_allowance(uint64_t timeout, uint64_t bytes) {
    return timeout * (1 + (bytes >> 30));
}

#endif
