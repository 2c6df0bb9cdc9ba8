/* Cross-entropy and the negative log-likelihood. Scores are [classes] or [batch, classes, ...]. */
#include "passes/decompose/decomposition.h"

enum {
    REDUCE_NONE,
    REDUCE_MEAN,
    REDUCE_SUM,
};

static int64_t class_dim(struct builder *b, value_id scores) {
    return rank_of(b, scores) > 1;
}

static value_id weighted(struct builder *b, value_id scores, value_id weights) {
    return weights ? emit_mul(b, scores,
                              emit_along(b, weights, class_dim(b, scores), rank_of(b, scores)))
                   : scores;
}

static value_id reduce(struct builder *b, value_id losses, int64_t reduction,
                       struct argument total_weight) {
    value_id sum = reduction == REDUCE_NONE ? losses : emit_sum(b, losses, NO_SYMS, false);
    return reduction == REDUCE_MEAN ? emit_div(b, sum, total_weight) : sum;
}

/* The loss and the sum of the weights of its terms. Smoothing moves a share of each target's
 * probability evenly to all classes. */
static struct tensor_list loss_of_labels(struct builder *b, value_id log_chances, value_id target,
                                         value_id weights, int64_t reduction, sym ignored,
                                         double smoothing) {
    int64_t dim = class_dim(b, log_chances);
    value_id labels = emit_view(b, emit_cast(b, target, DTYPE_INT64),
                                syms_replace(b, sizes_of(b, log_chances), dim, SYMS(1)));
    value_id counts = emit_ne(b, labels, ignored);
    value_id safe_labels = emit_where(b, counts, labels, 0);
    value_id terms = emit(b, "gather", log_chances, dim, safe_labels);
    value_id term_weights = emit_cast(b, counts, dtype_of(b, terms));
    if (weights) {
        term_weights =
            emit_where(b, counts, emit(b, "index.Tensor", weights, TENSORS(safe_labels)), 0);
        terms = emit_mul(b, terms, term_weights);
    }
    if (smoothing != 0) {
        value_id even = emit_mean(b, weighted(b, log_chances, weights), SYMS(dim), true);
        terms = emit_add(b, emit_mul(b, terms, 1 - smoothing), emit_mul(b, even, smoothing));
    }
    value_id losses = emit_squeeze(b, emit_where(b, counts, emit(b, "neg", terms), 0), dim);
    value_id total_weight = emit_sum(b, term_weights, NO_SYMS, false);
    return RESULTS(b, reduce(b, losses, reduction, argument_tensor(total_weight)), total_weight);
}

static struct tensor_list nll_loss_forward(struct builder *b, value_id x, value_id target,
                                           value_id weights, int64_t reduction, sym ignored) {
    const value_id *results =
        loss_of_labels(b, emit_widen(b, x), target, emit_widen(b, weights), reduction, ignored, 0)
            .items;
    bool has_total = reduction != REDUCE_NONE || rank_of(b, x) == 1;
    return RESULTS(b, emit_cast(b, results[0], dtype_of(b, x)),
                   has_total ? emit_cast(b, results[1], dtype_of(b, x))
                             : emit_as_tensor(b, 0, dtype_of(b, x)));
}
DECOMPOSITION_OF_MANY(nll_loss_forward, TENSOR, TENSOR, OPTIONAL_TENSOR, INT, SYM);

static value_id loss_of_chances(struct builder *b, value_id log_chances, value_id chances,
                                value_id weights, int64_t reduction, double smoothing) {
    int64_t dim = class_dim(b, log_chances);
    if (smoothing != 0) {
        value_id classes = emit_as_tensor(b, size_of(b, chances, dim), dtype_of(b, chances));
        chances = emit_add(b, emit_mul(b, chances, 1 - smoothing), emit_div(b, smoothing, classes));
    }
    value_id losses = emit(
        b, "neg",
        emit_sum(b, weighted(b, emit_mul(b, log_chances, chances), weights), SYMS(dim), false));
    return reduce(b, losses, reduction, emit_size(b, numel_of(b, losses)));
}

static value_id cross_entropy(struct builder *b, value_id x, value_id target, value_id weights,
                              int64_t reduction, sym ignored, double smoothing) {
    value_id log_chances = emit_log_softmax(b, emit_widen(b, x), class_dim(b, x));
    if (dtype_is_inexact(dtype_of(b, target))) {
        value_id loss = loss_of_chances(b, log_chances, emit_widen(b, target),
                                        emit_widen(b, weights), reduction, smoothing);
        return emit_cast(b, loss, dtype_promote(dtype_of(b, x), dtype_of(b, target)));
    }
    value_id loss = loss_of_labels(b, log_chances, target, emit_widen(b, weights), reduction,
                                   ignored, smoothing)
                        .items[0];
    return emit_cast(b, loss, dtype_of(b, x));
}
DECOMPOSITION(cross_entropy, TENSOR, TENSOR, OPTIONAL_TENSOR, INT, SYM, FLOAT);

const struct kernel_entry cross_entropy_decompositions[] = {
    {&cross_entropy_kernel, "cross_entropy_loss"},
    {&nll_loss_forward_kernel, "nll_loss_forward nll_loss2d_forward"},
    {RENAMED("nll_loss_forward"), "nll_loss nll_loss2d nll_loss_nd"},
    {0},
};
