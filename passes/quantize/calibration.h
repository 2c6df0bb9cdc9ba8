/* For each weight, the mean square of each of its input channels on typical inputs. */
#ifndef DEALIAS_PASSES_QUANTIZE_CALIBRATION_H
#define DEALIAS_PASSES_QUANTIZE_CALIBRATION_H

#include "proto/base/map.h"

typedef VECTOR(float) mean_squares;

struct calibration {
    struct name_set names;
    VECTOR(mean_squares) channels; /* parallel to `names` */
};

/* From JSON, which may be empty: {"layers.0.weight": [0.5, ...]}. */
struct calibration calibration_read(struct context *context, struct span text);

/* NULL unless it has this weight with this many channels. */
const float *calibration_find(const struct calibration *calibration, struct span name,
                              int64_t channels);

#endif
