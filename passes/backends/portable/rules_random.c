/* Random numbers. The runtime seeds itself, so only the distribution can be PyTorch's. */
#include <math.h>

#include "passes/backends/portable/rules.h"
#include "passes/rewrite/assertions.h"

RULE(draw, .dtypes = DTYPES_NUMBER);

/* In [0, 1). The kernel rounds a double, so a narrower float could be 1. */
static value_id uniform(struct builder *b, struct sym_list sizes) {
    return emit(b, "rand", sizes, DTYPE_FLOAT64, ARGUMENT_DEFAULT, builder_device(b));
}

/* With a mean of 1, and never 0. */
static value_id waiting_times(struct builder *b, struct sym_list sizes) {
    return emit(b, "neg", emit(b, "log", uniform(b, sizes)));
}

static struct tensor_list expand_exponential(struct builder *b, const struct node *node) {
    decline_unless(b, node->arguments[2].kind == ARGUMENT_NONE, "It has a generator of its own.");
    value_id x = operand_of(b, node, 0);
    value_id times = emit_div(b, waiting_times(b, sizes_of(b, x)), &node->arguments[1]);
    return RESULTS(b, emit_cast(b, times, dtype_of(b, x)));
}
RULE(exponential, .expand = expand_exponential);

/* Without replacement, the samples are the first to arrive if each weight is a rate. */
static struct tensor_list expand_multinomial(struct builder *b, const struct node *node) {
    decline_unless(b, node->arguments[3].kind == ARGUMENT_NONE, "It has a generator of its own.");
    value_id weights = emit_cast(b, operand_of(b, node, 0), DTYPE_FLOAT64);
    sym count = unbox_sym(b->program, node, 1);
    value_id totals = emit_sum(b, weights, SYMS(-1), true);
    value_id is_sound = emit_and(b, emit_gt(b, totals, 0), emit_lt(b, totals, INFINITY));
    value_id has_fault = emit(b, "any", emit_or(b, emit_lt(b, weights, 0), emit_not(b, is_sound)));
    emit_assertion(b, argument_tensor(emit_not(b, has_fault)),
                   SPAN("the weights are finite, not negative, and not all 0"));
    if (count == 1 || !unbox_bool(b->program, node, 2)) {
        value_id speeds = emit_div(b, weights, waiting_times(b, sizes_of(b, weights)));
        return RESULTS(b, emit_tuple(b, "topk", speeds, count).items[1]);
    }
    value_id edges = emit(b, "cumsum", weights, -1);
    value_id last = emit_narrow(b, edges, -1, size_sub(b, size_of(b, edges, -1), 1), 1);
    value_id points = uniform(b, syms_replace(b, sizes_of(b, weights), -1, SYMS(count)));
    return RESULTS(b,
                   emit(b, "searchsorted.Tensor", emit_div(b, edges, last), points, false, true));
}
RULE(multinomial, .expand = expand_multinomial);

const struct kernel_entry portable_random_rules[] = {
    {&draw_rule.kernel, "rand randn"},
    {&exponential_rule.kernel, "exponential"},
    {&multinomial_rule.kernel, "multinomial"},
    {0},
};
