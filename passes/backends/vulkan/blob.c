/* Writes a graph as the blob of the Vulkan delegate. */
#include "proto/pte/blob.h"
#include "passes/backends/vulkan/graph.h"
#include "passes/constants/convert.h"

enum {
    MOST_INLINE_BYTES = 64, /* a name would take more room */

    FORMAT_UINT8 = 1,
    FORMAT_INT8 = 2,
    FORMAT_INT32 = 3,
    FORMAT_FLOAT = 5,
    STORAGE_BUFFER = 0,
    STORAGE_TEXTURE_3D = 1,
    WIDTH_PACKED = 0,
    CHANNELS_PACKED = 2,
};

struct writer {
    const struct vk_graph *graph;
    struct store *store;
    struct blob blob;
    int32_t *numbers; /* by value: one more than its index in the file, which has only those used */
    VECTOR(flat_ref) values;
};

static enum dtype stored_dtype(const struct vk_tensor *tensor) {
    if (tensor->contents && tensor->dtype == VK_BYTE) {
        return tensor->contents->layout->dtype;
    }
    return tensor->dtype == VK_INT32 ? DTYPE_INT32 : DTYPE_FLOAT32;
}

/* The runtime converts nothing as it uploads a weight. A 64-bit integer is known to fit. All but
 * the smallest weights are named data, which partitions and methods share. */
static int32_t write_weight(struct writer *writer, const struct vk_tensor *tensor) {
    enum dtype dtype = stored_dtype(tensor);
    struct context *context = writer->blob.data->context;
    struct stored *stored = store_add(writer->store, constant_cast(tensor->contents, dtype));
    const char *key = stored->payload.is_external ? digest_text(context, stored_digest(stored))
                      : stored->payload.size > MOST_INLINE_BYTES
                          ? context_format(context, "vulkan.%u", stored->number).data
                          : NULL;
    return (int32_t)blob_add_weight(&writer->blob, &stored->payload, key);
}

/* The default of both ids is 0, which is a real one, so "none" must be spelled out. */
static flat_ref write_tensor(struct writer *writer, const struct vk_tensor *tensor) {
    static const uint8_t formats[] = {[DTYPE_UINT8] = FORMAT_UINT8,
                                      [DTYPE_INT8] = FORMAT_INT8,
                                      [DTYPE_INT32] = FORMAT_INT32,
                                      [DTYPE_FLOAT32] = FORMAT_FLOAT};
    bool is_texture = tensor->layout == VK_TEXTURE;
    int32_t constant = tensor->contents ? write_weight(writer, tensor) : -1;
    flat_ref sizes =
        flat_vector(&writer->blob.flat, tensor->bounds, tensor->shape.rank, sizeof *tensor->bounds);
    return FLAT_TABLE(&writer->blob.flat, flat_int(1, formats[stored_dtype(tensor)]),
                      flat_object(sizes), flat_int(4, constant),
                      flat_int(4, (int64_t)tensor->object - 1),
                      flat_int(1, is_texture ? STORAGE_TEXTURE_3D : STORAGE_BUFFER),
                      flat_int(1, is_texture ? CHANNELS_PACKED : WIDTH_PACKED));
}

static flat_ref write_ids(struct writer *writer, const vk_id *ids, uint32_t count);

static flat_ref write_contents(struct writer *writer, const struct vk_value *value) {
    struct flat *flat = &writer->blob.flat;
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
                FLAT_TABLE(&writer->blob.flat, flat_int(1, value->kind), flat_object(contents));
            VECTOR_PUSH(writer->graph->context, &writer->values, table);
            writer->numbers[ids[i]] = (int32_t)writer->values.count;
        }
        numbers[i] = writer->numbers[ids[i]] - 1;
    }
    return flat_vector(&writer->blob.flat, numbers, count, sizeof *numbers);
}

static struct span write_graph(struct writer *writer) {
    const struct vk_graph *graph = writer->graph;
    struct flat *flat = &writer->blob.flat;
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
    flat_ref constants = flat_objects(flat, writer->blob.entries.items, writer->blob.entries.count);
    flat_ref shaders = flat_objects(flat, NULL, 0);
    flat_ref root = FLAT_TABLE(flat, flat_object(version), flat_object(chain), flat_object(values),
                               flat_object(inputs), flat_object(outputs), flat_object(constants),
                               flat_object(shaders));
    return flat_finish(flat, root, SPAN("VK00"));
}

void vk_write_blob(struct context *context, const struct vk_graph *graph,
                   struct shared_memory *shared, struct delegate *delegate) {
    struct writer writer = {graph,
                            shared->store,
                            {delegate, bundle_create(context), .flat = {.context = graph->context}},
                            .numbers = NEW_ARRAY(graph->context, int32_t, graph->values.count)};
    struct span table = write_graph(&writer);
    table.data = COPY_ARRAY(context, char, table.data, table.size);
    blob_finish(&writer.blob, "VH00", table);
}
