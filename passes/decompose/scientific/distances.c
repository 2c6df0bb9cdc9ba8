/* Distances between vectors, and limits on their lengths. */
#include "passes/decompose/decomposition.h"

static value_id dist(struct builder *b, value_id x, value_id y, double p) {
    return emit(b, "linalg_vector_norm", emit_sub(b, x, y), p);
}
DECOMPOSITION(dist, TENSOR, TENSOR, FLOAT);

static value_id pairwise_distance(struct builder *b, value_id x, value_id y, double p, double eps,
                                  bool keepdim) {
    return emit(b, "linalg_vector_norm", emit_add(b, emit_sub(b, x, y), eps), p, SYMS(-1), keepdim);
}
DECOMPOSITION(pairwise_distance, TENSOR, TENSOR, FLOAT, FLOAT, BOOL);

static value_id cdist(struct builder *b, value_id x, value_id y, double p, sym mode) {
    return emit(b, "_cdist_forward", x, y, p, mode);
}
DECOMPOSITION_IN_FLOAT(cdist, TENSOR, TENSOR, FLOAT, OPTIONAL_SYM);

static value_id euclidean_dist(struct builder *b, value_id x, value_id y) {
    return cdist(b, x, y, 2, SYM_NONE);
}
DECOMPOSITION_IN_FLOAT(euclidean_dist, TENSOR, TENSOR);

static value_id pdist(struct builder *b, value_id x, double p) {
    return emit(b, "_pdist_forward", contiguous(x), p);
}
DECOMPOSITION_IN_FLOAT(pdist, TENSOR, FLOAT);

static value_id unit_vectors(struct builder *b, value_id x, int64_t dim, double eps) {
    return emit_div(b, x, emit_max(b, emit(b, "linalg_vector_norm", x, 2, SYMS(dim), true), eps));
}

/* The operands broadcast first, which changes the length of one that is stretched along `dim`. */
static value_id cosine_similarity(struct builder *b, value_id x, value_id y, int64_t dim,
                                  double eps) {
    struct sym_list sizes = syms_broadcast(b, sizes_of(b, x), sizes_of(b, y));
    value_id products = emit_mul(b, unit_vectors(b, emit_broadcast(b, x, sizes), dim, eps),
                                 unit_vectors(b, emit_broadcast(b, y, sizes), dim, eps));
    return emit_sum(b, products, SYMS(dim), false);
}
DECOMPOSITION_IN_FLOAT(cosine_similarity, TENSOR, TENSOR, INT, FLOAT);

/* Scales down each slice along `dim` whose norm is above the limit. */
static value_id renorm(struct builder *b, value_id x, double p, int64_t dim, double limit) {
    struct sym_list others = syms_replace(b, syms_range(b, 0, rank_of(b, x)), dim, NO_SYMS);
    value_id norms = emit(b, "linalg_vector_norm", x, p, others, true);
    value_id factors = emit_mul(b, emit(b, "reciprocal", emit_add(b, norms, 1e-7)), limit);
    return emit_mul(b, x, emit_where(b, emit_gt(b, norms, limit), factors, 1));
}
DECOMPOSITION_IN_FLOAT(renorm, TENSOR, FLOAT, INT, FLOAT);

static value_id embedding_renorm(struct builder *b, value_id table, value_id indices, double limit,
                                 double p) {
    value_id used = emit_flatten(b, indices);
    value_id rows = emit(b, "renorm", emit(b, "index.Tensor", table, TENSORS(used)), p, 0, limit);
    return emit(b, "index_put", table, TENSORS(used), rows);
}
DECOMPOSITION(embedding_renorm, TENSOR, TENSOR, FLOAT, FLOAT);

const struct kernel_entry distance_decompositions[] = {
    {&dist_kernel, "dist"},
    {&pairwise_distance_kernel, "pairwise_distance"},
    {&cdist_kernel, "cdist"},
    {&euclidean_dist_kernel, "_euclidean_dist"},
    {&pdist_kernel, "pdist"},
    {&cosine_similarity_kernel, "cosine_similarity"},
    {&renorm_kernel, "renorm"},
    {&embedding_renorm_kernel, "embedding_renorm"},
    {0},
};
