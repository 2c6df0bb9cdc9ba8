/* PyTorch traces as if no dynamic size were 0 or 1, and then runs the program at those sizes too.
 * It records `s - 2` for the length of `x[2:]`, and a `squeeze` of `s` as one that does nothing.
 *
 * Where we can tell the true sizes, of views and of results that have a shape rule, we correct the
 * types. Any other tensor that follows from such a shape is marked as untrue. Its views still get
 * steps, which place writes as in the example, but they are read by calling the exported operator,
 * whose arguments hold at every size. Where that cannot be done, an assertion rules those sizes
 * out. */
#include "passes/functionalize/functionalizer.h"
#include "passes/ops/infer.h"
#include "passes/rewrite/assertions.h"

enum {
    /* Each read of a view visits those that it was taken from. */
    LONGEST_EXPORTED_CHAIN = 32
};

struct exported_view {
    const struct node *node;
    struct tensor_object source;
    const struct view *view; /* that it stands for, until the tensor is given another */
    uint32_t length;         /* of the chain that it ends */
    value_id operand;        /* of the latest call */
    value_id result;
};

/* ---- What the recorded shapes assume ---- */

static void assume(struct functionalizer *f, sym size, bool may_be_zero) {
    for (uint32_t i = f->assumptions->count; i-- > 0;) {
        context_poll(f->program->context);
        const struct shape_assumption *known = &f->assumptions->items[i];
        if (known->size == size && known->may_be_zero == may_be_zero) {
            return;
        }
    }
    VECTOR_PUSH(f->program->scratch, f->assumptions,
                ((struct shape_assumption){size, may_be_zero}));
}

/* PyTorch left a clamp out of this size, since it took each symbol in it to be at least 2. */
static void assume_symbols_above_one(struct functionalizer *f, sym size) {
    sym parts[2];
    int64_t example;
    enum sym_operation operation = sym_split(f->program->syms, size, parts);
    context_poll(f->program->context);
    if (operation >= SYM_ADD) {
        assume_symbols_above_one(f, parts[0]);
        assume_symbols_above_one(f, parts[1]);
    } else if (operation == SYM_SYMBOL && sym_hint(f->program->syms, size, &example) &&
               example > 1) {
        assume(f, size, false);
    }
}

/* The node being handled is rewritten for the shapes of the example. A size that a body cannot
 * compute is checked before the body is called. */
static void assert_example_shapes(struct functionalizer *f) {
    static const char reason[] =
        ASSUMED_BY_US ": otherwise a squeeze or a slice gives another shape than in the export";
    while (f->assumptions_asserted < f->assumptions->count) {
        struct shape_assumption assumed = f->assumptions->items[f->assumptions_asserted++];
        struct functionalizer *holder = f;
        while (holder->outer && !builder_can_compute(&holder->builder, assumed.size)) {
            holder = holder->outer;
        }
        emit_size_assertion(&holder->builder, 1,
                            assumed.may_be_zero ? RELATION_UNEQUAL : RELATION_LESS, assumed.size,
                            reason);
    }
}

/* ---- True sizes ---- */

void shapes_correct(struct functionalizer *f, value_id value, const struct tensor_type *truth) {
    struct program *program = f->program;
    const struct tensor_type *recorded = program_type(program, value);
    if (!f->builder.tracks_sizes) {
        return;
    }
    bool differs = layouts_differ_when_small(program->syms, recorded, truth);
    if (!differs && !layout_clamps_when_small(program->syms, truth)) {
        return;
    }
    binding_of(f, value)->shape_faults |= SHAPE_CORRECTED;
    for (uint32_t d = 0; d < truth->rank; d++) {
        struct tensor_type one = {.rank = 1, .sizes = &truth->sizes[d]};
        if (layout_clamps_when_small(program->syms, &one) ||
            (differs && truth->sizes[d] != recorded->sizes[d])) {
            assume_symbols_above_one(f, truth->sizes[d]);
        }
    }
    if (!differs) {
        return;
    }
    struct tensor_type corrected = *recorded;
    corrected.sizes = truth->sizes;
    if (layout_has_format(program->syms, recorded, MEMORY_CONTIGUOUS) == ANSWER_YES) {
        corrected.strides =
            layout_contiguous(program, recorded, truth->sizes, truth->rank)->strides;
    }
    program_value(program, value)->type = layout_keep(program, &corrected);
}

static bool correct_to(struct functionalizer *f, value_id result, const sym *sizes, uint32_t rank) {
    const struct tensor_type *recorded = program_type(f->program, result);
    for (uint32_t d = 0; d < rank; d++) {
        if (rank != recorded->rank || sizes[d] == SIZE_FROM_DATA ||
            sizes_clash(f->program->syms, sizes[d], recorded->sizes[d])) {
            return false;
        }
    }
    shapes_correct(f, result, layout_contiguous(f->program, recorded, sizes, rank));
    return true;
}

