#include "passes/ops/dispatch.h"

/* ---- Unboxing ---- */

static _Noreturn void wrong_type(const struct program *program, const struct node *node,
                                 uint32_t index, const char *wanted) {
    node_fail(program, node, ERROR_INVALID_PROGRAM, "The argument `%.*s` of %.*s must be %s.",
              SPAN_ARGS(node->argument_names[index]), SPAN_ARGS(node->op->name), wanted);
}

value_id unbox_tensor(const struct program *program, const struct node *node, uint32_t index) {
    if (node->arguments[index].kind != ARGUMENT_TENSOR) {
        wrong_type(program, node, index, "a tensor");
    }
    return node->arguments[index].value;
}

static sym to_sym(const struct program *program, const struct node *node, uint32_t index,
                  const struct argument *argument) {
    if (argument->kind == ARGUMENT_SYM_INT) {
        return program_value(program, argument->value)->scalar;
    }
    if (argument->kind != ARGUMENT_INT && argument->kind != ARGUMENT_BOOL) {
        wrong_type(program, node, index, "an integer");
    }
    return sym_clamped(argument->integer);
}

sym unbox_sym(const struct program *program, const struct node *node, uint32_t index) {
    return to_sym(program, node, index, &node->arguments[index]);
}

int64_t unbox_int(const struct program *program, const struct node *node, uint32_t index) {
    sym number = unbox_sym(program, node, index);
    if (!sym_is_constant(number)) {
        node_fail(program, node, ERROR_UNKNOWN_SIZE,
                  "The argument `%.*s` of %.*s is symbolic. Make it a constant, for instance by "
                  "exporting that dimension as static.",
                  SPAN_ARGS(node->argument_names[index]), SPAN_ARGS(node->op->name));
    }
    return number;
}

bool unbox_bool(const struct program *program, const struct node *node, uint32_t index) {
    return unbox_int(program, node, index) != 0;
}

sym unbox_optional_sym(const struct program *program, const struct node *node, uint32_t index) {
    return node->arguments[index].kind == ARGUMENT_NONE ? SYM_NONE
                                                        : unbox_sym(program, node, index);
}

struct sym_list unbox_syms(const struct program *program, const struct node *node, uint32_t index) {
    const struct argument *argument = &node->arguments[index];
    bool is_list = argument->kind == ARGUMENT_LIST;
    uint32_t count = is_list ? argument->count : 1;
    sym *items = context_alloc_raw(program->context, count, sizeof *items);
    for (uint32_t i = 0; i < count; i++) {
        items[i] = to_sym(program, node, index, is_list ? &argument->items[i] : argument);
    }
    return (struct sym_list){items, count};
}

const struct argument *unbox_any(const struct program *program, const struct node *node,
                                 uint32_t index) {
    (void)program;
    return &node->arguments[index];
}

/* ---- Registering and finding ---- */

static bool letter_fits(char letter, const struct parameter *parameter) {
    bool plain = !parameter->is_list && !parameter->is_optional;
    switch (letter) {
    case 'T':
        return plain && parameter->type == TYPE_TENSOR;
    case 'b':
        return plain && parameter->type == TYPE_BOOL;
    case 'i':
    case 's':
        return plain && parameter->type == TYPE_INT;
    case 'o':
        return !parameter->is_list && parameter->type == TYPE_INT;
    case 'L':
        return parameter->is_list && !parameter->is_optional && parameter->type == TYPE_INT;
    default:
        return true;
    }
}

static void register_one(struct context *context, struct op *op, enum dispatch_key key,
                         const struct kernel *kernel) {
    const char *letters = strchr(kernel->signature, ':') + 1;
    for (uint32_t i = 0; letters[i]; i++) {
        if (i == op->schema.parameter_count ||
            !letter_fits(letters[i], &op->schema.parameters[i])) {
            context_fail(context, ERROR_INTERNAL, "The signature %s does not fit %.*s.",
                         kernel->signature, SPAN_ARGS(op->name));
        }
    }
    if (op->kernels[key]) {
        context_fail(context, ERROR_INTERNAL, "%.*s has two kernels.", SPAN_ARGS(op->name));
    }
    op->kernels[key] = kernel;
}

void dispatch_register(struct context *context, struct registry *registry, enum dispatch_key key,
                       const struct kernel_entry *entries) {
    for (; entries->kernel; entries++) {
        for (const char *names = entries->operators; *names; names += strspn(names, " ")) {
            struct span name = {names, strcspn(names, " ")};
            struct op *op = registry_edit(context, registry, name);
            register_one(context, op, key, entries->kernel);
            if (key == KEY_VIEW && op->copy_variant) {
                register_one(context, registry_edit(context, registry, op->copy_variant->name), key,
                             entries->kernel);
            }
            names += name.size;
        }
    }
}

void (*dispatch_find_unboxed(struct context *context, const struct op *op, enum dispatch_key key,
                             const char *signature))(void) {
    const struct kernel *kernel = op->kernels[key];
    if (!kernel || !kernel->unboxed ||
        (kernel->signature != signature && strcmp(kernel->signature, signature) != 0)) {
        context_fail(context, ERROR_INTERNAL, "%.*s was called as %s, and its kernel is %s.",
                     SPAN_ARGS(op->name), signature, kernel ? kernel->signature : "missing");
    }
    return kernel->unboxed;
}
