#include "passes/constants/convert.h"

#include <math.h>

#include "passes/constants/source.h"

static void cast(const struct array *to, const struct array *from, const float *scales) {
    (void)scales;
    array_cast(to, from);
}

const struct constant *constant_cast(const struct constant *constant, enum dtype dtype) {
    return constant->layout->dtype == dtype ? constant
                                            : constant_converted(constant, cast, dtype, NULL);
}

static void pack_nibbles(const struct array *to, const struct array *from, const float *scales) {
    (void)scales;
    const char *restrict levels = from->data;
    char *restrict bytes = to->data;
    for (int64_t i = 0, count = array_count(to); i < count; i++) {
        bytes[i] = (char)(((levels[2 * i] + 8) & 15) | ((levels[2 * i + 1] + 8) & 15) << 4);
    }
}

const struct constant *constant_pack_nibbles(const struct constant *levels) {
    sym count = constant_count(levels) / 2;
    const struct constant *pairs = constant_reinterpret(levels, DTYPE_INT16, &count, 1);
    return constant_converted(pairs, pack_nibbles, DTYPE_UINT8, NULL);
}

static void dequantize(const struct array *to, const struct array *from, const float *scales) {
    for (int64_t i = 0, count = array_count(to); i < count; i++) {
        ((float *)to->data)[i] = (float)(int8_t)from->data[i] * scales[i / to->sizes[1]];
    }
}

static void quantize(const struct array *to, const struct array *from, const float *scales,
                     float most) {
    int64_t length = to->sizes[1];
    for (int64_t row = 0; row < to->sizes[0]; row++) {
        const float *restrict reals = (const float *)from->data + row * length;
        int8_t *restrict levels = (int8_t *)to->data + row * length;
        float inverse = 1 / scales[row];
        for (int64_t i = 0; i < length; i++) {
            levels[i] = (int8_t)nearest_level(reals[i] * inverse, most);
        }
    }
}

static void quantize_to_4_bits(const struct array *to, const struct array *from,
                               const float *scales) {
    quantize(to, from, scales, INT4_MAX);
}

static void quantize_to_8_bits(const struct array *to, const struct array *from,
                               const float *scales) {
    quantize(to, from, scales, INT8_MAX);
}

/* The result has the sizes of `constant`. */
static const struct constant *converted_by_groups(const struct constant *constant,
                                                  conversion *convert, enum dtype dtype,
                                                  const struct constant *scales) {
    const struct tensor_type *layout = constant->layout;
    sym sizes[] = {constant_count(scales), constant_count(constant) / constant_count(scales)};
    scales = constant_reinterpret(constant_cast(scales, DTYPE_FLOAT32), DTYPE_FLOAT32, sizes, 1);
    const struct constant *groups = constant_reinterpret(constant, layout->dtype, sizes, 2);
    return constant_reinterpret(constant_converted(groups, convert, dtype, scales), dtype,
                                layout->sizes, layout->rank);
}

const struct constant *constant_quantize(const struct constant *reals,
                                         const struct constant *scales, bool is_4bit) {
    return converted_by_groups(constant_cast(reals, DTYPE_FLOAT32),
                               is_4bit ? quantize_to_4_bits : quantize_to_8_bits, DTYPE_INT8,
                               scales);
}

const struct constant *constant_dequantize(const struct constant *levels,
                                           const struct constant *scales) {
    return converted_by_groups(levels, dequantize, DTYPE_FLOAT32, scales);
}

static void extend_range(void *data, struct span piece) {
    struct number_range *range = data;
    for (size_t at = 0; at < piece.size; at += sizeof(double)) {
        double number;
        memcpy(&number, piece.data + at, sizeof number);
        range->least = number < range->least || isnan(number) ? number : range->least;
        range->most = number > range->most || isnan(number) ? number : range->most;
    }
}

struct number_range constant_range(const struct constant *constant) {
    struct number_range range = {INFINITY, -INFINITY};
    if (!dtype_is_evaluated(constant->layout->dtype)) {
        return (struct number_range){NAN, NAN};
    }
    constant_write(constant_cast(constant, DTYPE_FLOAT64), (struct sink){extend_range, &range});
    return range;
}
