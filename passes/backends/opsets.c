#include "passes/backends/opsets.h"

#include "passes/backends/portable/portable.h"
#include "passes/ops/quantizers.h"

struct device_opset {
    struct opset opset;
    const struct lowering *lowering;
    enum legal_calls calls;
    bool keeps_quantizers; /* until `fuse` has looked for quantized layers */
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

/* A quantizer's call that gives a quantized tensor stays until the partitions are translated, since
 * they may read its result and must know what that stands for. */
static bool delegate_takes(const struct backend *delegate, const struct program *program,
                           const struct node *node) {
    const struct tensor_type *type = program_type(program, node_only_result(node));
    return node->op->kernels[delegate->rules] &&
           ((type && type->quantization && is_quantizer_call(node)) ||
            !delegate->why_unsupported(program, NULL, node));
}

static bool admits(const struct opset *opset, const struct program *program,
                   const struct node *node) {
    const struct device_opset *own = (const struct device_opset *)opset;
    const struct backend *delegate = own->lowering->delegate;
    if (own->calls != CALLS_RUNTIME_TAKES &&
        (own->calls == CALLS_DELEGATE_MAY_TAKE ? delegate_may_take(delegate, program, node)
                                               : delegate_takes(delegate, program, node))) {
        return true;
    }
    return (own->keeps_quantizers && is_quantizer_call(node)) ||
           (!opset->is_delegate_only && !portable_why_unsupported(own->lowering, program, node));
}

static bool has_quantized_layers(const struct pass_run *run, const struct backend *delegate) {
    const struct op *linear =
        registry_named(run->program->context, run->registry, SPAN("dealias::quantized_linear"));
    return delegate && linear->kernels[delegate->rules];
}

const struct opset *lowering_opset(const struct pass_run *run, enum legal_calls calls) {
    const struct backend *delegate = run->lowering->delegate;
    struct device_opset *own = NEW(run->program->context, struct device_opset);
    *own = (struct device_opset){{.admits = admits},
                                 run->lowering,
                                 delegate ? calls : CALLS_RUNTIME_TAKES,
                                 calls == CALLS_DELEGATE_MAY_TAKE &&
                                     has_quantized_layers(run, delegate)};
    struct opset *opset = &own->opset;
    opset->is_delegate_only = own->calls == CALLS_ONLY_DELEGATE_TAKES;
    if (own->calls == CALLS_DELEGATE_TAKES || opset->is_delegate_only) {
        opset->expansions[opset->expansion_count++] = delegate->expansions;
    }
    if (!opset->is_delegate_only) {
        opset->expansions[opset->expansion_count++] = KEY_PORTABLE_EXPANSION;
    }
    return opset;
}
