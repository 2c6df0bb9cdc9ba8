/* Losses other than cross-entropy. Each is a formula for one term, and then a reduction. */
#include "passes/decompose/decomposition.h"

enum {
    REDUCE_NONE,
    REDUCE_MEAN,
};

static value_id reduce(struct builder *b, value_id losses, int64_t reduction) {
    return reduction == REDUCE_NONE   ? losses
           : reduction == REDUCE_MEAN ? emit_mean(b, losses, NO_SYMS, false)
                                      : emit_sum(b, losses, NO_SYMS, false);
}

static value_id weighted(struct builder *b, value_id losses, value_id weights) {
    return weights ? emit_mul(b, losses, weights) : losses;
}

/* ---- Regression ---- */

static value_id mse_loss(struct builder *b, value_id x, value_id target, int64_t reduction) {
    value_id error = emit_sub(b, x, target);
    return reduce(b, emit_mul(b, error, error), reduction);
}
DECOMPOSITION_IN_FLOAT(mse_loss, TENSOR, TENSOR, INT);

static value_id l1_loss(struct builder *b, value_id x, value_id target, int64_t reduction) {
    return reduce(b, emit(b, "abs", emit_sub(b, x, target)), reduction);
}
DECOMPOSITION(l1_loss, TENSOR, TENSOR, INT);

/* A parabola for errors below `bend`, which goes on as a line with this slope. */
static value_id parabola_then_line(struct builder *b, value_id x, value_id target, double bend,
                                   double slope) {
    value_id error = emit(b, "abs", emit_sub(b, x, target));
    if (bend == 0) {
        return error;
    }
    value_id parabola = emit_mul(b, emit_mul(b, error, error), slope / (2 * bend));
    value_id line = emit_scale(b, emit_sub(b, error, bend / 2), slope);
    return emit_where(b, emit_lt(b, error, bend), parabola, line);
}

static value_id smooth_l1_loss(struct builder *b, value_id x, value_id target, int64_t reduction,
                               double beta) {
    return reduce(b, parabola_then_line(b, x, target, beta, 1), reduction);
}
DECOMPOSITION_IN_FLOAT(smooth_l1_loss, TENSOR, TENSOR, INT, FLOAT);

static value_id huber_loss(struct builder *b, value_id x, value_id target, int64_t reduction,
                           double delta) {
    return reduce(b, parabola_then_line(b, x, target, delta, delta), reduction);
}
DECOMPOSITION_IN_FLOAT(huber_loss, TENSOR, TENSOR, INT, FLOAT);

/* ---- Likelihoods ---- */

/* The operator is defined with its logarithms cut off at -100. */
static value_id binary_cross_entropy(struct builder *b, value_id chance, value_id target,
                                     value_id weights, int64_t reduction) {
    value_id log_yes = emit_max(b, emit(b, "log", chance), -100);
    value_id log_no = emit_max(b, emit(b, "log1p", emit(b, "neg", chance)), -100);
    value_id losses =
        emit_sub(b, emit_mul(b, emit_sub(b, target, 1), log_no), emit_mul(b, target, log_yes));
    return reduce(b, weighted(b, losses, weights), reduction);
}
DECOMPOSITION_IN_FLOAT(binary_cross_entropy, TENSOR, TENSOR, OPTIONAL_TENSOR, INT);

static value_id binary_cross_entropy_with_logits(struct builder *b, value_id x, value_id target,
                                                 value_id weights, value_id positive_weights,
                                                 int64_t reduction) {
    value_id log_yes = emit(b, "log_sigmoid", x);
    if (positive_weights) {
        value_id extra = emit_mul(b, emit_sub(b, positive_weights, 1), target);
        log_yes = emit_mul(b, log_yes, emit_add(b, extra, 1));
    }
    value_id losses = emit_sub(b, emit_mul(b, emit(b, "rsub.Scalar", target, 1), x), log_yes);
    return reduce(b, weighted(b, losses, weights), reduction);
}
DECOMPOSITION_IN_FLOAT(binary_cross_entropy_with_logits, TENSOR, TENSOR, OPTIONAL_TENSOR,
                       OPTIONAL_TENSOR, INT);

static value_id kl_div(struct builder *b, value_id x, value_id target, int64_t reduction,
                       bool target_is_log) {
    value_id losses = target_is_log ? emit_mul(b, emit(b, "exp", target), emit_sub(b, target, x))
                                    : emit_sub(b, emit(b, "xlogy.Tensor", target, target),
                                               emit_mul(b, target, x));
    return reduce(b, losses, reduction);
}
DECOMPOSITION_IN_FLOAT(kl_div, TENSOR, TENSOR, INT, BOOL);

