#include "proto/pte/flatbuffer.h"

#include <assert.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "FlatBuffers and weights are little-endian, and are copied as they are");

enum {
    MAX_FIELDS = 32,
    FIRST_CAPACITY = 1024,
    BUFFER_ALIGNMENT = 16,
};

/* Puts `size` zeros in front, the first of them aligned, and returns their address. */
static char *prepend(struct flat *flat, size_t size, size_t alignment) {
    size_t total = (flat->size + size + alignment - 1) / alignment * alignment;
    if (total > INT32_MAX) {
        context_fail(flat->context, ERROR_NOT_LOWERABLE,
                     "The program's instructions take more than the 2 GB that the format allows. "
                     "Split it into several files.");
    }
    if (total > flat->capacity) {
        flat->capacity = 2 * total + FIRST_CAPACITY;
        char *end = (char *)context_alloc_raw(flat->context, flat->capacity, 1) + flat->capacity;
        if (flat->size) {
            memcpy(end - flat->size, flat->end - flat->size, flat->size);
        }
        flat->end = end;
    }
    char *start = memset(flat->end - total, 0, total - flat->size);
    flat->size = total;
    return start;
}

static void put_offset(const struct flat *flat, char *at, flat_ref ref) {
    uint32_t offset = (uint32_t)(flat->end - at) - ref;
    memcpy(at, &offset, sizeof offset);
}

struct flat_field flat_float(float real) {
    struct flat_field field = {.width = sizeof real};
    memcpy(&field.bits, &real, sizeof real);
    return field;
}

struct flat_field flat_double(double real) {
    struct flat_field field = {.width = sizeof real};
    memcpy(&field.bits, &real, sizeof real);
    return field;
}

flat_ref flat_table(struct flat *flat, const struct flat_field *fields, uint32_t count) {
    assert(count <= MAX_FIELDS);
    uint16_t vtable[2 + MAX_FIELDS] = {(uint16_t)((2 + count) * sizeof *vtable)};
    size_t size = sizeof(int32_t);
    size_t alignment = sizeof(int32_t);
    for (uint32_t i = 0; i < count; i++) {
        size_t width = fields[i].width;
        if (width) {
            size = (size + width - 1) / width * width;
            vtable[2 + i] = (uint16_t)size;
            size += width;
            alignment = width > alignment ? width : alignment;
        }
    }
    vtable[1] = (uint16_t)size;
    char *table = prepend(flat, size, alignment);
    flat_ref ref = (flat_ref)flat->size;
    int32_t to_vtable = vtable[0];
    memcpy(table, &to_vtable, sizeof to_vtable);
    for (uint32_t i = 0; i < count; i++) {
        if (fields[i].width && fields[i].is_ref) {
            put_offset(flat, table + vtable[2 + i], (flat_ref)fields[i].bits);
        } else {
            memcpy(table + vtable[2 + i], &fields[i].bits, fields[i].width);
        }
    }
    memcpy(prepend(flat, vtable[0], sizeof *vtable), vtable, vtable[0]);
    return ref;
}

static flat_ref prepend_count(struct flat *flat, uint32_t count) {
    memcpy(prepend(flat, sizeof count, sizeof count), &count, sizeof count);
    return (flat_ref)flat->size;
}

flat_ref flat_vector(struct flat *flat, const void *items, uint32_t count, size_t width) {
    if (count) {
        size_t alignment = width > sizeof count ? width : sizeof count;
        memcpy(prepend(flat, count * width, alignment), items, count * width);
    } else {
        prepend(flat, sizeof(int64_t), sizeof(int64_t));
    }
    return prepend_count(flat, count);
}

flat_ref flat_objects(struct flat *flat, const flat_ref *refs, uint32_t count) {
    for (uint32_t i = count; i-- > 0;) {
        char *at = prepend(flat, sizeof *refs, sizeof *refs);
        put_offset(flat, at, refs[i]);
    }
    return prepend_count(flat, count);
}

flat_ref flat_string(struct flat *flat, struct span text) {
    char *at = prepend(flat, text.size + 1, sizeof(uint32_t));
    if (text.size) {
        memcpy(at, text.data, text.size);
    }
    return prepend_count(flat, (uint32_t)text.size);
}

struct span flat_finish(struct flat *flat, flat_ref root, struct span header) {
    char *start = prepend(flat, sizeof root + header.size, BUFFER_ALIGNMENT);
    put_offset(flat, start, root);
    memcpy(start + sizeof root, header.data, header.size);
    return (struct span){start, flat->size};
}
