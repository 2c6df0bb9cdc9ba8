/* Reads an input program: PyTorch's `models/model.json`, bare or in an envelope.
 *
 * The result points into `body`, which must outlive it. What is read is consistent: every value is
 * defined once, before its uses, and is in the table of its kind; the signature matches the graph;
 * constant sizes are not negative, and a tensor's bytes can be counted in 63 bits. Whether
 * arguments fit their operators is for the passes to check. */
#ifndef DEALIAS_PROTO_EXPORT_READER_H
#define DEALIAS_PROTO_EXPORT_READER_H

#include "proto/ir/weights.h"

/* A member of the envelope, spelled as it would be in a query: `true`, `cse,dce`. */
struct request_option {
    struct span name;
    struct span value;
};

struct request {
    struct program *program;
    span_vector op_schemas;
    span_vector shared_state;       /* parameters and buffers that share storage with another */
    enum tied_weights tied_weights; /* `"shared_state": null` says that they are hidden */
    VECTOR(struct request_option) options;
};

struct request request_read(struct context *context, struct span body);

#endif
