/* Operators that XNNPACK lacks, in terms of those that it has. */
#include "passes/backends/xnnpack/translate.h"
#include "passes/decompose/decomposition.h"

/* XNNPACK cannot make images of sequences if their number and their length both vary. */
static value_id convolution_of_sequences(struct builder *b, value_id x, value_id weight,
                                         value_id bias, struct sym_list stride,
                                         struct sym_list padding, struct sym_list dilation,
                                         bool transposed, struct sym_list surplus, sym groups) {
    decline_unless(b,
                   rank_of(b, x) == 3 && !sym_is_constant(size_of(b, x, 0)) &&
                       !sym_is_constant(size_of(b, x, 2)) &&
                       program_value(b->program, weight)->constant,
                   "XNNPACK does not take it as an image either.");
    /* The reshapes are free outside the delegate, and the filter is a constant once it is folded.
     * So nobody is asked about these calls yet. */
    const struct opset *opset = b->opset;
    b->opset = NULL;
    value_id filter = emit_unsqueeze(b, weight, 2);
    value_id images =
        emit(b, "convolution", emit_unsqueeze(b, x, 2), filter, bias,
             SYMS(1, syms_at(b, stride, 0)), SYMS(0, syms_at(b, padding, 0)),
             SYMS(1, syms_at(b, dilation, 0)), transposed, SYMS(0, syms_at(b, surplus, 0)), groups);
    value_id result = emit_squeeze(b, images, 2);
    b->opset = opset;
    return result;
}
DECOMPOSITION(convolution_of_sequences, TENSOR, TENSOR, OPTIONAL_TENSOR, SYMS, SYMS, SYMS, BOOL,
              SYMS, SYM);

/* ---- Attention ---- */

static value_id without_idle_mask(struct builder *b, value_id query, value_id key, value_id value,
                                  value_id mask, double dropout, bool is_causal,
                                  const struct argument *scale, bool grouped) {
    const struct constant *constant = mask ? program_value(b->program, mask)->constant : NULL;
    struct number_range range = constant ? constant_range(constant) : (struct number_range){0, 1};
    decline_unless(b, range.least == range.most && range.least == (dtype_of(b, mask) == DTYPE_BOOL),
                   "Its mask may hide something.");
    return emit(b, "scaled_dot_product_attention", query, key, value, argument_none(), dropout,
                is_causal, scale, grouped);
}
DECOMPOSITION(without_idle_mask, TENSOR, TENSOR, TENSOR, OPTIONAL_TENSOR, FLOAT, BOOL, ANY, BOOL);

/* Gives the heads that share their keys a dimension of their own. Those of a single query are taken
 * as rows, which is faster. */
static value_id in_groups(struct builder *b, value_id x, sym groups, bool as_rows) {
    if (!x || rank_of(b, x) < 3) {
        return x;
    }
    sym heads = size_of(b, x, -3);
    sym group = size_div(b, heads, groups);
    return heads == 1 ? (rank_of(b, x) == 3 || size_of(b, x, 0) == 1 ? x : emit_unsqueeze(b, x, 1))
           : as_rows  ? emit_transpose(b, emit_unflatten(b, x, -3, SYMS(groups, group)), -3, -2)
                      : emit_unflatten(b, x, -3, SYMS(groups, group));
}

enum {
    MOST_PIECES = 64, /* with more heads in all, the filled rows are copied instead */
    FEW_QUERIES = 8,
};

/* The static tensor of four dimensions of which `x` is the first rows, if their number varies. */
static value_id cache_behind(struct builder *b, value_id x) {
    const struct step *slice = value_step(b->program, x, STEP_SLICE);
    value_id whole = slice ? node_operand(program_value(b->program, x)->producer, 0) : NO_VALUE;
    return whole && rank_of(b, x) == 4 && slice->dim == 2 && slice->start == 0 &&
                   slice->stride == 1 && type_is_static(type_of(b, whole)) &&
                   !type_is_static(slice->type)
               ? whole
               : NO_VALUE;
}

/* The first `count` rows of head `index` of a cache, which the memory plan need not copy. */
static value_id rows_of_head(struct builder *b, value_id cache, int64_t index, sym count) {
    sym width = size_of(b, cache, 3);
    return emit_narrow(b, emit_view(b, cache, SYMS(numel_of(b, cache) / width, width)), 0,
                       index * size_of(b, cache, 2), count);
}

/* XNNPACK packs the second operand of a product. With few queries it is much cheaper to pack those,
 * and to transpose the scores, and with many it costs little more. */
static value_id scores_of_head(struct builder *b, value_id queries, value_id keys) {
    return sym_range(b->program->syms, size_of(b, queries, 1)).least <= FEW_QUERIES
               ? emit_transpose(b, emit_matmul(b, keys, emit_transpose(b, queries, 1, 2)), 1, 2)
               : emit_matmul(b, queries, emit_transpose(b, keys, 0, 1));
}

