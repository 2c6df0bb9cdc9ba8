/* Custom operators. The runtime must be linked with a kernel for the out variant. */
#include "passes/backends/portable/rules.h"

static const struct op *wrapped_op(const struct lowering *lowering, const struct program *program,
                                   const struct node *wrapper) {
    bool names_one = wrapper->argument_count && wrapper->arguments->kind == ARGUMENT_OPERATOR;
    const struct op *op =
        names_one ? registry_find(program->context, kernel_table_registry(lowering->kernels),
                                  argument_text(wrapper->arguments))
                  : NULL;
    return op && op_has(op, OP_IS_CUSTOM) ? op : NULL;
}

static void check_writer(const struct rule_call *call) {
    const struct op *op = wrapped_op(call->lowering, call->program, call->node);
    require(
        call, op && kernel_table_find(call->lowering->kernels, op),
        "the custom operator that it calls has no out variant; send the schema of one in `op_schemas`");
}

/* Makes `operand` name a copy, which is the value of `result` once the kernel has written it. The
 * plan spares that copy if the old contents are not needed again. */
static void copy_for_writing(struct emitter *emitter, struct argument *operand,
                             const struct argument *result) {
    if (!result || result->kind != ARGUMENT_TENSOR || operand->kind != ARGUMENT_TENSOR) {
        node_fail(emitter->program, emitter->node, ERROR_INVALID_PROGRAM,
                  "auto_functionalized lacks a result for a tensor that it writes.");
    }
    slot_id old = slot_of(emitter, operand->value);
    struct instruction *copy =
        emit_copy(emitter, old, slot_define(emitter, result->value), SHARE_OVERWRITE);
    copy->overwritable = 1;
    copy->if_shared = slot_tensor(emitter, old)->is_dynamic ? copy->call : (struct call){0};
    operand->value = result->value;
}

/* auto_functionalized(operator, arguments by name...) gives the operator's own results, or None for
 * none, and then the new contents of what it writes. */
static void emit_writer(struct emitter *emitter, const struct node *wrapper) {
    struct context *context = emitter->program->context;
    const struct op *op = wrapped_op(emitter->lowering, emitter->program, wrapper);
    const struct schema *schema = &op->schema;
    uint32_t own = schema->result_count ? schema->result_count : 1;
    own = own < wrapper->result_count ? own : wrapper->result_count;
    struct node call = {.op = op,
                        .argument_names = schema->parameter_names,
                        .arguments = NEW_ARRAY(context, struct argument, schema->parameter_count),
                        .results = wrapper->results,
                        .argument_count = schema->parameter_count,
                        .result_count = schema->result_count ? own : 0};
    struct leaf_stack stack;
    struct leaf_cursor contents =
        leaf_cursor_start(&stack, wrapper->results + own, wrapper->result_count - own);
    for (uint32_t i = 0; i < schema->parameter_count; i++) {
        call.arguments[i] = schema->parameters[i].default_value;
        for (uint32_t j = 1; j < wrapper->argument_count; j++) {
            if (span_equal(wrapper->argument_names[j], schema->parameter_names[i])) {
                call.arguments[i] = argument_copy(context, &wrapper->arguments[j]);
            }
        }
        FOR_EACH_LEAF (operand, &call.arguments[i], schema->parameters[i].written) {
            copy_for_writing(emitter, operand, leaf_cursor_next(&contents));
        }
    }
    emit_kernel(emitter, kernel_table_find(emitter->lowering->kernels, op), &call, 0);
}
RULE(writer, DTYPES_ANY, .check = check_writer, .translate = emit_writer);

const struct kernel_entry portable_custom_rules[] = {
    {&writer_rule.kernel, "torch.ops.higher_order.auto_functionalized"},
    {0},
};
