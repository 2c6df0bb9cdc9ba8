/* Restates the operators that would otherwise cut a partition in two. */
#include "passes/backends/xnnpack/quantized.h"
#include "passes/rewrite/formula.h"
#include "passes/rewrite/rewriter.h"

enum {
    ATTENTION_MASK = 3,
    ATTENTION_DROPOUT = 4,
    ATTENTION_IS_CAUSAL = 5,
    ATTENTION_SCALE = 6,

    NORM_WEIGHT = 1,
    NORM_BIAS = 2,
    NORM_MEAN = 3,
    NORM_VARIANCE = 4,
    NORM_EPSILON = 6,
};

static value_id optional(const struct node *node, uint32_t index) {
    return node->arguments[index].kind == ARGUMENT_TENSOR ? node_operand(node, index) : NO_VALUE;
}

/* ---- Attention ---- */

static value_id step_operand(struct builder *b, value_id x, enum step_kind kind) {
    return value_step(b->program, x, kind) ? node_operand(program_value(b->program, x)->producer, 0)
                                           : NO_VALUE;
}

/* [batch, groups, 1, length, width] if `x` repeats each head of that for a group; else NO_VALUE. */
static value_id before_repeating(struct builder *b, value_id x) {
    value_id repeated = step_operand(b, x, STEP_RESHAPE);
    while (repeated && program_value(b->program, repeated)->producer &&
           program_value(b->program, repeated)->producer->op->id == OP_CLONE) {
        repeated = node_operand(program_value(b->program, repeated)->producer, 0);
    }
    value_id heads = repeated ? step_operand(b, repeated, STEP_EXPAND) : NO_VALUE;
    if (!heads || rank_of(b, heads) != 5 || rank_of(b, repeated) != 5 ||
        size_of(b, heads, 2) != 1 || size_of(b, heads, 1) != size_of(b, repeated, 1)) {
        return NO_VALUE;
    }
    bool same_rest =
        size_of(b, heads, 0) == size_of(b, x, 0) && size_of(b, heads, 3) == size_of(b, x, 2) &&
        size_of(b, heads, 4) == size_of(b, x, 3) && size_of(b, repeated, 0) == size_of(b, x, 0) &&
        size_of(b, repeated, 3) == size_of(b, x, 2) && size_of(b, repeated, 4) == size_of(b, x, 3);
    return same_rest ? heads : NO_VALUE;
}

struct attention {
    value_id query;
    value_id key;
    value_id value;
    value_id mask;
};

/* Gives the heads that share their keys a dimension of their own, over which the products
 * broadcast. The heads of a single query are taken as rows, which is faster still. */
static bool group_heads(struct builder *b, struct attention *a, bool is_causal) {
    if (rank_of(b, a->query) != 4 || rank_of(b, a->key) != 4 || rank_of(b, a->value) != 4 ||
        (a->mask && rank_of(b, a->mask) > 2 && size_of(b, a->mask, -3) != 1)) {
        return false;
    }
    value_id key = before_repeating(b, a->key);
    value_id value = before_repeating(b, a->value);
    if (!key || !value) {
        key = a->key;
        value = a->value;
    }
    sym heads = size_of(b, a->query, 1);
    sym groups = size_of(b, key, 1);
    if (!sym_is_constant(heads) || !sym_is_constant(groups) || groups < 1 || groups >= heads ||
        heads % groups || size_of(b, value, 1) != groups) {
        return false;
    }
    sym length = size_of(b, a->query, 2);
    bool as_rows = length == 1 && !is_causal;
    a->query = emit_view(b, a->query,
                         SYMS(size_of(b, a->query, 0), groups, as_rows ? 1 : heads / groups,
                              as_rows ? heads / groups : length, size_of(b, a->query, 3)));
    a->key = rank_of(b, key) == 5 ? key : emit_unsqueeze(b, key, 2);
    a->value = rank_of(b, value) == 5 ? value : emit_unsqueeze(b, value, 2);
    if (a->mask && rank_of(b, a->mask) == 4 && size_of(b, a->mask, 0) != 1) {
        a->mask = emit_unsqueeze(b, a->mask, 1);
    }
    return true;
}

/* PyTorch gives zeros for a query that sees no key. XNNPACK cannot select, so such a query sees all
 * keys, and its result is multiplied by 0. What depends on the mask alone runs once for all layers,
 * outside the delegate. */
