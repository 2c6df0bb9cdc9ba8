#include "passes/backends/xnnpack/translate.h"

/* A call of the delegate costs about as much as the runtime's kernels take for this many. */
enum {
    WORTHWHILE_ELEMENTS = 512
};

static void register_kernels(struct context *context, struct registry *registry) {
    dispatch_register_lazily(context, registry, KEY_XNNPACK_EXPANSION, xnnpack_expansions);
    dispatch_register_lazily(context, registry, KEY_XNNPACK, xnnpack_elementwise_rules);
    dispatch_register_lazily(context, registry, KEY_XNNPACK, xnnpack_move_rules);
    dispatch_register_lazily(context, registry, KEY_XNNPACK, xnnpack_product_rules);
    dispatch_register_lazily(context, registry, KEY_XNNPACK, xnnpack_reduction_rules);
    dispatch_register_lazily(context, registry, KEY_XNNPACK, xnnpack_window_rules);
}

/* By value: whether it is a constant that several nodes read, or that other methods may. */
static const void *find_shared_values(const struct pass_run *run) {
    const struct program *program = run->program;
    const node_list *nodes = &program->graph->nodes;
    bool *is_shared = NEW_ARRAY(program->scratch, bool, program->values.count);
    struct map first_reads = {0};
    for (uint32_t i = 0; i < nodes->count; i++) {
        FOR_EACH_OPERAND (operand, nodes->items[i]) {
            uintptr_t constant = (uintptr_t)program_value(program, operand->value)->constant;
            bool *first = constant ? map_find(&first_reads, constant) : NULL;
            is_shared[operand->value] |= first || run->lowering->shared->method_count > 1;
            if (first) {
                *first = true;
            } else if (constant) {
                map_add(program->scratch, &first_reads, constant, &is_shared[operand->value]);
            }
        }
    }
    return is_shared;
}

static bool pays(const struct program *program, const struct partition *partition) {
    int64_t elements = 0;
    for (uint32_t i = 0; i < partition->nodes.count; i++) {
        const struct node *node = partition->nodes.items[i];
        if (node_is_quantized(node)) {
            return true;
        }
        FOR_EACH_OPERAND (operand, node) {
            const struct tensor_type *type = program_type(program, operand->value);
            int64_t most = sym_range(program->syms, tensor_type_count(program->syms, type)).most;
            if (most >= WORTHWHILE_ELEMENTS - elements) {
                return true;
            }
            elements += most;
        }
    }
    return false;
}

/* A rule adds at most three constants to the two or more tensors of its node. */
const struct backend xnnpack_backend = {.name = "xnnpack",
                                        .target = "executorch",
                                        .register_kernels = register_kernels,
                                        .rules = KEY_XNNPACK,
                                        .expansions = KEY_XNNPACK_EXPANSION,
                                        .has_float16 = true,

                                        .analyze = find_shared_values,
                                        .why_unsupported = xnn_why_unsupported,
                                        .pays = pays,
                                        .translate = xnn_translate,
                                        .capacity = XNN_MAX_EXTERNALS * 2 / 5};
