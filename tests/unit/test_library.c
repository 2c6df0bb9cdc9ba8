/* dealias.h, where it offers more than the command and the daemon use. */
#include "passes/driver/dealias.h"
#include "proto/archive/archive.h"
#include "tests/support/sandbox.h"

static dealias_compiler *compiler;

struct collector {
    struct context *context;
    struct rope rope;
};

static bool collect(void *data, const void *bytes, size_t size) {
    struct collector *collector = data;
    rope_append(collector->context, &collector->rope, (struct span){bytes, size});
    return true;
}

/* Destroys the job. */
static struct span result_of(struct context *context, dealias_job *job) {
    struct collector collector = {.context = context};
    dealias_compile(job);
    if (!dealias_write(job, collect, &collector)) {
        fail_msg("%s", dealias_error(job)->detail);
    }
    dealias_job_destroy(job);
    return rope_flatten(context, &collector.rope);
}

/* Destroys the job. */
static void assert_failed(dealias_job *job, const char *code, const char *words) {
    assert_false(dealias_compile(job));
    assert_string_equal(dealias_error(job)->code, code);
    assert_non_null(strstr(dealias_error(job)->detail, words));
    assert_null(strstr(dealias_error(job)->detail, " --"));
    dealias_job_destroy(job);
}

struct example {
    struct span archive;
    struct span graph;
    struct dealias_tensor weight;
    struct dealias_tensor cache;
};

static void append(void *data, struct span bytes) {
    collect(data, bytes.data, bytes.size);
}

static struct span entry_of(struct zip_reader *zip, const char *name) {
    struct collector collector = {.context = zip->context};
    struct zip_entry entry;
    assert_true(zip_reader_find(zip, name, &entry));
    zip_reader_copy(zip, entry, (struct sink){append, &collector});
    return rope_flatten(zip->context, &collector.rope);
}

static struct example read_example(struct context *context) {
    static const int64_t sizes[] = {24, 8, 2, 2, 6, 4};
    static const int64_t strides[] = {8, 1, 48, 24, 4, 1};
    struct span file = sandbox_read_file(context, "tests/fixtures/example.pt2");
    struct zip_reader zip;
    zip_reader_open(context, &zip, (struct zip_input){.bytes = file.data, .size = file.size});
    struct span weight = entry_of(&zip, "example/data/weights/weight_0");
    struct span cache = entry_of(&zip, "example/data/weights/weight_1");
    struct example example = {
        file,
        entry_of(&zip, "example/models/model.json"),
        {DTYPE_FLOAT32, 2, sizes, strides, 0, weight.data, weight.size},
        {DTYPE_FLOAT32, 4, sizes + 2, strides + 2, 0, cache.data, cache.size},
    };
    zip_reader_close(&zip);
    return example;
}

static dealias_job *job_of_parts(const struct example *example, const char *format) {
    dealias_job *job = dealias_job_create(compiler, SIZE_MAX);
    dealias_set_option(job, "format", format);
    if (strcmp(format, "pte") == 0) {
        dealias_set_option(job, "delegate", "none");
    }
    dealias_add_program(job, "forward", example->graph.data, example->graph.size);
    dealias_add_weight(job, "weight", &example->weight);
    dealias_add_weight(job, "cache", &example->cache);
    return job;
}

static void weights_by_pointer_give_the_file_that_the_archive_does(struct context *context) {
    struct example example = read_example(context);
    dealias_job *job = dealias_job_create(compiler, SIZE_MAX);
    dealias_set_option(job, "format", "pte");
    dealias_set_option(job, "delegate", "none");
    dealias_set_input(job, example.archive.data, example.archive.size);
    struct span expected = result_of(context, job);
    assert_memory_equal(expected.data + 4, "ET12", 4);
    assert_true(span_equal(result_of(context, job_of_parts(&example, "pte")), expected));
}

static void bad_weights_are_named(struct context *context) {
    struct example example = read_example(context);
    example.weight.storage_size--;
    assert_failed(job_of_parts(&example, "pte"), "weights_needed", "`weight` is cut short");
    example.weight.storage = example.cache.storage;
    assert_failed(job_of_parts(&example, "export"), "shared_state_written", "cache");
    example.weight.storage_offset = -1;
    assert_failed(job_of_parts(&example, "export"), "invalid_option", "`weight`");
}

static void several_programs_are_listed_by_name(struct context *context) {
    struct example example = read_example(context);
    struct span one = result_of(context, job_of_parts(&example, "export"));
    dealias_job *job = job_of_parts(&example, "export");
    dealias_add_program(job, "again", example.graph.data, example.graph.size);
    assert_string_equal(
        result_of(context, job).data,
        context_format(context, "{\"programs\":{\"forward\":%s,\"again\":%s}}", one.data, one.data)
            .data);
}

static void limits_stop_a_job_and_a_reset_renews_it(struct context *context) {
    struct example example = read_example(context);
    dealias_job *job = dealias_job_create(compiler, 10000);
    dealias_set_input(job, example.graph.data, example.graph.size);
    assert_failed(job, "memory_limit", "10000 bytes");
    job = job_of_parts(&example, "export");
    dealias_set_timeout(job, 1e-9);
    assert_failed(job, "deadline_exceeded", "longer");

    job = job_of_parts(&example, "export");
    dealias_cancel(job);
    assert_false(dealias_compile(job));
    assert_int_equal(dealias_error(job)->cause, DEALIAS_TIMEOUT);
    dealias_job_reset(job, SIZE_MAX);
    dealias_set_input(job, example.graph.data, example.graph.size);
    assert_true(
        span_equal(result_of(context, job), result_of(context, job_of_parts(&example, "export"))));
}

static bool give_up(void *data, const void *bytes, size_t size) {
    (void)data;
    (void)bytes;
    return size == 0;
}

static void steps_out_of_order_are_errors(struct context *context) {
    struct example example = read_example(context);
    assert_failed(dealias_job_create(compiler, SIZE_MAX), "invalid_option", "input");
    dealias_job *job = job_of_parts(&example, "export");
    assert_false(dealias_write(job, give_up, NULL));
    assert_failed(job, "invalid_option", "not been compiled");
    job = job_of_parts(&example, "export");
    assert_true(dealias_compile(job));
    assert_false(dealias_write(job, give_up, NULL));
    assert_failed(job, "io_error", "gave up");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(weights_by_pointer_give_the_file_that_the_archive_does),
        SANDBOX_TEST(bad_weights_are_named),
        SANDBOX_TEST(several_programs_are_listed_by_name),
        SANDBOX_TEST(limits_stop_a_job_and_a_reset_renews_it),
        SANDBOX_TEST(steps_out_of_order_are_errors),
    };
    compiler = dealias_compiler_create();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    dealias_compiler_destroy(compiler);
    return failures;
}
