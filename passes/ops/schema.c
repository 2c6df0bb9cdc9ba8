#include "passes/ops/schema.h"

#include "proto/base/real.h"

enum {
    MAX_DEFAULT_ITEMS = 32
};

struct parser {
    struct context *context;
    struct span text;
    size_t at;
};

static _Noreturn void expected(const struct parser *parser, const char *what) {
    struct span shown = {parser->text.data, parser->text.size < 300 ? parser->text.size : 300};
    context_fail(parser->context, ERROR_INVALID_SCHEMA,
                 "Expected %s at character %zu of the schema \"%.*s\". Send it as "
                 "str(operator._schema) prints it.",
                 what, parser->at + 1, SPAN_ARGS(shown));
}

/* The next character that is no space, or NUL at the end. */
static char peek(struct parser *parser) {
    while (parser->at < parser->text.size && parser->text.data[parser->at] == ' ') {
        parser->at++;
    }
    return (char)(parser->at < parser->text.size ? parser->text.data[parser->at] : '\0');
}

static bool accept(struct parser *parser, char wanted) {
    bool found = peek(parser) == wanted;
    parser->at += found;
    return found;
}

static void expect(struct parser *parser, char wanted) {
    if (!accept(parser, wanted)) {
        expected(parser, (char[]){'`', wanted, '`', '\0'});
    }
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_name_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c);
}

static bool is_type_character(char c) {
    return is_name_character(c) || c == '.';
}

static bool is_literal_character(char c) {
    return is_type_character(c) || c == '-' || c == '+';
}

static inline struct span read_run(struct parser *parser, bool (*belongs)(char)) {
    peek(parser);
    size_t start = parser->at;
    while (parser->at < parser->text.size && belongs(parser->text.data[parser->at])) {
        parser->at++;
    }
    return (struct span){parser->text.data + start, parser->at - start};
}

static struct span read_name(struct parser *parser) {
    struct span name = read_run(parser, is_name_character);
    if (!name.size) {
        expected(parser, "a name");
    }
    return name;
}

/* Reads up to the parenthesis that closes one already read, and returns what is between. */
static struct span read_parenthesized(struct parser *parser) {
    size_t start = parser->at;
    for (size_t depth = 1; depth; parser->at++) {
        if (parser->at == parser->text.size) {
            expected(parser, "`)`");
        }
        depth += parser->text.data[parser->at] == '(';
        depth -= parser->text.data[parser->at] == ')';
    }
    return (struct span){parser->text.data + start, parser->at - 1 - start};
}

/* ---- Types ---- */

static enum base_type base_type(struct span name) {
#define TYPE(name, type)                                                                           \
    { {name, sizeof(name) - 1}, type }
    static const struct {
        struct span name;
        enum base_type type;
    } types[] = {
        TYPE("Tensor", TYPE_TENSOR),
        TYPE("int", TYPE_INT),
        TYPE("SymInt", TYPE_INT),
        TYPE("bool", TYPE_BOOL),
        TYPE("Scalar", TYPE_SCALAR),
        TYPE("float", TYPE_FLOAT),
        TYPE("ScalarType", TYPE_DTYPE),
        TYPE("Layout", TYPE_LAYOUT),
        TYPE("Device", TYPE_DEVICE),
        TYPE("str", TYPE_STRING),
        TYPE("MemoryFormat", TYPE_MEMORY_FORMAT),
        TYPE("SymBool", TYPE_BOOL),
        TYPE("SymFloat", TYPE_FLOAT),
    };
#undef TYPE
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (span_equal(name, types[i].name)) {
            return types[i].type;
        }
    }
    return TYPE_OTHER;
}

static void note_aliasing(struct parameter *parameter, struct span annotation) {
    parameter->aliased = true;
    parameter->written |= memchr(annotation.data, '!', annotation.size) != NULL;
    for (size_t i = 0; i < annotation.size && is_name_character(annotation.data[i]); i++) {
        parameter->alias_set = (char)(parameter->alias_set * 31 + annotation.data[i]);
    }
}

static struct parameter read_type(struct parser *parser) {
    struct span name = read_run(parser, is_type_character);
    struct parameter parameter = {.type = base_type(name)};
    if (!name.size && peek(parser) != '(') {
        expected(parser, "a type");
    }
    for (;;) {
        if (accept(parser, '(')) {
            /* An alias annotation, or the inside of a tuple or dictionary, which may hold one. */
            struct span inside = read_parenthesized(parser);
            bool compound = !name.size || span_equal(name, SPAN("Dict"));
            if (!compound || memchr(inside.data, '(', inside.size)) {
                note_aliasing(&parameter, inside);
            }
        } else if (accept(parser, '!')) {
            parameter.aliased = parameter.written = true;
        } else if (accept(parser, '?')) {
            parameter.is_optional = true;
        } else if (accept(parser, '[')) {
            read_run(parser, is_digit);
            expect(parser, ']');
            parameter.type = parameter.is_list ? TYPE_OTHER : parameter.type;
            parameter.is_list = true;
            parameter.items_optional = parameter.is_optional;
            parameter.is_optional = false;
        } else {
            return parameter;
        }
    }
}

/* ---- Defaults ---- */

static struct argument read_string(struct parser *parser) {
    char quote = parser->text.data[parser->at++];
    size_t start = parser->at;
    while (parser->at < parser->text.size && parser->text.data[parser->at] != quote) {
        parser->at += parser->text.data[parser->at] == '\\' ? 2 : 1;
    }
    if (parser->at >= parser->text.size) {
        expected(parser, "the end of a string");
    }
    return (struct argument){.kind = ARGUMENT_STRING,
                             .text = parser->text.data + start,
                             .count = (uint32_t)(parser->at++ - start)};
}

