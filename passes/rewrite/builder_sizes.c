/* A symbolic size can be an argument only as a value, so some node has to compute it. We prefer a
 * value that is there already, then arithmetic on the sizes of inputs, and last the size of another
 * tensor, because asking keeps that tensor alive. */
#include "passes/rewrite/builder.h"

/* A source whose values were all taken back no longer counts. */
static struct size_source *find_source(const struct builder *builder, sym size) {
    struct size_source *source = map_find(&builder->size_sources, (uint64_t)size);
    return source && (source->scalar || source->tensor) ? source : NULL;
}

static struct size_source *add_source(struct builder *builder, sym size) {
    struct context *scratch = builder->program->scratch;
    struct size_source *source = map_find(&builder->size_sources, (uint64_t)size);
    return source ? source
                  : map_add(scratch, &builder->size_sources, (uint64_t)size,
                            NEW(scratch, struct size_source));
}

void builder_note_value(struct builder *builder, value_id id) {
    const struct value *value = program_value(builder->program, id);
    if (value->kind == VALUE_SYM_INT && !sym_is_constant(value->scalar)) {
        struct size_source *source = add_source(builder, value->scalar);
        source->scalar = source->scalar ? source->scalar : id;
    }
    for (uint32_t d = 0; value->kind == VALUE_TENSOR && d < value->type->rank; d++) {
        if (!sym_is_constant(value->type->sizes[d])) {
            struct size_source *source = add_source(builder, value->type->sizes[d]);
            if (!source->tensor) {
                source->tensor = id;
                source->dim = d;
            }
        }
    }
}

static void forget_source(struct builder *builder, sym size, value_id id) {
    struct size_source *source = sym_is_constant(size) ? NULL : find_source(builder, size);
    if (source) {
        source->scalar = source->scalar == id ? NO_VALUE : source->scalar;
        source->tensor = source->tensor == id ? NO_VALUE : source->tensor;
    }
}

void builder_forget_value(struct builder *builder, value_id id) {
    const struct value *value = program_value(builder->program, id);
    if (value->kind == VALUE_SYM_INT) {
        forget_source(builder, value->scalar, id);
    }
    for (uint32_t d = 0; value->kind == VALUE_TENSOR && d < value->type->rank; d++) {
        forget_source(builder, value->type->sizes[d], id);
    }
}

sym builder_new_size(struct builder *builder) {
    struct program *program = builder->program;
    sym size = 0;
    sym_parse(program->syms,
              context_format(program->context, "Symbol('count%u', integer=True, nonnegative=True)",
                             program->values.count),
              &size);
    builder->tracks_sizes = true;
    return size;
}

static bool has_source(const struct builder *builder, sym size, bool inputs_only) {
    const struct size_source *source = find_source(builder, size);
    return source && (source->scalar || !inputs_only ||
                      !program_value(builder->program, source->tensor)->producer);
}

static bool can_compute(struct builder *builder, sym size, bool inputs_only) {
    if (sym_is_constant(size) || has_source(builder, size, inputs_only)) {
        return true;
    }
    context_poll(builder->program->context);
    sym operands[2];
    return sym_split(builder->program->syms, size, operands) >= SYM_ADD &&
           can_compute(builder, operands[0], inputs_only) &&
           can_compute(builder, operands[1], inputs_only);
}

bool builder_can_compute(struct builder *builder, sym size) {
    return can_compute(builder, size, false);
}

bool builder_can_compute_from_inputs(struct builder *builder, sym size) {
    return can_compute(builder, size, true);
}

bool builder_can_compute_all(struct builder *builder, const sym *sizes, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (!builder_can_compute(builder, sizes[i])) {
            return false;
        }
    }
    return true;
}

struct argument emit_scalar(struct builder *builder, const struct op *op,
                            const struct argument *arguments, uint32_t count, struct value result) {
    static const struct span operand_names[] = {{"a", 1}, {"b", 1}, {"c", 1}};
    struct program *program = builder->program;
    struct node *node = builder_node(builder, op, arguments, count);
    if (!op_has_schema(op)) {
        node->argument_names = operand_names;
    }
    *builder_results(builder, node, 1) =
        argument_value(program, program_add_value(program, result));
    builder_append(builder, node);
    return node->results[0];
}

