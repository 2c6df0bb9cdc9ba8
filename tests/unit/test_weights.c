#include <unistd.h>

#include "proto/archive/archive.h"
#include "proto/base/descriptor.h"
#include "tests/support/sandbox.h"
#include "tests/support/zip.h"

/* A matrix of bytes in a config. */
#define MATRIX(name, file, rows, columns, row_stride, column_stride, offset)                       \
    "\"" name "\": {\"path_name\": \"" file "\", \"use_pickle\": false, \"tensor_meta\": "         \
    "{\"dtype\": 1, \"layout\": 7, \"sizes\": [{\"as_int\": " #rows "}, {\"as_int\": " #columns    \
    "}], \"strides\": [{\"as_int\": " #row_stride "}, {\"as_int\": " #column_stride                \
    "}], \"storage_offset\": {\"as_int\": " #offset "}}}"

static struct span with_config(struct context *context, const char *tensors, bool deflate) {
    const struct packed_entry entries[] = {
        {"m/models/model.json", SPAN("{}")},
        {"m/data/weights/digits", SPAN("0123456789")},
        {"m/data/weights/letters", SPAN("abcdefghijkl")},
        {"m/data/weights/empty", SPAN("")},
        {"m/data/weights/model_weights_config.json",
         context_format(context, "{\"config\": {%s}}", tensors)},
        {0},
    };
    return pack_zip(context, entries, deflate);
}

static void ignore(void *data, struct span bytes) {
    (void)data;
    (void)bytes;
}

static struct catalog *open_input(struct context *context, struct archive *archive,
                                  struct zip_input input) {
    archive_open(context, archive, input,
                 (struct archive_settings){UINT64_MAX, .checked = {ignore, NULL}});
    return &archive->programs.items[0]->catalog;
}

static struct zip_input in_memory(struct span zip) {
    return (struct zip_input){.bytes = zip.data, .size = zip.size};
}

static void assert_reads(struct weights *weights, const char *name, uint64_t offset,
                         const char *expected) {
    char room[16];
    struct weight weight = weights->find(weights, &(struct input_spec){.target = span_of(name)});
    const void *bytes = weights->read(weights, weight.storage, offset, strlen(expected), room);
    assert_memory_equal(bytes, expected, strlen(expected));
}

static void reads_in_any_order_from_any_kind_of_archive(struct context *context) {
    const char *config =
        MATRIX("a", "digits", 2, 5, 5, 1, 0) "," MATRIX("b", "letters", 2, 2, 1, 4, 3);
    for (int kind = 0; kind < 4; kind++) {
        struct span zip = with_config(context, config, kind & 1);
        struct zip_input file = {.descriptor = descriptor_open_scratch(descriptor_scratch_folder()),
                                 .size = zip.size};
        assert_true(descriptor_write(file.descriptor, zip));
        struct archive archive;
        struct weights *weights =
            &open_input(context, &archive, kind & 2 ? file : in_memory(zip))->weights;
        assert_reads(weights, "b", 9, "jkl");
        assert_reads(weights, "a", 0, "0123456789");
        assert_reads(weights, "b", 0, "ab");
        const struct tensor_type *type =
            weights->find(weights, &(struct input_spec){.target = SPAN("b")}).type;
        assert_true(type->offset == 3 && type->strides[1] == 4 && type->dtype == DTYPE_UINT8);
        archive_close(&archive);
        close(file.descriptor);
    }
}

static void read_a(void *weights) {
    assert_reads(weights, "a", 0, "0");
}

static void assert_refused(struct context *context, struct span zip, const char *words) {
    struct archive archive;
    struct error error =
        sandbox_expect_failure(context, read_a, open_input(context, &archive, in_memory(zip)));
    archive_close(&archive);
    if (!strstr(error.detail, words)) {
        fail_msg("\"%s\" lacks \"%s\"", error.detail, words);
    }
}

