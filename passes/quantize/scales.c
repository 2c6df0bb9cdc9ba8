/* The caller's thread reads a batch of rows, and all threads take its tasks. No sum depends on who
 * takes what, or on the width of a vector: each lane adds up numbers of its own, in a fixed order.
 */
#include "passes/quantize/scales.h"

#include <math.h>

#include "passes/constants/convert.h"
#include "passes/constants/part.h"
#include "proto/base/parallel.h"

enum {
    BATCH_ELEMENTS = 1 << 21,
    TASK_ELEMENTS = 1 << 14,
    LANES = 16,
};

/* XNNPACK takes only normal scales, and multiplies them further. */
static const float least_scale = 0x1p-100F;

/* Of squares. A weight that is not finite makes them NaN. */
struct sums {
    double weights;
    double errors;
    double weighted_weights;
    double weighted_errors;
};

static void add_sums(struct sums *to, struct sums from, double factor) {
    to->weights += from.weights * factor;
    to->errors += from.errors * factor;
    to->weighted_weights += from.weighted_weights * factor;
    to->weighted_errors += from.weighted_errors * factor;
}

/* A group is the elements that share a scale. */
struct batch {
    const float *weights;
    const float *importance;
    float most; /* the greatest level; as a variable, it lets compilers clamp by min and max */
    int64_t columns;
    int64_t group_count;
    int64_t groups_per_task;
    char *scales;
    struct sums *sums; /* by task */
};

/* ---- 8 bits: the largest weight of a row becomes 127 ---- */

/* The bits of magnitudes sort as the numbers do, with NaN last. */
static float largest_magnitude(const float *row, int64_t count) {
    int32_t most = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, &row[i], sizeof bits);
        most = (bits & INT32_MAX) > most ? bits & INT32_MAX : most;
    }
    float largest;
    memcpy(&largest, &most, sizeof largest);
    return largest;
}

static float scale_row(const float *row, int64_t count, float most, struct sums *sums) {
    float scale = fmaxf(largest_magnitude(row, count) / most, least_scale);
    float inverse = 1 / scale;
    float weights[LANES] = {0};
    float errors[LANES] = {0};
    for (int64_t at = 0; at < count; at += LANES) {
        float padded[LANES] = {0};
        const float *x = count - at >= LANES
                             ? row + at
                             : memcpy(padded, row + at, (size_t)(count - at) * sizeof *x);
        for (int l = 0; l < LANES; l++) {
            float exact = x[l] * inverse;
            float error = exact - nearest_level(exact, most);
            weights[l] += exact * exact;
            errors[l] += error * error;
        }
    }
    for (int l = 0; l < LANES; l++) {
        add_sums(sums, (struct sums){weights[l], .errors = errors[l]}, (double)scale * scale);
    }
    return scale;
}

static void scale_rows(void *data, uint32_t task) {
    const struct batch *batch = data;
    int64_t first = task * batch->groups_per_task;
    for (int64_t r = first; r < first + batch->groups_per_task && r < batch->group_count; r++) {
        ((float *)batch->scales)[r] = scale_row(batch->weights + r * batch->columns, batch->columns,
                                                batch->most, &batch->sums[task]);
    }
}

/* ---- 4 bits: a search, with a group in each lane ---- */

#define INLINE static inline __attribute__((always_inline))

/* By how much the candidates stretch the weights. Unequal importance rewards a wider search. */
static const struct search {
    int count;
    float first;
    float step;
} searches[] = {[false] = {6, 0.92F, 0.06F}, [true] = {24, 0.7F, 0.03F}};

struct tile {
    float weights[GROUP_SIZE][LANES];
    float importance[GROUP_SIZE][LANES];
};

/* The least scale that clips nothing. */
INLINE void find_plain_scales(const struct tile *tile, float *restrict scales) {
    for (int l = 0; l < LANES; l++) {
        scales[l] = least_scale;
    }
    for (int l = 0; l < LANES; l++) {
#pragma GCC unroll 32
        for (int i = 0; i < GROUP_SIZE; i++) {
            float x = tile->weights[i][l];
            float needed = x * (x > 0 ? 1.0F / INT4_MAX : -1.0F / (INT4_MAX + 1));
            scales[l] = needed > scales[l] ? needed : scales[l];
        }
    }
}

