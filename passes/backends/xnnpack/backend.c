#include "passes/backends/xnnpack/prepare.h"
#include "passes/backends/xnnpack/quantized.h"

/* A call of the delegate costs about as much as the runtime's kernels take for this many. */
enum {
    WORTHWHILE_ELEMENTS = 512
};

static void register_kernels(struct context *context, struct registry *registry) {
    dispatch_register_lazily(context, registry, KEY_XNNPACK, xnnpack_elementwise_rules);
    dispatch_register_lazily(context, registry, KEY_XNNPACK, xnnpack_move_rules);
    dispatch_register_lazily(context, registry, KEY_XNNPACK, xnnpack_product_rules);
    dispatch_register_lazily(context, registry, KEY_XNNPACK, xnnpack_reduction_rules);
    dispatch_register_lazily(context, registry, KEY_XNNPACK, xnnpack_window_rules);
    dispatch_register_lazily(context, registry, KEY_XNNPACK, xnnpack_quantization_rules);
}

static bool gives_int8(const struct program *program, const struct node *node) {
    const struct tensor_type *type = program_type(program, node_only_result(node));
    return type && type->dtype == DTYPE_INT8;
}

/* A call that quantizes stays until the partitions are written, since they may read its result and
 * must know what that stands for. */
static bool takes(const struct lowering *lowering, const struct node *node) {
    struct xnnpack_state *state = lowering->delegate_state;
    return node->op->kernels[KEY_XNNPACK] &&
           (!translate_objection(state, node) ||
            (is_quantizer_call(node) && gives_int8(state->run->program, node)));
}

static bool may_take(const struct program *program, const struct node *node) {
    if (!node->op->kernels[KEY_XNNPACK]) {
        return false;
    }
    FOR_EACH_RESULT (result, node) {
        const struct tensor_type *type = program_type(program, result->value);
        return op_has(node->op, OP_IS_CUSTOM) ||
               (type && (type->dtype == DTYPE_FLOAT32 || type->dtype == DTYPE_FLOAT16));
    }
    return false;
}

static void prepare(struct pass_run *run) {
    struct xnnpack_state *state = NEW(run->program->context, struct xnnpack_state);
    state->run = run;
    prepare_operators(run);
    fuse_quantization(state);
    run->lowering->delegate_state = state;
}

/* The partitioner asks about each node before any partition is written. */
static const char *objection(struct pass_run *run, const struct node *node) {
    struct xnnpack_state *state = run->lowering->delegate_state;
    const char *objection = translate_objection(state, node);
    FOR_EACH_LEAF (operand, node->arguments, objection ? 0 : node->argument_count) {
        facts_of(state, operand->value)->readers++;
    }
    return objection;
}

static bool pays(struct pass_run *run, const struct partition *partition) {
    int64_t elements = 0;
    for (uint32_t i = 0; i < partition->nodes.count; i++) {
        const struct node *node = partition->nodes.items[i];
        if (node_fusion(node)) {
            return true;
        }
        FOR_EACH_OPERAND (operand, node) {
            const struct tensor_type *type = program_type(run->program, operand->value);
            int64_t most =
                sym_range(run->program->syms, tensor_type_count(run->program->syms, type)).most;
            if (most >= WORTHWHILE_ELEMENTS - elements) {
                return true;
            }
            elements += most;
        }
    }
    return false;
}

static void write_partition(struct pass_run *run, struct partition *partition) {
    translate_partition(run->lowering->delegate_state, partition);
}

/* A rule adds at most three constants to the two or more tensors of its node. */
const struct backend xnnpack_backend = {.name = "xnnpack",
                                        .target = "executorch",
                                        .register_kernels = register_kernels,
                                        .expansions = KEY_XNNPACK_EXPANSION,
                                        .may_take = may_take,
                                        .takes = takes,
                                        .prepare = prepare,
                                        .objection = objection,
                                        .pays = pays,
                                        .write = write_partition,
                                        .capacity = XNN_MAX_EXTERNALS * 2 / 5};
