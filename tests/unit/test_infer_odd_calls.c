/* Calls each inference rule and decomposition with arguments that fit the schema and seldom each
 * other, as a damaged program may have them. It must give an error or a result, and the sanitizers
 * must have nothing to say. */
#include <math.h>
#include <stdlib.h>

#include "passes/backends/portable/portable.h"
#include "passes/decompose/decompose.h"
#include "passes/ops/core.h"
#include "passes/ops/infer.h"
#include "passes/ops/view.h"
#include "passes/rewrite/emit.h"
#include "proto/export/reader.h"
#include "tests/support/sandbox.h"
#include "tests/support/text.h"

#define PICK(trial, array) ((array)[draw(trial, sizeof(array) / sizeof *(array))])

static const char inputs[] =
    "size s0 = 4 in 2..\nsize u0 in 0..\n"
    "graph(a: f32[], b: f32[4], c: f32[4, 4], d: f32[4, 4, 4], e: f32[4, 4, 4, 4], f: f32[1, 4, 2, 3, 4],"
    " g: f32[0], h: f32[4, 0], i: f16[s0, 4], j: f32[s0, 4, s0], k: i64[], l: i64[4], m: i64[4, 4],"
    " n: bool[4], o: bool[4, 4], p: c64[4, 4], q: f32[u0], r: f32[1], s: f32[4000000000, 4],"
    " t: f32[1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2]):\n"
    "  return a\n";

enum {
    DYNAMIC_INPUT = 8
};

struct trial {
    struct opset opset;
    struct builder builder;
    const struct op *op;
    uint64_t seed;
};

/* The call on trial is decomposed even if it is Core ATen, as for a device. */
static bool admits_inner_calls(const struct opset *opset, const struct program *program,
                               const struct node *node) {
    (void)program;
    return ((const struct trial *)opset)->builder.depth > 0 && node_is_core(node);
}

static uint32_t draw(struct trial *trial, size_t count) {
    trial->seed = trial->seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((trial->seed >> 33) % count);
}

static struct argument odd_integer(struct trial *trial) {
    static const int64_t usual[] = {0, 0, 1, 1, 1, 2, 2, 3, 4, -1, -1, -2};
    static const int64_t extreme[] = {40, -40, INT64_MAX, INT64_MIN, INT32_MAX, SYM_LEAST_CONSTANT};
    const struct program *program = trial->builder.program;
    uint32_t kind = draw(trial, 16);
    if (kind == 0) {
        return emit_size(
            &trial->builder,
            program_type(program, program->graph->inputs.items[DYNAMIC_INPUT].value)->sizes[0]);
    }
    return argument_int(kind < 3 ? PICK(trial, extreme) : PICK(trial, usual));
}

static struct argument odd_item(struct trial *trial, enum base_type type) {
    static const double reals[] = {0, 0.5, 1, 2, -1, 1e300, INFINITY, NAN};
    static const char *const words[] = {"",    "same",  "reflect",    "circular", "constant",
                                        "add", "ij,jk", "...i,ii->i", "a->aa",    "right"};
    static const enum dtype dtypes[] = {DTYPE_FLOAT32, DTYPE_FLOAT16, DTYPE_INT64, DTYPE_BOOL,
                                        DTYPE_COMPLEX64};
    const argument_list *tensors = &trial->builder.program->graph->inputs;
    switch (type) {
    case TYPE_TENSOR:
        return tensors->items[draw(trial, 2) ? draw(trial, tensors->count) : 1 + draw(trial, 4)];
    case TYPE_INT:
        return odd_integer(trial);
    case TYPE_SCALAR:
        return draw(trial, 2) ? odd_integer(trial) : argument_float(PICK(trial, reals));
    case TYPE_FLOAT:
        return argument_float(PICK(trial, reals));
    case TYPE_BOOL:
        return argument_bool(draw(trial, 2));
    case TYPE_STRING:
        return operand_string(PICK(trial, words)).argument;
    case TYPE_DTYPE:
        return argument_number(ARGUMENT_DTYPE, PICK(trial, dtypes));
    default:
        return argument_none();
    }
}

