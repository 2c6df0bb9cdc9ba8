#include "passes/backends/xnnpack/quantized.h"

#include <float.h>

enum {
    INT4_MIN = -8,
    INT4_MAX = 7
};

enum role {
    ROLE_NONE,
    CHOOSES,
    QUANTIZES_STATICALLY,
    QUANTIZES,
    DEQUANTIZES_STATICALLY,
    DEQUANTIZES,
};

/* The rule of a quantizer's call, which also tells what the call does. */
struct role_kernel {
    struct kernel kernel;
    enum role role;
};

static void convert(void *data, const struct program *program, const struct node *node) {
    struct subgraph *g = data;
    require(g, is_static_quantize(node) || is_static_dequantize(node),
            "XNNPACK has it only as part of a linear layer or a convolution");
    const struct quantization *quantization = static_quantization(program, node);
    struct order order = order_of(g, unbox_tensor(program, node, 0));
    struct xnn_tensor *operand = operand_in(g, node_operand(node, 0), order);
    const struct xnn_tensor *result = new_result(g, order);
    const struct xnn_tensor *integers = is_static_quantize(node) ? result : operand;
    const struct xnn_tensor *reals = is_static_quantize(node) ? operand : result;
    require(g,
            quantization && quantization_equal(quantization, integers->quantization) &&
                reals->dtype == DTYPE_FLOAT32,
            "XNNPACK converts only between float32 and the whole range of int8");
    set_result(g, xnn_convert(g, operand, result->dtype, result->quantization), order);
}

#define ROLE(role) (&(const struct role_kernel){{convert, NULL, "subgraph:"}, role}.kernel)
#define PT2E(name) "torch.ops.quantized_decomposed." name " "
#define TORCHAO(name) "torch.ops.torchao." name ".default"

const struct kernel_entry xnnpack_quantization_rules[] = {
    {ROLE(CHOOSES),
     PT2E("choose_qparams.tensor") PT2E("choose_qparams_per_token_asymmetric.default")
         TORCHAO("choose_qparams_affine")},
    {ROLE(QUANTIZES_STATICALLY), PT2E("quantize_per_tensor.default")},
    {ROLE(QUANTIZES), PT2E("quantize_per_tensor.tensor") PT2E("quantize_per_token.default")
                          TORCHAO("quantize_affine")},
    {ROLE(DEQUANTIZES_STATICALLY), PT2E("dequantize_per_tensor.default")},
    {ROLE(DEQUANTIZES),
     PT2E("dequantize_per_tensor.tensor") PT2E("dequantize_per_token.default")
         PT2E("dequantize_per_channel.default") PT2E("dequantize_per_channel_group.default")
             TORCHAO("dequantize_affine")},
    {0},
};

static enum role role_of(const struct node *node) {
    const struct kernel *kernel = node ? node->op->kernels[KEY_XNNPACK] : NULL;
    return kernel && kernel->boxed == convert ? ((const struct role_kernel *)kernel)->role
                                              : ROLE_NONE;
}

bool is_quantizer_call(const struct node *node) {
    return role_of(node) != ROLE_NONE;
}

bool is_static_quantize(const struct node *node) {
    return role_of(node) == QUANTIZES_STATICALLY;
}

bool is_static_dequantize(const struct node *node) {
    return role_of(node) == DEQUANTIZES_STATICALLY;
}

/* ---- Arguments, by the names that the operators give them ---- */

static const struct argument *named(const struct node *node, const char *name, const char *alias) {
    static const struct argument none = {.kind = ARGUMENT_NONE};
    const struct argument *argument = node_argument(node, span_of(name));
    argument = argument || !alias ? argument : node_argument(node, span_of(alias));
    return argument ? argument : &none;
}

static const struct argument *scale_of(const struct node *node) {
    return named(node, "scale", "scales");
}

static const struct argument *zero_point_of(const struct node *node) {
    return named(node, "zero_point", "zero_points");
}

/* An integer argument that may be left out. */
static int64_t integer_of(const struct node *node, const char *name, int64_t otherwise) {
    const struct argument *argument = named(node, name, NULL);
    return argument->kind == ARGUMENT_INT    ? argument->integer
           : argument->kind == ARGUMENT_NONE ? otherwise
                                             : INT64_MIN;
}

static bool has_whole_range(const struct node *node) {
    return integer_of(node, "quant_min", INT8_MIN) == INT8_MIN &&
           integer_of(node, "quant_max", INT8_MAX) == INT8_MAX;
}

static bool is_int8(const struct program *program, const struct argument *argument) {
    return argument->kind == ARGUMENT_TENSOR &&
           program_type(program, argument->value)->dtype == DTYPE_INT8;
}

static const struct constant *constant_of(const struct program *program,
                                          const struct argument *argument) {
    return argument->kind == ARGUMENT_TENSOR ? program_value(program, argument->value)->constant
                                             : NULL;
}

/* ---- Fixed parameters ---- */

/* Dequantizing does not clamp, so only quantizing cares about the range. */
const struct quantization *static_quantization(const struct program *program,
                                               const struct node *node) {
    const struct argument *scale = scale_of(node);
    int64_t zero_point = integer_of(node, "zero_point", 0);
    bool fits = is_static_quantize(node)
                    ? is_int8(program, node->results) && has_whole_range(node)
                    : is_static_dequantize(node) && is_int8(program, node->arguments);
    if (!fits || scale->kind != ARGUMENT_FLOAT ||
        !(scale->real >= FLT_MIN && scale->real <= FLT_MAX) || zero_point < INT8_MIN ||
        zero_point > INT8_MAX) {
        return NULL;
    }
    struct quantization *quantization = NEW(program->context, struct quantization);
    quantization->scale = (float)scale->real;
    quantization->zero_point = (int32_t)zero_point;
    return quantization;
}

