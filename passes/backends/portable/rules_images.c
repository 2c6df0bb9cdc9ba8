/* Padding, resampling and pooling. */
#include <math.h>

#include "passes/backends/portable/rules.h"
#include "passes/ops/infer.h"

/* ---- Padding ---- */

static void check_padding(const struct rule_call *call) {
    struct sym_list padding = unbox_syms(call->program, call->node, 1);
    for (uint32_t i = 0; i < padding.count; i++) {
        require(call, sym_proves_at_most(call->program->syms, 0, padding.items[i]),
                "its kernel takes no negative padding");
    }
}

/* A negative padding cuts, in any mode. */
static struct tensor_list expand_padding(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    struct sym_list padding = unbox_syms(b->program, node, 1);
    struct sym_table *syms = b->program->syms;
    sym *added = syms_new(b, padding.count);
    for (int64_t i = 0; i < padding.count; i++) {
        added[i] = sym_max(syms, padding.items[i], 0);
    }
    decline_unless(b,
                   padding.count % 2 == 0 &&
                       memcmp(added, padding.items, padding.count * sizeof *added) != 0,
                   "The kernel does not take this dtype.");
    struct sym_list growth = {added, padding.count};
    value_id padded = node->argument_count > 2
                          ? emit(b, "constant_pad_nd", x, growth, &node->arguments[2])
                          : emit_operands(b, node->op, OPERANDS(x, growth)).items[0];
    for (int64_t i = 0; i < padding.count; i += 2) {
        sym length = size_add(b, size_of(b, x, -1 - i / 2),
                              size_add(b, padding.items[i], padding.items[i + 1]));
        padded =
            emit_narrow(b, padded, -1 - i / 2, size_sub(b, added[i], padding.items[i]), length);
    }
    return RESULTS(b, padded);
}
RULE(constant_padding, DTYPES_REAL, .check = check_padding, .expand = expand_padding,
     .translate = emit_unless_empty);

static struct tensor_list repair_empty_edge(struct builder *b, const struct node *node) {
    int64_t padded = unbox_syms(b->program, node, 1).count / 2;
    assert_not_empty(b, syms_slice(sizes_of(b, operand_of(b, node, 0)), -padded, TO_END));
    return NO_REPAIR;
}
RULE(padding, DTYPES_REAL, .check = check_padding, .expand = expand_padding,
     .repair = repair_empty_edge);

/* ---- Resampling ---- */

struct tensor_list repair_empty_image(struct builder *b, const struct node *node) {
    assert_not_empty(b, syms_slice(sizes_of(b, operand_of(b, node, 0)), 2, TO_END));
    return NO_REPAIR;
}

/* At a fractional scale it picks other neighbours than PyTorch. */
static void check_nearest(const struct rule_call *call) {
    const struct tensor_type *from = type_at(call->program, call->node, 0);
    const struct tensor_type *to = result_type(call->program, call->node);
    const struct argument *scales = &call->at[2];
    for (uint32_t d = 2; d < 4; d++) {
        sym factor = 0;
        require(
            call,
            from->rank == 4 && to->rank == 4 &&
                sym_divide(call->program->syms, to->sizes[d], from->sizes[d], &factor) == 0 &&
                factor > 0 &&
                (scales->kind != ARGUMENT_LIST ||
                 (scales->count == 2 && argument_is_number(&scales->items[d - 2], (double)factor))),
            "its kernel is right only at whole scales");
    }
}
RULE(nearest, DTYPES_NUMBER, .check = check_nearest, .repair = repair_empty_image);

/* Its weights are float32 whatever the dtype. */
RULE(bilinear, DTYPE_BIT(DTYPE_FLOAT32), .repair = repair_empty_image);
RULE(grid_sample, DTYPES_WIDE_FLOAT, .expand = expand_operands, .repair = repair_empty_image);

/* ---- Pooling. In one dimension, it is as in two with a height of 1. ---- */

/* A pool may have no batch dimension. */
static struct tensor_list repair_empty_plane(struct builder *b, const struct node *node) {
    assert_not_empty(b, syms_slice(sizes_of(b, operand_of(b, node, 0)), -2, TO_END));
    return NO_REPAIR;
}
RULE(average, DTYPES_WIDE_FLOAT, .expand = expand_operands, .repair = repair_empty_plane);

