/* Core ATen operators in terms of others, for a runtime whose kernel is missing or differs from
 * PyTorch's. The integer ones rely only on a floor division that is exact. */
#include "passes/decompose/device.h"

static enum dtype common_dtype(struct builder *b, const struct node *node) {
    return arguments_result_type(b->program, node->arguments, 2);
}

static value_id operand_in(struct builder *b, const struct node *node, uint32_t index,
                           enum dtype dtype) {
    return emit_as_tensor(b, &node->arguments[index], dtype);
}

static value_id at_most(struct builder *b, value_id x, value_id y) {
    return emit_ge(b, y, x);
}
DECOMPOSITION(at_most, TENSOR, TENSOR);

/* ---- Division ---- */

static value_id floor_remainder(struct builder *b, value_id x, value_id y) {
    return emit_sub(b, x, emit_mul(b, emit_floor_div(b, x, y), y));
}

/* Whether rounding the quotient down is not rounding it towards zero. */
static value_id rounds_away(struct builder *b, value_id x, value_id y, value_id remainder) {
    return emit_and(b, emit_ne(b, remainder, 0), emit_ne(b, emit_lt(b, x, 0), emit_lt(b, y, 0)));
}

static struct tensor_list integer_remainder(struct builder *b, const struct node *node) {
    enum dtype dtype = common_dtype(b, node);
    return RESULTS(
        b, floor_remainder(b, operand_in(b, node, 0, dtype), operand_in(b, node, 1, dtype)));
}
BOXED_DECOMPOSITION(integer_remainder);

static struct tensor_list integer_fmod(struct builder *b, const struct node *node) {
    value_id x = operand_in(b, node, 0, common_dtype(b, node));
    value_id y = operand_in(b, node, 1, common_dtype(b, node));
    value_id remainder = floor_remainder(b, x, y);
    return RESULTS(
        b, emit_where(b, rounds_away(b, x, y, remainder), emit_sub(b, remainder, y), remainder));
}
BOXED_DECOMPOSITION(integer_fmod);

static struct tensor_list rounded_division(struct builder *b, const struct node *node) {
    enum dtype dtype = common_dtype(b, node);
    value_id x = operand_in(b, node, 0, dtype_to_opmath(dtype));
    value_id y = operand_in(b, node, 1, dtype_to_opmath(dtype));
    if (node->arguments[2].kind == ARGUMENT_NONE) {
        return RESULTS(b, emit_div(b, &node->arguments[0], &node->arguments[1]));
    }
    bool floors = span_equal(argument_text(&node->arguments[2]), SPAN("floor"));
    if (!dtype_is_inexact(dtype)) {
        value_id down = emit_floor_div(b, x, y);
        return RESULTS(
            b, floors
                   ? down
                   : emit_add(b, down,
                              emit_cast(b, rounds_away(b, x, y, floor_remainder(b, x, y)), dtype)));
    }
    if (!floors) {
        return RESULTS(b, emit(b, "trunc", emit_cast(b, emit_div(b, x, y), dtype)));
    }
    value_id remainder = emit(b, "fmod.Tensor", x, y);
    value_id towards_zero = emit(b, "round", emit_div(b, emit_sub(b, x, remainder), y));
    value_id down =
        emit_where(b, rounds_away(b, x, y, remainder), emit_sub(b, towards_zero, 1), towards_zero);
    return RESULTS(b,
                   emit_cast(b, emit_where(b, emit_eq(b, y, 0), emit_div(b, x, y), down), dtype));
}
BOXED_DECOMPOSITION(rounded_division);

/* ---- Powers of integers, by squaring ---- */

