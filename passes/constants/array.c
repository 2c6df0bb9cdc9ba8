#include "passes/constants/array.h"

int64_t array_count(const struct array *array) {
    int64_t count = 1;
    for (uint32_t d = 0; d < array->rank; d++) {
        count *= array->sizes[d];
    }
    return count;
}

void array_lay_out(struct array *array, char *data) {
    int64_t stride = dtype_width(array->dtype);
    for (uint32_t d = array->rank; d-- > 0; stride *= array->sizes[d]) {
        array->strides[d] = stride;
    }
    array->data = data;
}

void array_narrow(struct array *array, uint32_t dim, int64_t start, int64_t length) {
    array->data += start * array->strides[dim];
    array->sizes[dim] = length;
}

void array_broadcast(struct array *array, const int64_t *sizes, uint32_t rank) {
    uint32_t added = rank - array->rank;
    for (uint32_t d = rank; d-- > 0;) {
        bool kept = d >= added && array->sizes[d - added] != 1;
        array->strides[d] = kept ? array->strides[d - added] : 0;
        array->sizes[d] = sizes[d];
    }
    array->rank = rank;
}

/* The merged dimensions are numbered from the innermost. */
void rows_start(struct rows *rows, const struct array *arrays, uint32_t count) {
    *rows = (struct rows){.count = count, .rank = 1, .sizes = {1}};
    for (uint32_t d = arrays->rank; d-- > 0;) {
        int64_t size = arrays->sizes[d];
        uint32_t inner = rows->rank - 1;
        bool merges = true;
        for (uint32_t a = 0; a < count; a++) {
            merges &= arrays[a].strides[d] == rows->strides[inner][a] * rows->sizes[inner];
        }
        rows->done |= size == 0;
        if (merges || size == 1) {
            rows->sizes[inner] *= size;
            continue;
        }
        uint32_t outer = rows->sizes[inner] == 1 ? inner : rows->rank++;
        rows->sizes[outer] = size;
        for (uint32_t a = 0; a < count; a++) {
            rows->strides[outer][a] = arrays[a].strides[d];
        }
    }
    for (uint32_t a = 0; a < count; a++) {
        rows->starts[a] = arrays[a].data;
        rows->steps[a] = rows->strides[0][a];
    }
}

bool rows_next(struct rows *rows) {
    int64_t by = rows->length;
    for (uint32_t d = 0; !rows->done; by = 1) {
        bool wraps = rows->index[d] + by == rows->sizes[d];
        by = wraps ? -rows->index[d] : by;
        rows->index[d] += by;
        for (uint32_t a = 0; a < rows->count; a++) {
            rows->starts[a] += by * rows->strides[d][a];
        }
        if (!wraps) {
            int64_t left = rows->sizes[0] - rows->index[0];
            rows->length = left < ROW_LENGTH ? (uint32_t)left : ROW_LENGTH;
            return true;
        }
        rows->done = ++d == rows->rank;
    }
    return false;
}

ALWAYS_INLINE void copy_each(char *to, int64_t to_step, const char *from, int64_t from_step,
                             uint32_t count, int64_t width) {
    for (uint32_t i = 0; i < count; i++) {
        memcpy(to + i * to_step, from + i * from_step, (size_t)width);
    }
}

/* A constant width makes each element one move. */
void elements_copy(char *to, int64_t to_step, const char *from, int64_t from_step, uint32_t count,
                   int64_t width) {
    if (to_step == width && from_step == width) {
        memcpy(to, from, count * (size_t)width);
    } else if (width == 4) {
        copy_each(to, to_step, from, from_step, count, 4);
    } else if (width == 2) {
        copy_each(to, to_step, from, from_step, count, 2);
    } else if (width == 1) {
        copy_each(to, to_step, from, from_step, count, 1);
    } else {
        copy_each(to, to_step, from, from_step, count, width);
    }
}

void array_copy(const struct array *to, const struct array *from) {
    struct rows rows;
    for (rows_start(&rows, (struct array[]){*to, *from}, 2); rows_next(&rows);) {
        elements_copy(rows.starts[0], rows.steps[0], rows.starts[1], rows.steps[1], rows.length,
                      dtype_width(to->dtype));
    }
}
