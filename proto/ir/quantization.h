/* The part of a tensor's type that says how it is quantized. No export records one: a tensor gets
 * it on the way to an ExecuTorch program. */
#ifndef DEALIAS_PROTO_IR_QUANTIZATION_H
#define DEALIAS_PROTO_IR_QUANTIZATION_H

#include <stdbool.h>
#include <stdint.h>

/* What the int8 elements of a tensor stand for: `(element - zero point) * scale`. */
struct quantization {
    enum {
        QUANTIZED_PER_TENSOR,
        QUANTIZED_PER_CHANNEL, /* weights, with a zero point of 0 */
        QUANTIZED_PER_GROUP,   /* likewise; each row of a matrix is cut into groups */
        QUANTIZED_AT_RUN_TIME, /* XNNPACK chooses for each batch item or token */
    } kind;
    float scale;
    int32_t zero_point;
    const struct constant *scales; /* of any float dtype; a single one serves all channels */
    const struct tensor_type *scales_type;
    uint32_t axis; /* of the channels, in the graph's tensor */
    uint32_t span; /* elements in a group; at run time, dimensions in an item */
    bool is_4bit;
};

static inline bool quantization_equal(const struct quantization *a, const struct quantization *b) {
    return a == b || (a && b && a->kind == b->kind && a->scale == b->scale &&
                      a->zero_point == b->zero_point && a->scales == b->scales &&
                      a->axis == b->axis && a->span == b->span && a->is_4bit == b->is_4bit);
}

#endif