static value_id masked_attention(struct builder *b, struct attention a, double scale) {
    bool is_boolean = dtype_of(b, a.mask) == DTYPE_BOOL;
    value_id sees_any =
        emit(b, "any.dim", is_boolean ? a.mask : emit_ne(b, a.mask, -INFINITY), -1, true);
    value_id zero = emit_as_tensor(b, 0.0, DTYPE_FLOAT32);
    value_id bias = is_boolean
                        ? emit_where(b, a.mask, zero, emit_where(b, sees_any, -INFINITY, zero))
                        : emit_where(b, sees_any, emit_widen(b, a.mask), zero);
    value_id scores = emit(b, "matmul", emit_scale(b, emit_widen(b, a.query), scale),
                           emit_transpose(b, emit_widen(b, a.key), -2, -1));
    value_id weights = emit(b, "_softmax", emit_add(b, scores, bias), -1, false);
    value_id result = emit_mul(b, emit(b, "matmul", weights, emit_widen(b, a.value)),
                               emit_cast(b, sees_any, DTYPE_FLOAT32));
    return emit_cast(b, result, dtype_of(b, a.query));
}

static bool hides_nothing(struct builder *b, value_id mask) {
    const struct constant *constant = program_value(b->program, mask)->constant;
    struct number_range range = constant ? constant_range(constant) : (struct number_range){0, 1};
    return range.least == range.most && range.least == (dtype_of(b, mask) == DTYPE_BOOL);
}

static value_id attention(struct builder *b, const struct node *node) {
    struct attention a = {node_operand(node, 0), node_operand(node, 1), node_operand(node, 2),
                          optional(node, ATTENTION_MASK)};
    const struct argument *scale = &node->arguments[ATTENTION_SCALE];
    bool is_causal = !argument_is_number(&node->arguments[ATTENTION_IS_CAUSAL], 0);
    if (!argument_is_number(&node->arguments[ATTENTION_DROPOUT], 0) || (is_causal && a.mask) ||
        argument_is_value(scale) || !sym_is_constant(size_of(b, a.query, -1)) ||
        (a.mask && rank_of(b, a.mask) == 0) || layout_is_empty(type_of(b, a.key))) {
        return NO_VALUE;
    }
    a.mask = a.mask && hides_nothing(b, a.mask) ? NO_VALUE : a.mask;
    if (!group_heads(b, &a, is_causal) && rank_of(b, a.query) > 2 &&
        !argument_is_number(&node->arguments[ATTENTION_SCALE + 1], 0) &&
        (size_of(b, a.query, -3) != size_of(b, a.key, -3) ||
         size_of(b, a.query, -3) != size_of(b, a.value, -3))) {
        return NO_VALUE;
    }
    double factor = scale->kind == ARGUMENT_NONE ? 1 / sqrt((double)size_of(b, a.query, -1))
                                                 : argument_to_double(scale);
    value_id result = a.mask ? masked_attention(b, a, factor)
                             : emit(b, "scaled_dot_product_attention", a.query, a.key, a.value,
                                    a.mask, 0.0, is_causal, factor);
    return emit_view(b, result, sizes_of(b, node->results->value));
}

/* ---- Linear layers, as Core ATen spells them ---- */

/* `fuse_quantization` looks for quantized weights only in `linear`. */
static value_id quantized_linear(struct builder *b, const struct node *node, bool has_bias) {
    value_id weight = step_operand(b, node_operand(node, has_bias + 1), STEP_PERMUTE);
    if (!weight || !is_quantizer_call(program_value(b->program, weight)->producer) ||
        rank_of(b, weight) != 2 ||
        !value_step(b->program, node_operand(node, has_bias + 1), STEP_PERMUTE)->order[0] ||
        (has_bias &&
         !(rank_of(b, node_operand(node, 0)) == 1 && argument_is_number(&node->arguments[3], 1) &&
           argument_is_number(&node->arguments[4], 1)))) {
        return NO_VALUE;
    }
    return emit_typed(b, type_of(b, node->results->value), "linear", node_operand(node, has_bias),
                      weight, has_bias ? node_operand(node, 0) : (value_id)NO_VALUE);
}

/* ---- Convolutions ---- */

