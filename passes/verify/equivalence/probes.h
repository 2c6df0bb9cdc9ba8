/* Which elements of a tensor are looked at, and the fingerprint that their origins make.
 *
 * Probes depend on the shape alone, and both programs share them, so equal tensors get equal
 * fingerprints however they were made. */
#ifndef DEALIAS_PASSES_VERIFY_EQUIVALENCE_PROBES_H
#define DEALIAS_PASSES_VERIFY_EQUIVALENCE_PROBES_H

#include "passes/verify/equivalence/tensor.h"

struct prober {
    struct check *check;
    int64_t exhaustive_limit; /* a tensor with more elements is sampled */
    struct map borders;       /* by the size of a dimension */
    struct map probes;        /* by shape */
    /* Of all the tensors that were looked at. */
    double elements;
    double elements_followed;
};

struct probes {
    uint32_t count;
    int64_t *indexes; /* as many for each probe as the shape has dimensions */
    uint64_t shape;   /* its hash */
    int64_t elements; /* of the shape */

    /* A fingerprint is a weighted sum over the probes. */
    uint64_t *weights;
    uint64_t total_weight;
    uint64_t *weighted_indexes; /* for each dimension, the weighted sum of the probes' indexes */
};

/* The limit falls as programs grow, which keeps the cost near that of compiling. */
struct prober prober_create(struct check *check, uint32_t node_count);

/* Notes where the program slices and selects. Call it before asking for any probes. */
void prober_note_borders(struct prober *prober, const struct program *program,
                         const struct graph *graph);

const struct probes *prober_choose(struct prober *prober, const struct tensor *shape);

/* Hashes the dtype, the sizes and the origins of the probed elements. */
uint64_t prober_fingerprint(struct prober *prober, const struct tensor *tensor);

#endif
