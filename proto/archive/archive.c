/* Reads archives, with libzip. */
#include "proto/archive/archive_internal.h"

#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>
#include <zip.h>

#include "proto/archive/encoding.h"

enum {
    COPY_BYTES = 256 * 1024,
    /* libzip keeps its directory outside the arena, at some hundred bytes an entry. */
    MAX_ENTRIES = 200000,
};

#define EXPORT_IT "Export the model with torch.export.export and torch.export.save."

bool archive_recognize(struct span start) {
    return span_starts_with(start, SPAN("PK\3\4")) || span_starts_with(start, SPAN("PK\5\6"));
}

static _Noreturn void fail_entry(const struct archive *archive, struct span name, const char *why) {
    context_fail(archive->context, ERROR_INVALID_ARCHIVE,
                 "The archive's entry %.*s cannot be read: %s. Copy or export the file again.",
                 SPAN_ARGS(name), why);
}

struct archive_entry archive_entry(const struct archive *archive, uint64_t index) {
    zip_stat_t status;
    context_poll(archive->context);
    if (zip_stat_index(archive->zip, index, 0, &status) != 0) {
        fail_entry(archive, SPAN("list"), zip_strerror(archive->zip));
    }
    return (struct archive_entry){index, span_of(status.name), status.size, status.crc};
}

bool archive_entry_is_folder(struct archive_entry entry) {
    return entry.name.size > 0 && entry.name.data[entry.name.size - 1] == '/';
}

void archive_entry_copy(struct archive *archive, struct archive_entry entry, struct sink sink) {
    archive->open_entry = zip_fopen_index(archive->zip, entry.index, 0);
    if (!archive->open_entry) {
        fail_entry(archive, entry.name, zip_strerror(archive->zip));
    }
    uint64_t copied = 0;
    for (zip_int64_t size; (size = zip_fread(archive->open_entry, archive->buffer, COPY_BYTES));) {
        if (size < 0) {
            fail_entry(archive, entry.name, zip_file_strerror(archive->open_entry));
        }
        copied += (uint64_t)size;
        if (copied > entry.size) {
            break;
        }
        sink.write(sink.data, (struct span){archive->buffer, (size_t)size});
        context_check_deadline(archive->context);
    }
    if (copied != entry.size) {
        fail_entry(archive, entry.name, "it does not have its stated size");
    }
    zip_fclose(archive->open_entry);
    archive->open_entry = NULL;
}

static void append_bytes(void *end, struct span bytes) {
    *(char **)end = mempcpy(*(char **)end, bytes.data, bytes.size);
}

static struct span read_text(struct archive *archive, struct archive_entry entry) {
    char *text = context_alloc_raw(archive->context, entry.size, 1);
    char *end = text;
    archive_entry_copy(archive, entry, (struct sink){append_bytes, &end});
    return encoding_to_utf8(archive->context, (struct span){text, entry.size});
}

/* The text of the entry at `path` below the root; its data is NULL if there is none. */
static struct span read_optional(struct archive *archive, const char *path) {
    struct span name = context_format(archive->context, "%.*s%s", SPAN_ARGS(archive->root), path);
    zip_int64_t index = zip_name_locate(archive->zip, name.data, 0);
    return index < 0 ? (struct span){0} : read_text(archive, archive_entry(archive, index));
}

/* The name of the first entry that matches, or NULL. */
static const char *find_entry(const struct archive *archive, const char *pattern) {
    for (uint64_t i = 0; i < archive->entry_count; i++) {
        const char *name = archive_entry(archive, i).name.data;
        if (fnmatch(pattern, name, FNM_PATHNAME) == 0) {
            return name;
        }
    }
    return NULL;
}

static _Noreturn void reject_foreign(const struct archive *archive) {
    static const struct {
        const char *pattern;
        enum error_code code;
        const char *what;
    } kinds[] = {
        {"serialized_exported_program.json", ERROR_UNSUPPORTED_VERSION,
         "an archive in the older layout of PyTorch 2.7 and before. Load it with "
         "torch.export.load and save it again with a current PyTorch."},
        {"*/constants.pkl", ERROR_UNSUPPORTED_FORMAT,
         "a TorchScript file, as torch.jit.save writes. " EXPORT_IT},
        {"*/data.pkl", ERROR_UNSUPPORTED_FORMAT,
         "a pickle, as torch.save writes, and dealias never unpickles. " EXPORT_IT},
        {"*/data/aotinductor/*/*", ERROR_UNSUPPORTED_FORMAT,
         "an AOTInductor package, which holds machine code and no graph. " EXPORT_IT},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (find_entry(archive, kinds[i].pattern)) {
            context_fail(archive->context, kinds[i].code, "The input is %s", kinds[i].what);
        }
    }
    context_fail(archive->context, ERROR_UNSUPPORTED_FORMAT,
                 "The input is a ZIP file with no FOLDER/models/NAME.json in it. " EXPORT_IT);
}

static void find_root(struct archive *archive) {
    const char *program = find_entry(archive, "*/models/*.json");
    if (!program) {
        reject_foreign(archive);
    }
    archive->root = (struct span){program, strcspn(program, "/") + 1};
}

