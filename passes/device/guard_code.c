/* The trace records each branch that it took on a size as a Python expression, such as
 * `(L['x'].size()[0] % 2) == 0`. This reads those, and emits them as assertions.
 *
 * Integer arithmetic stays symbolic, so a condition that the ranges imply costs nothing. */
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "passes/device/guards.h"
#include "proto/base/real.h"

enum {
    MAX_NESTING = 200
};

struct parser {
    struct builder *builder;
    struct sym_table *syms;
    const char *code;
    const char *at;
    uint32_t depth;
};

/* An integer has only `size`. A float or a boolean has only `scalar`. */
struct term {
    bool is_integer;
    sym size;
    struct argument scalar;
};

static _Noreturn void refuse(const struct parser *p) {
    node_fail(
        p->builder->program, NULL, ERROR_NOT_LOWERABLE,
        "The export holds only if %.300s, and a .pte file cannot check that. Export the sizes "
        "in it as static, or compute them with integer arithmetic.",
        p->code);
}

static bool accept(struct parser *p, const char *text) {
    p->at += strspn(p->at, " ");
    bool found = strncmp(p->at, text, strlen(text)) == 0;
    p->at += found ? strlen(text) : 0;
    return found;
}

static void expect(struct parser *p, const char *text) {
    if (!accept(p, text)) {
        refuse(p);
    }
}

/* ---- Terms ---- */

static struct term integer(sym size) {
    return (struct term){true, .size = size};
}

static struct argument argument_of(struct parser *p, struct term term) {
    if (term.is_integer && !builder_can_compute(p->builder, term.size)) {
        refuse(p);
    }
    return term.is_integer ? emit_size(p->builder, term.size) : term.scalar;
}

static bool is_constant(struct term term, bool truth) {
    return !term.is_integer && term.scalar.kind == ARGUMENT_BOOL && term.scalar.integer == truth;
}

static struct term call(struct parser *p, const char *target, enum value_kind kind,
                        const struct term *operands, uint32_t count) {
    struct builder *b = p->builder;
    struct argument arguments[3];
    for (uint32_t i = 0; i < count; i++) {
        arguments[i] = argument_of(p, operands[i]);
    }
    struct value result = {.kind = kind, .scalar = sym_unknown(p->syms)};
    const struct op *op = registry_find(b->program->context, b->registry, span_of(target));
    return (struct term){kind == VALUE_SYM_INT, result.scalar,
                         emit_scalar(b, op, arguments, count, result)};
}

/* ---- Inputs ---- */

static void append_name(struct parser *p, struct span *name, const char *word, size_t size) {
    *name = context_format(p->builder->program->scratch, "%.*s%s%.*s", SPAN_ARGS(*name),
                           name->size ? "_" : "", (int)size, word);
    for (char *c = (char *)name->data; *c; c++) {
        *c = isalnum((unsigned char)*c) ? (char)tolower((unsigned char)*c) : '_';
    }
}

/* Reads `['name']` or `[3]`, and returns what is between the brackets and quotes. */
static struct span read_key(struct parser *p) {
    bool is_quoted = accept(p, "'");
    struct span key = {p->at, strcspn(p->at, is_quoted ? "'" : "]")};
    p->at += key.size;
    expect(p, is_quoted ? "']" : "]");
    return key;
}

/* Parameters whose names differ only in case give inputs that are numbered: `a`, then `a_1`. */
static struct span name_of_parameter(struct parser *p, struct span parameter) {
    const struct program *program = p->builder->program;
    struct span name = {0};
    append_name(p, &name, parameter.data, parameter.size);
    uint32_t earlier = 0;
    for (uint32_t i = 0; i < program->parameter_names.count; i++) {
        struct span other = program->parameter_names.items[i];
        if (span_equal(other, parameter)) {
            return earlier ? context_format(program->scratch, "%s_%u", name.data, earlier) : name;
        }
        earlier += other.size == parameter.size &&
                   strncasecmp(other.data, parameter.data, other.size) == 0;
    }
    return name;
}

static bool at_property(const struct parser *p) {
    size_t size = strcspn(p->at + 1, "(.[ )");
    return p->at[0] != '.' || p->at[1 + size] == '(';
}

/* PyTorch names an input after its path, so `L['d']['a'][0]` is `d_a_0`. A strict export counts
 * them instead, as `L['flat_args'][1]`. */
