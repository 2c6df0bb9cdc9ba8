/* Matrix products, in terms of mm, addmm and bmm. */
#include "passes/decompose/decomposition.h"

static value_id as_matrix(struct builder *b, value_id x) {
    return emit_view(b, x,
                     SYMS(syms_product(b, syms_slice(sizes_of(b, x), 0, -1)), size_of(b, x, -1)));
}

/* Gives the rows of a product the leading dimensions of `x` again. */
static value_id with_rows_of(struct builder *b, value_id x, value_id product) {
    return emit_unflatten(b, product, 0, syms_slice(sizes_of(b, x), 0, -1));
}

static value_id as_batch(struct builder *b, value_id x, struct sym_list batch) {
    struct sym_list matrix = syms_slice(sizes_of(b, x), -2, TO_END);
    value_id broadcast = emit_broadcast(b, x, syms_join(b, batch, matrix));
    return emit_view(b, broadcast, syms_join(b, SYMS(syms_product(b, batch)), matrix));
}

static value_id matmul(struct builder *b, value_id x, value_id y) {
    decline_unless(b, rank_of(b, x) && rank_of(b, y), "An operand has no dimension.");
    if (rank_of(b, y) == 1) {
        return emit_squeeze(b, matmul(b, x, emit_unsqueeze(b, y, 1)), -1);
    }
    if (rank_of(b, x) == 1) {
        return emit_squeeze(b, matmul(b, emit_unsqueeze(b, x, 0), y), -2);
    }
    struct sym_list batch_of_y = syms_slice(sizes_of(b, y), 0, -2);
    struct sym_list batch = syms_broadcast(b, syms_slice(sizes_of(b, x), 0, -2), batch_of_y);
    struct sym_list sizes = syms_join(b, batch, SYMS(size_of(b, x, -2), size_of(b, y, -1)));
    /* With one matrix on the right, the batch on the left is just more rows. */
    if (syms_product(b, batch_of_y) == 1 &&
        (rank_of(b, x) != 3 || rank_of(b, y) != 3 || batch.items[0] != 1)) {
        return emit_view(b, emit(b, "mm", as_matrix(b, x), as_matrix(b, y)), sizes);
    }
    return emit_view(b, emit(b, "bmm", as_batch(b, x, batch), as_batch(b, y, batch)), sizes);
}
DECOMPOSITION(matmul, TENSOR, TENSOR);

static value_id linear(struct builder *b, value_id x, value_id weight, value_id bias) {
    value_id transposed = emit_transpose(b, weight, 0, -1);
    if (bias && rank_of(b, weight) == 2 && rank_of(b, bias) <= 1) {
        return with_rows_of(b, x, emit(b, "addmm", bias, as_matrix(b, x), transposed));
    }
    value_id product = matmul(b, x, transposed);
    return bias ? emit_add(b, product, bias) : product;
}
DECOMPOSITION(linear, TENSOR, TENSOR, OPTIONAL_TENSOR);

/* result[..., o] = sum over i and j of x[..., i] * weight[o, i, j] * y[..., j] */
static value_id bilinear(struct builder *b, value_id x, value_id y, value_id weight,
                         value_id bias) {
    value_id result = emit(b, "einsum", "...i,oij,...j->...o", TENSORS(x, weight, y));
    return bias ? emit_add(b, result, bias) : result;
}
DECOMPOSITION(bilinear, TENSOR, TENSOR, TENSOR, OPTIONAL_TENSOR);

/* ---- beta * self + alpha * product ---- */

/* A factor takes the kind of the tensor that it scales. */
static value_id scaled(struct builder *b, value_id x, const struct argument *factor) {
    return emit_cast(b, emit_scale(b, x, factor), dtype_of(b, x));
}

/* With a beta of 0, `self` is not read, so a NaN in it does not spread. */
static value_id accumulate(struct builder *b, value_id self, value_id product,
                           const struct argument *beta, const struct argument *alpha) {
    value_id term = scaled(b, product, alpha);
    return argument_is_number(beta, 0) ? term : emit_add(b, term, scaled(b, self, beta));
}

