/* Strings are three quarters of an export, so finding their ends is most of reading one. Doing
 * that a vector at a time saves 8% of a Llama's round trip. */
#include "proto/base/json.h"

#include <stdio.h>

#include "proto/base/utf8.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

static inline bool is_plain(char byte) {
    return (signed char)byte >= ' ' && byte != '"' && byte != '\\';
}

enum {
    WORD = sizeof(uint64_t)
};

/* Among ASCII bytes, a subtraction sets a top bit only if some byte is too small for it. */
static inline bool is_plain_word(uint64_t word) {
    const uint64_t ones = 0x0101010101010101U;
    uint64_t tops =
        word | (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
    return (tops & ones * 0x80) == 0;
}

const char *json_plain_end_portable(const char *at, const char *end) {
    for (; end - at >= WORD && is_plain_word(load_word(at)); at += WORD) {
        if (end - at <= 2 * WORD && is_plain_word(load_word(end - WORD))) {
            return end;
        }
    }
    while (at < end && is_plain(*at)) {
        at++;
    }
    return at;
}

static inline const char *plain_end(const char *at, const char *end) {
#ifdef __SSE2__
    for (; end - at >= (ptrdiff_t)sizeof(__m128i); at += sizeof(__m128i)) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        __m128i marks = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                     _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
        /* The comparison is signed, so it catches what is not ASCII too. */
        int mask =
            _mm_movemask_epi8(_mm_or_si128(marks, _mm_cmplt_epi8(bytes, _mm_set1_epi8(' '))));
        if (mask) {
            return at + __builtin_ctz((unsigned)mask);
        }
    }
#endif
    return json_plain_end_portable(at, end);
}

const char *json_plain_end(const char *at, const char *end) {
    return plain_end(at, end);
}

/* What follows a backslash, and what the pair stands for. */
static const char short_escapes[256] = {
    ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
    ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
};

/* The number in the \uXXXX at `at`, or -1. */
static int32_t read_code_unit(const char *at, const char *end) {
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u') {
        return -1;
    }
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int letter = at[i] | 0x20;
        if (at[i] >= '0' && at[i] <= '9') {
            unit = unit * 16 + (at[i] - '0');
        } else if (letter >= 'a' && letter <= 'f') {
            unit = unit * 16 + (letter - 'a' + 10);
        } else {
            return -1;
        }
    }
    return unit;
}

static const char *read_long_escape(const struct json *json, const char *at, uint32_t *code_point) {
    int32_t unit = read_code_unit(at, json->end);
    if (unit < 0) {
        json_fail(json, at, ERROR_INVALID_JSON, "The string holds a malformed escape.");
    }
    if (unit < 0xD800 || unit > 0xDFFF) {
        *code_point = (uint32_t)unit;
        return at + 6;
    }
    int32_t low = read_code_unit(at + 6, json->end);
    if (unit >= 0xDC00 || low < 0xDC00 || low > 0xDFFF) {
        json_fail(json, at, ERROR_INVALID_JSON, "The string holds half of a surrogate pair.");
    }
    *code_point = (uint32_t)(0x10000 + (unit - 0xD800) * 0x400 + (low - 0xDC00));
    return at + 12;
}

/* Returns the end of the escape at `at`. */
static inline const char *read_escape(const struct json *json, const char *at,
                                      uint32_t *code_point) {
    *code_point = json->end - at > 1 ? (uint32_t)short_escapes[(unsigned char)at[1]] : 0;
    return *code_point ? at + 2 : read_long_escape(json, at, code_point);
}

static const char *skip_character(const struct json *json, const char *at) {
    if ((unsigned char)*at < ' ') {
        json_fail(json, at, ERROR_INVALID_JSON,
                  "The string holds a control character, which must be escaped.");
    }
    size_t length = utf8_length(at, json->end);
    if (length == 0) {
        json_fail(json, at, ERROR_INVALID_JSON, "The string is not valid UTF-8.");
    }
    return at + length;
}

