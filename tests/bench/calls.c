/* Prints the nanoseconds of a call to the view kernel of `select.int`, for each way to make it. */
#include <stdio.h>

#include "passes/ops/bind.h"
#include "passes/ops/view.h"
#include "proto/export/reader.h"
#include "tests/support/text.h"

enum {
    CALLS = 2000, /* so few that what the kernel allocates stays in the cache */
    ROUNDS = 500,
};

struct subject {
    struct context *context;
    const struct registry *registry;
    const struct program *program;
    const struct node *node;
    value_id operand;
    void (*kernel)(struct view_call *call, value_id self, int64_t dim, sym index);
    struct view_call call;
};

static struct view_call *fresh_call(struct subject *subject) {
    view_call_reset(&subject->call, program_type(subject->program, subject->operand));
    return &subject->call;
}

static void call_boxed(struct subject *subject) {
    dispatch_boxed(subject->registry, KEY_VIEW, fresh_call(subject), subject->program,
                   subject->node);
}

static void call_unboxed(struct subject *subject) {
    DISPATCH_UNBOXED(subject->context, subject->node->op, KEY_VIEW, view_call, TENSOR, INT, SYM)
    (fresh_call(subject), subject->operand, 0, 1);
}

static void call_directly(struct subject *subject) {
    subject->kernel(fresh_call(subject), subject->operand, 0, 1);
}

static const struct {
    const char *name;
    void (*call)(struct subject *subject);
} ways[] = {
    {"boxed", call_boxed},
    {"unboxed", call_unboxed},
    {"kernel alone", call_directly},
};

enum {
    WAY_COUNT = sizeof ways / sizeof *ways
};

static void set_up(void *data) {
    struct subject *subject = data;
    struct context *context = subject->context;
    struct registry *registry = registry_create(context);
    view_register_kernels(context, registry);
    struct span request = text_to_json(context, SPAN("graph(x: f32[2, 3]):\n"
                                                     "  row: f32[3]+3 = select.int(x, 0, 1)\n"
                                                     "  return row\n"));
    struct program *program = request_read(context, request).program;
    program_bind(program, registry, false);
    subject->registry = registry;
    subject->program = program;
    subject->node = program->graph->nodes.items[0];
    subject->operand = view_operand(subject->node, 0);
    subject->kernel =
        DISPATCH_UNBOXED(context, subject->node->op, KEY_VIEW, view_call, TENSOR, INT, SYM);
    view_call_start(&subject->call, program, subject->node);
}

/* The ways take turns, and the best round of each counts. */
static void measure(void *data) {
    struct subject *subject = data;
    uint64_t best[WAY_COUNT] = {0};
    for (int turn = 0; turn < ROUNDS * WAY_COUNT; turn++) {
        int way = turn % WAY_COUNT;
        arena_reset(subject->context->arena, SIZE_MAX);
        uint64_t start = context_clock();
        for (int i = 0; i < CALLS; i++) {
            ways[way].call(subject);
        }
        uint64_t time = context_clock() - start;
        best[way] = turn < WAY_COUNT || time < best[way] ? time : best[way];
    }
    for (int way = 0; way < WAY_COUNT; way++) {
        printf("%s\t%.1f\n", ways[way].name, (double)best[way] / CALLS);
    }
}

int main(void) {
    struct error error = {0};
    struct arena *lasting = arena_create(SIZE_MAX);
    struct arena *passing = arena_create(SIZE_MAX);
    struct context context = {.arena = lasting, .error = &error};
    struct subject subject = {.context = &context};
    bool done = lasting && passing && context_run(&context, set_up, &subject);
    context.arena = passing;
    done = done && context_run(&context, measure, &subject);
    if (!done) {
        (void)fprintf(stderr, "calls: %s\n", error.detail);
    }
    arena_destroy(lasting);
    arena_destroy(passing);
    return !done;
}
