#include "passes/constants/convert.h"

#include <math.h>

#include "passes/constants/source.h"

static void cast(const struct array *to, const struct array *from, const float *scales) {
    (void)scales;
    double numbers[ROW_LENGTH];
    struct rows rows;
    for (rows_start(&rows, (struct array[]){*to, *from}, 2); rows_next(&rows);) {
        load_reals(numbers, from->dtype, rows.starts[1], rows.steps[1], rows.length);
        store_reals(rows.starts[0], rows.steps[0], to->dtype, numbers, rows.length);
    }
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

const struct constant *constant_dequantize(const struct constant *levels,
                                           const struct constant *scales) {
    sym sizes[] = {constant_count(scales), constant_count(levels) / constant_count(scales)};
    return constant_converted(
        constant_reinterpret(levels, DTYPE_INT8, sizes, 2), dequantize, DTYPE_FLOAT32,
        constant_reinterpret(constant_cast(scales, DTYPE_FLOAT32), DTYPE_FLOAT32, sizes, 1));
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
