/* The constant operators that are no formula over elements: ranges, joins, lookups and sums. */
#include "passes/constants/evaluation.h"
#include "passes/ops/promotion.h"
#include "passes/ops/step.h"

static uint32_t dim_within(const struct evaluation *evaluation, int64_t dim, uint32_t rank) {
    evaluation_require(evaluation, dim >= -(int64_t)rank && dim < rank);
    return (uint32_t)(dim < 0 ? dim + rank : dim);
}

static int64_t count_of(const struct array *array) {
    int64_t count = 1;
    for (uint32_t d = 0; d < array->rank; d++) {
        count *= array->sizes[d];
    }
    return count;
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

static void assign(const struct evaluation *evaluation, const struct array *to, struct array from) {
    evaluation_require(evaluation, from.dtype == to->dtype);
    evaluation_broadcast(evaluation, &from, to);
    array_copy(to, &from);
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

static void evaluate_cat(struct evaluation *evaluation, const struct argument *pieces,
                         int64_t axis) {
    struct array window = evaluation->result;
    uint32_t dim = dim_within(evaluation, axis, window.rank);
    int64_t left = window.sizes[dim];
    FOR_EACH_LEAF (leaf, pieces, 1) {
        struct array piece = evaluation_operand(evaluation, leaf->value);
        if (count_of(&piece)) {
            evaluation_require(evaluation, piece.rank == window.rank && piece.sizes[dim] <= left);
            left -= window.sizes[dim] = piece.sizes[dim];
            assign(evaluation, &window, piece);
            window.data += window.sizes[dim] * window.strides[dim];
        }
    }
    evaluation_require(evaluation, left == 0);
}
KERNEL(evaluation, evaluate_cat, ANY, INT);

static void evaluate_scatter(struct evaluation *evaluation, value_id whole, value_id part) {
    const struct step *step = evaluation->node->step;
    struct array window = evaluation->result;
    assign(evaluation, &window, evaluation_operand(evaluation, whole));
    evaluation_require(evaluation, step != NULL);
    sym first = step_first(evaluation->program, step, program_type(evaluation->program, whole));
    window.sizes[step->dim] = step_length(step);
    if (step_length(step) > 0) {
        window.data += first * window.strides[step->dim];
        window.strides[step->dim] *= step_length(step) > 1 ? step->stride : 0;
        window = without_dims(window, step->dim, step->kind == STEP_SELECT);
        assign(evaluation, &window, evaluation_operand(evaluation, part));
    }
}
KERNEL(evaluation, evaluate_scatter, TENSOR, TENSOR);

/* ---- Lookups ---- */

/* The `count` indexes, broadcast together, choose along the dimensions of `table` from `dim` on. */
static void look_up(struct evaluation *evaluation, struct array table, uint32_t dim,
                    struct array *indexes, uint32_t count, bool wraps) {
    const struct array *result = &evaluation->result;
    evaluation_require(evaluation, dim + count <= table.rank && result->rank + count >= table.rank);
    struct array places = *result;
    uint32_t index_rank = result->rank + count - table.rank;
    places = without_dims(without_dims(places, 0, dim), index_rank, table.rank - dim - count);
    for (uint32_t i = 0; i < count; i++) {
        evaluation_require(evaluation,
                           indexes[i].dtype == DTYPE_INT64 || indexes[i].dtype == DTYPE_INT32);
        evaluation_broadcast(evaluation, &indexes[i], &places);
    }
    struct array to = without_dims(*result, dim, index_rank);
    struct array from = without_dims(table, dim, count);
    for (int64_t position = 0; position < count_of(&places); position++) {
        to.data = element_at(&places, position);
        from.data = table.data;
        for (uint32_t i = 0; i < count; i++) {
            int64_t index;
            load_integers(&index, indexes[i].dtype, element_at(&indexes[i], position), 0, 1);
            index += wraps && index < 0 ? table.sizes[dim + i] : 0;
            evaluation_require(evaluation, index >= 0 && index < table.sizes[dim + i]);
            from.data += index * table.strides[dim + i];
        }
        assign(evaluation, &to, from);
    }
}

static void evaluate_index_select(struct evaluation *evaluation, value_id self, int64_t dim,
                                  value_id index) {
    struct array table = evaluation_operand(evaluation, self);
    struct array indexes = evaluation_operand(evaluation, index);
    look_up(evaluation, table, dim_within(evaluation, dim, table.rank), &indexes, 1, false);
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
            indexes[count++] = evaluation_operand(evaluation, list->items[i].value);
        }
    }
    look_up(evaluation, evaluation_operand(evaluation, self), dim, indexes, count, true);
}
KERNEL(evaluation, evaluate_index, TENSOR, ANY);

/* ---- Sums of floats ---- */

static void add_up(struct evaluation *evaluation, value_id self, const struct argument *dims,
                   bool averages) {
    struct array kept = evaluation_operand(evaluation, self);
    struct array summed = kept;
    bool all = dims->kind != ARGUMENT_LIST || !dims->count;
    bool is_summed[MAX_RANK] = {0};
    for (uint32_t i = 0; !all && i < dims->count; i++) {
        is_summed[dim_within(evaluation, dims->items[i].integer, kept.rank)] = true;
    }
    for (uint32_t d = 0; d < kept.rank; d++) {
        (all || is_summed[d] ? &kept : &summed)->sizes[d] = 1;
    }
    const struct array *result = &evaluation->result;
    evaluation_require(evaluation, dtype_is_inexact(result->dtype) && result->dtype == kept.dtype &&
                                       count_of(&kept) == count_of(result));
    for (int64_t position = 0; position < count_of(result); position++) {
        double sum = 0;
        struct rows rows;
        summed.data = element_at(&kept, position);
        for (rows_start(&rows, &summed, 1); rows_next(&rows);) {
            double reals[ROW_LENGTH];
            context_poll(evaluation->program->context);
            load_reals(reals, summed.dtype, rows.starts[0], rows.steps[0], rows.length);
            for (uint32_t i = 0; i < rows.length; i++) {
                sum += reals[i];
            }
        }
        sum /= averages ? (double)count_of(&summed) : 1;
        store_reals(element_at(result, position), 0, result->dtype, &sum, 1);
    }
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
    struct array left = evaluation_operand(evaluation, self);
    struct array right = evaluation_operand(evaluation, other);
    const struct array *result = &evaluation->result;
    uint32_t rank = result->rank;
    evaluation_require(evaluation, rank >= 2 && left.rank == rank && right.rank == rank &&
                                       dtype_is_inexact(result->dtype));
    int64_t depth = left.sizes[rank - 1];
    int64_t left_step = left.strides[rank - 1];
    int64_t right_step = right.strides[rank - 2];
    evaluation_require(evaluation, right.sizes[rank - 2] == depth &&
                                       depth <= MAX_PRODUCTS / (count_of(result) + 1));
    left.sizes[rank - 1] = right.sizes[rank - 2] = 1;
    evaluation_broadcast(evaluation, &left, result);
    evaluation_broadcast(evaluation, &right, result);
    for (int64_t position = 0; position < count_of(result); position++) {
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
