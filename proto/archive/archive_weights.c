/* The weights of an archive. A config lists each tensor with the entry that holds its storage; the
 * number of that entry is the storage's. */
#include <errno.h>

#include "proto/archive/archive.h"
#include "proto/archive/saved_tensors.h"
#include "proto/base/descriptor.h"
#include "proto/base/json.h"
#include "proto/base/text.h"

#define REAL_WEIGHTS "Export the model with its real weights."

/* ---- Bytes ---- */

struct storage_place {
    const struct zip_input *file; /* NULL until the entry has passed its checksum */
    uint64_t start;
    const struct pickled_file *pickled; /* once the entry has been read as one */
};

static _Noreturn void fail_io(const struct archive *archive, const char *action) {
    context_fail(archive->context, ERROR_IO, "Cannot %s: %s.", action, strerror(errno));
}

static void unpack_bytes(void *data, struct span bytes) {
    struct archive *archive = data;
    struct zip_input *scratch = &archive->unpacked_weights;
    if (scratch->descriptor < 0) {
        scratch->descriptor = descriptor_open_scratch(archive->settings.scratch_folder);
    }
    if (scratch->descriptor < 0 || !descriptor_write(scratch->descriptor, bytes)) {
        fail_io(archive, "unpack the weights into a scratch file");
    }
    scratch->size += bytes.size;
    archive->settings.checked.write(archive->settings.checked.data, bytes);
}

/* Reads come in any order, which deflate does not allow, so a compressed entry is unpacked. */
static struct storage_place check_and_place(struct archive *archive, uint64_t storage) {
    struct zip_entry entry = zip_reader_entry(&archive->zip, storage);
    if (entry.compressed && !archive->settings.scratch_folder) {
        struct zip_input *unpacked = NEW(archive->context, struct zip_input);
        struct span bytes = zip_reader_load(&archive->zip, entry);
        archive->settings.checked.write(archive->settings.checked.data, bytes);
        unpacked->bytes = bytes.data;
        return (struct storage_place){.file = unpacked};
    }
    if (entry.compressed) {
        struct storage_place place = {&archive->unpacked_weights,
                                      .start = archive->unpacked_weights.size};
        zip_reader_copy(&archive->zip, entry, (struct sink){unpack_bytes, archive});
        return place;
    }
    return (struct storage_place){
        &archive->zip.input,
        .start = zip_reader_copy(&archive->zip, entry, archive->settings.checked)};
}

static const struct storage_place *place_of(struct archive *archive, uint64_t storage) {
    if (!archive->places) {
        if (span_equal(text_trim(archive_read_text(archive, "byteorder")), SPAN("big"))) {
            context_fail(
                archive->context, ERROR_WEIGHTS_NEEDED,
                "The weights are big-endian. Save the program on a little-endian machine.");
        }
        archive->places =
            NEW_ARRAY(archive->context, struct storage_place, archive->zip.entry_count);
    }
    struct storage_place *place = &archive->places[storage];
    if (!place->file) {
        *place = check_and_place(archive, storage);
    }
    return place;
}

static const void *read_storage(struct weights *weights, uint64_t storage, uint64_t offset,
                                size_t size, void *room) {
    struct archive *archive = ((struct catalog *)weights)->owner;
    if (size == 0) {
        return room;
    }
    const struct storage_place *place = place_of(archive, storage);
    if (place->file->bytes) {
        return place->file->bytes + place->start + offset;
    }
    if (!descriptor_read_at(place->file->descriptor, place->start + offset, room, size)) {
        int reason = errno;
        zip_input_check_unchanged(archive->context, place->file);
        errno = reason;
        fail_io(archive, "read the weights");
    }
    return room;
}

static void discard(void *data, struct span bytes) {
    (void)data;
    (void)bytes;
}

void archive_check_unchanged(struct archive *archive) {
    if (!zip_input_check_unchanged(archive->context, &archive->zip.input) || !archive->places) {
        return;
    }
    for (uint64_t i = 0; i < archive->zip.entry_count; i++) {
        if (archive->places[i].file == &archive->zip.input) {
            zip_reader_copy(&archive->zip, zip_reader_entry(&archive->zip, i),
                            (struct sink){discard, NULL});
        }
    }
}

