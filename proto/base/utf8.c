#include "proto/base/utf8.h"

static const uint32_t least_of_length[] = {0, 0, 0x80, 0x800, 0x10000};

size_t utf8_length(const char *at, const char *end) {
    unsigned lead = (unsigned char)*at;
    if (lead < 0x80) {
        return 1;
    }
    size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
    if (lead < 0xC0 || lead >= 0xF8 || length > (size_t)(end - at)) {
        return 0;
    }
    uint32_t code_point = lead & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80) {
            return 0;
        }
        code_point = code_point << 6 | (at[i] & 0x3F);
    }
    bool surrogate = code_point >= 0xD800 && code_point <= 0xDFFF;
    return code_point < least_of_length[length] || surrogate || code_point > 0x10FFFF ? 0 : length;
}

size_t utf8_encode(uint32_t code_point, char *out) {
    static const unsigned lead_of_length[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t length = 4;
    while (code_point < least_of_length[length]) {
        length--;
    }
    for (size_t i = length - 1; i > 0; i--) {
        out[i] = (char)(0x80 | (code_point & 0x3F));
        code_point >>= 6;
    }
    out[0] = (char)(lead_of_length[length] | code_point);
    return length;
}

void utf8_copy(char *out, size_t room, struct span text) {
    size_t size = text.size < room ? text.size : room - 1;
    if (size) {
        memmove(out, text.data, size);
    }
    for (size_t i = 0; i < size; i++) {
        if ((signed char)out[i] <= 0) {
            size_t length = out[i] ? utf8_length(out + i, out + size) : 0;
            if (length) {
                i += length - 1;
            } else {
                out[i] = '?';
            }
        }
    }
    out[size] = '\0';
}
