/* Spans take another path for each range of sizes, so each test tries them all. */
#include "proto/base/json_writer.h"
#include "proto/base/text.h"
#include "tests/support/sandbox.h"

enum {
    LONGEST = 70
};

static char *letters(struct context *context, size_t size) {
    char *text = context_alloc_raw(context, size, 1);
    for (size_t i = 0; i < size; i++) {
        text[i] = (char)('a' + i % 23);
    }
    return text;
}

static void copies_every_byte(struct context *context) {
    for (size_t size = 0; size <= LONGEST; size++) {
        const char *text = letters(context, size);
        char *copy = NEW_ARRAY(context, char, size + 1);
        bytes_copy(copy, text, size);
        assert_memory_equal(copy, text, size);
        assert_int_equal(copy[size], 0);
    }
}

static void every_byte_counts_in_comparing_and_hashing(struct context *context) {
    for (size_t size = 0; size <= LONGEST; size++) {
        char *changed = letters(context, size);
        struct span text = {letters(context, size), size};
        struct span other = {changed, size};
        assert_true(span_equal(text, other) && span_hash(text) == span_hash(other));
        for (size_t i = 0; i < size; i++) {
            changed[i] ^= 1;
            assert_false(span_equal(text, other));
            assert_int_not_equal(span_hash(text), span_hash(other));
            changed[i] ^= 1;
        }
    }
}

static void the_size_counts_in_hashing(struct context *context) {
    const char *zeros = NEW_ARRAY(context, char, LONGEST);
    for (size_t size = 1; size <= LONGEST; size++) {
        for (size_t shorter = 0; shorter < size; shorter++) {
            assert_int_not_equal(span_hash((struct span){zeros, size}),
                                 span_hash((struct span){zeros, shorter}));
        }
    }
}

static void lists_are_taken_apart(struct context *context) {
    struct span fields = SPAN("a||b");
    assert_span_equal(context, span_take_until(&fields, '|'), "a");
    assert_span_equal(context, span_take_until(&fields, '|'), "");
    assert_span_equal(context, span_take_until(&fields, '|'), "b");
    assert_int_equal(fields.size, 0);
    struct span words = SPAN(" cse,, dce ,");
    assert_span_equal(context, text_take_word(&words), "cse");
    assert_span_equal(context, text_take_word(&words), "dce");
    assert_int_equal(text_take_word(&words).size, 0);
    assert_int_equal(text_take_word(&(struct span){0}).size, 0);
}

static void any_text_is_written_as_harmless_json(struct context *context) {
    struct json_writer out = {.context = context};
    json_begin_object(&out, NULL);
    json_put_key(&out, SPAN("\"a\\\0\xFF"));
    json_put_text(&out, NULL, SPAN("é\n\t\x7F\xC2\x9B\xE2\x80\xA8."));
    json_end_object(&out);
    assert_span_equal(context, json_written(&out),
                      "{\"\\\"a\\\\??\":\"é\\n\\u0009\\u007f\\u009b\\u2028.\"}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(copies_every_byte),
        SANDBOX_TEST(every_byte_counts_in_comparing_and_hashing),
        SANDBOX_TEST(the_size_counts_in_hashing),
        SANDBOX_TEST(lists_are_taken_apart),
        SANDBOX_TEST(any_text_is_written_as_harmless_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
