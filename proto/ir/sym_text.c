/* Syms from and to sympy's `srepr` text, and as text for people. */
#include "proto/base/rope.h"
#include "proto/ir/sym_internal.h"

enum {
    MAX_NESTING = 64,
    /* A `Mod` in which atoms nest deeper becomes a group. */
    DEEPEST_EXPANDED_MOD = 3,
};

/* ---- Reading ---- */

struct parser {
    struct sym_table *table;
    const char *at;
    const char *end;
    uint32_t depth;
};

static bool accept(struct parser *parser, char wanted) {
    while (parser->at < parser->end && *parser->at == ' ') {
        parser->at++;
    }
    if (parser->at == parser->end || *parser->at != wanted) {
        return false;
    }
    parser->at++;
    return true;
}

static bool is_word_character(char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' ||
           c == '-' || c == '.';
}

/* A name, a number, or the inside of a quoted string. */
static bool read_word(struct parser *parser, struct span *word) {
    bool quoted = accept(parser, '\'');
    const char *start = parser->at;
    while (parser->at < parser->end &&
           (is_word_character(*parser->at) || (quoted && *parser->at == '+'))) {
        parser->at++;
    }
    *word = (struct span){start, (size_t)(parser->at - start)};
    return word->size && (!quoted || accept(parser, '\''));
}

static bool word_to_integer(struct span word, int64_t *number) {
    bool negative = word.data[0] == '-';
    *number = 0;
    for (size_t i = negative; i < word.size; i++) {
        int digit = word.data[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, negative ? -digit : digit, number)) {
            return false;
        }
    }
    return word.size > negative && sym_is_constant(*number);
}

static void remember_text(struct sym_table *table, sym s, struct span text) {
    if (!sym_is_constant(s) && !sym_expression(table, s)->text.size) {
        sym_expression(table, s)->text = text;
    }
}

sym sym_opaque(struct sym_table *table, struct span text) {
    struct atom atom = {.operation = SYM_OPAQUE, .name = text, .bounds = {INT64_MIN, INT64_MAX}};
    sym s = sym_from_atom(table, atom);
    remember_text(table, s, text);
    return s;
}

sym sym_new_symbol(struct sym_table *table, int64_t least, int64_t most) {
    for (uint32_t number = table->atoms.count;; number++) {
        struct span name = context_format(table->context, "u%u", number);
        if (!sym_find_named(table, SYM_SYMBOL, name)) {
            sym symbol = 0;
            sym_parse(
                table,
                context_format(table->context, "Symbol('%.*s', integer=True)", SPAN_ARGS(name)),
                &symbol);
            sym_set_range(table, name, least, most);
            return symbol;
        }
    }
}

/* The rest of `Symbol('s0', positive=True, integer=True)`. */
static bool read_symbol(struct parser *parser, sym *result) {
    struct atom atom = {.operation = SYM_SYMBOL, .bounds = {INT64_MIN, INT64_MAX}};
    if (!read_word(parser, &atom.name)) {
        return false;
    }
    while (accept(parser, ',')) {
        struct span key;
        struct span value;
        if (!read_word(parser, &key) || !accept(parser, '=') || !read_word(parser, &value)) {
            return false;
        }
        if (span_equal(value, SPAN("True")) && span_equal(key, SPAN("positive"))) {
            atom.bounds.least = 1;
        } else if (span_equal(value, SPAN("True")) && span_equal(key, SPAN("nonnegative"))) {
            atom.bounds.least = atom.bounds.least < 0 ? 0 : atom.bounds.least;
        }
    }
    *result = sym_from_atom(parser->table, atom);
    return accept(parser, ')');
}

static sym power(struct sym_table *table, sym base, sym exponent) {
    if (exponent < 0 || exponent > MAX_DEGREE) {
        return sym_unknown(table);
    }
    sym result = 1;
    while (exponent--) {
        result = sym_mul(table, result, base);
    }
    return result;
}

static sym modulo(struct sym_table *table, sym a, sym b) {
    return sym_sub(table, a, sym_mul(table, b, sym_floor_div(table, a, b)));
}

static const struct function {
    const char *name;
    sym (*combine)(struct sym_table *table, sym a, sym b);
    uint32_t operands; /* 0 for any number */
} functions[] = {
    {"Add", sym_add, 0},
    {"Mul", sym_mul, 0},
    {"Min", sym_min, 0},
    {"Max", sym_max, 0},
    {"FloorDiv", sym_floor_div, 2},
    {"CleanDiv", sym_floor_div, 2},
    {"Mod", modulo, 2},
    {"PythonMod", modulo, 2},
    {"Pow", power, 2},
    {"PowByNatural", power, 2},
    {"Integer", sym_add, 1},
    {"Identity", sym_add, 1},
};

