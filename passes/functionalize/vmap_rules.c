/* Batching rules for views, elementwise operators, reductions and matrix products. */
#include "passes/functionalize/vmap.h"

/* ---- Views and their scatters ---- */

void batch_step(struct batcher *v, const struct node *node) {
    struct builder *b = v->builder;
    value_id x = node_operand(node, 0);
    struct step step = *node->step;
    uint32_t depth = v->batch.count;
    decline_unless(b, step.kind != STEP_STRIDED, "It addresses storage by strides.");
    decline_unless(b, step.kind != STEP_UNFOLD || rank_of(b, x), "Its operand has no dimension.");
    value_id viewed = node_is_scatter(node) ? node_operand(node, 1) : node_only_result(node);
    step.type = batch_type(v, viewed);
    step.dim += depth;
    step.other_dim += depth;
    step.split = NULL;
    if (step.kind == STEP_PERMUTE) {
        uint8_t *order = NEW_ARRAY(b->program->context, uint8_t, step.type->rank);
        for (uint32_t d = 0; d < step.type->rank; d++) {
            order[d] = (uint8_t)(d < depth ? d : depth + step.order[d - depth]);
        }
        step.order = order;
    }
    if (node_is_scatter(node)) {
        value_id whole = batch_broadcast(v, x);
        batch_return(v, node, emit_write_back(b, whole, &step, batch_broadcast(v, viewed)));
        return;
    }
    value_id operand = step.kind == STEP_EXPAND ? batch_align(v, x, depth, rank_of(b, viewed))
                                                : batch_physical(v, x);
    batch_return(v, node, emit_step(b, operand, &step));
}

/* ---- Elementwise operators ---- */

static bool mixes_dtypes(struct builder *b, const struct node *node, enum dtype dtype) {
    FOR_EACH_OPERAND (operand, node) {
        if (operand->kind == ARGUMENT_TENSOR && dtype_of(b, operand->value) != dtype &&
            dtype_of(b, operand->value) != DTYPE_BOOL) {
            return true;
        }
    }
    return false;
}

/* A tensor with no dimension counts for less in type promotion than the batch of them does, so it
 * is cast to the recorded result. A comparison is left to promote its batches, as in PyTorch. */
static value_id elementwise_operand(struct batcher *v, const struct node *node, value_id x,
                                    value_id result) {
    struct builder *b = v->builder;
    value_id aligned = batch_align(v, x, v->batch.count, rank_of(b, result));
    bool changes_promotion = rank_of(b, x) == 0 && dtype_of(b, x) != DTYPE_BOOL &&
                             dtype_of(b, result) != DTYPE_BOOL &&
                             mixes_dtypes(b, node, dtype_of(b, x));
    return changes_promotion ? emit_cast(b, aligned, dtype_of(b, result)) : aligned;
}

void batch_elementwise(struct batcher *v, const struct node *node) {
    struct builder *b = v->builder;
    decline_unless(b, node->result_count && node->results[0].kind == ARGUMENT_TENSOR,
                   "It does not give a tensor.");
    decline_unless(b, node_memory_format(node) <= MEMORY_CONTIGUOUS, "It asks for channels last.");
    struct node *copy = batch_copy(v, node);
    for (uint32_t i = 0; i < copy->argument_count; i++) {
        FOR_EACH_LEAF (operand, &copy->arguments[i], 1) {
            if (is_batched(v, operand->value)) {
                decline_unless(b, node->op->schema.parameters[i].type == TYPE_TENSOR,
                               "A batched tensor stands for a number.");
                operand->value =
                    elementwise_operand(v, node, operand->value, node->results[0].value);
            }
        }
    }
    batch_emit(v, copy);
}
BOXED_KERNEL(batcher, batch_elementwise);

