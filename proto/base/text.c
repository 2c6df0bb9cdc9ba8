#include "proto/base/text.h"

#include <iconv.h>
#include <stdio.h>

#include "proto/base/utf8.h"

struct wide_form {
    const char *name;
    size_t width;
    bool big_endian;
};

/* JSON starts with a byte-order mark or an ASCII character, and only one form reads it as such. */
static bool starts_in_form(struct span bytes, struct wide_form form) {
    uint32_t first = 0;
    for (size_t i = 0; i < form.width && form.width <= bytes.size; i++) {
        first = first << 8 | (unsigned char)bytes.data[form.big_endian ? i : form.width - 1 - i];
    }
    return first == 0xFEFF || (first && first < 0x80 && strchr("{[ \t\r\n", (int)first));
}

static struct span convert(struct context *context, struct span bytes, const char *form) {
    /* Two bytes become at most three, and four at most four. */
    size_t room = bytes.size / 2 * 3;
    char *text = context_alloc_raw(context, room, 1);
    iconv_t converter = iconv_open("UTF-8", form);
    if ((intptr_t)converter == -1) {
        context_fail(context, ERROR_INVALID_ENCODING,
                     "This system's iconv cannot read %s. Save the text as UTF-8.", form);
    }
    char *from = (char *)bytes.data;
    char *to = text;
    size_t left = bytes.size;
    (void)iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    if (left) {
        context_fail(context, ERROR_INVALID_ENCODING,
                     "The text starts as %s, but has a broken character at byte %zu. Save it as "
                     "UTF-8.",
                     form, bytes.size - left);
    }
    return (struct span){text, (size_t)(to - text)};
}

struct span text_to_utf8(struct context *context, struct span bytes) {
    static const struct wide_form forms[] = {
        {"UTF-32LE", 4, false},
        {"UTF-32BE", 4, true},
        {"UTF-16LE", 2, false},
        {"UTF-16BE", 2, true},
    };
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        if (starts_in_form(bytes, forms[i])) {
            bytes = convert(context, bytes, forms[i].name);
            break;
        }
    }
    const struct span mark = SPAN("\xEF\xBB\xBF");
    while (span_starts_with(bytes, mark)) {
        bytes = (struct span){bytes.data + mark.size, bytes.size - mark.size};
    }
    return bytes;
}

static bool is_space(char byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

struct span text_trim(struct span text) {
    while (text.size && is_space(text.data[text.size - 1])) {
        text.size--;
    }
    while (text.size && is_space(text.data[0])) {
        text = (struct span){text.data + 1, text.size - 1};
    }
    return text;
}

struct span text_take_word(struct span *list) {
    while (span_take_prefix(list, SPAN(",")) || span_take_prefix(list, SPAN(" "))) {
    }
    struct span word = {list->data, 0};
    while (word.size < list->size && word.data[word.size] != ',' && word.data[word.size] != ' ') {
        word.size++;
    }
    *list = word.size ? (struct span){word.data + word.size, list->size - word.size} : *list;
    return word;
}

struct span text_mend(struct context *context, struct span text) {
    char *mended = context_alloc_raw(context, text.size + 1, 1);
    utf8_copy(mended, text.size + 1, text);
    return (struct span){mended, text.size};
}

struct control {
    size_t length; /* 0 if it is any other character */
    unsigned code;
};

/* A control character, a line separator or an override of the direction of writing. */
static struct control control_at(struct span text, size_t index) {
    const unsigned char *at = (const unsigned char *)text.data + index;
    size_t left = text.size - index;
    if (at[0] < ' ' || at[0] == 0x7F) {
        return (struct control){1, at[0]};
    }
    if (at[0] == 0xC2 && left > 1 && at[1] < 0xA0) {
        return (struct control){2, at[1]};
    }
    unsigned code = at[0] == 0xE2 && left > 2 ? 0x2000 | (at[1] & 0x3FU) << 6 | (at[2] & 0x3FU) : 0;
    bool is_control = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    return (struct control){is_control ? 3 : 0, code};
}

bool text_has_controls(struct span text) {
    for (size_t at = 0; at < text.size; at++) {
        if (control_at(text, at).length) {
            return true;
        }
    }
    return false;
}

void text_make_printable(char *text) {
    struct span whole = span_of(text);
    utf8_copy(text, whole.size + 1, whole);
    for (size_t at = 0; at < whole.size; at++) {
        memset(text + at, is_space(text[at]) ? ' ' : '?', control_at(whole, at).length);
    }
}

void text_quote(struct context *context, struct rope *out, struct span text) {
    rope_append(context, out, SPAN("\""));
    size_t copied = 0;
    for (size_t at = 0; at < text.size; at++) {
        struct control control = control_at(text, at);
        if (control.length || text.data[at] == '"' || text.data[at] == '\\') {
            rope_append(context, out, (struct span){text.data + copied, at - copied});
            rope_append(context, out, SPAN("\\"));
            copied = at + control.length;
        }
        if (control.length) {
            char escape[sizeof "u0000"];
            (void)snprintf(escape, sizeof escape, "u%04x", control.code & 0xFFFF);
            rope_append(context, out, control.code == '\n' ? SPAN("n") : span_of(escape));
            at += control.length - 1;
        }
    }
    if (copied < text.size) {
        rope_append(context, out, (struct span){text.data + copied, text.size - copied});
    }
    rope_append(context, out, SPAN("\""));
}
