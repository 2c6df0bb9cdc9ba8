#include "proto/pte/blob.h"

enum {
    BLOB_ALIGNMENT = 16
};

struct __attribute__((packed)) blob_header {
    uint32_t zero;
    char magic[4];
    uint16_t size;
    uint32_t graph_offset;
    uint32_t graph_size;
    uint32_t data_offset;
    uint64_t data_size;
};

uint32_t blob_add_weight(struct blob *blob, const struct payload *payload, const char *key) {
    struct flat *flat = &blob->flat;
    uint64_t offset = key ? UINT64_MAX : bundle_place(blob->data, payload, BLOB_ALIGNMENT);
    flat_ref name = key ? flat_string(flat, span_of(key)) : 0;
    flat_ref entry = FLAT_TABLE(flat, flat_int(8, (int64_t)offset),
                                flat_int(8, (int64_t)payload->size), flat_object(name));
    VECTOR_PUSH(flat->context, &blob->entries, entry);
    if (key) {
        VECTOR_PUSH(blob->data->context, &blob->delegate->named_data,
                    ((struct named_data){key, payload}));
    }
    return blob->entries.count - 1;
}

void blob_finish(struct blob *blob, const char *magic, struct span graph) {
    struct context *context = blob->data->context;
    struct blob_header *header = NEW(context, struct blob_header);
    struct bundle *whole = bundle_create(context);
    bundle_add(whole, payload_of_bytes(context, SPAN_OF_OBJECT(*header)), 1);
    memcpy(header->magic, magic, sizeof header->magic);
    header->size = sizeof *header;
    header->graph_offset =
        (uint32_t)bundle_place(whole, payload_of_bytes(context, graph), BLOB_ALIGNMENT);
    header->graph_size = (uint32_t)graph.size;
    header->data_offset = (uint32_t)bundle_place(whole, &blob->data->payload, BLOB_ALIGNMENT);
    header->data_size = blob->data->payload.size;
    blob->delegate->blob = &whole->payload;
}
