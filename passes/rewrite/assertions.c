#include "passes/rewrite/assertions.h"

static const struct {
    enum op_id op;
    const char *sign;
    const char *sympy;
} relations[] = {
    [RELATION_EQUAL] = {OP_SYM_EQ, "==", "Equality"},
    [RELATION_UNEQUAL] = {OP_SYM_NE, "!=", "Unequality"},
    [RELATION_LESS] = {OP_SYM_LT, "<", "StrictLessThan"},
    [RELATION_AT_MOST] = {OP_SYM_LE, "<=", "LessThan"},
};

static struct span expression_of(const struct program *program, struct argument number) {
    return sym_text(program->syms, argument_is_value(&number)
                                       ? program_value(program, number.value)->scalar
                                       : sym_clamped(number.integer));
}

struct argument emit_comparison(struct builder *builder, struct argument a, enum relation relation,
                                struct argument b) {
    struct program *program = builder->program;
    struct span text =
        context_format(program->context, "%s(%.*s, %.*s)", relations[relation].sympy,
                       SPAN_ARGS(expression_of(program, a)), SPAN_ARGS(expression_of(program, b)));
    struct value result = {.kind = VALUE_SYM_BOOL, .scalar = sym_opaque(program->syms, text)};
    return emit_scalar(builder, builder->registry->named[relations[relation].op], ARGUMENTS(a, b),
                       result);
}

void emit_assertion(struct builder *builder, struct argument condition, struct span message) {
    enum op_id id = condition.kind == ARGUMENT_TENSOR ? OP_ASSERT_TENSOR : OP_ASSERT_SCALAR;
    struct argument text = {
        .kind = ARGUMENT_STRING, .text = message.data, .count = (uint32_t)message.size};
    builder_append(builder,
                   builder_node(builder, builder->registry->named[id], ARGUMENTS(condition, text)));
}

bool relation_is_proven(struct sym_table *syms, sym a, enum relation relation, sym b) {
    switch (relation) {
    case RELATION_EQUAL:
        return a == b;
    case RELATION_UNEQUAL:
        return relation_is_proven(syms, a, RELATION_LESS, b) ||
               relation_is_proven(syms, b, RELATION_LESS, a);
    case RELATION_LESS:
        return sym_proves_at_most_even_if_empty(syms, sym_add(syms, a, 1), b);
    default:
        return sym_proves_at_most_even_if_empty(syms, a, b);
    }
}

void emit_size_assertion(struct builder *builder, sym a, enum relation relation, sym b,
                         const char *reason) {
    struct sym_table *syms = builder->program->syms;
    if (relation_is_proven(syms, a, relation, b)) {
        return;
    }
    struct argument left = emit_size(builder, a);
    struct argument right = emit_size(builder, b);
    emit_assertion(builder, emit_comparison(builder, left, relation, right),
                   context_format(builder->program->context, "%.*s %s %.*s, %s",
                                  SPAN_ARGS(sym_pretty(syms, a)), relations[relation].sign,
                                  SPAN_ARGS(sym_pretty(syms, b)), reason));
}