/* Only the second operand broadcasts. */
static void copy_into(struct batcher *v, const struct node *node) {
    struct builder *b = v->builder;
    value_id self = unbox_tensor(b->program, node, 0);
    struct node *copy = batch_copy(v, node);
    copy->arguments[0].value = batch_broadcast(v, self);
    copy->arguments[1].value =
        batch_align(v, unbox_tensor(b->program, node, 1), v->batch.count, rank_of(b, self));
    batch_emit(v, copy);
}
BOXED_KERNEL(batcher, copy_into);

/* ---- Operators that work along dimensions ---- */

/* Where the dimension or dimensions are among the arguments of a copied node. */
static struct argument *dims_of(struct node *copy) {
    struct argument *dims = node_argument(copy, SPAN("dim"));
    dims = dims ? dims : node_argument(copy, SPAN("dims"));
    dims->passing = dims->passing == PASSED_NOT ? PASSED_BY_KEYWORD : dims->passing;
    return dims;
}

static void shift_dims(struct batcher *v, struct argument *dims, int64_t rank) {
    decline_unless(v->builder, rank > 0, "Its operand has no dimension.");
    bool is_list = dims->kind == ARGUMENT_LIST;
    for (uint32_t i = 0; i < (is_list ? dims->count : 1); i++) {
        struct argument *dim = is_list ? &dims->items[i] : dims;
        decline_unless(v->builder, dim->kind == ARGUMENT_INT, "Its dimension is no constant.");
        dim->integer = v->batch.count + dim_within(v->builder, dim->integer, rank);
    }
}

/* Every tensor has the rank of the first, and none broadcasts. */
static void along(struct batcher *v, const struct node *node) {
    struct node *copy = batch_copy(v, node);
    int64_t rank = -1;
    FOR_EACH_OPERAND (operand, copy) {
        if (operand->kind == ARGUMENT_TENSOR) {
            rank = rank < 0 ? rank_of(v->builder, operand->value) : rank;
            decline_unless(v->builder, rank_of(v->builder, operand->value) == rank,
                           "Its operands differ in rank.");
            operand->value = batch_broadcast(v, operand->value);
        }
    }
    shift_dims(v, dims_of(copy), rank);
    batch_emit(v, copy);
}
BOXED_KERNEL(batcher, along);

/* Each example as one row. */
static value_id flattened(struct batcher *v, value_id x) {
    struct builder *b = v->builder;
    return emit_view(b, batch_physical(v, x), syms_join(b, v->batch, SYMS(numel_of(b, x))));
}

/* Reduces the rows of `copy`, whose operand is still logical, and restores the dimensions that
 * `keepdim` asks for. */
static void reduce_all(struct batcher *v, struct node *copy) {
    struct builder *b = v->builder;
    struct argument *dims = dims_of(copy);
    bool is_list = copy->op->schema.parameters[dims - copy->arguments].is_list;
    uint8_t passing = dims->passing;
    *dims = is_list ? emit_sizes(b, (sym[]){v->batch.count}, 1) : argument_int(v->batch.count);
    dims->passing = passing;
    copy->arguments[0].value = flattened(v, node_operand(copy, 0));
    struct argument *keepdim = node_argument(copy, SPAN("keepdim"));
    if (keepdim->kind == ARGUMENT_BOOL || keepdim->kind == ARGUMENT_INT) {
        keepdim->integer = false;
    }
    struct node logical = *copy;
    builder_results(b, copy, logical.result_count);
    for (uint32_t i = 0; i < logical.result_count; i++) {
        const struct tensor_type *type = batch_type(v, logical.results[i].value);
        type = layout_contiguous(b->program, type, type->sizes, v->batch.count);
        copy->results[i] = argument_tensor(builder_new_tensor(b, type));
    }
    builder_append(b, copy);
    for (uint32_t i = 0; i < logical.result_count; i++) {
        batch_bind(v, logical.results[i].value, copy->results[i].value);
    }
}

