/* gzip through zlib, whose memory comes from the arena so that an error may unwind past it. */
#include "proto/archive/encoding.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    /* The work between two looks at the deadline. */
    STEP_BYTES = 64 * 1024,
    /* Deflate cannot shrink anything further. */
    LARGEST_RATIO = 1032,
};

static void *allocate(void *context, unsigned count, unsigned size) {
    return context_alloc_raw(context, count, size);
}

static void release(void *context, void *memory) {
    (void)context;
    (void)memory;
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Gives the stream the next step of `*input`, once it has used up the last. */
static void feed(z_stream *stream, struct span *input) {
    if (stream->avail_in == 0) {
        stream->next_in = (const Bytef *)input->data;
        stream->avail_in = (unsigned)smaller(input->size, STEP_BYTES);
        *input = (struct span){input->data + stream->avail_in, input->size - stream->avail_in};
    }
}

/* Like snprintf, returns the whole size even if only `capacity` bytes were kept. */
static size_t inflate_into(struct context *context, struct span input, char *output,
                           size_t capacity, size_t limit) {
    Bytef *dropped = context_alloc_raw(context, STEP_BYTES, 1);
    z_stream stream = {.zalloc = allocate, .zfree = release, .opaque = context};
    int status = inflateInit2(&stream, GZIP_WINDOW_BITS);
    size_t size = 0;
    while (status == Z_OK) {
        context_check_deadline(context);
        feed(&stream, &input);
        size_t room = size < capacity ? smaller(capacity - size, STEP_BYTES) : STEP_BYTES;
        stream.next_out = size < capacity ? (Bytef *)output + size : dropped;
        stream.avail_out = (unsigned)room;
        status = inflate(&stream, Z_NO_FLUSH);
        size += room - stream.avail_out;
        if (size > limit) {
            context_fail(context, ERROR_BODY_LIMIT,
                         "The input inflates to more than the limit of %zu bytes.", limit);
        }
        if (status == Z_STREAM_END && stream.avail_in + input.size > 0) {
            status = inflateReset(&stream); /* a file may have several members */
        }
    }
    if (status != Z_STREAM_END) {
        context_fail(context, ERROR_INVALID_ENCODING,
                     "The gzip data is damaged: %s. Send it again.",
                     stream.msg ? stream.msg : "it ends too early");
    }
    return size;
}

/* The size that the last member states, or 0 if it cannot be true. */
static size_t stated_size(struct span bytes, size_t limit) {
    size_t size = 0;
    for (size_t i = 1; i <= 4 && i <= bytes.size; i++) {
        size = size << 8 | (unsigned char)bytes.data[bytes.size - i];
    }
    return size <= limit && size / LARGEST_RATIO <= bytes.size ? size : 0;
}

/* The stated size is nearly always right. If not, the first pass has measured it, so that a small
 * body that inflates past the limit never gets that much memory. */
struct span encoding_inflate(struct context *context, struct span bytes, size_t limit) {
    if (!span_starts_with(bytes, SPAN("\x1F\x8B"))) {
        return bytes;
    }
    for (size_t capacity = stated_size(bytes, limit);;) {
        char *output = context_alloc_raw(context, capacity, 1);
        size_t size = inflate_into(context, bytes, output, capacity, limit);
        if (size <= capacity) {
            return (struct span){output, size};
        }
        capacity = size;
    }
}

#define EXPORT_IT "Export the model with torch.export.export and torch.export.save."
#define PICKLE "a pickle, as torch.save writes, and dealias never unpickles. " EXPORT_IT
#define UNPACK_IT ". Unpack it, or compress it with gzip."

void encoding_reject_foreign(struct context *context, struct span bytes) {
    static const struct {
        const char *start;
        const char *what;
    } formats[] = {
        {"\x80\x02", PICKLE},
        {"\x80\x03", PICKLE},
        {"\x80\x04", PICKLE},
        {"\x80\x05", PICKLE},
        {"\x28\xB5\x2F\xFD", "compressed with Zstandard" UNPACK_IT},
        {"\xFD\x37zXZ", "compressed with xz" UNPACK_IT},
        {"BZh", "compressed with bzip2" UNPACK_IT},
        {"\x1F\x8B", "compressed twice. Compress it once."},
        {"GGUF", "a GGUF file, which holds no graph. " EXPORT_IT},
        {"version https://git-lfs", "a Git LFS pointer. Fetch the file with `git lfs pull`."},
        {"--", "a form upload. Send the file itself, as `curl --data-binary @FILE` does."},
    };
    if (bytes.size == 0) {
        context_fail(context, ERROR_INVALID_JSON,
                     "The input is empty. Send a .pt2 archive or its models/model.json.");
    }
    if (bytes.size >= 8 && memcmp(bytes.data + 4, "ET12", 4) == 0) {
        context_fail(context, ERROR_UNSUPPORTED_FORMAT,
                     "The input is an ExecuTorch program already. Use the .pt2 that it came from.");
    }
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        if (span_starts_with(bytes, span_of(formats[i].start))) {
            context_fail(context, ERROR_UNSUPPORTED_FORMAT, "The input is %s", formats[i].what);
        }
    }
}
