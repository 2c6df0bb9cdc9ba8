/* The blob of the Vulkan delegate: a header, the graph as a FlatBuffer, and then its numbers. All
 * other weights are named data of the file, which partitions and methods share. */
#include "passes/backends/vulkan/graph.h"
#include "proto/pte/flatbuffer.h"

enum {
    HEADER_BYTES = 30,
    BLOB_ALIGNMENT = 16,
    MOST_INLINE_BYTES = 64, /* a name would take more room */

    FORMAT_INT32 = 3,
    FORMAT_FLOAT = 5,
    STORAGE_BUFFER = 0,
    STORAGE_TEXTURE_3D = 1,
    WIDTH_PACKED = 0,
    CHANNELS_PACKED = 2,
};

struct writer {
    struct context *context; /* of the blob */
    const struct vk_graph *graph;
    struct shared_memory *shared;
    struct delegate *delegate;
    struct flat flat;
    struct bundle *weights;
    int32_t *numbers; /* by value: one more than its index in the file, which has only those used */
    VECTOR(flat_ref) values;
    VECTOR(flat_ref) constants;
};

static int32_t write_weight(struct writer *writer, const struct constant *constant) {
    struct flat *flat = &writer->flat;
    struct named_data weight = vk_stored_weight(writer->context, writer->shared, constant);
    uint64_t offset = UINT64_MAX;
    flat_ref key = 0;
    if (weight.payload->size <= MOST_INLINE_BYTES) {
        offset = bundle_place(writer->weights, weight.payload, BLOB_ALIGNMENT);
    } else {
        key = flat_string(flat, span_of(weight.key));
        VECTOR_PUSH(writer->context, &writer->delegate->named_data, weight);
    }
    flat_ref bytes = FLAT_TABLE(flat, flat_int(8, (int64_t)offset),
                                flat_int(8, (int64_t)weight.payload->size), flat_object(key));
    VECTOR_PUSH(writer->graph->context, &writer->constants, bytes);
    return (int32_t)writer->constants.count - 1;
}

/* The default of both ids is 0, which is a real one, so "none" must be spelled out. */
static flat_ref write_tensor(struct writer *writer, const struct vk_tensor *tensor) {
    bool is_texture = tensor->layout == VK_TEXTURE;
    int32_t constant = tensor->contents ? write_weight(writer, tensor->contents) : -1;
    flat_ref sizes =
        flat_vector(&writer->flat, tensor->bounds, tensor->shape.rank, sizeof *tensor->bounds);
    return FLAT_TABLE(
        &writer->flat, flat_int(1, tensor->dtype == VK_INT32 ? FORMAT_INT32 : FORMAT_FLOAT),
        flat_object(sizes), flat_int(4, constant), flat_int(4, (int64_t)tensor->object - 1),
        flat_int(1, is_texture ? STORAGE_TEXTURE_3D : STORAGE_BUFFER),
        flat_int(1, is_texture ? CHANNELS_PACKED : WIDTH_PACKED));
}

static flat_ref write_ids(struct writer *writer, const vk_id *ids, uint32_t count);

static flat_ref write_contents(struct writer *writer, const struct vk_value *value) {
    struct flat *flat = &writer->flat;
    switch (value->kind) {
    case VK_KIND_NONE:
        return FLAT_TABLE(flat, FLAT_ABSENT);
    case VK_KIND_INT:
        return FLAT_TABLE(flat, flat_int(8, value->integer));
    case VK_KIND_DOUBLE:
        return FLAT_TABLE(flat, flat_double(value->real));
    case VK_KIND_BOOL:
        return FLAT_TABLE(flat, flat_int(1, value->integer));
    case VK_KIND_SYM_INT:
        return FLAT_TABLE(flat, flat_int(4, value->integer));
    case VK_KIND_INT_LIST:
        return FLAT_TABLE(flat, flat_object(flat_vector(flat, value->integers, value->count, 8)));
    case VK_KIND_LIST:
        return FLAT_TABLE(flat, flat_object(write_ids(writer, value->items, value->count)));
    default:
        return write_tensor(writer, value->tensor);
    }
}

