/* Filters, scales and biases in the form in which XNNPACK reads them. The large ones are converted
 * as the file is written. */
#include <math.h>

#include "passes/backends/xnnpack/subgraph.h"
#include "passes/constants/array.h"

enum {
    PIECE_BYTES = 16 << 10
};

static uint64_t count_of(const struct constant *constant) {
    return constant_bytes(constant) / (uint64_t)dtype_width(constant->layout->dtype);
}

/* ---- Reading ---- */

struct reading {
    const struct constant *constant;
    void (*take)(void *data, const double *numbers, uint32_t count);
    void *data;
};

static void read_rows(void *data, struct span piece) {
    const char *elements = piece.data;
    const struct reading *reading = data;
    enum dtype dtype = reading->constant->layout->dtype;
    int64_t width = dtype_width(dtype);
    double row[ROW_LENGTH];
    for (uint64_t left = piece.size / (size_t)width; left;) {
        uint32_t count = left < ROW_LENGTH ? (uint32_t)left : ROW_LENGTH;
        load_reals(row, dtype, elements, width, count);
        reading->take(reading->data, row, count);
        elements += count * width;
        left -= count;
    }
}

/* Calls `take` with up to ROW_LENGTH elements at a time. */
static void read_numbers(const struct constant *constant,
                         void (*take)(void *data, const double *numbers, uint32_t count),
                         void *data) {
    constant_write(constant, (struct sink){read_rows, &(struct reading){constant, take, data}});
}

static void extend_range(void *data, const double *numbers, uint32_t count) {
    struct number_range range = *(struct number_range *)data;
    for (uint32_t i = 0; i < count; i++) {
        range.least = numbers[i] < range.least || isnan(numbers[i]) ? numbers[i] : range.least;
        range.most = numbers[i] > range.most || isnan(numbers[i]) ? numbers[i] : range.most;
    }
    *(struct number_range *)data = range;
}

struct number_range constant_range(const struct constant *constant) {
    struct number_range range = {INFINITY, -INFINITY};
    if (!dtype_is_evaluated(constant->layout->dtype)) {
        return (struct number_range){NAN, NAN};
    }
    read_numbers(constant, extend_range, &range);
    return range;
}

static void append_floats(void *data, const double *numbers, uint32_t count) {
    float **next = data;
    for (uint32_t i = 0; i < count; i++) {
        *(*next)++ = (float)numbers[i];
    }
}

/* The scale of each output channel of a filter. */
static const float *channel_scales(struct subgraph *g, const struct quantization *quantization,
                                   uint32_t channels) {
    float *scales = NEW_ARRAY(g->program->context, float, channels);
    float *next = scales;
    if (quantization->scales) {
        read_numbers(quantization->scales, append_floats, &next);
    } else {
        *next++ = quantization->scale;
    }
    while (next < scales + channels) {
        *next++ = scales[0];
    }
    return scales;
}

/* ---- Converting while the file is written ---- */

struct conversion {
    struct payload payload;
    const struct constant *constant;
    const float *scales; /* for dequantizing, one for each `row_length` elements */
    uint64_t row_length;
};

struct stream {
    const struct conversion *conversion;
    struct sink sink;
    uint64_t done;
};

/* Two to a byte, each plus 8, the first in the low half. */
static void pack_nibbles(void *data, struct span levels) {
    const char *elements = levels.data;
    const struct stream *stream = data;
    char piece[PIECE_BYTES];
    for (uint64_t left = levels.size / 2; left;) {
        size_t size = left < sizeof piece ? left : sizeof piece;
        for (size_t i = 0; i < size; i++) {
            piece[i] = (char)(((elements[2 * i] + 8) & 15) | ((elements[2 * i + 1] + 8) & 15) << 4);
        }
        stream->sink.write(stream->sink.data, (struct span){piece, size});
        elements += 2 * size;
        left -= size;
    }
}

static void write_nibbles(const struct payload *payload, struct sink sink) {
    const struct conversion *conversion = (const struct conversion *)payload;
    constant_write(conversion->constant,
                   (struct sink){pack_nibbles, &(struct stream){conversion, .sink = sink}});
}

static void round_to_bfloat16(void *data, const double *numbers, uint32_t count) {
    const struct stream *stream = data;
    char row[ROW_LENGTH * sizeof(uint16_t)];
    store_reals(row, sizeof(uint16_t), DTYPE_BFLOAT16, numbers, count);
    stream->sink.write(stream->sink.data, (struct span){row, count * sizeof(uint16_t)});
}

static void write_bfloat16(const struct payload *payload, struct sink sink) {
    const struct conversion *conversion = (const struct conversion *)payload;
    read_numbers(conversion->constant, round_to_bfloat16,
                 &(struct stream){conversion, .sink = sink});
}

static void dequantize(void *data, const double *numbers, uint32_t count) {
    struct stream *stream = data;
    float row[ROW_LENGTH];
    for (uint32_t i = 0; i < count; i++) {
        row[i] = (float)numbers[i] *
                 stream->conversion->scales[stream->done++ / stream->conversion->row_length];
    }
    stream->sink.write(stream->sink.data, (struct span){(char *)row, count * sizeof(float)});
}

static void write_dequantized(const struct payload *payload, struct sink sink) {
    const struct conversion *conversion = (const struct conversion *)payload;
    read_numbers(conversion->constant, dequantize, &(struct stream){conversion, .sink = sink});
}

static const struct payload *converted(struct subgraph *g, struct conversion conversion) {
    return &COPY_ARRAY(g->program->context, struct conversion, &conversion, 1)->payload;
}

/* ---- A node's weights ---- */

