/* Batching rules for advanced indexing.
 *
 * The indexed dimensions move to the front of an example, and each batch dimension of `self` is
 * indexed by its own positions. All indices are then adjacent, so the result has the batch, the
 * dimensions of the indices, and the rest, in that order. */
#include "passes/functionalize/vmap.h"

struct indexing {
    value_id self;
    struct tensor_list indices;
    struct sym_list self_order;   /* that took the physical operand to `self` */
    struct sym_list result_order; /* takes the physical result to the order of the logical one */
};

static struct sym_list inverse_of(struct builder *b, struct sym_list order) {
    sym *inverse = syms_new(b, order.count);
    for (uint32_t d = 0; d < order.count; d++) {
        inverse[order.items[d]] = d;
    }
    return (struct sym_list){inverse, order.count};
}

/* `self` is physical, with `lead` batch dimensions: all of the current ones, or none. */
static struct indexing arrange(struct batcher *v, value_id self, int64_t lead,
                               struct tensor_list indices) {
    struct builder *b = v->builder;
    int64_t depth = v->batch.count;
    int64_t rank = rank_of(b, self) - lead;
    decline_unless(b, indices.count <= rank, "It has more indices than dimensions.");
    struct sym_list indexed = NO_SYMS;
    struct sym_list rest = NO_SYMS;
    int64_t index_rank = 0;
    for (int64_t d = 0; d < rank; d++) {
        value_id index = d < indices.count ? indices.items[d] : NO_VALUE;
        struct sym_list *group = index ? &indexed : &rest;
        *group = syms_join(b, *group, SYMS(lead + d));
        if (index) {
            decline_unless(b,
                           dtype_of(b, index) == DTYPE_INT64 || dtype_of(b, index) == DTYPE_INT32,
                           "It indexes by a mask, where torch.where() would do.");
            index_rank = rank_of(b, index) > index_rank ? rank_of(b, index) : index_rank;
        }
    }
    decline_unless(b, indexed.count > 0, "It has no index.");

    value_id *physical = tensors_new(b, lead + indexed.count);
    for (int64_t d = 0; d < lead; d++) {
        physical[d] =
            emit_along(b, emit_arange(b, size_of(b, self, d), DTYPE_INT64), d, depth + index_rank);
    }
    for (uint32_t i = 0; i < indexed.count; i++) {
        physical[lead + i] =
            batch_align(v, indices.items[indexed.items[i] - lead], depth, index_rank);
    }

    /* The dimensions of adjacent indices stand in their place, and those of others in front. */
    bool adjacent = syms_at(b, indexed, -1) - indexed.items[0] + 1 == indexed.count;
    int64_t before = adjacent ? indexed.items[0] - lead : 0;
    int64_t end = depth + index_rank;
    struct sym_list order = syms_join(b, syms_range(b, 0, depth), syms_range(b, end, end + before));
    order = syms_join(b, order, syms_range(b, depth, end));
    order = syms_join(b, order, syms_range(b, end + before, end + rest.count));

    struct sym_list self_order = syms_join(b, syms_range(b, 0, lead), syms_join(b, indexed, rest));
    return (struct indexing){emit_reorder(b, self, self_order),
                             {physical, (uint32_t)lead + indexed.count},
                             self_order,
                             order};
}

static void return_indexed(struct batcher *v, const struct node *node, struct tensor_list indices) {
    struct builder *b = v->builder;
    value_id self = unbox_tensor(b->program, node, 0);
    int64_t lead = is_batched(v, self) ? v->batch.count : 0;
    struct indexing at = arrange(v, batch_align(v, self, lead, rank_of(b, self)), lead, indices);
    batch_return(v, node,
                 emit_reorder(b, emit(b, "index.Tensor", at.self, at.indices), at.result_order));
}

static void index_tensor(struct batcher *v, const struct node *node) {
    return_indexed(v, node, unbox_tensors(v->builder->program, node, 1));
}
BOXED_KERNEL(batcher, index_tensor);

static void embedding(struct batcher *v, const struct node *node) {
    return_indexed(v, node, TENSORS(unbox_tensor(v->builder->program, node, 1)));
}
BOXED_KERNEL(batcher, embedding);

static void index_select(struct batcher *v, const struct node *node) {
    struct builder *b = v->builder;
    int64_t dim = dim_of(b, unbox_tensor(b->program, node, 0), unbox_int(b->program, node, 1));
    value_id indices[MAX_RANK] = {0};
    indices[dim] = unbox_tensor(b->program, node, 2);
    return_indexed(v, node, (struct tensor_list){indices, (uint32_t)dim + 1});
}
BOXED_KERNEL(batcher, index_select);

static void index_put(struct batcher *v, const struct node *node) {
    struct builder *b = v->builder;
    int64_t depth = v->batch.count;
    value_id self = batch_broadcast(v, unbox_tensor(b->program, node, 0));
    struct indexing at = arrange(v, self, depth, unbox_tensors(b->program, node, 1));
    value_id values =
        batch_align(v, unbox_tensor(b->program, node, 2), depth, at.result_order.count - depth);
    values = emit_reorder(b, values, inverse_of(b, at.result_order));
    value_id written = emit(b, "index_put", at.self, at.indices, values, &node->arguments[3]);
    batch_return(v, node, emit_reorder(b, written, inverse_of(b, at.self_order)));
}
BOXED_KERNEL(batcher, index_put);

const struct kernel_entry batch_indexing_rules[] = {
    {&index_tensor_kernel, "index.Tensor"},
    {&embedding_kernel, "embedding"},
    {&index_select_kernel, "index_select"},
    {&index_put_kernel, "index_put"},
    {0},
};
