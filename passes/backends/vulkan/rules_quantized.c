/* Linear layers and embeddings whose weights stay in 8 or 4 bits on the device.
 *
 * Activations are floats there, also where the program would round them: the shaders for integer
 * activations need a dot product that many devices lack. Both operators read levels and scales in
 * one form, so a tied weight is stored once. */
#include "passes/backends/vulkan/rules.h"
#include "passes/constants/convert.h"
#include "proto/ir/quantization.h"

enum {
    WORD_BITS = 32,
    PACKED_ROWS = 8, /* the most that a shader packs together */
};

/* ---- Quantized matrices ---- */

struct matrix {
    const struct constant *levels; /* int8, [rows, columns] */
    const struct constant *scales; /* [rows, groups] */
    sym rows;
    sym columns;
    sym groups; /* in a row */
    sym bits;
};

static const struct constant *viewed(struct vk_builder *b, const struct constant *constant,
                                     struct step step) {
    const struct constant *view = constant_view(constant, &step);
    vk_require(b, view, "its weights take too many steps to compute");
    return view;
}

static const struct constant *resized(struct vk_builder *b, const struct constant *constant,
                                      enum step_kind kind, sym rows, sym columns) {
    return viewed(b, constant,
                  step_to_sizes(b->program, kind, constant->layout, (sym[]){rows, columns}, 2));
}

/* Scales or zero points as [rows, groups]. A single one serves all rows. */
static const struct constant *by_row(struct vk_builder *b, const struct constant *numbers,
                                     sym rows) {
    sym count = constant_count(numbers);
    vk_require(b, count == 1 || (count && count % rows == 0), "its scales do not fit its rows");
    return count == 1 ? resized(b, resized(b, numbers, STEP_RESHAPE, 1, 1), STEP_EXPAND, rows, 1)
                      : resized(b, numbers, STEP_RESHAPE, rows, count / rows);
}

/* The same as float32 [groups, rows], which is how the shaders take them. */
static const struct constant *by_group(struct vk_builder *b, const struct constant *numbers) {
    struct step transpose = step_permute(b->program, numbers->layout, (const uint8_t[]){1, 0});
    return constant_cast(viewed(b, numbers, transpose), DTYPE_FLOAT32);
}

static const struct constant *constant_operand(struct vk_builder *b, value_id value) {
    vk_require(b, vk_is_constant(b, value), "the runtime needs its weights to be constants");
    return program_value(b->program, value)->constant;
}

static struct matrix matrix_of(struct vk_builder *b, value_id levels, const struct constant *scales,
                               bool is_4bit) {
    struct matrix matrix = {constant_operand(b, levels), .bits = is_4bit ? 4 : 8};
    const struct tensor_type *type = matrix.levels->layout;
    vk_require(b, type->dtype == DTYPE_INT8 && type->rank == 2 && constant_count(matrix.levels),
               "its shader needs a matrix of int8");
    matrix.rows = type->sizes[0];
    matrix.columns = type->sizes[1];
    matrix.scales = by_row(b, scales, matrix.rows);
    matrix.groups = matrix.scales->layout->sizes[1];
    vk_require(b, matrix.columns % matrix.groups == 0, "its scales do not fit its rows");
    return matrix;
}

static const struct constant *rows_of(struct vk_builder *b, const struct constant *constant,
                                      sym start, sym end) {
    return viewed(b, constant, step_slice(b->program, constant->layout, 0, start, end, 1));
}

static sym row_bytes(struct matrix matrix) {
    return matrix.columns * matrix.bits / 8;
}

static bool fills_words(struct matrix matrix) {
    return matrix.columns * matrix.bits % WORD_BITS == 0;
}

static const struct constant *packed_levels(struct matrix matrix) {
    return matrix.bits == 4 ? constant_pack_nibbles(matrix.levels) : matrix.levels;
}

/* ---- Linear layers ---- */

/* The shaders read four inputs and write four outputs at a time. Only that for 4 bits has groups.
 */
static bool has_shader(struct matrix matrix) {
    return fills_words(matrix) && matrix.rows % VK_TEXEL == 0 &&
           (matrix.bits == 4 ? matrix.columns / matrix.groups % VK_TEXEL == 0 : matrix.groups == 1);
}

