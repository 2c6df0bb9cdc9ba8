#include <ctype.h>

#include "proto/base/json.h"
#include "proto/ir/listing.h"
#include "tests/support/text_internal.h"

void text_fail(const struct text *text, const char *wanted) {
    const char *newline = memchr(text->at, '\n', (size_t)(text->end - text->at));
    struct span rest = {text->at, (size_t)((newline ? newline : text->end) - text->at)};
    context_fail(text->context, ERROR_INVALID_PROGRAM, "Line %u: expected %s at `%.*s`.",
                 text->line, wanted, SPAN_ARGS(rest));
}

char text_peek(struct text *text) {
    bool in_comment = false;
    for (; text->at < text->end && *text->at != '\n'; text->at++) {
        in_comment |= *text->at == '#';
        if (!in_comment && *text->at != ' ') {
            return *text->at;
        }
    }
    return '\n';
}

void text_skip_lines(struct text *text) {
    while (text_peek(text) == '\n' && text->at < text->end) {
        text->at++;
        text->line++;
    }
}

static bool is_word_byte(const struct text *text, const char *at) {
    return at < text->end && (isalnum((unsigned char)*at) || *at == '_');
}

bool text_accept(struct text *text, const char *token) {
    text_peek(text);
    size_t size = strlen(token);
    if ((size_t)(text->end - text->at) < size || memcmp(text->at, token, size) != 0 ||
        (is_word_byte(text, text->at + size - 1) && is_word_byte(text, text->at + size))) {
        return false;
    }
    text->at += size;
    return true;
}

void text_expect(struct text *text, const char *token) {
    if (!text_accept(text, token)) {
        text_fail(text, context_format(text->context, "`%s`", token).data);
    }
}

bool text_more(struct text *text, uint32_t count, const char *closing) {
    text_skip_lines(text);
    if (text_accept(text, closing)) {
        return false;
    }
    if (count) {
        text_expect(text, ",");
        text_skip_lines(text);
    }
    return true;
}

bool text_at_name(struct text *text) {
    char first = text_peek(text);
    return isalpha((unsigned char)first) || first == '_' || first == '%';
}

bool text_at_number(struct text *text) {
    char first = text_peek(text);
    return isdigit((unsigned char)first) || first == '-';
}

struct span text_string(struct text *text) {
    if (text_peek(text) != '"') {
        text_fail(text, "a string");
    }
    struct json json =
        json_start(text->context, (struct span){text->at, (size_t)(text->end - text->at)});
    struct span string = json_string(&json);
    text->at = json.at;
    return string;
}

static struct span read_word(struct text *text, bool dotted) {
    if (!text_at_name(text)) {
        text_fail(text, "a name");
    }
    const char *start = text->at;
    while (is_word_byte(text, text->at) || (dotted && text->at < text->end && *text->at == '.')) {
        text->at++;
    }
    return (struct span){start, (size_t)(text->at - start)};
}

struct span text_name(struct text *text) {
    return text_accept(text, "%") ? text_string(text) : read_word(text, false);
}

/* Not `json_integer`, which would stumble over the dots of `2..64`. */
int64_t text_integer(struct text *text) {
    int sign = text_accept(text, "-") ? -1 : 1;
    if (!isdigit((unsigned char)text_peek(text))) {
        text_fail(text, "an integer");
    }
    int64_t number = 0;
    for (; text->at < text->end && isdigit((unsigned char)*text->at); text->at++) {
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, sign * (*text->at - '0'), &number)) {
            text_fail(text, "an integer of 64 bits");
        }
    }
    return number;
}

struct span text_target(struct text *text) {
    if (text_peek(text) == '"') {
        return text_string(text);
    }
    struct span library = SPAN("aten");
    struct span name = read_word(text, true);
    if (text_accept(text, "::")) {
        library = name;
        name = read_word(text, true);
    } else if (listing_is_function(name)) {
        return name;
    }
    bool whole = memchr(name.data, '.', name.size) || span_equal(library, SPAN("higher_order"));
    return context_format(text->context, "torch.ops.%.*s.%.*s%s", SPAN_ARGS(library),
                          SPAN_ARGS(name), whole ? "" : ".default");
}
