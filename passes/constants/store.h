/* The one store of a file's weights, which all its methods and delegates share. It keeps equal
 * bytes once. */
#ifndef DEALIAS_PASSES_CONSTANTS_STORE_H
#define DEALIAS_PASSES_CONSTANTS_STORE_H

#include "passes/constants/constant.h"
#include "proto/base/digest.h"

/* The dense elements of one or more constants. */
struct stored {
    struct payload payload;
    const struct constant *constant;
    uint32_t number; /* within the file */
    bool has_digest;
    struct digest digest;
};

struct store;
struct store *store_create(struct context *context);

/* Constants with equal bytes give the same result. */
struct stored *store_add(struct store *store, const struct constant *constant);

/* The first call reads all the bytes. */
struct digest stored_digest(struct stored *stored);

#endif
