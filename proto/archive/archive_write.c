/* Writes archives as PyTorch does: every entry stored, with its data aligned to 64 bytes so that a
 * runtime can map weights in place. libzip can neither align entries nor write to a pipe, and a
 * stored ZIP is only headers around bytes, so they are written here (PKWARE's APPNOTE, 4.3). */
#include "proto/archive/archive.h"

#include <zlib.h>

enum {
    ALIGNMENT = 64,
    LOCAL_HEADER = 0x04034B50,
    DIRECTORY_HEADER = 0x02014B50,
    DIRECTORY_END = 0x06054B50,
    ZIP64_DIRECTORY_END = 0x06064B50,
    ZIP64_DIRECTORY_END_SIZE = 44,
    ZIP64_LOCATOR = 0x07064B50,
    ZIP64_FIELD = 0x0001,
    PADDING_FIELD = 0x4246, /* "FB", as PyTorch names it */
    FIELD_HEADER_SIZE = 4,
    VERSION_PLAIN = 20,
    VERSION_ZIP64 = 45,
    FLAG_UTF8_NAME = 1 << 11,
    METHOD_STORED = 0,
    FIRST_OF_JANUARY_1980 = 0x21, /* no time of day: the same input gives the same bytes */
};

struct written_entry {
    struct zip_entry entry;
    uint64_t offset;
};

struct zip_writer {
    struct context *context;
    struct sink sink;
    uint64_t offset;   /* of the next byte, counting those that are pending */
    char pending[256]; /* the numbers of a header, so that they reach the sink together */
    size_t pending_size;
    VECTOR(struct written_entry) entries;
};

static void put_number(struct zip_writer *writer, uint64_t number, size_t width) {
    for (size_t i = 0; i < width; i++, number >>= 8) {
        writer->pending[writer->pending_size++] = (char)number;
    }
    writer->offset += width;
}

/* A number too large for its field becomes all ones, which refers the reader to its ZIP64 form. */
static void put_capped(struct zip_writer *writer, uint64_t number, size_t width) {
    put_number(writer, number >> 8 * width ? UINT64_MAX : number, width);
}

static void flush(struct zip_writer *writer) {
    if (writer->pending_size) {
        writer->sink.write(writer->sink.data, (struct span){writer->pending, writer->pending_size});
        writer->pending_size = 0;
    }
}

static void put_bytes(void *data, struct span bytes) {
    struct zip_writer *writer = data;
    flush(writer);
    writer->sink.write(writer->sink.data, bytes);
    writer->offset += bytes.size;
}

/* What the local header and the directory both say, up to the size of the extra fields. */
static void put_description(struct zip_writer *writer, struct zip_entry entry, bool zip64) {
    put_number(writer, zip64 ? VERSION_ZIP64 : VERSION_PLAIN, 2);
    put_number(writer, FLAG_UTF8_NAME, 2);
    put_number(writer, METHOD_STORED, 2);
    put_number(writer, 0, 2);
    put_number(writer, FIRST_OF_JANUARY_1980, 2);
    put_number(writer, entry.checksum, 4);
    put_number(writer, zip64 ? UINT32_MAX : entry.size, 4);
    put_number(writer, zip64 ? UINT32_MAX : entry.size, 4);
    put_number(writer, entry.name.size, 2);
}

static size_t zip64_field_size(size_t count) {
    return count ? FIELD_HEADER_SIZE + count * sizeof(uint64_t) : 0;
}

static void put_zip64_field(struct zip_writer *writer, const uint64_t *numbers, size_t count) {
    if (count) {
        put_number(writer, ZIP64_FIELD, 2);
        put_number(writer, count * sizeof *numbers, 2);
    }
    for (size_t i = 0; i < count; i++) {
        put_number(writer, numbers[i], sizeof *numbers);
    }
}

static void begin_entry(struct zip_writer *writer, struct zip_entry entry) {
    if (entry.name.size > UINT16_MAX) {
        context_fail(writer->context, ERROR_INVALID_ARCHIVE, "An entry's name is too long.");
    }
    VECTOR_PUSH(writer->context, &writer->entries, ((struct written_entry){entry, writer->offset}));
    size_t large = entry.size >= UINT32_MAX ? 2 : 0;
    put_number(writer, LOCAL_HEADER, 4);
    put_description(writer, entry, large);
    size_t fields = zip64_field_size(large) + FIELD_HEADER_SIZE;
    size_t padding = (0 - (writer->offset + 2 + entry.name.size + fields)) % ALIGNMENT;
    put_number(writer, fields + padding, 2);
    put_bytes(writer, entry.name);
    put_zip64_field(writer, (uint64_t[]){entry.size, entry.size}, large);
    put_number(writer, PADDING_FIELD, 2);
    put_number(writer, padding, 2);
    put_number(writer, 0, padding);
}

