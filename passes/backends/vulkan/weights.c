/* A weight as the device reads it. The runtime converts nothing as it uploads one. */
#include <inttypes.h>

#include "passes/backends/vulkan/graph.h"

struct converted {
    struct payload payload;
    const struct payload *original;
    enum dtype dtype;
};

struct conversion {
    enum dtype dtype;
    struct sink sink;
};

union element {
    int32_t integer;
    float real;
};

/* A 64-bit integer is known to fit in 32 bits. */
static union element convert_element(enum dtype dtype, const char *bytes) {
    if (dtype == DTYPE_BOOL) {
        return (union element){.real = *bytes ? 1 : 0};
    }
    int64_t wide;
    memcpy(&wide, bytes, sizeof wide);
    return (union element){.integer = (int32_t)wide};
}

/* A constant comes in pieces of whole elements. */
static void convert_piece(void *data, struct span piece) {
    const struct conversion *conversion = data;
    size_t width = (size_t)dtype_width(conversion->dtype);
    union element chunk[1024];
    size_t filled = 0;
    for (size_t at = 0; at < piece.size; at += width) {
        chunk[filled++] = convert_element(conversion->dtype, piece.data + at);
        if (filled == sizeof chunk / sizeof *chunk || at + width == piece.size) {
            conversion->sink.write(conversion->sink.data,
                                   (struct span){(const char *)chunk, filled * sizeof *chunk});
            filled = 0;
        }
    }
}

static void write_converted(const struct payload *payload, struct sink sink) {
    const struct converted *converted = (const struct converted *)payload;
    struct conversion conversion = {converted->dtype, sink};
    converted->original->write(converted->original, (struct sink){convert_piece, &conversion});
}

struct named_data vk_stored_weight(struct context *context, struct shared_memory *shared,
                                   const struct constant *constant) {
    enum dtype dtype = constant->layout->dtype;
    const struct payload *payload = constant_payload(shared->constants, constant);
    if (!shared->named_weights) {
        shared->named_weights = bundle_create(context);
    }
    const char *suffix = dtype == DTYPE_BOOL ? ".bool" : dtype == DTYPE_INT64 ? ".int64" : "";
    struct span key = context_format(context, "vulkan.%" PRIu32 "%s",
                                     bundle_add(shared->named_weights, payload, 1), suffix);
    if (*suffix) {
        struct converted *converted = NEW(context, struct converted);
        uint64_t size = payload->size / dtype_width(dtype) * sizeof(union element);
        *converted = (struct converted){{size, write_converted}, payload, dtype};
        payload = &converted->payload;
    }
    return (struct named_data){key.data, payload};
}