/* Each candidate rounds the weights with a scale near the plain one. The best scale for those
 * levels is then a least-squares fit, which removes `products^2 / squares` of the error. */
INLINE void search_scales(const struct tile *tile, bool is_weighted, float most,
                          float *restrict scales) {
    float x[GROUP_SIZE][LANES];
    float best_gain[LANES] = {0};
    float best_fit[LANES] = {0};
    for (int i = 0; i < GROUP_SIZE; i++) {
        for (int l = 0; l < LANES; l++) {
            x[i][l] = tile->weights[i][l] / scales[l];
        }
    }
    for (int candidate = 0; candidate < searches[is_weighted].count; candidate++) {
        float stretch = searches[is_weighted].first + searches[is_weighted].step * (float)candidate;
        for (int l = 0; l < LANES; l++) {
            float products = 0;
            float squares = 0;
#pragma GCC unroll 32
            for (int i = 0; i < GROUP_SIZE; i++) {
                float level = nearest_level(x[i][l] * stretch, most);
                float weighted = is_weighted ? level * tile->importance[i][l] : level;
                products += weighted * x[i][l];
                squares += weighted * level;
            }
            float fit = products / (squares > 0 ? squares : 1);
            float gain = fit * products;
            best_fit[l] = gain > best_gain[l] ? fit : best_fit[l];
            best_gain[l] = gain > best_gain[l] ? gain : best_gain[l];
        }
    }
    for (int l = 0; l < LANES; l++) {
        float scale = scales[l] * best_fit[l];
        scales[l] = scale > least_scale ? scale : least_scale;
    }
}

INLINE void add_errors(const struct tile *tile, bool is_weighted, float most, const float *scales,
                       int count, struct sums *sums) {
    float inverses[LANES];
    float lanes[4][LANES] = {0};
    for (int l = 0; l < LANES; l++) {
        inverses[l] = 1 / scales[l];
    }
    for (int l = 0; l < LANES; l++) {
#pragma GCC unroll 32
        for (int i = 0; i < GROUP_SIZE; i++) {
            float exact = tile->weights[i][l] * inverses[l];
            float error = exact - nearest_level(exact, most);
            lanes[0][l] += exact * exact;
            lanes[1][l] += error * error;
            float importance = is_weighted ? tile->importance[i][l] : 1;
            lanes[2][l] += exact * exact * importance;
            lanes[3][l] += error * error * importance;
        }
    }
    for (int l = 0; l < count; l++) {
        add_sums(sums, (struct sums){lanes[0][l], lanes[1][l], lanes[2][l], lanes[3][l]},
                 (double)scales[l] * scales[l]);
    }
}

/* Lanes past the last group repeat the first. */
INLINE void fill_tile(struct tile *tile, const struct batch *batch, bool is_weighted, int64_t group,
                      int count) {
    for (int l = 0; l < LANES; l++) {
        int64_t start = (group + (l < count ? l : 0)) * GROUP_SIZE;
#pragma GCC unroll 32
        for (int i = 0; i < GROUP_SIZE; i++) {
            tile->weights[i][l] = batch->weights[start + i];
        }
        for (int64_t i = 0, column = is_weighted ? start % batch->columns : 0;
             is_weighted && i < GROUP_SIZE; i++) {
            tile->importance[i][l] = batch->importance[column + i];
        }
    }
}

/* To the nearest bfloat16, whose bits it returns. */
INLINE uint16_t round_scale(float *scale) {
    uint32_t bits;
    memcpy(&bits, scale, sizeof bits);
    bits = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000;
    memcpy(scale, &bits, sizeof bits);
    return (uint16_t)(bits >> 16);
}

INLINE void scale_tiles(const struct batch *batch, uint32_t task, bool is_weighted) {
    int64_t first = task * batch->groups_per_task;
    struct sums sums = {0};
    for (int64_t g = first; g < first + batch->groups_per_task && g < batch->group_count;
         g += LANES) {
        int count = batch->group_count - g < LANES ? (int)(batch->group_count - g) : LANES;
        struct tile tile;
        float scales[LANES];
        fill_tile(&tile, batch, is_weighted, g, count);
        find_plain_scales(&tile, scales);
        search_scales(&tile, is_weighted, batch->most, scales);
        for (int l = 0; l < count; l++) {
            ((uint16_t *)batch->scales)[g + l] = round_scale(&scales[l]);
        }
        add_errors(&tile, is_weighted, batch->most, scales, count, &sums);
    }
    batch->sums[task] = sums;
}