static struct tensor_list expand_average_line(struct builder *b, const struct node *node) {
    sym kernel = syms_at(b, unbox_syms(b->program, node, 1), 0);
    struct sym_list stride = unbox_syms(b->program, node, 2);
    sym padding = syms_at(b, unbox_syms(b->program, node, 3), 0);
    value_id pooled = emit(b, "avg_pool2d", emit_unsqueeze(b, operand_of(b, node, 0), -2),
                           SYMS(1, kernel), SYMS(1, stride.count ? stride.items[0] : kernel),
                           SYMS(0, padding), &node->arguments[4], &node->arguments[5]);
    return RESULTS(b, emit_squeeze(b, pooled, -2));
}
RULE(average_line, .expand = expand_average_line);

/* Window `i` of the last dimension runs from floor(i * size / count) up to ceil((i + 1) * size /
 * count). All are gathered at the greatest length, and what lies past the end of each is masked. */
static value_id average_windows(struct builder *b, value_id x, sym count) {
    sym size = size_of(b, x, -1);
    value_id scaled = emit_mul(b, emit_unsqueeze(b, emit_arange(b, count, DTYPE_INT64), 1), size);
    value_id first = emit_floor_div(b, scaled, count);
    value_id last = emit_floor_div(b, emit_add(b, scaled, size_sub(b, size, 1)), count);
    value_id positions =
        emit_add(b, first, emit_arange(b, size_add(b, size_div(b, size, count), 2), DTYPE_INT64));
    value_id taken = emit(b, "index_select", x, -1, emit_flatten(b, emit_min(b, positions, last)));
    value_id terms = emit_where(b, emit_gt(b, positions, last), 0,
                                emit_unflatten(b, taken, -1, sizes_of(b, positions)));
    value_id lengths = emit_add(b, emit_sub(b, last, first), 1);
    return emit_squeeze(b, emit_div(b, sum_in(b, terms, SYMS(-1), DTYPE_FLOAT64), lengths), -1);
}

/* In float32 the kernel adds as PyTorch does. But it finds the windows in float32, and adds doubles
 * in float32 too. */
static struct tensor_list repair_adaptive_average(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    sym rows = size_of(b, node->results->value, -2);
    sym columns = size_of(b, node->results->value, -1);
    assert_not_empty(b, syms_slice(sizes_of(b, x), -2, TO_END));
    if (dtype_of(b, x) != DTYPE_FLOAT64 &&
        !may_exceed(b->program, size_mul(b, rows, size_of(b, x, -2)), LARGEST_EXACT_FLOAT) &&
        !may_exceed(b->program, size_mul(b, columns, size_of(b, x, -1)), LARGEST_EXACT_FLOAT)) {
        return NO_REPAIR;
    }
    value_id narrow = emit_transpose(b, average_windows(b, x, columns), -1, -2);
    value_id pooled = emit_transpose(b, average_windows(b, narrow, rows), -1, -2);
    return RESULTS(b, as_result(b, node, 0, pooled));
}
RULE(adaptive, DTYPES_WIDE_FLOAT, .expand = expand_operands, .repair = repair_adaptive_average);

static struct tensor_list expand_adaptive_line(struct builder *b, const struct node *node) {
    value_id pooled = emit(b, "adaptive_avg_pool2d", emit_unsqueeze(b, operand_of(b, node, 0), -2),
                           SYMS(1, syms_at(b, unbox_syms(b->program, node, 1), 0)));
    return RESULTS(b, emit_squeeze(b, pooled, -2));
}
RULE(adaptive_line, .expand = expand_adaptive_line);

/* The kernel passes over a NaN unless that comes first in its window, and PyTorch gives the last
 * NaN. A second pool finds that one, among marks that are 2 + its position for a NaN and 1 for a
 * number. It gives 0 for a dilated window that meets only padding, whose maximum is -inf. */
