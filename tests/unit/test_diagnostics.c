#include "proto/export/reader.h"
#include "proto/ir/diagnostics.h"
#include "tests/support/sandbox.h"
#include "tests/support/text.h"

struct example {
    const struct program *program;
    struct diagnostics diagnostics;
};

static struct example *make_example(struct context *context) {
    struct span body = text_to_json(context, SPAN("graph(buffer b: f32[] as \"cache\", x: f32[]):\n"
                                                  "  y = neg(x)\n"
                                                  "  return mutates b = y, x = b\n"));
    struct example *example = NEW(context, struct example);
    example->program = request_read(context, body).program;
    example->diagnostics = (struct diagnostics){
        .target = "opaque",
        .before = {3, 2, 1, UINT64_MAX},
        .after = {.nodes = 1},
        .passes = NEW(context, struct pass_report),
        .pass_count = 1,
        .verification = {.verdict = VERDICT_UNKNOWN, .reason = "cut \xE2\x82"},
    };
    struct pass_report *report = example->diagnostics.passes;
    *report = (struct pass_report){context, "dce", .nodes_before = 3, .nodes_after = 1};
    report_count(report, "removed", 1);
    report_count(report, sandbox_string(context, SPAN("removed")), 1);
    report_remark(context, report,
                  (struct remark){REMARK_MISSED, "kept", example->program->graph->nodes.items[0],
                                  "a \"why\""});
    return example;
}

static void prints_the_report(struct context *context) {
    const struct example *example = make_example(context);
    assert_span_equal(
        context, diagnostics_print(example->program, &example->diagnostics, true),
        "{\"target\":\"opaque\","
        "\"before\":{\"nodes\":3,\"writes\":2,\"views\":1,\"copied_bytes\":18446744073709551615},"
        "\"after\":{\"nodes\":1,\"writes\":0,\"views\":0,\"copied_bytes\":0},"
        "\"mutated_inputs\":[{\"kind\":\"buffer\",\"name\":\"cache\"},"
        "{\"kind\":\"user_input\",\"name\":\"x\"}],"
        "\"passes\":[{\"name\":\"dce\",\"nodes_before\":3,\"nodes_after\":1,"
        "\"copied_bytes_after\":0,\"counters\":{\"removed\":2},"
        "\"remarks\":[{\"kind\":\"missed\",\"code\":\"kept\",\"node\":\"y\","
        "\"source\":\"listing.py:2\",\"message\":\"a \\\"why\\\"\"}],\"remarks_omitted\":0}],"
        "\"verification\":{\"verdict\":\"unknown\",\"reason\":\"cut ??\","
        "\"covers\":[]}}");
}

static void leaves_out_what_was_not_asked_for(struct context *context) {
    struct example *example = make_example(context);
    example->diagnostics.verification.verdict = VERDICT_NOT_ASKED;
    const char *printed = diagnostics_print(example->program, &example->diagnostics, false).data;
    assert_null(strstr(printed, "listing.py"));
    assert_null(strstr(printed, "verification"));
}

static void many_remarks_do_not_crowd_out_a_warning(struct context *context) {
    struct pass_report report = {0};
    for (int i = 0; i < MAX_REMARKS + 5; i++) {
        report_remark(context, &report, (struct remark){.kind = REMARK_APPLIED});
    }
    report_remark(context, &report, (struct remark){.kind = REMARK_WARNING});
    assert_int_equal(report.remarks_omitted, 5);
    assert_int_equal(report.remarks.count, MAX_REMARKS + 1);
    assert_int_equal(report.remarks.items[MAX_REMARKS].kind, REMARK_WARNING);
}

static void print(void *data) {
    const struct example *example = data;
    diagnostics_print(example->program, &example->diagnostics, true);
}

/* The leak checker sees to the rest. */
static void running_out_of_memory_is_a_clean_error(struct context *context) {
    struct example *example = make_example(context);
    size_t allowed = 0;
    for (arena_fail_after(context->arena, 0); !context_run(context, print, example);) {
        assert_int_equal(context->error->code, ERROR_MEMORY_LIMIT);
        arena_fail_after(context->arena, ++allowed);
    }
    assert_true(allowed > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(prints_the_report),
        SANDBOX_TEST(leaves_out_what_was_not_asked_for),
        SANDBOX_TEST(many_remarks_do_not_crowd_out_a_warning),
        SANDBOX_TEST(running_out_of_memory_is_a_clean_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
