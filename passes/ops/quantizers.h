/* Reads the calls that quantizers leave in a graph: those of PT2E (`quantized_decomposed`) and
 * those of torchao. They simulate integer kernels in floats, and say which are meant. */
#ifndef DEALIAS_PASSES_OPS_QUANTIZERS_H
#define DEALIAS_PASSES_OPS_QUANTIZERS_H

#include "passes/ops/op.h"
#include "proto/ir/quantization.h"

/* Whether it chooses parameters, quantizes or dequantizes, and does nothing else. Each function
 * here takes NULL for a node. */
bool is_quantizer_call(const struct node *node);

/* For a call with a fixed scale and zero point: these, if it quantizes to the whole range of int8,
 * or if it dequantizes int8. Else NULL. */
const struct quantization *quantizes_statically(const struct program *program,
                                                const struct node *node);
const struct quantization *dequantizes_statically(const struct program *program,
                                                  const struct node *node);

/* Integers whose channels are cut into runs of `span`, each with a scale and perhaps a zero point.
 */
struct quantized_weights {
    value_id levels;
    value_id scales;
    value_id zero_points;
    uint32_t axis; /* of the channels */
    uint32_t span;
    bool is_grouped; /* a channel has several runs */
    bool is_4bit;
};

/* What the node dequantizes. `levels` is NO_VALUE if that is anything else. */
struct quantized_weights dequantized_weights(const struct program *program,
                                             const struct node *node);

/* If the node dequantizes what was quantized to int8 with parameters chosen at run time, for each
 * token or more coarsely, the tensor that was; else NO_VALUE. */
value_id dynamically_quantized(const struct program *program, const struct node *node);

/* An integer tensor means one thing, so the first quantization that its type is given holds.
 * Returns whether that is this one, which is false for NULL. */
bool value_set_quantization(const struct program *program, value_id value,
                            const struct quantization *quantization);

#endif
