/* Weights in the forms in which delegates read them. Each result is a recipe, so it is converted a
 * piece at a time as the file is written. */
#ifndef DEALIAS_PASSES_CONSTANTS_CONVERT_H
#define DEALIAS_PASSES_CONSTANTS_CONVERT_H

#include "passes/constants/constant.h"

/* As `Tensor.to`. */
const struct constant *constant_cast(const struct constant *constant, enum dtype dtype);

/* An even number of int8 levels from -8 to 7, two to a byte: each plus 8, the first in the low
 * half. The result has one dimension. */
const struct constant *constant_pack_nibbles(const struct constant *levels);

enum {
    INT4_MAX = 7
};

/* From `-most - 1` to `most`. The sum has no bits left for a fraction, so it rounds to even. */
static inline __attribute__((always_inline)) float nearest_level(float real, float most) {
    real = real > -most - 1 ? real : -most - 1;
    real = real < most ? real : most;
    return (real + 0x1.8p23F) - 0x1.8p23F;
}

/* From floats to int8 levels, and from those to float32. Each scale serves an equal run of
 * elements. */
const struct constant *constant_quantize(const struct constant *reals,
                                         const struct constant *scales, bool is_4bit);
const struct constant *constant_dequantize(const struct constant *levels,
                                           const struct constant *scales);

/* The least and the greatest element, or NaN if one is. */
struct number_range {
    double least;
    double most;
};
struct number_range constant_range(const struct constant *constant);

#endif
