#include "proto/export/reader.h"
#include "tests/support/reprint.h"
#include "tests/support/sandbox.h"
#include "tests/support/text.h"

static struct span fixture(struct context *context, const char *name) {
    struct span body =
        sandbox_read_file(context, context_format(context, "tests/fixtures/%s", name).data);
    body.size -= body.data[body.size - 1] == '\n';
    return span_of(sandbox_string(context, body));
}

static const char *const exports[] = {"example.json",     "dynamic.json",     "control_flow.json",
                                      "scalar_read.json", "pytorch-2.8.json", "pytorch-2.9.json"};

static void assert_comes_back(struct context *context, struct span body) {
    assert_string_equal(reprint_request(context, body, REPRINT_WHOLE).data, body.data);
}

static void writes_the_bytes_that_pytorch_does(struct context *context) {
    for (size_t i = 0; i < sizeof exports / sizeof *exports; i++) {
        assert_comes_back(context, fixture(context, exports[i]));
    }
}

static void writes_every_kind_of_thing(struct context *context) {
    assert_comes_back(context, text_to_json(context, fixture(context, "every_kind.txt")));
}

static void types_that_differ_in_one_thing_get_their_own_records(struct context *context) {
    struct span body = text_to_json(
        context, SPAN("graph(a: f32[2, 3], b: f32[2, 3], c: f32[2, 3]):\n  return a\n"));
    for (int difference = 0; difference < 4; difference++) {
        struct program *program = request_read(context, body).program;
        struct tensor_type plain = *program_type(program, 1);
        struct tensor_type other = plain;
        const sym strides[] = {1, 2};
        const struct device device = {SPAN("cuda"), 1};
        other.strides = difference == 0 ? strides : plain.strides;
        other.requires_grad = difference == 1;
        other.device = difference == 2 ? &device : plain.device;
        other.layout = difference == 3 ? 1 : plain.layout;
        program_value(program, 1)->type = program_value(program, 3)->type = &plain;
        program_value(program, 2)->type = &other;
        program = request_read(context, reprint_program(program, REPRINT_WHOLE)).program;
        assert_ptr_not_equal(program_type(program, 1), program_type(program, 2));
        assert_ptr_equal(program_type(program, 1), program_type(program, 3));
    }
}

static void keeps_unknown_fields_and_exact_numbers(struct context *context) {
    static const char *const edits[][2] = {
        {"\"name\": \"clone\"}, {\"target\"", "\"name\": \"clone\", \"new\": 2.0}, {\"target\""},
        {"\"layout\": 7}", "\"layout\": 7, \"new\": 0.30000000000000004}"},
        {"\"sym_float_values\": {}", "\"sym_float_values\": {}, \"new\": 18446744073709551616"},
        {"}}}]}, \"module_call", "}, \"new\": 1}}], \"new\": \"\\u0000\"}, \"module_call"},
        {"}, \"opset_version\"", ", \"new\": {\"a\":[]}}, \"opset_version\""},
        {"\"guards_code\": []", "\"guards_code\": [], \"new\": null, \"newer\": -0"},
    };
    struct span body = fixture(context, "dynamic.json");
    for (size_t i = 0; i < sizeof edits / sizeof *edits; i++) {
        body = sandbox_replace(context, body, edits[i][0], edits[i][1]);
    }
    assert_comes_back(context, body);
}

static void gives_no_names_to_a_pytorch_that_has_none(struct context *context) {
    struct span body = text_to_json(context, SPAN("graph(x: f32[]):\n y = neg(x)\n return y"));
    assert_comes_back(context, sandbox_replace(context, body, "null, \"name\": \"y\"", "null"));
}

