/* Chooses the scales of a matrix of weights. Its levels then follow by `constant_quantize`. The
 * result is the same on any processor, and with any number of threads. */
#ifndef DEALIAS_PASSES_QUANTIZE_SCALES_H
#define DEALIAS_PASSES_QUANTIZE_SCALES_H

#include "passes/constants/constant.h"

enum {
    GROUP_SIZE = 32
};

enum scheme {
    SCHEME_FLOAT,
    SCHEME_INT8, /* a float32 scale for each row */
    SCHEME_INT4, /* a bfloat16 scale for each group of a row */
};

struct scales {
    const struct constant *values; /* all positive; NULL if a weight is NaN or infinite */

    /* The norm of the rounding errors over that of the weights; then the same with each column
     * counted by its importance. */
    double error;
    double weighted_error;
};

/* `importance` has a number in (0, 1] for each column, or is NULL. Only SCHEME_INT4 reads it. */
struct scales scales_choose(const struct constant *matrix, enum scheme scheme,
                            const float *importance, uint32_t threads);

#endif