static void put_new_entry(struct zip_writer *writer, struct span name, const struct span *pieces,
                          size_t count) {
    struct zip_entry entry = {.name = name};
    for (size_t i = 0; i < count; i++) {
        entry.size += pieces[i].size;
        entry.checksum = crc32_z(entry.checksum, (const Bytef *)pieces[i].data, pieces[i].size);
    }
    begin_entry(writer, entry);
    for (size_t i = 0; i < count; i++) {
        put_bytes(writer, pieces[i]);
    }
}

static void put_directory_header(struct zip_writer *writer, struct written_entry written) {
    struct zip_entry entry = written.entry;
    size_t large = entry.size >= UINT32_MAX || written.offset >= UINT32_MAX ? 3 : 0;
    put_number(writer, DIRECTORY_HEADER, 4);
    put_number(writer, VERSION_ZIP64, 2);
    put_description(writer, entry, large);
    put_number(writer, zip64_field_size(large), 2);
    put_number(writer, 0, 10); /* no comment, the first disk, no attributes */
    put_number(writer, large ? UINT32_MAX : written.offset, 4);
    put_bytes(writer, entry.name);
    put_zip64_field(writer, (uint64_t[]){entry.size, entry.size, written.offset}, large);
}

static void put_zip64_end(struct zip_writer *writer, uint64_t start) {
    uint64_t end = writer->offset;
    put_number(writer, ZIP64_DIRECTORY_END, 4);
    put_number(writer, ZIP64_DIRECTORY_END_SIZE, 8);
    put_number(writer, VERSION_ZIP64, 2);
    put_number(writer, VERSION_ZIP64, 2);
    put_number(writer, 0, 8); /* disk numbers */
    put_number(writer, writer->entries.count, 8);
    put_number(writer, writer->entries.count, 8);
    put_number(writer, end - start, 8);
    put_number(writer, start, 8);

    put_number(writer, ZIP64_LOCATOR, 4);
    put_number(writer, 0, 4);
    put_number(writer, end, 8);
    put_number(writer, 1, 4); /* disks */
}

static void put_directory(struct zip_writer *writer) {
    uint64_t start = writer->offset;
    for (uint32_t i = 0; i < writer->entries.count; i++) {
        put_directory_header(writer, writer->entries.items[i]);
    }
    uint64_t size = writer->offset - start;
    if (writer->offset >= UINT32_MAX || writer->entries.count >= UINT16_MAX) {
        put_zip64_end(writer, start);
    }
    put_number(writer, DIRECTORY_END, 4);
    put_number(writer, 0, 4); /* disk numbers */
    put_capped(writer, writer->entries.count, 2);
    put_capped(writer, writer->entries.count, 2);
    put_capped(writer, size, 4);
    put_capped(writer, start, 4);
    put_number(writer, 0, 2); /* no comment */
    flush(writer);
}

void archive_write(struct archive *archive, struct span diagnostics, struct sink sink) {
    struct zip_writer writer = {.context = archive->context, .sink = sink};
    struct span report =
        context_format(archive->context, "%.*s" ARCHIVE_DIAGNOSTICS, SPAN_ARGS(archive->root));
    uint32_t next = 0;
    for (uint64_t i = 0; i < archive->zip.entry_count; i++) {
        struct zip_entry entry = zip_reader_entry(&archive->zip, i);
        if (next < archive->programs.count && archive->programs.items[next]->entry == i) {
            const struct rope *text = &archive->programs.items[next++]->compiled;
            put_new_entry(&writer, entry.name, text->pieces.items, text->pieces.count);
        } else if (!zip_entry_is_folder(entry) && !span_equal(entry.name, report)) {
            begin_entry(&writer, entry);
            zip_reader_copy(&archive->zip, entry, (struct sink){put_bytes, &writer});
        }
    }
    put_new_entry(&writer, report, &diagnostics, 1);
    put_directory(&writer);
}
