/* Views, joins, indexing and new tensors. The runtime has no scatter of any kind, so an update is
 * a `cat` or a `gather` over the whole tensor. */
#include <math.h>

#include "passes/backends/vulkan/rules.h"
#include "passes/ops/layout.h"

/* ---- Views ---- */

static const struct step *step_of(struct vk_builder *b) {
    vk_require(b, b->node->step, "the Vulkan runtime has no operator for it");
    return b->node->step;
}

static void reshape_rule(struct vk_builder *b, value_id self) {
    vk_return(b, vk_operand(b, self));
}
VK_RULE(reshape_rule, TENSOR);

static void expand_rule(struct vk_builder *b, value_id self) {
    vk_return(b, vk_expand(b, vk_operand(b, self), vk_result_shape(b)));
}
VK_RULE(expand_rule, TENSOR);

static void permute_rule(struct vk_builder *b, value_id self) {
    vk_id x = vk_operand(b, self);
    int64_t order[VK_MAX_RANK] = {0};
    for (uint32_t d = 0; d < vk_type(b, self)->rank; d++) {
        order[d] = step_of(b)->order[d];
    }
    vk_return(b, vk_permute(b, x, order));
}
VK_RULE(permute_rule, TENSOR);

static void part_rule(struct vk_builder *b, value_id self) {
    const struct step *step = step_of(b);
    int64_t stride = step->kind == STEP_SLICE ? vk_static(b, step->stride) : 1;
    vk_id x = vk_operand(b, self);
    vk_return(b, vk_slice(b, x, step->dim, step_first(b->program, step, vk_type(b, self)),
                          step_length(step), stride));
}
VK_RULE(part_rule, TENSOR);

/* Any other view reads the elements at `offset + index * stride`, summed over its dimensions. */
static void strided_rule(struct vk_builder *b, value_id self) {
    const struct tensor_type *from = vk_type(b, self);
    const struct tensor_type *layout = NULL;
    struct vk_shape shape = vk_result_shape(b);
    vk_require(b,
               type_is_static(from) &&
                   step_layout(b->program, step_of(b),
                               layout_contiguous(b->program, from, from->sizes, from->rank),
                               &layout) == ANSWER_YES,
               "the runtime needs a constant where it has a dynamic size");
    sym count = tensor_type_count(b->program->syms, from);
    vk_id flat = vk_view(b, vk_operand(b, self), VK_SHAPE(count));
    vk_id indexes = vk_number(b, (double)vk_static(b, layout->offset), VK_INT32);
    for (uint32_t d = 0; d < layout->rank; d++) {
        vk_id steps =
            vk_view(b, vk_arange(b, shape.sizes[d], VK_INT32),
                    vk_splice(b, vk_ones(shape.rank), d, d + 1, VK_SHAPE(shape.sizes[d])));
        indexes = vk_add_scaled(b, indexes,
                                vk_scale(b, steps, (double)vk_static(b, layout->strides[d])), 1);
    }
    vk_return(b, vk_take(b, flat, 0, indexes));
}
VK_RULE(strided_rule, TENSOR);

static void bitcast_rule(struct vk_builder *b, const struct node *node) {
    (void)node;
    context_decline(b->graph.context,
                    "the Vulkan runtime cannot bitcast, so the tensor makes a trip to the host");
}
BOXED_KERNEL(vk_builder, bitcast_rule);

/* ---- Joins ---- */

static void cat_rule(struct vk_builder *b, struct tensor_list tensors, int64_t dim) {
    vk_id *pieces = NEW_ARRAY(b->graph.context, vk_id, tensors.count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < tensors.count; i++) {
        if (!layout_is_empty(vk_type(b, tensors.items[i]))) {
            pieces[count++] = vk_cast(b, vk_operand(b, tensors.items[i]), vk_result_dtype(b));
        }
    }
    vk_require(b, count, "the device has no empty tensors");
    vk_return(b, vk_cat(b, pieces, count, vk_dim(b, dim, vk_shape(b, *pieces).rank)));
}
VK_RULE(cat_rule, TENSORS, INT);

