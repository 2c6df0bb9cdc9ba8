/* The reader guesses metadata from what came before, which must never change its verdict. */
#include "proto/export/read.h"
#include "tests/support/sandbox.h"

static const struct sample {
    const char *text;
    bool valid;
} samples[] = {
    {"{}", true},
    {"{\"a\": \"x\"}", true},
    {"{\"a\": \"x\", \"b\": \"y\"}", true},
    {"{\"a\": \"z\", \"b\": \"x\" }", true},
    {"{\"b\": \"y\", \"a\": \"x\\\"\"}", true},
    {"{ \"a\":\"x\" ,\"b\":  \"y\"}", true},
    {"{\"1\":\"\",\"2\":\"\",\"3\":\"\",\"4\":\"\",\"5\":\"\",\"6\":\"\",\"7\":\"\",\"8\":\"\","
     "\"9\":\"\"}",
     true},
    {"{\"a\": \"x\", \"a\": \"y\"}", false},
    {"{\"a\": \"x\", \"b\": \"y\", \"a\": \"x\"}", false},
    {"{\"a\": \"x\", \"b\": \"y\", }", false},
    {"{\"a\": \"x\", \"b\": }", false},
    {"{\"a\": \"x\", \"b\": 1}", false},
    {"{\"a\": \"x\"\"b\": \"y\"}", false},
    {"{\"a\": \"x\n\"}", false},
    {"{, \"b\": \"y\"}", false},
    {"{\"a\": \"x\"", false},
};

static void read_whole(void *data) {
    struct reader *reader = data;
    struct span text = read_metadata(reader);
    assert_true(text.data == reader->json.start && reader->json.at == reader->json.end);
    assert_true(reader->json.depth == 0 && reader->json.keys.count == 0);
}

static bool accepts(struct reader *reader, const struct sample *sample) {
    reader->json = json_start(reader->context, span_of(sample->text));
    return context_run(reader->context, read_whole, reader);
}

static void a_verdict_does_not_depend_on_the_three_objects_before(struct context *context) {
    const size_t count = sizeof samples / sizeof *samples;
    struct reader *reader = NEW(context, struct reader);
    for (size_t choice = 0; choice < count * count * count * count; choice++) {
        *reader = (struct reader){.context = context};
        bool valid = true;
        for (size_t rest = choice, place = 0; valid && place < 4; place++, rest /= count) {
            valid = samples[rest % count].valid;
            assert_int_equal(accepts(reader, &samples[rest % count]), valid);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(a_verdict_does_not_depend_on_the_three_objects_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
