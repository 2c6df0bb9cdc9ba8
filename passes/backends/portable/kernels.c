#include "passes/backends/portable/kernels.h"

#include <assert.h>
#include <stdlib.h>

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
