/* widen-bfloat16: a call on bfloat16 becomes the same call on float32, and a cast of its result. A
 * later call that is widened too takes that result from before the cast, which so becomes dead.
 *
 * Layers are widened, and the elementwise operators after them whose results change little with
 * their operands. Any other, such as a comparison or `floor`, reads rounded operands. A cast that
 * the program asks for still rounds. */
#include "passes/fuse/widen.h"

#include "passes/ops/quantizers.h"
#include "passes/rewrite/formula.h"
#include "passes/rewrite/rewriter.h"

static const char layers[] =
    "linear matmul mm bmm addmm baddbmm einsum scaled_dot_product_attention "
    "_scaled_dot_product_flash_attention_for_cpu "
    "convolution conv1d conv2d conv1d.padding conv2d.padding conv_transpose1d "
    "conv_transpose2d.input "
    "layer_norm native_layer_norm rms_norm group_norm native_group_norm batch_norm "
    "_native_batch_norm_legit_no_training softmax.int _softmax _safe_softmax mean.dim "
    "max_pool2d avg_pool2d adaptive_avg_pool2d _adaptive_avg_pool2d upsample_bilinear2d.vec "
    "upsample_nearest2d.vec";

static const char continuous_operators[] =
    "add.Tensor add.Scalar sub.Tensor sub.Scalar rsub.Scalar mul.Tensor mul.Scalar div.Tensor "
    "div.Scalar neg abs reciprocal rsqrt square pow.Tensor_Scalar "
    "relu relu6 hardtanh clamp leaky_relu prelu elu gelu silu glu hardswish hardsigmoid sigmoid tanh";

struct widened {
    value_id value;   /* the same elements in float32, or NO_VALUE */
    bool is_computed; /* in float32, and not just cast to it */
};

struct widening {
    struct name_set layers;
    struct name_set continuous_operators;
    SIDE_ARRAY(struct widened) values;
};

static struct widened *widened(struct rewriter *rewriter, value_id x) {
    struct widening *widening = rewriter->state;
    return SIDE_ARRAY_AT(rewriter->program->scratch, &widening->values, x);
}

static bool is_bfloat16(const struct rewriter *rewriter, const struct argument *argument) {
    const struct tensor_type *type =
        argument->kind == ARGUMENT_TENSOR ? rewriter_type(rewriter, argument->value) : NULL;
    return type && type->dtype == DTYPE_BFLOAT16 && type->layout == LAYOUT_STRIDED;
}

static const struct tensor_type *wide_type(struct rewriter *rewriter, value_id x) {
    struct tensor_type *type =
        COPY_ARRAY(rewriter->program->context, struct tensor_type, rewriter_type(rewriter, x), 1);
    type->dtype = type->dtype == DTYPE_BFLOAT16 ? DTYPE_FLOAT32 : type->dtype;
    return type;
}

/* Appends the call with float32 in the place of bfloat16, in its arguments and its results. */
static const struct node *emit_wide_call(struct rewriter *rewriter, const struct node *node) {
    struct builder *b = &rewriter->builder;
    struct argument all = {
        .kind = ARGUMENT_LIST, .count = node->argument_count, .items = node->arguments};
    struct argument *arguments = argument_copy(b->program->context, &all).items;
    FOR_EACH_LEAF (operand, arguments, all.count) {
        if (is_bfloat16(rewriter, operand)) {
            value_id wide = widened(rewriter, operand->value)->value;
            operand->value = wide ? wide : emit_cast(b, operand->value, DTYPE_FLOAT32);
        }
    }
    for (uint32_t i = 0; i < all.count; i++) {
        if (arguments[i].kind == ARGUMENT_DTYPE && arguments[i].integer == DTYPE_BFLOAT16) {
            arguments[i].integer = DTYPE_FLOAT32;
        }
    }
    struct node *call = builder_node(b, node->op, arguments, node->argument_count);
    struct argument *results = builder_results(b, call, node->result_count);
    for (uint32_t i = 0; i < node->result_count; i++) {
        if (node->results[i].kind == ARGUMENT_TENSOR) {
            results[i] =
                argument_tensor(builder_new_tensor(b, wide_type(rewriter, node->results[i].value)));
        }
    }
    if (node->step) {
        struct step *step = COPY_ARRAY(b->program->context, struct step, node->step, 1);
        step->type = type_of(b, results->value);
        call->step = step;
    }
    builder_append(b, call);
    return call;
}

