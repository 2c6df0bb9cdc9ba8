/* A builder of FlatBuffers. The buffer grows from its end, so whatever a table refers to is built
 * before the table. */
#ifndef DEALIAS_PROTO_PTE_FLATBUFFER_H
#define DEALIAS_PROTO_PTE_FLATBUFFER_H

#include "proto/base/context.h"

/* The distance of an object from the end of the buffer; 0 for no object. */
typedef uint32_t flat_ref;

/* Starts as `{context}`. */
struct flat {
    struct context *context;
    char *end;
    size_t size;
    size_t capacity;
};

/* A field of a table. All zeros leaves it out, so that it has the schema's default. */
struct flat_field {
    uint8_t width;
    bool is_ref;
    uint64_t bits;
};

#define FLAT_ABSENT ((struct flat_field){0})

/* An integer, a boolean or an enumerator of `width` bytes, with a sign or without. */
static inline struct flat_field flat_int(uint8_t width, int64_t number) {
    return (struct flat_field){width, false, (uint64_t)number};
}

struct flat_field flat_float(float real);
struct flat_field flat_double(double real);

static inline struct flat_field flat_object(flat_ref ref) {
    return (struct flat_field){ref ? sizeof ref : 0, true, ref};
}

/* The fields in the schema's order. A union takes two: its tag, counted from 1, and its table. */
flat_ref flat_table(struct flat *flat, const struct flat_field *fields, uint32_t count);
#define FLAT_TABLE(flat, ...)                                                                      \
    flat_table(flat, (struct flat_field[]){__VA_ARGS__},                                           \
               sizeof((struct flat_field[]){__VA_ARGS__}) / sizeof(struct flat_field))

/* `count` scalars of `width` bytes each. */
flat_ref flat_vector(struct flat *flat, const void *items, uint32_t count, size_t width);
flat_ref flat_objects(struct flat *flat, const flat_ref *refs, uint32_t count);
flat_ref flat_string(struct flat *flat, struct span text);

/* The whole buffer, a multiple of 16 bytes long. `header` follows the offset of the root: it is the
 * file identifier, and perhaps more. The caller may still change those bytes. */
struct span flat_finish(struct flat *flat, flat_ref root, struct span header);

#endif
