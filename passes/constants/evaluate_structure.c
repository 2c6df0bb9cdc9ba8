/* The constant operators that are no formula over elements: ranges, joins, lookups and sums. */
#include "passes/constants/evaluation.h"
#include "passes/ops/promotion.h"
#include "passes/ops/step.h"

static uint32_t dim_within(const struct evaluation *evaluation, int64_t dim, uint32_t rank) {
    evaluation_require(evaluation, dim >= -(int64_t)rank && dim < rank);
    return (uint32_t)(dim < 0 ? dim + rank : dim);
}

/* The element at this position in the order of indexes. */
static char *element_at(const struct array *array, int64_t position) {
    char *element = array->data;
    for (uint32_t d = array->rank; d-- > 0; position /= array->sizes[d]) {
        element += position % array->sizes[d] * array->strides[d];
    }
    return element;
}

static struct array without_dims(struct array array, uint32_t first, uint32_t count) {
    array.rank -= count;
    memmove(array.sizes + first, array.sizes + first + count,
            (array.rank - first) * sizeof(int64_t));
    memmove(array.strides + first, array.strides + first + count,
            (array.rank - first) * sizeof(int64_t));
    return array;
}

static void assign(const struct evaluation *evaluation, const struct array *to, struct part from) {
    evaluation_require(evaluation, from.shape.dtype == to->dtype);
    evaluation_broadcast(evaluation, &from.shape, to->sizes, to->rank);
    part_read(evaluation->heap, &from, to);
}

static struct array load(const struct evaluation *evaluation, value_id value) {
    return part_load(evaluation->heap, evaluation_operand(evaluation, value));
}

static double real_at(const struct array *array, int64_t offset) {
    double real;
    load_reals(&real, array->dtype, array->data + offset, 0, 1);
    return real;
}

static void evaluate_arange(struct evaluation *evaluation, const struct node *node) {
    const struct array *result = &evaluation->result;
    const struct argument *start = &node->arguments[0];
    const struct argument *step = &node->arguments[2];
    bool is_real = start->kind == ARGUMENT_FLOAT || step->kind == ARGUMENT_FLOAT;
    evaluation_require(evaluation,
                       result->rank == 1 && (!is_real || dtype_is_inexact(result->dtype)));
    for (int64_t i = 0; i < result->sizes[0]; i++) {
        char *element = result->data + i * result->strides[0];
        if (is_real) {
            double real = argument_to_double(start) + (double)i * argument_to_double(step);
            store_reals(element, 0, result->dtype, &real, 1);
        } else {
            int64_t integer =
                (int64_t)((uint64_t)start->integer + (uint64_t)i * (uint64_t)step->integer);
            store_integers(element, 0, result->dtype, &integer, 1);
        }
    }
}
BOXED_KERNEL(evaluation, evaluate_arange);

/* Some indexes along one dimension of the whole result. */
struct slice {
    uint32_t dim;
    int64_t first;
    int64_t length;
    int64_t stride;
};

/* How many of a slice's indexes lie below `index`. */
static int64_t count_below(struct slice slice, int64_t index) {
    int64_t count = index > slice.first ? (index - slice.first - 1) / slice.stride + 1 : 0;
    return count < slice.length ? count : slice.length;
}

/* Assigns to a slice of the whole result, as far as that lies in `result`. */
static void assign_slice(const struct evaluation *evaluation, struct slice slice,
                         struct part from) {
    struct array to = evaluation->result;
    int64_t origin = evaluation->origin[slice.dim];
    int64_t skipped = count_below(slice, origin);
    int64_t length = count_below(slice, origin + to.sizes[slice.dim]) - skipped;
    if (!length) {
        return;
    }
    int64_t sizes[MAX_RANK];
    memcpy(sizes, evaluation->whole->sizes, to.rank * sizeof *sizes);
    sizes[slice.dim] = slice.length;
    evaluation_broadcast(evaluation, &from.shape, sizes, to.rank);
    array_narrow(&to, slice.dim, slice.first + skipped * slice.stride - origin, length);
    to.strides[slice.dim] *= length > 1 ? slice.stride : 0;
    for (uint32_t d = 0; d < to.rank; d++) {
        part_narrow(&from, d, d == slice.dim ? skipped : evaluation->origin[d], to.sizes[d]);
    }
    assign(evaluation, &to, from);
}

static void evaluate_cat(struct evaluation *evaluation, const struct argument *pieces,
                         int64_t axis) {
    const struct tensor_type *whole = evaluation->whole;
    struct slice slice = {dim_within(evaluation, axis, whole->rank), .stride = 1};
    FOR_EACH_LEAF (leaf, pieces, 1) {
        struct part piece = evaluation_operand(evaluation, leaf->value);
        if (array_count(&piece.shape)) {
            evaluation_require(evaluation, piece.shape.rank == whole->rank);
            slice.length = piece.shape.sizes[slice.dim];
            evaluation_require(evaluation, slice.length <= whole->sizes[slice.dim] - slice.first);
            assign_slice(evaluation, slice, piece);
            slice.first += slice.length;
        }
    }
    evaluation_require(evaluation, slice.first == whole->sizes[slice.dim]);
}
KERNEL(evaluation, evaluate_cat, ANY, INT);