/* No dimension stands for all of them, except in `any` and `all`, where an empty list is none. */
static void reduction(struct batcher *v, const struct node *node) {
    struct builder *b = v->builder;
    value_id x = unbox_tensor(b->program, node, 0);
    for (uint32_t i = 0; i < node->result_count; i++) {
        decline_unless(b, node->results[i].kind == ARGUMENT_TENSOR, "It does not give a tensor.");
    }
    struct node *copy = batch_copy(v, node);
    struct argument *dims = dims_of(copy);
    bool is_empty = dims->kind == ARGUMENT_LIST && !dims->count;
    bool reduces_none = is_empty && (node->op == builder_op(b, "any.dims") ||
                                     node->op == builder_op(b, "all.dims"));
    if (!rank_of(b, x) || dims->kind == ARGUMENT_NONE || (is_empty && !reduces_none)) {
        reduce_all(v, copy);
        return;
    }
    shift_dims(v, dims, rank_of(b, x));
    copy->arguments[0].value = batch_physical(v, x);
    batch_emit(v, copy);
}
BOXED_KERNEL(batcher, reduction);

/* The overloads that take no dimension become those that do. */
static void whole_reduction(struct batcher *v, const struct node *node) {
    static const char *const overloads[][2] = {
        {"sum", "sum.dim_IntList"},
        {"mean", "mean.dim"},
        {"prod", "prod.dim_int"},
        {"any", "any.dim"},
        {"all", "all.dim"},
        {"max", "amax"},
        {"min", "amin"},
    };
    struct builder *b = v->builder;
    size_t i = 0;
    while (builder_op(b, overloads[i][0]) != node->op) {
        i++;
    }
    struct node *call = builder_node(b, builder_op(b, overloads[i][1]),
                                     ARGUMENTS(node->arguments[0], argument_int(0)));
    const struct argument *dtype = node_argument(node, SPAN("dtype"));
    if (dtype) {
        *node_argument(call, SPAN("dtype")) = *dtype;
    }
    *builder_results(b, call, 1) = node->results[0];
    call->autocast = node->autocast;
    reduce_all(v, call);
}
BOXED_KERNEL(batcher, whole_reduction);

/* The operator takes any leading dimensions on its first operand, and on no other. */
static void on_last_dims(struct batcher *v, const struct node *node) {
    FOR_EACH_LEAF (operand, node->arguments + 1, node->argument_count - 1) {
        if (is_batched(v, operand->value)) {
            batch_by_decomposition(v, node);
            return;
        }
    }
    struct node *copy = batch_copy(v, node);
    copy->arguments[0].value = batch_physical(v, node_operand(node, 0));
    batch_emit(v, copy);
}
BOXED_KERNEL(batcher, on_last_dims);

static void repeat(struct batcher *v, const struct node *node) {
    struct builder *b = v->builder;
    struct sym_list counts = unbox_syms(b->program, node, 1);
    value_id x = batch_align(v, unbox_tensor(b->program, node, 0), v->batch.count, counts.count);
    counts = syms_join(b, syms_repeat(b, 1, v->batch.count), counts);
    batch_return(v, node, emit(b, "repeat", x, counts));
}
BOXED_KERNEL(batcher, repeat);

/* ---- Matrix products ---- */

/* Operand `first` times the next. A vector stays a matrix of one row or column. */
static value_id product_of(struct batcher *v, const struct node *node, uint32_t first) {
    struct builder *b = v->builder;
    value_id x = unbox_tensor(b->program, node, first);
    value_id y = unbox_tensor(b->program, node, first + 1);
    int64_t rank = rank_of(b, x) > rank_of(b, y) ? rank_of(b, x) : rank_of(b, y);
    rank = rank < 2 ? 2 : rank;
    value_id left = batch_align(v, x, v->batch.count, rank);
    value_id right = batch_align(v, y, v->batch.count, rank);
    right = rank_of(b, y) == 1 ? emit_transpose(b, right, -1, -2) : right;
    struct sym_list sizes = syms_broadcast(b, syms_slice(sizes_of(b, left), 0, -2),
                                           syms_slice(sizes_of(b, right), 0, -2));
    sizes = syms_join(b, sizes, SYMS(size_of(b, left, -2), size_of(b, right, -1)));
    const struct tensor_type *type =
        layout_contiguous(b->program, type_of(b, node_only_result(node)), sizes.items, sizes.count);
    value_id product = emit_typed(b, type, "matmul", left, right);
    program_value(b->program, product)->producer->autocast = node->autocast;
    return product;
}

