/* Arithmetic on sizes and other scalars, with the runtime's primitive operators. */
#include "passes/backends/portable/rules.h"

#define PRIMITIVE(name) "executorch_prim::" name ".Scalar"

static enum slot_kind kind_of(const struct emitter *emitter, slot_id slot) {
    return emitter->schedule->slots.items[slot].kind;
}

static enum slot_kind result_kind(const struct node *node) {
    return node->results->kind == ARGUMENT_SYM_FLOAT  ? SLOT_DOUBLE
           : node->results->kind == ARGUMENT_SYM_BOOL ? SLOT_BOOL
                                                      : SLOT_INT;
}

static slot_id operand_slot(struct emitter *emitter, uint32_t index) {
    return slot_of_argument(emitter, &emitter->node->arguments[index]);
}

static slot_id choose(struct emitter *emitter, slot_id condition, slot_id yes, slot_id no) {
    return emit_primitive(emitter, PRIMITIVE("sym_ite"), kind_of(emitter, yes),
                          SLOTS(emitter, condition, yes, no));
}

/* The arithmetic kernels take no booleans. */
static slot_id number(struct emitter *emitter, uint32_t index) {
    slot_id slot = operand_slot(emitter, index);
    return kind_of(emitter, slot) == SLOT_BOOL
               ? choose(emitter, slot, schedule_int(emitter->schedule, 1),
                        schedule_int(emitter->schedule, 0))
               : slot;
}

static slot_id binary(struct emitter *emitter, const char *kernel, slot_id a, slot_id b) {
    return emit_primitive(emitter, kernel, result_kind(emitter->node), SLOTS(emitter, a, b));
}

static slot_id unary(struct emitter *emitter, const char *kernel, slot_id a) {
    return emit_primitive(emitter, kernel, result_kind(emitter->node), SLOTS(emitter, a));
}

/* Python raises an error on a divisor of 0, and the runtime would abort. */
static slot_id divisor(struct emitter *emitter) {
    const struct argument *given = &emitter->node->arguments[1];
    slot_id slot = number(emitter, 1);
    bool is_nonzero =
        argument_is_value(given)
            ? given->kind == ARGUMENT_SYM_INT &&
                  !sym_may_be_zero(emitter->program->syms,
                                   program_value(emitter->program, given->value)->scalar)
            : argument_to_double(given) != 0;
    if (!is_nonzero) {
        slot_id is_zero = emit_primitive(emitter, PRIMITIVE("eq"), SLOT_BOOL,
                                         SLOTS(emitter, slot, schedule_int(emitter->schedule, 0)));
        emit_guard(
            emitter,
            emit_primitive(emitter, PRIMITIVE("sym_not"), SLOT_BOOL, SLOTS(emitter, is_zero)),
            SPAN("the divisor is not 0"));
    }
    return slot;
}

/* The kernels that round take only floats. */
static slot_id rounded(struct emitter *emitter, const char *kernel, slot_id a) {
    return kind_of(emitter, a) == SLOT_DOUBLE ? unary(emitter, kernel, a) : a;
}

/* The runtime's own `mod` takes the sign of the dividend, and Python's that of the divisor. */
static slot_id modulo(struct emitter *emitter, slot_id a, slot_id b) {
    return binary(
        emitter, PRIMITIVE("sub"), a,
        binary(emitter, PRIMITIVE("mul"), binary(emitter, PRIMITIVE("floordiv"), a, b), b));
}

/* `sym_max` and `sym_min` take only integers. */
static slot_id extreme(struct emitter *emitter, const char *of_integers, const char *comparison,
                       slot_id a, slot_id b) {
    if (result_kind(emitter->node) == SLOT_INT) {
        return binary(emitter, of_integers, a, b);
    }
    a = unary(emitter, PRIMITIVE("sym_float"), a);
    b = unary(emitter, PRIMITIVE("sym_float"), b);
    return choose(emitter, emit_primitive(emitter, comparison, SLOT_BOOL, SLOTS(emitter, a, b)), a,
                  b);
}

