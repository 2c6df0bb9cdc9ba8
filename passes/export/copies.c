#include "passes/export/copies.h"

#include "passes/export/placement.h"
#include "passes/rewrite/rewriter.h"

/* Which outputs may use a root. */
struct owner {
    value_id storage; /* in the input program */
    value_id copy;    /* as in their placement */
};

struct legalizer {
    placement_table placements;
    value_table dense_copies;        /* of a value, once one was needed */
    SIDE_ARRAY(struct owner) owners; /* by root */
    SIDE_ARRAY(sym) symbols;         /* by value: the symbol that was bound by reading it */
    value_table written_back; /* whether a value is an input that is, or an output that does */
};

static value_id add_copy(struct rewriter *rewriter, value_id value, enum layout_need need,
                         const char *code, const char *reason) {
    struct legalizer *legalizer = rewriter->state;
    enum memory_format format = need == NEED_CHANNELS_LAST      ? MEMORY_CHANNELS_LAST
                                : need == NEED_CHANNELS_LAST_3D ? MEMORY_CHANNELS_LAST_3D
                                                                : MEMORY_CONTIGUOUS;
    value_id copy = emit_clone(&rewriter->builder, value, format);
    const struct node *clone = rewriter_producer(rewriter, copy);
    place_results(&rewriter->builder, &legalizer->placements, clone);
    pass_count(rewriter->run, code);
    pass_remark(rewriter->run, REMARK_MISSED, code, clone, "a copy is needed: %s", reason);
    return copy;
}

/* ---- Operands ---- */

/* Some kernels return a complex tensor with its conjugate bit set, which has no real view. */
static bool may_be_conjugated(const struct rewriter *rewriter, value_id value) {
    const struct legalizer *legalizer = rewriter->state;
    value_id root = placement_of(&legalizer->placements, value).root;
    const struct node *producer = rewriter_producer(rewriter, root);
    return dtype_category(rewriter_type(rewriter, root)->dtype) == CATEGORY_COMPLEX && producer &&
           !op_has(producer->op, OP_IS_POINTWISE) && !node_only_moves(producer);
}

static enum layout_need need_of_first_operand(const struct rewriter *rewriter,
                                              const struct node *node) {
    if (op_has(node->op, OP_READS_LAYOUT)) {
        return NEED_DENSE;
    }
    if (node_is_step(node) &&
        (node->step->kind == STEP_BITCAST || node->step->kind == STEP_AS_REAL)) {
        value_id operand = node_operand(node, 0);
        bool changes_width = node->step->kind == STEP_BITCAST &&
                             dtype_width(rewriter_type(rewriter, operand)->dtype) !=
                                 dtype_width(node->step->type->dtype);
        return changes_width || may_be_conjugated(rewriter, operand) ? NEED_DENSE : NEED_NOTHING;
    }
    return op_has(node->op, OP_KEEPS_STRIDES) ? NEED_NO_OVERLAP : NEED_NOTHING;
}

static void meet_need(struct rewriter *rewriter, struct argument *operand, enum layout_need need) {
    struct legalizer *legalizer = rewriter->state;
    struct context *scratch = rewriter->program->scratch;
    if (placement_meets(rewriter->program, &legalizer->placements, operand->value, need)) {
        return;
    }
    bool shareable = need < NEED_CHANNELS_LAST;
    value_id copy =
        shareable ? *SIDE_ARRAY_AT(scratch, &legalizer->dense_copies, operand->value) : NO_VALUE;
    if (!copy) {
        copy = add_copy(rewriter, operand->value, need, "layout",
                        need == NEED_NO_OVERLAP
                            ? "the next operator goes wrong on an operand that overlaps itself"
                            : "the next operator depends on how its operand lies in memory");
    }
    if (shareable) {
        legalizer->dense_copies.items[operand->value] = copy;
    }
    rewriter_set_operand(rewriter, operand, copy);
}

