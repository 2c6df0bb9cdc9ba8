/* Reads a pickle as data. Nothing is imported or called: a call stays an object that holds the
 * name and the arguments. Time and memory are linear in the size of the pickle. */
#ifndef DEALIAS_PROTO_ARCHIVE_PICKLE_H
#define DEALIAS_PROTO_ARCHIVE_PICKLE_H

#include "proto/base/vector.h"

enum {
    MAX_PICKLE_BYTES = 16 << 20 /* some 100,000 tensors */
};

enum pickled_kind {
    PICKLED_OTHER, /* None, a boolean, a float, or an integer beyond 64 bits */
    PICKLED_INTEGER,
    PICKLED_STRING,
    PICKLED_SEQUENCE,
    PICKLED_DICTIONARY,
    PICKLED_NAME,       /* `text` is "module\nname" */
    PICKLED_CALL,       /* `text` is that of the name, and is empty if something else is called */
    PICKLED_PERSISTENT, /* a reference to something outside the pickle */
};

/* Objects may be shared, and may contain themselves. */
struct pickled {
    enum pickled_kind kind;
    int64_t integer;
    struct span text;                /* within the pickle */
    const struct pickled *arguments; /* of a call or a reference */

    /* Of a sequence. A dictionary has each key before its value, as has a call that is given items
     * later. */
    VECTOR(const struct pickled *) items;
};

/* Takes the opcodes that Python writes for protocol 2, which is `torch.save`'s. Fails with
 * ERROR_INVALID_ARCHIVE on any other, and on a malformed pickle. */
const struct pickled *pickle_read(struct context *context, struct span bytes);

#endif