static const struct function *find_function(struct span name) {
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        if (span_equal(name, span_of(functions[i].name))) {
            return &functions[i];
        }
    }
    return NULL;
}

static bool read_expression(struct parser *parser, sym *result, bool *integral);

/* The rest of a call. `integral` is cleared if it is not integer arithmetic that we know. */
static bool read_call(struct parser *parser, struct span name, sym *result, bool *integral) {
    const struct function *function = find_function(name);
    *integral = function != NULL;
    uint32_t count = 0;
    do {
        sym operand;
        bool operand_integral;
        if (!read_expression(parser, &operand, &operand_integral) ||
            (accept(parser, '=') && !read_expression(parser, &operand, &operand_integral))) {
            return false;
        }
        *integral &= operand_integral;
        if (function && *integral) {
            uint32_t unknowns = parser->table->unknowns;
            *result = count ? function->combine(parser->table, *result, operand) : operand;
            *integral = parser->table->unknowns == unknowns;
        }
        count++;
    } while (accept(parser, ','));
    if (function && function->operands && function->operands != count) {
        *integral = false;
    }
    return accept(parser, ')');
}

/* Of the functions that we cannot evaluate, these give integers, so arithmetic on them is sound. */
static bool gives_integer(struct span name) {
    static const char *const names[] = {"CeilToInt", "FloorToInt",      "TruncToInt", "RoundToInt",
                                        "CeilDiv",   "ModularIndexing", "LShift",     "RShift"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (span_equal(name, span_of(names[i]))) {
            return true;
        }
    }
    return false;
}

static bool read_expression(struct parser *parser, sym *result, bool *integral) {
    context_poll(parser->table->context);
    struct span word;
    bool tuple = accept(parser, '(');
    const char *start = parser->at - tuple;
    if (tuple) {
        word = SPAN("Tuple");
    } else if (!read_word(parser, &word)) {
        return false;
    }
    *integral = true;
    if (!tuple && !accept(parser, '(')) {
        *integral = word_to_integer(word, result);
    } else if (span_equal(word, SPAN("Symbol"))) {
        if (!read_symbol(parser, result)) {
            return false;
        }
        struct span call = {start, (size_t)(parser->at - start)};
        *integral = memmem(call.data, call.size, "real=True", strlen("real=True")) == NULL;
    } else {
        if (parser->depth++ == MAX_NESTING || !read_call(parser, word, result, integral)) {
            return false;
        }
        parser->depth--;
    }
    struct span text = {start, (size_t)(parser->at - start)};
    /* Written out, `Mod` names its operand twice, so each one around it would double the text. */
    const struct function *function = *integral ? find_function(word) : NULL;
    if (function && function->combine == modulo &&
        sym_depth(parser->table, *result) > DEEPEST_EXPANDED_MOD) {
        uint32_t unknowns = parser->table->unknowns;
        *result = sym_group(parser->table, *result, text);
        *integral = parser->table->unknowns == unknowns;
    }
    if (!*integral) {
        *result = sym_opaque(parser->table, text);
        *integral = gives_integer(word);
    }
    remember_text(parser->table, *result, text);
    return true;
}

bool sym_parse(struct sym_table *table, struct span text, sym *result) {
    /* A model repeats a few expressions thousands of times. */
    if (!table->recent_texts) {
        table->recent_texts = NEW_ARRAY(table->context, struct parsed_text, RECENT_TEXTS);
    }
    struct parsed_text *recent = &table->recent_texts[span_hash(text) % RECENT_TEXTS];
    if (text.size && span_equal(recent->text, text)) {
        *result = recent->result;
        return true;
    }
    bool integral;
    struct parser parser = {table, text.data, text.size ? text.data + text.size : text.data, 0};
    if (!read_expression(&parser, result, &integral) || parser.at != parser.end) {
        return false;
    }
    *recent = (struct parsed_text){text, *result};
    return true;
}

/* ---- Writing ---- */

