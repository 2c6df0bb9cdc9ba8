/* Views, joins, indexing and new tensors. The runtime has no scatter of any kind, so an update is
 * a `cat` or a `gather` over the whole tensor. */
#include <math.h>

#include "passes/backends/vulkan/builder.h"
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
        indexes = vk_add(b, indexes, vk_scale(b, steps, (double)vk_static(b, layout->strides[d])));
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

static void repeat_rule(struct vk_builder *b, value_id self, struct sym_list repeats) {
    vk_id x = vk_operand(b, self);
    uint32_t rank = vk_result_shape(b).rank;
    x = vk_view(b, x, vk_splice(b, vk_shape(b, x), 0, 0, vk_ones(rank - vk_shape(b, x).rank)));
    for (uint32_t d = 0; d < repeats.count; d++) {
        struct vk_shape shape = vk_shape(b, x);
        if (repeats.items[d] != 1) {
            x = vk_view(b, x, vk_splice(b, shape, d, d, VK_SHAPE(1)));
            x = vk_expand(b, x, vk_splice(b, shape, d, d, VK_SHAPE(repeats.items[d])));
            shape.sizes[d] = sym_mul(b->program->syms, shape.sizes[d], repeats.items[d]);
            x = vk_view(b, x, shape);
        }
    }
    vk_return(b, x);
}
VK_RULE(repeat_rule, TENSOR, SYMS);

static void roll_rule(struct vk_builder *b, value_id self, struct sym_list shifts,
                      struct sym_list dims) {
    vk_id x = vk_operand(b, self);
    vk_require(b, dims.count == shifts.count, "it names no dimension");
    for (uint32_t i = 0; i < dims.count; i++) {
        uint32_t dim = vk_dim(b, dims.items[i], vk_shape(b, x).rank);
        int64_t size = vk_static(b, vk_shape(b, x).sizes[dim]);
        int64_t shift = (vk_static(b, shifts.items[i]) % size + size) % size;
        if (shift) {
            vk_id tail = vk_slice(b, x, dim, size - shift, shift, 1);
            x = vk_cat(b, (vk_id[]){tail, vk_slice(b, x, dim, 0, size - shift, 1)}, 2, dim);
        }
    }
    vk_return(b, x);
}
VK_RULE(roll_rule, TENSOR, SYMS, SYMS);

/* ---- Indexing ---- */

static vk_id integer_indexes(struct vk_builder *b, value_id value) {
    vk_id indexes = vk_indexes(b, value);
    vk_require(b, vk_tensor(b, indexes)->dtype == VK_INT32, "its indexes are not integers");
    return indexes;
}

static void flip_rule(struct vk_builder *b, value_id self, struct sym_list dims) {
    vk_id x = vk_operand(b, self);
    for (uint32_t i = 0; i < dims.count; i++) {
        uint32_t dim = vk_dim(b, dims.items[i], vk_shape(b, x).rank);
        sym size = vk_shape(b, x).sizes[dim];
        vk_id last = vk_shift(b, vk_size_as_tensor(b, size, VK_INT32), -1);
        x = vk_take(b, x, dim, vk_sub(b, last, vk_arange(b, size, VK_INT32)));
    }
    vk_return(b, x);
}
VK_RULE(flip_rule, TENSOR, SYMS);

static void gather_rule(struct vk_builder *b, value_id self, int64_t dim, value_id index) {
    vk_id x = vk_operand(b, self);
    vk_return(b, vk_gather(b, x, vk_dim(b, dim, vk_shape(b, x).rank), integer_indexes(b, index)));
}
VK_RULE(gather_rule, TENSOR, INT, TENSOR);

static void index_select_rule(struct vk_builder *b, value_id self, int64_t dim, value_id index) {
    vk_id x = vk_operand(b, self);
    vk_return(b, vk_take(b, x, vk_dim(b, dim, vk_shape(b, x).rank), integer_indexes(b, index)));
}
VK_RULE(index_select_rule, TENSOR, INT, TENSOR);

static void embedding_rule(struct vk_builder *b, value_id table, value_id index) {
    if (!vk_is_constant(b, table) || vk_result_dtype(b) != VK_FLOAT) {
        index_select_rule(b, table, 0, index);
        return;
    }
    struct vk_shape shape = vk_shape_of_value(b, table);
    vk_id weight = vk_weight(b, table, shape);
    vk_id indexes = integer_indexes(b, index);
    vk_id rows = vk_new_tensor(b, VK_FLOAT, vk_splice(b, shape, 0, 1, vk_shape(b, indexes)));
    uint64_t groups = vk_larger(vk_element_groups(b, weight), vk_element_groups(b, rows));
    vk_return(b, VK_DISPATCH(b, groups, "aten.embedding.default", VK_BUFFER, weight, indexes,
                             VK_NONE, VK_NONE, VK_NONE, rows));
}
VK_RULE(embedding_rule, TENSOR, TENSOR);

