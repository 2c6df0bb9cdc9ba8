/* Many kernels are right, but not for every dtype, or not for tensors with no dimension or no
 * element. Each step here removes one such oddity. */
#include "passes/decompose/device.h"

/* One step: what a tensor operand becomes. `first` is the type of the call's first tensor. */
typedef value_id adaptation(struct builder *b, value_id x, const struct tensor_type *first,
                            bool is_index);

static value_id as_vector(struct builder *b, value_id x, const struct tensor_type *first,
                          bool is_index) {
    (void)is_index;
    return first->rank == 0 && rank_of(b, x) == 0 ? emit_unsqueeze(b, x, 0) : x;
}

static value_id with_long_index(struct builder *b, value_id x, const struct tensor_type *first,
                                bool is_index) {
    (void)first;
    return is_index ? emit_cast(b, x, DTYPE_INT64) : x;
}

static value_id in_wide_float(struct builder *b, value_id x, const struct tensor_type *first,
                              bool is_index) {
    (void)first, (void)is_index;
    return emit_widen(b, x);
}

/* Sums, products and extremes of booleans are those of 0 and 1, converted back. */
static value_id in_wide_integer(struct builder *b, value_id x, const struct tensor_type *first,
                                bool is_index) {
    bool widens = !is_index && dtype_of(b, x) == first->dtype && !dtype_is_inexact(first->dtype);
    return widens ? emit_cast(b, x, DTYPE_INT64) : x;
}

/* Returns whether any operand changed. */
static bool adapt(struct builder *b, const struct node *node, adaptation *step,
                  struct argument *arguments) {
    const struct tensor_type *first = NULL;
    bool changed = false;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        bool is_index = span_equal(node->argument_names[i], SPAN("index"));
        arguments[i] = argument_copy(b->program->context, &node->arguments[i]);
        FOR_EACH_LEAF (operand, &arguments[i], 1) {
            if (operand->kind == ARGUMENT_TENSOR) {
                value_id given = operand->value;
                first = first ? first : type_of(b, given);
                operand->value = step(b, given, first, is_index);
                changed |= operand->value != given;
            }
        }
    }
    for (uint32_t i = 0; step == in_wide_float && i < node->argument_count; i++) {
        if (arguments[i].kind == ARGUMENT_DTYPE) {
            arguments[i].integer = dtype_to_opmath((enum dtype)arguments[i].integer);
        }
    }
    return changed;
}

struct tensor_list emit_with_plainer_operands(struct builder *b, const struct node *node) {
    static adaptation *const steps[] = {with_long_index, as_vector, in_wide_float, in_wide_integer};
    struct tensor_list wanted = node_result_values(b, node);
    value_id *results = tensors_new(b, wanted.count);
    decline_unless(b, wanted.count > 0, "Its result's type is not known.");
    if (layout_is_empty(type_of(b, wanted.items[0])) && wanted.count == 1) {
        return RESULTS(
            b, emit_filled(b, sizes_of(b, wanted.items[0]), 0, dtype_of(b, wanted.items[0])));
    }
    struct argument arguments[MAX_PARAMETERS];
    for (size_t s = 0; s < sizeof steps / sizeof *steps; s++) {
        if (adapt(b, node, steps[s], arguments)) {
            struct tensor_list found = emit_boxed(b, node->op, arguments, node->argument_count);
            for (uint32_t i = 0; i < wanted.count; i++) {
                value_id like = wanted.items[i];
                results[i] = like ? emit_cast(b, emit_view(b, found.items[i], sizes_of(b, like)),
                                              dtype_of(b, like))
                                  : NO_VALUE;
            }
            return (struct tensor_list){results, wanted.count};
        }
    }
    builder_decline(b, "The device's kernel does not take these operands.");
}
BOXED_DECOMPOSITION(emit_with_plainer_operands);

const struct kernel_entry device_operand_decompositions[] = {
    {&emit_with_plainer_operands_kernel,
     "cumsum gather scatter.src scatter.value scatter_add index_select prod prod.dim_int sum.dim_IntList mean mean.dim var.correction "
     "amax amin argmax argmin max.dim min.dim topk flip _softmax sign relu ceil floor round trunc "
     "avg_pool2d _adaptive_avg_pool2d max_pool2d_with_indices native_layer_norm native_group_norm "
     "_native_batch_norm_legit_no_training _native_batch_norm_legit.no_stats grid_sampler_2d"},
    {0},
};