/* XNNPACK cannot make images of sequences if their number and their length both vary. */
static value_id convolution_of_sequences(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    if (rank_of(b, x) != 3 || sym_is_constant(size_of(b, x, 0)) ||
        sym_is_constant(size_of(b, x, 2)) ||
        !program_value(b->program, node_operand(node, 1))->constant) {
        return NO_VALUE;
    }
    struct sym_list stride = SYMS(1, syms_at(b, unbox_syms(b->program, node, 3), 0));
    struct sym_list padding = SYMS(0, syms_at(b, unbox_syms(b->program, node, 4), 0));
    struct sym_list dilation = SYMS(1, syms_at(b, unbox_syms(b->program, node, 5), 0));
    struct sym_list surplus = SYMS(0, syms_at(b, unbox_syms(b->program, node, 7), 0));
    value_id weight = emit_unsqueeze(b, node_operand(node, 1), 2);
    value_id images =
        emit(b, "convolution", emit_unsqueeze(b, x, 2), weight, &node->arguments[2], stride,
             padding, dilation, &node->arguments[6], surplus, &node->arguments[8]);
    return emit_view(b, images, sizes_of(b, node->results->value));
}

/* ---- Batch norm that follows no convolution ---- */

static value_id batch_norm(struct builder *b, const struct node *node) {
    value_id x = node_operand(node, 0);
    value_id scale = emit(b, "rsqrt",
                          emit_add(b, emit_widen(b, node_operand(node, NORM_VARIANCE)),
                                   &node->arguments[NORM_EPSILON]));
    if (optional(node, NORM_WEIGHT)) {
        scale = emit_mul(b, scale, node_operand(node, NORM_WEIGHT));
    }
    value_id shift = emit(b, "neg", emit_mul(b, scale, node_operand(node, NORM_MEAN)));
    if (optional(node, NORM_BIAS)) {
        shift = emit_add(b, shift, node_operand(node, NORM_BIAS));
    }
    value_id scaled = emit_mul(b, emit_widen(b, x), emit_along(b, scale, 1, rank_of(b, x)));
    return emit_cast(b, emit_add(b, scaled, emit_along(b, shift, 1, rank_of(b, x))),
                     dtype_of(b, x));
}

/* ---- The pass. Each of these gives the first result of its node, or NO_VALUE. ---- */

static value_id restated(struct builder *b, const struct node *node) {
    const struct argument *at = node->arguments;
    const struct tensor_type *type = type_of(b, node->results->value);
    if (node->op == builder_op(b, "scaled_dot_product_attention")) {
        return attention(b, node);
    }
    if (node->op == builder_op(b, "mm") || node->op == builder_op(b, "addmm")) {
        return quantized_linear(b, node, node->op == builder_op(b, "addmm"));
    }
    if (node->op == builder_op(b, "convolution")) {
        return convolution_of_sequences(b, node);
    }
    if (node->op == builder_op(b, "max_pool2d_with_indices")) {
        return emit_typed(b, type, "max_pool2d", &at[0], &at[1], &at[2], &at[3], &at[4], &at[5]);
    }
    if (node->op == builder_op(b, "native_layer_norm")) {
        return emit_typed(b, type, "layer_norm", &at[0], &at[1], &at[2], &at[3], &at[4]);
    }
    return node->op == builder_op(b, "_native_batch_norm_legit_no_training") ? batch_norm(b, node)
                                                                             : NO_VALUE;
}

static bool restate(struct rewriter *rewriter, struct node *node) {
    struct builder *b = &rewriter->builder;
    if (!node->result_count || node->results->kind != ARGUMENT_TENSOR || node->autocast ||
        rewriter->graph != rewriter->program->graph) {
        return false;
    }
    value_id old = node->results->value;
    bool is_wanted = dtype_of(b, old) == DTYPE_FLOAT32 || dtype_of(b, old) == DTYPE_FLOAT16;
    FOR_EACH_LEAF (further, node->results + 1, node->result_count - 1) {
        is_wanted &= !rewriter_uses(rewriter, further->value);
    }
    b->opset = rewriter->run->opset;
    value_id new = is_wanted ? restated(b, node) : NO_VALUE;
    if (new) {
        rewriter_forward(rewriter, old, new);
        pass_count(rewriter->run, "restated");
    }
    return new != NO_VALUE;
}

void prepare_operators(struct pass_run *run) {
    rewrite_program(run, (struct rewrite_rules){.visit = restate, .counts_uses = true});
}