/* Adjacent indexed dimensions are flattened into one. No shader counts an index from the end. */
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
        vk_id index = integer_indexes(b, list->items[d].value);
        vk_id size = vk_size_as_tensor(b, shape.sizes[d], VK_INT32);
        vk_id is_negative = vk_compare(b, VK_LESS, index, vk_number(b, 0, VK_INT32));
        index = vk_add(b, index, vk_mul(b, vk_cast(b, is_negative, VK_INT32), size));
        first = flat ? first : d;
        flat = flat ? vk_add(b, vk_mul(b, flat, size), index) : index;
        end = d + 1;
    }
    vk_require(b, flat, "it has no index");
    x = vk_view(b, x, vk_splice(b, shape, first, end, VK_SHAPE(vk_product(b, shape, first, end))));
    vk_return(b, vk_take(b, x, first, flat));
}
VK_RULE(index_rule, TENSOR, ANY);

/* The new rows are appended to the old ones. Each position of the result looks for itself among the
 * indexes, and takes the new row that it finds, or else its old one. */
static void index_copy_rule(struct vk_builder *b, value_id self, int64_t along, value_id index,
                            value_id source) {
    vk_id whole = vk_operand(b, self);
    vk_id rows = vk_operand(b, source);
    vk_id indexes = integer_indexes(b, index);
    struct vk_shape shape = vk_shape(b, whole);
    uint32_t dim = vk_dim(b, along, shape.rank);
    vk_require(b, vk_shape(b, rows).rank == shape.rank && vk_shape(b, indexes).rank == 1,
               "its ranks do not agree");
    vk_id positions = vk_arange(b, shape.sizes[dim], VK_INT32);
    vk_id row = vk_size_as_tensor(b, shape.sizes[dim], VK_INT32);
    vk_id is_named;
    if (vk_shape(b, indexes).sizes[0] == 1) {
        is_named = vk_compare(b, VK_EQUAL, positions, indexes);
    } else {
        vk_id column = vk_view(b, positions, VK_SHAPE(shape.sizes[dim], 1));
        vk_id matches = vk_compare(b, VK_EQUAL, column, indexes);
        vk_id which = vk_row_argmax(b, vk_cast(b, matches, VK_FLOAT));
        is_named = vk_view(b, vk_gather(b, matches, 1, which), VK_SHAPE(shape.sizes[dim]));
        row = vk_add(b, row, vk_view(b, which, VK_SHAPE(shape.sizes[dim])));
    }
    vk_id joined = vk_cat(b, (vk_id[]){whole, rows}, 2, dim);
    vk_return(b, vk_take(b, joined, dim, vk_where(b, is_named, row, positions)));
}
VK_RULE(index_copy_rule, TENSOR, INT, TENSOR, TENSOR);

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
    vk_return(b, argument_is_value(start) ? vk_add(b, steps, vk_argument(b, start, dtype))
                                          : vk_shift(b, steps, vk_number_of(b, start)));
}
VK_RULE(arange_rule, ANY, SKIP, ANY);

static void tril_rule(struct vk_builder *b, value_id self, sym diagonal) {
    vk_id x = vk_operand(b, self);
    struct vk_shape shape = vk_shape(b, x);
    sym height = shape.sizes[vk_dim(b, -2, shape.rank)];
    vk_id rows = vk_shift(b, vk_arange(b, height, VK_INT32), (double)vk_static(b, diagonal));
    vk_require(b, vk_tensor(b, rows)->magnitude <= INT32_MAX,
               "the device has only 32-bit integers");
    rows = vk_view(b, rows, VK_SHAPE(height, 1));
    vk_id is_kept =
        vk_compare(b, VK_AT_LEAST, rows, vk_arange(b, shape.sizes[shape.rank - 1], VK_INT32));
    vk_return(b, vk_where(b, is_kept, x, vk_number(b, 0, vk_result_dtype(b))));
}
VK_RULE(tril_rule, TENSOR, SYM);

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
    {&repeat_rule_kernel, "repeat"},
    {&roll_rule_kernel, "roll"},
    {&flip_rule_kernel, "flip"},
    {&gather_rule_kernel, "gather"},
    {&index_select_rule_kernel, "index_select"},
    {&embedding_rule_kernel, "embedding"},
    {&index_rule_kernel, "index.Tensor"},
    {&index_copy_rule_kernel, "index_copy"},
    {&fill_with_kernel, "scalar_tensor"},
    {&full_rule_kernel, "full full_like"},
    {&arange_rule_kernel, "arange.start_step"},
    {&tril_rule_kernel, "tril"},
    {0},
};
