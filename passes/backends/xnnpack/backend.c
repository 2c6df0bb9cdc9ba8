#include "passes/backends/xnnpack/xnnpack.h"

void xnnpack_register_kernels(struct context *context, struct registry *registry) {
    (void)context, (void)registry;
}

static bool keeps(const struct lowering *lowering, const struct program *program,
                  const struct node *node) {
    (void)lowering, (void)program, (void)node;
    return false;
}

static const char *objection(struct pass_run *run, const struct node *node) {
    (void)run, (void)node;
    return "XNNPACK has no such operator";
}

const struct backend xnnpack_backend = {"xnnpack", keeps, .objection = objection};