static value_id baddbmm(struct builder *b, value_id self, value_id x, value_id y,
                        const struct argument *beta, const struct argument *alpha) {
    decline_unless(b, dtype_of(b, x) == dtype_of(b, y), "The dtypes of its operands differ.");
    value_id product = matmul(b, emit_widen(b, x), emit_widen(b, y));
    return emit_cast(b, accumulate(b, emit_widen(b, self), product, beta, alpha), dtype_of(b, x));
}
DECOMPOSITION(baddbmm, TENSOR, TENSOR, TENSOR, ANY, ANY);

/* A sum of products is one product of the matrices side by side and on top of each other. */
static value_id addbmm(struct builder *b, value_id self, value_id x, value_id y,
                       const struct argument *beta, const struct argument *alpha) {
    value_id right = as_matrix(b, y);
    value_id left =
        emit_view(b, emit_transpose(b, x, 0, 1), SYMS(size_of(b, x, 1), size_of(b, right, 0)));
    return emit(b, "addmm", self, left, right, beta, alpha);
}
DECOMPOSITION(addbmm, TENSOR, TENSOR, TENSOR, ANY, ANY);

static value_id outer(struct builder *b, value_id x, value_id y) {
    return emit_mul(b, emit_unsqueeze(b, x, 1), y);
}
DECOMPOSITION(outer, TENSOR, TENSOR);

static value_id addr(struct builder *b, value_id self, value_id x, value_id y,
                     const struct argument *beta, const struct argument *alpha) {
    enum dtype dtype =
        dtype_promote(dtype_of(b, self), dtype_promote(dtype_of(b, x), dtype_of(b, y)));
    value_id product = outer(b, emit_cast(b, x, dtype_to_opmath(dtype)), y);
    return emit_cast(b, accumulate(b, emit_widen(b, self), product, beta, alpha), dtype);
}
DECOMPOSITION(addr, TENSOR, TENSOR, TENSOR, ANY, ANY);

static value_id addmm_activation(struct builder *b, value_id self, value_id x, value_id y,
                                 const struct argument *beta, const struct argument *alpha,
                                 bool use_gelu) {
    return emit(b, use_gelu ? "gelu" : "relu", emit(b, "addmm", self, x, y, beta, alpha));
}
DECOMPOSITION(addmm_activation, TENSOR, TENSOR, TENSOR, ANY, ANY, BOOL);

static value_id integer_mm(struct builder *b, value_id x, value_id y) {
    return emit(b, "mm", emit_cast(b, x, DTYPE_INT32), emit_cast(b, y, DTYPE_INT32));
}
DECOMPOSITION(integer_mm, TENSOR, TENSOR);

/* ---- Contractions ---- */

static value_id conjugate(struct builder *b, value_id x) {
    return dtype_category(dtype_of(b, x)) == CATEGORY_COMPLEX ? emit(b, "_conj_physical", x) : x;
}

static value_id vecdot(struct builder *b, value_id x, value_id y, int64_t dim) {
    value_id products = emit_mul(b, emit_widen(b, conjugate(b, x)), emit_widen(b, y));
    return emit_cast(b, emit_sum(b, products, SYMS(dim), false), dtype_of(b, x));
}
DECOMPOSITION(vecdot, TENSOR, TENSOR, INT);

static value_id vdot(struct builder *b, value_id x, value_id y) {
    return vecdot(b, x, y, 0);
}
DECOMPOSITION(vdot, TENSOR, TENSOR);

/* The dimensions of `x` that are not among `dims`. */
static struct sym_list other_dims(struct builder *b, value_id x, struct sym_list dims) {
    uint64_t taken = 0;
    for (uint32_t i = 0; i < dims.count; i++) {
        taken |= UINT64_C(1) << dim_of(b, x, dims.items[i]);
    }
    struct sym_list others = NO_SYMS;
    for (int64_t d = 0; d < rank_of(b, x); d++) {
        others = taken >> d & 1 ? others : syms_join(b, others, SYMS(d));
    }
    return others;
}

