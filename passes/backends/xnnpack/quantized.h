/* Reads the calls that quantizers leave in a graph: those of PT2E (`quantized_decomposed`) and
 * those of torchao. They simulate integer kernels in floats, and say which are meant. */
#ifndef DEALIAS_PASSES_BACKENDS_XNNPACK_QUANTIZED_H
#define DEALIAS_PASSES_BACKENDS_XNNPACK_QUANTIZED_H

#include "passes/backends/xnnpack/translate.h"

/* Whether it chooses parameters, quantizes or dequantizes, and does nothing else. */
bool is_quantizer_call(const struct node *node);

/* With a fixed scale and zero point. */
bool is_static_quantize(const struct node *node);
bool is_static_dequantize(const struct node *node);

/* The parameters of such a call, or NULL if XNNPACK has no such tensors. */
const struct quantization *static_quantization(const struct program *program,
                                               const struct node *node);

/* The same for any call that dequantizes a constant, if its zero points are all 0. */
const struct quantization *weight_quantization(const struct program *program,
                                               const struct node *node);

/* If the node dequantizes what was quantized to int8 with parameters chosen at run time, for each
 * token or more coarsely, the tensor that was; else NO_VALUE. */
value_id dynamically_quantized(const struct program *program, const struct node *node);

#endif