static void check_version(struct archive *archive) {
    struct span version = read_optional(archive, "archive_version");
    if (version.data && !span_equal(encoding_trim(version), SPAN("0"))) {
        context_fail(archive->context, ERROR_UNSUPPORTED_VERSION,
                     "The archive's layout has version %.*s, and this dealias reads version 0. "
                     "Upgrade dealias, or send just its models/model.json.",
                     version.size < 16 ? (int)version.size : 16, version.data);
    }
}

/* PyTorch loads no archive with a second root folder, or with anything else under models/. */
static void list_entry(struct archive *archive, struct archive_entry entry) {
    const char *path = entry.name.data + archive->root.size;
    if (!span_starts_with(entry.name, archive->root)) {
        fail_entry(archive, entry.name, "it lies outside the root folder");
    }
    if (fnmatch("models/*.json", path, 0) == 0) {
        const char *name = path + strlen("models/");
        int length = (int)(strlen(name) - strlen(".json"));
        struct archive_program program = {
            .name = context_format(archive->context, "%.*s", length, name), .entry = entry.index};
        VECTOR_PUSH(archive->context, &archive->programs, program);
    } else if (fnmatch("models/*", path, 0) == 0) {
        fail_entry(archive, entry.name, "only programs belong under models/");
    }
}

static void list_entries(struct archive *archive, uint64_t limit) {
    for (uint64_t i = 0; i < archive->entry_count; i++) {
        struct archive_entry entry = archive_entry(archive, i);
        if (entry.size > limit - archive->unpacked_size) {
            context_fail(archive->context, ERROR_BODY_LIMIT,
                         "The archive unpacks to more than the limit of %llu bytes. Send just its "
                         "models/model.json, use `dealias compile`, or raise --max-body.",
                         (unsigned long long)limit);
        }
        archive->unpacked_size += entry.size;
        if (!archive_entry_is_folder(entry)) {
            list_entry(archive, entry);
        }
    }
}

static void read_program(struct archive *archive, struct archive_program *program) {
    program->text = read_text(archive, archive_entry(archive, program->entry));
    /* Buffers that are not persistent are stored with the constants. */
    static const char *const kinds[] = {"weights", "constants"};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        struct span path = context_format(archive->context, "data/%s/%s_%s_config.json", kinds[i],
                                          program->name.data, kinds[i]);
        struct span config = read_optional(archive, path.data);
        if (config.data) {
            archive_read_shared_state(archive->context, config, path.data, &program->shared_state);
        }
    }
}

/* Takes over `source`, which is NULL if `reason` is already set. */
static void open_source(struct archive *archive, zip_source_t *source, zip_error_t *reason,
                        uint64_t limit) {
    archive->zip = source ? zip_open_from_source(source, ZIP_RDONLY, reason) : NULL;
    if (!archive->zip) {
        zip_source_free(source);
        error_set(archive->context->error, ERROR_INVALID_ARCHIVE,
                  "The input starts as an archive, but cannot be read as one (%s). It may be cut "
                  "short, or have been sent as text; with curl, use --data-binary.",
                  zip_error_strerror(reason));
        zip_error_fini(reason);
        context_unwind(archive->context);
    }
    archive->buffer = context_alloc_raw(archive->context, COPY_BYTES, 1);
    archive->entry_count = (uint64_t)zip_get_num_entries(archive->zip, 0);
    find_root(archive);
    list_entries(archive, limit);
    check_version(archive);
    for (uint32_t i = 0; i < archive->programs.count; i++) {
        read_program(archive, &archive->programs.items[i]);
    }
    struct span schemas = read_optional(archive, ARCHIVE_OP_SCHEMAS);
    if (schemas.data) {
        archive_read_op_schemas(archive->context, schemas, ARCHIVE_OP_SCHEMAS,
                                &archive->op_schemas);
    }
}

/* Counts the signatures of directory records, since libzip reads on past the stated number. */
static void check_entry_count(struct context *context, struct span bytes) {
    const char *end = bytes.data + bytes.size;
    size_t count = 0;
    for (const char *at = bytes.data; (at = memmem(at, (size_t)(end - at), "PK\1\2", 4)); at += 4) {
        if (++count > MAX_ENTRIES) {
            context_fail(context, ERROR_BODY_LIMIT,
                         "The archive has more than %d entries. Use `dealias compile`.",
                         MAX_ENTRIES);
        }
    }
}

void archive_open_bytes(struct context *context, struct archive *archive, struct span bytes,
                        size_t limit) {
    check_entry_count(context, bytes);
    zip_error_t reason;
    zip_error_init(&reason);
    archive->context = context;
    open_source(archive, zip_source_buffer_create(bytes.data, bytes.size, 0, &reason), &reason,
                limit);
}

void archive_open_file(struct context *context, struct archive *archive, int descriptor) {
    FILE *file = fdopen(dup(descriptor), "rb");
    if (!file) {
        context_fail(context, ERROR_IO, "Cannot read the archive: %s.", strerror(errno));
    }
    zip_error_t reason;
    zip_error_init(&reason);
    archive->context = context;
    zip_source_t *source = zip_source_filep_create(file, 0, -1, &reason);
    if (!source) {
        (void)fclose(file);
    }
    open_source(archive, source, &reason, UINT64_MAX);
}

void archive_close(struct archive *archive) {
    if (archive->open_entry) {
        zip_fclose(archive->open_entry);
    }
    zip_discard(archive->zip);
    archive->open_entry = NULL;
    archive->zip = NULL;
}
