#include "proto/base/json.h"
#include "proto/export/reader.h"
#include "tests/support/sandbox.h"
#include "tests/support/text.h"

static const char base_listing[] = "size s0 = 4 in 2..9\n"
                                   "graph(buffer b: f32[2, 3], x: f32[s0]):\n"
                                   "  n: int(s0) = sym_size.int(x, 0)\n"
                                   "  y: f32[2, 3] = add.Tensor(b, n, alpha=1.5)\n"
                                   "  return x mutates b = y\n";

/* The tables below write ' for ", to be legible. */
static const char *requoted(struct context *context, const char *text) {
    char *copy = context_copy(context, text, strlen(text) + 1, 1);
    for (char *at = copy; (at = strchr(at, '\''));) {
        *at = '"';
    }
    return copy;
}

static struct span edited(struct context *context, struct span body, const char *old,
                          const char *replacement) {
    return sandbox_replace(context, body, requoted(context, old), requoted(context, replacement));
}

static struct span base(struct context *context) {
    return text_to_json(context, span_of(base_listing));
}

struct attempt {
    struct context *context;
    struct span body;
};

static void read_body(void *data) {
    const struct attempt *attempt = data;
    request_read(attempt->context, attempt->body);
}

static struct error refusal(struct context *context, struct span body) {
    return sandbox_expect_failure(context, read_body, &(struct attempt){context, body});
}

static void calls_of_one_operator_keep_their_own_argument_names(struct context *context) {
    struct span body = text_to_json(context, SPAN("graph(x: f32[2]):\n"
                                                  "  a: f32[2] = clamp(x, min=0)\n"
                                                  "  b: f32[2] = clamp(x, max=0)\n"
                                                  "  c: f32[2] = clamp(x, max=1)\n"
                                                  "  return a, b, c\n"));
    struct node **nodes = request_read(context, body).program->graph->nodes.items;
    assert_span_equal(context, nodes[0]->argument_names[1], "min");
    assert_span_equal(context, nodes[1]->argument_names[1], "max");
    assert_ptr_equal(nodes[2]->argument_names, nodes[1]->argument_names);
}

static void reads_a_program(struct context *context) {
    const struct program *program = request_read(context, base(context)).program;
    const struct graph *graph = program->graph;
    assert_int_equal(graph->nodes.count, 2);
    const struct node *add = graph->nodes.items[1];
    assert_span_equal(context, add->target, "torch.ops.aten.add.Tensor");
    assert_int_equal(add->arguments[0].value, graph->inputs.items[0].value);
    assert_int_equal(add->arguments[1].kind, ARGUMENT_SYM_INT);
    assert_ptr_equal(program_value(program, add->arguments[1].value)->producer,
                     graph->nodes.items[0]);
    assert_int_equal(add->arguments[2].passing, PASSED_BY_KEYWORD);
    assert_span_equal(context, add->argument_names[2], "alpha");
    assert_true(argument_to_double(&add->arguments[2]) == 1.5);

    assert_ptr_equal(program_type(program, node_only_result(add)),
                     program_type(program, add->arguments[0].value));
    assert_int_equal(program->output_specs.items[0].kind, OUTPUT_BUFFER_MUTATION);
    assert_int_equal(program->output_specs.items[0].input, 0);
    assert_span_equal(context, program->input_specs.items[1].target, "x");

    sym size = program_type(program, graph->inputs.items[1].value)->sizes[0];
    int64_t hint = 0;
    assert_true(sym_hint(program->syms, size, &hint) && hint == 4);
    assert_true(sym_proves_at_most(program->syms, size, 9));
    assert_false(sym_proves_at_most(program->syms, size, 8));
}

#define GRAPH "/graph_module/graph"
#define ADD GRAPH "/nodes/1"
#define ALPHA ADD "/inputs/2/arg"
#define SPECS "/graph_module/signature"
#define BAD ERROR_INVALID_PROGRAM