static const struct value *read_input(struct parser *p) {
    const struct program *program = p->builder->program;
    struct span name = name_of_parameter(p, read_key(p));
    bool is_counted = span_equal(name, SPAN("flat_args")) && accept(p, "[");
    long long position = is_counted ? strtoll(read_key(p).data, NULL, 10) : -1;
    for (uint32_t keys = 0; *p->at == '[' || !at_property(p); keys++) {
        struct span key = {p->at + 1, strcspn(p->at + 1, ".[ )")};
        if (accept(p, "[")) {
            key = read_key(p);
        } else {
            p->at += 1 + key.size;
        }
        if (keys == MAX_NESTING) {
            refuse(p);
        }
        append_name(p, &name, key.data, key.size);
    }
    const struct value *found = NULL;
    for (uint32_t i = 0; i < program->graph->inputs.count; i++) {
        const struct argument *input = &program->graph->inputs.items[i];
        const struct input_spec *spec = &program->input_specs.items[i];
        context_poll(program->context);
        if ((spec->kind != INPUT_USER && spec->kind != INPUT_CONSTANT) ||
            !(is_counted ? position-- == 0 : span_starts_with(spec->target, name)) ||
            !argument_is_value(input)) {
            continue;
        }
        if (is_counted || spec->target.size == name.size) {
            return program_value(program, input->value);
        }
        /* A name that Python reserves, such as `input`, gets a number too. */
        if (span_equal(spec->target, context_format(program->scratch, "%s_1", name.data))) {
            found = program_value(program, input->value);
        }
    }
    return found;
}

static struct term read_property(struct parser *p) {
    const struct value *input = read_input(p);
    if (input && input->kind == VALUE_SYM_INT) {
        return integer(input->scalar);
    }
    if (!input || !input->type) {
        refuse(p);
    }
    expect(p, ".size()[");
    unsigned long long dim = strtoull(read_key(p).data, NULL, 10);
    if (dim >= input->type->rank) {
        refuse(p);
    }
    return integer(input->type->sizes[dim]);
}

/* ---- Expressions ---- */

static sym modulo(struct sym_table *syms, sym a, sym b) {
    return sym_sub(syms, a, sym_mul(syms, b, sym_floor_div(syms, a, b)));
}

enum precedence {
    EITHER = 1,
    BOTH,
    NEGATION,
    COMPARISON,
    SUM,
    PRODUCT,
    SIGN,
    POWER,
};

/* No sign is the start of a later one. */
static const struct operation {
    const char *sign;
    const char *target;
    enum precedence precedence;
    sym (*on_integers)(struct sym_table *syms, sym a, sym b);
    enum relation relation;
    bool is_swapped;
} operators[] =
    {
        {"or ", "_operator.or_", .precedence = EITHER},
        {"and ", "_operator.and_", .precedence = BOTH},
        {"==", "_operator.eq", COMPARISON, .relation = RELATION_EQUAL},
        {"!=", "_operator.ne", COMPARISON, .relation = RELATION_UNEQUAL},
        {"<=", "_operator.le", COMPARISON, .relation = RELATION_AT_MOST},
        {">=", "_operator.le", COMPARISON, .relation = RELATION_AT_MOST, .is_swapped = true},
        {"<", "_operator.lt", COMPARISON, .relation = RELATION_LESS},
        {">", "_operator.lt", COMPARISON, .relation = RELATION_LESS, .is_swapped = true},
        {"+", "_operator.add", SUM, .on_integers = sym_add},
        {"-", "_operator.sub", SUM, .on_integers = sym_sub},
        {"**", "_operator.pow", .precedence = POWER},
        {"*", "_operator.mul", PRODUCT, .on_integers = sym_mul_expressions},
        {"//", "_operator.floordiv", PRODUCT, .on_integers = sym_floor_div},
        {"/", "_operator.truediv", .precedence = PRODUCT},
        {"%", "_operator.mod", PRODUCT, .on_integers = modulo},
},
  functions[] = {
      {"max(", "torch.sym_max", .on_integers = sym_max},
      {"min(", "torch.sym_min", .on_integers = sym_min},
      {"torch.sym_max(", "torch.sym_max", .on_integers = sym_max},
      {"torch.sym_min(", "torch.sym_min", .on_integers = sym_min},
};

static const struct conversion {
    const char *sign;
    const char *target;
    enum value_kind result;
} conversions[] = {
    {"torch.sym_float(", "torch.sym_float", VALUE_SYM_FLOAT},
    {"float(", "torch.sym_float", VALUE_SYM_FLOAT},
    {"math.floor(", "math.floor", VALUE_SYM_INT},
    {"math.ceil(", "math.ceil", VALUE_SYM_INT},
    {"math.trunc(", "math.trunc", VALUE_SYM_INT},
};

