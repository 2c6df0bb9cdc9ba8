/* Tensors whose elements are in memory, and a walk over them a row at a time. */
#ifndef DEALIAS_PASSES_CONSTANTS_ARRAY_H
#define DEALIAS_PASSES_CONSTANTS_ARRAY_H

#include "proto/ir/tensor_type.h"

enum {
    ROW_LENGTH = 256,
    MAX_ROW_ARRAYS = 4,
};

struct array {
    enum dtype dtype;
    uint32_t rank;
    int64_t sizes[MAX_RANK];
    int64_t strides[MAX_RANK]; /* in bytes */
    char *data;                /* in any alignment */
};

int64_t array_count(const struct array *array);

static inline int64_t array_bytes(const struct array *array) {
    return array_count(array) * dtype_width(array->dtype);
}

/* Makes it dense, at `data`. */
void array_lay_out(struct array *array, char *data);

/* Keeps `length` indexes of a dimension, from `start` on. */
void array_narrow(struct array *array, uint32_t dim, int64_t start, int64_t length);

/* Gives it these sizes, with a stride of 0 for each dimension that it lacks or has as 1. */
void array_broadcast(struct array *array, const int64_t *sizes, uint32_t rank);

/* The same sizes and dtype. `to` may not overlap `from`. */
void array_copy(const struct array *to, const struct array *from);

/* ---- Rows: `for (rows_start(&rows, ...); rows_next(&rows);)` ---- */

struct rows {
    /* The current row of each array: `length` elements, `steps` bytes apart. */
    char *starts[MAX_ROW_ARRAYS];
    int64_t steps[MAX_ROW_ARRAYS];
    uint32_t length;

    uint32_t count;
    uint32_t rank; /* after merging the dimensions that all arrays have in one piece */
    bool done;
    int64_t sizes[MAX_RANK + 1];
    int64_t index[MAX_RANK + 1];
    int64_t strides[MAX_RANK + 1][MAX_ROW_ARRAYS];
};

/* The arrays have the same sizes. They are walked in the order of their indexes. */
void rows_start(struct rows *rows, const struct array *arrays, uint32_t count);
bool rows_next(struct rows *rows);

/* Copies `count` elements of `width` bytes. */
void elements_copy(char *to, int64_t to_step, const char *from, int64_t from_step, uint32_t count,
                   int64_t width);

/* ---- Elements as numbers (numbers.c) ---- */

/* Booleans, signed integers, uint8, and floats of 16 bits or more. */
bool dtype_is_evaluated(enum dtype dtype);

/* Each converts as `Tensor.to` does. The arrays have the same sizes. */
void array_cast(const struct array *to, const struct array *from);
void load_reals(double *to, enum dtype dtype, const char *from, int64_t step, uint32_t count);
void load_integers(int64_t *to, enum dtype dtype, const char *from, int64_t step, uint32_t count);
void store_reals(char *to, int64_t step, enum dtype dtype, const double *from, uint32_t count);
void store_integers(char *to, int64_t step, enum dtype dtype, const int64_t *from, uint32_t count);

#endif
