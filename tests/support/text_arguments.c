/* The arguments of a call. */
#include <math.h>

#include "proto/base/json.h"
#include "proto/base/real.h"
#include "tests/support/text_internal.h"

value_id text_find(const struct text *text, struct span name) {
    struct table_probe probe = table_probe(text->scope, span_hash(name));
    for (value_id id; (id = table_next(&probe));) {
        if (span_equal(program_value(text->program, id)->name, name)) {
            return id;
        }
    }
    return NO_VALUE;
}

static struct argument with_text(enum argument_kind kind, struct span text) {
    return (struct argument){.kind = kind, .count = (uint32_t)text.size, .text = text.data};
}

#define KIND(name) (1U << ARGUMENT_##name)

struct argument text_list(argument_list items) {
    static const struct {
        enum list_kind list;
        uint32_t kinds;
    } spellings[] = {
        {LIST_INTS, KIND(INT)},
        {LIST_FLOATS, KIND(FLOAT)},
        {LIST_BOOLS, KIND(BOOL)},
        {LIST_STRINGS, KIND(STRING)},
        {LIST_SYM_INTS, KIND(INT) | KIND(SYM_INT)},
        {LIST_SYM_FLOATS, KIND(FLOAT) | KIND(SYM_FLOAT)},
        {LIST_SYM_BOOLS, KIND(BOOL) | KIND(SYM_BOOL)},
        {LIST_NESTED_TENSORS, KIND(LIST)},
        {LIST_TENSORS, ~KIND(NONE)},
        {LIST_OPTIONAL_TENSORS, ~0U},
    };
    uint32_t kinds = 0;
    for (uint32_t i = 0; i < items.count; i++) {
        kinds |= 1U << items.items[i].kind;
    }
    size_t chosen = 0;
    while (kinds & ~spellings[chosen].kinds) {
        chosen++;
    }
    enum list_kind list = spellings[chosen].list;
    if (kinds == KIND(LIST) && items.items[0].list != LIST_TENSORS) {
        list = items.items[0].list == LIST_INTS ? LIST_INT_LISTS : LIST_FLOAT_LISTS;
    }
    return (struct argument){
        .kind = ARGUMENT_LIST, .list = list, .count = items.count, .items = items.items};
}

static struct argument read_items(struct text *text, const char *closing) {
    argument_list items = {0};
    while (text_more(text, items.count, closing)) {
        struct argument item = text_argument(text);
        VECTOR_PUSH(text->context, &items, item);
        if (*closing == '}') {
            text_expect(text, ":");
            item = text_argument(text);
            VECTOR_PUSH(text->context, &items, item);
        }
    }
    return text_list(items);
}

static struct argument read_number(struct text *text) {
    if (text_accept(text, "-inf")) {
        return argument_float(-INFINITY);
    }
    struct json json =
        json_start(text->context, (struct span){text->at, (size_t)(text->end - text->at)});
    struct span number = json_number(&json);
    for (size_t i = 0; i < number.size; i++) {
        if (strchr(".eE", number.data[i])) {
            text->at = json.at;
            return argument_float(real_parse(text->context, number));
        }
    }
    return argument_int(text_integer(text));
}

static struct argument closed(struct text *text, struct argument argument) {
    text_expect(text, ")");
    return argument;
}

static struct argument read_constant(struct text *text) {
    for (enum argument_kind kind = ARGUMENT_DTYPE; kind <= ARGUMENT_LAYOUT; kind++) {
        int64_t number;
        if (text_enumerator(text, kind, &number)) {
            return argument_number(kind, number);
        }
    }
    bool truth = text_accept(text, "True");
    if (truth || text_accept(text, "False")) {
        return argument_number(ARGUMENT_BOOL, truth);
    }
    bool infinite = text_accept(text, "inf");
    if (infinite || text_accept(text, "nan")) {
        return argument_float(infinite ? INFINITY : NAN);
    }
    if (text_accept(text, "complex(")) {
        struct argument parts = read_items(text, ")");
        if (parts.list != LIST_FLOATS || parts.count != 2) {
            text_fail(text, "two floats before");
        }
        parts.kind = ARGUMENT_COMPLEX;
        return parts;
    }
    if (text_accept(text, "operator(")) {
        return closed(text, with_text(ARGUMENT_OPERATOR, text_target(text)));
    }
    if (text_accept(text, "unknown(")) {
        return closed(text, with_text(ARGUMENT_UNKNOWN, text_string(text)));
    }
    if (text_accept(text, "int(")) {
        struct argument tensor = text_argument(text);
        tensor.kind = tensor.kind == ARGUMENT_TENSOR ? ARGUMENT_SYM_INT : tensor.kind;
        return closed(text, tensor);
    }
    if (!text_accept(text, "None")) {
        text_fail(text, "a constant or a defined value");
    }
    return argument_none();
}

struct argument text_argument(struct text *text) {
    if (text_at_number(text)) {
        return read_number(text);
    }
    if (text_peek(text) == '"') {
        return with_text(ARGUMENT_STRING, text_string(text));
    }
    if (text_accept(text, "[")) {
        return read_items(text, "]");
    }
    if (text_accept(text, "{")) {
        struct argument dictionary = read_items(text, "}");
        dictionary.list = LIST_DICTIONARY;
        return dictionary;
    }
    if (text_accept(text, "@")) {
        return argument_device(text_device(text));
    }
    if (text_accept(text, "&")) {
        struct graph *graph = NEW(text->context, struct graph);
        graph->name = text_name(text);
        return (struct argument){.kind = ARGUMENT_GRAPH, .graph = graph};
    }
    struct text ahead = *text;
    value_id value = text_find(text, text_name(&ahead));
    if (!value || text_peek(&ahead) == '(') {
        return read_constant(text);
    }
    *text = ahead;
    return argument_value(text->program, value);
}
