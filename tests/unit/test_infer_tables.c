/* The tables of kernels, many of which start-up registers without checking.
 * With REFRESH=1 in the environment, this writes the table in docs/operators.md anew. */
#include <stdio.h>
#include <stdlib.h>

#include "passes/decompose/decompose.h"
#include "passes/driver/pipeline.h"
#include "passes/ops/infer.h"
#include "proto/base/rope.h"
#include "tests/support/sandbox.h"

#define DOCUMENT "docs/operators.md"
#define TABLE_HEAD "| family | operators |\n| --- | --- |\n"

static void check_signatures(struct context *context, const struct op_list *list,
                             uint32_t checked[KEY_COUNT]) {
    for (uint32_t i = 1; i < list->ops.count; i++) {
        const struct op *op = list->ops.items[i];
        for (enum dispatch_key key = 0; key < KEY_COUNT; key++) {
            if (op->kernels[key]) {
                kernel_check_signature(context, op->kernels[key], op);
                checked[key]++;
            }
        }
    }
}

/* Of every kernel that the compiler has, so that a new backend is covered too. */
static void signatures_fit_their_schemas(struct context *context) {
    struct compiler *compiler = compiler_create(context->error);
    assert_non_null(compiler);
    struct registry *registry = registry_extend(context, compiler->registry);
    for (uint32_t i = 0; i < registry->sources.count; i++) {
        registry_edit(context, registry, registry->sources.items[i].name);
    }
    uint32_t checked[KEY_COUNT] = {0};
    check_signatures(context, registry->inherited, checked);
    check_signatures(context, registry->own, checked);
    assert_true(checked[KEY_DECOMPOSE] && checked[KEY_XNNPACK] && checked[KEY_VULKAN]);
    compiler_destroy(compiler);
}

static void registering_parses_no_operator(struct context *context) {
    struct registry *registry = registry_create(context);
    uint32_t parsed = registry->own->ops.count;
    decompose_register_kernels(context, registry);
    assert_int_equal(registry->own->ops.count, parsed);
    const struct registry *extended = registry_extend(context, registry);
    assert_non_null(registry_find(context, extended, SPAN("torch.ops.aten.silu.default"))
                        ->kernels[KEY_DECOMPOSE]);
}

/* A view's type follows from its steps. */
static void each_core_operator_has_a_rule(struct context *context) {
    struct registry *registry = registry_create(context);
    infer_register_kernels(context, registry);
    for (uint32_t i = 0; i < registry->sources.count; i++) {
        const struct op *op = registry_edit(context, registry, registry->sources.items[i].name);
        if (op_has(op, OP_IS_CORE) && !op_has(op, OP_IS_VIEW | OP_WRITES) &&
            op->schema.results[0].type == TYPE_TENSOR && !op_can_infer(op)) {
            fail_msg("%.*s has no rule", SPAN_ARGS(op->name));
        }
    }
}

/* Without its overload, and without the "torch.ops.library." of an operator outside ATen. */
static struct span stem_of(struct span name) {
    const char *dot = memrchr(name.data, '.', name.size);
    name.size = dot ? (size_t)(dot - name.data) : name.size;
    dot = memrchr(name.data, '.', name.size);
    return dot ? (struct span){dot + 1, name.size - (size_t)(dot + 1 - name.data)} : name;
}

/* The overloads of one operator are named once. */
static struct span coverage_table(struct context *context) {
    struct rope table = {0};
    for (const struct decomposition_family *family = decomposition_families; family->name;
         family++) {
        rope_append(context, &table, context_format(context, "| %s |", family->name));
        span_vector names = decomposition_family_operators(context, family);
        struct span previous = SPAN("");
        for (uint32_t i = 0; i < names.count; i++) {
            struct span stem = stem_of(names.items[i]);
            if (!span_equal(stem, previous)) {
                rope_append(context, &table, context_format(context, " `%.*s`", SPAN_ARGS(stem)));
            }
            previous = stem;
        }
        rope_append(context, &table, SPAN(" |\n"));
    }
    return rope_flatten(context, &table);
}

static void the_docs_list_what_is_covered(struct context *context) {
    const char *text = sandbox_read_file(context, DOCUMENT).data;
    const char *head = strstr(text, TABLE_HEAD);
    assert_non_null(head);
    struct span table = coverage_table(context);
    if (getenv("REFRESH")) {
        FILE *file = fopen(DOCUMENT, "w");
        assert_non_null(file);
        assert_true(fprintf(file, "%.*s" TABLE_HEAD "%.*s", (int)(head - text), text,
                            SPAN_ARGS(table)) > 0);
        assert_int_equal(fclose(file), 0);
    } else if (!span_equal(span_of(head + strlen(TABLE_HEAD)), table)) {
        fail_msg(DOCUMENT " is out of date. Run `REFRESH=1 make run-unit-infer_tables`.");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(signatures_fit_their_schemas),
        SANDBOX_TEST(registering_parses_no_operator),
        SANDBOX_TEST(each_core_operator_has_a_rule),
        SANDBOX_TEST(the_docs_list_what_is_covered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
