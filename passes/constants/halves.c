#include "passes/constants/halves.h"

#include <math.h>

#include "passes/constants/source.h"

enum {
    SAMPLE_BYTES = 256,
    LEAST_EXPONENT = -17, /* at which float16 still has the 8 digits of bfloat16 */
    MOST_SHIFT = 24,
};

/* The bits of magnitudes, which are ordered as the magnitudes are. */
struct magnitudes {
    uint32_t below_least; /* one less than the least that is not 0 */
    uint32_t most;
    uint32_t any;
};

static void extend_magnitudes(void *data, struct span piece) {
    struct magnitudes seen = *(struct magnitudes *)data;
    for (size_t at = 0; at < piece.size; at += sizeof(float)) {
        uint32_t bits;
        memcpy(&bits, piece.data + at, sizeof bits);
        bits &= INT32_MAX;
        seen.below_least = bits - 1 < seen.below_least ? bits - 1 : seen.below_least;
        seen.most = bits > seen.most ? bits : seen.most;
        seen.any |= bits;
    }
    *(struct magnitudes *)data = seen;
}

static float float_of(uint32_t bits) {
    float real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

/* Nothing needs rounding. A subnormal float16 is a multiple of 2^-24. */
static void narrow(const struct array *to, const struct array *from, const float *scales) {
    const float *restrict reals = (const float *)from->data;
    uint16_t *restrict halves = (uint16_t *)to->data;
    for (int64_t i = 0, count = array_count(to); i < count; i++) {
        float magnitude = fabsf(reals[i]) * scales[0];
        uint32_t bits;
        memcpy(&bits, &magnitude, sizeof bits);
        bits = magnitude < 0x1p-14F ? (uint32_t)(magnitude * 0x1p24F) : (bits >> 13) - (112 << 10);
        halves[i] = (uint16_t)(signbit(reals[i]) ? bits | 0x8000 : bits);
    }
}

struct halves constant_as_halves(const struct constant *constant) {
    struct magnitudes seen = {.below_least = UINT32_MAX};
    struct sink sink = {extend_magnitudes, &seen};
    constant_write_first(constant, SAMPLE_BYTES, sink);
    if (!(seen.any & UINT16_MAX)) {
        constant_write(constant, sink);
    }
    if (seen.any & UINT16_MAX || !isfinite(float_of(seen.most))) {
        return (struct halves){0};
    }
    int shift = seen.most ? LEAST_EXPONENT - ilogbf(float_of(seen.below_least + 1)) : 0;
    float factor = ldexpf(1, shift > 0 ? shift : 0);
    if (shift > MOST_SHIFT || float_of(seen.most) * factor >= 0x1p16F) {
        return (struct halves){0};
    }
    sym rows = constant->layout->sizes[0];
    sym sizes[] = {rows, constant_count(constant) / rows};
    float *factors = NEW_ARRAY(constant->program->context, float, rows);
    for (sym i = 0; i < rows; i++) {
        factors[i] = factor;
    }
    return (struct halves){
        constant_converted(constant_reinterpret(constant, DTYPE_FLOAT32, sizes, 2), narrow,
                           DTYPE_FLOAT16,
                           constant_of_vector(constant->program, DTYPE_FLOAT32, factors, rows)),
        1 / factor};
}