/* ---- Pickled tensors. A file that cannot be read matters only if a weight in it is needed. ----
 */

struct pickled_file {
    struct archive *archive;
    struct zip_entry entry;
    stored_tensors tensors;
    const char *defect; /* or NULL */
};

static void list_pickled(void *data) {
    struct pickled_file *pickled = data;
    const struct storage_place *place = place_of(pickled->archive, pickled->entry.index);
    const char *bytes = place->file->bytes;
    struct zip_input file = {bytes ? bytes + place->start : NULL, place->file->descriptor,
                             .start = place->start, .size = pickled->entry.size};
    pickled->tensors = saved_tensors_list(pickled->archive->context, file);
}

/* Adds the tensors in an entry, with their names after `prefix`. Returns NULL, or else a defect. */
static const char *add_pickled(struct archive *archive, struct catalog *catalog, uint64_t storage,
                               struct span prefix) {
    struct context *context = archive->context;
    const struct pickled_file *pickled = archive->places ? archive->places[storage].pickled : NULL;
    if (!pickled) {
        struct pickled_file *file = NEW(context, struct pickled_file);
        *file = (struct pickled_file){archive, .entry = zip_reader_entry(&archive->zip, storage)};
        if (!context_run(context, list_pickled, file)) {
            enum error_code code = context->error->code;
            if (code != ERROR_INVALID_ARCHIVE && code != ERROR_WEIGHTS_NEEDED) {
                context_unwind(context);
            }
            file->defect = context_format(context, "is pickled in %s, which cannot be read: %s",
                                          file->entry.name.data, context->error->detail)
                               .data;
            *context->error = (struct error){0};
        }
        if (archive->places) {
            archive->places[storage].pickled = file;
        }
        pickled = file;
    }
    for (uint32_t i = 0; i < pickled->tensors.count; i++) {
        struct stored_tensor tensor = pickled->tensors.items[i];
        tensor.name = saved_tensors_path(context, prefix, tensor.name);
        tensor.storage = storage;
        catalog_add(catalog, tensor);
    }
    return pickled->defect;
}

/* ---- Configs ---- */

struct config {
    struct archive *archive;
    struct catalog *catalog;
    const char *kind; /* "weights" or "constants" */
    struct json json;
};

static sym read_extent(struct json *json) {
    const char *at = json_here(json);
    int64_t number = span_equal(json_open_union(json), SPAN("as_int")) ? json_integer(json) : -1;
    if (number < 0 || !sym_is_constant(number)) {
        json_fail(json, at, ERROR_INVALID_PROGRAM, "Expected a constant that is not negative.");
    }
    json_close_union(json);
    return number;
}

static const sym *read_extents(struct json *json, uint32_t *count) {
    sym extents[MAX_RANK];
    *count = 0;
    for (bool more = json_first_item(json); more; more = json_next_item(json)) {
        if (*count == MAX_RANK) {
            json_fail(json, json_here(json), ERROR_RANK_LIMIT,
                      "A tensor may have at most %d dimensions.", MAX_RANK);
        }
        extents[(*count)++] = read_extent(json);
    }
    return COPY_ARRAY(json->context, sym, extents, *count);
}

static uint8_t read_enumerator(struct json *json) {
    int64_t number = json_integer(json);
    return number >= 0 && number <= UINT8_MAX ? (uint8_t)number : 0;
}

static void read_type(struct json *json, struct stored_tensor *tensor) {
    struct tensor_type type = {.device = &catalog_device};
    uint32_t stride_count = 0;
    for (struct json_object meta = json_open_object(json); json_next_member(json, &meta);) {
        if (span_equal(meta.key, SPAN("dtype"))) {
            type.dtype = read_enumerator(json);
        } else if (span_equal(meta.key, SPAN("layout"))) {
            type.layout = read_enumerator(json);
        } else if (span_equal(meta.key, SPAN("sizes"))) {
            type.sizes = read_extents(json, &type.rank);
        } else if (span_equal(meta.key, SPAN("strides"))) {
            type.strides = read_extents(json, &stride_count);
        } else if (span_equal(meta.key, SPAN("storage_offset"))) {
            type.offset = read_extent(json);
        } else {
            json_skip(json);
        }
    }
    if (type.sizes && type.strides && stride_count == type.rank &&
        tensor_type_is_countable(&type)) {
        tensor->type = COPY_ARRAY(json->context, struct tensor_type, &type, 1);
    }
}