static const struct fault {
    const char *old;
    const char *replacement;
    enum error_code code;
    const char *pointer;
    const char *found; /* at the offset */
    const char *why;   /* in the detail */
} faults[] = {
    {"'opset_version'", "'opset'", BAD, "", "{'graph_module'", "lacks the key 'opset_version'"},
    {"'major': 8", "'major': 9", ERROR_UNSUPPORTED_VERSION, "/schema_version/major", "9",
     "version 9"},
    {"'aten': 10", "'aten': '10'", BAD, "/opset_version/aten", "'10'", "but found a string"},
    {"'max_val': 9", "'max_val': 1", BAD, "/range_constraints/s0", "{'min_val'", "is empty"},
    {"'kind': 2", "'kind': 2, 'kind': 2", ERROR_INVALID_JSON, ADD "/inputs/2", "'kind'", "twice"},
    {"'kind': 2", "'kind': 3", BAD, ADD "/inputs/2/kind", "3", "kind of an argument"},
    {"'target': 'torch.ops.aten.add.Tensor'", "'target': null", BAD, ADD "/target", "null",
     "Expected a string"},
    {"'stack_trace'", "'k': 1, 'stack_trace'", BAD, GRAPH "/nodes/0/metadata/k", "1",
     "Expected a string"},
    {"{'as_float': 1.5}", "{}", BAD, ALPHA, "{}", "needs one key"},
    {"1.5}", "1.5, 'as_int': 1}", BAD, ALPHA "/as_float", ", 'as_int'", "only one key"},
    {"1.5}", "'inf'}", BAD, ALPHA "/as_float", "'inf'", "Infinity"},
    {"'as_float': 1.5", "'as_int': 1.5", BAD, ALPHA "/as_int", "1.5", "no fraction"},
    {"'as_float': 1.5", "'as_int': 18446744073709551616", BAD, ALPHA "/as_int", "184", "64 bits"},
    {"'as_float': 1.5", "'as_int': 9223372036854776000", BAD, ALPHA "/as_int", "922", "jq"},
    {"'as_float': 1.5", "'as_scalar_type': -1", BAD, ALPHA "/as_scalar_type", "-1", "enumerator"},
    {"'as_float': 1.5", "'as_sym_ints': [{'as_bool': true}]", BAD, ALPHA "/as_sym_ints/0", "{",
     "as_name"},
    {"'as_float': 1.5", "'as_string_to_argument': {'g': {'as_graph': 0}}", BAD,
     ALPHA "/as_string_to_argument/g", "{'as_graph'", "direct argument"},
    {"'as_float': 1.5", "'as_tensor': {'name': 'z'}", BAD, ALPHA "/as_tensor/name", "'z'",
     "no input or earlier node"},
    {"'as_float': 1.5", "'as_tensor': {'name': 'y'}", BAD, ALPHA "/as_tensor/name", "'y'",
     "no input or earlier node"},
    {"'as_float': 1.5", "'as_tensor': {'name': 'n'}", BAD, ALPHA "/as_tensor/name", "'n'",
     "used as a tensor"},
    {"'as_float': 1.5", "'as_sym_int': {'as_name': 'x'}", BAD, ALPHA "/as_sym_int/as_name", "'x'",
     "used as a symbolic integer"},
    {"{'name': 'x'}", "{'name': 'b'}", BAD, GRAPH "/inputs/1/as_tensor/name", "'b'",
     "defined twice"},
    {"{'name': 'x'}", "{'name': ''}", BAD, GRAPH "/inputs/1/as_tensor/name", "''", "empty"},
    {"{'name': 'y'}", "{'name': 'z'}", BAD, GRAPH "/outputs/0/as_tensor/name", "'z'",
     "no input or earlier node"},
    {"{'as_tensor': {'name': 'y'}}", "{'as_ints': []}", BAD, GRAPH "/outputs/0", "{'as_ints'",
     "flat"},
    {"'is_single_tensor_return': false", "'is_single_tensor_return': true", BAD, GRAPH "/outputs",
     "[", "2 outputs"},
    {"'y': {'dtype'", "'z': {'dtype'", BAD, ADD "/outputs/0/as_tensor/name", "'y'",
     "no record in tensor_values"},
    {"'y': {'dtype'", "'n': {'dtype'", BAD, GRAPH "/tensor_values/n", "{'dtype'",
     "recorded as a tensor"},
    {"'y': {'dtype'", "'b': {'dtype'", ERROR_INVALID_JSON, GRAPH "/tensor_values", "'b'", "twice"},
    {"[{'as_int': 2}", "[{'as_int': -2}", BAD, GRAPH "/tensor_values/b/sizes/0", "{'as_int': -2",
     "from 0"},
    {"[{'as_int': 2}", "[{'as_int': -9223372036854775808}", BAD, GRAPH "/tensor_values/b/sizes/0",
     "{", "from 0"},
    {"[{'as_int': 2}", "[{'as_int': 1000000000000000000}", BAD, GRAPH "/tensor_values/b",
     "{'dtype'", "2^63 bytes"},
    {"[{'as_int': 3}", "[{'as_int': 9000000000000000000}", BAD, GRAPH "/tensor_values/b",
     "{'dtype'", "2^63 bytes"},
    {"[{'as_int': 2}, ", "[", BAD, GRAPH "/tensor_values/b", "{'dtype'", "1 sizes, but 2 strides"},
    {"'index': null", "'index': -1", BAD, GRAPH "/tensor_values/b/device/index", "-1", "negative"},
    {"'Symbol(", "'Symbol((", BAD, GRAPH "/tensor_values/x/sizes/0/as_expr/expr_str", "'Symbol",
     "srepr"},
    {"{'buffer':", "{'heap':", BAD, SPECS "/input_specs/0", "{'heap'", "no kind of spec"},
    {"{'arg': {'name': 'b'}", "{'arg': {'name': 'x'}", BAD, SPECS "/input_specs/0", "{'buffer'",
     "does not match"},
    {", {'user_input': {'arg': {'as_tensor': {'name': 'x'}}}}", "", BAD, SPECS "/input_specs", "[",
     "1 inputs, but the graph has 2"},
    {"}]}, 'module_call", "}, {'user_output': {'arg': {'as_int': 1}}}]}, 'module_call", BAD,
     SPECS "/output_specs/2", "{", "more outputs"},
    {"'y'}, 'buffer_name': 'b'", "'y'}, 'buffer_name': 'x'", BAD, SPECS "/output_specs/0", "{",
     "no buffer"},
    {"{'user_output': {'arg': {'as_tensor': {'name': 'x'}}}}",
     "{'buffer_mutation': {'arg': {'name': 'x'}, 'buffer_name': 'b'}}", BAD,
     SPECS "/output_specs/1", "{", "Two outputs"},
    {"'module_call_graph': []", "'module_call_graph': [{}]", BAD,
     "/graph_module/module_call_graph/0", "{}", "'fqn'"},
};