struct argument emit_size_read(struct builder *builder, value_id tensor, uint32_t dim, sym size) {
    return emit_scalar(builder, builder->registry->named[OP_SYM_SIZE],
                       ARGUMENTS(argument_tensor(tensor), argument_int(dim)),
                       (struct value){.kind = VALUE_SYM_INT, .scalar = size});
}

struct argument emit_size_operation(struct builder *builder, enum sym_operation operation,
                                    struct argument a, struct argument b, sym size) {
    static const enum op_id operators[] = {
        [SYM_ADD] = OP_SYM_ADD, [SYM_MUL] = OP_SYM_MUL, [SYM_FLOOR_DIV] = OP_SYM_FLOOR_DIV,
        [SYM_MIN] = OP_SYM_MIN, [SYM_MAX] = OP_SYM_MAX,
    };
    return emit_scalar(builder, builder->registry->named[operators[operation]], ARGUMENTS(a, b),
                       (struct value){.kind = VALUE_SYM_INT, .scalar = size});
}

/* An input's size may be `2*s0 + 1`, with `s0` itself nowhere. None if there is no such size. */
static struct argument emit_solved(struct builder *builder, sym symbol) {
    struct sym_table *syms = builder->program->syms;
    for (uint32_t i = 0; i < builder->size_sources.entries.count; i++) {
        sym known = (sym)builder->size_sources.entries.items[i].key;
        sym factor = 0;
        sym rest = sym_divide(syms, known, symbol, &factor);
        context_poll(builder->program->context);
        if (sym_is_constant(rest) && factor > 0 && find_source(builder, known)) {
            struct argument multiple = emit_size(builder, known);
            if (rest) {
                multiple = emit_size_operation(builder, SYM_ADD, multiple, argument_int(-rest),
                                               sym_sub(syms, known, rest));
            }
            return factor == 1 ? multiple
                               : emit_size_operation(builder, SYM_FLOOR_DIV, multiple,
                                                     argument_int(factor), symbol);
        }
    }
    return argument_none();
}

struct argument emit_size(struct builder *builder, sym size) {
    struct program *program = builder->program;
    if (sym_is_constant(size)) {
        return argument_int(size);
    }
    const struct size_source *source = find_source(builder, size);
    if (source && source->scalar) {
        return argument_value(program, source->scalar);
    }
    if (source && (has_source(builder, size, true) || !can_compute(builder, size, true))) {
        return emit_size_read(builder, source->tensor, source->dim, size);
    }
    sym operands[2];
    enum sym_operation operation = sym_split(program->syms, size, operands);
    struct argument solved = operation == SYM_SYMBOL ? emit_solved(builder, size) : argument_none();
    if (solved.kind != ARGUMENT_NONE) {
        return solved;
    }
    if (operation < SYM_ADD && !sym_text(program->syms, size).size) {
        node_fail(program, builder->origin, ERROR_UNKNOWN_SIZE,
                  "Rewriting this needs a size or offset whose expression is too large, as a sum "
                  "of more than 1,400 symbols is. Split in two steps, or export some dimensions "
                  "as static.");
    }
    if (operation < SYM_ADD) {
        node_fail(program, builder->origin, ERROR_UNKNOWN_SIZE,
                  "Rewriting this needs the size or offset %.*s, which nothing in the graph "
                  "computes. Add torch._check(index >= 0) for an index that depends on data, or "
                  "export the dimension as static.",
                  SPAN_ARGS(sym_pretty(program->syms, size)));
    }
    struct argument a = emit_size(builder, operands[0]);
    struct argument b = emit_size(builder, operands[1]);
    return emit_size_operation(builder, operation, a, b, size);
}

struct argument emit_sizes(struct builder *builder, const sym *sizes, uint32_t count) {
    struct argument list = argument_new_list(builder->program->context, LIST_INTS, count);
    for (uint32_t i = 0; i < count; i++) {
        list.items[i] = emit_size(builder, sizes[i]);
        list.list = sym_is_constant(sizes[i]) ? list.list : LIST_SYM_INTS;
    }
    return list;
}