static slot_id power(struct emitter *emitter, slot_id base) {
    slot_id product = base;
    for (int64_t i = 1; i < emitter->node->arguments[1].integer; i++) {
        product = binary(emitter, PRIMITIVE("mul"), product, base);
    }
    return product;
}

static slot_id sum(struct emitter *emitter) {
    const struct argument *terms = emitter->node->arguments;
    slot_id total = schedule_int(emitter->schedule, 0);
    for (uint32_t i = 0; i < terms->count; i++) {
        total =
            binary(emitter, PRIMITIVE("add"), total, slot_of_argument(emitter, &terms->items[i]));
    }
    return total;
}

/* `condition` may look at `node`, which then has `count` arguments. */
#define SCALAR_IF(name, count, condition, expression)                                              \
    static void check_##name(const struct rule_call *call) {                                       \
        const struct node *node = call->node;                                                      \
        require(call, node->argument_count == (count) && node->result_count == 1 && (condition),   \
                "the runtime has no such arithmetic on scalars");                                  \
    }                                                                                              \
    static void name##_instructions(struct emitter *e, const struct node *node) {                  \
        if (node_only_result(node)) {                                                              \
            slot_id result = expression;                                                           \
            slot_bind(e, node_only_result(node), result);                                          \
        }                                                                                          \
    }                                                                                              \
    RULE(name, DTYPES_ANY, .check = check_##name, .translate = name##_instructions)

#define SCALAR(name, count, expression) SCALAR_IF(name, count, true, expression)
#define BINARY(name) SCALAR(name, 2, binary(e, PRIMITIVE(#name), number(e, 0), number(e, 1)))
#define YES schedule_bool(e->schedule, true)
#define NO schedule_bool(e->schedule, false)

enum {
    MAX_EXPONENT = 16
};

// clang-format off
BINARY(add);
BINARY(sub);
BINARY(mul);
SCALAR(floordiv, 2, binary(e, PRIMITIVE("floordiv"), number(e, 0), divisor(e)));
SCALAR(truediv, 2, binary(e, PRIMITIVE("truediv"), number(e, 0), divisor(e)));
BINARY(eq);
BINARY(lt);
BINARY(le);
BINARY(gt);
BINARY(ge);
SCALAR(ne, 2, unary(e, PRIMITIVE("sym_not"), binary(e, PRIMITIVE("eq"), number(e, 0), number(e, 1))));
SCALAR(mod, 2, modulo(e, number(e, 0), divisor(e)));
SCALAR(max, 2, extreme(e, PRIMITIVE("sym_max"), PRIMITIVE("gt"), number(e, 0), number(e, 1)));
SCALAR(min, 2, extreme(e, PRIMITIVE("sym_min"), PRIMITIVE("lt"), number(e, 0), number(e, 1)));
SCALAR(pos, 1, number(e, 0));
SCALAR(neg, 1, unary(e, PRIMITIVE("neg"), number(e, 0)));
SCALAR(abs, 1, extreme(e, PRIMITIVE("sym_max"), PRIMITIVE("gt"), number(e, 0), unary(e, PRIMITIVE("neg"), number(e, 0))));
SCALAR(to_float, 1, unary(e, PRIMITIVE("sym_float"), number(e, 0)));
SCALAR(trunc, 1, rounded(e, PRIMITIVE("trunc"), number(e, 0)));
SCALAR(ceil, 1, rounded(e, PRIMITIVE("ceil"), number(e, 0)));
SCALAR(floor, 1, unary(e, PRIMITIVE("neg"), rounded(e, PRIMITIVE("ceil"), emit_primitive(e, PRIMITIVE("neg"), kind_of(e, number(e, 0)), SLOTS(e, number(e, 0))))));
SCALAR(ite, 3, choose(e, operand_slot(e, 0), operand_slot(e, 1), operand_slot(e, 2)));
SCALAR(negation, 1, unary(e, PRIMITIVE("sym_not"), operand_slot(e, 0)));
SCALAR_IF(conjunction, 2, result_kind(node) == SLOT_BOOL, choose(e, operand_slot(e, 0), operand_slot(e, 1), NO));
SCALAR_IF(disjunction, 2, result_kind(node) == SLOT_BOOL, choose(e, operand_slot(e, 0), YES, operand_slot(e, 1)));
SCALAR_IF(pow, 2, node->arguments[1].kind == ARGUMENT_INT && node->arguments[1].integer > 0 && node->arguments[1].integer <= MAX_EXPONENT, power(e, number(e, 0)));
SCALAR_IF(sum, 1, node->arguments->kind == ARGUMENT_LIST, sum(e));
SCALAR(numel, 1, unary(e, "aten::sym_numel", operand_slot(e, 0)));
// clang-format on

/* A fixed size is read too: the guards do so, since the runtime does not check those of a dynamic
 * input. */
static void emit_size_query(struct emitter *emitter, const struct node *node) {
    const struct tensor_type *type = program_type(emitter->program, node_operand(node, 0));
    if (node_only_result(node) && type->rank) {
        int64_t dim = (node->arguments[1].integer % type->rank + type->rank) % type->rank;
        slot_list operands =
            SLOTS(emitter, operand_slot(emitter, 0), schedule_int(emitter->schedule, dim));
        slot_bind(emitter, node_only_result(node),
                  emit_primitive(emitter, "aten::sym_size.int", SLOT_INT, operands));
    }
}
RULE(size, DTYPES_ANY, .translate = emit_size_query);

static void emit_item(struct emitter *emitter, const struct node *node) {
    slot_id tensor = operand_slot(emitter, 0);
    if (node_only_result(node)) {
        slot_id item = slot_define(emitter, node_only_result(node));
        emit_instruction(emitter, (struct instruction){.call = {"aten::_local_scalar_dense",
                                                                SLOTS(emitter, tensor, item)},
                                                       .reads = SLOTS(emitter, tensor)});
    }
}
RULE(item, DTYPES_REAL, .translate = emit_item);

const struct kernel_entry portable_scalar_rules[] = {
    {&add_rule.kernel, "_operator.add"},
    {&sub_rule.kernel, "_operator.sub"},
    {&mul_rule.kernel, "_operator.mul"},
    {&floordiv_rule.kernel, "_operator.floordiv"},
    {&truediv_rule.kernel, "_operator.truediv"},
    {&mod_rule.kernel, "_operator.mod"},
    {&pow_rule.kernel, "_operator.pow"},
    {&pos_rule.kernel, "_operator.pos"},
    {&neg_rule.kernel, "_operator.neg"},
    {&abs_rule.kernel, "_operator.abs"},
    {&eq_rule.kernel, "_operator.eq"},
    {&ne_rule.kernel, "_operator.ne"},
    {&lt_rule.kernel, "_operator.lt"},
    {&le_rule.kernel, "_operator.le"},
    {&gt_rule.kernel, "_operator.gt"},
    {&ge_rule.kernel, "_operator.ge"},
    {&conjunction_rule.kernel, "_operator.and_"},
    {&disjunction_rule.kernel, "_operator.or_"},
    {&negation_rule.kernel, "_operator.not_ torch.sym_not"},
    {&max_rule.kernel, "torch.sym_max"},
    {&min_rule.kernel, "torch.sym_min"},
    {&to_float_rule.kernel, "torch.sym_float"},
    {&trunc_rule.kernel, "torch.sym_int math.trunc"},
    {&ceil_rule.kernel, "math.ceil"},
    {&floor_rule.kernel, "math.floor"},
    {&ite_rule.kernel, "torch.sym_ite"},
    {&sum_rule.kernel, "torch.sym_sum"},
    {&size_rule.kernel, "sym_size.int"},
    {&numel_rule.kernel, "sym_numel"},
    {&item_rule.kernel, "item _local_scalar_dense"},
    {0},
};
