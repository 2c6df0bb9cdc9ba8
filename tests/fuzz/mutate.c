/* Nearly every change of bytes makes JSON malformed, and so gets no further than the scanner. Half
 * of the mutations of a JSON input therefore put one of its values in the place of another. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
// NOLINTEND(readability-identifier-naming)

enum {
    /* How much of what precedes two values must agree for them to be of one sort. */
    LIKENESS = 6
};

/* The start of the first value after `from` that follows a colon or a bracket, or `size`. */
static size_t value_start(const uint8_t *data, size_t size, size_t from) {
    while (from < size && data[from] != '[' && data[from] != ':') {
        from++;
    }
    return from < size ? from + 1 : size;
}

static size_t value_size(const uint8_t *data, size_t size, size_t start) {
    size_t at = start;
    for (int depth = 0, quoted = 0; at < size; at++) {
        if (quoted || data[at] == '"') {
            quoted ^= data[at] == '"';
            at += data[at] == '\\' && at + 1 < size;
        } else if (data[at] == '{' || data[at] == '[') {
            depth++;
        } else if (data[at] == '}' || data[at] == ']' ? depth-- == 0 : data[at] == ',' && !depth) {
            break;
        }
    }
    return at - start;
}

// NOLINTNEXTLINE(readability-identifier-naming)
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    if (size == 0 || data[0] != '{' || rand_r(&seed) % 2) {
        return LLVMFuzzerMutate(data, size, room);
    }
    size_t to = value_start(data, size, (size_t)rand_r(&seed) % size);
    size_t from = value_start(data, size, (size_t)rand_r(&seed) % size);
    const uint8_t *alike = to >= LIKENESS && rand_r(&seed) % 4
                               ? memmem(data + from, size - from, data + to - LIKENESS, LIKENESS)
                               : NULL;
    from = alike ? (size_t)(alike - data) + LIKENESS : from;
    size_t old = value_size(data, size, to);
    size_t new = value_size(data, size, from);
    uint8_t *value = size - old + new <= room ? malloc(new + 1) : NULL;
    if (!value) {
        return LLVMFuzzerMutate(data, size, room);
    }
    memcpy(value, data + from, new);
    memmove(data + to + new, data + to + old, size - to - old);
    memcpy(data + to, value, new);
    free(value);
    return size - old + new;
}
