#include "passes/backends/portable/kernels.h"

#include <assert.h>
#include <stdlib.h>

#include "proto/pte/file.h"

static const struct row {
    const char *op;
    const char *kernel;
    const char *schema;
} rows[] = {
#define SIGNATURE(op, kernel, schema) {op, kernel, schema},
#include "passes/backends/portable/kernels.def"
#undef SIGNATURE
};

enum {
    ROW_COUNT = sizeof rows / sizeof *rows
};

struct kernel_table {
    struct context *context;
    const struct registry *registry;
    struct signature parsed[ROW_COUNT]; /* each when it is first asked for */
};

void portable_register_kernels(struct context *context, struct registry *registry) {
    dispatch_register(context, registry, KEY_PORTABLE, portable_compute_rules);
    dispatch_register(context, registry, KEY_PORTABLE, portable_move_rules);
    dispatch_register(context, registry, KEY_PORTABLE, portable_scalar_rules);
    dispatch_register(context, registry, KEY_PORTABLE, portable_control_rules);
    dispatch_register(context, registry, KEY_PORTABLE, portable_custom_rules);
    dispatch_register_lazily(context, registry, KEY_PORTABLE, portable_quantized_rules);
}

/* ---- Signatures ---- */

struct kernel_table *kernel_table_create(struct context *context, const struct registry *registry) {
    struct kernel_table *table = NEW(context, struct kernel_table);
    table->context = context;
    table->registry = registry;
    return table;
}

const struct registry *kernel_table_registry(const struct kernel_table *table) {
    return table->registry;
}

static int compare_with_row(const void *key, const void *item) {
    const struct span *name = key;
    const char *op = ((const struct row *)item)->op;
    int order = strncmp(name->data, op, name->size);
    return order ? order : -(op[name->size] != '\0');
}

static const struct signature *find_row(struct kernel_table *table, struct span name) {
    const struct row *row = bsearch(&name, rows, ROW_COUNT, sizeof *rows, compare_with_row);
    if (!row) {
        return NULL;
    }
    struct signature *signature = &table->parsed[row - rows];
    if (!signature->kernel) {
        *signature =
            (struct signature){row->kernel, schema_parse(table->context, span_of(row->schema))};
    }
    return signature;
}

const struct signature *kernel_table_named(struct kernel_table *table, const char *name) {
    const struct signature *signature = find_row(table, span_of(name));
    assert(signature);
    return signature;
}

/* It takes the operator's parameters, and then a written keyword parameter for each result. */
static bool is_out_variant(const struct schema *out, const struct schema *call) {
    bool fits = out->parameter_count == call->parameter_count + call->result_count;
    for (uint32_t i = 0; fits && i < out->parameter_count; i++) {
        const struct parameter *parameter = &out->parameters[i];
        fits = i < call->parameter_count
                   ? span_equal(out->parameter_names[i], call->parameter_names[i]) &&
                         parameter->type == call->parameters[i].type
                   : parameter->written && parameter->keyword_only;
    }
    return fits;
}

static const struct signature *find_custom(struct kernel_table *table, const struct schema *call) {
    struct context *context = table->context;
    struct span overloads[] = {context_format(context, "%.*s_out", SPAN_ARGS(call->overload)),
                               SPAN("out")};
    for (size_t i = 0; i < sizeof overloads / sizeof *overloads; i++) {
        struct span name =
            context_format(context, "%.*s.%.*s", SPAN_ARGS(call->name), SPAN_ARGS(overloads[i]));
        const struct op *out = registry_find(
            context, table->registry,
            context_format(context, "torch.ops.%.*s.%s", SPAN_ARGS(call->space), name.data));
        if (out && is_out_variant(&out->schema, call)) {
            struct signature *signature = NEW(context, struct signature);
            *signature = (struct signature){
                context_format(context, "%.*s::%s", SPAN_ARGS(call->space), name.data).data,
                out->schema};
            return signature;
        }
    }
    return NULL;
}

const struct signature *kernel_table_find(struct kernel_table *table, const struct op *op) {
    const struct signature *signature =
        find_row(table, (op->copy_variant ? op->copy_variant : op)->name);
    return signature || !op_has(op, OP_IS_CUSTOM) ? signature : find_custom(table, &op->schema);
}

/* ---- Legality ---- */

const struct rule *rule_of(const struct program *program, const struct node *node) {
    const struct rule *rule = op_has(node->op, OP_IS_CUSTOM) ? &portable_custom_rule : NULL;
    if (node->op->kernels[KEY_PORTABLE]) {
        node->op->kernels[KEY_PORTABLE]->boxed(&rule, program, node);
    }
    return rule;
}

/* Sets `dtype` to the one that a kernel dispatches on: a complex one, or else the first. */
static const char *tensors_objection(const struct program *program,
                                     const struct argument *arguments, uint32_t count,
                                     enum dtype *dtype) {
    FOR_EACH_LEAF (leaf, arguments, count) {
        const struct tensor_type *type = program_type(program, leaf->value);
        if (leaf->kind == ARGUMENT_CUSTOM_OBJECT) {
            return "the runtime has no custom objects";
        }
        if (leaf->kind != ARGUMENT_TENSOR) {
            continue;
        }
        if (type->layout != LAYOUT_STRIDED || type->rank > MAX_RUNTIME_RANK ||
            pte_scalar_type(type->dtype) < 0) {
            return "the runtime has only dense tensors of up to 16 dimensions, and no 8-bit floats";
        }
        *dtype = *dtype && dtype_category(type->dtype) != CATEGORY_COMPLEX ? *dtype : type->dtype;
    }
    return NULL;
}

const char *portable_objection(const struct lowering *lowering, const struct program *program,
                               const struct node *node) {
    if (node_delegate(lowering, node) || op_only_checks(node->op)) {
        return NULL;
    }
    const struct rule *rule = rule_of(program, node);
    if (!rule || (!rule->emit && !kernel_table_find(lowering->kernels, node->op))) {
        return op_has(node->op, OP_IS_CUSTOM)
                   ? "it has no out variant; send the schema of one in `op_schemas`"
                   : "the runtime has no kernel for it";
    }
    if (node->autocast) {
        return "the runtime has no autocast; cast the tensors themselves";
    }
    for (uint32_t i = 0; i < node->argument_count; i++) {
        enum argument_kind kind = node->arguments[i].kind;
        if (kind == ARGUMENT_COMPLEX || kind == ARGUMENT_LARGE_INT || kind == ARGUMENT_UNKNOWN) {
            return "the runtime has no complex scalars, and no integers from 2^63 up";
        }
    }
    enum dtype dtype = DTYPE_UNKNOWN;
    const char *objection =
        tensors_objection(program, node->arguments, node->argument_count, &dtype);
    enum dtype result = DTYPE_UNKNOWN;
    objection = objection ? objection
                          : tensors_objection(program, node->results, node->result_count, &result);
    dtype = dtype ? dtype : result;
    if (!objection && dtype && !(rule->dtypes & DTYPE_BIT(dtype))) {
        return "its kernel does not take this dtype";
    }
    return objection || !rule->objection
               ? objection
               : rule->objection(&(struct rule_call){lowering, program, node});
}
