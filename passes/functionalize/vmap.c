/* The borders of vmap regions, and the walk that batches the nodes between them. */
#include "passes/functionalize/vmap.h"

#include "passes/rewrite/rewriter.h"

enum {
    MAX_DECOMPOSITIONS = 8
};

/* ---- Logical and physical tensors ---- */

value_id batch_physical(const struct batcher *v, value_id x) {
    return x < v->physical.covered && v->physical.items[x] ? v->physical.items[x] : x;
}

static void bind(struct batcher *v, value_id x, value_id physical) {
    *SIDE_ARRAY_AT(v->builder->program->scratch, &v->physical, x) = physical;
}

/* The leading sizes of `x`, with ones to make at least `depth` of them. */
static struct sym_list batch_of(struct batcher *v, value_id x, int64_t depth) {
    struct builder *b = v->builder;
    struct sym_list sizes = sizes_of(b, batch_physical(v, x));
    int64_t own = sizes.count - rank_of(b, x);
    return syms_join(b, syms_slice(sizes, 0, own),
                     syms_repeat(b, 1, depth > own ? depth - own : 0));
}

value_id batch_align(struct batcher *v, value_id x, int64_t depth, int64_t rank) {
    struct builder *b = v->builder;
    decline_unless(b, rank >= rank_of(b, x), "An operand has too many dimensions.");
    struct sym_list example = syms_join(b, syms_repeat(b, 1, rank - rank_of(b, x)), sizes_of(b, x));
    return emit_view(b, batch_physical(v, x), syms_join(b, batch_of(v, x, depth), example));
}

struct sym_list batch_sizes(struct batcher *v, value_id x) {
    struct sym_list sizes = syms_join(v->builder, v->batch, sizes_of(v->builder, x));
    decline_unless(v->builder, sizes.count <= MAX_RANK, "A tensor would have too many dimensions.");
    return sizes;
}

const struct tensor_type *batch_type(struct batcher *v, value_id x) {
    struct builder *b = v->builder;
    struct sym_list sizes = batch_sizes(v, x);
    const struct tensor_type *type =
        layout_contiguous(b->program, type_of(b, x), sizes.items, sizes.count);
    decline_unless(b, type->layout == LAYOUT_STRIDED, "It works on a sparse tensor.");
    decline_unless(b, tensor_type_is_countable(type), "A tensor would be too large.");
    return type;
}

value_id batch_broadcast(struct batcher *v, value_id x) {
    value_id aligned = batch_align(v, x, v->batch.count, rank_of(v->builder, x));
    return emit_broadcast(v->builder, aligned, batch_sizes(v, x));
}

void batch_bind(struct batcher *v, value_id result, value_id physical) {
    bind(v, result, emit_view(v->builder, physical, batch_sizes(v, result)));
}

struct node *batch_copy(struct batcher *v, const struct node *node) {
    struct context *context = v->builder->program->context;
    struct node *copy = builder_node(v->builder, node->op, node->arguments, node->argument_count);
    for (uint32_t i = 0; i < copy->argument_count; i++) {
        copy->arguments[i] = argument_copy(context, &copy->arguments[i]);
    }
    builder_results(v->builder, copy, node->result_count);
    for (uint32_t i = 0; i < node->result_count; i++) {
        copy->results[i] = argument_copy(context, &node->results[i]);
    }
    copy->autocast = node->autocast;
    return copy;
}

void batch_emit(struct batcher *v, struct node *copy) {
    decline_unless(v->builder, node_only_result(copy) || copy->result_count > 1,
                   "It does not give a tensor.");
    FOR_EACH_RESULT (result, copy) {
        decline_unless(v->builder, result->kind == ARGUMENT_TENSOR, "It does not give a tensor.");
        value_id physical = builder_new_tensor(v->builder, batch_type(v, result->value));
        bind(v, result->value, physical);
        result->value = physical;
    }
    builder_append(v->builder, copy);
}

/* ---- Borders. These calls have no schema, so nothing has checked their arguments. ---- */

static void drop(struct batcher *v, const struct node *node) {
    FOR_EACH_RESULT (result, node) {
        builder_decline(v->builder, "It is not called as PyTorch calls it.");
    }
}
BOXED_KERNEL(batcher, drop);

static void enter_region(struct batcher *v, const struct node *node) {
    v->open_regions++;
    drop(v, node);
}
BOXED_KERNEL(batcher, enter_region);

static void leave_region(struct batcher *v, const struct node *node) {
    decline_unless(v->builder, v->open_regions > 0, "No region is open.");
    v->open_regions--;
    drop(v, node);
}
BOXED_KERNEL(batcher, leave_region);

