#include "tests/support/zip.h"

#include <stdlib.h>
#include <zip.h>

struct span pack_zip(struct context *context, const struct packed_entry *entries, bool deflate) {
    size_t room = 1024;
    for (const struct packed_entry *entry = entries; entry->name; entry++) {
        room += 2 * (entry->bytes.size + strlen(entry->name)) + 256;
    }
    char *bytes = context_alloc_raw(context, room, 1);
    zip_source_t *file = zip_source_buffer_create(NULL, 0, 0, NULL);
    zip_t *zip = zip_open_from_source(file, ZIP_TRUNCATE, NULL);
    zip_source_keep(file);
    for (const struct packed_entry *entry = entries; entry->name; entry++) {
        zip_source_t *source = zip_source_buffer(zip, entry->bytes.data, entry->bytes.size, 0);
        zip_uint64_t index = (zip_uint64_t)zip_file_add(zip, entry->name, source, 0);
        zip_set_file_compression(zip, index, deflate ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0);
    }
    if (zip_close(zip) != 0 || zip_source_open(file) != 0) {
        abort();
    }
    size_t size = (size_t)zip_source_read(file, bytes, room);
    zip_source_close(file);
    zip_source_free(file);
    return (struct span){bytes, size};
}
