/* A run of bytes that someone else owns: the request, the arena or a string literal. */
#ifndef DEALIAS_PROTO_SPAN_H
#define DEALIAS_PROTO_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *data;
    size_t size;
};

#define SPAN(literal) ((struct span){"" literal, sizeof(literal) - 1})

/* The same in a static table. */
#define SPAN_INITIALIZER(literal)                                                                  \
    { "" literal, sizeof(literal) - 1 }

/* The two arguments that "%.*s" takes. */
#define SPAN_ARGS(span) (int)(span).size, ((span).data ? (span).data : "")

static inline struct span span_of(const char *string) {
    return (struct span){string, strlen(string)};
}

/* Compares the first and the last `width` of `size` bytes. */
static inline bool ends_equal(const char *a, const char *b, size_t size, size_t width) {
    return memcmp(a, b, width) == 0 && memcmp(a + size - width, b + size - width, width) == 0;
}

/* Most names and keys are so short that calling memcmp would cost more than comparing them. */
static inline bool bytes_equal(const char *a, const char *b, size_t size) {
    if (size >= 4 && size <= 16) {
        return size >= 8 ? ends_equal(a, b, size, 8) : ends_equal(a, b, size, 4);
    }
    return size == 0 || memcmp(a, b, size) == 0;
}

static inline bool span_equal(struct span a, struct span b) {
    return a.size == b.size && bytes_equal(a.data, b.data, a.size);
}

static inline bool span_starts_with(struct span text, struct span prefix) {
    return text.size >= prefix.size && span_equal((struct span){text.data, prefix.size}, prefix);
}

static inline uint64_t hash_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ (hash >> 29);
}

static inline uint64_t load_word(const char *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* Two words at a time, so that one multiplication need not wait for the other. */
static inline uint64_t span_hash(struct span text) {
    const size_t word = sizeof(uint64_t);
    uint64_t even = text.size;
    uint64_t odd = 0;
    if (text.size < word) {
        for (size_t i = 0; i < text.size; i++) {
            odd = odd << 8 | (unsigned char)text.data[i];
        }
        return hash_mix(hash_mix(even, odd), 0);
    }
    const char *at = text.data;
    const char *last = text.data + text.size - word;
    for (; last - at > (ptrdiff_t)word; at += 2 * word) {
        even = hash_mix(even, load_word(at));
        odd = hash_mix(odd, load_word(at + word));
    }
    even = hash_mix(even, load_word(at < last ? at : last));
    return hash_mix(hash_mix(even, 0), hash_mix(odd, load_word(last)));
}

#endif
