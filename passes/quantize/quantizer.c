#include "passes/quantize/quantizer.h"

#include <math.h>
#include <stdlib.h>

#include "passes/constants/convert.h"
#include "proto/base/json_writer.h"
#include "proto/base/real.h"

/* Of the bytes of all 4-bit weights: what may be spent on giving sensitive ones 8 bits. */
static const double spare_share = 0.02;

/* Of the greatest mean square. A channel that calibration left idle may be busy on other inputs. */
static const float least_importance = 1e-6F;

static uint64_t bytes_in(const struct quantized_weight *weight, enum scheme scheme) {
    uint64_t count = (uint64_t)constant_count(weight->matrix);
    switch (scheme) {
    case SCHEME_INT4:
        return count / 2 + count / GROUP_SIZE * sizeof(uint16_t);
    case SCHEME_INT8:
        return count + (uint64_t)weight->matrix->layout->sizes[0] * sizeof(float);
    default:
        return constant_bytes(weight->matrix);
    }
}

void quantizer_widen(struct quantized_weight *weight, enum scheme scheme, const char *reason) {
    if (!weight->levels && scheme < weight->scheme) {
        weight->scheme = scheme;
        weight->reason = reason;
    }
}

static struct span new_label(struct quantizer *quantizer, struct span name) {
    struct span label = name;
    for (uint32_t number = quantizer->weights.count;
         !name_set_add(quantizer->context, &quantizer->labels, label); number++) {
        label = context_format(quantizer->context, "%.*s#%u", SPAN_ARGS(name), number);
    }
    return label;
}

struct quantized_weight *quantizer_add(struct quantizer *quantizer, const struct constant *matrix,
                                       const struct node *node) {
    struct context *context = quantizer->context;
    bool keeps_float = constant_origin(matrix).keeps_float;
    int64_t identity[] = {store_add(quantizer->store, matrix)->number, matrix->layout->dtype,
                          matrix->layout->sizes[0], keeps_float};
    struct span key = {COPY_ARRAY(context, char, identity, sizeof identity), sizeof identity};
    uint32_t index = name_set_intern(context, &quantizer->identities, key);
    if (index < quantizer->weights.count) {
        return quantizer->weights.items[index];
    }
    struct quantized_weight *weight = NEW(context, struct quantized_weight);
    *weight =
        (struct quantized_weight){matrix, node, new_label(quantizer, constant_origin(matrix).name),
                                  .scheme = quantizer->scheme};
    VECTOR_PUSH(context, &quantizer->weights, weight);
    if (keeps_float) {
        quantizer_widen(weight, SCHEME_FLOAT, "keep_float selects it");
    } else if (bytes_in(weight, SCHEME_INT8) >= bytes_in(weight, SCHEME_FLOAT)) {
        quantizer_widen(weight, SCHEME_FLOAT, "its rows are too short to gain anything");
    } else if (matrix->layout->sizes[1] % GROUP_SIZE) {
        quantizer_widen(weight, SCHEME_INT8, "its width is no multiple of 32");
    }
    return weight;
}

/* ---- Scales ---- */

/* An error in a column reaches the result in proportion to the mean square of that input. */
static const float *importance_of(const struct quantizer *quantizer,
                                  struct quantized_weight *weight) {
    int64_t columns = weight->matrix->layout->sizes[1];
    const float *squares =
        calibration_find(&quantizer->calibration, constant_origin(weight->matrix).name, columns);
    float most = 0;
    for (int64_t i = 0; squares && i < columns; i++) {
        most = fmaxf(most, squares[i]);
    }
    weight->is_calibrated = most > 0;
    if (!squares || !weight->is_calibrated) {
        return NULL;
    }
    float *importance = NEW_ARRAY(weight->matrix->program->scratch, float, columns);
    for (int64_t i = 0; i < columns; i++) {
        importance[i] = fmaxf(squares[i] / most, least_importance);
    }
    return importance;
}

