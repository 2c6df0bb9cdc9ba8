#include "proto/pte/data_file.h"

#include <stdlib.h>

#include "proto/base/digest.h"
#include "proto/pte/flatbuffer.h"

/* Follows the offset of the root. */
struct __attribute__((packed)) data_header {
    char identifier[4];
    char magic[4];
    uint32_t size; /* from `magic` on */
    uint64_t table_offset;
    uint64_t table_size;
    uint64_t segment_base;
    uint64_t segment_bytes;
};

static void add_entry(struct data_file *file, struct data_entry entry) {
    if (name_set_add(file->context, &file->keys, span_of(entry.data.key))) {
        VECTOR_PUSH(file->context, &file->entries, entry);
    }
}

void data_file_add_named(struct data_file *file, struct named_data data) {
    add_entry(file, (struct data_entry){.data = data});
}

static void write_payload(const void *data, struct sink sink) {
    const struct payload *payload = data;
    payload->write(payload, sink);
}

/* An entry has one shape, and tensors of several may share its bytes. */
const char *data_file_add_tensor(struct data_file *file, const struct tensor_slot *tensor,
                                 int scalar_type) {
    struct context *context = file->context;
    const char *key = map_find(&file->digests, (uintptr_t)tensor->contents);
    if (!key) {
        key = map_add(context, &file->digests, (uintptr_t)tensor->contents,
                      digest_text(context, digest_of(write_payload, tensor->contents)));
    }
    key = context_format(context, "%s.%s", key, dtype_name(tensor->dtype)).data;
    for (uint32_t d = 0; d < tensor->rank; d++) {
        key = context_format(context, "%s.%d", key, tensor->sizes[d]).data;
    }
    key = tensor->is_channels_last ? context_format(context, "%s.channels_last", key).data : key;
    add_entry(file, (struct data_entry){{key, tensor->contents}, tensor, scalar_type});
    return key;
}

static flat_ref write_layout(struct flat *flat, const struct data_entry *entry) {
    const struct tensor_slot *tensor = entry->tensor;
    uint8_t order[MAX_RUNTIME_RANK];
    for (uint32_t d = 0; d < tensor->rank; d++) {
        order[d] = (uint8_t)tensor_dim_order(tensor, d);
    }
    flat_ref sizes = flat_vector(flat, tensor->sizes, tensor->rank, sizeof *tensor->sizes);
    flat_ref dim_order = flat_vector(flat, order, tensor->rank, sizeof *order);
    return FLAT_TABLE(flat, flat_int(1, entry->scalar_type), flat_object(sizes),
                      flat_object(dim_order));
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const struct data_entry *)a)->data.key,
                  ((const struct data_entry *)b)->data.key);
}

const struct payload *data_file_finish(struct data_file *file) {
    struct context *context = file->context;
    struct flat *flat = &(struct flat){.context = context};
    struct bundle *data = bundle_create(context);
    uint32_t count = file->entries.count;
    flat_ref *names = NEW_ARRAY(context, flat_ref, count);
    flat_ref *segments = NEW_ARRAY(context, flat_ref, count);
    VECTOR_SORT(&file->entries, compare_keys);
    for (uint32_t i = 0; i < count; i++) {
        const struct data_entry *entry = &file->entries.items[i];
        uint64_t offset = bundle_place(data, entry->data.payload, SEGMENT_ALIGNMENT);
        /* The runtime loads each segment into memory of its own. */
        uint64_t size = entry->data.payload->size + (entry->tensor ? DELEGATE_SLACK : 0);
        segments[i] = FLAT_TABLE(flat, flat_int(8, (int64_t)offset), flat_int(8, (int64_t)size));
        flat_ref layout = entry->tensor ? write_layout(flat, entry) : 0;
        flat_ref key = flat_string(flat, span_of(entry->data.key));
        names[i] = FLAT_TABLE(flat, flat_object(key), flat_int(4, i), flat_object(layout));
    }
    bundle_add_zeros(data, DELEGATE_SLACK);
    flat_ref segment_table = flat_objects(flat, segments, count);
    flat_ref name_table = flat_objects(flat, names, count);
    flat_ref root =
        FLAT_TABLE(flat, FLAT_ABSENT, flat_object(segment_table), flat_object(name_table));

    struct data_header header = {{'F', 'T', '0', '1'},
                                 {'F', 'H', '0', '1'},
                                 sizeof header - sizeof header.identifier,
                                 .table_offset = sizeof root + sizeof header};
    struct span table = flat_finish(flat, root, SPAN_OF_OBJECT(header));
    struct bundle *whole = bundle_create(context);
    bundle_add(whole, payload_of_bytes(context, table), 1);
    header.table_size = table.size - header.table_offset;
    header.segment_base = bundle_place(whole, &data->payload, SEGMENT_ALIGNMENT);
    header.segment_bytes = data->payload.size;
    memcpy((char *)table.data + sizeof root, &header, sizeof header);
    return &whole->payload;
}