/* How many consecutive elements of a channel share a scale; 0 if blocks have another shape. */
static int64_t block_length(const struct node *node, const struct tensor_type *type,
                            int64_t channel_length) {
    const struct argument *block = named(node, "block_size", NULL);
    if (block->kind != ARGUMENT_LIST) {
        return integer_of(node, "group_size", named(node, "axis", NULL)->kind ? channel_length : 0);
    }
    if (block->count != type->rank || block->list != LIST_INTS || block->items[0].integer != 1) {
        return 0;
    }
    for (uint32_t d = 1; type->rank > 2 && d < type->rank; d++) {
        if (block->items[d].integer != type->sizes[d]) {
            return 0;
        }
    }
    return type->rank == 2 ? block->items[1].integer : channel_length;
}

static bool holds_only(const struct constant *constant, double least, double most) {
    struct number_range range = constant_range(constant);
    return range.least >= least && range.most <= most;
}

const struct quantization *weight_quantization(const struct program *program,
                                               const struct node *node) {
    const struct constant *weights = role_of(node) ? constant_of(program, node->arguments) : NULL;
    if (weights && is_static_dequantize(node)) {
        return integer_of(node, "zero_point", 0) ? NULL : static_quantization(program, node);
    }
    if (!weights || role_of(node) != DEQUANTIZES || !is_int8(program, node->arguments)) {
        return NULL;
    }
    const struct tensor_type *type = weights->layout;
    const struct constant *scales = constant_of(program, scale_of(node));
    const struct constant *zero_points = constant_of(program, zero_point_of(node));
    int64_t axis = integer_of(node, "axis", 0);
    if (!scales || type->rank < 2 || layout_is_empty(type) || axis < 0 || axis >= type->rank ||
        (zero_point_of(node)->kind && !(zero_points && holds_only(zero_points, 0, 0)))) {
        return NULL;
    }
    int64_t count = tensor_type_count(program->syms, type);
    int64_t channel_length = count / type->sizes[axis];
    int64_t length = block_length(node, type, channel_length);
    if (length <= 0 || length > INT32_MAX || channel_length % length ||
        tensor_type_count(program->syms, scales->layout) != count / length ||
        !holds_only(scales, FLT_MIN, FLT_MAX / 2)) {
        return NULL;
    }
    struct quantization *quantization = NEW(program->context, struct quantization);
    *quantization = (struct quantization){
        length == channel_length ? QUANTIZED_PER_CHANNEL : QUANTIZED_PER_GROUP, .scales = scales,
        .axis = (uint32_t)axis, .span = (uint32_t)length,
        .is_4bit = integer_of(node, "quant_min", INT8_MIN) >= INT4_MIN &&
                   integer_of(node, "quant_max", INT8_MAX) <= INT4_MAX};
    return quantization;
}

/* ---- Parameters chosen at run time ---- */

static const struct node *producer_with(const struct program *program,
                                        const struct argument *argument, enum role role) {
    const struct node *producer = argument->kind == ARGUMENT_TENSOR
                                      ? program_value(program, argument->value)->producer
                                      : NULL;
    return role_of(producer) == role ? producer : NULL;
}

static bool has_blocks_of_tokens(const struct program *program, const struct node *node) {
    const struct argument *block = named(node, "block_size", NULL);
    const struct tensor_type *type = program_type(program, node_operand(node, 0));
    if (block->kind != ARGUMENT_LIST) {
        return !named(node, "axis", "group_size")->kind;
    }
    bool fits = block->count == type->rank;
    for (uint32_t d = 0; fits && d < block->count; d++) {
        fits = block->items[d].kind == ARGUMENT_INT &&
               block->items[d].integer == (d + 1 < type->rank ? 1 : type->sizes[d]);
    }
    return fits;
}

static bool is_same_value(const struct argument *a, const struct argument *b) {
    return a->kind == ARGUMENT_TENSOR && b->kind == ARGUMENT_TENSOR && a->value == b->value;
}

static bool uses_choice(const struct node *node, const struct node *choice) {
    return choice->result_count == 2 && is_same_value(scale_of(node), &choice->results[0]) &&
           is_same_value(zero_point_of(node), &choice->results[1]);
}

value_id dynamically_quantized(const struct program *program, const struct node *node) {
    const struct node *quantize =
        role_of(node) == DEQUANTIZES ? producer_with(program, node->arguments, QUANTIZES) : NULL;
    const struct node *choice = quantize ? producer_with(program, scale_of(node), CHOOSES) : NULL;
    if (!choice || !is_same_value(choice->arguments, quantize->arguments)) {
        return NO_VALUE;
    }
    const struct argument *mapping = named(choice, "mapping_type", NULL);
    bool fits = is_int8(program, node->arguments) && has_whole_range(choice) &&
                has_whole_range(quantize) && uses_choice(quantize, choice) &&
                uses_choice(node, choice) && has_blocks_of_tokens(program, choice) &&
                has_blocks_of_tokens(program, quantize) && has_blocks_of_tokens(program, node) &&
                (mapping->kind != ARGUMENT_STRING ||
                 span_equal(argument_text(mapping), SPAN("ASYMMETRIC")));
    return fits ? node_operand(quantize, 0) : NO_VALUE;
}
