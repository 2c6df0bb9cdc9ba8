/* The part of torch.linalg that needs no factorization. */
#include "passes/decompose/decomposition.h"

/* ---- Cross products ---- */

/* The three components along `dim`, starting with component `first`. */
static value_id rotated(struct builder *b, value_id x, int64_t dim, int64_t first) {
    value_id front = emit_narrow(b, x, dim, first, 3 - first);
    return emit_cat(b, TENSORS(front, emit_narrow(b, x, dim, 0, first)), dim);
}

static value_id linalg_cross(struct builder *b, value_id x, value_id y, int64_t dim) {
    value_id forward = emit_mul(b, x, rotated(b, y, dim, 1));
    value_id backward = emit_mul(b, rotated(b, x, dim, 1), y);
    return rotated(b, emit_sub(b, forward, backward), dim, 1);
}
DECOMPOSITION_PROMOTED(linalg_cross, TENSOR, TENSOR, INT);

/* With no dimension given, it is the first of size 3. */
static value_id cross(struct builder *b, value_id x, value_id y, sym dim) {
    for (int64_t d = 0; dim == SYM_NONE; d++) {
        sym size = size_of(b, x, d);
        if (!sym_proves_less(b->program->syms, 3, size) && size_constant(b, size) == 3) {
            dim = d;
        }
    }
    return emit(b, "linalg_cross", x, y, dim);
}
DECOMPOSITION(cross, TENSOR, TENSOR, OPTIONAL_SYM);

/* ---- Norms ---- */

static const char NEEDS_SVD[] = "This norm needs singular values, which Core ATen cannot compute.";

/* The orders 1 and -1 pick among the sums of the columns, and the infinite ones among the rows'. */
static value_id matrix_norm(struct builder *b, value_id x, double order, struct sym_list dims,
                            bool keepdim, enum dtype dtype) {
    decline_unless(b, dims.count == 2 && (fabs(order) == 1 || isinf(order)), NEEDS_SVD);
    int64_t summed = dim_of(b, x, dims.items[isinf(order) ? 1 : 0]);
    int64_t picked = dim_of(b, x, dims.items[isinf(order) ? 0 : 1]);
    value_id sums = emit(b, "linalg_vector_norm", x, 1, SYMS(summed), keepdim, dtype);
    picked -= !keepdim && picked > summed;
    return emit(b, "linalg_vector_norm", sums, copysign(INFINITY, order), SYMS(picked), keepdim);
}
DECOMPOSITION(matrix_norm, TENSOR, FLOAT, SYMS, BOOL, DTYPE);

static value_id named_norm(struct builder *b, value_id x, struct span name, struct sym_list dims,
                           bool keepdim, enum dtype dtype) {
    decline_unless(b, span_equal(name, SPAN("fro")), NEEDS_SVD);
    return emit(b, "linalg_vector_norm", x, 2, dims, keepdim, dtype);
}
DECOMPOSITION(named_norm, TENSOR, STRING, OPTIONAL_SYMS, BOOL, DTYPE);

/* An order means a matrix norm if there are two dimensions to reduce. */
static value_id norm(struct builder *b, value_id x, const struct argument *order,
                     struct sym_list dims, bool keepdim, enum dtype dtype) {
    if (order->kind == ARGUMENT_NONE) {
        return emit(b, "linalg_vector_norm", x, 2, dims, keepdim, dtype);
    }
    dims = dims.items ? dims : syms_range(b, 0, rank_of(b, x));
    return emit(b, dims.count == 2 ? "linalg_matrix_norm" : "linalg_vector_norm", x, order, dims,
                keepdim, dtype);
}
DECOMPOSITION(norm, TENSOR, ANY, OPTIONAL_SYMS, BOOL, DTYPE);

/* ---- Powers ---- */

static value_id matrix_power(struct builder *b, value_id x, int64_t exponent) {
    decline_unless(b, exponent >= 0, "It needs an inverse, which Core ATen cannot compute.");
    if (exponent == 0) {
        return emit_broadcast(b, emit(b, "eye", size_of(b, x, -1), dtype_of(b, x)), sizes_of(b, x));
    }
    if (exponent == 1) {
        return x;
    }
    value_id even = matrix_power(b, emit_matmul(b, x, x), exponent / 2);
    return exponent % 2 ? emit_matmul(b, even, x) : even;
}
DECOMPOSITION(matrix_power, TENSOR, INT);

static value_id linalg_vander(struct builder *b, value_id x, sym columns) {
    enum dtype dtype = dtype_of_sum(dtype_of(b, x));
    decline_unless(b, dtype_category(dtype) != CATEGORY_COMPLEX, "Its operand is complex.");
    value_id bases = emit_cast(b, rank_of(b, x) ? x : emit_flatten(b, x), dtype);
    value_id exponents =
        emit_arange(b, columns == SYM_NONE ? size_of(b, x, -1) : columns, DTYPE_INT64);
    return emit_pow(b, emit_unsqueeze(b, bases, -1), exponents);
}
DECOMPOSITION(linalg_vander, TENSOR, OPTIONAL_SYM);

static value_id vander(struct builder *b, value_id x, sym columns, bool increasing) {
    value_id powers = linalg_vander(b, x, columns);
    return increasing ? powers : emit(b, "flip", powers, SYMS(1));
}
DECOMPOSITION(vander, TENSOR, OPTIONAL_SYM, BOOL);

const struct kernel_entry linear_algebra_decompositions[] = {
    {&linalg_cross_kernel, "linalg_cross"},
    {&cross_kernel, "cross"},
    {&matrix_norm_kernel, "linalg_matrix_norm"},
    {&named_norm_kernel, "linalg_matrix_norm.str_ord linalg_norm.ord_str"},
    {&norm_kernel, "linalg_norm"},
    {&matrix_power_kernel, "linalg_matrix_power matrix_power"},
    {&linalg_vander_kernel, "linalg_vander"},
    {&vander_kernel, "vander"},
    {0},
};
