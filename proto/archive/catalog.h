/* Where the stored tensors of one program lie, whether in an archive or in the caller's memory. */
#ifndef DEALIAS_PROTO_ARCHIVE_CATALOG_H
#define DEALIAS_PROTO_ARCHIVE_CATALOG_H

#include "proto/base/map.h"
#include "proto/ir/weights.h"

struct stored_tensor {
    struct span name;
    const struct tensor_type *type; /* constant and countable; NULL if it is not known */
    uint64_t storage;
    uint64_t storage_size; /* in bytes */
    const char *defect;    /* why its bytes cannot be read, to follow its name; or NULL */
};

/* Starts as all zeros. */
struct catalog {
    struct weights weights; /* `catalog_init` sets `find`, and the owner `read` */
    struct context *context;
    void *owner;
    const char *absence; /* why a name may be missing, to follow that name */
    VECTOR(struct stored_tensor) tensors;
    struct name_set names; /* parallel to `tensors` */
};

/* The device of every stored tensor: once saved, its bytes lie in no other memory. */
extern const struct device catalog_device;

void catalog_init(struct context *context, struct catalog *catalog, const char *absence);

/* Returns false if the name is taken. */
bool catalog_add(struct catalog *catalog, struct stored_tensor tensor);

/* Whether `catalog_shared_state` tells all. Weights on the meta device do not show which are tied.
 */
enum tied_weights catalog_tied_weights(const struct catalog *catalog);

/* The names of the tensors that may have a byte in common with another. */
span_vector catalog_shared_state(const struct catalog *catalog);

#endif