static vk_id product(struct vk_builder *b, vk_id x, struct matrix matrix,
                     const struct constant *bias) {
    struct vk_shape shape = vk_shape(b, x);
    shape.sizes[shape.rank - 1] = matrix.rows;
    vk_id result = vk_new_tensor(b, VK_FLOAT, shape);
    vk_id offsets = bias ? vk_new_weight(b, bias, VK_SHAPE(matrix.rows)) : VK_NONE;
    if (!has_shader(matrix)) {
        vk_id reals = vk_new_weight(b, constant_dequantize(matrix.levels, matrix.scales),
                                    VK_SHAPE(matrix.rows, matrix.columns));
        return VK_DISPATCH(b, vk_product_groups(b, x, reals), "aten.linear.default", VK_BUFFER, x,
                           reals, offsets, result);
    }
    vk_id levels =
        vk_new_weight(b, packed_levels(matrix), VK_SHAPE(matrix.rows, row_bytes(matrix)));
    vk_id scales =
        vk_new_weight(b, by_group(b, matrix.scales), VK_SHAPE(matrix.groups, matrix.rows));
    uint64_t groups = vk_larger(vk_product_groups(b, x, levels), vk_element_groups(b, scales));
    if (matrix.bits == 8) {
        return VK_DISPATCH(b, groups, "et_vk.linear_q8csw.default", VK_BUFFER, x, levels, scales,
                           offsets, result);
    }
    vk_id span = vk_int(b, matrix.columns / matrix.groups);
    return VK_DISPATCH(b, groups, "et_vk.linear_q4gsw.default", VK_BUFFER, x, levels, scales, span,
                       offsets, result);
}

/* How many of the rows that are left the next call takes. The levels must fit in a buffer and the
 * scales in a dispatch. Up to three last rows, which fill no texel, get a call of their own. */
static sym next_rows(struct matrix matrix, sym left) {
    if (!fills_words(matrix)) {
        return left;
    }
    sym most = VK_MAX_BUFFER_BYTES / row_bytes(matrix);
    most = most < VK_MAX_THREADS / matrix.groups ? most : VK_MAX_THREADS / matrix.groups;
    most -= most % PACKED_ROWS;
    matrix.rows = most < left ? most : left - left % VK_TEXEL;
    return matrix.rows && has_shader(matrix) ? matrix.rows : left;
}

static struct matrix weights_of(struct vk_builder *b, value_id weight) {
    const struct quantization *quantization = vk_type(b, weight)->quantization;
    vk_require(b, quantization && !quantization->zero_point && !quantization->axis,
               "its shader needs scales along the outputs, and no zero point");
    struct argument scale = argument_float(quantization->scale);
    return matrix_of(b, weight,
                     quantization->scales ? quantization->scales
                                          : constant_of_number(b->program, &scale, DTYPE_FLOAT32),
                     quantization->is_4bit);
}

static void linear_rule(struct vk_builder *b, value_id self, value_id weight, value_id bias) {
    struct matrix whole = weights_of(b, weight);
    vk_id x = vk_float_operand(b, self);
    vk_require(b, vk_result_dtype(b) == VK_FLOAT, "we run it only in float32 there");
    const struct constant *offsets =
        bias ? vk_tensor(b, vk_weight(b, bias, VK_SHAPE(whole.rows)))->contents : NULL;
    vk_require(b, !offsets || offsets->layout->rank == 1,
               "its shader needs a bias for each output");
    struct vk_shape shape = vk_shape(b, x);
    if (shape.rank != 3 || shape.sizes[0] != 1) { /* the shaders see only the first of a batch */
        shape = VK_SHAPE(vk_product(b, shape, 0, shape.rank - 1), whole.columns);
        x = vk_view(b, x, shape);
    }
    /* A large result cannot be joined from pieces. */
    uint64_t inputs = vk_tensor_elements(vk_tensor(b, x)) / (uint64_t)whole.columns;
    bool may_split = inputs * (uint64_t)whole.rows <= VK_MAX_THREADS;
    vk_id_list pieces = {0};
    for (sym start = 0, end; start < whole.rows; start = end) {
        struct matrix piece = whole;
        piece.rows = may_split ? next_rows(whole, whole.rows - start) : whole.rows;
        end = start + piece.rows;
        piece.levels = rows_of(b, whole.levels, start, end);
        piece.scales = rows_of(b, whole.scales, start, end);
        VECTOR_PUSH(b->graph.context, &pieces,
                    product(b, x, piece, offsets ? rows_of(b, offsets, start, end) : NULL));
    }
    vk_return(b, vk_cat(b, pieces.items, pieces.count, shape.rank - 1));
}
VK_RULE(linear_rule, TENSOR, TENSOR, OPTIONAL_TENSOR);