static struct argument odd_argument(struct trial *trial, const struct parameter *parameter) {
    if (parameter->has_default && draw(trial, 2)) {
        return ARGUMENT_DEFAULT;
    }
    if (parameter->is_optional && draw(trial, 3) == 0) {
        return argument_none();
    }
    if (!parameter->is_list) {
        return odd_item(trial, parameter->type);
    }
    struct argument list = argument_new_list(
        trial->builder.program->context,
        parameter->type == TYPE_TENSOR ? LIST_TENSORS : LIST_SYM_INTS, draw(trial, 5));
    for (uint32_t i = 0; i < list.count; i++) {
        bool is_absent = parameter->items_optional && draw(trial, 3) == 0;
        list.items[i] = is_absent ? argument_none() : odd_item(trial, parameter->type);
    }
    return list;
}

static void call_oddly(void *data) {
    struct trial *trial = data;
    struct builder *builder = &trial->builder;
    const struct schema *schema = &trial->op->schema;
    struct argument arguments[MAX_PARAMETERS];
    for (uint32_t i = 0; i < schema->parameter_count; i++) {
        arguments[i] = odd_argument(trial, &schema->parameters[i]);
    }
    struct node *node = builder_node(builder, trial->op, arguments, schema->parameter_count);
    builder->origin = node;
    if (op_can_infer(node->op)) {
        emit_boxed(builder, node->op, node->arguments, node->argument_count);
    } else {
        /* Its recorded results are as odd as its arguments. */
        struct argument *results = builder_results(builder, node, schema->result_count);
        for (uint32_t i = 0; i < schema->result_count; i++) {
            results[i] = argument_tensor(builder_new_tensor(
                builder, program_type(builder->program, odd_item(trial, TYPE_TENSOR).value)));
        }
        struct expansion expansion = {.builder = builder};
        builder->depth++;
        node->op->kernels[KEY_DECOMPOSE]->boxed(&expansion, builder->program, node);
    }
}

struct tally {
    struct context *context;
    const struct registry *registry;
    const struct op *op;
    uint32_t calls;
    uint32_t expanded;
};

static void try_operator(void *data) {
    struct tally *tally = data;
    struct context *context = tally->context;
    struct program *program = request_read(context, text_to_json(context, span_of(inputs))).program;
    program->scratch = context;
    const struct registry *registry = registry_extend(context, tally->registry);
    struct trial trial = {{admits_inner_calls, {KEY_PORTABLE_EXPANSION}, .expansion_count = 1},
                          builder_start(program, registry, program->graph, (node_list){0}),
                          tally->op,
                          span_hash(tally->op->name)};
    trial.builder.opset = &trial.opset;
    for (uint32_t i = 0; i < tally->calls; i++) {
        tally->expanded += context_run(context, call_oddly, &trial);
        if (context->error->code == ERROR_MEMORY_LIMIT) {
            context_unwind(context);
        }
        builder_rewind(&trial.builder, 0);
        trial.builder.depth = 0;
    }
}

/* CALLS in the environment sets how many for each operator. */
static void odd_calls_do_no_harm(struct context *context) {
    struct registry *registry = registry_create(context);
    view_register_kernels(context, registry);
    decompose_register_kernels(context, registry);
    portable_register_kernels(context, registry);
    const char *calls = getenv("CALLS");
    struct tally tally = {.registry = registry,
                          .calls = calls ? (uint32_t)strtoul(calls, NULL, 10) : 200};
    for (uint32_t i = 0; i < registry->sources.count; i++) {
        tally.op = registry_edit(context, registry, registry->sources.items[i].name);
        if (!tally.op->kernels[KEY_DECOMPOSE] && !tally.op->kernels[KEY_INFER]) {
            continue;
        }
        struct error error = {0};
        struct context own = {.arena = arena_create((size_t)tally.calls << 20), .error = &error};
        tally.context = &own;
        bool finished = context_run(&own, try_operator, &tally);
        arena_destroy(own.arena);
        if (!finished) {
            fail_msg("%.*s: %s", SPAN_ARGS(tally.op->name), error.detail);
        }
    }
    assert_true(tally.expanded > 50 * tally.calls);
}

int main(void) {
    const struct CMUnitTest tests[] = {SANDBOX_TEST(odd_calls_do_no_harm)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