static void says_where_and_why(struct context *context) {
    for (const struct fault *fault = faults; fault < faults + sizeof faults / sizeof *faults;
         fault++) {
        struct span body = edited(context, base(context), fault->old, fault->replacement);
        struct error error = refusal(context, body);
        const char *found = requoted(context, fault->found);
        if (error.code != fault->code || strcmp(error.pointer, fault->pointer) != 0 ||
            !error.has_offset || strncmp(body.data + error.offset, found, strlen(found)) != 0 ||
            !strstr(error.detail, requoted(context, fault->why))) {
            fail_msg("With %s: %s at %s (%.20s): %s", fault->replacement, error_name(error.code),
                     error.pointer, body.data + error.offset, error.detail);
        }
    }
}

static void names_the_node_and_its_source(struct context *context) {
    struct error error = refusal(context, edited(context, base(context), "'kind': 2", "'kind': 3"));
    assert_string_equal(error.node, "y");
    assert_string_equal(error.source, "listing.py:4");
}

static void refuses_every_truncation(struct context *context) {
    struct span body = base(context);
    for (size_t size = 0; size < body.size; size++) {
        struct span cut = {context_copy(context, body.data, size, 1), size};
        assert_int_equal(refusal(context, cut).code, ERROR_INVALID_JSON);
    }
}