static void evaluate_scatter(struct evaluation *evaluation, value_id self, value_id source) {
    const struct step *step = evaluation->node->step;
    assign(evaluation, &evaluation->result,
           evaluation_window(evaluation, evaluation_operand(evaluation, self)));
    evaluation_require(evaluation, step && step->dim < evaluation->whole->rank);
    struct slice slice = {
        step->dim, step_first(evaluation->program, step, program_type(evaluation->program, self)),
        step_length(step), step_length(step) > 1 ? step->stride : 1};
    struct part from = evaluation_operand(evaluation, source);
    if (step->kind == STEP_SELECT) {
        /* It lacks the dimension, which broadcasting would add in front. */
        evaluation_require(evaluation, from.shape.rank < evaluation->whole->rank);
        uint32_t after = evaluation->whole->rank - 1 - step->dim;
        uint32_t at = from.shape.rank++;
        for (; at > 0 && after > 0; at--, after--) {
            from.shape.sizes[at] = from.shape.sizes[at - 1];
            from.shape.strides[at] = from.shape.strides[at - 1];
        }
        from.shape.sizes[at] = 1;
    }
    assign_slice(evaluation, slice, from);
}
KERNEL(evaluation, evaluate_scatter, TENSOR, TENSOR);

/* ---- Lookups ---- */

/* The `count` indexes, broadcast together, choose along the dimensions of `table` from `dim` on. */
static void look_up(struct evaluation *evaluation, struct part operand, uint32_t dim,
                    struct array *indexes, uint32_t count, bool wraps) {
    const struct array *result = &evaluation->result;
    const struct array table = operand.shape;
    evaluation_require(evaluation, dim + count <= table.rank && result->rank + count >= table.rank);
    struct array places = *result;
    uint32_t index_rank = result->rank + count - table.rank;
    places = without_dims(without_dims(places, 0, dim), index_rank, table.rank - dim - count);
    for (uint32_t i = 0; i < count; i++) {
        evaluation_require(evaluation,
                           indexes[i].dtype == DTYPE_INT64 || indexes[i].dtype == DTYPE_INT32);
        evaluation_broadcast(evaluation, &indexes[i], places.sizes, places.rank);
    }
    struct array to = without_dims(*result, dim, index_rank);
    struct part from = {operand.constant, .shape = without_dims(table, dim, count)};
    for (int64_t position = 0; position < array_count(&places); position++) {
        to.data = element_at(&places, position);
        from.offset = operand.offset;
        for (uint32_t i = 0; i < count; i++) {
            int64_t index;
            load_integers(&index, indexes[i].dtype, element_at(&indexes[i], position), 0, 1);
            index += wraps && index < 0 ? table.sizes[dim + i] : 0;
            evaluation_require(evaluation, index >= 0 && index < table.sizes[dim + i]);
            from.offset += index * table.strides[dim + i];
        }
        assign(evaluation, &to, from);
    }
}

static void evaluate_index_select(struct evaluation *evaluation, value_id self, int64_t dim,
                                  value_id index) {
    struct part table = evaluation_operand(evaluation, self);
    struct array indexes = load(evaluation, index);
    look_up(evaluation, table, dim_within(evaluation, dim, table.shape.rank), &indexes, 1, false);
}
KERNEL(evaluation, evaluate_index_select, TENSOR, INT, TENSOR);

static void evaluate_embedding(struct evaluation *evaluation, value_id weight, value_id index) {
    evaluate_index_select(evaluation, weight, 0, index);
}
KERNEL(evaluation, evaluate_embedding, TENSOR, TENSOR);

/* Only with the indexes next to each other. */
static void evaluate_index(struct evaluation *evaluation, value_id self,
                           const struct argument *list) {
    struct array indexes[MAX_ROW_ARRAYS];
    uint32_t dim = 0;
    uint32_t count = 0;
    for (uint32_t i = 0; i < list->count; i++) {
        if (list->items[i].kind == ARGUMENT_TENSOR) {
            dim = count ? dim : i;
            evaluation_require(evaluation, count < MAX_ROW_ARRAYS && i == dim + count);
            indexes[count++] = load(evaluation, list->items[i].value);
        }
    }
    look_up(evaluation, evaluation_operand(evaluation, self), dim, indexes, count, true);
}
KERNEL(evaluation, evaluate_index, TENSOR, ANY);

/* ---- Sums of floats ---- */

struct summation {
    enum dtype dtype;
    struct rows sums; /* for each element of the operand in turn, the sum that it belongs to */
    uint32_t done;    /* of the current row */
};