INLINE void scale_task(const struct batch *batch, uint32_t task) {
    if (batch->importance) {
        scale_tiles(batch, task, true);
    } else {
        scale_tiles(batch, task, false);
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void scale_task_with_avx2(const struct batch *batch,
                                                                 uint32_t task) {
    scale_task(batch, task);
}
#endif

static void scale_groups(void *batch, uint32_t task) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        scale_task_with_avx2(batch, task);
        return;
    }
#endif
    scale_task(batch, task);
}

/* ---- A matrix, batch by batch ---- */

struct scaling {
    const struct constant *matrix; /* in float32 */
    bool has_groups;
    const float *importance;
    uint32_t threads;
    char *scales;
    struct sums sums;
};

static void scale_batches(struct heap *heap, void *data) {
    struct scaling *scaling = data;
    int64_t rows = scaling->matrix->layout->sizes[0];
    int64_t columns = scaling->matrix->layout->sizes[1];
    int64_t group_size = scaling->has_groups ? GROUP_SIZE : columns;
    int64_t most_rows = (BATCH_ELEMENTS + columns - 1) / columns;
    most_rows = most_rows < rows ? most_rows : rows;
    char *room = heap_push(heap, (uint64_t)(most_rows * columns) * sizeof(float));
    struct batch batch = {NULL,
                          scaling->importance,
                          scaling->has_groups ? INT4_MAX : INT8_MAX,
                          columns,
                          .groups_per_task = (TASK_ELEMENTS + group_size - 1) / group_size,
                          .scales = scaling->scales};
    for (int64_t first = 0; first < rows; first += most_rows) {
        struct part part = part_of(scaling->matrix);
        part_narrow(&part, 0, first, rows - first < most_rows ? rows - first : most_rows);
        context_check_deadline(heap->context);
        batch.weights = part_elements(heap, &part, room);

        struct sums sums[2 * BATCH_ELEMENTS / TASK_ELEMENTS] = {0};
        batch.sums = sums;
        batch.group_count = array_count(&part.shape) / group_size;
        int64_t tasks = (batch.group_count + batch.groups_per_task - 1) / batch.groups_per_task;
        parallel_for(scaling->threads, (uint32_t)tasks,
                     scaling->has_groups ? scale_groups : scale_rows, &batch);
        for (int64_t task = 0; task < tasks; task++) {
            add_sums(&scaling->sums, sums[task], 1);
        }
        batch.scales += batch.group_count * (scaling->has_groups ? 2 : 4);
    }
}

static double relative(double errors, double weights) {
    return weights > 0 ? sqrt(errors / weights) : 0;
}

struct scales scales_choose(const struct constant *matrix, enum scheme scheme,
                            const float *importance, uint32_t threads) {
    const struct program *program = matrix->program;
    bool has_groups = scheme == SCHEME_INT4;
    enum dtype dtype = has_groups ? DTYPE_BFLOAT16 : DTYPE_FLOAT32;
    sym sizes[] = {matrix->layout->sizes[0],
                   has_groups ? matrix->layout->sizes[1] / GROUP_SIZE : 1};
    struct scaling scaling = {constant_cast(matrix, DTYPE_FLOAT32), has_groups, importance, threads,
                              .scales =
                                  context_alloc_raw(program->context, (size_t)(sizes[0] * sizes[1]),
                                                    (size_t)dtype_width(dtype))};
    heap_run(program->context, scale_batches, &scaling);
    struct sums sums = scaling.sums;
    if (!isfinite(sums.weights)) {
        return (struct scales){0};
    }
    struct tensor_type type = {dtype, LAYOUT_STRIDED, .rank = has_groups ? 2 : 1, .sizes = sizes,
                               .device = matrix->layout->device};
    return (struct scales){constant_with_origin(constant_of_bytes(program, &type, scaling.scales),
                                                constant_origin(matrix)),
                           relative(sums.errors, sums.weights),
                           relative(sums.weighted_errors, sums.weighted_weights)};
}