/* The symbol for a number that depends on data, if this node is the first to give it; else 0. */
static sym symbol_bound_by(struct rewriter *rewriter, const struct node *node) {
    struct builder *builder = &rewriter->builder;
    FOR_EACH_RESULT (result, node) {
        const struct value *value = program_value(rewriter->program, result->value);
        bool is_tensor = value->kind == VALUE_TENSOR;
        for (uint32_t d = 0; d < (is_tensor ? value->type->rank : 1); d++) {
            sym s = is_tensor ? value->type->sizes[d] : value->scalar;
            int64_t example;
            if (!sym_hint(rewriter->program->syms, s, &example) &&
                !builder_can_compute(builder, s)) {
                return s;
            }
        }
    }
    return 0;
}

/* Whose contents decide the sizes of the results: a mask, or else the only tensor. */
static struct argument *deciding_operand(const struct rewriter *rewriter, const struct node *node) {
    struct argument *mask = NULL;
    struct argument *last = NULL;
    uint32_t tensors = 0;
    FOR_EACH_OPERAND (operand, node) {
        if (operand->kind == ARGUMENT_TENSOR) {
            enum dtype dtype = rewriter_type(rewriter, operand->value)->dtype;
            mask = dtype == DTYPE_BOOL || dtype == DTYPE_UINT8 ? operand : mask;
            last = operand;
            tensors++;
        }
    }
    return tensors == 1 ? last : mask;
}

/* PyTorch's tracer remembers one symbol for the count or the item of each tensor. If a program
 * binds two from one tensor, as `x[m]` and `y[m]` do once two equal masks have merged, tracing it
 * again never ends. */
static void keep_symbols_apart(struct rewriter *rewriter, const struct node *node) {
    struct legalizer *legalizer = rewriter->state;
    sym symbol = symbol_bound_by(rewriter, node);
    struct argument *operand = symbol ? deciding_operand(rewriter, node) : NULL;
    if (!operand) {
        return;
    }
    sym *earlier = SIDE_ARRAY_AT(rewriter->program->scratch, &legalizer->symbols, operand->value);
    if (!*earlier) {
        *earlier = symbol;
    } else if (*earlier != symbol) {
        rewriter_set_operand(rewriter, operand,
                             add_copy(rewriter, operand->value, NEED_NOTHING, "symbol",
                                      "PyTorch cannot bind two symbols from one tensor"));
    }
}

/* Core ATen has no view that changes the dtype, and no `reshape`: `view` takes its place, and needs
 * strides that fit. */
static void keep_to_core_views(struct rewriter *rewriter, struct node *node) {
    struct legalizer *legalizer = rewriter->state;
    enum op_id id = node->op->id;
    if (id == OP_BITCAST || id == OP_VIEW_AS_REAL || id == OP_VIEW_AS_COMPLEX) {
        node_retarget(node, node->op->copy_variant);
    } else if (id == OP_RESHAPE) {
        if (!placement_fits_view(rewriter->program, &legalizer->placements, node)) {
            meet_need(rewriter, &node->arguments[0], NEED_DENSE);
        }
        node_retarget(node, rewriter->run->registry->named[OP_VIEW]);
    }
}

static bool legalize_node(struct rewriter *rewriter, struct node *node) {
    struct legalizer *legalizer = rewriter->state;
    enum layout_need first = need_of_first_operand(rewriter, node);
    for (uint32_t i = 0; i < node->argument_count; i++) {
        FOR_EACH_LEAF (operand, &node->arguments[i], 1) {
            enum layout_need need = i == 0 && first ? first : operand->need;
            if (need && operand->kind == ARGUMENT_TENSOR) {
                meet_need(rewriter, operand, need);
            }
        }
    }
    if (rewriter->builder.tracks_sizes && !node->step &&
        !op_has(node->op, OP_IS_CUSTOM | OP_IS_HIGHER_ORDER)) {
        keep_symbols_apart(rewriter, node);
    }
    if (rewriter->run->opset) {
        keep_to_core_views(rewriter, node);
    }
    place_results(&rewriter->builder, &legalizer->placements, node);
    return false;
}

/* ---- Outputs ---- */

