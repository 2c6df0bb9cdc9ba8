/* Type inference against the types that PyTorch recorded. With no argument it reads the fixtures;
 * tests/pytorch names further exports on the command line. */
#include <stdio.h>

#include "passes/ops/bind.h"
#include "passes/ops/infer.h"
#include "proto/export/reader.h"
#include "tests/support/sandbox.h"
#include "tests/support/text.h"

static const char *const fixtures[] = {
    "tests/fixtures/example.json",      "tests/fixtures/dynamic.json",
    "tests/fixtures/control_flow.json", "tests/fixtures/scalar_read.json",
    "tests/fixtures/pytorch-2.8.json",  NULL};
static const char *const *paths = fixtures;

static struct registry *registry_with_rules(struct context *context) {
    struct registry *registry = registry_create(context);
    infer_register_kernels(context, registry);
    return registry;
}

static struct program *read_program(struct context *context, struct registry *registry,
                                    struct span json) {
    struct program *program = request_read(context, json).program;
    program_bind(program, registry, true);
    return program;
}

static bool agrees(const struct program *program, const struct inferred *inferred,
                   const struct tensor_type *recorded) {
    bool same = inferred->dtype == recorded->dtype && inferred->rank == recorded->rank;
    for (uint32_t d = 0; same && d < recorded->rank; d++) {
        same = inferred->sizes[d] == SIZE_FROM_DATA ||
               !sizes_clash(program->syms, inferred->sizes[d], recorded->sizes[d]);
    }
    return same;
}

/* Returns how many types it compared. Autocast changes dtypes behind an operator's back. */
static uint32_t compare_graph(const struct program *program, const struct graph *graph,
                              const char *path) {
    uint32_t compared = 0;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        if (!node->op || node->op->id == OP_AUTOCAST) {
            continue;
        }
        FOR_EACH_BODY (body, node) {
            compared += compare_graph(program, body, path);
        }
        if (!op_can_infer(node->op)) {
            continue;
        }
        struct inference call;
        infer_node(&call, program, node);
        assert_int_equal(call.count, node->result_count);
        for (uint32_t r = 0; r < call.count; r++) {
            if (node->results[r].kind != ARGUMENT_TENSOR) {
                continue;
            }
            const struct tensor_type *recorded = program_type(program, node->results[r].value);
            if (!agrees(program, &call.results[r], recorded) ||
                !device_equal(call.device, recorded->device)) {
                fail_msg("%s: result %u of %.*s", path, r, SPAN_ARGS(node->op->name));
            }
            compared++;
        }
    }
    return compared;
}

static void inferred_types_are_the_recorded_ones(struct context *context) {
    struct registry *registry = registry_with_rules(context);
    uint32_t compared = 0;
    for (const char *const *path = paths; *path; path++) {
        const struct program *program =
            read_program(context, registry, sandbox_read_file(context, *path));
        compared += compare_graph(program, program->graph, *path);
    }
    printf("compared %u types\n", compared);
    assert_true(compared > 0 || paths != fixtures);
}

/* ---- Single calls ---- */

struct single_call {
    struct context *context;
    const char *text;
    struct program *program;
    struct inference call;
};

static void infer_first_node(void *data) {
    struct single_call *single = data;
    struct context *context = single->context;
    single->program = read_program(context, registry_with_rules(context),
                                   text_to_json(context, span_of(single->text)));
    infer_node(&single->call, single->program, single->program->graph->nodes.items[0]);
}

static void operands_promote_by_their_tier(struct context *context) {
    static const struct {
        const char *left;
        const char *right;
        enum dtype dtype;
    } cases[] = {
        {"f16[2]", "f64[]", DTYPE_FLOAT16},    {"f16[2]", "bf16[2]", DTYPE_FLOAT32},
        {"i32[2]", "f64[]", DTYPE_FLOAT64},    {"i32[2]", "i64[]", DTYPE_INT32},
        {"u8[2]", "i8[2]", DTYPE_INT16},       {"bool[2]", "u8[]", DTYPE_UINT8},
        {"f64[2]", "c64[]", DTYPE_COMPLEX128}, {"f32[]", "f64[]", DTYPE_FLOAT64},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct span text =
            context_format(context, "graph(x: %s, y: %s):\n  z = mul.Tensor(x, y)\n  return z\n",
                           cases[i].left, cases[i].right);
        struct single_call single = {context, .text = text.data};
        infer_first_node(&single);
        assert_int_equal(single.call.results[0].dtype, cases[i].dtype);
    }
}

static void sizes_stay_symbolic(struct context *context) {
    struct single_call single = {
        context,
        .text =
            "size s0 = 9 in 4..\n"
            "graph(x: f32[1, 2, s0], w: f32[5, 2, 3]):\n"
            "  y: f32[1, 5, (s0 - 1)//2 + 1] = convolution(x, w, None, [2], [1], [1], False, [0], 1)\n"
            "  return y\n"};
    infer_first_node(&single);
    const struct program *program = single.program;
    assert_int_equal(single.call.results[0].sizes[2],
                     program_type(program, program->graph->outputs.items[0].value)->sizes[2]);
}

static void arguments_that_do_not_fit_are_an_error(struct context *context) {
    static const char *const calls[] = {"add.Tensor(x, y)",  "mm(x, x)",
                                        "mm(s, x)",          "amax(x, [2])",
                                        "cat([x, s])",       "constant_pad_nd(x, [0, -9])",
                                        "avg_pool3d(x, [1])"};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        struct span text = context_format(
            context, "graph(x: f32[2, 3], y: f32[4], s: f32[]):\n  z = %s\n  return z\n", calls[i]);
        struct single_call single = {context, .text = text.data};
        assert_int_equal(sandbox_expect_failure(context, infer_first_node, &single).code,
                         ERROR_INVALID_PROGRAM);
    }
}

int main(int count, char **arguments) {
    paths = count > 1 ? (const char *const *)arguments + 1 : fixtures;
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(inferred_types_are_the_recorded_ones),
        SANDBOX_TEST(operands_promote_by_their_tier),
        SANDBOX_TEST(sizes_stay_symbolic),
        SANDBOX_TEST(arguments_that_do_not_fit_are_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
