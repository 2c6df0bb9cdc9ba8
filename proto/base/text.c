#include "proto/base/text.h"

#include <iconv.h>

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

/* The bytes of the control character at `at`, which is valid UTF-8; 0 for any other. */
static size_t control_length(const unsigned char *at) {
    if (at[0] == 0xC2) {
        return at[1] < 0xA0 ? 2 : 0; /* U+0080 to U+009F */
    }
    if (at[0] == 0xE2) {
        bool separates_or_embeds = at[1] == 0x80 && at[2] >= 0xA8 && at[2] <= 0xAE; /* U+2028 on */
        bool isolates = at[1] == 0x81 && at[2] >= 0xA6 && at[2] <= 0xA9;            /* U+2066 on */
        return separates_or_embeds || isolates ? 3 : 0;
    }
    return at[0] < ' ' || at[0] == 0x7F;
}

void text_make_printable(char *text) {
    struct span whole = span_of(text);
    utf8_copy(text, whole.size + 1, whole);
    for (; *text; text++) {
        memset(text, is_space(*text) ? ' ' : '?', control_length((unsigned char *)text));
    }
}
