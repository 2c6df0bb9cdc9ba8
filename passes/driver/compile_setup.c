/* Fills the operator table with the kernels of every pass. */
#include "passes/backends/portable/portable.h"
#include "passes/constants/evaluation.h"
#include "passes/decompose/decompose.h"
#include "passes/driver/pipeline.h"
#include "passes/functionalize/functionalize.h"
#include "passes/ops/view.h"
#include "passes/verify/equivalence.h"

struct setup {
    struct context context;
    struct compiler *compiler;
};

static void set_up(void *data) {
    struct setup *setup = data;
    struct context *context = &setup->context;
    struct registry *registry = registry_create(context);
    view_register_kernels(context, registry);
    functionalize_register_kernels(context, registry);
    decompose_register_kernels(context, registry);
    equivalence_register_kernels(context, registry);
    evaluation_register_kernels(context, registry);
    portable_register_kernels(context, registry);
    for (enum delegate_choice choice = DELEGATE_NONE + 1; choice < DELEGATE_COUNT; choice++) {
        delegate_backends[choice]->register_kernels(context, registry);
    }
    setup->compiler = NEW(context, struct compiler);
    *setup->compiler = (struct compiler){context->arena, registry};
}

struct compiler *compiler_create(struct error *error) {
    struct setup setup = {.context = {.arena = arena_create(SIZE_MAX), .error = error}};
    if (!setup.context.arena) {
        error_set(error, ERROR_MEMORY_LIMIT, "There is no memory for the table of operators.");
        return NULL;
    }
    if (!context_run(&setup.context, set_up, &setup)) {
        arena_destroy(setup.context.arena);
        return NULL;
    }
    return setup.compiler;
}

void compiler_destroy(struct compiler *compiler) {
    if (compiler) {
        arena_destroy(compiler->arena);
    }
}
