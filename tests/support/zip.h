/* ZIP files made in the arena. */
#ifndef DEALIAS_TESTS_SUPPORT_ZIP_H
#define DEALIAS_TESTS_SUPPORT_ZIP_H

#include "proto/base/context.h"

struct packed_entry {
    const char *name;
    struct span bytes;
};

/* `entries` end with one that has no name. */
struct span pack_zip(struct context *context, const struct packed_entry *entries, bool deflate);

#endif
