/* An archive is refused, or else each weight that it hands out can be read within its entry.
 * Checksums stop most changes to a ZIP file, so an input that is JSON becomes the config of one. */
#include "proto/archive/archive.h"
#include "tests/fuzz/harness.h"
#include "tests/support/zip.h"

enum {
    MAX_UNPACKED = 4 << 20
};

struct subject {
    struct context *context;
    struct span bytes;
    struct archive archive;
    struct catalog *catalog;
    struct input_spec spec;
};

static void ignore(void *data, struct span bytes) {
    (void)data;
    (void)bytes;
}

static void read_last_element(void *data) {
    struct subject *subject = data;
    struct weights *weights = &subject->catalog->weights;
    struct weight weight = weights->find(weights, &subject->spec);
    int64_t last = weight.type->offset;
    for (uint32_t d = 0; d < weight.type->rank; d++) {
        if (weight.type->sizes[d] == 0) {
            return;
        }
        last += (weight.type->sizes[d] - 1) * weight.type->strides[d];
    }
    size_t width = (size_t)dtype_width(weight.type->dtype);
    uint64_t offset = (uint64_t)last * width;
    char room[16];
    const char *bytes = weights->read(weights, weight.storage, offset, width, room);
    FUZZ_REQUIRE(offset + width <= zip_reader_entry(&subject->archive.zip, weight.storage).size);
    (void)((const volatile char *)bytes)[width - 1]; /* for the sanitizer to see */
}

static void use_archive(void *data) {
    struct subject *subject = data;
    struct archive *archive = &subject->archive;
    archive_open(subject->context, archive,
                 (struct zip_input){.bytes = subject->bytes.data, .size = subject->bytes.size},
                 (struct archive_settings){MAX_UNPACKED, .checked = {ignore, NULL}});
    subject->catalog = &archive->programs.items[0]->catalog;
    FUZZ_REQUIRE(catalog_shared_state(subject->catalog).count != 1);
    for (uint32_t i = 0; i < subject->catalog->tensors.count; i++) {
        subject->spec.target = subject->catalog->tensors.items[i].name;
        FUZZ_REQUIRE(context_run(subject->context, read_last_element, subject) ||
                     error_cause(subject->context->error->code) != CAUSE_IO);
    }
    archive_write(archive, SPAN("{}"), (struct sink){ignore, NULL});
}

void fuzz_one(struct context *context, struct span input) {
    static const char zeros[768];
    struct subject subject = {.context = context, .bytes = input};
    if (!zip_reader_recognizes(input)) {
        const struct packed_entry entries[] = {
            {"m/models/model.json", SPAN("{}")},
            {"m/data/weights/model_weights_config.json", input},
            {"m/data/weights/weight_0", {zeros, sizeof zeros}},
            {"m/data/weights/weight_1", {zeros, sizeof zeros / 2}},
            {"m/data/weights/weight_2", {zeros, 0}},
            {0},
        };
        subject.bytes = pack_zip(context, entries, input.size % 2);
    }
    bool used = context_run(context, use_archive, &subject);
    archive_close(&subject.archive);
    if (!used) {
        context_unwind(context);
    }
}