/* Stirling's approximation of log(n!), and 0 up to n = 1. */
static value_id log_factorial(struct builder *b, value_id n) {
    value_id leading = emit_sub(b, emit_mul(b, emit_add(b, n, 0.5), emit(b, "log", n)), n);
    return emit_where(b, emit_le(b, n, 1), 0, emit_add(b, leading, log(2 * M_PI) / 2));
}

static value_id poisson_nll_loss(struct builder *b, value_id x, value_id target, bool x_is_log,
                                 bool full, double eps, int64_t reduction) {
    value_id rate = x_is_log ? emit(b, "exp", x) : x;
    value_id log_rate = x_is_log ? x : emit(b, "log", emit_add(b, x, eps));
    value_id losses = emit_sub(b, rate, emit_mul(b, target, log_rate));
    return reduce(b, full ? emit_add(b, losses, log_factorial(b, target)) : losses, reduction);
}
DECOMPOSITION_IN_FLOAT(poisson_nll_loss, TENSOR, TENSOR, BOOL, BOOL, FLOAT, INT);

/* ---- Margins ---- */

/* By how much `x` falls short of the margin. */
static value_id hinge(struct builder *b, value_id x, double margin) {
    return emit_max(b, emit(b, "rsub.Scalar", x, margin), 0);
}

/* PyTorch does not widen this one, so in half precision it overflows early. */
static value_id soft_margin_loss(struct builder *b, value_id x, value_id target,
                                 int64_t reduction) {
    value_id agreement = emit_cast(b, emit_mul(b, x, target), dtype_of(b, x));
    value_id odds_against = emit(b, "exp", emit(b, "neg", agreement));
    return reduce(b, emit(b, "log1p", odds_against), reduction);
}
DECOMPOSITION(soft_margin_loss, TENSOR, TENSOR, INT);

static value_id margin_ranking_loss(struct builder *b, value_id x, value_id y, value_id target,
                                    double margin, int64_t reduction) {
    return reduce(b, hinge(b, emit_mul(b, target, emit_sub(b, x, y)), margin), reduction);
}
DECOMPOSITION_IN_FLOAT(margin_ranking_loss, TENSOR, TENSOR, TENSOR, FLOAT, INT);

/* A target that is neither 1 nor -1 gets both terms. */
static value_id hinge_embedding_loss(struct builder *b, value_id distance, value_id target,
                                     double margin, int64_t reduction) {
    value_id apart = emit_where(b, emit_ne(b, target, 1), hinge(b, distance, margin), 0);
    value_id together = emit_where(b, emit_ne(b, target, -1), distance, 0);
    return reduce(b, emit_add(b, apart, together), reduction);
}
DECOMPOSITION(hinge_embedding_loss, TENSOR, TENSOR, FLOAT, INT);

static value_id dot_of_rows(struct builder *b, value_id x, value_id y) {
    return emit_sum(b, emit_mul(b, x, y), SYMS(-1), false);
}

/* A target that is neither 1 nor -1 gets no term. */
static value_id cosine_embedding_loss(struct builder *b, value_id x, value_id y, value_id target,
                                      double margin, int64_t reduction) {
    const double eps = 1e-12;
    value_id squares =
        emit_mul(b, emit_add(b, dot_of_rows(b, x, x), eps), emit_add(b, dot_of_rows(b, y, y), eps));
    value_id cosine = emit_div(b, dot_of_rows(b, x, y), emit(b, "sqrt", squares));
    value_id apart =
        emit_where(b, emit_eq(b, target, -1), emit_max(b, emit_sub(b, cosine, margin), 0), 0);
    value_id together = emit(b, "rsub.Scalar", cosine, 1);
    return reduce(b, emit_where(b, emit_eq(b, target, 1), together, apart), reduction);
}
DECOMPOSITION_IN_FLOAT(cosine_embedding_loss, TENSOR, TENSOR, TENSOR, FLOAT, INT);

static value_id triplet_margin_loss(struct builder *b, value_id anchor, value_id positive,
                                    value_id negative, double margin, double p, double eps,
                                    bool swap, int64_t reduction) {
    value_id near = emit(b, "pairwise_distance", anchor, positive, p, eps);
    value_id far = emit(b, "pairwise_distance", anchor, negative, p, eps);
    far = swap ? emit_min(b, far, emit(b, "pairwise_distance", positive, negative, p, eps)) : far;
    return reduce(b, hinge(b, emit_sub(b, far, near), margin), reduction);
}
DECOMPOSITION_IN_FLOAT(triplet_margin_loss, TENSOR, TENSOR, TENSOR, FLOAT, FLOAT, FLOAT, BOOL, INT);

/* ---- Margins between classes. Scores are [batch, classes], or a single row. ---- */