/* Moves past the string that comes next, and returns whether it holds an escape. */
static inline bool scan_string(struct json *json) {
    if (json_peek(json) != '"') {
        json_mismatch(json, "a string");
    }
    bool escaped = false;
    for (const char *at = json->at + 1;;) {
        at = plain_end(at, json->end);
        if (at == json->end) {
            json_fail(json, at, ERROR_INVALID_JSON, "The text is cut short inside a string.");
        }
        if (*at == '"') {
            json->at = at + 1;
            return escaped;
        }
        if (*at == '\\') {
            uint32_t code_point;
            at = read_escape(json, at, &code_point);
            escaped = true;
        } else {
            at = skip_character(json, at);
        }
    }
}

void json_skip_string(struct json *json) {
    scan_string(json);
}

/* No escape is shorter than what it stands for. */
static struct span decode(const struct json *json, struct span text) {
    char *decoded = context_alloc_raw(json->context, text.size, 1);
    size_t size = 0;
    for (const char *at = text.data, *end = at + text.size; at < end;) {
        const char *escape = memchr(at, '\\', (size_t)(end - at));
        size_t plain = (size_t)((escape ? escape : end) - at);
        memcpy(decoded + size, at, plain);
        size += plain;
        at += plain;
        if (escape) {
            uint32_t code_point;
            at = read_escape(json, escape, &code_point);
            size += utf8_encode(code_point, decoded + size);
        }
    }
    return (struct span){decoded, size};
}

struct span json_any_string(struct json *json) {
    const char *quote = json_here(json);
    bool escaped = scan_string(json);
    struct span text = {quote + 1, (size_t)(json->at - quote) - 2};
    return escaped ? decode(json, text) : text;
}

/* Appends the character at `at`, which is not plain, and returns its end. */
static const char *quote_character(struct context *context, struct rope *out, const char *at,
                                   const char *end) {
    size_t length = utf8_length(at, end);
    if (length != 1) {
        rope_append(context, out, length ? (struct span){at, length} : SPAN("\\ufffd"));
        return at + (length ? length : 1);
    }
    char escape[8] = {'\\', *at};
    if (*at == '\n') {
        escape[1] = 'n';
    } else if (*at < ' ') {
        (void)snprintf(escape, sizeof escape, "\\u%04x", (unsigned)(unsigned char)*at);
    }
    rope_append(context, out, span_of(escape));
    return at + 1;
}

/* Most texts are short names, which are looked at in two pieces that overlap. */
static inline bool is_all_plain(struct span text) {
    const char *at = text.data;
    size_t size = text.size;
    if (size >= WORD) {
        return size <= 2 * WORD
                   ? is_plain_word(load_word(at)) && is_plain_word(load_word(at + size - WORD))
                   : plain_end(at, at + size) == at + size;
    }
    if (size >= WORD / 2) {
        return is_plain_word((uint64_t)load_half_word(at) << 32 |
                             load_half_word(at + size - WORD / 2));
    }
    return size && is_plain(at[0]) && is_plain(at[size / 2]) && is_plain(at[size - 1]);
}

__attribute__((noinline)) static void quote_with_escapes(struct context *context, struct rope *out,
                                                         struct span text) {
    rope_append(context, out, SPAN("\""));
    for (size_t done = 0; done < text.size;) {
        const char *at = text.data + done;
        const char *end = text.data + text.size;
        const char *stop = plain_end(at, end);
        rope_append(context, out, (struct span){at, (size_t)(stop - at)});
        done = (size_t)((stop < end ? quote_character(context, out, stop, end) : end) - text.data);
    }
    rope_append(context, out, SPAN("\""));
}

void json_quote(struct context *context, struct rope *out, struct span text) {
    if (!is_all_plain(text)) {
        quote_with_escapes(context, out, text);
        return;
    }
    char *quoted = rope_extend(context, out, text.size + 2);
    quoted[0] = quoted[text.size + 1] = '"';
    bytes_copy(quoted + 1, text.data, text.size);
}
