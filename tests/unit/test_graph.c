#include <math.h>

#include "proto/export/reader.h"
#include "tests/support/sandbox.h"
#include "tests/support/text.h"

static const struct node *call_with(struct context *context, const char *arguments) {
    struct span listing =
        context_format(context, "graph(x: f32[], y: f32[]):\n f(%s)\n return", arguments);
    return request_read(context, text_to_json(context, listing)).program->graph->nodes.items[0];
}

static void arguments_equal_only_their_like(struct context *context) {
    const char *distinct =
        "None, 0, 1, 1.0, True, 0.0, -0.0, nan, \"1\", u8, contiguous_format, x, y, [], [1], "
        "[1.0], [x], [x, None], [[x]], [\"k\", \"v\"], {\"k\": \"v\"}, @cuda, @cuda:0, "
        "complex(1.0, 0.0), [1.0, 0.0]";
    const struct node *a = call_with(context, distinct);
    const struct node *b = call_with(context, distinct);
    for (uint32_t i = 0; i < a->argument_count; i++) {
        assert_int_equal(argument_hash(&a->arguments[i]), argument_hash(&b->arguments[i]));
        for (uint32_t j = 0; j < b->argument_count; j++) {
            assert_int_equal(argument_equal(&a->arguments[i], &b->arguments[j]), i == j);
        }
    }
}

static void types_equal_only_their_like(struct context *context) {
    const sym two[] = {2, 2};
    const sym three[] = {3, 2};
    const struct device devices[] = {{SPAN("cpu"), -1}, {SPAN("cpu"), -1}, {SPAN("cpu"), 0}};
    struct tensor_type types[9];
    for (size_t i = 0; i < 9; i++) {
        types[i] = (struct tensor_type){DTYPE_FLOAT32, LAYOUT_STRIDED, .rank = 2,
                                        .sizes = two,  .strides = two, .device = &devices[i % 2]};
    }
    types[1].dtype = DTYPE_INT32;
    types[2].layout = 1;
    types[3].requires_grad = true;
    types[4].rank = 1;
    types[5].sizes = three;
    types[6].strides = three;
    types[7].offset = 1;
    types[8].device = &devices[2];
    for (size_t i = 0; i < 9; i++) {
        struct tensor_type copy = types[i];
        copy.sizes = COPY_ARRAY(context, sym, copy.sizes, copy.rank);
        copy.device = COPY_ARRAY(context, struct device, copy.device, 1);
        assert_int_equal(tensor_type_hash(&copy), tensor_type_hash(&types[i]));
        for (size_t j = 0; j < 9; j++) {
            assert_int_equal(tensor_type_equal(&copy, &types[j]), i == j);
        }
    }
}

static void a_copy_shares_no_list(struct context *context) {
    const struct node *node = call_with(context, "[[x], [y]]");
    struct argument copy = argument_copy(context, node->arguments);
    assert_true(argument_equal(&copy, node->arguments));
    copy.items[1].items[0] = copy.items[0].items[0];
    assert_false(argument_equal(&copy, node->arguments));
}

static void numbers_become_doubles(struct context *context) {
    const struct argument *numbers =
        call_with(context, "-3, True, 0.30000000000000004, inf, -inf, nan")->arguments;
    const double expected[] = {-3, 1, 0.1 + 0.2, INFINITY, -INFINITY};
    for (size_t i = 0; i < 5; i++) {
        assert_true(argument_to_double(&numbers[i]) == expected[i]);
    }
    assert_true(isnan(argument_to_double(&numbers[5])));
}

static void nodes_are_counted_and_labelled(struct context *context) {
    struct span body =
        text_to_json(context, sandbox_read_file(context, "tests/fixtures/every_kind.txt"));
    const struct program *program = request_read(context, body).program;
    struct node *const *nodes = program->graph->nodes.items;
    assert_int_equal(graph_count_nodes(program->graph), program->graph->nodes.count + 1);
    assert_span_equal(context, node_label(program, nodes[0]), "n");
    assert_span_equal(context, node_label(program, nodes[4]),
                      "torch.ops.aten._assert_scalar.default");
    assert_span_equal(context, node_label(program, nodes[6]), "left");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(arguments_equal_only_their_like), SANDBOX_TEST(types_equal_only_their_like),
        SANDBOX_TEST(a_copy_shares_no_list),           SANDBOX_TEST(numbers_become_doubles),
        SANDBOX_TEST(nodes_are_counted_and_labelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