/* Regions are numbered from 1, the outermost. */
static int64_t level_of(struct batcher *v, const struct node *node, uint32_t argument_count,
                        uint32_t index) {
    struct builder *b = v->builder;
    decline_unless(b,
                   node->argument_count == argument_count && node_only_result(node) &&
                       node->results[0].kind == ARGUMENT_TENSOR,
                   "It is not called as PyTorch calls it.");
    int64_t level = unbox_int(b->program, node, index);
    decline_unless(b, level >= 1 && level >= v->batch.count && level <= MAX_RANK,
                   "Its level is out of range.");
    return level;
}

static void return_checked(struct batcher *v, const struct node *node, value_id physical) {
    struct builder *b = v->builder;
    decline_unless(b,
                   layout_fits_record(b->program->syms, type_of(b, physical),
                                      batch_type(v, node_only_result(node))),
                   "Its result is recorded with another dtype or size than it has.");
    batch_return(v, node, physical);
}

/* _add_batch_dim(x, dim, level) */
static void add_batch_dim(struct batcher *v, const struct node *node) {
    struct builder *b = v->builder;
    int64_t outer = level_of(v, node, 3, 2) - 1;
    value_id x = unbox_tensor(b->program, node, 0);
    decline_unless(b, v->batch.count <= outer && rank_of(b, x) > 0, "It has no dimension to map.");
    int64_t dim = dim_of(b, x, unbox_int(b->program, node, 1));
    value_id moved = emit_move_dim(b, batch_align(v, x, outer, rank_of(b, x)), outer + dim, outer);
    v->batch = syms_slice(sizes_of(b, moved), 0, outer + 1);
    return_checked(v, node, moved);
}
BOXED_KERNEL(batcher, add_batch_dim);

/* _remove_batch_dim(x, level, batch_size, dim) */
static void remove_batch_dim(struct batcher *v, const struct node *node) {
    struct builder *b = v->builder;
    int64_t outer = level_of(v, node, 4, 1) - 1;
    value_id x = unbox_tensor(b->program, node, 0);
    value_id result = node_only_result(node);
    int64_t dim = dim_of(b, result, unbox_int(b->program, node, 3));
    struct sym_list rest = syms_slice(batch_of(v, x, outer), 0, outer);
    v->batch = syms_join(b, rest, SYMS(size_of(b, result, dim)));
    value_id moved = emit_move_dim(b, batch_broadcast(v, x), outer, outer + dim);
    while (rest.count && rest.items[rest.count - 1] == 1) {
        moved = emit_squeeze(b, moved, --rest.count);
    }
    v->batch = rest;
    return_checked(v, node, moved);
}
BOXED_KERNEL(batcher, remove_batch_dim);

static const struct kernel_entry border_rules[] = {
    {&enter_region_kernel, "torch._functorch.predispatch._vmap_increment_nesting"},
    {&leave_region_kernel, "torch._functorch.predispatch._vmap_decrement_nesting"},
    {&add_batch_dim_kernel, "torch._functorch.predispatch._add_batch_dim"},
    {&remove_batch_dim_kernel, "torch._functorch.predispatch._remove_batch_dim"},
    {&drop_kernel, "torch._functorch.predispatch.lazy_load_decompositions _assert_tensor_metadata"},
    {0},
};

void vmap_register_kernels(struct context *context, struct registry *registry) {
    dispatch_register_lazily(context, registry, KEY_BATCH, border_rules);
    dispatch_register_lazily(context, registry, KEY_BATCH, batch_rules);
    dispatch_register_lazily(context, registry, KEY_BATCH, batch_indexing_rules);
}

/* ---- One node ---- */

static bool has_batched_operand(const struct batcher *v, const struct node *node) {
    FOR_EACH_OPERAND (operand, node) {
        if (is_batched(v, operand->value)) {
            return true;
        }
    }
    return false;
}

static struct sym_list common_batch(struct batcher *v, const struct node *node) {
    struct builder *b = v->builder;
    struct sym_list common = NO_SYMS;
    FOR_EACH_OPERAND (operand, node) {
        if (is_batched(v, operand->value)) {
            struct sym_list own = batch_of(v, operand->value, common.count);
            common = syms_join(b, common, syms_repeat(b, 1, own.count - common.count));
            common = syms_broadcast(b, common, own);
        }
    }
    return common;
}

