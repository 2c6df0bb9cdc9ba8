/* Each size of a dynamic input is read and compared with its type. The first size that holds a
 * symbol defines that symbol, and has only to be in range. Every other must be what its expression
 * gives. */
#include "passes/device/backend.h"
#include "passes/device/guards.h"

struct input_size {
    value_id input;
    uint32_t dim;
    sym recorded;
    struct argument actual;
    const struct node *user; /* the first node that takes the input, for its source line */
};

static void require(struct builder *b, const struct input_size *size, const char *sign,
                    sym expected, struct argument holds) {
    const struct program *program = b->program;
    emit_assertion(b, holds,
                   context_format(program->context, "%.*s.size(%u) %s %.*s",
                                  SPAN_ARGS(program_value(program, size->input)->name), size->dim,
                                  sign, SPAN_ARGS(sym_pretty(program->syms, expected))));
}

/* The export has a range for a derived size too. PyTorch enforces no minimum of 2 or less. */
static int64_t least_size(const struct program *program, sym size) {
    int64_t least = sym_range(program->syms, size).least;
    if (!relation_is_proven(program->syms, least, RELATION_AT_MOST, size)) {
        least = 0; /* its symbol may be 0 */
    }
    struct span derived =
        sym_name(program->syms, size).size ? SPAN("") : sym_pretty(program->syms, size);
    for (uint32_t i = 0; derived.size && i < program->ranges.count; i++) {
        const struct size_range *range = &program->ranges.items[i];
        context_poll(program->context);
        if (span_equal(range->name, derived) && range->least > 2 && range->least > least) {
            least = range->least;
        }
    }
    return least;
}

static void require_in_range(struct builder *b, const struct input_size *size) {
    struct sym_table *syms = b->program->syms;
    int64_t least = least_size(b->program, size->recorded);
    int64_t most;
    if (least > 0) {
        require(b, size, ">=", least,
                emit_comparison(b, argument_int(least), RELATION_AT_MOST, size->actual));
    }
    if (sym_upper_bound(syms, size->recorded, &most)) {
        require(b, size, "<=", most,
                emit_comparison(b, size->actual, RELATION_AT_MOST, argument_int(most)));
    }
}

/* `emit_size` would ask a tensor of that size, which is the very one to be checked. */
static struct argument emit_from_symbols(struct builder *b, sym size) {
    sym parts[2];
    enum sym_operation operation = sym_split(b->program->syms, size, parts);
    if (operation < SYM_ADD) {
        return emit_size(b, size);
    }
    struct argument left = emit_from_symbols(b, parts[0]);
    struct argument right = emit_from_symbols(b, parts[1]);
    return emit_size_operation(b, operation, left, right, size);
}

/* A symbol in `size` that nothing in the graph gives yet, or 0. */
static sym missing_symbol(struct builder *b, sym size) {
    sym parts[2];
    context_poll(b->program->context);
    if (sym_split(b->program->syms, size, parts) < SYM_ADD) {
        return builder_can_compute(b, size) ? 0 : size;
    }
    sym missing = missing_symbol(b, parts[0]);
    return missing ? missing : missing_symbol(b, parts[1]);
}

/* A derived dimension, such as `2*n + 1`, may be the only place where its symbol shows. The builder
 * then solves for that. */
static void require_as_recorded(struct builder *b, const struct input_size *size) {
    sym symbol = missing_symbol(b, size->recorded);
    if (symbol) {
        sym factor;
        require_in_range(b, size);
        if (!sym_is_constant(sym_divide(b->program->syms, size->recorded, symbol, &factor)) ||
            factor <= 0) {
            return;
        }
    }
    struct argument expected = emit_from_symbols(b, size->recorded);
    if (argument_equal(&expected, &size->actual)) {
        require_in_range(b, size);
    } else {
        require(b, size, "==", size->recorded,
                emit_comparison(b, size->actual, RELATION_EQUAL, expected));
    }
}

/* PyTorch puts its own reads of sizes first, and those have no line of the model. */
static const struct node **find_first_users(const struct program *program) {
    const struct node **users =
        NEW_ARRAY(program->scratch, const struct node *, program->values.count);
    for (uint32_t i = program->graph->nodes.count; i-- > 0;) {
        const struct node *node = program->graph->nodes.items[i];
        FOR_EACH_OPERAND (operand, node) {
            if (!users[operand->value] || node->op->id != OP_SYM_SIZE) {
                users[operand->value] = node;
            }
        }
    }
    return users;
}

void guard_input_sizes(struct builder *b) {
    struct program *program = b->program;
    const struct node **users = find_first_users(program);
    VECTOR(struct input_size) sizes = {0};
    FOR_EACH_LEAF (input, program->graph->inputs.items, program->graph->inputs.count) {
        const struct tensor_type *type = program_type(program, input->value);
        b->origin = users[input->value];
        for (uint32_t d = 0; type && !type_is_static(type) && d < type->rank; d++) {
            sym recorded = type->sizes[d];
            sym read = sym_is_constant(recorded) ? sym_unknown(program->syms) : recorded;
            struct input_size size = {input->value, d, recorded,
                                      emit_size_read(b, input->value, d, read), b->origin};
            VECTOR_PUSH(program->scratch, &sizes, size);
        }
    }
    for (uint32_t i = 0; i < sizes.count; i++) {
        b->origin = sizes.items[i].user;
        require_as_recorded(b, &sizes.items[i]);
    }
}
