#include "passes/verify/equivalence/origin.h"

#include "passes/verify/equivalence/check.h"

/* A cast from bool to an 8-bit integer keeps the byte, so its name alone must tell that the cast
 * back is exact. The two lowest bits do. */
enum {
    MARK_BITS = 3,
    MARK_TRUTH = 1,
    MARK_NEGATED = 2,
};

const struct source source_of_zeros = {.first = 0x2545F4914F6CDD1CU};
const struct source source_of_undefined = {.first = 0x9FB21C651E98DF24U, .is_undefined = true};

static byte_name marked(uint64_t hash, enum dtype dtype) {
    return (hash & ~(uint64_t)MARK_BITS) | (dtype == DTYPE_BOOL ? MARK_TRUTH : 0);
}

struct source source_create(uint64_t identity, enum dtype dtype, const struct node *node) {
    return (struct source){marked(hash_pair(identity, 0), dtype), 0xD1342543DE82EF94U,
                           .node = node};
}

/* ---- Casts between real dtypes ---- */

/* The bits of precision and of exponent. A float of 8 bits is described by the most that any has,
 * since none of them holds every value of another dtype. */
static const struct range {
    uint8_t digits;
    uint8_t exponent;
    bool is_signed;
} ranges[DTYPE_COUNT] = {
    [DTYPE_BOOL] = {1, 0, false},           [DTYPE_UINT8] = {8, 0, false},
    [DTYPE_UINT16] = {16, 0, false},        [DTYPE_UINT32] = {32, 0, false},
    [DTYPE_UINT64] = {64, 0, false},        [DTYPE_INT8] = {7, 0, true},
    [DTYPE_INT16] = {15, 0, true},          [DTYPE_INT32] = {31, 0, true},
    [DTYPE_INT64] = {63, 0, true},          [DTYPE_FLOAT16] = {11, 5, true},
    [DTYPE_BFLOAT16] = {8, 8, true},        [DTYPE_FLOAT32] = {24, 8, true},
    [DTYPE_FLOAT64] = {53, 11, true},       [DTYPE_FLOAT8_E4M3FN] = {4, 5, true},
    [DTYPE_FLOAT8_E5M2] = {4, 5, true},     [DTYPE_FLOAT8_E4M3FNUZ] = {4, 5, true},
    [DTYPE_FLOAT8_E5M2FNUZ] = {4, 5, true}, [DTYPE_FLOAT8_E8M0FNU] = {4, 8, true},
};

static bool widens_exactly(enum dtype from, enum dtype to) {
    struct range narrow = ranges[from];
    struct range wide = ranges[to];
    return dtype_width(from) < dtype_width(to) && narrow.digits <= wide.digits &&
           narrow.exponent <= wide.exponent && narrow.is_signed <= wide.is_signed;
}

/* A widened number keeps its names, and those of the added bytes spell the dtype that it had. */
static byte_name padding(const byte_name *bytes, enum dtype to, int64_t position) {
    return marked(hash_pair(bytes[0], to + position * DTYPE_COUNT), to);
}

static void widen(byte_name *bytes, enum dtype from, enum dtype to) {
    for (int64_t i = dtype_width(from); i < dtype_width(to); i++) {
        bytes[i] = padding(bytes, to, i) + ((uint64_t)from << 2);
    }
}

/* The dtype from which these bytes were widened, or else their own. */
static enum dtype narrowest_dtype(const byte_name *bytes, enum dtype dtype) {
    int64_t width = dtype_width(dtype);
    if (width == 1) {
        bool is_truth = (bytes[0] & MARK_BITS) == MARK_TRUTH;
        return is_truth && dtype_category(dtype) == CATEGORY_INTEGER ? DTYPE_BOOL : dtype;
    }
    uint64_t tag = bytes[width - 1] - padding(bytes, dtype, width - 1);
    if (tag >= DTYPE_COUNT << 2 || !widens_exactly(tag >> 2, dtype) || !dtype_width(tag >> 2)) {
        return dtype;
    }
    for (int64_t i = dtype_width(tag >> 2); i < width; i++) {
        if (bytes[i] != padding(bytes, dtype, i) + tag) {
            return dtype;
        }
    }
    return tag >> 2;
}

static bool all_named(const byte_name *bytes, int64_t width, byte_name name) {
    for (int64_t i = 0; i < width; i++) {
        if (bytes[i] != name) {
            return false;
        }
    }
    return true;
}

static void name_all(byte_name *bytes, int64_t width, const struct source *source) {
    for (int64_t i = 0; i < width; i++) {
        bytes[i] = source_byte(source, i);
    }
}

static void name_anew(byte_name *bytes, enum dtype from, enum dtype to) {
    uint64_t hash = hash_pair(origin_hash(bytes, dtype_width(from)), from * DTYPE_COUNT + to);
    struct source cast = source_create(hash, to, NULL);
    name_all(bytes, dtype_width(to), &cast);
}

static void cast_real(byte_name *bytes, enum dtype from, enum dtype to) {
    if (from == to) {
        return;
    }
    if (all_named(bytes, dtype_width(from), source_of_zeros.first)) {
        name_all(bytes, dtype_width(to), &source_of_zeros);
        return;
    }
    from = narrowest_dtype(bytes, from);
    if (widens_exactly(from, to)) {
        widen(bytes, from, to);
    } else if (from != to && !(from == DTYPE_BOOL && dtype_category(to) == CATEGORY_INTEGER)) {
        name_anew(bytes, from, to);
    }
}

/* ---- Complex numbers, which are two real ones ---- */

static void cast(byte_name *bytes, enum dtype from, enum dtype to) {
    enum dtype from_part = dtype_to_real(from);
    enum dtype to_part = dtype_to_real(to);
    if (from != from_part && to == DTYPE_BOOL) {
        name_anew(bytes, from, to);
        return;
    }
    byte_name imaginary[MAX_ELEMENT_WIDTH];
    name_all(imaginary, MAX_ELEMENT_WIDTH, &source_of_zeros);
    if (from != from_part) {
        memcpy(imaginary, bytes + dtype_width(from_part), dtype_width(from_part) * sizeof *bytes);
    }
    cast_real(bytes, from_part, to_part);
    if (to != to_part) {
        cast_real(imaginary, from_part, to_part);
        memcpy(bytes + dtype_width(to_part), imaginary, dtype_width(to_part) * sizeof *bytes);
    }
}

/* Turns stored bytes into the number that they stand for, and back. */
static void flip_signs(byte_name *bytes, struct coding coding) {
    if (!coding.conjugated && !coding.negated) {
        return;
    }
    enum dtype part = dtype_to_real(coding.dtype);
    int64_t part_width = dtype_width(part);
    for (int64_t i = 0; i < dtype_width(coding.dtype); i++) {
        if (coding.negated != (coding.conjugated && i >= part_width)) {
            bytes[i] ^= marked(hash_pair(part, i % part_width), DTYPE_UNKNOWN) | MARK_NEGATED;
        }
    }
}

void origin_recode(byte_name *bytes, struct coding from, struct coding to) {
    flip_signs(bytes, from);
    if (from.dtype != to.dtype) {
        cast(bytes, from.dtype, to.dtype);
    }
    flip_signs(bytes, to);
}
