/* Decides the scheme of each weight of a file. Layers and methods that use equal weights get the
 * same integers, so that the file has them once. */
#ifndef DEALIAS_PASSES_QUANTIZE_QUANTIZER_H
#define DEALIAS_PASSES_QUANTIZE_QUANTIZER_H

#include "passes/constants/store.h"
#include "passes/quantize/calibration.h"
#include "passes/quantize/scales.h"

struct quantized_weight {
    const struct constant *matrix; /* with a row for each output channel */
    const struct node *node;       /* that uses it first */
    struct span label;             /* its name, with a number if another part of it has that */
    enum scheme scheme;
    const char *reason; /* why that is not the one that was asked for; else NULL */
    bool is_linear;
    bool is_embedding;
    bool is_calibrated;

    /* Once it is settled. */
    struct scales scales;
    const struct constant *levels;
};

struct quantizer {
    struct context *context;
    struct store *store;
    enum scheme scheme;
    uint32_t threads;
    struct calibration calibration;

    VECTOR(struct quantized_weight *) weights;
    struct name_set identities; /* parallel to `weights` */
    struct name_set labels;
    uint32_t settled; /* how many of them */
};

/* The entry of a float matrix that is not empty. */
struct quantized_weight *quantizer_add(struct quantizer *quantizer, const struct constant *matrix,
                                       const struct node *node);

/* Gives a weight a wider scheme, unless it has one or an earlier method has settled it. */
void quantizer_widen(struct quantized_weight *weight, enum scheme scheme, const char *reason);

/* Computes the scales of the new weights. Refuses one that is not finite. */
void quantizer_settle(struct quantizer *quantizer);

/* The JSON of the diagnostics' `quantization`, from the weight at `first` on. Empty if nothing was
 * asked for. */
struct span quantizer_describe(const struct quantizer *quantizer, uint32_t first);

#endif
