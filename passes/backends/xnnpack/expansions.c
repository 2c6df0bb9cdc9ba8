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
    value_id filter = emit_unsqueeze(b, weight, 2);
    value_id images =
        emit(b, "convolution", emit_unsqueeze(b, x, 2), filter, bias,
             SYMS(1, syms_at(b, stride, 0)), SYMS(0, syms_at(b, padding, 0)),
             SYMS(1, syms_at(b, dilation, 0)), transposed, SYMS(0, syms_at(b, surplus, 0)), groups);
    return emit_squeeze(b, images, 2);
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
DECOMPOSITION(attention_by_groups, TENSOR, TENSOR, TENSOR, OPTIONAL_TENSOR, FLOAT, BOOL);

const struct kernel_entry xnnpack_expansions[] = {
    {&convolution_of_sequences_kernel, "convolution"},
    {&without_idle_mask_kernel, "scaled_dot_product_attention"},
    {&attention_by_groups_kernel, "dealias::attention"},
    {0},
};
