#include "passes/verify/equivalence/tensor.h"

struct tensor *tensor_view(struct check *check, const struct tensor *base, uint32_t rank) {
    check_require(check, rank <= MAX_RANK);
    struct tensor *view = COPY_ARRAY(check->context, struct tensor, base, 1);
    view->rank = rank;
    view->dimensions = NEW_ARRAY(check->context, struct dimension, rank + 1);
    return view;
}

struct tensor *tensor_alias(struct check *check, const struct tensor *base) {
    struct tensor *view = tensor_view(check, base, base->rank);
    for (uint32_t i = 0; i < base->rank; i++) {
        view->dimensions[i] = base->dimensions[i];
    }
    return view;
}

int64_t tensor_count(struct check *check, const struct tensor *tensor) {
    int64_t count = 1;
    for (uint32_t i = 0; i < tensor->rank; i++) {
        check_require(check, tensor->dimensions[i].size >= 0);
        count = check_multiply_add(check, count, tensor->dimensions[i].size, 0);
    }
    return count;
}

int64_t tensor_end(struct check *check, const struct tensor *tensor) {
    int64_t width = dtype_width(tensor->coding.dtype);
    if (width == 0) {
        check_give_up(check, "A tensor has a dtype that we do not know.");
    }
    int64_t last = check_multiply_add(check, tensor->offset, 1, 0);
    int64_t count = 1;
    for (uint32_t i = 0; i < tensor->rank; i++) {
        struct dimension dimension = tensor->dimensions[i];
        check_require(check, (dimension.size | dimension.stride) >= 0);
        check_multiply_add(check, dimension.size | dimension.stride, 1, 0);
        last = check_multiply_add(check, dimension.size - 1, dimension.stride, last);
        count = check_multiply_add(check, count, dimension.size, 0);
    }
    if (count == 0) {
        return 0;
    }
    check_require(check, tensor->offset >= 0);
    return (last + 1) * width;
}

bool tensor_same_sizes(const struct tensor *a, const struct tensor *b) {
    bool same = a->rank == b->rank;
    for (uint32_t i = 0; same && i < a->rank; i++) {
        same = a->dimensions[i].size == b->dimensions[i].size;
    }
    return same;
}

uint32_t tensor_dimension(struct check *check, uint32_t rank, int64_t dim) {
    int64_t count = rank ? rank : 1;
    check_require(check, dim >= -count && dim < count);
    return dim < 0 ? dim + count : dim;
}

/* ---- Dense layouts ---- */

void tensor_require_format_rank(struct check *check, uint32_t rank, int64_t format) {
    check_require(check, format != MEMORY_CHANNELS_LAST || rank == 4);
    check_require(check, format != MEMORY_CHANNELS_LAST_3D || rank == 5);
}

void tensor_format_order(struct check *check, uint32_t rank, int64_t format, uint32_t *order) {
    tensor_require_format_rank(check, rank, format);
    bool channels_last = format == MEMORY_CHANNELS_LAST || format == MEMORY_CHANNELS_LAST_3D;
    for (uint32_t i = 0; i < rank; i++) {
        order[i] = !channels_last || i == 0 ? i : i % (rank - 1) + 1;
    }
}

void tensor_memory_order(const struct tensor *tensor, uint32_t *order) {
    const struct dimension *dimensions = tensor->dimensions;
    for (uint32_t i = 0; i < tensor->rank; i++) {
        uint32_t place = i;
        for (; place > 0 && dimensions[order[place - 1]].stride < dimensions[i].stride; place--) {
            order[place] = order[place - 1];
        }
        order[place] = i;
    }
}

void tensor_pack(struct check *check, struct tensor *tensor, const uint32_t *order) {
    int64_t stride = 1;
    for (uint32_t i = tensor->rank; i-- > 0;) {
        struct dimension *dimension = &tensor->dimensions[order ? order[i] : i];
        dimension->stride = stride;
        stride = check_multiply_add(check, stride, dimension->size ? dimension->size : 1, 0);
    }
}

