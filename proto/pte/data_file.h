/* A .ptd file: weights under keys, which any number of .pte files may name. */
#ifndef DEALIAS_PROTO_PTE_DATA_FILE_H
#define DEALIAS_PROTO_PTE_DATA_FILE_H

#include "proto/pte/schedule.h"

struct data_entry {
    struct named_data data;
    const struct tensor_slot *tensor; /* if the runtime reads it, and not a delegate */
    int scalar_type;
};

/* It needs only its context to start. */
struct data_file {
    struct context *context;
    VECTOR(struct data_entry) entries;
    struct name_set keys;
    struct map digests; /* by payload */
};

void data_file_add_named(struct data_file *file, struct named_data data);

/* Returns the key of a constant. */
const char *data_file_add_tensor(struct data_file *file, const struct tensor_slot *tensor,
                                 int scalar_type);

/* The same entries give the same bytes, in whatever order they were added. */
const struct payload *data_file_finish(struct data_file *file);

#endif