static bool replace_by_wide_call(struct rewriter *rewriter, const struct node *node) {
    const struct node *call = emit_wide_call(rewriter, node);
    for (uint32_t i = 0; i < node->result_count; i++) {
        value_id result = call->results[i].value;
        if (is_bfloat16(rewriter, &node->results[i])) {
            result = emit_cast(&rewriter->builder, result, DTYPE_BFLOAT16);
            *widened(rewriter, result) = (struct widened){call->results[i].value, true};
        }
        if (node->results[i].kind == ARGUMENT_TENSOR) {
            rewriter_forward(rewriter, node->results[i].value, result);
        }
    }
    pass_count(rewriter->run, "widened");
    return true;
}

/* The node stays, and calls that are widened read a twin of it. */
static bool add_wide_twin(struct rewriter *rewriter, const struct node *node) {
    value_id twin = emit_wide_call(rewriter, node)->results->value;
    widened(rewriter, node->results->value)->value = twin;
    rewriter->run->changed = true;
    return false;
}

static bool reads_computed(struct rewriter *rewriter, const struct node *node) {
    FOR_EACH_OPERAND (operand, node) {
        if (widened(rewriter, operand->value)->is_computed) {
            return true;
        }
    }
    return false;
}

/* A tensor that is kept in bfloat16 is cast before it is rearranged or repeated, so that the
 * delegate does that. It is cast after it is sliced. */
static bool widen_move(struct rewriter *rewriter, const struct node *node) {
    enum op_id id = node->op->id;
    bool keeps_all = id == OP_RESHAPE || id == OP_PERMUTE || id == OP_EXPAND || id == OP_CLONE;
    if (!keeps_all && id != OP_SLICE && id != OP_SELECT && id != OP_CAT && id != OP_STACK) {
        return false;
    }
    return reads_computed(rewriter, node) ? replace_by_wide_call(rewriter, node)
                                          : keeps_all && add_wide_twin(rewriter, node);
}

static bool reads_bfloat16(const struct rewriter *rewriter, const struct node *node) {
    FOR_EACH_OPERAND (operand, node) {
        if (is_bfloat16(rewriter, operand)) {
            return true;
        }
    }
    return false;
}

static bool widen_node(struct rewriter *rewriter, struct node *node) {
    const struct widening *widening = rewriter->state;
    if (rewriter->graph != rewriter->program->graph || node->autocast || !node->result_count) {
        return false;
    }
    if (is_quantizer_call(node)) {
        return (reads_bfloat16(rewriter, node) || is_bfloat16(rewriter, node->results)) &&
               replace_by_wide_call(rewriter, node);
    }
    if (node->op->id == OP_TO_COPY) {
        if (reads_computed(rewriter, node) &&
            rewriter_type(rewriter, node->results->value)->dtype == DTYPE_FLOAT32) {
            rewriter_set_operand(rewriter, node->arguments,
                                 widened(rewriter, node_operand(node, 0))->value);
        }
        return false;
    }
    if (!is_bfloat16(rewriter, node->results)) {
        return false;
    }
    if (name_set_find(&widening->layers, node->op->name) != NO_NAME) {
        return reads_bfloat16(rewriter, node) && !node_must_run(node) &&
               replace_by_wide_call(rewriter, node);
    }
    if (name_set_find(&widening->continuous_operators, node->op->name) != NO_NAME) {
        return reads_computed(rewriter, node) && replace_by_wide_call(rewriter, node);
    }
    return widen_move(rewriter, node);
}

static struct name_set set_of_words(struct context *context, const char *words) {
    struct name_set set = {0};
    for (struct span rest = span_of(words); rest.size;) {
        name_set_add(context, &set, span_take_until(&rest, ' '));
    }
    return set;
}

static bool is_pure(const struct node *node) {
    return is_quantizer_call(node) || node_can_be_skipped(node);
}

static bool has_bfloat16(const struct program *program) {
    for (value_id id = 1; id < program->values.count; id++) {
        const struct value *value = program_value(program, id);
        if (value->kind == VALUE_TENSOR && value->type && value->type->dtype == DTYPE_BFLOAT16) {
            return true;
        }
    }
    return false;
}

void widen_bfloat16(struct pass_run *run) {
    if (!has_bfloat16(run->program)) {
        return;
    }
    struct widening widening = {.layers = set_of_words(run->program->scratch, layers),
                                .continuous_operators =
                                    set_of_words(run->program->scratch, continuous_operators)};
    rewrite_program(
        run, (struct rewrite_rules){.visit = widen_node, .state = &widening, .counts_uses = true});
    remove_unused(run, is_pure);
}
