#include "tests/support/checker.h"

#include "passes/ops/bind.h"
#include "proto/export/reader.h"

struct registry *checker_registry(struct context *context) {
    struct registry *registry = registry_create(context);
    equivalence_register_kernels(context, registry);
    return registry;
}

struct program *checker_read(struct context *context, const struct registry *registry,
                             struct span json) {
    struct program *program = request_read(context, json).program;
    program_bind(program, registry, false);
    return program;
}
