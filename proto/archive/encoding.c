#include "proto/archive/encoding.h"

#include <ctype.h>

#include "proto/base/utf8.h"

void encoding_make_printable(char *text) {
    struct span whole = span_of(text);
    utf8_copy(text, whole.size + 1, whole);
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xC2 && at[1] < 0xA0) { /* U+0080 to U+009F */
            at[0] = at[1] = '?';
        } else if ((*at < ' ' && *at != '\n' && *at != '\t') || *at == 0x7F) {
            *at = '?';
        }
    }
}

/* UTF-16 or UTF-32. */
struct wide_form {
    size_t width;
    bool big_endian;
};

static uint32_t read_unit(struct wide_form form, const char *bytes) {
    uint32_t unit = 0;
    for (size_t i = 0; i < form.width; i++) {
        unit = unit << 8 | (unsigned char)bytes[form.big_endian ? i : form.width - 1 - i];
    }
    return unit;
}

/* JSON starts with a byte-order mark or an ASCII character, and only one form reads it as such. */
static bool starts_in_form(struct span bytes, struct wide_form form) {
    uint32_t first = bytes.size >= form.width ? read_unit(form, bytes.data) : 0;
    return first == 0xFEFF || first == '{' || first == '[' || first == ' ' || first == '\t' ||
           first == '\r' || first == '\n';
}

/* Reads the character at `*offset` and moves past it. */
static uint32_t read_wide(struct context *context, struct span bytes, struct wide_form form,
                          size_t *offset) {
    size_t start = *offset;
    size_t units = (bytes.size - start) / form.width;
    uint32_t point = units > 0 ? read_unit(form, bytes.data + start) : UINT32_MAX;
    *offset += form.width;
    if (form.width == 2 && point >> 10 == 0xD800 >> 10 && units > 1) {
        uint32_t low = read_unit(form, bytes.data + *offset);
        if (low >> 10 == 0xDC00 >> 10) {
            point = 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF));
            *offset += form.width;
        }
    }
    if (point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF)) {
        context_fail(context, ERROR_INVALID_ENCODING,
                     "The text starts as UTF-%zu, but has a broken character at byte %zu. Save it "
                     "as UTF-8.",
                     form.width * 8, start);
    }
    return point;
}

static struct span narrow(struct context *context, struct span bytes, struct wide_form form) {
    /* Two bytes become at most three, and four at most four. */
    char *text = context_alloc_raw(context, bytes.size / 2 + 1, 3);
    size_t size = 0;
    for (size_t offset = 0; offset < bytes.size;) {
        context_poll(context);
        size += utf8_encode(read_wide(context, bytes, form, &offset), text + size);
    }
    return (struct span){text, size};
}

struct span encoding_to_utf8(struct context *context, struct span bytes) {
    static const struct wide_form forms[] = {{4, false}, {4, true}, {2, false}, {2, true}};
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        if (starts_in_form(bytes, forms[i])) {
            bytes = narrow(context, bytes, forms[i]);
            break;
        }
    }
    const struct span mark = SPAN("\xEF\xBB\xBF");
    while (span_starts_with(bytes, mark)) {
        bytes = (struct span){bytes.data + mark.size, bytes.size - mark.size};
    }
    return bytes;
}

struct span encoding_trim(struct span text) {
    while (text.size && isspace((unsigned char)text.data[text.size - 1])) {
        text.size--;
    }
    while (text.size && isspace((unsigned char)text.data[0])) {
        text = (struct span){text.data + 1, text.size - 1};
    }
    return text;
}

#define EXPORT_IT "Export the model with torch.export.export and torch.export.save."
#define PICKLE "a pickle, as torch.save writes, and dealias never unpickles. " EXPORT_IT
#define UNPACK_IT ". Unpack it, or compress it with gzip."

void encoding_reject_foreign(struct context *context, struct span bytes) {
    static const struct {
        const char *start;
        const char *what;
    } formats[] = {
        {"\x80\x02", PICKLE},
        {"\x80\x03", PICKLE},
        {"\x80\x04", PICKLE},
        {"\x80\x05", PICKLE},
        {"\x28\xB5\x2F\xFD", "compressed with Zstandard" UNPACK_IT},
        {"\xFD\x37zXZ", "compressed with xz" UNPACK_IT},
        {"BZh", "compressed with bzip2" UNPACK_IT},
        {"\x1F\x8B", "compressed twice. Compress it once."},
        {"GGUF", "a GGUF file, which holds no graph. " EXPORT_IT},
        {"version https://git-lfs", "a Git LFS pointer. Fetch the file with `git lfs pull`."},
        {"--", "a form upload. Send the file itself, as `curl --data-binary @FILE` does."},
    };
    if (bytes.size == 0) {
        context_fail(context, ERROR_INVALID_JSON,
                     "The input is empty. Send a .pt2 archive or its models/model.json.");
    }
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        if (span_starts_with(bytes, span_of(formats[i].start))) {
            context_fail(context, ERROR_UNSUPPORTED_FORMAT, "The input is %s", formats[i].what);
        }
    }
}