static void add_piece(void *data, struct span piece) {
    struct summation *summation = data;
    struct rows *sums = &summation->sums;
    int64_t width = dtype_width(summation->dtype);
    for (size_t left = piece.size / (size_t)width; left;) {
        if (summation->done == sums->length) {
            rows_next(sums);
            summation->done = 0;
        }
        uint32_t count = sums->length - summation->done;
        count = left < count ? (uint32_t)left : count;
        double reals[ROW_LENGTH];
        load_reals(reals, summation->dtype, piece.data, width, count);
        for (uint32_t i = 0; i < count; i++) {
            *(double *)(sums->starts[0] + summation->done++ * sums->steps[0]) += reals[i];
        }
        piece.data += count * width;
        left -= count;
    }
}

static void add_up(struct evaluation *evaluation, value_id self, const struct argument *dims,
                   bool averages) {
    const struct array *result = &evaluation->result;
    const struct part operand = evaluation_operand(evaluation, self);
    struct array sums = operand.shape;
    bool all = dims->kind != ARGUMENT_LIST || !dims->count;
    for (uint32_t i = 0; i < (all ? sums.rank : dims->count); i++) {
        sums.sizes[all ? i : dim_within(evaluation, dims->items[i].integer, sums.rank)] = 1;
    }
    int64_t count = array_count(result);
    evaluation_require(evaluation, dtype_is_inexact(result->dtype) && result->dtype == sums.dtype &&
                                       array_count(&sums) == count);
    sums.dtype = DTYPE_FLOAT64;
    size_t size = (size_t)array_bytes(&sums);
    double *totals = memset(heap_push(evaluation->heap, size), 0, size);
    array_lay_out(&sums, (char *)totals);
    array_broadcast(&sums, operand.shape.sizes, sums.rank);
    struct summation summation = {.dtype = result->dtype};
    rows_start(&summation.sums, &sums, 1);
    constant_write(operand.constant, (struct sink){add_piece, &summation});
    int64_t terms = array_count(&operand.shape) / count;
    for (int64_t i = 0; averages && i < count; i++) {
        totals[i] /= (double)terms;
    }
    store_reals(result->data, dtype_width(result->dtype), result->dtype, totals, (uint32_t)count);
}

static void evaluate_sum(struct evaluation *evaluation, value_id self,
                         const struct argument *dims) {
    add_up(evaluation, self, dims, false);
}
KERNEL(evaluation, evaluate_sum, TENSOR, ANY);

static void evaluate_mean(struct evaluation *evaluation, value_id self,
                          const struct argument *dims) {
    add_up(evaluation, self, dims, true);
}
KERNEL(evaluation, evaluate_mean, TENSOR, ANY);

enum {
    MAX_PRODUCTS = 1 << 22
};

static void evaluate_matmul(struct evaluation *evaluation, value_id self, value_id other) {
    struct array left = evaluation_operand(evaluation, self).shape;
    struct array right = evaluation_operand(evaluation, other).shape;
    const struct array *result = &evaluation->result;
    uint32_t rank = result->rank;
    evaluation_require(evaluation, rank >= 2 && left.rank == rank && right.rank == rank &&
                                       dtype_is_inexact(result->dtype));
    int64_t depth = left.sizes[rank - 1];
    evaluation_require(evaluation, right.sizes[rank - 2] == depth &&
                                       depth <= MAX_PRODUCTS / (array_count(result) + 1));
    left = load(evaluation, self);
    right = load(evaluation, other);
    int64_t left_step = left.strides[rank - 1];
    int64_t right_step = right.strides[rank - 2];
    left.sizes[rank - 1] = right.sizes[rank - 2] = 1;
    evaluation_broadcast(evaluation, &left, result->sizes, rank);
    evaluation_broadcast(evaluation, &right, result->sizes, rank);
    for (int64_t position = 0; position < array_count(result); position++) {
        int64_t row = element_at(&left, position) - left.data;
        int64_t column = element_at(&right, position) - right.data;
        double sum = 0;
        context_poll(evaluation->program->context);
        for (int64_t k = 0; k < depth; k++) {
            sum += real_at(&left, row + k * left_step) * real_at(&right, column + k * right_step);
        }
        store_reals(element_at(result, position), 0, result->dtype, &sum, 1);
    }
}
KERNEL(evaluation, evaluate_matmul, TENSOR, TENSOR);

bool evaluation_is_product(const struct node *node) {
    return node->op->kernels[KEY_EVALUATE] == &evaluate_matmul_kernel;
}

const struct kernel_entry evaluation_structure_kernels[] = {
    {&evaluate_arange_kernel, "arange.start_step"},
    {&evaluate_cat_kernel, "cat"},
    {&evaluate_scatter_kernel, "slice_scatter select_scatter"},
    {&evaluate_index_select_kernel, "index_select"},
    {&evaluate_embedding_kernel, "embedding"},
    {&evaluate_index_kernel, "index.Tensor"},
    {&evaluate_sum_kernel, "sum.dim_IntList"},
    {&evaluate_mean_kernel, "mean.dim"},
    {&evaluate_matmul_kernel, "mm bmm"},
    {0},
};
