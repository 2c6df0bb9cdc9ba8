/* The table holds a rule for each result, with commas between. A rule is three letters, for an
 * operand that is integer or bool, floating, and complex:
 *
 *   =  the operand's dtype      b, i, l, d, z  bool, int32, int64, float64, complex128
 *   r  its real kind            c  its complex kind; for an integer, both go through float32
 *   ?  not known                u  bool, but uint8 for a uint8 operand
 */
#include "passes/ops/result_dtype.h"

#include "passes/ops/promotion.h"

static bool is_one_of(struct span name, const struct span *names) {
    while (names->size && !span_equal(name, *names)) {
        names++;
    }
    return names->size > 0;
}

struct promotion {
    struct promoter promoter;
    enum dtype first; /* of the first tensor */
    bool promotes;
};

static void add_operand(const struct program *program, struct promotion *promotion,
                        const struct argument *argument) {
    promoter_add(&promotion->promoter, program, argument);
    if (!promotion->first && argument->kind == ARGUMENT_TENSOR) {
        promotion->first = program_type(program, argument->value)->dtype;
    }
}

enum dtype node_operand_dtype(const struct program *program, const struct node *node,
                              int64_t item) {
    const struct span selectors[] = {
        SPAN("condition"), SPAN("mask"), SPAN("index"), SPAN("indices"), {0}};
    const struct span numbers[] = {SPAN("self"), SPAN("other"), SPAN("exponent"), SPAN("min"),
                                   SPAN("max"),  SPAN("x"),     SPAN("n"),        {0}};
    struct promotion promotion = {.promotes = op_has(node->op, OP_PROMOTES)};
    for (uint32_t i = 0; i < node->argument_count; i++) {
        const struct argument *argument = &node->arguments[i];
        const struct parameter *parameter = &node->op->schema.parameters[i];
        bool is_number = parameter->type == TYPE_SCALAR && op_has(node->op, OP_IS_POINTWISE) &&
                         is_one_of(node->argument_names[i], numbers);
        promotion.promotes |= is_number && argument->kind != ARGUMENT_NONE;
        if (!is_number &&
            (parameter->type != TYPE_TENSOR || is_one_of(node->argument_names[i], selectors))) {
            continue;
        }
        if (argument->kind != ARGUMENT_LIST) {
            add_operand(program, &promotion, argument);
        }
        bool whole = item == ALL_ITEMS;
        for (int64_t j = whole ? 0 : item;
             argument->kind == ARGUMENT_LIST && j < argument->count && (whole || j == item); j++) {
            add_operand(program, &promotion, &argument->items[j]);
        }
    }
    const struct argument *rounding = node_argument(node, SPAN("rounding_mode"));
    if (rounding && rounding->kind == ARGUMENT_NONE) {
        const struct argument real = argument_float(1); /* a true division */
        add_operand(program, &promotion, &real);
    }
    return promotion.first && !promotion.promotes ? promotion.first
                                                  : promoter_result(&promotion.promoter);
}

enum dtype op_result_dtype(const struct op *op, uint32_t index, enum dtype operand) {
    enum dtype_category category = dtype_category(operand);
    size_t at = (size_t)index * 4 + (category == CATEGORY_BOOL ? 0 : category - CATEGORY_INTEGER);
    if (!operand || at >= op->dtype_rules.size) {
        return DTYPE_UNKNOWN;
    }
    enum dtype inexact = category < CATEGORY_FLOATING ? DTYPE_FLOAT32 : operand;
    switch (op->dtype_rules.data[at]) {
    case '=':
        return operand;
    case 'b':
        return DTYPE_BOOL;
    case 'u':
        return operand == DTYPE_UINT8 ? operand : DTYPE_BOOL;
    case 'i':
        return DTYPE_INT32;
    case 'l':
        return DTYPE_INT64;
    case 'd':
        return DTYPE_FLOAT64;
    case 'z':
        return DTYPE_COMPLEX128;
    case 'r':
        return dtype_to_real(inexact);
    case 'c':
        return dtype_to_complex(inexact);
    default:
        return DTYPE_UNKNOWN;
    }
}
