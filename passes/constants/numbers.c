/* Conversions between the elements of a tensor and the two kinds of number that formulas use. */
#include <math.h>

#include "passes/constants/array.h"

bool dtype_is_evaluated(enum dtype dtype) {
    return (dtype >= DTYPE_UINT8 && dtype <= DTYPE_FLOAT64) || dtype == DTYPE_BOOL ||
           dtype == DTYPE_BFLOAT16;
}

static float float_of_bits(uint32_t bits) {
    float real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

static uint32_t bits_of_float(float real) {
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

/* Moved into a float's fields, a half is 2^112 times too small, whether it is normal or not. */
static float from_half(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t magnitude = (uint32_t)(half & 0x7FFF) << 13;
    bool is_finite = (half & 0x7C00) != 0x7C00;
    return is_finite ? float_of_bits(sign | magnitude) * 0x1p112F
                     : float_of_bits(sign | magnitude | 0x7F800000);
}

static uint32_t round_to_even(uint32_t bits, uint32_t dropped) {
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

static uint16_t to_half(float real) {
    uint32_t sign = bits_of_float(real) >> 16 & 0x8000;
    float magnitude = fabsf(real);
    uint32_t rest = isnan(real)             ? 0x7E00
                    : magnitude >= 65520.0F ? 0x7C00
                    : magnitude < 0x1p-14F
                        ? (uint32_t)nearbyintf(magnitude * 0x1p24F)
                        : round_to_even(bits_of_float(magnitude) - (112U << 23), 13);
    return (uint16_t)(sign | rest);
}

static uint16_t to_bfloat(float real) {
    return (uint16_t)(isnan(real) ? 0x7FC0 : round_to_even(bits_of_float(real), 16));
}

/* The NaN that an operation makes is negative on x86 and positive on arm64. */
static double with_one_nan(double real) {
    return isnan(real) ? NAN : real;
}

/* Out of range, PyTorch gives whatever the processor does. */
static int64_t to_integer(double real) {
    return fabs(real) < 0x1p63 ? (int64_t)real : INT64_MIN;
}

/* `x` is each element in turn. */
#define LOAD(type, expression)                                                                     \
    for (uint32_t i = 0; i < count; i++) {                                                         \
        type x;                                                                                    \
        memcpy(&x, from + i * step, sizeof x);                                                     \
        to[i] = (expression);                                                                      \
    }                                                                                              \
    return

#define STORE(type, expression)                                                                    \
    for (uint32_t i = 0; i < count; i++) {                                                         \
        type element = (type)(expression);                                                         \
        memcpy(to + i * step, &element, sizeof element);                                           \
    }                                                                                              \
    return

void load_reals(double *to, enum dtype dtype, const char *from, int64_t step, uint32_t count) {
    switch (dtype) {
    case DTYPE_FLOAT16:
        LOAD(uint16_t, from_half(x));
    case DTYPE_BFLOAT16:
        LOAD(uint16_t, float_of_bits((uint32_t)x << 16));
    case DTYPE_FLOAT32:
        LOAD(float, x);
    case DTYPE_FLOAT64:
        LOAD(double, x);
    default:
        for (uint32_t i = 0; i < count; i++) {
            int64_t integer;
            load_integers(&integer, dtype, from + i * step, 0, 1);
            to[i] = (double)integer;
        }
    }
}

void load_integers(int64_t *to, enum dtype dtype, const char *from, int64_t step, uint32_t count) {
    switch (dtype) {
    case DTYPE_BOOL:
        LOAD(uint8_t, x != 0);
    case DTYPE_UINT8:
        LOAD(uint8_t, x);
    case DTYPE_INT8:
        LOAD(int8_t, (int64_t)x);
    case DTYPE_INT16:
        LOAD(int16_t, x);
    case DTYPE_INT32:
        LOAD(int32_t, x);
    case DTYPE_INT64:
        LOAD(int64_t, x);
    default:
        for (uint32_t i = 0; i < count; i++) {
            double real;
            load_reals(&real, dtype, from + i * step, 0, 1);
            to[i] = to_integer(real);
        }
    }
}

void store_reals(char *to, int64_t step, enum dtype dtype, const double *from, uint32_t count) {
    switch (dtype) {
    case DTYPE_BOOL:
        STORE(uint8_t, from[i] != 0);
    case DTYPE_FLOAT16:
        STORE(uint16_t, to_half((float)with_one_nan(from[i])));
    case DTYPE_BFLOAT16:
        STORE(uint16_t, to_bfloat((float)from[i]));
    case DTYPE_FLOAT32:
        STORE(float, with_one_nan(from[i]));
    case DTYPE_FLOAT64:
        STORE(double, with_one_nan(from[i]));
    default:
        for (uint32_t i = 0; i < count; i++) {
            store_integers(to + i * step, 0, dtype, &(int64_t){to_integer(from[i])}, 1);
        }
    }
}

void store_integers(char *to, int64_t step, enum dtype dtype, const int64_t *from, uint32_t count) {
    switch (dtype) {
    case DTYPE_BOOL:
        STORE(uint8_t, from[i] != 0);
    case DTYPE_UINT8:
    case DTYPE_INT8:
        STORE(uint8_t, from[i]);
    case DTYPE_INT16:
        STORE(uint16_t, from[i]);
    case DTYPE_INT32:
        STORE(uint32_t, from[i]);
    case DTYPE_INT64:
        STORE(int64_t, from[i]);
    case DTYPE_FLOAT32:
        STORE(float, from[i]);
    default:
        for (uint32_t i = 0; i < count; i++) {
            store_reals(to + i * step, 0, dtype, &(double){(double)from[i]}, 1);
        }
    }
}

/* Whole models are stored in 16 bits, so this has loops that the compiler can vectorize. */
static void widen_halves(float *restrict to, enum dtype dtype, const char *from, uint32_t count) {
    const int64_t step = sizeof(uint16_t);
    if (dtype == DTYPE_FLOAT16) {
        LOAD(uint16_t, from_half(x));
    }
    LOAD(uint16_t, float_of_bits((uint32_t)x << 16));
}

void array_cast(const struct array *to, const struct array *from) {
    bool widens = to->dtype == DTYPE_FLOAT32 &&
                  (from->dtype == DTYPE_FLOAT16 || from->dtype == DTYPE_BFLOAT16);
    struct rows rows;
    for (rows_start(&rows, (struct array[]){*to, *from}, 2); rows_next(&rows);) {
        if (widens && rows.steps[0] == sizeof(float) && rows.steps[1] == sizeof(uint16_t)) {
            float row[ROW_LENGTH];
            widen_halves(row, from->dtype, rows.starts[1], rows.length);
            memcpy(rows.starts[0], row, rows.length * sizeof *row);
        } else {
            double row[ROW_LENGTH];
            load_reals(row, from->dtype, rows.starts[1], rows.steps[1], rows.length);
            store_reals(rows.starts[0], rows.steps[0], to->dtype, row, rows.length);
        }
    }
}