static void product(struct batcher *v, const struct node *node) {
    batch_return(v, node, product_of(v, node, 0));
}
BOXED_KERNEL(batcher, product);

/* With a beta of 0, `self` is not read, so a NaN in it does not spread. */
static void add_product(struct batcher *v, const struct node *node) {
    struct builder *b = v->builder;
    value_id result = node_only_result(node);
    const struct argument *beta = &node->arguments[3];
    value_id sum = emit_scale(b, product_of(v, node, 1), &node->arguments[4]);
    if (!argument_is_number(beta, 0)) {
        value_id self = batch_align(v, unbox_tensor(b->program, node, 0), v->batch.count, 2);
        sum = emit_add(b, sum, emit_scale(b, self, beta));
    }
    sum = emit_cast(b, sum, dtype_of(b, result));
    batch_return(v, node, emit_broadcast(b, sum, batch_sizes(v, result)));
}
BOXED_KERNEL(batcher, add_product);

/* ---- Results that are the same for every example ---- */

/* The operand gives only a dtype and a device. */
static void factory(struct batcher *v, const struct node *node) {
    struct node *copy = batch_copy(v, node);
    FOR_EACH_LEAF (operand, node->arguments + 1, node->argument_count - 1) {
        decline_unless(v->builder, !is_batched(v, operand->value),
                       "A batched tensor stands for a number.");
    }
    copy->arguments[0].value = batch_physical(v, node_operand(node, 0));
    builder_append(v->builder, copy);
}
BOXED_KERNEL(batcher, factory);

static void size(struct batcher *v, const struct node *node) {
    struct node *copy = batch_copy(v, node);
    shift_dims(v, dims_of(copy), rank_of(v->builder, node_operand(node, 0)));
    copy->arguments[0].value = batch_physical(v, node_operand(node, 0));
    builder_append(v->builder, copy);
}
BOXED_KERNEL(batcher, size);

const struct kernel_entry batch_rules[] = {
    /* Those that PyTorch does not tag as pointwise. */
    {&batch_elementwise_kernel,
     "_to_copy __and__.Tensor __and__.Scalar __or__.Tensor __or__.Scalar floor_divide "
     "floor_divide.Scalar rsub.Tensor isclose where.Scalar where.ScalarSelf where.ScalarOther "
     "fill.Scalar full_like zeros_like ones_like empty_like"},
    {&copy_into_kernel, "copy"},
    {&along_kernel, "cat flip softmax.int log_softmax.int _softmax _log_softmax cumsum cumprod "
                    "cummax cummin logcumsumexp sort sort.stable topk gather scatter.src "
                    "scatter.value scatter_add scatter_reduce.two"},
    {&reduction_kernel,
     "sum.dim_IntList mean.dim prod.dim_int amax amin max.dim min.dim argmax argmin any.dim "
     "any.dims all.dim all.dims logsumexp var.dim var.correction linalg_vector_norm"},
    {&whole_reduction_kernel, "sum mean prod any all max min"},
    {&on_last_dims_kernel, "linear layer_norm tril triu constant_pad_nd"},
    {&repeat_kernel, "repeat"},
    {&product_kernel, "matmul mm bmm mv dot"},
    {&add_product_kernel, "addmm"},
    {&factory_kernel, "new_empty new_zeros new_ones new_full"},
    {&size_kernel, "sym_size.int"},
    {0},
};