static void scatter_rule(struct vk_builder *b, value_id self, value_id source) {
    struct sym_table *syms = b->program->syms;
    const struct step *step = step_of(b);
    vk_require(b, step->kind == STEP_SELECT || step->stride == 1, "the runtime has no scatter");
    vk_id whole = vk_operand(b, self);
    struct vk_shape shape = vk_shape(b, whole);
    sym start = step_first(b->program, step, vk_type(b, self));
    sym end = sym_add(syms, start, step_length(step));
    sym rest = sym_sub(syms, shape.sizes[step->dim], end);
    vk_require(
        b, (!start || sym_proves_less(syms, 0, start)) && (!rest || sym_proves_less(syms, 0, rest)),
        "the runtime has no scatter, and the pieces around it may be empty");
    shape.sizes[step->dim] = step_length(step);
    vk_id pieces[3];
    uint32_t count = 0;
    if (start) {
        pieces[count++] = vk_slice(b, whole, step->dim, 0, start, 1);
    }
    pieces[count++] = vk_view(b, vk_cast(b, vk_operand(b, source), vk_result_dtype(b)), shape);
    if (rest) {
        pieces[count++] = vk_slice(b, whole, step->dim, end, rest, 1);
    }
    vk_return(b, vk_cat(b, pieces, count, step->dim));
}
VK_RULE(scatter_rule, TENSOR, TENSOR);

static void pad_rule(struct vk_builder *b, value_id self, struct sym_list amounts,
                     const struct argument *value) {
    vk_require(b, vk_result_dtype(b) == VK_FLOAT, "the runtime has it only for floats");
    vk_id x = vk_operand(b, self);
    vk_return(b, vk_pad(b, x, amounts.items, amounts.count, vk_number_of(b, value)));
}
VK_RULE(pad_rule, TENSOR, SYMS, ANY);

/* ---- Indexing ---- */

static void gather_rule(struct vk_builder *b, value_id self, int64_t dim, value_id index) {
    vk_id x = vk_operand(b, self);
    vk_return(b,
              vk_gather(b, x, vk_dim(b, dim, vk_shape(b, x).rank), vk_integer_indexes(b, index)));
}
VK_RULE(gather_rule, TENSOR, INT, TENSOR);

static void index_select_rule(struct vk_builder *b, value_id self, int64_t dim, value_id index) {
    vk_id x = vk_operand(b, self);
    vk_return(b, vk_take(b, x, vk_dim(b, dim, vk_shape(b, x).rank), vk_integer_indexes(b, index)));
}
VK_RULE(index_select_rule, TENSOR, INT, TENSOR);

static void embedding_rule(struct vk_builder *b, value_id table, value_id index) {
    if (!vk_is_constant(b, table) || vk_result_dtype(b) != VK_FLOAT) {
        index_select_rule(b, table, 0, index);
        return;
    }
    struct vk_shape shape = vk_shape_of_value(b, table);
    vk_id weight = vk_weight(b, table, shape);
    vk_id indexes = vk_integer_indexes(b, index);
    vk_id rows = vk_new_tensor(b, VK_FLOAT, vk_splice(b, shape, 0, 1, vk_shape(b, indexes)));
    uint64_t groups = vk_larger(vk_element_groups(b, weight), vk_element_groups(b, rows));
    vk_return(b, VK_DISPATCH(b, groups, "aten.embedding.default", VK_BUFFER, weight, indexes,
                             VK_NONE, VK_NONE, VK_NONE, rows));
}
VK_RULE(embedding_rule, TENSOR, TENSOR);