static void says_why_a_weight_cannot_be_read(struct context *context) {
    static const char *const cases[][2] = {
        {MATRIX("b", "digits", 1, 1, 1, 1, 0), "`a` is missing: no config"},
        {MATRIX("a", "gone", 1, 1, 1, 1, 0), "has no m/data/weights/gone"},
        {MATRIX("a", "digits", 2, 5, 5, 1, 1), "needs 11 bytes, and its storage has 10"},
        {MATRIX("a", "empty", 1, 1, 1, 1, 0), "meta device"},
        {MATRIX("a", "digits", 4611686018427387904, 4, 4, 1, 0), "not a dense tensor"},
        {"\"a\": {\"path_name\": \"digits\", \"use_pickle\": true}", "is pickled"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_refused(context, with_config(context, cases[i][0], false), cases[i][1]);
    }
    struct span damaged = with_config(context, MATRIX("a", "digits", 1, 1, 1, 1, 0), false);
    *(char *)memmem(damaged.data, damaged.size, "56789", 5) = 'x';
    assert_refused(context, damaged, "CRC");
    const struct packed_entry old[] = {
        {"m/models/model.json", SPAN("{}")}, {"m/data/weights/model.pt", SPAN("PK")}, {0}};
    assert_refused(context, pack_zip(context, old, false),
                   "is pickled in m/data/weights/model.pt, which cannot be read");
}

static struct stored_tensor random_matrix(struct context *context, uint64_t *state) {
    sym *numbers = NEW_ARRAY(context, sym, 5);
    for (int i = 0; i < 5; i++) {
        *state = hash_mix(*state, 1);
        numbers[i] = (sym)(*state >> 33) % (i < 2 ? 4 : 9);
    }
    struct tensor_type type = {.dtype = *state & 1 ? DTYPE_INT16 : DTYPE_UINT8,
                               .rank = 2,
                               .sizes = numbers,
                               .strides = numbers + 2,
                               .offset = numbers[4]};
    return (struct stored_tensor){.type = COPY_ARRAY(context, struct tensor_type, &type, 1),
                                  .storage_size = 128};
}

static void mark_bytes(const struct tensor_type *type, uint8_t bit, uint8_t owners[128]) {
    int64_t width = dtype_width(type->dtype);
    for (int64_t i = 0; i < type->sizes[0] * type->sizes[1] * width; i++) {
        int64_t element = i / width;
        int64_t at = type->offset + element / type->sizes[1] * type->strides[0] +
                     element % type->sizes[1] * type->strides[1];
        owners[at * width + i % width] |= bit;
    }
}

static void finds_every_byte_in_common(struct context *context) {
    uint64_t state = 1;
    for (int round = 0; round < 5000; round++) {
        struct catalog catalog;
        catalog_init(context, &catalog, "");
        uint8_t owners[128] = {0};
        for (int i = 0; i < 3; i++) {
            struct stored_tensor tensor = random_matrix(context, &state);
            tensor.name = (struct span){&"012"[i], 1};
            catalog_add(&catalog, tensor);
            mark_bytes(tensor.type, (uint8_t)(1 << i), owners);
        }
        span_vector names = catalog_shared_state(&catalog);
        unsigned reported = 0;
        for (uint32_t i = 0; i < names.count; i++) {
            reported |= 1U << (*names.items[i].data - '0');
        }
        for (size_t at = 0; at < sizeof owners; at++) {
            assert_true(__builtin_popcount(owners[at]) < 2 || (owners[at] & ~reported) == 0);
        }
    }
}

static void tensors_that_lie_apart_are_not_tied(struct context *context) {
    static const char *const configs[] = {
        MATRIX("a", "letters", 2, 3, 3, 1, 0) "," MATRIX("b", "letters", 2, 3, 3, 1, 6),
        MATRIX("a", "letters", 3, 2, 4, 1, 0) "," MATRIX("b", "letters", 3, 2, 4, 1, 2),
        MATRIX("a", "empty", 3, 2, 2, 1, 0) "," MATRIX("b", "empty", 3, 2, 2, 1, 0),
    };
    for (size_t i = 0; i < sizeof configs / sizeof *configs; i++) {
        struct archive archive;
        struct span zip = with_config(context, configs[i], false);
        assert_int_equal(catalog_shared_state(open_input(context, &archive, in_memory(zip))).count,
                         0);
        archive_close(&archive);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(reads_in_any_order_from_any_kind_of_archive),
        SANDBOX_TEST(says_why_a_weight_cannot_be_read),
        SANDBOX_TEST(finds_every_byte_in_common),
        SANDBOX_TEST(tensors_that_lie_apart_are_not_tied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