/* The filled rows of a cache lie together only within a head, so each head has products of its own.
 * The queries of its group are their rows. */
static value_id attention_by_heads(struct builder *b, value_id query, value_id key, value_id value,
                                   value_id bias, double scale) {
    sym batch = size_of(b, query, 0);
    sym heads = size_of(b, key, 1);
    sym length = size_of(b, query, 2);
    sym count = size_of(b, key, 2);
    sym group = size_constant(b, size_of(b, query, 1)) / heads;
    value_id queries =
        emit_view(b, emit_scale(b, query, scale),
                  SYMS(batch * heads, size_mul(b, group, length), size_of(b, query, 3)));
    value_id *results = tensors_new(b, batch * heads);
    value_id *copies = tensors_new(b, group);
    value_id biases = NO_VALUE;
    for (int64_t i = 0; i < batch * heads; i++) {
        if (i % heads == 0) {
            value_id own = rank_of(b, bias) == 4 && size_of(b, bias, 0) != 1
                               ? emit_narrow(b, bias, 0, i / heads, 1)
                               : bias;
            own = emit_view(b, own, SYMS(1, size_of(b, bias, -2), count));
            for (int64_t j = 0; j < group; j++) {
                copies[j] = own;
            }
            biases = size_of(b, own, 1) == 1
                         ? own
                         : emit_cat(b, (struct tensor_list){copies, (uint32_t)group}, 1);
        }
        value_id rows = emit_narrow(b, queries, 0, i, 1);
        value_id scores = scores_of_head(b, rows, rows_of_head(b, cache_behind(b, key), i, count));
        value_id weights = emit_softmax(b, emit_add(b, biases, scores), -1);
        results[i] = emit_matmul(b, weights, rows_of_head(b, cache_behind(b, value), i, count));
    }
    return emit_view(b, emit_cat(b, (struct tensor_list){results, (uint32_t)(batch * heads)}, 0),
                     SYMS(batch, size_of(b, query, 1), length, size_of(b, value, 3)));
}

static bool reads_filled_rows(struct builder *b, value_id query, value_id key, value_id value,
                              value_id bias, bool grouped) {
    return cache_behind(b, key) && cache_behind(b, value) && rank_of(b, query) == 4 &&
           !layout_is_empty(type_of(b, key)) && !layout_is_empty(type_of(b, value)) &&
           syms_equal(syms_slice(sizes_of(b, key), 0, 3), syms_slice(sizes_of(b, value), 0, 3)) &&
           size_of(b, query, 0) == size_of(b, key, 0) &&
           (grouped || size_of(b, key, 1) == 1 || size_of(b, key, 1) == size_of(b, query, 1)) &&
           size_of(b, key, 0) * size_of(b, key, 1) <= MOST_PIECES && bias &&
           rank_of(b, bias) >= 2 && size_of(b, bias, -1) == size_of(b, key, 2) &&
           (rank_of(b, bias) == 2 || size_of(b, bias, -3) == 1);
}

/* XNNPACK's products broadcast, so the scores need no reshape, in which it could not infer two
 * dynamic sizes. */
static value_id attention_by_groups(struct builder *b, value_id query, value_id key, value_id value,
                                    value_id bias, double scale, bool grouped) {
    decline_unless(b,
                   grouped && rank_of(b, query) == 4 && rank_of(b, key) == 4 &&
                       rank_of(b, value) == 4 && size_of(b, key, 1) == size_of(b, value, 1) &&
                       size_of(b, query, 1) != 1,
                   "Its heads are not in groups.");
    sym groups = size_of(b, key, 1);
    bool as_rows = size_of(b, query, 2) == 1;
    value_id queries = in_groups(b, query, groups, as_rows);
    value_id keys = emit_unsqueeze(b, key, 2);
    value_id values = emit_unsqueeze(b, value, 2);
    value_id result = emit(b, "dealias::attention", queries, keys, values,
                           in_groups(b, bias, groups, as_rows), scale, false);
    return emit_view(b, result,
                     SYMS(size_of(b, result, 0), size_of(b, query, 1), size_of(b, query, 2),
                          size_of(b, value, 3)));
}

static value_id attention(struct builder *b, value_id query, value_id key, value_id value,
                          value_id bias, double scale, bool grouped) {
    return reads_filled_rows(b, query, key, value, bias, grouped)
               ? attention_by_heads(b, query, key, value, bias, scale)
               : attention_by_groups(b, query, key, value, bias, scale, grouped);
}
DECOMPOSITION(attention, TENSOR, TENSOR, TENSOR, OPTIONAL_TENSOR, FLOAT, BOOL);

const struct kernel_entry xnnpack_expansions[] = {
    {&convolution_of_sequences_kernel, "convolution"},
    {&without_idle_mask_kernel, "scaled_dot_product_attention"},
    {&attention_kernel, "dealias::attention"},
    {0},
};
