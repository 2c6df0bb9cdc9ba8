#include "proto/base/json.h"
#include "proto/base/utf8.h"
#include "tests/support/sandbox.h"

/* In a block of just its size, so that the sanitizer sees a read past the end. */
static struct json start(struct context *context, const char *text) {
    return json_start(context,
                      (struct span){context_copy(context, text, strlen(text), 1), strlen(text)});
}

static void scan(void *data) {
    json_skip(data);
    json_finish(data);
}

static void accepts_documents(struct context *context) {
    static const char *const documents[] = {
        "0",
        "-0",
        "-12.50E+3",
        "\"\"",
        " \t\r\n[ ] ",
        "{\"a\":{\"a\":1},\"b\":[null,true,false]}",
        "\"\x7F \xC2\x80 \xEF\xBF\xBF \xF4\x8F\xBF\xBF\"",
        "{\"\\u0000\": 1, \"\": 2}",
    };
    for (size_t i = 0; i < sizeof documents / sizeof *documents; i++) {
        struct json json = start(context, documents[i]);
        assert_true(context_run(context, scan, &json));
        assert_int_equal(json.depth, 0);
    }
}

static void refuses_documents(struct context *context) {
    static const struct {
        const char *text;
        size_t offset;
        const char *pointer;
    } documents[] = {
        {"", 0, ""},
        {"{} x", 3, ""},
        {"\xEF\xBB\xBF{}", 0, ""},
        {"\f1", 0, ""},
        {"nul", 0, ""},
        {"[NaN]", 1, "/0"},
        {"[1,]", 3, "/1"},
        {"[1 2]", 3, "/0"},
        {"[1}", 2, "/0"},
        {"[[], [", 6, "/1/0"},
        {"01", 1, ""},
        {"+1", 0, ""},
        {"-", 1, ""},
        {"1.", 2, ""},
        {"1e+", 3, ""},
        {"{\"a\": 1,}", 8, ""},
        {"{\"a\" 1}", 5, "/a"},
        {"{a: 1}", 1, ""},
        {"{\"a\": 1 \"b\": 2}", 8, "/a"},
        {"{\"o\": {\"a\": 1, \"\\u0061\": 2}}", 15, "/o"},
        {"{\"a/~\\n\": [0, {\"\\\",\": ?}]}", 22, "/a~1~0\n/1/\","},
        {"[\"abc", 5, "/0"},
        {"\"a\\", 2, ""},
        {"\"a\nb\"", 2, ""},
        {"\"\\x\"", 1, ""},
        {"\"\\u12g4\"", 1, ""},
        {"\"\\ud800\"", 1, ""},
        {"\"\\ud800\\u0041\"", 1, ""},
        {"\"\\udc00\\udc00\"", 1, ""},
        {"\"\x80\"", 1, ""},
        {"\"\xC0\xAF\"", 1, ""},
        {"\"\xE0\x80\xAF\"", 1, ""},
        {"\"\xED\xA0\x80\"", 1, ""},
        {"\"\xF4\x90\x80\x80\"", 1, ""},
        {"\"\xE2\x82", 1, ""},
    };
    for (size_t i = 0; i < sizeof documents / sizeof *documents; i++) {
        struct json json = start(context, documents[i].text);
        struct error error = sandbox_expect_failure(context, scan, &json);
        assert_int_equal(error.code, ERROR_INVALID_JSON);
        assert_int_equal(error.offset, documents[i].offset);
        assert_string_equal(error.pointer, documents[i].pointer);
    }
}

static void finds_a_duplicate_among_many_keys(struct context *context) {
    struct span members = SPAN("{");
    for (int i = 0; i < 40; i++) {
        members = context_format(context, "%s\"k%d\": {\"k0\": 0}, ", members.data, i);
    }
    for (int i = 0; i <= 40; i++) {
        struct json json =
            start(context, context_format(context, "%s\"k%d\": 0}", members.data, i).data);
        assert_int_equal(context_run(context, scan, &json), i == 40);
    }
}

static void limits_nesting(struct context *context) {
    char text[2 * JSON_MAX_DEPTH + 1] = {0};
    memset(text, '[', JSON_MAX_DEPTH);
    memset(text + JSON_MAX_DEPTH, ']', JSON_MAX_DEPTH);
    struct json json = start(context, text);
    scan(&json);
    text[JSON_MAX_DEPTH] = '[';
    json = start(context, text);
    struct error error = sandbox_expect_failure(context, scan, &json);
    assert_int_equal(error.code, ERROR_NESTED_TOO_DEEP);
    assert_int_equal(error.offset, JSON_MAX_DEPTH);
    assert_int_equal(strlen(error.pointer), sizeof error.pointer - strlen("/0"));
}

static void read_integer(void *data) {
    json_integer(data);
}

static void reads_integers_exactly(struct context *context) {
    struct json json = start(context, "9223372036854775807 -9223372036854775808");
    assert_int_equal(json_integer(&json), INT64_MAX);
    assert_int_equal(json_integer(&json), INT64_MIN);
    static const char *const others[] = {"9223372036854775808",
                                         "-9223372036854775809",
                                         "100000000000000000000",
                                         "1.0",
                                         "1e2",
                                         "\"1\"",
                                         "true"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        json = start(context, others[i]);
        assert_int_equal(sandbox_expect_failure(context, read_integer, &json).code,
                         ERROR_INVALID_PROGRAM);
    }
}

