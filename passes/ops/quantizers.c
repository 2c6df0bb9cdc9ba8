#include "passes/ops/quantizers.h"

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

#define PT2E(name) SPAN_INITIALIZER("torch.ops.quantized_decomposed." name)
#define TORCHAO(name) SPAN_INITIALIZER("torch.ops.torchao." name ".default")

static const struct {
    struct span target;
    enum role role;
} roles[] = {
    {PT2E("choose_qparams.tensor"), CHOOSES},
    {PT2E("choose_qparams_per_token_asymmetric.default"), CHOOSES},
    {TORCHAO("choose_qparams_affine"), CHOOSES},
    {PT2E("quantize_per_tensor.default"), QUANTIZES_STATICALLY},
    {PT2E("quantize_per_tensor.tensor"), QUANTIZES},
    {PT2E("quantize_per_token.default"), QUANTIZES},
    {TORCHAO("quantize_affine"), QUANTIZES},
    {PT2E("dequantize_per_tensor.default"), DEQUANTIZES_STATICALLY},
    {PT2E("dequantize_per_tensor.tensor"), DEQUANTIZES},
    {PT2E("dequantize_per_token.default"), DEQUANTIZES},
    {PT2E("dequantize_per_channel.default"), DEQUANTIZES},
    {PT2E("dequantize_per_channel_group.default"), DEQUANTIZES},
    {TORCHAO("dequantize_affine"), DEQUANTIZES},
};

static enum role role_of(const struct node *node) {
    bool is_custom = node && op_has(node->op, OP_IS_CUSTOM);
    for (size_t i = 0; is_custom && i < sizeof roles / sizeof *roles; i++) {
        if (span_equal(node->op->target, roles[i].target)) {
            return roles[i].role;
        }
    }
    return ROLE_NONE;
}

bool is_quantizer_call(const struct node *node) {
    return role_of(node) != ROLE_NONE;
}

bool value_set_quantization(const struct program *program, value_id value,
                            const struct quantization *quantization) {
    struct value *tensor = program_value(program, value);
    if (quantization && !tensor->type->quantization) {
        struct tensor_type *type =
            COPY_ARRAY(program->context, struct tensor_type, tensor->type, 1);
        type->quantization = quantization;
        tensor->type = type;
    }
    return quantization && quantization_equal(tensor->type->quantization, quantization);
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

static value_id tensor_of(const struct argument *argument) {
    return argument->kind == ARGUMENT_TENSOR ? argument->value : NO_VALUE;
}

/* ---- Fixed parameters ---- */

static const struct quantization *fixed_parameters(const struct program *program,
                                                   const struct node *node) {
    const struct argument *scale = scale_of(node);
    int64_t zero_point = integer_of(node, "zero_point", 0);
    if (scale->kind != ARGUMENT_FLOAT || !(scale->real >= FLT_MIN && scale->real <= FLT_MAX) ||
        zero_point < INT8_MIN || zero_point > INT8_MAX) {
        return NULL;
    }
    struct quantization *quantization = NEW(program->context, struct quantization);
    quantization->scale = (float)scale->real;
    quantization->zero_point = (int32_t)zero_point;
    return quantization;
}

const struct quantization *quantizes_statically(const struct program *program,
                                                const struct node *node) {
    bool fits = role_of(node) == QUANTIZES_STATICALLY && tensor_of(node->arguments) &&
                is_int8(program, node->results) && has_whole_range(node);
    return fits ? fixed_parameters(program, node) : NULL;
}

/* Dequantizing does not clamp, so its range does not matter. */
const struct quantization *dequantizes_statically(const struct program *program,
                                                  const struct node *node) {
    bool fits = role_of(node) == DEQUANTIZES_STATICALLY && is_int8(program, node->arguments);
    return fits ? fixed_parameters(program, node) : NULL;
}

/* ---- Weights ---- */

/* Whether the call's blocks are runs of `span` consecutive elements of a channel. */
static bool has_runs(const struct node *node, const struct tensor_type *type, int64_t span,
                     bool is_grouped) {
    const struct argument *block = named(node, "block_size", NULL);
    if (block->kind != ARGUMENT_LIST) {
        return is_grouped ? type->rank == 2 && integer_of(node, "group_size", 0) == span
                          : named(node, "axis", "group_size")->kind != ARGUMENT_NONE;
    }
    bool fits = block->count == type->rank && block->list == LIST_INTS;
    for (uint32_t d = 0; fits && d < type->rank; d++) {
        fits = block->items[d].integer == (d == 0 ? 1 : type->rank == 2 ? span : type->sizes[d]);
    }
    return fits && (type->rank == 2 || !is_grouped);
}

static sym count_of(const struct program *program, value_id value) {
    return tensor_type_count(program->syms, program_type(program, value));
}

struct quantized_weights dequantized_weights(const struct program *program,
                                             const struct node *node) {
    const struct quantized_weights none = {0};
    if (role_of(node) != DEQUANTIZES || !tensor_of(node->arguments) || !tensor_of(scale_of(node))) {
        return none;
    }
    struct quantized_weights weights = {.levels = node->arguments->value,
                                        .scales = scale_of(node)->value,
                                        .zero_points = tensor_of(zero_point_of(node))};
    const struct tensor_type *type = program_type(program, weights.levels);
    int64_t axis = integer_of(node, "axis", 0);
    sym count = count_of(program, weights.levels);
    sym runs = count_of(program, weights.scales);
    if (type->rank < 2 || axis < 0 || axis >= type->rank || !sym_is_constant(count) ||
        !sym_is_constant(runs) || !count || !runs || count % runs || runs % type->sizes[axis] ||
        count / runs > INT32_MAX ||
        (weights.zero_points && count_of(program, weights.zero_points) != runs)) {
        return none;
    }
    weights.axis = (uint32_t)axis;
    weights.span = (uint32_t)(count / runs);
    weights.is_grouped = runs != type->sizes[axis];
    weights.is_4bit = type->dtype == DTYPE_INT8 &&
                      integer_of(node, "quant_min", INT8_MIN) >= INT4_MIN &&
                      integer_of(node, "quant_max", INT8_MAX) <= INT4_MAX;
    return has_runs(node, type, weights.span, weights.is_grouped) ? weights : none;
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
    const struct tensor_type *type = program_type(program, node->arguments->value);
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
    return fits ? quantize->arguments->value : NO_VALUE;
}