static const struct payload *payload_of_words(struct subgraph *g, const void *words,
                                              uint32_t count) {
    return payload_of_bytes(g->program->context, (struct span){words, count * sizeof(uint32_t)});
}

/* The bias of an operator from int8 to int8 is added to the integer sums. */
static void store_integer_bias(struct subgraph *g, const struct xnn_node *node, const float *scales,
                               struct stored_weights *stored) {
    struct xnn_tensor *bias = node->inputs[2];
    uint32_t channels = (uint32_t)bias->sizes[0];
    float *units = NEW_ARRAY(g->program->context, float, channels);
    int32_t *levels = NEW_ARRAY(g->program->context, int32_t, channels);
    const char *reals = constant_elements(bias->constant);
    for (uint32_t i = 0; i < channels; i++) {
        float real;
        memcpy(&real, reals + i * sizeof real, sizeof real);
        units[i] = node->inputs[0]->quantization->scale * scales[i];
        levels[i] = (int32_t)fmin(fmax(nearbyint((double)real / units[i]), INT32_MIN), INT32_MAX);
    }
    struct quantization *quantization = NEW(g->program->scratch, struct quantization);
    quantization->scale = units[0];
    bias->dtype = DTYPE_INT32;
    bias->quantization = quantization;
    stored->bias = payload_of_words(g, levels, channels);
    stored->bias_scales = stored->scales ? payload_of_words(g, units, channels) : NULL;
}

struct stored_weights xnn_store_weights(struct subgraph *g, struct constant_pool *pool,
                                        const struct xnn_node *node) {
    struct xnn_tensor *filter = node->inputs[1];
    const struct quantization *quantization = filter->quantization;
    const struct xnn_tensor *input = node->inputs[0];
    uint32_t channels = (uint32_t)filter->sizes[0];
    uint64_t count = count_of(filter->constant);
    bool is_static = input->quantization && input->quantization->kind == QUANTIZED_PER_TENSOR;
    bool is_grouped = quantization && quantization->kind == QUANTIZED_PER_GROUP;
    const float *scales =
        quantization && !is_grouped ? channel_scales(g, quantization, channels) : NULL;
    struct stored_weights stored = {0};
    if (quantization && filter->dtype == DTYPE_FLOAT32) {
        stored.filter = converted(g, (struct conversion){{count * sizeof(float), write_dequantized},
                                                         filter->constant,
                                                         scales,
                                                         count / channels});
        filter->quantization = NULL;
    } else if (quantization && quantization->is_4bit) {
        stored.filter = converted(
            g, (struct conversion){{count / 2, write_nibbles}, .constant = filter->constant});
    } else {
        stored.filter = constant_payload(pool, filter->constant);
    }
    if (is_grouped) {
        stored.scales = converted(
            g, (struct conversion){{count / quantization->span * sizeof(uint16_t), write_bfloat16},
                                   .constant = quantization->scales});
    } else if (filter->quantization && (quantization->scales || !is_static)) {
        stored.scales = payload_of_words(g, scales, channels);
    }
    if (node->inputs[2] && is_static && scales) {
        store_integer_bias(g, node, scales, &stored);
    } else if (node->inputs[2]) {
        stored.bias = constant_payload(pool, node->inputs[2]->constant);
    }
    return stored;
}

/* ---- Keys. The runtime may cache packed filters by key, for all files of a process. ---- */

static void hash_piece(void *data, struct span piece) {
    *(uint64_t *)data = hash_mix(*(uint64_t *)data, span_hash(piece));
}

static uint64_t hash_tensor(uint64_t hash, const struct xnn_tensor *tensor) {
    const struct quantization *quantization = tensor->quantization;
    hash = hash_mix(hash, tensor->dtype);
    if (quantization) {
        hash = hash_mix(hash_mix(hash, quantization->kind), quantization->span);
        hash = hash_mix(hash, xnn_float_bits(quantization->scale));
        hash = hash_mix(hash, (uint32_t)quantization->zero_point);
    }
    return hash;
}

/* Unrolled layers and other methods use one filter over and over. So a conversion is known by what
 * it converts, which the pool reads only once. */
static uint64_t hash_stored(struct constant_pool *pool, const struct payload *stored) {
    if (stored->write != write_nibbles && stored->write != write_bfloat16 &&
        stored->write != write_dequantized) {
        return constant_pool_hash(pool, stored);
    }
    const struct conversion *conversion = (const struct conversion *)stored;
    const struct constant *constant = conversion->constant;
    uint64_t hash = constant_pool_hash(pool, constant_payload(pool, constant));
    hash = hash_mix(hash_mix(hash, constant->layout->dtype), stored->size);
    if (conversion->scales && stored->size) {
        size_t size = count_of(constant) / conversion->row_length * sizeof(float);
        hash_piece(&hash, (struct span){(const char *)conversion->scales, size});
    }
    return hash;
}

const char *xnn_weights_key(struct subgraph *g, struct constant_pool *pool,
                            const struct xnn_node *node, const struct stored_weights *stored) {
    const struct xnn_tensor *filter = node->inputs[1];
    uint64_t contents = hash_stored(pool, stored->filter);
    uint64_t use =
        hash_tensor(hash_tensor(hash_tensor(node->kind, node->inputs[0]), filter), node->output);
    hash_piece(&use, (struct span){(const char *)filter->sizes, sizeof filter->sizes});
    hash_piece(&use, (struct span){(const char *)node->parameters, sizeof node->parameters});
    if (stored->scales) {
        use = hash_mix(use, hash_stored(pool, stored->scales));
    }
    if (stored->bias) {
        use = hash_mix(use, hash_stored(pool, stored->bias));
    }
    return context_format(g->program->context, "%016llx%016llx", (unsigned long long)contents,
                          (unsigned long long)use)
        .data;
}
