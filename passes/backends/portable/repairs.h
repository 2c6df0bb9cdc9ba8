/* Repairs for kernels that take a call, but are wrong on some of the values or sizes that can reach
 * it. A repair is a decomposition (see rewrite/formula.h) with two differences. It runs after the
 * partitioner, so that a delegate sees the call as it was. And what it emits is not repaired again,
 * so it may call the same kernel on safer operands.
 *
 * It returns NO_REPAIR, having emitted at most assertions, if the call can stay. */
#ifndef DEALIAS_PASSES_BACKENDS_PORTABLE_REPAIRS_H
#define DEALIAS_PASSES_BACKENDS_PORTABLE_REPAIRS_H

#include "passes/backends/portable/kernels.h"
#include "passes/rewrite/formula.h"

#define NO_REPAIR ((struct tensor_list){0})
#define REPAIRED(b, ...) tensors_copy(b, TENSORS(__VA_ARGS__))

/* ---- repairs.c ---- */

bool may_be_empty(struct builder *b, value_id x);

/* A number counts as one element, and any dynamic size may be 1. */
bool may_be_one_element(const struct program *program, const struct argument *operand);

bool may_exceed(const struct program *program, sym size, int64_t limit);

/* The dimensions in an argument of a reduction, from the front. None or `[]` stands for all. */
struct sym_list reduced_dims(struct builder *b, const struct node *node, uint32_t index);

/* The node's call again, on another first operand. */
struct tensor_list emit_again_on(struct builder *b, const struct node *node, value_id x);

static inline const struct tensor_type *result_of(struct builder *b, const struct node *node) {
    return type_of(b, node->results->value);
}

/* ---- repairs_sums.c ---- */

kernel_repair repair_sum, repair_mean, repair_variance, repair_cumsum, repair_product,
    repair_softmax, repair_log_softmax, repair_layer_norm, repair_group_norm, repair_batch_norm,
    repair_adaptive_average;

/* ---- repairs_extremes.c ---- */

kernel_repair repair_amax, repair_extreme_of_all, repair_argmax, repair_max_pool;

/* ---- repairs_elementwise.c ---- */

kernel_repair repair_promotion, repair_power, repair_rounding, repair_scaled_add,
    repair_floor_division, repair_remainder, repair_shift, repair_sign, repair_abs,
    repair_comparison, repair_conversion, repair_cat;

/* ---- repairs_sizes.c ---- */

void assert_not_empty(struct builder *b, struct sym_list sizes);

kernel_repair repair_empty_image, repair_empty_plane, repair_empty_edge, repair_empty_signal;

/* ---- repairs_updates.c ---- */

kernel_repair repair_index_put, repair_scatter;

#endif