static void follows_a_rewrite(struct context *context) {
    struct span body = text_to_json(context, SPAN("graph(x: f32[2]):\n"
                                                  "  a = neg(x)\n"
                                                  "  dead = neg(x)\n"
                                                  "  b = add.Tensor(a, x, alpha=1)\n"
                                                  "  return b\n"));
    struct program *program = request_read(context, body).program;
    struct graph *graph = program->graph;
    struct node *add = graph->nodes.items[1] = graph->nodes.items[--graph->nodes.count];
    add->arguments[2].passing = PASSED_NOT;
    program_value(program, node_only_result(add))->name = SPAN("x_1");
    program->output_specs.items[0] =
        (struct output_spec){OUTPUT_USER_INPUT_MUTATION, SPAN("x"), .input = 0};
    program->functional = true;

    struct span written = reprint_program(program, REPRINT_WHOLE);
    assert_string_equal(text_from_json(context, written).data, "graph(x: f32[2]):\n"
                                                               "  a: f32[2] = neg(x)\n"
                                                               "  x_1: f32[2] = add.Tensor(a, x)\n"
                                                               "  return mutates x = x_1\n");
    assert_null(strstr(written.data, "dead"));
    assert_non_null(strstr(written.data, "null, \"name\": \"x_1\"}"));
    assert_non_null(strstr(written.data, "\"verifiers\": [\"ATEN\"]"));
}

static struct span with_module_call(struct context *context, const char *name) {
    struct span entry = context_format(
        context,
        "\"module_call_graph\": [{\"fqn\": \"part\", \"signature\": {\"inputs\": [{\"as_tensor\": "
        "{\"name\": \"%s\"}}], \"outputs\": [], \"in_spec\": \"\", \"out_spec\": \"\"}, \"new\": 1}]",
        name);
    return sandbox_replace(context, text_to_json(context, SPAN("graph(x: f32[]):\n return x")),
                           "\"module_call_graph\": []", entry.data);
}

static void drops_a_module_signature(struct context *context) {
    const char *dropped = "[{\"fqn\": \"part\", \"signature\": null, \"new\": 1}]";
    assert_comes_back(context, with_module_call(context, "x"));
    struct program *program = request_read(context, with_module_call(context, "x")).program;
    assert_int_equal(program->module_calls.items[0].values.items[0],
                     program->graph->inputs.items[0].value);
    program->module_calls.items[0].signature_dropped = program->functional = true;
    assert_non_null(strstr(reprint_program(program, REPRINT_WHOLE).data, dropped));

    struct span stale = with_module_call(context, "gone");
    assert_string_equal(reprint_request(context, stale, REPRINT_WHOLE).data, stale.data);
    program = request_read(context, stale).program;
    program->functional = true;
    assert_non_null(strstr(reprint_program(program, REPRINT_WHOLE).data, dropped));
}

static void strips_paths_from_all_graphs(struct context *context) {
    struct span body = fixture(context, "control_flow.json");
    body = sandbox_replace(context, body, "\"stack_trace\"",
                           "\"custom\": \"model.py\", \"stack_trace\"");
    body = sandbox_replace(context, body, "\"metadata\": {}, \"treespec",
                           "\"metadata\": {\"custom\": \"model.py\"}, \"treespec");
    struct span stripped = reprint_request(context, body, REPRINT_STRIPPED);
    assert_null(strstr(stripped.data, "model.py"));
    assert_non_null(strstr(stripped.data, "nn_module_stack"));
    assert_string_equal(text_from_json(context, stripped).data, text_from_json(context, body).data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(writes_the_bytes_that_pytorch_does),
        SANDBOX_TEST(writes_every_kind_of_thing),
        SANDBOX_TEST(types_that_differ_in_one_thing_get_their_own_records),
        SANDBOX_TEST(keeps_unknown_fields_and_exact_numbers),
        SANDBOX_TEST(gives_no_names_to_a_pytorch_that_has_none),
        SANDBOX_TEST(follows_a_rewrite),
        SANDBOX_TEST(drops_a_module_signature),
        SANDBOX_TEST(strips_paths_from_all_graphs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
