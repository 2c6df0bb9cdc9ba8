/* libzip reads through a source of ours, since it does not tell where an entry's bytes lie and
 * sets no limit on the directory, which it keeps outside the arena. */
#include "proto/archive/zip_reader.h"

#include <errno.h>
#include <zip.h>

#include "proto/base/descriptor.h"

enum {
    COPY_BYTES = 128 * 1024,
    MAX_DIRECTORY_BYTES = 24 << 20, /* some 250,000 entries */
};

bool zip_reader_recognizes(struct span start) {
    return span_starts_with(start, SPAN("PK\3\4")) || span_starts_with(start, SPAN("PK\5\6"));
}

static bool same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool zip_input_check_unchanged(struct context *context, const struct zip_input *input) {
    struct stat now;
    if (!input->is_watched) {
        return false;
    }
    if (fstat(input->descriptor, &now) != 0 || now.st_size != input->status.st_size ||
        !same_time(now.st_mtim, input->status.st_mtim)) {
        context_fail(context, ERROR_IO,
                     "The input changed while it was read. Try again once nothing writes to it.");
    }
    return !same_time(now.st_ctim, input->status.st_ctim);
}

static zip_int64_t read_input(struct zip_reader *reader, void *room, uint64_t size) {
    const struct zip_input *input = &reader->input;
    size = size < input->size - reader->position ? size : input->size - reader->position;
    reader->bytes_read += size;
    if (!reader->zip && reader->bytes_read > MAX_DIRECTORY_BYTES) {
        zip_error_set(reader->failure, ZIP_ER_MEMORY, 0);
        return -1;
    }
    if (input->bytes) {
        memcpy(room, input->bytes + reader->position, size);
    } else if (!descriptor_read_at(input->descriptor, input->start + reader->position, room,
                                   size)) {
        zip_error_set(reader->failure, ZIP_ER_READ, errno);
        return -1;
    }
    reader->read_up_to = reader->position += size;
    return (zip_int64_t)size;
}

static zip_int64_t serve_libzip(void *state, void *data, zip_uint64_t size,
                                zip_source_cmd_t command) {
    struct zip_reader *reader = state;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_READ:
        return read_input(reader, data, size);
    case ZIP_SOURCE_SEEK: {
        zip_int64_t position = zip_source_seek_compute_offset(reader->position, reader->input.size,
                                                              data, size, reader->failure);
        reader->position = position < 0 ? reader->position : (uint64_t)position;
        return position < 0 ? -1 : 0;
    }
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)reader->position;
    case ZIP_SOURCE_STAT:
        *(zip_stat_t *)data = (zip_stat_t){.valid = ZIP_STAT_SIZE, .size = reader->input.size};
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(reader->failure, data, size);
    default:
        return 0; /* there is nothing to open, close or free */
    }
}

void zip_reader_open(struct context *context, struct zip_reader *reader, struct zip_input input) {
    *reader = (struct zip_reader){.context = context, .input = input};
    reader->buffer = context_alloc_raw(context, COPY_BYTES, 1);
    reader->failure = NEW(context, zip_error_t);
    zip_error_t reason;
    zip_error_init(&reason);
    zip_source_t *source = zip_source_function_create(serve_libzip, reader, &reason);
    reader->zip = source ? zip_open_from_source(source, ZIP_RDONLY, &reason) : NULL;
    if (reader->zip) {
        reader->entry_count = (uint64_t)zip_get_num_entries(reader->zip, 0);
        return;
    }
    if (reader->bytes_read > MAX_DIRECTORY_BYTES) {
        error_set(context->error, ERROR_BODY_LIMIT,
                  "The archive has too many entries: their directory is over %d MB.",
                  MAX_DIRECTORY_BYTES >> 20);
    } else {
        error_set(context->error, ERROR_INVALID_ARCHIVE,
                  "The input starts as an archive, but cannot be read as one (%s). It may be cut "
                  "short, or have been sent as text; with curl, use --data-binary.",
                  zip_error_strerror(&reason));
    }
    zip_source_free(source);
    zip_error_fini(&reason);
    context_unwind(context);
}

void zip_reader_close(struct zip_reader *reader) {
    if (reader->open_entry) {
        zip_fclose(reader->open_entry);
    }
    zip_discard(reader->zip);
    *reader = (struct zip_reader){0};
}

void zip_reader_fail(const struct zip_reader *reader, struct span name, const char *why) {
    zip_input_check_unchanged(reader->context, &reader->input);
    context_fail(reader->context, ERROR_INVALID_ARCHIVE,
                 "The archive's entry %.*s cannot be read: %s. Copy or export the file again.",
                 SPAN_ARGS(name), why);
}

struct zip_entry zip_reader_entry(const struct zip_reader *reader, uint64_t index) {
    zip_stat_t status;
    context_poll(reader->context);
    if (zip_stat_index(reader->zip, index, 0, &status) != 0) {
        zip_reader_fail(reader, SPAN("list"), zip_strerror(reader->zip));
    }
    if (status.encryption_method != ZIP_EM_NONE) {
        zip_reader_fail(reader, span_of(status.name), "it is encrypted");
    }
    return (struct zip_entry){index, span_of(status.name), status.size, status.crc,
                              status.comp_method != ZIP_CM_STORE};
}

bool zip_reader_find(const struct zip_reader *reader, const char *name, struct zip_entry *entry) {
    zip_int64_t index = zip_name_locate(reader->zip, name, 0);
    if (index >= 0) {
        *entry = zip_reader_entry(reader, (uint64_t)index);
    }
    return index >= 0;
}

uint64_t zip_reader_copy(struct zip_reader *reader, struct zip_entry entry, struct sink sink) {
    if (reader->open_entry) { /* left by a copy that failed */
        zip_fclose(reader->open_entry);
    }
    reader->open_entry = zip_fopen_index(reader->zip, entry.index, 0);
    if (!reader->open_entry) {
        zip_reader_fail(reader, entry.name, zip_strerror(reader->zip));
    }
    uint64_t copied = 0;
    for (zip_int64_t size; (size = zip_fread(reader->open_entry, reader->buffer, COPY_BYTES));) {
        if (size < 0) {
            zip_reader_fail(reader, entry.name, zip_file_strerror(reader->open_entry));
        }
        copied += (uint64_t)size;
        if (copied > entry.size) {
            break;
        }
        sink.write(sink.data, (struct span){reader->buffer, (size_t)size});
        context_check_deadline(reader->context);
    }
    if (copied != entry.size) {
        zip_reader_fail(reader, entry.name, "it does not have its stated size");
    }
    zip_fclose(reader->open_entry);
    reader->open_entry = NULL;
    return reader->read_up_to - entry.size;
}

static void append_bytes(void *end, struct span bytes) {
    memcpy(*(char **)end, bytes.data, bytes.size);
    *(char **)end += bytes.size;
}

struct span zip_reader_load(struct zip_reader *reader, struct zip_entry entry) {
    char *bytes = context_alloc_raw(reader->context, entry.size, 1);
    char *end = bytes;
    zip_reader_copy(reader, entry, (struct sink){append_bytes, &end});
    return (struct span){bytes, entry.size};
}