/* No shader counts an index from the end. */
static vk_id counted_from_start(struct vk_builder *b, vk_id index, vk_id size) {
    vk_id below = vk_binary(b, "aten.minimum.default", index, vk_number(b, 0, VK_INT32));
    vk_id is_negative =
        vk_binary(b, "aten.minimum.default", vk_scale(b, below, -1), vk_number(b, 1, VK_INT32));
    return vk_add_scaled(b, index, vk_mul(b, is_negative, size), 1);
}

/* Adjacent indexed dimensions are flattened into one. */
static void index_rule(struct vk_builder *b, value_id self, const struct argument *list) {
    vk_id x = vk_operand(b, self);
    struct vk_shape shape = vk_shape(b, x);
    vk_id flat = VK_NONE;
    uint32_t first = 0;
    uint32_t end = 0;
    for (uint32_t d = 0; list->kind == ARGUMENT_LIST && d < list->count && d < shape.rank; d++) {
        if (list->items[d].kind != ARGUMENT_TENSOR) {
            continue;
        }
        vk_require(b, !flat || end == d, "its indexed dimensions are not adjacent");
        vk_id size = vk_size_as_tensor(b, shape.sizes[d], VK_INT32);
        vk_id index = counted_from_start(b, vk_integer_indexes(b, list->items[d].value), size);
        first = flat ? first : d;
        flat = flat ? vk_add_scaled(b, vk_mul(b, flat, size), index, 1) : index;
        end = d + 1;
    }
    vk_require(b, flat, "it has no index");
    x = vk_view(b, x, vk_splice(b, shape, first, end, VK_SHAPE(vk_product(b, shape, first, end))));
    vk_return(b, vk_take(b, x, first, flat));
}
VK_RULE(index_rule, TENSOR, ANY);

/* ---- New tensors ---- */

static void fill_with(struct vk_builder *b, const struct argument *number) {
    vk_return(b, vk_expand(b, vk_argument(b, number, vk_result_dtype(b)), vk_result_shape(b)));
}
VK_RULE(fill_with, ANY);

static void full_rule(struct vk_builder *b, const struct argument *number) {
    fill_with(b, number);
}
VK_RULE(full_rule, SKIP, ANY);

static void arange_rule(struct vk_builder *b, const struct argument *start,
                        const struct argument *step) {
    enum vk_dtype dtype = vk_result_dtype(b);
    double stride = vk_number_of(b, step);
    vk_require(b,
               dtype == VK_FLOAT ||
                   (dtype == VK_INT32 && stride == trunc(stride) && start->kind != ARGUMENT_FLOAT),
               "its numbers are not of its dtype");
    vk_id steps = vk_scale(b, vk_arange(b, vk_result_shape(b).sizes[0], dtype), stride);
    bool starts_at_zero = !argument_is_value(start) && vk_number_of(b, start) == 0;
    vk_return(b, starts_at_zero ? steps : vk_add_scaled(b, steps, vk_argument(b, start, dtype), 1));
}
VK_RULE(arange_rule, ANY, SKIP, ANY);

const struct kernel_entry vk_move_rules[] = {
    {&reshape_rule_kernel, "reshape"},
    {&expand_rule_kernel, "expand"},
    {&permute_rule_kernel, "permute"},
    {&part_rule_kernel, "slice.Tensor select.int"},
    {&strided_rule_kernel, "as_strided diagonal unfold"},
    {&bitcast_rule_kernel, "view.dtype view_as_real view_as_complex"},
    {&cat_rule_kernel, "cat"},
    {&scatter_rule_kernel, "slice_scatter select_scatter"},
    {&pad_rule_kernel, "constant_pad_nd"},
    {&gather_rule_kernel, "gather"},
    {&index_select_rule_kernel, "index_select"},
    {&embedding_rule_kernel, "embedding"},
    {&index_rule_kernel, "index.Tensor"},
    {&fill_with_kernel, "scalar_tensor"},
    {&full_rule_kernel, "full full_like"},
    {&arange_rule_kernel, "arange.start_step"},
    {0},
};