/* A result of a pointwise operator, or item `index` of a foreach operator's. */
static bool correct_broadcast(struct functionalizer *f, value_id result, uint32_t index) {
    uint32_t rank = program_type(f->program, result)->rank;
    sym sizes[MAX_RANK];
    for (uint32_t d = 0; d < rank; d++) {
        sizes[d] = 1;
    }
    for (uint32_t i = 0; i < f->node->argument_count; i++) {
        const struct argument *operand = &f->node->arguments[i];
        if (operand->kind == ARGUMENT_LIST && index < operand->count) {
            operand = &operand->items[index];
        }
        const struct tensor_type *type =
            operand->kind == ARGUMENT_TENSOR ? program_type(f->program, operand->value) : NULL;
        for (uint32_t back = 1; type && back <= type->rank; back++) {
            if (back > rank ||
                !size_broadcast(f->program->syms, sizes[rank - back],
                                type->sizes[type->rank - back], &sizes[rank - back])) {
                return false;
            }
        }
    }
    return correct_to(f, result, sizes, rank);
}

/* Returns whether the sizes of all results are now true. */
static bool correct_results(struct functionalizer *f) {
    const struct node *node = f->node;
    bool broadcasts = op_has(node->op, OP_IS_POINTWISE | OP_FILLS) || op_is_foreach(node->op);
    struct inference inference;
    inference.count = 0;
    if (!broadcasts && op_can_infer(node->op)) {
        infer_node(&inference, f->program, node);
    }
    bool all = true;
    uint32_t i = 0;
    FOR_EACH_RESULT (result, node) {
        const struct tensor_type *type = program_type(f->program, result->value);
        if (result->kind == ARGUMENT_TENSOR && layout_clamps_when_small(f->program->syms, type)) {
            shapes_correct(f, result->value, type); /* not as PyTorch records, so true already */
        } else if (result->kind == ARGUMENT_TENSOR) {
            all &= broadcasts ? correct_broadcast(f, result->value, i)
                              : i < inference.count &&
                                    correct_to(f, result->value, inference.results[i].sizes,
                                               inference.results[i].rank);
        }
        i++;
    }
    return all;
}

static bool is_rebuilt_from_types(const struct node *node) {
    return op_is_described_by_steps(node->op) || op_is_scatter(node->op) ||
           node->op->id == OP_COPY || node_writes(node);
}

void shapes_before_node(struct functionalizer *f) {
    const struct node *node = f->node;
    f->shape_faults = 0;
    if (node->op->id == OP_AUTOCAST || node->op->id == OP_GRAD_MODE) {
        return; /* its body is inlined */
    }
    FOR_EACH_OPERAND (operand, node) {
        f->shape_faults |= binding_of(f, operand->value)->shape_faults;
    }
    for (uint32_t i = 0; f->shape_faults & SHAPE_UNTRUE && i < node->argument_count; i++) {
        FOR_EACH_LEAF (written, &node->arguments[i], node_writes_argument(node, i)) {
            const struct tensor_object *tensor = tensor_of(f, written->value);
            bool is_whole =
                !tensor->view->parent || (tensor->exported && tensor->exported->length == 1 &&
                                          !shape_is_untrue(f, tensor->view->set->storage));
            if (shape_is_untrue(f, written->value) && !is_whole && !op_has(node->op, OP_REBINDS)) {
                assert_example_shapes(f);
            }
        }
    }
    if (f->shape_faults & SHAPE_CORRECTED && !is_rebuilt_from_types(node) && !correct_results(f)) {
        f->shape_faults |= SHAPE_SIZES_UNTRUE;
    }
}

void shapes_after_node(struct functionalizer *f) {
    uint8_t faults = f->shape_faults & ~SHAPE_CORRECTED;
    if (faults && op_is_scatter(f->node->op)) {
        faults = binding_of(f, node_operand(f->node, 0))->shape_faults & ~SHAPE_CORRECTED;
    }
    /* A writer gives back its destination, which keeps its own shape. */
    FOR_EACH_LEAF (result, f->node->results,
                   faults && !node_writes(f->node) ? f->node->result_count : 0) {
        if (result->kind == ARGUMENT_TENSOR) {
            /* A size is left to go wrong only in a tensor that has one. */
            bool has_sizes = program_type(f->program, result->value)->rank > 0;
            binding_of(f, result->value)->shape_faults |= has_sizes ? faults : 0;
        }
    }
}

void shapes_note_slices(struct functionalizer *f, const struct view_call *call) {
    for (uint32_t i = 0; f->allows_empty && i < call->step_count; i++) {
        const struct step *step = &call->steps[i];
        sym whole =
            step->kind == STEP_SLICE ? (i ? step[-1].type : call->layout)->sizes[step->dim] : 0;
        if (!sym_is_constant(whole) && sym_range(f->program->syms, whole).least <= 1) {
            f->shape_faults |= SHAPE_UNTRUE_IF_EMPTY;
        }
    }
}

bool program_allows_empty_inputs(const struct program *program) {
    for (uint32_t i = 0; i < program->ranges.count; i++) {
        const struct size_range *range = &program->ranges.items[i];
        if (range->least == 0 && span_starts_with(range->name, SPAN("s"))) {
            return true;
        }
    }
    return false;
}