/* One `Add` holds all terms, because Python reads only so many nested calls. */
static struct span text_of_sum(struct sym_table *table, const struct expression *sum) {
    struct span texts[MAX_TERMS];
    size_t size = strlen("Add");
    for (uint32_t i = 0; i < sum->count; i++) {
        texts[i] = sym_text(table, sym_from_terms(table, &sum->terms[i], 1));
        if (!texts[i].size) {
            return texts[i];
        }
        size += texts[i].size + strlen(", ");
    }
    char *text = context_alloc_raw(table->context, size + 1, 1);
    char *at = stpcpy(text, "Add(");
    for (uint32_t i = 0; i < sum->count; i++) {
        memcpy(at, texts[i].data, texts[i].size);
        at = stpcpy(at + texts[i].size, i + 1 < sum->count ? ", " : ")");
    }
    return (struct span){text, size};
}

static struct span text_of_operation(struct sym_table *table, sym s) {
    static const char *const names[] = {[SYM_ADD] = "Add",
                                        [SYM_MUL] = "Mul",
                                        [SYM_FLOOR_DIV] = "FloorDiv",
                                        [SYM_MIN] = "Min",
                                        [SYM_MAX] = "Max"};
    sym operands[2];
    enum sym_operation operation = sym_split(table, s, operands);
    if (operation < SYM_ADD) {
        return SPAN("");
    }
    struct span a = sym_text(table, operands[0]);
    struct span b = a.size ? sym_text(table, operands[1]) : a;
    return b.size ? context_format(table->context, "%s(%.*s, %.*s)", names[operation], SPAN_ARGS(a),
                                   SPAN_ARGS(b))
                  : b;
}

struct span sym_text(struct sym_table *table, sym s) {
    if (sym_is_constant(s)) {
        return context_format(table->context, "Integer(%lld)", (long long)s);
    }
    struct expression *expression = sym_expression(table, s);
    if (!expression->text.size) {
        expression->text =
            expression->count > 1 ? text_of_sum(table, expression) : text_of_operation(table, s);
    }
    return expression->text;
}

static void append_pretty(struct sym_table *table, struct rope *out, sym s, bool as_factor);

static void append_atom(struct sym_table *table, struct rope *out, uint32_t index, bool as_factor) {
    struct context *context = table->context;
    struct atom atom = table->atoms.items[index];
    if (atom.operation < SYM_ADD || atom.name.size) {
        rope_append(context, out, atom.name.size ? atom.name : SPAN("?"));
        return;
    }
    if (atom.operation == SYM_ADD) {
        append_pretty(table, out, sym_add(table, atom.operands[0], atom.operands[1]), true);
        return;
    }
    bool division = atom.operation == SYM_FLOOR_DIV;
    const char *function = atom.operation == SYM_MIN ? "Min(" : "Max(";
    const char *group = as_factor ? "(" : "";
    rope_append(context, out, span_of(division ? group : function));
    append_pretty(table, out, atom.operands[0], division);
    rope_append(context, out, division ? SPAN("//") : SPAN(", "));
    append_pretty(table, out, atom.operands[1], division);
    rope_append(context, out, division && !as_factor ? SPAN("") : SPAN(")"));
}

static void append_term(struct sym_table *table, struct rope *out, const struct term *term,
                        bool first) {
    struct context *context = table->context;
    bool negative = term->coefficient < 0;
    int64_t magnitude = negative ? -term->coefficient : term->coefficient;
    if (negative) {
        rope_append(context, out, first ? SPAN("-") : SPAN(" - "));
    } else if (!first) {
        rope_append(context, out, SPAN(" + "));
    }
    bool numbered = magnitude != 1 || term->degree == 0;
    if (numbered) {
        rope_append_integer(context, out, magnitude);
    }
    for (uint32_t i = term->degree; i-- > 0;) {
        if (numbered || i + 1 < term->degree) {
            rope_append(context, out, SPAN("*"));
        }
        append_atom(table, out, term->atoms[i],
                    numbered || term->degree > 1 || (negative && first));
    }
}

static void append_pretty(struct sym_table *table, struct rope *out, sym s, bool as_factor) {
    if (sym_is_constant(s)) {
        rope_append_integer(table->context, out, s);
    } else if (sym_as_atom(table, s)) {
        append_atom(table, out, sym_as_atom(table, s), as_factor);
    } else {
        const struct expression *expression = sym_expression(table, s);
        rope_append(table->context, out, as_factor ? SPAN("(") : SPAN(""));
        for (uint32_t i = 0; i < expression->count; i++) {
            append_term(table, out, &expression->terms[i], i == 0);
        }
        rope_append(table->context, out, as_factor ? SPAN(")") : SPAN(""));
    }
}

struct span sym_pretty(struct sym_table *table, sym s) {
    struct rope out = {0};
    append_pretty(table, &out, s, false);
    return rope_flatten(table->context, &out);
}
