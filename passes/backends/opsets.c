#include "passes/backends/opsets.h"

#include "passes/backends/portable/portable.h"

struct device_opset {
    struct opset opset;
    const struct lowering *lowering;
    enum legal_calls calls;
};

static bool delegate_may_take(const struct backend *delegate, const struct program *program,
                              const struct node *node) {
    const struct tensor_type *type = program_type(program, node_only_result(node));
    if (!node->op->kernels[delegate->rules] && !node->op->kernels[delegate->expansions]) {
        return false;
    }
    return op_has(node->op, OP_IS_CUSTOM) ||
           (type && (type->dtype == DTYPE_FLOAT32 ||
                     (type->dtype == DTYPE_FLOAT16 && delegate->has_float16)));
}

/* A call that gives a quantized tensor stays until the partitions are translated, since they may
 * read its result and must know what that stands for. */
static bool delegate_takes(const struct backend *delegate, const struct program *program,
                           const struct node *node) {
    const struct tensor_type *type = program_type(program, node_only_result(node));
    return node->op->kernels[delegate->rules] &&
           ((type && type->quantization) || !delegate->why_unsupported(program, NULL, node));
}

static bool admits(const struct opset *opset, const struct program *program,
                   const struct node *node) {
    const struct device_opset *own = (const struct device_opset *)opset;
    const struct backend *delegate = own->lowering->delegate;
    if (own->calls != CALLS_RUNTIME_TAKES &&
        (own->calls == CALLS_DELEGATE_TAKES ? delegate_takes(delegate, program, node)
                                            : delegate_may_take(delegate, program, node))) {
        return true;
    }
    return !portable_why_unsupported(own->lowering, program, node);
}

const struct opset *lowering_opset(const struct pass_run *run, enum legal_calls calls) {
    const struct backend *delegate = run->lowering->delegate;
    struct device_opset *own = NEW(run->program->context, struct device_opset);
    *own = (struct device_opset){
        {.admits = admits}, run->lowering, delegate ? calls : CALLS_RUNTIME_TAKES};
    struct opset *opset = &own->opset;
    if (own->calls == CALLS_DELEGATE_TAKES) {
        opset->expansions[opset->expansion_count++] = delegate->expansions;
    }
    opset->expansions[opset->expansion_count++] = KEY_PORTABLE_EXPANSION;
    return opset;
}

void prepare_for_delegate(struct pass_run *run) {
    if (run->lowering->delegate->prepare) {
        run->lowering->delegate->prepare(run);
    }
}
