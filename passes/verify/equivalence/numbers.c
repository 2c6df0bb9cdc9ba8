#include "passes/verify/equivalence/numbers.h"

struct numbers numbers_create(struct check *check, const struct program *program,
                              struct map *choices) {
    struct numbers numbers = {check, program, .choices = choices};
    for (uint32_t i = 0; i < program->ranges.count; i++) {
        struct size_range *range = &program->ranges.items[i];
        if (!map_find(&numbers.ranges, span_hash(range->name))) {
            map_add(check->context, &numbers.ranges, span_hash(range->name), range);
        }
    }
    return numbers;
}

bool numbers_operate(enum sym_operation operation, int64_t a, int64_t b, int64_t *result) {
    switch (operation) {
    case SYM_ADD:
        return !__builtin_add_overflow(a, b, result);
    case SYM_MUL:
        return !__builtin_mul_overflow(a, b, result);
    case SYM_FLOOR_DIV:
        if (b == 0 || a == INT64_MIN) {
            return false;
        }
        *result = a / b - (a % b != 0 && (a < 0) != (b < 0));
        return true;
    default:
        *result = (a < b) == (operation == SYM_MIN) ? a : b;
        return true;
    }
}

static bool combine(enum sym_operation operation, struct number a, struct number b,
                    struct number *result) {
    if (!numbers_operate(operation, a.value, b.value, &result->value)) {
        return false;
    }
    if (operation == SYM_ADD || operation == SYM_MUL) {
        result->shadow = operation == SYM_ADD ? a.shadow + b.shadow : a.shadow * b.shadow;
    } else if (a.shadow == (uint64_t)a.value && b.shadow == (uint64_t)b.value) {
        result->shadow = result->value;
    } else {
        /* The two programs may list the operands of a minimum in different orders. */
        uint64_t other = operation == SYM_FLOOR_DIV ? SYM_CONSTANT : operation;
        result->shadow = hash_pair(a.shadow, operation) + hash_pair(b.shadow, other);
    }
    return true;
}

static void remember(struct numbers *numbers, struct map *map, uint64_t key, struct number number) {
    struct context *context = numbers->check->context;
    if (!map_find(map, key)) {
        map_add(context, map, key, COPY_ARRAY(context, struct number, &number, 1));
    }
}

bool numbers_evaluate_expression(struct numbers *numbers, sym s, struct number *result) {
    check_spend(numbers->check);
    const struct number *known = map_find(&numbers->known, s);
    if (known) {
        *result = *known;
        return true;
    }
    numbers->check->sampled = "Symbolic sizes were taken at example values.";
    sym operands[2];
    struct number a;
    struct number b;
    enum sym_operation operation = sym_split(numbers->program->syms, s, operands);
    if (operation < SYM_ADD || !numbers_evaluate(numbers, operands[0], &a) ||
        !numbers_evaluate(numbers, operands[1], &b) || !combine(operation, a, b, result)) {
        if (!sym_hint(numbers->program->syms, s, &result->value)) {
            return false;
        }
        result->shadow = result->value;
    }
    remember(numbers, &numbers->known, s, *result);
    return true;
}

/* ---- Symbols that depend on data ---- */

static bool is_unbound(struct numbers *numbers, sym s) {
    sym operands[2];
    struct number number;
    return !sym_is_constant(s) && !numbers_evaluate(numbers, s, &number) &&
           sym_split(numbers->program->syms, s, operands) == SYM_SYMBOL;
}

static uint64_t name_hash(struct numbers *numbers, sym s) {
    return span_hash(sym_pretty(numbers->program->syms, s));
}

/* 0 and 1 would hide mistakes, and large numbers break limits that only an assertion states. */
static struct number choose(struct numbers *numbers, sym s, uint64_t origin) {
    const struct number *chosen = map_find(numbers->choices, origin);
    if (chosen) {
        return *chosen;
    }
    struct number number = {2, origin};
    const struct size_range *range = map_find(&numbers->ranges, name_hash(numbers, s));
    if (range) {
        number.value = number.value < range->least ? range->least : number.value;
        number.value = number.value > range->most ? range->most : number.value;
    }
    return number;
}

void numbers_bind_element(struct numbers *numbers, sym s, uint64_t origin) {
    if (is_unbound(numbers, s)) {
        struct number number = choose(numbers, s, origin);
        remember(numbers, numbers->choices, origin, number);
        remember(numbers, &numbers->known, s, number);
    }
}

/* Several nodes may give one symbol, as `x[mask]` and `y[mask]` do, and the output program may have
 * lost the first of them. So a choice is shared by the symbol's name as well. */
void numbers_bind_size(struct numbers *numbers, sym s, uint64_t identity) {
    if (is_unbound(numbers, s)) {
        uint64_t name = name_hash(numbers, s);
        struct number number =
            choose(numbers, s, map_find(numbers->choices, name) ? name : identity);
        remember(numbers, numbers->choices, name, number);
        remember(numbers, numbers->choices, identity, number);
        remember(numbers, &numbers->known, s, number);
    }
}

void numbers_bind_value(struct numbers *numbers, sym s, int64_t value) {
    if (is_unbound(numbers, s)) {
        remember(numbers, &numbers->known, s, (struct number){value, value});
    }
}
