/* Nodes that neither write nor alias. They stay, with each operand's current contents. The work
 * here is for the few whose result depends on how an operand lies in memory. */
#include "passes/functionalize/functionalizer.h"

enum layout_need need_for_layout(struct sym_table *syms, const struct tensor_type *layout) {
    if (layout_has_format(syms, layout, MEMORY_CONTIGUOUS) == ANSWER_YES) {
        return NEED_CONTIGUOUS;
    }
    if (layout_has_format(syms, layout, MEMORY_CHANNELS_LAST) == ANSWER_YES) {
        return NEED_CHANNELS_LAST;
    }
    return layout_has_format(syms, layout, MEMORY_CHANNELS_LAST_3D) == ANSWER_YES
               ? NEED_CHANNELS_LAST_3D
               : NEED_NOTHING;
}

void keep_layouts(struct functionalizer *f, struct argument *argument) {
    FOR_EACH_LEAF (operand, argument, 1) {
        if (operand->kind == ARGUMENT_TENSOR && !operand->need) {
            const struct tensor_type *layout = tensor_of(f, operand->value)->view->layout;
            enum layout_need need = need_for_layout(f->program->syms, layout);
            bool overlaps = !need && region_overlaps_itself(f->program, layout) != ANSWER_NO;
            operand->need = need || overlaps ? need : NEED_NO_OVERLAP;
        }
    }
}

void read_operands(struct functionalizer *f, struct node *node) {
    FOR_EACH_OPERAND (operand, node) {
        operand->value = functionalizer_read_operand(f, operand);
    }
}

void functionalize_computation(struct functionalizer *f, struct node *node) {
    node->autocast = f->autocast;
    if (node_draws(node) && functionalize_draw(f, node, node->op)) {
        return;
    }
    /* A custom kernel may rely on the user's `contiguous()`, and a draw on any layout. */
    if (op_has(node->op, OP_IS_CUSTOM | OP_IS_HIGHER_ORDER) || node_draws(node)) {
        for (uint32_t i = 0; i < node->argument_count; i++) {
            keep_layouts(f, &node->arguments[i]);
        }
    }
    read_operands(f, node);
    builder_append(&f->builder, node);
}

static void doubt_all(struct functionalizer *f, struct argument *arguments, uint32_t count,
                      struct alias_set **first) {
    FOR_EACH_LEAF (leaf, arguments, count) {
        if (leaf->kind == ARGUMENT_TENSOR) {
            struct alias_set *set = tensor_of(f, leaf->value)->view->set;
            *first = *first ? *first : set;
            alias_set_doubt(&f->builder, *first, set, f->node);
        }
    }
}

void functionalize_as_undecided(struct functionalizer *f, struct node *node) {
    struct alias_set *first = NULL;
    doubt_all(f, node->arguments, node->argument_count, &first);
    doubt_all(f, node->results, node->result_count, &first);
    FOR_EACH_RESULT (result, node) {
        if (result->kind == ARGUMENT_TENSOR) {
            trust_recorded_offset(f, result->value);
        }
    }
    functionalize_computation(f, node);
}

void functionalize_retainer(struct functionalizer *f, struct node *node) {
    FOR_EACH_OPERAND (operand, node) {
        if (operand->kind == ARGUMENT_TENSOR) {
            tensor_of(f, operand->value)->view->set->retainer = node;
        }
    }
    functionalize_as_undecided(f, node);
}

/* ---- Questions about layout, which are answered here and now ---- */

static void bind_size(struct functionalizer *f, sym size) {
    struct program *program = f->program;
    value_id result = node_only_result(f->node);
    if (!result) {
        return;
    }
    struct argument computed = emit_size(&f->builder, size);
    if (argument_is_value(&computed) && program_value(program, result)->scalar == size) {
        binding_of(f, result)->value = computed.value;
        return;
    }
    /* Its users expect a value, and other recorded types may need the symbol that it binds. */
    struct node *sum = builder_node(&f->builder, f->run->registry->named[OP_SYM_ADD],
                                    ARGUMENTS(computed, argument_int(0)));
    *builder_results(&f->builder, sum, 1) = argument_value(program, result);
    builder_append(&f->builder, sum);
}

static void answer_stride(struct functionalizer *f, value_id self, int64_t dim) {
    const struct tensor_type *layout = tensor_of(f, self)->view->layout;
    if (dim < -(int64_t)layout->rank || dim >= layout->rank) {
        node_fail(f->program, f->node, ERROR_INVALID_PROGRAM, "A dimension is out of range.");
    }
    bind_size(f, layout->strides[dim < 0 ? dim + layout->rank : dim]);
}
KERNEL(functionalizer, answer_stride, TENSOR, INT);

static void answer_offset(struct functionalizer *f, value_id self) {
    bind_size(f, tensor_of(f, self)->view->layout->offset);
}
KERNEL(functionalizer, answer_offset, TENSOR);

/* The strides that it checks were true in the input program, and need not be in the result. */
static void assert_metadata(struct functionalizer *f, value_id tensor, const struct argument *sizes,
                            const struct argument *strides) {
    (void)tensor;
    (void)sizes;
    if (strides->kind != ARGUMENT_NONE) {
        f->node->arguments[2] = (struct argument){.passing = strides->passing};
    }
    functionalize_computation(f, f->node);
}
KERNEL(functionalizer, assert_metadata, TENSOR, ANY, ANY);

static void covariance(struct functionalizer *f, value_id self, const struct argument *correction,
                       const struct argument *frequencies, const struct argument *weights) {
    (void)correction;
    const struct tensor_type *type = program_type(f->program, self);
    bool one_observation = type->rank == 0 || type->sizes[type->rank - 1] == 1;
    if (one_observation &&
        (frequencies->kind == ARGUMENT_NONE) != (weights->kind == ARGUMENT_NONE)) {
        refuse_operator(f, "with one observation and one kind of weights, PyTorch overwrites the "
                           "operand with zeros. Leave the weights out.");
    }
    functionalize_computation(f, f->node);
}
KERNEL(functionalizer, covariance, TENSOR, ANY, ANY, ANY);

const struct kernel_entry computation_kernels[] = {
    {&answer_stride_kernel, "sym_stride.int"},
    {&answer_offset_kernel, "sym_storage_offset"},
    {&assert_metadata_kernel, "_assert_tensor_metadata"},
    {&covariance_kernel, "cov"},
    {0},
};