/* ---- Views as they were exported ---- */

static value_id append_call(struct functionalizer *f, const struct op *op,
                            const struct argument *arguments, uint32_t count,
                            const struct tensor_type *type) {
    struct node *call = builder_node(&f->builder, op, arguments, count);
    value_id result =
        builder_new_tensor(&f->builder, layout_in_format(f->program, type, MEMORY_CONTIGUOUS));
    *builder_results(&f->builder, call, 1) = argument_tensor(result);
    builder_append(&f->builder, call);
    return result;
}

static value_id call_again(struct functionalizer *f, struct exported_view *exported) {
    value_id operand = tensor_object_read(f, &exported->source);
    if (operand != exported->operand) {
        const struct node *origin = f->builder.origin;
        const struct node *node = f->builder.origin = exported->node;
        struct argument arguments[MAX_PARAMETERS] = {argument_tensor(operand)};
        for (uint32_t i = 1; i < node->argument_count; i++) {
            arguments[i] = argument_copy(f->program->context, &node->arguments[i]);
        }
        FOR_EACH_LEAF (scalar, arguments + 1, node->argument_count - 1) {
            scalar->value = functionalizer_read_operand(f, scalar);
        }
        exported->operand = operand;
        exported->result =
            append_call(f, node->op, arguments, node->argument_count, exported->view->layout);
        builder_inherit_name(&f->builder, exported->result, node->results[0].value);
        f->builder.origin = origin;
    }
    return exported->result;
}

value_id tensor_object_read(struct functionalizer *f, const struct tensor_object *tensor) {
    return tensor->exported && tensor->exported->view == tensor->view
               ? call_again(f, tensor->exported)
               : view_read(&f->builder, tensor->view);
}

/* The view as a call that needs no strides and that every target can make a copy; or NULL. */
static const struct node *portable_form(struct functionalizer *f, const struct node *node,
                                        const struct view_call *call) {
    const struct op *reshape = f->run->registry->named[OP_RESHAPE];
    const struct argument *first = node_argument(node, SPAN("start_dim"));
    struct argument sizes = argument_new_list(f->program->context, LIST_INTS, 1);
    sizes.items[0] = argument_int(-1);
    bool flattens =
        first && first->integer == 0 && node_argument(node, SPAN("end_dim"))->integer == -1;
    enum op_id id = node->op->id;
    if (flattens || id == OP_RESHAPE || id == OP_VIEW || id == OP_UNSAFE_VIEW ||
        id == OP_VIEW_COPY) {
        struct node *form =
            builder_node(&f->builder, reshape,
                         ARGUMENTS(node->arguments[0], flattens ? sizes : node->arguments[1]));
        form->results = node->results;
        f->shape_faults &= ~SHAPE_RANK_UNTRUE;
        return form;
    }
    bool moves_only = !call->step_count || call->steps[0].kind <= STEP_UNFOLD;
    return moves_only && node_only_result(node) &&
                   (node->op->copy_variant || op_has(node->op, OP_IS_VIEW_COPY)) &&
                   !op_has(node->op, OP_READS_LAYOUT)
               ? node
               : NULL;
}

void shapes_keep_view(struct functionalizer *f, const struct node *node,
                      struct tensor_object source, struct tensor_object *result,
                      const struct view_call *call) {
    f->shape_faults |= call->squeezed_if_one ? SHAPE_RANK_UNTRUE : 0;
    for (uint32_t d = 0; d < call->layout->rank; d++) {
        if (call->squeezed_if_one >> d & 1) {
            assume(f, call->layout->sizes[d], true);
        }
    }
    const struct node *form =
        call->sharing == SHARING_IS_OPERAND ? NULL : portable_form(f, node, call);
    uint32_t length = source.exported ? source.exported->length + 1 : 1;
    if (!form || length > LONGEST_EXPORTED_CHAIN) {
        if (call->step_count) {
            assert_example_shapes(f);
        } else if (result->view == source.view && source.exported) {
            result->exported = source.exported;
        }
        return;
    }
    struct exported_view *exported = NEW(f->program->scratch, struct exported_view);
    *exported = (struct exported_view){form, source, result->view, .length = length};
    if (result->view->set == source.view->set) {
        result->exported = exported;
    } else {
        result->view->value = call_again(f, exported); /* a copy is made here and now */
    }
}

value_id shapes_fit_write(struct functionalizer *f, const struct view *destination,
                          value_id contents) {
    const struct tensor_type *type = program_type(f->program, contents);
    if (!(f->shape_faults & SHAPE_RANK_UNTRUE) || shape_is_untrue(f, destination->set->storage) ||
        !builder_can_compute_all(&f->builder, type->sizes, type->rank)) {
        return contents;
    }
    struct argument sizes = emit_sizes(&f->builder, type->sizes, type->rank);
    return append_call(f, f->run->registry->named[OP_RESHAPE],
                       ARGUMENTS(argument_tensor(contents), sizes), type);
}