static value_id as_rows(struct builder *b, value_id x) {
    return rank_of(b, x) == 2 ? x : emit_view(b, x, SYMS(1, numel_of(b, x)));
}

/* By how much each rival comes within the margin of the right score. A NaN counts for nothing. */
static value_id violations(struct builder *b, value_id right, value_id scores, value_id is_rival,
                           double margin) {
    value_id excess = emit_add(b, emit(b, "rsub.Scalar", right, margin), scores);
    return emit_where(b, emit_and(b, is_rival, emit_gt(b, excess, 0)), excess, 0);
}

static value_id multi_margin_loss(struct builder *b, value_id x, value_id target, double p,
                                  double margin, value_id weights, int64_t reduction) {
    value_id scores = as_rows(b, emit_widen(b, x));
    value_id labels = emit_view(b, target, SYMS(size_of(b, scores, 0), 1));
    value_id is_rival = emit_ne(b, emit_arange(b, size_of(b, scores, 1), DTYPE_INT64), labels);
    value_id terms = violations(b, emit(b, "gather", scores, 1, labels), scores, is_rival, margin);
    terms = p == 1 ? terms : emit_mul(b, terms, terms);
    if (weights) {
        terms =
            emit_mul(b, terms, emit(b, "index.Tensor", emit_flatten(b, weights), TENSORS(labels)));
    }
    value_id losses = emit_view(b, emit_mean(b, terms, SYMS(1), false), sizes_of(b, target));
    return emit_cast(b, reduce(b, losses, reduction), dtype_of(b, x));
}
DECOMPOSITION(multi_margin_loss, TENSOR, TENSOR, FLOAT, FLOAT, OPTIONAL_TENSOR, INT);

/* A row of `target` lists labels up to its first negative element. The second result marks the
 * classes that are listed. */
static struct tensor_list multilabel_margin_loss(struct builder *b, value_id x, value_id target,
                                                 int64_t reduction) {
    value_id scores = as_rows(b, emit_widen(b, x));
    value_id list = as_rows(b, target);
    value_id is_label = emit_eq(b, emit(b, "cumsum", emit_lt(b, list, 0), 1), 0);
    value_id labels = emit_where(b, is_label, list, 0);
    value_id mentions = emit(b, "scatter_add", emit_filled(b, sizes_of(b, list), 0, DTYPE_INT64), 1,
                             labels, emit_cast(b, is_label, DTYPE_INT64));
    value_id is_rival =
        emit_and(b, emit_unsqueeze(b, is_label, 2), emit_unsqueeze(b, emit_eq(b, mentions, 0), 1));
    value_id right = emit_unsqueeze(b, emit(b, "gather", scores, 1, labels), 2);
    value_id terms = violations(b, right, emit_unsqueeze(b, scores, 1), is_rival, 1);
    value_id rows = emit_mean(b, emit_sum(b, terms, SYMS(2), false), SYMS(1), false);
    value_id loss = reduce(b, emit_view(b, rows, syms_slice(sizes_of(b, x), 0, -1)), reduction);
    value_id is_listed = emit_view(b, emit_ne(b, mentions, 0), sizes_of(b, target));
    return RESULTS(b, emit_cast(b, loss, dtype_of(b, x)), emit_cast(b, is_listed, dtype_of(b, x)));
}
DECOMPOSITION_OF_MANY(multilabel_margin_loss, TENSOR, TENSOR, INT);

const struct kernel_entry loss_decompositions[] = {
    {&mse_loss_kernel, "mse_loss"},
    {&l1_loss_kernel, "l1_loss"},
    {&smooth_l1_loss_kernel, "smooth_l1_loss"},
    {&huber_loss_kernel, "huber_loss"},
    {&binary_cross_entropy_kernel, "binary_cross_entropy"},
    {&binary_cross_entropy_with_logits_kernel, "binary_cross_entropy_with_logits"},
    {&kl_div_kernel, "kl_div"},
    {&poisson_nll_loss_kernel, "poisson_nll_loss"},
    {&soft_margin_loss_kernel, "soft_margin_loss"},
    {&margin_ranking_loss_kernel, "margin_ranking_loss"},
    {&hinge_embedding_loss_kernel, "hinge_embedding_loss"},
    {&cosine_embedding_loss_kernel, "cosine_embedding_loss"},
    {&triplet_margin_loss_kernel, "triplet_margin_loss"},
    {&multi_margin_loss_kernel, "multi_margin_loss"},
    {&multilabel_margin_loss_kernel, "multilabel_margin_loss_forward"},
    {RENAMED("multilabel_margin_loss_forward"), "multilabel_margin_loss"},
    {0},
};