static struct tensor_list integer_power(struct builder *b, const struct node *node) {
    enum dtype dtype = common_dtype(b, node);
    decline_unless(b, dtype_category(dtype) == CATEGORY_INTEGER, "It is no power of integers.");
    const struct argument *given = &node->arguments[1];
    value_id base = operand_in(b, node, 0, dtype);
    value_id square = base;
    value_id power = emit_filled(b, sizes_of(b, base), 1, dtype);
    if (given->kind == ARGUMENT_INT && given->integer >= 0) {
        for (int64_t rest = given->integer; rest;
             rest /= 2, square = rest ? emit_mul(b, square, square) : square) {
            power = rest % 2 ? emit_mul(b, power, square) : power;
        }
        return RESULTS(b, power);
    }
    value_id exponent = operand_in(b, node, 1, dtype);
    for (int64_t bit = 0; bit < 8 * dtype_width(dtype) - (dtype != DTYPE_UINT8);
         bit++, square = emit_mul(b, square, square)) {
        value_id is_set =
            emit_ne(b, emit(b, "bitwise_and.Scalar", exponent, argument_int(INT64_C(1) << bit)), 0);
        power = emit_where(b, is_set, emit_mul(b, power, square), power);
    }
    value_id is_fraction =
        emit_and(b, emit_lt(b, exponent, 0), emit_ne(b, emit(b, "abs", base), 1));
    return RESULTS(b, emit_where(b, is_fraction, 0, power));
}
BOXED_DECOMPOSITION(integer_power);

/* ---- Products ---- */

/* add and sub, with `alpha` applied first. */
static struct tensor_list scaled_sum(struct builder *b, const struct node *node) {
    enum dtype dtype = common_dtype(b, node);
    bool adds = node->op == builder_op(b, "add.Tensor") || node->op == builder_op(b, "add.Scalar");
    if (dtype_category(dtype) == CATEGORY_COMPLEX) {
        return RESULTS(b, emit_complex_sum(b, node, adds ? "add.Tensor" : "sub.Tensor"));
    }
    decline_unless(b, !argument_is_number(&node->arguments[2], 1),
                   "The device's kernel does not take these operands.");
    value_id scaled =
        emit_cast(b, emit_mul(b, operand_in(b, node, 1, dtype), &node->arguments[2]), dtype);
    value_id x = operand_in(b, node, 0, dtype);
    return RESULTS(b, adds ? emit_add(b, x, scaled) : emit_sub(b, x, scaled));
}
BOXED_DECOMPOSITION(scaled_sum);

static value_id product_then_sum(struct builder *b, value_id addend, value_id x, value_id y,
                                 const struct argument *beta, const struct argument *alpha) {
    enum dtype dtype = dtype_of(b, x);
    decline_unless(
        b, dtype_is_inexact(dtype) || (beta->kind == ARGUMENT_INT && alpha->kind == ARGUMENT_INT),
        "A product of integers is scaled by a float.");
    value_id product = emit_scale(b, emit(b, "mm", x, y), alpha);
    return argument_is_number(beta, 0) ? product
                                       : emit_add(b, product, emit_scale(b, addend, beta));
}
DECOMPOSITION(product_then_sum, TENSOR, TENSOR, TENSOR, ANY, ANY);

static struct tensor_list empty_product(struct builder *b, const struct node *node) {
    decline_unless(b, layout_is_empty(type_of(b, node_operand(node, 0))),
                   "The device's kernel does not take this dtype.");
    return RESULTS(
        b, emit_filled(b, sizes_of(b, node->results->value), 0, dtype_of(b, node->results->value)));
}
BOXED_DECOMPOSITION(empty_product);