bool tensor_is_packed(struct check *check, const struct tensor *tensor, const uint32_t *order) {
    if (tensor_count(check, tensor) == 0) {
        return true;
    }
    int64_t stride = 1;
    for (uint32_t i = tensor->rank; i-- > 0;) {
        struct dimension dimension = tensor->dimensions[order ? order[i] : i];
        if (dimension.size != 1 && dimension.stride != stride) {
            return false;
        }
        stride *= dimension.size;
    }
    return true;
}

bool tensor_is_spread(const struct tensor *tensor) {
    uint32_t order[MAX_RANK];
    tensor_memory_order(tensor, order);
    int64_t extent = 1;
    for (uint32_t i = tensor->rank; i-- > 0;) {
        struct dimension dimension = tensor->dimensions[order[i]];
        if (dimension.size > 1) {
            if (dimension.stride < extent) {
                return false;
            }
            extent += (dimension.size - 1) * dimension.stride;
        }
    }
    return true;
}

/* ---- Views ---- */

void tensor_insert_dimension(struct check *check, struct tensor *tensor, uint32_t place,
                             struct dimension dimension) {
    check_require(check, tensor->rank < MAX_RANK);
    memmove(tensor->dimensions + place + 1, tensor->dimensions + place,
            (tensor->rank++ - place) * sizeof dimension);
    tensor->dimensions[place] = dimension;
}

void tensor_remove_dimension(struct tensor *tensor, uint32_t place) {
    memmove(tensor->dimensions + place, tensor->dimensions + place + 1,
            (--tensor->rank - place) * sizeof *tensor->dimensions);
}

void tensor_narrow(struct check *check, struct tensor *tensor, uint32_t dim, int64_t start,
                   int64_t length) {
    struct dimension *dimension = &tensor->dimensions[dim];
    check_require(check, dim < tensor->rank && start >= 0 && length >= 0 &&
                             length <= dimension->size - start);
    tensor->offset = check_multiply_add(check, start, dimension->stride, tensor->offset);
    dimension->size = length;
}

struct tensor *tensor_broadcast(struct check *check, const struct tensor *tensor,
                                const struct tensor *shape) {
    struct tensor *view = tensor_view(check, tensor, shape->rank);
    for (uint32_t i = 0; i < shape->rank; i++) {
        view->dimensions[i].size = shape->dimensions[i].size;
    }
    for (uint32_t back = 1; back <= tensor->rank; back++) {
        struct dimension dimension = tensor->dimensions[tensor->rank - back];
        if (back <= view->rank && view->dimensions[view->rank - back].size == dimension.size) {
            view->dimensions[view->rank - back] = dimension;
        } else if (dimension.size != 1) {
            return NULL;
        }
    }
    return view;
}

/* Goes from the innermost dimension out. Each new one is cut from a run of old dimensions that
 * continue each other in memory, and none may straddle two runs. */
struct tensor *tensor_reshape(struct check *check, const struct tensor *tensor,
                              const struct tensor *shape) {
    check_require(check, tensor_count(check, tensor) == tensor_count(check, shape));
    struct tensor *view = tensor_view(check, tensor, shape->rank);
    bool is_empty = tensor_count(check, tensor) == 0;
    struct dimension run = {1, 1};
    uint32_t unused = tensor->rank;
    for (uint32_t i = shape->rank; i-- > 0;) {
        int64_t size = shape->dimensions[i].size;
        while (!is_empty && run.size % size != 0) {
            struct dimension next = tensor->dimensions[--unused];
            if (run.size == 1) {
                run = next;
            } else if (next.size == 1 || next.stride == run.size * run.stride) {
                run.size *= next.size;
            } else {
                return NULL;
            }
        }
        view->dimensions[i] = (struct dimension){size, run.stride};
        if (!is_empty) {
            run = (struct dimension){run.size / size, run.stride * size};
        }
    }
    return view;
}