static void prefers_the_more_basic_error(struct context *context) {
    struct span broken = edited(context, base(context), "'nodes'", "'operations'");
    assert_int_equal(refusal(context, broken).code, ERROR_INVALID_PROGRAM);
    struct span newer = edited(context, broken, "'major': 8", "'major': 9");
    assert_int_equal(refusal(context, newer).code, ERROR_UNSUPPORTED_VERSION);
    struct span wrapped =
        context_format(context, "{\"verify\": true, \"program\": %s}", newer.data);
    assert_string_equal(refusal(context, wrapped).pointer, "/program/schema_version/major");
    struct span trailed = context_format(context, "%s,", newer.data);
    assert_int_equal(refusal(context, trailed).code, ERROR_INVALID_JSON);
    assert_int_equal(refusal(context, SPAN("[]")).code, ERROR_INVALID_PROGRAM);
}

static struct span with_rank(struct context *context, int rank) {
    struct span sizes = SPAN("1");
    while (--rank) {
        sizes = context_format(context, "%s, 1", sizes.data);
    }
    return text_to_json(context,
                        context_format(context, "graph(x: f32[%s]):\n return", sizes.data));
}

static struct span with_list_depth(struct context *context, int depth) {
    struct span list = SPAN("'as_tensors': [{'name': 'x'}]");
    while (--depth) {
        list = context_format(context, "'as_string_to_argument': {'k': {%s}}", list.data);
    }
    return edited(context, base(context), "'as_float': 1.5", list.data);
}

static void reads_a_float_of_any_length(struct context *context) {
    const char *longest = context_format(context, "0.25%0300d", 0).data;
    struct span body = edited(context, base(context), "1.5", longest);
    const struct node *add = request_read(context, body).program->graph->nodes.items[1];
    assert_true(add->arguments[2].real == 0.25);
}

static void limits_rank_and_lists(struct context *context) {
    request_read(context, with_rank(context, MAX_RANK));
    assert_int_equal(refusal(context, with_rank(context, MAX_RANK + 1)).code, ERROR_RANK_LIMIT);
    const struct graph *graph =
        request_read(context, with_list_depth(context, MAX_LIST_DEPTH)).program->graph;
    int leaves = 0;
    FOR_EACH_OPERAND (operand, graph->nodes.items[1]) {
        leaves += operand->value == graph->inputs.items[1].value;
    }
    assert_int_equal(leaves, 1);
    assert_int_equal(refusal(context, with_list_depth(context, MAX_LIST_DEPTH + 1)).code,
                     ERROR_NESTED_TOO_DEEP);
}

static void a_subgraph_sees_only_its_own_names(struct context *context) {
    struct span body = text_to_json(context, SPAN("graph(outer: f32[]):\n"
                                                  "  higher_order::map(&body)\n"
                                                  "    graph body(x: f32[]):\n"
                                                  "      return x\n"
                                                  "  return\n"));
    body = edited(context, body, "'outputs': [{'as_tensor': {'name': 'x'",
                  "'outputs': [{'as_tensor': {'name': 'outer'");
    assert_string_equal(refusal(context, body).pointer,
                        GRAPH "/nodes/0/inputs/0/arg/as_graph/graph/outputs/0/as_tensor/name");
}

static const struct argument *alpha_as(struct context *context, const char *spelling) {
    struct span body = edited(context, base(context), "'as_float': 1.5", spelling);
    return &request_read(context, body).program->graph->nodes.items[1]->arguments[2];
}

static void reads_other_spellings(struct context *context) {
    assert_int_equal(alpha_as(context, "'as_sym_int': {'as_int': 3}")->kind, ARGUMENT_INT);
    assert_int_equal(alpha_as(context, "'as_optional_tensor': {'as_none': true}")->kind,
                     ARGUMENT_NONE);
    assert_int_equal(alpha_as(context, "'as_optional_tensor': {'as_tensor': {'name': 'x'}}")->kind,
                     ARGUMENT_TENSOR);
    assert_int_equal(alpha_as(context, "'as_t\\u0065nsor': {'name': '\\u0078'}")->kind,
                     ARGUMENT_TENSOR);
    assert_int_equal(alpha_as(context, "'as_tensors': [{'name': 'n'}]")->items[0].kind,
                     ARGUMENT_SYM_INT);
    assert_int_equal(alpha_as(context, "'as_custom_obj': {'name': 'q', 'class_fqn': 'Q'}")->kind,
                     ARGUMENT_CUSTOM_OBJECT);
    assert_span_equal(context, argument_text(alpha_as(context, "'as_news': [1]")),
                      "{\"as_news\": [1]}");
}

