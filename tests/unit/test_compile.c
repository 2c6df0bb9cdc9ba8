/* What the text cases of tests/passes cannot state: long programs, and the rest of the format. */
#include <cJSON.h>

#include "passes/driver/compile.h"
#include "tests/support/sandbox.h"
#include "tests/support/text.h"

struct outcome {
    struct error error;
    const char *answer;
    int64_t nodes;
    size_t memory;
};

static struct outcome compile_json(struct context *context, struct span json) {
    struct outcome outcome = {.error = {0}};
    struct compiler *compiler = compiler_create(&outcome.error);
    struct context own = {.arena = context->arena, .error = &outcome.error};
    struct compile_job job = {.body = json, .options = compile_options_default()};
    struct compile_result result;
    size_t used_before = arena_peak(context->arena);
    bool compiled = compile(compiler, &own, &job, &result);
    compiler_destroy(compiler);
    outcome.memory = arena_peak(context->arena) - used_before;
    if (compiled) {
        outcome.answer = rope_flatten(context, &result.answer).data;
        cJSON *diagnostics =
            cJSON_ParseWithLength(result.diagnostics.data, result.diagnostics.size);
        outcome.nodes =
            cJSON_GetObjectItem(cJSON_GetObjectItem(diagnostics, "after"), "nodes")->valueint;
        cJSON_Delete(diagnostics);
    }
    return outcome;
}

/* ---- Long programs ---- */

#define LINE(...) rope_append(context, text, context_format(context, __VA_ARGS__))

static void write_each_row(struct context *context, struct rope *text, int rows) {
    LINE("graph(x: f32[%d, 4]):\n", rows);
    for (int i = 0; i < rows; i++) {
        LINE("  row%d: f32[4]+%d = select.int(x, 0, %d)\n  _ = neg_(row%d)\n", i, 4 * i, i, i);
    }
}

static void write_each_column(struct context *context, struct rope *text, int columns) {
    LINE("graph(x: f32[4, %d]):\n", columns);
    for (int i = 0; i < columns; i++) {
        LINE("  c%d: f32[4]{%d}+%d = select.int(x, 1, %d)\n  _ = neg_(c%d)\n", i, columns, i, i, i);
    }
}

static void write_through_long_chain(struct context *context, struct rope *text, int length) {
    LINE("graph(v0: f32[%d]):\n", length + 1);
    for (int i = 1; i <= length; i++) {
        LINE("  v%d: f32[%d]+%d = slice.Tensor(v%d, 0, 1)\n", i, length + 1 - i, i, i - 1);
    }
    for (int i = 0; i < length; i++) {
        LINE("  _ = sin_(v0)\n  _ = neg_(v%d)\n", length);
    }
}

typedef void generator(struct context *context, struct rope *text, int size);

static struct outcome compile_generated(struct context *context, generator *generate, int size) {
    struct rope text = {0};
    generate(context, &text, size);
    rope_append(context, &text, SPAN("  return\n"));
    struct outcome outcome =
        compile_json(context, text_to_json(context, rope_flatten(context, &text)));
    assert_int_equal(outcome.error.code, ERROR_NONE);
    return outcome;
}

static void tiling_writes_need_no_scatter(struct context *context) {
    /* One unbind, a negation for each piece, and one stack. */
    assert_int_equal(compile_generated(context, write_each_row, 5000).nodes, 5002);
    assert_int_equal(compile_generated(context, write_each_column, 1000).nodes, 1002);
}

static void a_long_chain_is_not_replayed_for_each_write(struct context *context) {
    struct outcome small = compile_generated(context, write_through_long_chain, 100);
    struct outcome large = compile_generated(context, write_through_long_chain, 1000);
    assert_in_range(large.nodes, 2000, 4000 + 2000);
    assert_in_range(large.memory, small.memory, 15 * small.memory);
}

/* ---- The rest of the format ---- */

static void pytorch_2_8_cannot_take_a_parameter_back(struct context *context) {
    struct span json =
        text_to_json(context, SPAN("graph(parameter w: f32[2]):\n  _ = neg_(w)\n  return\n"));
    assert_non_null(strstr(compile_json(context, json).answer, "parameter_mutation"));
    json = sandbox_replace(context, json, "\"minor\": 20", "\"minor\": 8");
    assert_int_equal(compile_json(context, json).error.code, ERROR_UNSUPPORTED_VERSION);
}

static const char *compile_with_signature(struct context *context, const char *name) {
    struct span json = text_to_json(context, SPAN("graph(x: f32[2]):\n"
                                                  "  kept = sin(x)\n"
                                                  "  written = cos(kept)\n"
                                                  "  _ = neg_(written)\n"
                                                  "  return written\n"));
    struct span entry = context_format(
        context,
        "\"module_call_graph\": [{\"fqn\": \"inner\", \"signature\": {\"inputs\": [], \"outputs\": "
        "[{\"as_tensor\": {\"name\": \"%s\"}}], \"in_spec\": \"a\", \"out_spec\": \"b\"}}",
        name);
    return compile_json(context,
                        sandbox_replace(context, json, "\"module_call_graph\": [", entry.data))
        .answer;
}

static void a_module_signature_stays_only_while_it_is_true(struct context *context) {
    const char *kept = compile_with_signature(context, "kept");
    assert_non_null(strstr(kept, "\"in_spec\": \"a\""));
    assert_null(strstr(kept, "module_signature_dropped"));
    const char *dropped = compile_with_signature(context, "written");
    assert_null(strstr(dropped, "\"in_spec\": \"a\""));
    assert_non_null(strstr(dropped, "module_signature_dropped"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(tiling_writes_need_no_scatter),
        SANDBOX_TEST(a_long_chain_is_not_replayed_for_each_write),
        SANDBOX_TEST(pytorch_2_8_cannot_take_a_parameter_back),
        SANDBOX_TEST(a_module_signature_stays_only_while_it_is_true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