/* ---- Embeddings ----
 *
 * The backend's shader needs 8-bit storage, and has no form for 8 bits. So we gather rows of 32-bit
 * words, and take those apart with arithmetic. */

/* From [tokens, words] to floats of [tokens, words, levels in a word]. A product that wraps lifts
 * each level to the top of its word. From there, a division that rounds down brings it back. */
static vk_id unpack(struct vk_builder *b, vk_id words, sym bits) {
    static const int32_t byte_lifts[] = {1 << 24, 1 << 16, 1 << 8, 1};
    static const int32_t nibble_lifts[] = {1 << 28, 1 << 24, 1 << 20, 1 << 16,
                                           1 << 12, 1 << 8,  1 << 4,  1};
    const int32_t *lifts = bits == 4 ? nibble_lifts : byte_lifts;
    sym count = WORD_BITS / bits;
    words = vk_view(b, words, vk_splice(b, vk_shape(b, words), 2, 2, vk_ones(1)));
    const struct constant *factors = constant_of_vector(b->program, DTYPE_INT32, lifts, count);
    vk_id lifted = vk_mul(b, words, vk_new_constant(b, factors, VK_SHAPE(count)));
    if (bits == 4) { /* a nibble is its level plus 8, so this gives it a sign */
        lifted = vk_add_scaled(b, lifted, vk_number(b, 1 << 30, VK_INT32), 2);
    }
    vk_id truncated = vk_binary(b, "aten.div.Tensor", lifted, vk_number(b, lifts[0], VK_INT32));
    vk_id remainder = vk_add_scaled(b, lifted, vk_scale(b, truncated, lifts[0]), -1);
    vk_id borrow = vk_clamp(b, vk_cast(b, remainder, VK_FLOAT), -1, 0, VK_FLOAT);
    return vk_add_scaled(b, vk_cast(b, truncated, VK_FLOAT), borrow, 1);
}

/* From [rows, groups] to [tokens, groups, 1]. */
static vk_id look_up(struct vk_builder *b, const struct constant *numbers, vk_id tokens) {
    sym rows = numbers->layout->sizes[0];
    sym groups = numbers->layout->sizes[1];
    vk_id table = vk_new_constant(b, by_group(b, numbers), VK_SHAPE(groups, rows));
    vk_id taken = vk_transpose(b, vk_take(b, table, 1, tokens), 0, 1);
    return vk_view(b, taken, VK_SHAPE(vk_shape(b, tokens).sizes[0], groups, 1));
}

static void embedding_rule(struct vk_builder *b, value_id levels, value_id scales,
                           value_id zero_points, value_id indexes, bool is_4bit) {
    struct matrix table = matrix_of(b, levels, constant_operand(b, scales), is_4bit);
    vk_require(b, fills_words(table), "its rows are no whole number of 32-bit words");
    vk_id tokens = vk_integer_indexes(b, indexes);
    sym count = vk_product(b, vk_shape(b, tokens), 0, vk_shape(b, tokens).rank);
    tokens = vk_view(b, tokens, VK_SHAPE(count));

    const struct constant *bytes =
        resized(b, packed_levels(table), STEP_RESHAPE, table.rows, row_bytes(table));
    const struct constant *words =
        viewed(b, bytes, step_bitcast(b->program, bytes->layout, DTYPE_INT32));
    vk_id all = vk_new_constant(b, words, VK_SHAPE(table.rows, words->layout->sizes[1]));
    vk_id rows = vk_view(b, unpack(b, vk_take(b, all, 0, tokens), table.bits),
                         VK_SHAPE(count, table.groups, table.columns / table.groups));
    if (zero_points && !constant_is_zeros(constant_operand(b, zero_points))) {
        const struct constant *zeros = by_row(b, constant_operand(b, zero_points), table.rows);
        rows = vk_add_scaled(b, rows, look_up(b, zeros, tokens), -1);
    }
    vk_return(b, vk_mul(b, rows, look_up(b, table.scales, tokens)));
}
VK_RULE(embedding_rule, TENSOR, TENSOR, OPTIONAL_TENSOR, TENSOR, BOOL);

const struct kernel_entry vk_quantized_rules[] = {
    {&linear_rule_kernel, "dealias::quantized_linear"},
    {&embedding_rule_kernel, "dealias::quantized_embedding"},
    {0},
};