struct argument schema_integer(enum base_type type, int64_t number) {
    static const enum memory_format formats[] = {MEMORY_CONTIGUOUS, MEMORY_PRESERVE,
                                                 MEMORY_CHANNELS_LAST, MEMORY_CHANNELS_LAST_3D};
    if (type == TYPE_MEMORY_FORMAT && number >= 0 && number < 4) {
        return argument_number(ARGUMENT_MEMORY_FORMAT, formats[number]);
    }
    if (type == TYPE_DTYPE && number >= 0 && number < DTYPE_BOOL) {
        return argument_number(ARGUMENT_DTYPE, number + 1);
    }
    return argument_int(number);
}

static struct argument read_literal(struct parser *parser, enum base_type type) {
    if (peek(parser) == '"' || peek(parser) == '\'') {
        return read_string(parser);
    }
    struct span word = read_run(parser, is_literal_character);
    if (!word.size) {
        expected(parser, "a default value");
    }
    if (span_equal(word, SPAN("None"))) {
        return argument_none();
    }
    if (span_equal(word, SPAN("True")) || span_equal(word, SPAN("False"))) {
        return argument_number(ARGUMENT_BOOL, word.data[0] == 'T');
    }
    size_t sign = word.data[0] == '-';
    size_t end = sign;
    int64_t number = 0;
    for (; end < word.size && end < 18 && is_digit(word.data[end]); end++) {
        number = number * 10 + (word.data[end] - '0');
    }
    if (end == word.size && end > sign) {
        return schema_integer(type, sign ? -number : number);
    }
    if (end > sign) {
        return argument_float(real_parse(parser->context, word));
    }
    return (struct argument){
        .kind = ARGUMENT_UNKNOWN, .text = word.data, .count = (uint32_t)word.size};
}

static struct argument read_default(struct parser *parser, enum base_type type) {
    if (!accept(parser, '[')) {
        return read_literal(parser, type);
    }
    struct argument items[MAX_DEFAULT_ITEMS];
    uint32_t count = 0;
    while (!accept(parser, ']')) {
        if (count == MAX_DEFAULT_ITEMS || (count && !accept(parser, ','))) {
            expected(parser, "`]`");
        }
        items[count++] = read_literal(parser, type);
    }
    enum list_kind list = type == TYPE_FLOAT ? LIST_FLOATS : LIST_INTS;
    return (struct argument){.kind = ARGUMENT_LIST,
                             .list = type == TYPE_BOOL ? LIST_BOOLS : list,
                             .count = count,
                             .items = COPY_ARRAY(parser->context, struct argument, items, count)};
}

/* ---- Schemas ---- */

static void read_parameters(struct parser *parser, struct schema *schema) {
    struct parameter parameters[MAX_PARAMETERS];
    struct span names[MAX_PARAMETERS];
    uint32_t count = 0;
    bool keyword_only = false;
    expect(parser, '(');
    for (bool first = true; !accept(parser, ')'); first = false) {
        if (count == MAX_PARAMETERS || (!first && !accept(parser, ','))) {
            expected(parser, "`)`");
        }
        if (accept(parser, '*')) {
            keyword_only = true;
            continue;
        }
        struct parameter *parameter = &parameters[count];
        *parameter = read_type(parser);
        parameter->keyword_only = keyword_only;
        names[count++] = read_name(parser);
        if (accept(parser, '=')) {
            parameter->has_default = true;
            parameter->default_value = read_default(parser, parameter->type);
        }
        parameter->default_value.passing = PASSED_NOT;
    }
    schema->parameters = COPY_ARRAY(parser->context, struct parameter, parameters, count);
    schema->parameter_names = COPY_ARRAY(parser->context, struct span, names, count);
    schema->parameter_count = count;
}

static void read_results(struct parser *parser, struct schema *schema) {
    struct parameter results[MAX_PARAMETERS];
    uint32_t count = 0;
    bool tuple = accept(parser, '(');
    while (tuple ? !accept(parser, ')') : count == 0) {
        if (count == MAX_PARAMETERS || (count && !accept(parser, ','))) {
            expected(parser, "`)`");
        }
        results[count++] = read_type(parser);
        read_run(parser, is_name_character);
    }
    schema->results = COPY_ARRAY(parser->context, struct parameter, results, count);
    schema->result_count = count;
}

struct schema schema_parse(struct context *context, struct span text) {
    struct parser parser = {context, text.data ? text : SPAN(""), 0};
    struct schema schema = {.text = text, .name = read_name(&parser)};
    if (accept(&parser, ':')) {
        expect(&parser, ':');
        schema.space = schema.name;
        schema.name = read_name(&parser);
    }
    if (accept(&parser, '.')) {
        schema.overload = read_name(&parser);
    }
    read_parameters(&parser, &schema);
    expect(&parser, '-');
    expect(&parser, '>');
    read_results(&parser, &schema);
    peek(&parser);
    if (parser.at != text.size) {
        expected(&parser, "the end");
    }
    return schema;
}

uint32_t schema_find(const struct schema *schema, struct span name) {
    uint32_t index = 0;
    while (index < schema->parameter_count && !span_equal(schema->parameter_names[index], name)) {
        index++;
    }
    return index;
}

uint32_t schema_returned_parameter(const struct schema *schema, uint32_t result) {
    uint32_t i = schema->results[result].written ? 0 : schema->parameter_count;
    while (i < schema->parameter_count &&
           !(schema->parameters[i].written &&
             schema->parameters[i].alias_set == schema->results[result].alias_set)) {
        i++;
    }
    return i;
}
