/* The layout of an archive. */
#include "proto/archive/archive.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <unistd.h>

#include "proto/base/text.h"

#define EXPORT_IT "Export the model with torch.export.export and torch.export.save."

static struct span read_text(struct archive *archive, struct zip_entry entry) {
    return text_to_utf8(archive->context, zip_reader_load(&archive->zip, entry));
}

struct span archive_read_text(struct archive *archive, const char *path) {
    struct span name = context_format(archive->context, "%.*s%s", SPAN_ARGS(archive->root), path);
    struct zip_entry entry;
    return zip_reader_find(&archive->zip, name.data, &entry) ? read_text(archive, entry)
                                                             : (struct span){0};
}

/* The name of the first entry that matches, or NULL. */
static const char *find_entry(const struct archive *archive, const char *pattern, int flags) {
    for (uint64_t i = 0; i < archive->zip.entry_count; i++) {
        const char *name = zip_reader_entry(&archive->zip, i).name.data;
        if (fnmatch(pattern, name, flags) == 0) {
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
        {"*.pt2", ERROR_UNSUPPORTED_FORMAT,
         "a ZIP file with a .pt2 archive inside it. Unzip it, and use the .pt2 itself."},
        {"*/models/*.json", ERROR_UNSUPPORTED_FORMAT,
         "a ZIP file with an unpacked .pt2 archive in a subfolder. Zip only the folder that holds "
         "models/."},
        {"serialized_exported_program.json", ERROR_UNSUPPORTED_VERSION,
         "an archive in the older layout of PyTorch 2.7 and before. Load it with "
         "torch.export.load and save it again with a current PyTorch."},
        {"*/constants.pkl", ERROR_UNSUPPORTED_FORMAT,
         "a TorchScript file, as torch.jit.save writes. " EXPORT_IT},
        {"*/data.pkl", ERROR_UNSUPPORTED_FORMAT,
         "a pickle, as torch.save writes, and dealias never unpickles. " EXPORT_IT},
        {"*/data/aotinductor/*", ERROR_UNSUPPORTED_FORMAT,
         "an AOTInductor package, which holds machine code and no graph. " EXPORT_IT},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (find_entry(archive, kinds[i].pattern, 0)) {
            context_fail(archive->context, kinds[i].code, "The input is %s", kinds[i].what);
        }
    }
    context_fail(archive->context, ERROR_UNSUPPORTED_FORMAT,
                 "The input is a ZIP file with no FOLDER/models/NAME.json in it. " EXPORT_IT);
}

static void find_root(struct archive *archive) {
    const char *program = find_entry(archive, "*/models/*.json", FNM_PATHNAME);
    if (!program) {
        reject_foreign(archive);
    }
    archive->root = (struct span){program, strcspn(program, "/") + 1};
}

static void check_version(struct archive *archive) {
    struct span version = archive_read_text(archive, "archive_version");
    if (version.data && !span_equal(text_trim(version), SPAN("0"))) {
        context_fail(archive->context, ERROR_UNSUPPORTED_VERSION,
                     "The archive's layout has version %.*s, and this dealias reads version 0. "
                     "Upgrade dealias, or send just its models/model.json.",
                     version.size < 16 ? (int)version.size : 16, version.data);
    }
}

/* PyTorch loads no archive with a second root folder, or with anything else under models/. */
static void list_entry(struct archive *archive, struct zip_entry entry) {
    const char *path = entry.name.data + archive->root.size;
    if (!span_starts_with(entry.name, archive->root)) {
        zip_reader_fail(&archive->zip, entry.name, "it lies outside the root folder");
    }
    struct zip_entry found;
    if (zip_reader_find(&archive->zip, entry.name.data, &found) && found.index != entry.index) {
        context_fail(archive->context, ERROR_INVALID_ARCHIVE,
                     "The archive has two entries named %.*s, and readers differ on which one "
                     "counts. To replace an entry, write a new archive instead of appending.",
                     SPAN_ARGS(entry.name));
    }
    if (fnmatch("models/*.json", path, 0) == 0) {
        const char *name = path + strlen("models/");
        int length = (int)(strlen(name) - strlen(".json"));
        struct named_program *program = NEW(archive->context, struct named_program);
        program->name = context_format(archive->context, "%.*s", length, name);
        program->entry = entry.index;
        VECTOR_PUSH(archive->context, &archive->programs, program);
    } else if (fnmatch("models/*", path, 0) == 0) {
        zip_reader_fail(&archive->zip, entry.name, "only programs belong under models/");
    }
}

static void list_entries(struct archive *archive) {
    uint64_t limit = archive->settings.max_unpacked_size;
    for (uint64_t i = 0; i < archive->zip.entry_count; i++) {
        struct zip_entry entry = zip_reader_entry(&archive->zip, i);
        if (entry.size > limit - archive->unpacked_size) {
            context_fail(archive->context, ERROR_BODY_LIMIT,
                         "The archive unpacks to more than the limit of %" PRIu64 " bytes.", limit);
        }
        archive->unpacked_size += entry.size;
        if (!zip_entry_is_folder(entry)) {
            list_entry(archive, entry);
        }
    }
}

void archive_open(struct context *context, struct archive *archive, struct zip_input input,
                  struct archive_settings settings) {
    *archive = (struct archive){
        .context = context, .settings = settings, .unpacked_weights.descriptor = -1};
    zip_reader_open(context, &archive->zip, input);
    find_root(archive);
    list_entries(archive);
    check_version(archive);
    for (uint32_t i = 0; i < archive->programs.count; i++) {
        struct named_program *program = archive->programs.items[i];
        program->text = read_text(archive, zip_reader_entry(&archive->zip, program->entry));
        archive_list_weights(archive, program);
    }
}

void archive_close(struct archive *archive) {
    zip_reader_close(&archive->zip);
    if (archive->context && archive->unpacked_weights.descriptor >= 0) {
        close(archive->unpacked_weights.descriptor);
    }
    *archive = (struct archive){0};
}