static void decodes_strings(struct context *context) {
    struct json json = start(
        context, "\"plain\" \"\\\"\\\\\\/\\b\\f\\n\\r\\t\\u0000\\u00e9\\u20AC\\ud83d\\ude00.\"");
    assert_ptr_equal(json_string(&json).data, json.start + 1);
    assert_true(span_equal(json_string(&json), SPAN("\"\\/\b\f\n\r\t\0é€😀.")));
}

static void quotes_strings(struct context *context) {
    struct rope out = {0};
    json_quote(context, &out, SPAN("a\"\\\n\t\0é\xFF"));
    assert_span_equal(context, rope_flatten(context, &out),
                      "\"a\\\"\\\\\\n\\u0009\\u0000é\\ufffd\"");
}

static void quotes_a_special_byte_at_every_place(struct context *context) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyz0123456789";
    for (int before = 0; before < 36; before++) {
        for (int after = 0; after < 36; after++) {
            struct rope out = {0};
            json_quote(context, &out, (struct span){plain, (size_t)before});
            json_quote(context, &out,
                       context_format(context, "%.*s\"%.*s", before, plain, after, plain));
            assert_span_equal(context, rope_flatten(context, &out),
                              context_format(context, "\"%.*s\"\"%.*s\\\"%.*s\"", before, plain,
                                             before, plain, after, plain)
                                  .data);
        }
    }
}

static void reads_fields_in_the_order_that_they_need(struct context *context) {
    static const struct json_field fields[] = {
        {JSON_KEY("last"), .required = true, .after = 1 << 1},
        {JSON_KEY("middle"), .required = true, .after = 1 << 2},
        {JSON_KEY("first"), .required = true},
        {JSON_KEY("absent"), .required = false},
    };
    struct json json =
        start(context, "{\"last\": 0,\"new\" : [7], \"m\\u0069ddle\": 1, \"first\": 2 } 9");
    struct json_record record;
    JSON_OPEN_RECORD(&json, &record, fields);
    for (int field = 2; field >= 0; field--) {
        assert_true(json_next_field(&json, &record));
        assert_int_equal(record.field, field);
        assert_int_equal(json_integer(&json), field);
    }
    assert_false(json_next_field(&json, &record));
    assert_span_equal(context, record.extra, ", \"new\" : [7]");
    assert_int_equal(json_integer(&json), 9);
}

/* Every byte, at every place in texts of every length up to three vectors. */
static void both_scans_find_the_first_special_byte(struct context *context) {
    for (size_t size = 1; size <= 48; size++) {
        char *text = memset(context_alloc_raw(context, size, 1), 'a', size);
        for (size_t place = 0; place < size; text[place++] = 'a') {
            for (int byte = 0; byte < 256; byte++) {
                text[place] = (char)byte;
                bool special = byte < ' ' || byte >= 0x80 || byte == '"' || byte == '\\';
                const char *expected = text + (special ? place : size);
                assert_ptr_equal(json_plain_end(text, text + size), expected);
                assert_ptr_equal(json_plain_end_portable(text, text + size), expected);
            }
        }
    }
}

static void skip_string(void *data) {
    json_skip_string(data);
}

/* A byte at a time; NULL if the string is malformed. */
static const char *expected_string_end(const char *at) {
    for (at++; *at != '"'; at++) {
        if (*at < ' ' || (*at == '\\' && (!*++at || !strchr("\\\"n", *at)))) {
            return NULL;
        }
    }
    return at + 1;
}

static void escapes_are_read_alike_at_every_place_in_a_vector(struct context *context) {
    static const char letters[] = "\\\"nx\t";
    enum {
        LETTERS = sizeof letters - 1,
        LENGTH = 5,
        WORDS = LETTERS * LETTERS * LETTERS * LETTERS * LETTERS
    };
    for (size_t place = 3; place < 22; place++) {
        for (int word = 0; word < WORDS; word++) {
            char text[] = "\"\\n.........................................\"";
            for (int i = 0, rest = word; i < LENGTH; i++, rest /= LETTERS) {
                text[place + i] = letters[rest % LETTERS];
            }
            struct json json = json_start(context, span_of(text));
            assert_ptr_equal(context_run(context, skip_string, &json) ? json.at : NULL,
                             expected_string_end(text));
        }
    }
}

static void utf8_holds_for_every_code_point(struct context *context) {
    (void)context;
    for (uint32_t code_point = 0; code_point <= 0x110000; code_point++) {
        char bytes[4];
        size_t length = utf8_encode(code_point, bytes);
        bool valid = code_point <= 0x10FFFF && (code_point < 0xD800 || code_point > 0xDFFF);
        assert_int_equal(utf8_length(bytes, bytes + length), valid ? length : 0);
    }
    char cut[6];
    utf8_copy(cut, sizeof cut, SPAN("é\0€"));
    assert_string_equal(cut, "é?"
                             "?"
                             "?");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(accepts_documents),
        SANDBOX_TEST(refuses_documents),
        SANDBOX_TEST(finds_a_duplicate_among_many_keys),
        SANDBOX_TEST(limits_nesting),
        SANDBOX_TEST(reads_integers_exactly),
        SANDBOX_TEST(decodes_strings),
        SANDBOX_TEST(quotes_strings),
        SANDBOX_TEST(quotes_a_special_byte_at_every_place),
        SANDBOX_TEST(reads_fields_in_the_order_that_they_need),
        SANDBOX_TEST(both_scans_find_the_first_special_byte),
        SANDBOX_TEST(escapes_are_read_alike_at_every_place_in_a_vector),
        SANDBOX_TEST(utf8_holds_for_every_code_point),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