static bool has_elements(const struct tensor_type *type) {
    for (uint32_t d = 0; type && d < type->rank; d++) {
        if (type->sizes[d] == 0) {
            return false;
        }
    }
    return true;
}

static void locate(const struct config *config, struct stored_tensor *tensor, struct span file) {
    struct archive *archive = config->archive;
    struct span name = context_format(archive->context, "%.*sdata/%s/%.*s",
                                      SPAN_ARGS(archive->root), config->kind, SPAN_ARGS(file));
    struct zip_entry entry;
    if (!zip_reader_find(&archive->zip, name.data, &entry)) {
        /* An archive that was stripped of its weights still shows which of them are tied. */
        tensor->storage = span_hash(name) | UINT64_C(1) << 63;
        tensor->storage_size = file.size ? UINT64_MAX : 0;
        tensor->defect =
            context_format(archive->context,
                           "is missing: the archive has no %s. Save the program again.", name.data)
                .data;
        return;
    }
    tensor->storage = entry.index;
    tensor->storage_size = entry.size;
    if (entry.size == 0 && has_elements(tensor->type)) {
        tensor->defect = "has no data: it is on the meta device, or a fake tensor. " REAL_WEIGHTS;
    }
}

static void read_tensor(struct config *config, struct span name) {
    struct json *json = &config->json;
    struct stored_tensor tensor = {.name = name};
    struct span file = {0};
    bool pickled = false;
    for (struct json_object fields = json_open_object(json); json_next_member(json, &fields);) {
        if (span_equal(fields.key, SPAN("path_name"))) {
            file = json_string(json);
        } else if (span_equal(fields.key, SPAN("use_pickle"))) {
            pickled = json_bool(json);
        } else if (span_equal(fields.key, SPAN("tensor_meta")) && json_peek(json) == '{') {
            read_type(json, &tensor);
        } else {
            json_skip(json);
        }
    }
    locate(config, &tensor, file);
    if (pickled && !tensor.defect) {
        const char *defect = add_pickled(config->archive, config->catalog, tensor.storage, name);
        /* If the pickle was a tensor, that has the name already. */
        tensor.defect = defect ? defect : "is pickled, and is no tensor with data. " REAL_WEIGHTS;
    }
    catalog_add(config->catalog, tensor);
}

static void read_config(void *data) {
    struct config *config = data;
    struct json *json = &config->json;
    if (json_find(json, SPAN("config"))) {
        for (struct json_object names = json_open_object(json); json_next_member(json, &names);) {
            read_tensor(config, names.key);
        }
    }
}

/* PyTorch 2.8 has no config, but one pickle. Returns false if that cannot be read. */
static bool list_kind(struct archive *archive, struct named_program *program, const char *kind) {
    struct context *context = archive->context;
    const char *path =
        context_format(context, "data/%s/%s_%s_config.json", kind, program->name.data, kind).data;
    struct span text = archive_read_text(archive, path);
    struct config config = {archive, &program->catalog, kind, json_start(context, text)};
    if (text.data && !context_run(context, read_config, &config)) {
        context_fail_within(context, path, ERROR_INVALID_ARCHIVE);
    }
    struct span pickle = context_format(context, "%.*sdata/%s/%s.pt", SPAN_ARGS(archive->root),
                                        kind, program->name.data);
    struct zip_entry entry;
    const char *defect = !text.data && zip_reader_find(&archive->zip, pickle.data, &entry)
                             ? add_pickled(archive, &program->catalog, entry.index, SPAN(""))
                             : NULL;
    program->catalog.absence = defect ? defect : program->catalog.absence;
    return !defect;
}

void archive_list_weights(struct archive *archive, struct named_program *program) {
    struct catalog *catalog = &program->catalog;
    catalog_init(archive->context, catalog,
                 "is missing: no config under the archive's data/ lists it. Save the program "
                 "again with torch.export.save.");
    catalog->weights.read = read_storage;
    catalog->owner = archive;
    program->hides_tied_weights = !list_kind(archive, program, "weights");
    /* Buffers that are not persistent are here too. */
    program->hides_tied_weights |= !list_kind(archive, program, "constants");
}