/* In three dimensions, a sum over the kernel's depth of convolutions in two. */
static struct tensor_list convolution_by_planes(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    value_id weight = node_operand(node, 1);
    if (rank_of(b, x) != 5 || node->arguments[6].integer) {
        return emit_with_plainer_operands(b, node);
    }
    struct sym_list stride = unbox_syms(b->program, node, 3);
    struct sym_list padding = unbox_syms(b->program, node, 4);
    struct sym_list dilation = unbox_syms(b->program, node, 5);
    struct sym_list sizes = sizes_of(b, node->results->value);
    value_id padded = emit(b, "constant_pad_nd", emit_widen(b, x),
                           SYMS(0, 0, 0, 0, syms_at(b, padding, 0), syms_at(b, padding, 0)));
    value_id sum = NO_VALUE;
    for (int64_t k = 0; k < size_constant(b, size_of(b, weight, 2)); k++) {
        sym first = size_mul(b, k, syms_at(b, dilation, 0));
        sym last =
            size_add(b, first, size_mul(b, size_sub(b, sizes.items[2], 1), syms_at(b, stride, 0)));
        value_id planes = emit_transpose(
            b, emit_slice(b, padded, 2, first, size_add(b, last, 1), syms_at(b, stride, 0)), 1, 2);
        planes = emit_view(b, planes,
                           syms_join(b, SYMS(size_mul(b, sizes.items[0], sizes.items[2])),
                                     syms_slice(sizes_of(b, planes), 2, 5)));
        value_id bias = !k && node->arguments[2].kind == ARGUMENT_TENSOR
                            ? emit_widen(b, node_operand(node, 2))
                            : NO_VALUE;
        value_id term = emit(b, "convolution", planes, emit_widen(b, emit_at(b, weight, 2, k)),
                             bias, SYMS(syms_at(b, stride, 1), syms_at(b, stride, 2)),
                             SYMS(syms_at(b, padding, 1), syms_at(b, padding, 2)),
                             SYMS(syms_at(b, dilation, 1), syms_at(b, dilation, 2)), false,
                             SYMS(0, 0), &node->arguments[8]);
        sum = sum ? emit_add(b, sum, term) : term;
    }
    sum = emit_transpose(b, emit_unflatten(b, sum, 0, SYMS(sizes.items[0], sizes.items[2])), 1, 2);
    return RESULTS(b, emit_cast(b, sum, dtype_of(b, x)));
}
BOXED_DECOMPOSITION(convolution_by_planes);

static struct tensor_list log_softmax_by_parts(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    if (dtype_of(b, x) != DTYPE_FLOAT64 || !rank_of(b, x) || layout_is_empty(type_of(b, x))) {
        return emit_with_plainer_operands(b, node);
    }
    struct sym_list dims = SYMS(node->arguments[1].integer);
    value_id shifted = emit_sub(b, x, emit(b, "amax", x, dims, true));
    return RESULTS(
        b, emit_sub(b, shifted, emit(b, "log", emit_sum(b, emit(b, "exp", shifted), dims, true))));
}
BOXED_DECOMPOSITION(log_softmax_by_parts);

/* ---- Pooling in one dimension, as in two with a height of 1 ---- */

static value_id average_line(struct builder *b, value_id x, struct sym_list kernel,
                             struct sym_list stride, struct sym_list padding, bool ceil_mode,
                             bool counts_padding) {
    sym step = syms_at(b, stride.count ? stride : kernel, 0);
    return emit_squeeze(b,
                        emit(b, "avg_pool2d", emit_unsqueeze(b, x, -2),
                             SYMS(1, syms_at(b, kernel, 0)), SYMS(1, step),
                             SYMS(0, syms_at(b, padding, 0)), ceil_mode, counts_padding),
                        -2);
}
DECOMPOSITION(average_line, TENSOR, SYMS, SYMS, SYMS, BOOL, BOOL);

static value_id adaptive_average_line(struct builder *b, value_id x, struct sym_list size) {
    return emit_squeeze(
        b, emit(b, "adaptive_avg_pool2d", emit_unsqueeze(b, x, -2), SYMS(1, syms_at(b, size, 0))),
        -2);
}
DECOMPOSITION(adaptive_average_line, TENSOR, SYMS);

/* ---- Moving elements ---- */

