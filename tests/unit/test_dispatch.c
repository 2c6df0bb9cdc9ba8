/* Schemas, the operator table and the dispatcher. */
#include "passes/ops/bind.h"
#include "passes/ops/dispatch.h"
#include "proto/export/reader.h"
#include "tests/support/sandbox.h"
#include "tests/support/text.h"

struct probe {
    int64_t dim;
    sym index;
    bool fell_back;
};

static void note_select(struct probe *probe, value_id self, int64_t dim, sym index) {
    (void)self;
    probe->dim = dim;
    probe->index = index;
}
KERNEL(probe, note_select, TENSOR, INT, SYM);

static void note_fallback(struct probe *probe, const struct node *node) {
    (void)node;
    probe->fell_back = true;
}
BOXED_KERNEL(probe, note_fallback);

struct bench {
    struct context *context;
    struct registry *registry;
    const char *text;
};

static void register_for(void *data) {
    struct bench *bench = data;
    dispatch_register(bench->context, bench->registry, KEY_ELEMENT,
                      (struct kernel_entry[]){{&note_select_kernel, bench->text}, {0}});
}

static struct bench with_select_kernel(struct context *context) {
    struct bench bench = {context, registry_create(context), "select.int"};
    register_for(&bench);
    bench.registry->fallbacks[KEY_ELEMENT] = &note_fallback_kernel;
    return bench;
}

static void boxed_calls_reach_the_kernel_or_the_fallback(struct context *context) {
    struct bench bench = with_select_kernel(context);
    struct span json = text_to_json(context, SPAN("graph(x: f32[2, 3]):\n"
                                                  "  y: f32[2] = select.int(x, index=2, dim=1)\n"
                                                  "  z = sin(y)\n"
                                                  "  return z\n"));
    struct program *program = request_read(context, json).program;
    program_bind(program, bench.registry, false);
    struct probe probe = {0};
    dispatch_boxed(bench.registry, KEY_ELEMENT, &probe, program, program->graph->nodes.items[0]);
    assert_int_equal(probe.dim, 1);
    assert_int_equal(probe.index, 2);
    assert_false(probe.fell_back);
    dispatch_boxed(bench.registry, KEY_ELEMENT, &probe, program, program->graph->nodes.items[1]);
    assert_true(probe.fell_back);
}

static void call_with_wrong_signature(void *data) {
    struct bench *bench = data;
    const struct op *select = bench->registry->named[OP_SELECT];
    DISPATCH_UNBOXED(bench->context, select, KEY_ELEMENT, probe, TENSOR, INT)(NULL, 1, 0);
}

static void unboxed_calls_check_their_signature(struct context *context) {
    struct bench bench = with_select_kernel(context);
    struct probe probe = {0};
    const struct op *select = bench.registry->named[OP_SELECT];
    DISPATCH_UNBOXED(context, select, KEY_ELEMENT, probe, TENSOR, INT, SYM)(&probe, 1, 4, 5);
    assert_int_equal(probe.index, 5);
    assert_int_equal(sandbox_expect_failure(context, call_with_wrong_signature, &bench).code,
                     ERROR_INTERNAL);
}

static void registering_checks_the_schema(struct context *context) {
    struct bench bench = with_select_kernel(context);
    const char *wrong[] = {"select.int", "permute", "sin", "no_such_operator"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        bench.text = wrong[i];
        assert_int_equal(sandbox_expect_failure(context, register_for, &bench).code,
                         ERROR_INTERNAL);
    }
}

static void the_table_knows_twins_and_hidden_writes(struct context *context) {
    struct registry *registry = registry_create(context);
    const struct op *add = registry_find(context, registry, SPAN("torch.ops.aten.add_.Tensor"));
    assert_true(op_has(add, OP_WRITES));
    assert_string_equal(sandbox_string(context, add->functional_variant->name), "add.Tensor");
    assert_string_equal(sandbox_string(context, registry->named[OP_SLICE]->copy_variant->name),
                        "slice_copy.Tensor");
    assert_true(op_has(registry->named[OP_BATCH_NORM], OP_WRITES));
    assert_null(registry_find(context, registry, SPAN("torch.ops.aten.add_")));
}

static void a_request_loads_the_other_operators_for_itself(struct context *context) {
    const struct registry *first = registry_create(context);
    uint32_t loaded_at_start = first->own->ops.count;
    struct registry *request = registry_extend(context, first);
    for (uint32_t i = 0; i < first->sources.count; i++) {
        const struct op *op = registry_edit(context, request, first->sources.items[i].name);
        assert_true(span_equal(op->name, first->sources.items[i].name));
        assert_ptr_equal(registry_find(context, request, op->target), op);
    }
    assert_int_equal(first->own->ops.count, loaded_at_start);
    assert_true(request->own->ops.count > loaded_at_start);
    for (uint32_t i = 1; i < request->own->ops.count; i++) {
        const struct op *op = request->own->ops.items[i];
        assert_false(op->copy_variant || op_has(op, OP_REBINDS | OP_IS_VIEW_COPY));
    }
    assert_null(registry_find(context, request, SPAN("torch.ops.aten.add.Tensor.default")));
    assert_null(registry_find(context, request, SPAN("torch.ops.aten.relu.")));
}

static void schemas_give_types_aliases_and_defaults(struct context *context) {
    struct schema schema =
        schema_parse(context, SPAN("lib::f.out(Tensor?[] a, int[2] b=[1, -2], *, float c=1., "
                                   "Tensor(a0!)? d=None) -> (Tensor(a) x, Tensor[])"));
    assert_string_equal(sandbox_string(context, schema.overload), "out");
    assert_int_equal(schema.parameter_count, 4);
    const struct parameter *p = schema.parameters;
    assert_true(p[0].is_list && p[0].items_optional && !p[0].is_optional && !p[0].written);
    assert_int_equal(p[1].default_value.items[1].integer, -2);
    assert_true(p[2].default_value.kind == ARGUMENT_FLOAT && p[2].default_value.real == 1);
    assert_true(p[3].written && p[3].is_optional && p[3].keyword_only && !p[1].keyword_only);
    assert_true(schema.results[0].aliased && !schema.results[0].written);
    assert_true(schema.results[1].is_list);
}

static void parse(void *data) {
    struct bench *bench = data;
    schema_parse(bench->context, span_of(bench->text));
}

static void malformed_schemas_are_errors(struct context *context) {
    const char *wrong[] = {"",
                           "lib::f",
                           "lib::f(Tensor) -> ()",
                           "lib::f(Tensor(a! x) -> ()",
                           "lib::f(str s=\"open) -> ()",
                           "lib::f() -> () and more"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        struct bench bench = {.context = context, .text = wrong[i]};
        assert_int_equal(sandbox_expect_failure(context, parse, &bench).code, ERROR_INVALID_SCHEMA);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(boxed_calls_reach_the_kernel_or_the_fallback),
        SANDBOX_TEST(unboxed_calls_check_their_signature),
        SANDBOX_TEST(registering_checks_the_schema),
        SANDBOX_TEST(the_table_knows_twins_and_hidden_writes),
        SANDBOX_TEST(a_request_loads_the_other_operators_for_itself),
        SANDBOX_TEST(schemas_give_types_aliases_and_defaults),
        SANDBOX_TEST(malformed_schemas_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