static void choose_scales(const struct quantizer *quantizer, struct quantized_weight *weight) {
    weight->is_calibrated = false;
    const float *importance =
        weight->scheme == SCHEME_INT4 ? importance_of(quantizer, weight) : NULL;
    weight->scales = scales_choose(weight->matrix, weight->scheme, importance, quantizer->threads);
    if (!weight->scales.values) {
        node_fail(
            weight->matrix->program, weight->node, ERROR_NOT_LOWERABLE,
            "The weight `%.*s` holds NaN or infinity, so it cannot be quantized. Repair it, or name it in keep_float.",
            SPAN_ARGS(constant_origin(weight->matrix).name));
    }
}

struct candidate {
    struct quantized_weight *weight;
    uint32_t position;
    double gain; /* the squared relative error that 8 bits remove, for each element */
};

static int by_gain(const void *a, const void *b) {
    const struct candidate *x = a;
    const struct candidate *y = b;
    return x->gain > y->gain ? -1 : x->gain < y->gain ? 1 : x->position < y->position ? -1 : 1;
}

/* A small layer disturbs the result about as much as a large one, and costs less to keep exact. In
 * a transformer this picks the projections of values and keys. */
static void widen_sensitive_weights(const struct quantizer *quantizer) {
    VECTOR(struct candidate) candidates = {0};
    double spare = 0;
    for (uint32_t i = quantizer->settled; i < quantizer->weights.count; i++) {
        struct quantized_weight *weight = quantizer->weights.items[i];
        if (weight->scheme == SCHEME_INT4) {
            double error = weight->scales.weighted_error;
            VECTOR_PUSH(quantizer->context, &candidates,
                        ((struct candidate){
                            weight, i, error * error / (double)constant_count(weight->matrix)}));
            spare += spare_share * (double)bytes_in(weight, SCHEME_INT4);
        }
    }
    VECTOR_SORT(&candidates, by_gain);
    for (uint32_t i = 0; i < candidates.count; i++) {
        struct quantized_weight *weight = candidates.items[i].weight;
        spare -= (double)(bytes_in(weight, SCHEME_INT8) - bytes_in(weight, SCHEME_INT4));
        if (spare < 0) {
            return;
        }
        quantizer_widen(weight, SCHEME_INT8, "it is among the most sensitive for its size");
        choose_scales(quantizer, weight);
    }
}

void quantizer_settle(struct quantizer *quantizer) {
    struct quantized_weight **weights = quantizer->weights.items;
    for (uint32_t i = quantizer->settled; i < quantizer->weights.count; i++) {
        if (weights[i]->scheme != SCHEME_FLOAT) {
            choose_scales(quantizer, weights[i]);
        }
    }
    widen_sensitive_weights(quantizer);
    for (; quantizer->settled < quantizer->weights.count; quantizer->settled++) {
        struct quantized_weight *weight = weights[quantizer->settled];
        if (weight->scheme != SCHEME_FLOAT) {
            weight->levels = constant_quantize(weight->matrix, weight->scales.values,
                                               weight->scheme == SCHEME_INT4);
        }
    }
}

/* ---- The report ---- */

struct span quantizer_describe(const struct quantizer *quantizer, uint32_t first) {
    static const char *const schemes[] = {"float", "int8", "int4"};
    struct json_writer *out = &(struct json_writer){.context = quantizer->context};
    if (quantizer->scheme == SCHEME_FLOAT) {
        return SPAN("");
    }
    json_begin_object(out, NULL);
    for (uint32_t i = first; i < quantizer->weights.count; i++) {
        const struct quantized_weight *weight = quantizer->weights.items[i];
        char *error = NEW_ARRAY(quantizer->context, char, REAL_TEXT_SIZE);
        json_put_key(out, weight->label);
        json_begin_object(out, NULL);
        json_put_string(out, "scheme", schemes[weight->scheme]);
        json_put_count(out, "bytes", bytes_in(weight, weight->scheme));
        json_put_count(out, "float_bytes", bytes_in(weight, SCHEME_FLOAT));
        json_put_raw(out, "relative_error",
                     real_format(round(weight->scales.error * 1e6) / 1e6, error));
        json_put_raw(out, "calibrated", span_of(weight->is_calibrated ? "true" : "false"));
        if (weight->reason) {
            json_put_string(out, "reason", weight->reason);
        }
        json_end_object(out);
    }
    json_end_object(out);
    return json_written(out);
}