/* A negative padding cuts, in any mode. */
static struct tensor_list pad_then_cut(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    struct sym_list padding = unbox_syms(b->program, node, 1);
    struct sym_table *syms = b->program->syms;
    sym *added = syms_new(b, padding.count);
    for (int64_t i = 0; i < padding.count; i++) {
        added[i] = sym_max(syms, padding.items[i], 0);
    }
    decline_unless(b,
                   padding.count % 2 == 0 &&
                       memcmp(added, padding.items, padding.count * sizeof *added) != 0,
                   "The device's kernel does not take this dtype.");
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
BOXED_DECOMPOSITION(pad_then_cut);

static value_id scatter_one_slice(struct builder *b, value_id x, value_id part, int64_t dim,
                                  sym index) {
    struct step select = step_select(b->program, type_of(b, x), (uint32_t)dim_of(b, x, dim), index);
    sym first = step_first(b->program, &select, type_of(b, x));
    value_id at = emit_add(b, emit_arange(b, 1, DTYPE_INT64), first);
    return emit(b, "index_copy", x, dim, at,
                emit_unsqueeze(b, emit_cast(b, part, dtype_of(b, x)), dim));
}
DECOMPOSITION(scatter_one_slice, TENSOR, TENSOR, INT, SYM);

static value_id scatter_sum(struct builder *b, value_id x, int64_t dim, value_id index,
                            value_id source, const struct argument *reduction, bool includes_self) {
    decline_unless(b, span_equal(argument_text(reduction), SPAN("sum")),
                   "Only a sum can be scattered.");
    return emit(b, "scatter_add", includes_self ? x : emit(b, "scatter.value", x, dim, index, 0),
                dim, index, source);
}
DECOMPOSITION(scatter_sum, TENSOR, INT, TENSOR, TENSOR, ANY, BOOL);

/* `topk` leaves equal elements in any order, so a second one sorts each run of them by index. */
static struct tensor_list sort_by_topk(struct builder *b, value_id x, int64_t dim,
                                       bool descending) {
    if (size_of(b, x, dim) == 1 || layout_is_empty(type_of(b, x))) {
        return RESULTS(b, x, emit_filled(b, sizes_of(b, x), 0, DTYPE_INT64));
    }
    sym size = size_of(b, x, dim);
    struct tensor_list sorted = emit_tuple(b, "topk", x, size, dim, descending);
    value_id values = sorted.items[0];
    value_id before = emit(b, "roll", values, SYMS(1), SYMS(dim));
    value_id both_nan = emit_and(b, emit_ne(b, values, values), emit_ne(b, before, before));
    value_id run_start = emit_mul(
        b, emit(b, "cumsum", emit_not(b, emit_or(b, emit_eq(b, values, before), both_nan)), dim),
        size);
    value_id indexes = emit_sub(
        b, emit(b, "topk", emit_add(b, run_start, sorted.items[1]), size, dim, false), run_start);
    return RESULTS(b, emit(b, "gather", x, dim, indexes), indexes);
}
DECOMPOSITION_OF_MANY(sort_by_topk, TENSOR, INT, BOOL);

const struct kernel_entry device_kernel_decompositions[] = {
    {&at_most_kernel, "le.Tensor"},
    {&integer_remainder_kernel, "remainder.Tensor remainder.Scalar"},
    {&integer_fmod_kernel, "fmod.Tensor fmod.Scalar"},
    {&rounded_division_kernel, "div.Tensor_mode div.Scalar_mode"},
    {&integer_power_kernel, "pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar"},
    {&scaled_sum_kernel, "add.Tensor add.Scalar sub.Tensor sub.Scalar"},
    {&empty_product_kernel, "mm bmm"},
    {&product_then_sum_kernel, "addmm"},
    {&convolution_by_planes_kernel, "convolution"},
    {&average_line_kernel, "avg_pool1d"},
    {&adaptive_average_line_kernel, "adaptive_avg_pool1d"},
    {&log_softmax_by_parts_kernel, "_log_softmax"},
    {&pad_then_cut_kernel,
     "constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad2d replication_pad3d"},
    {&scatter_one_slice_kernel, "select_scatter"},
    {&scatter_sum_kernel, "scatter_reduce.two"},
    {&sort_by_topk_kernel, "sort"},
    {0},
};