/* The same document with every object's members in reverse order, on lines of their own. */
static struct span reversed(struct json *json) {
    struct span inside = SPAN("");
    if (json_peek(json) == '{') {
        for (struct json_object object = json_open_object(json); json_next_member(json, &object);) {
            struct span key = json_since(json, object.key_start);
            inside = context_format(json->context, "\n%.*s\t%s %s%s", SPAN_ARGS(key),
                                    reversed(json).data, inside.size ? "," : "", inside.data);
        }
        return context_format(json->context, "{%s}", inside.data);
    }
    if (json_peek(json) == '[') {
        for (bool more = json_first_item(json); more; more = json_next_item(json)) {
            inside = context_format(json->context, "%s%s%s", inside.data, inside.size ? "," : " ",
                                    reversed(json).data);
        }
        return context_format(json->context, "[%s ]", inside.data);
    }
    return span_of(sandbox_string(json->context, json_skip(json)));
}

static void takes_keys_in_any_order(struct context *context) {
    static const char *const paths[] = {"tests/fixtures/control_flow.json",
                                        "tests/fixtures/dynamic.json",
                                        "tests/fixtures/custom_operator.json"};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        struct span body = sandbox_read_file(context, paths[i]);
        struct json json = json_start(context, body);
        assert_string_equal(text_from_json(context, reversed(&json)).data,
                            text_from_json(context, body).data);
    }
}

static void reads_an_envelope(struct context *context) {
    struct span body =
        context_format(context,
                       "{\"skip\": [\"cse\", \"dce\"], \"op_schemas\": [\"a::b() -> ()\"], "
                       "\"program\": %s, \"verify\": true, \"passes\": [], \"target\": \"vulkan\"}",
                       base(context).data);
    struct request request = request_read(context, body);
    assert_int_equal(request.program->graph->nodes.count, 2);
    assert_int_equal(request.op_schemas.count, 1);
    assert_span_equal(context, request.op_schemas.items[0], "a::b() -> ()");
    static const char *const options[][2] = {
        {"skip", "cse,dce"}, {"verify", "true"}, {"passes", ""}, {"target", "vulkan"}};
    assert_int_equal(request.options.count, 4);
    for (size_t i = 0; i < 4; i++) {
        assert_span_equal(context, request.options.items[i].name, options[i][0]);
        assert_span_equal(context, request.options.items[i].value, options[i][1]);
    }
    struct error error = refusal(context, edited(context, body, "'dce'", "7"));
    assert_int_equal(error.code, ERROR_INVALID_OPTION);
    assert_string_equal(error.pointer, "/skip/1");
}

static void stops_at_the_deadline(struct context *context) {
    struct span body = sandbox_read_file(context, "tests/fixtures/example.json");
    context->deadline = 1;
    context->polls = 1000;
    assert_int_equal(refusal(context, body).code, ERROR_DEADLINE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(reads_a_program),
        SANDBOX_TEST(calls_of_one_operator_keep_their_own_argument_names),
        SANDBOX_TEST(says_where_and_why),
        SANDBOX_TEST(names_the_node_and_its_source),
        SANDBOX_TEST(refuses_every_truncation),
        SANDBOX_TEST(prefers_the_more_basic_error),
        SANDBOX_TEST(reads_a_float_of_any_length),
        SANDBOX_TEST(limits_rank_and_lists),
        SANDBOX_TEST(a_subgraph_sees_only_its_own_names),
        SANDBOX_TEST(reads_other_spellings),
        SANDBOX_TEST(takes_keys_in_any_order),
        SANDBOX_TEST(reads_an_envelope),
        SANDBOX_TEST(stops_at_the_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
