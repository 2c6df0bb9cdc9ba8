/* Attention that is written out as products and a softmax. */
#include <math.h>

#include "passes/fuse/band.h"
#include "passes/fuse/fusion.h"
#include "passes/rewrite/heads.h"

/* If `x` is a transposition already, this gives its operand, in which repeated heads can be seen.
 */
static value_id transposed(struct builder *b, value_id x) {
    const struct step *step = value_step(b->program, x, STEP_PERMUTE);
    int64_t rank = rank_of(b, x);
    for (int64_t d = 0; step && d < rank; d++) {
        step = step->order[d] == (d < rank - 2 ? d : 2 * rank - 3 - d) ? step : NULL;
    }
    return step ? node_operand(program_value(b->program, x)->producer, 0)
                : emit_transpose(b, x, -2, -1);
}

struct scores {
    value_id query;
    value_id transposed_key;
    double scale;
};

static bool match_scores(struct rewriter *rewriter, value_id x, struct scores *scores) {
    struct pattern product = CALL("matmul", &scores->query, &scores->transposed_key);
    if (match_operand(rewriter, x, CALL("div.Tensor", product, &scores->scale))) {
        scores->scale = 1 / scores->scale;
        return true;
    }
    if (match_operand(rewriter, x, CALL("mul.Tensor", product, &scores->scale))) {
        return true;
    }
    scores->scale = 1;
    return match_operand(rewriter, x, product);
}

/* Scores in which a condition puts a huge negative number, as a sum with a bias. That is the same
 * unless a hidden score is not finite. We take that liberty only with a cache, whose hidden keys
 * need not be read at all. Returns the scores, or NO_VALUE. */
static value_id match_hiding(struct rewriter *rewriter, value_id logits, value_id *bias) {
    struct builder *b = &rewriter->builder;
    value_id condition, x, y;
    double hidden = 0;
    bool is_seen_if_true = false;
    if (match_operand(rewriter, logits, CALL("where.self", &condition, &x, &y))) {
        is_seen_if_true = !program_value(b->program, x)->constant;
        hidden = uniform_value(b, is_seen_if_true ? y : x);
        x = is_seen_if_true ? x : y;
    } else if (!match_operand(rewriter, logits,
                              CALL("masked_fill.Scalar", &x, &condition, &hidden))) {
        return NO_VALUE;
    }
    decline_unless(b, hidden <= MOST_HIDDEN, "It does not hide scores.");
    value_id zero = emit_as_tensor(b, 0.0, DTYPE_FLOAT32);
    *bias = is_seen_if_true ? emit_where(b, condition, zero, hidden)
                            : emit_where(b, condition, hidden, zero);
    return x;
}

/* Only in float32: a narrower sum with the bias rounds differently where a row is all masked. */
value_id fuse_attention(struct rewriter *rewriter, const struct node *node) {
    struct builder *b = &rewriter->builder;
    value_id logits, value, x, y;
    value_id bias = NO_VALUE;
    double dim;
    struct scores scores;
    if (!match(rewriter, node->results->value,
               CALL("matmul", CALL("_softmax", &logits, &dim, false), &value))) {
        return NO_VALUE;
    }
    if (match_operand(rewriter, logits, CALL("add.Tensor", &x, &y))) {
        bool is_first = match_scores(rewriter, x, &scores);
        bias = is_first ? y : x;
        x = is_first ? x : y;
    } else {
        x = is_cache(b, value) ? match_hiding(rewriter, logits, &bias) : NO_VALUE;
        x = x ? x : logits;
    }
    if (!match_scores(rewriter, x, &scores) || dtype_of(b, x) != DTYPE_FLOAT32 ||
        dtype_of(b, value) != DTYPE_FLOAT32 || !syms_equal(sizes_of(b, x), sizes_of(b, logits)) ||
        dim_of(b, x, (sym)dim) != rank_of(b, x) - 1 || rank_of(b, scores.query) < 2 ||
        rank_of(b, scores.transposed_key) < 2 || rank_of(b, value) < 2 ||
        !(fabs(scores.scale) <= 1)) {
        return NO_VALUE;
    }
    struct attention found = {scores.query, transposed(b, scores.transposed_key), value, false};
    attention_unrepeat(b, &found);
    return emit_fused(b, "dealias::attention", found.query, found.key, found.value, bias,
                      scores.scale, found.is_grouped);
}

/* For attention with more in it than `fuse_attention` knows, such as a cap on the scores. */
value_id fuse_grouped_product(struct rewriter *rewriter, const struct node *node) {
    struct builder *b = &rewriter->builder;
    value_id x = node_operand(node, 0);
    value_id y = node_operand(node, 1);
    bool is_transposed = value_step(b->program, y, STEP_PERMUTE);
    value_id heads = emit_unrepeated(b, is_transposed ? transposed(b, y) : y, x);
    return heads
               ? emit_grouped_matmul(b, x, is_transposed ? emit_transpose(b, heads, -2, -1) : heads)
               : NO_VALUE;
}