static void begin_graph(struct rewriter *rewriter) {
    struct legalizer *legalizer = rewriter->state;
    const struct program *program = rewriter->program;
    const struct graph *graph = rewriter->graph;
    place_inputs(&rewriter->builder, &legalizer->placements, graph);
    FOR_EACH_LEAF (input, graph->inputs.items, graph->inputs.count) {
        legalizer->owners.items[input->value].storage = input->value;
    }
    for (uint32_t i = 0; graph == program->graph && i < graph->outputs.count; i++) {
        const struct output_spec *spec = &program->output_specs.items[i];
        if (output_is_mutation(spec->kind)) {
            legalizer->written_back.items[graph->inputs.items[spec->input].value] = true;
        }
    }
}

/* Outputs may share a root only if they shared `storage` in the input program, and if the
 * strides that we write say that they do: a reader would take anything else for new sharing. */
static bool claim_storage(struct rewriter *rewriter, struct placement placement, value_id storage) {
    struct legalizer *legalizer = rewriter->state;
    struct owner *owner =
        SIDE_ARRAY_AT(rewriter->program->scratch, &legalizer->owners, placement.root);
    if (!owner->storage) {
        *owner = (struct owner){storage, placement.copy};
    }
    return owner->storage == storage && owner->copy == placement.copy;
}

/* Why an output cannot be its value as it is, or NULL. */
static const char *why_output_needs_copy(struct rewriter *rewriter, uint32_t index) {
    struct legalizer *legalizer = rewriter->state;
    const struct program *program = rewriter->program;
    struct context *scratch = program->scratch;
    const struct argument *output = &rewriter->graph->outputs.items[index];
    struct placement placement = placement_of(&legalizer->placements, output->value);
    value_id root = placement.root;
    enum output_kind kind =
        rewriter->graph == program->graph ? program->output_specs.items[index].kind : OUTPUT_USER;
    if (!rewriter_producer(rewriter, root) && legalizer->written_back.items[root]) {
        return "this output would be an input that the runtime overwrites";
    }
    if (output_is_mutation(kind)) {
        uint32_t *taken = SIDE_ARRAY_AT(scratch, &legalizer->written_back, output->value);
        if (!rewriter_producer(rewriter, output->value)) {
            return "PyTorch wants a node of its own for each value that is written back";
        }
        return (*taken)++ ? "PyTorch cannot write one node back to two inputs" : NULL;
    }
    /* `elide-view-copies` counts on this copy, even where the free view has the format. */
    bool is_elided = rewriter->run->target->views == VIEWS_FREE_RESHAPES &&
                     output->need >= NEED_CHANNELS_LAST && root != output->value;
    if (is_elided ||
        !placement_meets(program, &legalizer->placements, output->value, output->need)) {
        return "this output keeps the memory format that the program gave it";
    }
    return claim_storage(rewriter, placement, rewriter->graph->output_origins[index].storage) ||
                   kind == OUTPUT_TOKEN
               ? NULL
               : "this output would share storage with an input or another output";
}

static void legalize_outputs(struct rewriter *rewriter) {
    const struct graph *graph = rewriter->graph;
    for (uint32_t i = 0; i < graph->outputs.count; i++) {
        struct argument *output = &graph->outputs.items[i];
        const char *reason =
            output->kind == ARGUMENT_TENSOR ? why_output_needs_copy(rewriter, i) : NULL;
        if (reason) {
            const struct node *origin = graph->output_origins[i].node;
            rewriter->builder.origin = origin ? origin : rewriter->builder.origin;
            output->value = add_copy(rewriter, output->value, output->need, "output", reason);
        }
    }
}

void insert_copies(struct pass_run *run) {
    struct program *program = run->program;
    struct legalizer legalizer = {0};
    SIDE_ARRAY_COVER(program->scratch, &legalizer.placements, program->values.count);
    SIDE_ARRAY_COVER(program->scratch, &legalizer.owners, program->values.count);
    value_table_clear(program, &legalizer.written_back);
    rewrite_program(run, (struct rewrite_rules){.begin = begin_graph,
                                                .visit = legalize_node,
                                                .finish = legalize_outputs,
                                                .state = &legalizer});
}
