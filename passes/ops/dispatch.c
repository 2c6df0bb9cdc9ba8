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

value_id unbox_optional_tensor(const struct program *program, const struct node *node,
                               uint32_t index) {
    return node->arguments[index].kind == ARGUMENT_NONE ? NO_VALUE
                                                        : unbox_tensor(program, node, index);
}

struct tensor_list unbox_tensors(const struct program *program, const struct node *node,
                                 uint32_t index) {
    const struct argument *list = &node->arguments[index];
    if (list->kind != ARGUMENT_LIST) {
        wrong_type(program, node, index, "a list of tensors");
    }
    value_id *items = context_alloc_raw(program->context, list->count, sizeof *items);
    for (uint32_t i = 0; i < list->count; i++) {
        items[i] = list->items[i].kind == ARGUMENT_TENSOR ? list->items[i].value : NO_VALUE;
        if (!items[i] && !node->op->schema.parameters[index].items_optional) {
            wrong_type(program, node, index, "a list of tensors");
        }
    }
    return (struct tensor_list){items, list->count};
}

static _Noreturn void not_constant(const struct program *program, const struct node *node,
                                   uint32_t index) {
    node_fail(program, node, ERROR_UNKNOWN_SIZE,
              "The argument `%.*s` of %.*s is symbolic. Make it a constant, for instance by "
              "exporting that dimension as static.",
              SPAN_ARGS(node->argument_names[index]), SPAN_ARGS(node->op->name));
}

double unbox_float(const struct program *program, const struct node *node, uint32_t index) {
    const struct argument *argument = &node->arguments[index];
    if (argument_is_value(argument)) {
        not_constant(program, node, index);
    }
    if (argument->kind != ARGUMENT_FLOAT && argument->kind != ARGUMENT_INT &&
        argument->kind != ARGUMENT_BOOL && argument->kind != ARGUMENT_LARGE_INT) {
        wrong_type(program, node, index, "a real number");
    }
    return argument_to_double(argument);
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
        not_constant(program, node, index);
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

struct sym_list unbox_optional_syms(const struct program *program, const struct node *node,
                                    uint32_t index) {
    return node->arguments[index].kind == ARGUMENT_NONE ? (struct sym_list){0}
                                                        : unbox_syms(program, node, index);
}

enum dtype unbox_dtype(const struct program *program, const struct node *node, uint32_t index) {
    struct argument argument = node->arguments[index];
    if (argument.kind == ARGUMENT_INT) {
        argument = schema_integer(TYPE_DTYPE, argument.integer);
    }
    if (argument.kind != ARGUMENT_DTYPE && argument.kind != ARGUMENT_NONE) {
        wrong_type(program, node, index, "a dtype");
    }
    return argument.kind == ARGUMENT_DTYPE ? (enum dtype)argument.integer : DTYPE_UNKNOWN;
}

struct span unbox_string(const struct program *program, const struct node *node, uint32_t index) {
    const struct argument *argument = &node->arguments[index];
    if (argument->kind != ARGUMENT_STRING && argument->kind != ARGUMENT_NONE) {
        wrong_type(program, node, index, "a string");
    }
    return argument->kind == ARGUMENT_STRING ? argument_text(argument) : SPAN("");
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
    case 't':
        return !parameter->is_list && parameter->type == TYPE_TENSOR;
    case 'V':
        return parameter->is_list && !parameter->is_optional && parameter->type == TYPE_TENSOR;
    case 'f':
        return plain && (parameter->type == TYPE_FLOAT || parameter->type == TYPE_SCALAR);
    case 'l':
        return parameter->is_list && parameter->type == TYPE_INT;
    case 'd':
        return !parameter->is_list && parameter->type == TYPE_DTYPE;
    case 'x':
        return !parameter->is_list && parameter->type == TYPE_STRING;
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

void kernel_check_signature(struct context *context, const struct kernel *kernel,
                            const struct op *op) {
    const char *letters = strchr(kernel->signature, ':') + 1;
    for (uint32_t i = 0; letters[i]; i++) {
        if (i == op->schema.parameter_count ||
            !letter_fits(letters[i], &op->schema.parameters[i])) {
            context_fail(context, ERROR_INTERNAL, "The signature %s does not fit %.*s.",
                         kernel->signature, SPAN_ARGS(op->name));
        }
    }
}

static void register_one(struct context *context, struct op *op, enum dispatch_key key,
                         const struct kernel *kernel) {
    kernel_check_signature(context, kernel, op);
    if (op->kernels[key]) {
        context_fail(context, ERROR_INTERNAL, "%.*s has two kernels.", SPAN_ARGS(op->name));
    }
    op->kernels[key] = kernel;
}

void dispatch_register(struct context *context, struct registry *registry, enum dispatch_key key,
                       const struct kernel_entry *entries) {
    for (; entries->kernel; entries++) {
        for (struct span names = span_of(entries->operators); names.size;) {
            struct span name = span_take_until(&names, ' ');
            struct op *op = registry_edit(context, registry, name);
            register_one(context, op, key, entries->kernel);
            if (key == KEY_VIEW && op->copy_variant) {
                register_one(context, registry_edit(context, registry, op->copy_variant->name), key,
                             entries->kernel);
            }
        }
    }
}

void dispatch_register_lazily(struct context *context, struct registry *registry,
                              enum dispatch_key key, const struct kernel_entry *entries) {
    for (; entries->kernel; entries++) {
        for (struct span names = span_of(entries->operators); names.size;) {
            struct span name = span_take_until(&names, ' ');
            const struct kernel **kernel = &registry_kernels(context, registry, name)[key];
            if (*kernel) {
                context_fail(context, ERROR_INTERNAL, "%.*s has two kernels.", SPAN_ARGS(name));
            }
            *kernel = entries->kernel;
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