static struct tensor_list repair_max_pool(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    struct sym_list plane = syms_slice(sizes_of(b, x), -2, TO_END);
    assert_not_empty(b, plane);
    if (!dtype_is_inexact(dtype_of(b, x))) {
        return NO_REPAIR;
    }
    value_id positions = emit_view(b, emit_arange(b, syms_product(b, plane), DTYPE_INT32), plane);
    value_id marks = emit_where(b, emit(b, "isnan", x), emit_add(b, positions, 2), 1);
    value_id found = emit_again_on(b, node, marks).items[0];
    value_id has_nan = emit_gt(b, found, 1);
    struct tensor_list pooled = emit_again_on(b, node, x);
    value_id values = emit(b, "masked_fill.Scalar", pooled.items[0], has_nan, (double)NAN);
    struct sym_list dilation = unbox_syms(b->program, node, 4);
    if (syms_product(b, dilation) != 1) {
        values = emit(b, "masked_fill.Scalar", values, emit_eq(b, found, 0), (double)-INFINITY);
    }
    return RESULTS(b, values, emit_where(b, has_nan, emit_sub(b, found, 2), pooled.items[1]));
}
RULE(max_pool, DTYPES_NUMBER, .expand = expand_operands, .repair = repair_max_pool);

/* ---- Folding patches into an image ---- */

/* Each element is added to its place in the padded plane. */
static struct tensor_list expand_col2im(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    struct sym_list image = sizes_of(b, node->results->value);
    sym margins[2];
    sym padded[2];
    value_id places[2]; /* by the position in a patch and the patch, in each dimension */
    for (int64_t d = 0; d < 2; d++) {
        sym kernel = syms_at(b, unbox_syms(b->program, node, 2), d);
        sym dilation = syms_at(b, unbox_syms(b->program, node, 3), d);
        sym stride = syms_at(b, unbox_syms(b->program, node, 5), d);
        margins[d] = syms_at(b, unbox_syms(b->program, node, 4), d);
        padded[d] = size_add(b, syms_at(b, image, d - 2), size_mul(b, 2, margins[d]));
        sym count =
            size_of_windows(b->program->syms, padded[d], kernel, stride, 0, dilation, false);
        value_id within =
            emit_along(b, emit_scale(b, emit_arange(b, kernel, DTYPE_INT64), dilation), d, 4);
        value_id starts = emit_scale(b, emit_arange(b, count, DTYPE_INT64), stride);
        places[d] = emit_add(b, within, emit_along(b, starts, d + 2, 4));
    }
    value_id flat = emit_flatten(b, emit_add(b, emit_mul(b, places[0], padded[1]), places[1]));
    sym planes = syms_product(b, syms_slice(image, 0, -2));
    value_id terms = emit_view(b, emit_widen(b, x), SYMS(planes, numel_of(b, flat)));
    value_id zeros =
        emit_filled(b, SYMS(planes, size_mul(b, padded[0], padded[1])), 0, dtype_of(b, terms));
    value_id sums =
        emit(b, "scatter_add", zeros, 1, emit_broadcast(b, flat, sizes_of(b, terms)), terms);
    sums = emit_unflatten(b, sums, 1, SYMS(padded[0], padded[1]));
    for (int64_t d = 0; d < 2; d++) {
        sums = emit_narrow(b, sums, d + 1, margins[d], syms_at(b, image, d - 2));
    }
    return RESULTS(b, as_result(b, node, 0, sums));
}
RULE(col2im, .expand = expand_col2im);

const struct kernel_entry portable_image_rules[] = {
    {&constant_padding_rule.kernel, "constant_pad_nd"},
    {&padding_rule.kernel,
     "reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d"},
    {&nearest_rule.kernel, "upsample_nearest2d.vec"},
    {&bilinear_rule.kernel, "upsample_bilinear2d.vec"},
    {&grid_sample_rule.kernel, "grid_sampler_2d"},
    {&average_rule.kernel, "avg_pool2d"},
    {&average_line_rule.kernel, "avg_pool1d"},
    {&adaptive_rule.kernel, "_adaptive_avg_pool2d"},
    {&adaptive_line_rule.kernel, "adaptive_avg_pool1d"},
    {&max_pool_rule.kernel, "max_pool2d_with_indices"},
    {&col2im_rule.kernel, "col2im"},
    {0},
};
