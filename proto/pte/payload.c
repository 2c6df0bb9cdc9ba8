#include "proto/pte/payload.h"

struct bytes_payload {
    struct payload payload;
    const char *data;
};

static void write_bytes(const struct payload *payload, struct sink sink) {
    sink.write(sink.data,
               (struct span){((const struct bytes_payload *)payload)->data, payload->size});
}

const struct payload *payload_of_bytes(struct context *context, struct span bytes) {
    struct bytes_payload *payload = NEW(context, struct bytes_payload);
    *payload = (struct bytes_payload){{bytes.size, .write = write_bytes}, bytes.data};
    return &payload->payload;
}

static void write_zeros(struct sink sink, uint64_t count) {
    static const char zeros[128];
    while (count) {
        size_t size = count < sizeof zeros ? count : sizeof zeros;
        sink.write(sink.data, (struct span){zeros, size});
        count -= size;
    }
}

static void write_bundle(const struct payload *payload, struct sink sink) {
    const struct bundle *bundle = (const struct bundle *)payload;
    uint64_t written = 0;
    for (uint32_t i = 0; i < bundle->parts.count; i++) {
        const struct payload *part = bundle->parts.items[i];
        context_check_deadline(bundle->context);
        write_zeros(sink, bundle->offsets.items[i] - written);
        if (part->size) {
            part->write(part, sink);
        }
        written = bundle->offsets.items[i] + part->size;
    }
}

struct bundle *bundle_create(struct context *context) {
    struct bundle *bundle = NEW(context, struct bundle);
    bundle->payload.write = write_bundle;
    bundle->context = context;
    return bundle;
}

bool bundle_find(const struct bundle *bundle, const struct payload *part, uint32_t *index) {
    struct table_probe probe = table_probe(&bundle->by_address, hash_mix(0, (uintptr_t)part));
    for (uint32_t number; (number = table_next(&probe));) {
        if (bundle->parts.items[number - 1] == part) {
            *index = number - 1;
            return true;
        }
    }
    return false;
}

uint32_t bundle_add(struct bundle *bundle, const struct payload *part, uint64_t alignment) {
    uint32_t index;
    if (bundle_find(bundle, part, &index)) {
        return index;
    }
    uint64_t hash = hash_mix(0, (uintptr_t)part);
    uint64_t offset = align_up(bundle->payload.size, alignment);
    VECTOR_PUSH(bundle->context, &bundle->parts, part);
    VECTOR_PUSH(bundle->context, &bundle->offsets, offset);
    table_insert(bundle->context, &bundle->by_address, hash, bundle->parts.count);
    bundle->payload.size = offset + part->size;
    return bundle->parts.count - 1;
}

uint64_t bundle_place(struct bundle *bundle, const struct payload *part, uint64_t alignment) {
    uint32_t index = bundle_add(bundle, part, alignment);
    return bundle->offsets.items[index];
}

void bundle_add_zeros(struct bundle *bundle, size_t count) {
    struct span zeros = {NEW_ARRAY(bundle->context, char, count), count};
    bundle_add(bundle, payload_of_bytes(bundle->context, zeros), 1);
}
