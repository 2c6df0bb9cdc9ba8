/* Puts the rules to use: which calls the runtime takes, and the rewrites for the rest. */
#include "passes/backends/portable/rules.h"
#include "passes/rewrite/rewriter.h"
#include "proto/pte/file.h"

static bool holds_complex(const struct program *program, const struct argument *arguments,
                          uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        const struct argument *x = &arguments[i];
        if (x->kind == ARGUMENT_COMPLEX ||
            (x->kind == ARGUMENT_TENSOR &&
             dtype_category(program_type(program, x->value)->dtype) == CATEGORY_COMPLEX)) {
            return true;
        }
    }
    return false;
}

static void run_expansion(void *data, const struct program *program, const struct node *node) {
    struct expansion *expansion = data;
    const struct rule *rule = (const struct rule *)node->op->kernels[KEY_PORTABLE_COMPLEX];
    if (!rule || !(holds_complex(program, node->arguments, node->argument_count) ||
                   holds_complex(program, node->results, node->result_count))) {
        rule = rule_of(node->op);
    }
    decline_unless(expansion->builder, rule && rule->expand,
                   "It has no other form for these operands.");
    expansion->results = rule->expand(expansion->builder, node);
}

static void register_rules(struct context *context, struct registry *registry,
                           enum dispatch_key key, const struct kernel_entry *entries) {
    static const struct kernel expansion = {run_expansion, NULL, "builder:"};
    dispatch_register_lazily(context, registry, key, entries);
    for (; entries->kernel; entries++) {
        bool expands = ((const struct rule *)entries->kernel)->expand != NULL;
        for (struct span names = span_of(entries->operators); expands && names.size;) {
            struct span name = span_take_until(&names, ' ');
            registry_kernels(context, registry, name)[KEY_PORTABLE_EXPANSION] = &expansion;
        }
    }
}

void portable_register_kernels(struct context *context, struct registry *registry) {
    static const struct kernel_entry *const tables[] = {
        portable_elementwise_rules, portable_arithmetic_rules, portable_product_rules,
        portable_reduction_rules,   portable_norm_rules,       portable_image_rules,
        portable_index_rules,       portable_move_rules,       portable_scalar_rules,
        portable_control_rules,     portable_custom_rules,     portable_quantized_rules,
        portable_special_rules,     portable_random_rules,     NULL};
    for (size_t i = 0; tables[i]; i++) {
        register_rules(context, registry, KEY_PORTABLE, tables[i]);
    }
    register_rules(context, registry, KEY_PORTABLE_COMPLEX, portable_complex_rules);
}

/* Returns the dtype that a kernel dispatches on: a complex one, or else the first. */
static enum dtype check_tensors(const struct rule_call *call, const struct argument *arguments,
                                uint32_t count) {
    enum dtype dtype = DTYPE_UNKNOWN;
    FOR_EACH_LEAF (leaf, arguments, count) {
        require(call, leaf->kind != ARGUMENT_CUSTOM_OBJECT, "the runtime has no custom objects");
        if (leaf->kind == ARGUMENT_TENSOR) {
            const struct tensor_type *type = program_type(call->program, leaf->value);
            require(
                call,
                type->layout == LAYOUT_STRIDED && type->rank <= MAX_RUNTIME_RANK &&
                    pte_scalar_type(type->dtype) >= 0,
                "the runtime has only dense tensors of up to 16 dimensions, and no 8-bit floats");
            dtype = dtype && dtype_category(type->dtype) != CATEGORY_COMPLEX ? dtype : type->dtype;
        }
    }
    return dtype;
}

static void check_call(void *data) {
    const struct rule_call *call = data;
    const struct node *node = call->node;
    const struct rule *rule = rule_of(node->op);
    require(call,
            rule && rule->dtypes &&
                (rule->translate || kernel_table_find(call->lowering->kernels, node->op)),
            op_has(node->op, OP_IS_CUSTOM)
                ? "it has no out variant; send the schema of one in `op_schemas`"
                : "the runtime has no kernel for it");
    require(call, !node->autocast, "the runtime has no autocast; cast the tensors themselves");
    for (uint32_t i = 0; i < node->argument_count; i++) {
        enum argument_kind kind = node->arguments[i].kind;
        require(call,
                kind != ARGUMENT_COMPLEX && kind != ARGUMENT_LARGE_INT && kind != ARGUMENT_UNKNOWN,
                "the runtime has no complex scalars, and no integers from 2^63 up");
    }
    enum dtype operands = check_tensors(call, node->arguments, node->argument_count);
    enum dtype results = check_tensors(call, node->results, node->result_count);
    enum dtype dtype = operands ? operands : results;
    require(call, !dtype || rule->dtypes & DTYPE_BIT(dtype), "its kernel does not take this dtype");
    if (rule->check) {
        rule->check(call);
    }
}

const char *portable_why_unsupported(const struct lowering *lowering, const struct program *program,
                                     const struct node *node) {
    if (node_delegate(lowering, node) || op_only_checks(node->op)) {
        return NULL;
    }
    struct rule_call call = {lowering, program, node, node->arguments};
    return context_attempt(program->scratch, check_call, &call);
}

/* A call that the runtime cannot run at all is left for `schedule` to refuse. */
static bool repair_node(struct rewriter *rewriter, struct node *node) {
    const struct rule *rule = rule_of(node->op);
    if (!rule || !rule->repair ||
        portable_why_unsupported(rewriter->run->lowering, rewriter->program, node)) {
        return false;
    }
    struct builder *b = &rewriter->builder;
    b->opset = rewriter->run->opset;
    struct tensor_list repaired = rule->repair(b, node);
    if (!repaired.count) {
        return false;
    }
    emit_check_results(b, node, repaired, rewriter->first_new);
    struct tensor_list old = node_result_values(b, node);
    for (uint32_t i = 0; i < old.count; i++) {
        if (old.items[i]) {
            rewriter_forward(rewriter, old.items[i], repaired.items[i]);
        }
    }
    pass_count(rewriter->run, "repaired");
    return true;
}

void repair_kernels(struct pass_run *run) {
    rewrite_program(run, (struct rewrite_rules){.visit = repair_node});
}
