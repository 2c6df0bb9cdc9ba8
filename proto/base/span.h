/* A run of bytes that someone else owns: the input, the arena or a string literal. */
#ifndef DEALIAS_PROTO_BASE_SPAN_H
#define DEALIAS_PROTO_BASE_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* For what shrinks to a few instructions once the compiler sees a literal. */
#define ALWAYS_INLINE __attribute__((always_inline)) static inline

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

/* These two take the NULL of an empty span, which memcmp and memcpy do not. */
ALWAYS_INLINE bool bytes_equal(const char *a, const char *b, size_t size) {
    return size == 0 || memcmp(a, b, size) == 0;
}

ALWAYS_INLINE void bytes_copy(char *to, const char *from, size_t size) {
    if (size) {
        memcpy(to, from, size);
    }
}

static inline bool span_equal(struct span a, struct span b) {
    return a.size == b.size && bytes_equal(a.data, b.data, a.size);
}

static inline bool span_starts_with(struct span text, struct span prefix) {
    return text.size >= prefix.size && span_equal((struct span){text.data, prefix.size}, prefix);
}

/* For sorting spans by their bytes. */
static inline int span_compare(const void *left, const void *right) {
    const struct span *a = left;
    const struct span *b = right;
    int order = memcmp(a->data, b->data, a->size < b->size ? a->size : b->size);
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

/* Takes `prefix` off the front of `text`, if it is there. */
static inline bool span_take_prefix(struct span *text, struct span prefix) {
    bool found = span_starts_with(*text, prefix);
    if (found) {
        *text = (struct span){text->data + prefix.size, text->size - prefix.size};
    }
    return found;
}

/* Takes all up to the first `separator` off the front of `text`, and drops that separator. */
static inline struct span span_take_until(struct span *text, char separator) {
    if (!text->size) {
        return *text;
    }
    const char *end = memchr(text->data, separator, text->size);
    struct span taken = {text->data, end ? (size_t)(end - text->data) : text->size};
    size_t skipped = taken.size + (end != NULL);
    *text = (struct span){text->data + skipped, text->size - skipped};
    return taken;
}

/* What follows the last `separator`, or all of `text` if it has none. */
static inline struct span span_after_last(struct span text, char separator) {
    size_t start = text.size;
    while (start > 0 && text.data[start - 1] != separator) {
        start--;
    }
    return (struct span){text.data + start, text.size - start};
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

static inline uint32_t load_half_word(const char *at) {
    uint32_t half;
    memcpy(&half, at, sizeof half);
    return half;
}

/* Both halves of the full product, where the machine has that. */
static inline uint64_t hash_fold(uint64_t a, uint64_t b) {
#ifdef __SIZEOF_INT128__
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
#else
    return hash_mix(hash_mix(0, a), b);
#endif
}

/* Two words to a multiplication. No UTF-8 holds the constants, so no text cancels them. */
static inline uint64_t span_hash(struct span text) {
    const uint64_t first = 0xFF51D7ED558CCD93U;
    const uint64_t second = 0xC4FE1A85B9EC53FFU;
    const size_t word = sizeof(uint64_t);
    const char *at = text.data;
    size_t left = text.size;
    uint64_t hash = second;
    for (; left > 2 * word; at += 2 * word, left -= 2 * word) {
        hash = hash_fold(load_word(at) ^ first, load_word(at + word) ^ hash);
    }
    uint64_t head = 0;
    uint64_t tail = 0;
    if (text.size >= word) {
        head = left >= word ? load_word(at) : 0;
        tail = load_word(text.data + text.size - word);
    } else if (left >= word / 2) {
        head = load_half_word(at);
        tail = load_half_word(at + left - word / 2);
    } else if (left) {
        head = (uint64_t)(unsigned char)at[0] << 8 | (unsigned char)at[left / 2];
        tail = (unsigned char)at[left - 1];
    }
    return hash_fold(hash_fold(head ^ first, tail ^ hash), second + text.size);
}

#endif