static void batch_node(struct batcher *v, const struct node *node) {
    v->batch = common_batch(v, node);
    if (node->step) {
        batch_step(v, node);
    } else if (node->op->kernels[KEY_BATCH]) {
        node->op->kernels[KEY_BATCH]->boxed(v, v->builder->program, node);
    } else if (op_has(node->op, OP_IS_POINTWISE)) {
        batch_elementwise(v, node);
    } else {
        batch_by_decomposition(v, node);
    }
}

struct decomposed {
    struct builder *builder;
    const struct node *node;
    struct tensor_list results;
};

static void run_decomposition(void *data) {
    struct decomposed *call = data;
    call->results = emit_expansion(call->builder, call->node);
}

void batch_by_decomposition(struct batcher *v, const struct node *node) {
    struct builder *b = v->builder;
    uint32_t start = b->nodes.count;
    struct decomposed call = {b, node, {0}};
    if (node->autocast || v->decompositions == MAX_DECOMPOSITIONS ||
        context_attempt(b->program->scratch, run_decomposition, &call)) {
        builder_decline(b, "There is no batching rule for %.*s%s.", SPAN_ARGS(node->op->name),
                        node->autocast ? " under autocast" : "");
    }
    struct tensor_list results = call.results;
    uint32_t count = b->nodes.count - start;
    struct node **pieces =
        COPY_ARRAY(b->program->scratch, struct node *, b->nodes.items + start, count);
    builder_rewind(b, start);
    v->decompositions++;
    for (uint32_t i = 0; i < count; i++) {
        if (has_batched_operand(v, pieces[i])) {
            batch_node(v, pieces[i]);
        } else {
            builder_append(b, pieces[i]);
        }
    }
    v->decompositions--;
    struct tensor_list old = node_result_values(b, node);
    for (uint32_t i = 0; i < old.count; i++) {
        if (old.items[i]) {
            decline_unless(b, i < results.count && results.items[i],
                           "Its decomposition does not give all its results.");
            bind(v, old.items[i], batch_physical(v, results.items[i]));
        }
    }
}

/* ---- The walk ---- */

static void batch_visited_node(void *data) {
    struct batcher *v = data;
    const struct node *node = v->builder->origin;
    decline_unless(v->builder, !node_draws(node), "It draws random numbers.");
    batch_node(v, node);
}

/* Only a tensor stays batched: any other value that a rule binds is a plain replacement. */
static bool has_left_all_regions(const struct batcher *v, const struct argument *result) {
    struct builder *b = v->builder;
    value_id physical = batch_physical(v, result->value);
    return physical != result->value &&
           (result->kind != ARGUMENT_TENSOR || rank_of(b, physical) == rank_of(b, result->value));
}

static bool visit(struct rewriter *rewriter, struct node *node) {
    struct batcher *v = rewriter->state;
    v->builder = &rewriter->builder;
    if (!op_has(node->op, OP_IS_VMAP) && !has_batched_operand(v, node) &&
        !(v->open_regions && node_draws(node))) {
        return false;
    }
    const char *reason = context_attempt(rewriter->program->scratch, batch_visited_node, v);
    if (reason) {
        node_fail(rewriter->program, node, ERROR_UNSUPPORTED_OPERATOR,
                  "We cannot rewrite %.*s inside torch.vmap. %s Call it outside the mapped "
                  "function, on the whole batch.",
                  SPAN_ARGS(node->op->name), reason);
    }
    FOR_EACH_RESULT (result, node) {
        if (has_left_all_regions(v, result)) {
            rewriter_forward(rewriter, result->value, batch_physical(v, result->value));
        }
    }
    rewriter->run->changed = true;
    if (node->op->kernels[KEY_BATCH] == &enter_region_kernel) {
        pass_count(rewriter->run, "vmaps_lowered");
    }
    return true;
}

static void refuse_escapes(struct rewriter *rewriter) {
    FOR_EACH_LEAF (output, rewriter->graph->outputs.items, rewriter->graph->outputs.count) {
        if (is_batched(rewriter->state, output->value)) {
            node_fail(rewriter->program, rewriter_producer(rewriter, output->value),
                      ERROR_UNSUPPORTED_OPERATOR,
                      "This tensor escapes from torch.vmap. Return it from the mapped function.");
        }
    }
}

static bool is_border(const struct node *node) {
    return op_has(node->op, OP_IS_VMAP);
}

void vmap_lower(struct pass_run *run) {
    if (graph_has_node(run->program->graph, is_border)) {
        struct batcher v = {0};
        rewrite_program(
            run, (struct rewrite_rules){.visit = visit, .finish = refuse_escapes, .state = &v});
    }
}