static struct term combine(struct parser *p, const struct operation *operation, struct term a,
                           struct term b) {
    struct term operands[] = {operation->is_swapped ? b : a, operation->is_swapped ? a : b};
    enum precedence level = operation->precedence;
    bool are_integers = a.is_integer && b.is_integer;
    if (are_integers && operation->on_integers) {
        sym result = operation->on_integers(p->syms, a.size, b.size);
        if (builder_can_compute(p->builder, result)) {
            return integer(result);
        }
    }
    if (are_integers && level == COMPARISON &&
        relation_is_proven(p->syms, operands[0].size, operation->relation, operands[1].size)) {
        return (struct term){.scalar = argument_bool(true)};
    }
    if ((level == EITHER || level == BOTH) && (is_constant(a, true) || is_constant(b, true))) {
        return is_constant(a, true) == (level == EITHER) ? a : b;
    }
    bool gives_integer = are_integers && (operation->on_integers || level == POWER);
    return call(p, operation->target,
                level && level <= COMPARISON ? VALUE_SYM_BOOL
                : gives_integer              ? VALUE_SYM_INT
                                             : VALUE_SYM_FLOAT,
                operands, 2);
}

static struct term read_expression(struct parser *p, enum precedence least);

static struct term read_enclosed(struct parser *p) {
    struct term term = read_expression(p, EITHER);
    expect(p, ")");
    return term;
}

static struct term read_number(struct parser *p) {
    size_t digits = strspn(p->at, "0123456789");
    struct span text = {p->at, strspn(p->at, "0123456789.e")};
    if (!digits) {
        refuse(p);
    }
    if (text.data[text.size - 1] == 'e') {
        text.size += strspn(p->at + text.size, "+-0123456789");
    }
    p->at += text.size;
    if (text.size == digits) {
        return integer(strtoll(text.data, NULL, 10));
    }
    return (struct term){.scalar = argument_float(real_parse(p->builder->program->scratch, text))};
}

static struct term read_operand(struct parser *p) {
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        if (accept(p, functions[i].sign)) {
            struct term result = read_expression(p, EITHER);
            while (accept(p, ",")) {
                result = combine(p, &functions[i], result, read_expression(p, EITHER));
            }
            expect(p, ")");
            return result;
        }
    }
    for (size_t i = 0; i < sizeof conversions / sizeof *conversions; i++) {
        if (accept(p, conversions[i].sign)) {
            struct term operand = read_enclosed(p);
            return call(p, conversions[i].target, conversions[i].result, &operand, 1);
        }
    }
    bool is_magnitude = accept(p, "abs(");
    if (is_magnitude || accept(p, "-")) {
        struct term x = is_magnitude ? read_enclosed(p) : read_expression(p, SIGN);
        struct term negated = x.is_integer ? integer(sym_sub(p->syms, 0, x.size))
                                           : call(p, "_operator.neg", VALUE_SYM_FLOAT, &x, 1);
        return is_magnitude ? combine(p, &functions[0], x, negated) : negated;
    }
    if (accept(p, "not ")) {
        struct term operand = read_expression(p, NEGATION);
        return call(p, "torch.sym_not", VALUE_SYM_BOOL, &operand, 1);
    }
    if (accept(p, "True")) {
        return (struct term){.scalar = argument_bool(true)};
    }
    return accept(p, "(") ? read_enclosed(p) : accept(p, "L[") ? read_property(p) : read_number(p);
}

static const struct operation *accept_operator(struct parser *p, enum precedence least) {
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
        if (operators[i].precedence >= least && accept(p, operators[i].sign)) {
            return &operators[i];
        }
    }
    return NULL;
}

/* Reads operators that bind at least as tightly as `least`. */
static struct term read_expression(struct parser *p, enum precedence least) {
    context_poll(p->builder->program->context);
    if (p->depth++ == MAX_NESTING) {
        refuse(p);
    }
    struct term result = read_operand(p);
    for (const struct operation *next; (next = accept_operator(p, least));) {
        result = combine(p, next, result, read_expression(p, next->precedence + 1));
    }
    p->depth--;
    return result;
}

void guard_recorded_conditions(struct builder *b) {
    const struct program *program = b->program;
    b->origin = NULL;
    for (uint32_t i = 0; i < program->guard_code.count; i++) {
        struct span code =
            context_format(program->context, "%.*s", SPAN_ARGS(program->guard_code.items[i]));
        struct parser p = {b, program->syms, code.data, .at = code.data};
        if (strstr(code.data, ".stride()") || strstr(code.data, ".storage_offset()")) {
            continue; /* the layout of an input is the calling convention: no file can see it */
        }
        struct term holds = read_expression(&p, EITHER);
        if (*p.at || holds.is_integer || holds.scalar.kind == ARGUMENT_FLOAT ||
            holds.scalar.kind == ARGUMENT_SYM_FLOAT) {
            refuse(&p);
        }
        if (!is_constant(holds, true)) {
            emit_assertion(b, holds.scalar, code);
        }
    }
}