static value_id tensordot(struct builder *b, value_id x, value_id y, struct sym_list dims_of_x,
                          struct sym_list dims_of_y) {
    struct sym_list kept = other_dims(b, x, dims_of_x);
    value_id left = emit_reorder(b, x, syms_join(b, kept, dims_of_x));
    value_id right = emit_reorder(b, y, syms_join(b, dims_of_y, other_dims(b, y, dims_of_y)));
    struct sym_list rows = syms_slice(sizes_of(b, left), 0, kept.count);
    struct sym_list columns = syms_slice(sizes_of(b, right), dims_of_y.count, TO_END);
    struct sym_list inner = syms_broadcast(b, syms_slice(sizes_of(b, left), kept.count, TO_END),
                                           syms_slice(sizes_of(b, right), 0, dims_of_y.count));
    left = emit_broadcast(b, left, syms_join(b, rows, inner));
    right = emit_broadcast(b, right, syms_join(b, inner, columns));
    left = emit_view(b, left, SYMS(syms_product(b, rows), syms_product(b, inner)));
    right = emit_view(b, right, SYMS(syms_product(b, inner), syms_product(b, columns)));
    return emit_view(b, emit(b, "mm", left, right), syms_join(b, rows, columns));
}
DECOMPOSITION(tensordot, TENSOR, TENSOR, SYMS, SYMS);

static value_id inner(struct builder *b, value_id x, value_id y) {
    return rank_of(b, x) && rank_of(b, y) ? tensordot(b, x, y, SYMS(-1), SYMS(-1))
                                          : emit_mul(b, x, y);
}
DECOMPOSITION(inner, TENSOR, TENSOR);

/* Each dimension of `x` goes in front of the matching one of `y`. */
static value_id kron(struct builder *b, value_id x, value_id y) {
    struct sym_list of_x = NO_SYMS;
    struct sym_list of_y = NO_SYMS;
    struct sym_list sizes = NO_SYMS;
    for (int64_t back = rank_of(b, x) > rank_of(b, y) ? rank_of(b, x) : rank_of(b, y); back > 0;
         back--) {
        sym blocks = back <= rank_of(b, x) ? size_of(b, x, -back) : 1;
        sym block = back <= rank_of(b, y) ? size_of(b, y, -back) : 1;
        of_x = syms_join(b, of_x, SYMS(blocks, 1));
        of_y = syms_join(b, of_y, SYMS(1, block));
        sizes = syms_join(b, sizes, SYMS(size_mul(b, blocks, block)));
    }
    return emit_view(b, emit_mul(b, emit_view(b, x, of_x), emit_view(b, y, of_y)), sizes);
}
DECOMPOSITION(kron, TENSOR, TENSOR);

static value_id chain(struct builder *b, struct tensor_list matrices) {
    decline_unless(b, matrices.count > 0, "There is no matrix.");
    value_id product = matrices.items[0];
    for (uint32_t i = 1; i < matrices.count; i++) {
        product = emit_matmul(b, product, matrices.items[i]);
    }
    return product;
}
DECOMPOSITION(chain, TENSORS);

const struct kernel_entry product_decompositions[] = {
    {&matmul_kernel, "matmul linalg_matmul mv dot"},
    {&linear_kernel, "linear"},
    {&bilinear_kernel, "bilinear"},
    {&baddbmm_kernel, "baddbmm addmv"},
    {&addbmm_kernel, "addbmm"},
    {&outer_kernel, "outer ger"},
    {&addr_kernel, "addr"},
    {&addmm_activation_kernel, "_addmm_activation"},
    {&integer_mm_kernel, "_int_mm"},
    {&vecdot_kernel, "linalg_vecdot"},
    {&vdot_kernel, "vdot"},
    {&tensordot_kernel, "tensordot"},
    {&inner_kernel, "inner"},
    {&kron_kernel, "kron"},
    {&chain_kernel, "chain_matmul linalg_multi_dot"},
    {0},
};
