/* Stores the numbers of bfloat16 in float16, for kernels that read only that. */
#ifndef DEALIAS_PASSES_CONSTANTS_HALVES_H
#define DEALIAS_PASSES_CONSTANTS_HALVES_H

#include "passes/constants/constant.h"

struct halves {
    const struct constant *constant; /* NULL if there are none */
    double unit;                     /* a power of two, and at most 1 */
};

/* If a float32 constant holds only numbers of bfloat16, the float16 that give them exactly when
 * multiplied by `unit`. Its magnitudes may then span 33 powers of two. */
struct halves constant_as_halves(const struct constant *constant);

#endif