/* Each value is written when it is first named. */
static flat_ref write_ids(struct writer *writer, const vk_id *ids, uint32_t count) {
    int32_t *numbers = NEW_ARRAY(writer->graph->context, int32_t, count);
    for (uint32_t i = 0; i < count; i++) {
        if (!writer->numbers[ids[i]]) {
            const struct vk_value *value = &writer->graph->values.items[ids[i]];
            flat_ref contents = write_contents(writer, value);
            flat_ref table =
                FLAT_TABLE(&writer->flat, flat_int(1, value->kind), flat_object(contents));
            VECTOR_PUSH(writer->graph->context, &writer->values, table);
            writer->numbers[ids[i]] = (int32_t)writer->values.count;
        }
        numbers[i] = writer->numbers[ids[i]] - 1;
    }
    return flat_vector(&writer->flat, numbers, count, sizeof *numbers);
}

static struct span write_graph(struct writer *writer) {
    const struct vk_graph *graph = writer->graph;
    struct flat *flat = &writer->flat;
    flat_ref inputs = write_ids(writer, graph->inputs.items, graph->inputs.count);
    flat_ref *calls = NEW_ARRAY(graph->context, flat_ref, graph->calls.count);
    for (uint32_t i = 0; i < graph->calls.count; i++) {
        const struct vk_call *call = &graph->calls.items[i];
        flat_ref arguments = write_ids(writer, call->arguments, call->count);
        flat_ref name = flat_string(flat, span_of(call->name));
        calls[i] = FLAT_TABLE(flat, flat_int(4, i), flat_object(name), flat_object(arguments));
    }
    flat_ref outputs = write_ids(writer, graph->outputs.items, graph->outputs.count);
    flat_ref version = flat_string(flat, SPAN("0"));
    flat_ref chain = flat_objects(flat, calls, graph->calls.count);
    flat_ref values = flat_objects(flat, writer->values.items, writer->values.count);
    flat_ref constants = flat_objects(flat, writer->constants.items, writer->constants.count);
    flat_ref shaders = flat_objects(flat, NULL, 0);
    flat_ref root = FLAT_TABLE(flat, flat_object(version), flat_object(chain), flat_object(values),
                               flat_object(inputs), flat_object(outputs), flat_object(constants),
                               flat_object(shaders));
    return flat_finish(flat, root, SPAN("VK00"));
}

static char *put_number(char *at, uint64_t number, size_t width) {
    for (size_t i = 0; i < width; i++) {
        *at++ = (char)(number >> 8 * i);
    }
    return at;
}

void vk_write_blob(struct context *context, const struct vk_graph *graph,
                   struct shared_memory *shared, struct delegate *delegate) {
    struct writer writer = {context,
                            graph,
                            shared,
                            delegate,
                            {.context = graph->context},
                            bundle_create(context),
                            .numbers = NEW_ARRAY(graph->context, int32_t, graph->values.count)};
    struct span table = write_graph(&writer);
    table.data = COPY_ARRAY(context, char, table.data, table.size);

    char *header = NEW_ARRAY(context, char, HEADER_BYTES);
    struct bundle *blob = bundle_create(context);
    bundle_add(blob, payload_of_bytes(context, (struct span){header, HEADER_BYTES}), 1);
    uint64_t table_offset = bundle_place(blob, payload_of_bytes(context, table), BLOB_ALIGNMENT);
    uint64_t weights_offset = bundle_place(blob, &writer.weights->payload, BLOB_ALIGNMENT);

    static const char magic[8] = {0, 0, 0, 0, 'V', 'H', '0', '0'};
    memcpy(header, magic, sizeof magic);
    char *at = put_number(header + sizeof magic, HEADER_BYTES, 2);
    at = put_number(at, table_offset, 4);
    at = put_number(at, table.size, 4);
    at = put_number(at, weights_offset, 4);
    put_number(at, writer.weights->payload.size, 8);
    delegate->blob = &blob->payload;
}
