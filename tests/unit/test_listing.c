/* The listing, the reader of the same language, and the source lines that both show. */
#include "proto/export/reader.h"
#include "proto/ir/listing.h"
#include "tests/support/sandbox.h"
#include "tests/support/text.h"

static const char *relisted(struct context *context, struct span listing) {
    return text_from_json(context, text_to_json(context, listing)).data;
}

static void prints_every_kind_of_thing_as_it_was_read(struct context *context) {
    struct span listing = sandbox_read_file(context, "tests/fixtures/every_kind.txt");
    assert_string_equal(relisted(context, listing), listing.data);
}

static void an_export_can_be_pasted_into_a_test(struct context *context) {
    static const char *const names[] = {"example", "dynamic", "control_flow", "custom_operator",
                                        "scalar_read"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        struct span path = context_format(context, "tests/fixtures/%s.json", names[i]);
        struct span listing = text_from_json(context, sandbox_read_file(context, path.data));
        assert_string_equal(relisted(context, listing), listing.data);
    }
}

static void shows_sources_on_request(struct context *context) {
    struct span body =
        text_to_json(context, SPAN("graph(x: f32[]):\n _ = neg_(x)  # prose\n return"));
    struct rope listing = {0};
    program_list(request_read(context, body).program, true, &listing);
    assert_span_equal(context, rope_flatten(context, &listing),
                      "graph(x: f32[]):\n  _2: f32[] = neg_(x)  # listing.py:2\n  return\n");
}

static void escapes_what_would_steer_a_terminal(struct context *context) {
    const char *listing = "graph(%\"é\\u009b\\u007f\\u001b\\n\\u202e\\\"\": f32[]):\n  return\n";
    assert_string_equal(relisted(context, span_of(listing)), listing);
}

static void read_mistake(void *context) {
    text_to_json(context, SPAN("graph(x: f32[]):\n\n  y = neg(z)\n  return y\n"));
}

static void the_text_reader_names_the_line_of_a_mistake(struct context *context) {
    assert_string_equal(sandbox_expect_failure(context, read_mistake, context).detail,
                        "Line 3: expected a constant or a defined value at `z)`.");
}

#define FRAME(path, line) "  File \\\"" path "\\\", line " #line ", in forward\\n    code\\n"

static void the_source_is_the_users_innermost_frame(struct context *context) {
    static const char *const traces[][2] = {
        {FRAME("/src/outer.py", 1) FRAME("/src/model.py", 41) FRAME("/lib/torch/nn/linear.py", 9),
         "model.py:41"},
        {FRAME("/lib/torch/a.py", 1) FRAME("/lib/torch/b.py", 2), "b.py:2"},
        {FRAME("/pytorch/net.py", 7) FRAME("<eval_with_key>.3", 2) FRAME("torch/fx/a.py", 3),
         "net.py:7"},
        {FRAME("C:\\\\src\\\\mod\\u00e8le.py", 5) FRAME("C:\\\\torch\\\\a.py", 1), "modèle.py:5"},
        {"File \\\"cut.py\\\", line ", ""},
        {"", ""},
    };
    for (size_t i = 0; i < sizeof traces / sizeof *traces; i++) {
        struct node node = {.metadata = context_format(
                                context, "{\"a\": \"\", \"stack_trace\": \"%s\"}", traces[i][0])};
        assert_span_equal(context, node_source(context, &node), traces[i][1]);
    }
    assert_int_equal(node_source(context, &(struct node){.metadata = SPAN("{}")}).size, 0);
    assert_int_equal(node_source(context, &(struct node){0}).size, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(prints_every_kind_of_thing_as_it_was_read),
        SANDBOX_TEST(an_export_can_be_pasted_into_a_test),
        SANDBOX_TEST(escapes_what_would_steer_a_terminal),
        SANDBOX_TEST(shows_sources_on_request),
        SANDBOX_TEST(the_text_reader_names_the_line_of_a_mistake),
        SANDBOX_TEST(the_source_is_the_users_innermost_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
