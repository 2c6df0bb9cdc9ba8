/* The stored tensors of a program, by name. Their bytes lie outside the arena, in an archive or in
 * the caller's memory, and are read only when they are needed. */
#ifndef DEALIAS_PROTO_IR_WEIGHTS_H
#define DEALIAS_PROTO_IR_WEIGHTS_H

#include "proto/ir/graph.h"

/* What is known of which weights share storage. */
enum tied_weights {
    TIED_WEIGHTS_UNRECORDED, /* only what offsets and strides show, as in bare JSON */
    TIED_WEIGHTS_LISTED,
    TIED_WEIGHTS_HIDDEN, /* in a pickle, as PyTorch 2.8 saves weights */
};

/* A strided view of a storage. Every element lies within the storage. */
struct weight {
    const struct tensor_type *type; /* sizes, strides and offset are constants */
    uint64_t storage;               /* equal for tensors that share their bytes */
};

struct weights {
    /* The parameter, buffer or constant that `spec` names. Fails, naming it and the cause, if it is
     * missing, pickled, on the meta device, or longer than its storage. */
    struct weight (*find)(struct weights *weights, const struct input_spec *spec);

    /* `size` bytes of a storage, from `offset` on, in any alignment: where they already lie in
     * memory, or else in `room`, which holds that many. May fail through the context. */
    const void *(*read)(struct weights *weights, uint64_t storage, uint64_t offset, size_t size,
                        void *room);
};

#endif
