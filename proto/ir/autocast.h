/* Autocast regions. `functionalize` inlines them and tags the nodes that ran inside, so that
 * writes, views and rewrites cross their borders freely. The regions are rebuilt at the end. */
#ifndef DEALIAS_PROTO_IR_AUTOCAST_H
#define DEALIAS_PROTO_IR_AUTOCAST_H

#include "proto/ir/graph.h"

/* The arguments of `wrap_with_autocast` that come before its body. */
enum {
    AUTOCAST_DEVICE,
    AUTOCAST_DTYPE,
    AUTOCAST_ENABLED,
    AUTOCAST_CACHE_ENABLED,
    AUTOCAST_SETTING_COUNT,
};

struct autocast {
    struct argument settings[AUTOCAST_SETTING_COUNT];
    const struct node *origin;
    const struct autocast *outer; /* within the same graph */
};

#endif
