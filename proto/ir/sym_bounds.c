/* What can be said of a sym's value: its bounds over all allowed sizes, and its example. */
#include "proto/ir/sym_internal.h"

/* How many minima, maxima and divisions one proof may look into. */
enum {
    MAX_CASE_DEPTH = 3
};

/* Small enough that a proof can scale it by a divisor. */
#define LARGEST_SEARCHED_BOUND (INT64_C(1) << 40)

static const struct sym_interval everything = {INT64_MIN, INT64_MAX};

/* ---- Interval arithmetic. A bound that overflows is no bound. ---- */

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static bool unbounded(int64_t bound) {
    return bound == INT64_MIN || bound == INT64_MAX;
}

static int64_t add_bounds(int64_t a, int64_t b, int64_t none) {
    int64_t sum;
    return unbounded(a) || unbounded(b) || __builtin_add_overflow(a, b, &sum) ? none : sum;
}

static int64_t multiply_bounds(int64_t a, int64_t b) {
    int64_t product;
    if (a == 0 || b == 0) {
        return 0;
    }
    if (unbounded(a) || unbounded(b) || __builtin_mul_overflow(a, b, &product)) {
        return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
    }
    return product;
}

static struct sym_interval multiply_intervals(struct sym_interval a, struct sym_interval b) {
    int64_t corners[] = {multiply_bounds(a.least, b.least), multiply_bounds(a.least, b.most),
                         multiply_bounds(a.most, b.least), multiply_bounds(a.most, b.most)};
    struct sym_interval product = {corners[0], corners[0]};
    for (size_t i = 1; i < 4; i++) {
        product.least = smaller(product.least, corners[i]);
        product.most = larger(product.most, corners[i]);
    }
    return product;
}

static struct sym_interval divide_intervals(struct sym_interval a, struct sym_interval b) {
    if (b.least < 1) {
        return everything;
    }
    int64_t least = floor_divide(a.least, a.least < 0 ? b.least : b.most);
    int64_t most = floor_divide(a.most, a.most < 0 ? b.most : b.least);
    return (struct sym_interval){unbounded(a.least) ? INT64_MIN : least,
                                 unbounded(a.most) ? INT64_MAX : most};
}

static struct sym_interval bounds_of_atom(struct sym_table *table, uint32_t index) {
    struct atom *atom = &table->atoms.items[index];
    if (atom->admits_empty && table->counts_empty) {
        return (struct sym_interval){0, atom->bounds.most};
    }
    if (atom->operation < SYM_ADD || atom->bounds_epoch == table->epoch) {
        return atom->bounds;
    }
    struct sym_interval a = sym_range(table, atom->operands[0]);
    struct sym_interval b = sym_range(table, atom->operands[1]);
    if (atom->operation == SYM_ADD) {
        atom->bounds = (struct sym_interval){add_bounds(a.least, b.least, INT64_MIN),
                                             add_bounds(a.most, b.most, INT64_MAX)};
    } else if (atom->operation == SYM_FLOOR_DIV) {
        atom->bounds = divide_intervals(a, b);
    } else if (atom->operation == SYM_MIN) {
        atom->bounds = (struct sym_interval){smaller(a.least, b.least), smaller(a.most, b.most)};
    } else {
        atom->bounds = (struct sym_interval){larger(a.least, b.least), larger(a.most, b.most)};
    }
    atom->bounds_epoch = table->epoch;
    return atom->bounds;
}

/* With `shifted`, an atom with a positive least value stands for its excess over that value. */
static struct sym_interval bounds_of_terms(struct sym_table *table, sym s, bool shifted) {
    struct term room;
    uint32_t count;
    const struct term *terms = sym_terms(table, s, &room, &count);
    struct sym_interval sum = {0, 0};
    for (uint32_t i = 0; i < count; i++) {
        struct sym_interval product = {terms[i].coefficient, terms[i].coefficient};
        for (uint32_t j = 0; j < terms[i].degree; j++) {
            struct sym_interval factor = bounds_of_atom(table, terms[i].atoms[j]);
            if (shifted && factor.least > 0) {
                factor =
                    (struct sym_interval){0, add_bounds(factor.most, -factor.least, INT64_MAX)};
            }
            product = multiply_intervals(product, factor);
        }
        sum.least = add_bounds(sum.least, product.least, INT64_MIN);
        sum.most = add_bounds(sum.most, product.most, INT64_MAX);
    }
    return sum;
}

struct sym_interval sym_range(struct sym_table *table, sym s) {
    return bounds_of_terms(table, s, false);
}

/* ---- Proofs ---- */

/* The largest atom of `s` that is below `limit`, or 0. */
static uint32_t next_atom(struct sym_table *table, sym s, uint32_t limit) {
    const struct expression *expression = sym_expression(table, s);
    uint32_t found = 0;
    for (uint32_t i = 0; i < expression->count; i++) {
        for (uint32_t j = 0; j < expression->terms[i].degree; j++) {
            uint32_t atom = expression->terms[i].atoms[j];
            found = atom < limit && atom > found ? atom : found;
        }
    }
    return found;
}

/* Intervals alone cannot see that a*b - a is not negative. With each atom written as its least
 * value plus an excess, the terms cancel. */
static bool nonnegative_when_shifted(struct sym_table *table, sym s) {
    sym shifted = s;
    for (uint32_t atom = UINT32_MAX; (atom = next_atom(table, s, atom));) {
        int64_t least = bounds_of_atom(table, atom).least;
        if (least > 0) {
            sym moved = sym_add(table, table->atoms.items[atom].self, least);
            shifted = sym_replace_factor(table, shifted, atom, moved);
        }
    }
    return bounds_of_terms(table, shifted, true).least >= 0;
}

static bool nonnegative(struct sym_table *table, sym s, uint32_t depth);

/* Proves `s` not negative from what one of its atoms means. */
static bool nonnegative_by_cases(struct sym_table *table, sym s, uint32_t index, uint32_t depth) {
    struct atom atom = table->atoms.items[index];
    if (atom.operation == SYM_ADD) {
        sym sum = sym_add(table, atom.operands[0], atom.operands[1]);
        return nonnegative(table, sym_replace_factor(table, s, index, sum), depth);
    }
    sym rest = sym_replace_factor(table, s, index, 0);
    sym slope = sym_sub(table, sym_replace_factor(table, s, index, 1), rest);
    if (sym_add(table, rest, sym_mul(table, slope, atom.self)) != s) {
        return false;
    }
    struct sym_interval slopes = sym_range(table, slope);
    bool rises = slopes.least >= 0;
    bool falls = slopes.most <= 0;
    if (atom.operation == SYM_FLOOR_DIV) {
        /* c * (x // c) lies between x - c + 1 and x, and s > -1 is all that an integer needs. */
        sym divisor = atom.operands[1];
        if (divisor <= 0 || !(rises || falls)) {
            return false;
        }
        sym worst = sym_sub(table, atom.operands[0], rises ? divisor - 1 : 0);
        sym scaled = sym_add(table, sym_mul(table, rest, divisor), sym_mul(table, slope, worst));
        return nonnegative(table, sym_add(table, scaled, divisor - 1), depth);
    }
    bool either_will_do = atom.operation == SYM_MIN ? falls : rises;
    bool first = nonnegative(table, sym_replace_factor(table, s, index, atom.operands[0]), depth);
    if (first == either_will_do) {
        return first;
    }
    return nonnegative(table, sym_replace_factor(table, s, index, atom.operands[1]), depth);
}

static bool nonnegative(struct sym_table *table, sym s, uint32_t depth) {
    struct sym_interval bounds = sym_range(table, s);
    if (bounds.least >= 0 || bounds.most < 0) {
        return bounds.least >= 0 && bounds.most >= 0;
    }
    if (sym_is_constant(s)) {
        return s >= 0;
    }
    if (sym_expression(table, s)->terms[0].degree > 1 && nonnegative_when_shifted(table, s)) {
        return true;
    }
    for (uint32_t atom = UINT32_MAX; depth > 0 && (atom = next_atom(table, s, atom));) {
        if (table->atoms.items[atom].operation >= SYM_ADD) {
            return nonnegative_by_cases(table, s, atom, depth - 1);
        }
    }
    return false;
}

bool sym_proves_at_most(struct sym_table *table, sym a, sym b) {
    if (a == b || (sym_is_constant(a) && sym_is_constant(b))) {
        return a <= b;
    }
    return nonnegative(table, sym_sub(table, b, a), MAX_CASE_DEPTH);
}

bool sym_proves_less(struct sym_table *table, sym a, sym b) {
    if (sym_is_constant(a) && sym_is_constant(b)) {
        return a < b;
    }
    return nonnegative(table, sym_sub(table, sym_sub(table, b, a), 1), MAX_CASE_DEPTH);
}

bool sym_proves_at_most_even_if_empty(struct sym_table *table, sym a, sym b) {
    if (!sym_proves_at_most(table, a, b)) {
        return false;
    }
    table->counts_empty = true;
    table->epoch++;
    bool holds = sym_proves_at_most(table, a, b);
    table->counts_empty = false;
    table->epoch++;
    return holds;
}

/* Whether a term falls as another rises, which intervals cannot see. */
static bool has_opposed_terms(const struct expression *expression) {
    bool rises = false;
    bool falls = false;
    for (uint32_t i = 0; i < expression->count && expression->terms[i].degree; i++) {
        rises |= expression->terms[i].coefficient > 0;
        falls |= expression->terms[i].coefficient < 0;
    }
    return rises && falls;
}

bool sym_upper_bound(struct sym_table *table, sym s, int64_t *most) {
    *most = sym_range(table, s).most;
    if (sym_is_constant(s) || !has_opposed_terms(sym_expression(table, s))) {
        return !unbounded(*most);
    }
    /* Bisect. `*most` only ever takes a value that was proven. */
    int64_t low = larger(sym_range(table, s).least, -LARGEST_SEARCHED_BOUND);
    int64_t high = smaller(*most, LARGEST_SEARCHED_BOUND);
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (sym_proves_at_most(table, s, middle)) {
            *most = high = middle;
        } else {
            low = middle + 1;
        }
    }
    return !unbounded(*most);
}

/* ---- Ranges of symbols ---- */

bool sym_limit(struct sym_table *table, sym symbol, int64_t most) {
    struct atom *atom = &table->atoms.items[sym_as_atom(table, symbol)];
    if (atom->operation != SYM_SYMBOL || most < atom->bounds.least) {
        return false;
    }
    atom->bounds.most = smaller(atom->bounds.most, most);
    table->epoch++;
    return true;
}

void sym_set_range(struct sym_table *table, struct span name, int64_t least, int64_t most) {
    uint32_t index = sym_find_named(table, SYM_SYMBOL, name);
    if (!index) {
        return;
    }
    struct sym_interval *bounds = &table->atoms.items[index].bounds;
    /* PyTorch records a lower bound of 2 for a size that has none, and then lets 1 through. */
    bool only_nominal = least == 2 && bounds->least == 1;
    struct sym_interval narrowed = {only_nominal ? 1 : larger(bounds->least, least),
                                    smaller(bounds->most, most)};
    if (narrowed.least <= narrowed.most) {
        table->atoms.items[index].admits_empty = least == 0 && bounds->least == 1;
        *bounds = narrowed;
        table->epoch++;
    }
}

/* ---- Examples ---- */

void sym_set_hint(struct sym_table *table, sym s, int64_t hint) {
    if (!sym_is_constant(s) && sym_is_constant(hint) && !sym_expression(table, s)->has_hint) {
        sym_expression(table, s)->has_hint = true;
        sym_expression(table, s)->hint = hint;
    }
}

static bool evaluate(enum sym_operation operation, int64_t a, int64_t b, int64_t *result) {
    switch (operation) {
    case SYM_ADD:
        return !__builtin_add_overflow(a, b, result);
    case SYM_MUL:
        return !__builtin_mul_overflow(a, b, result);
    case SYM_FLOOR_DIV:
        *result = b ? floor_divide(a, b) : 0;
        return b != 0;
    default:
        *result = operation == SYM_MIN ? smaller(a, b) : larger(a, b);
        return true;
    }
}

bool sym_hint(struct sym_table *table, sym s, int64_t *hint) {
    if (sym_is_constant(s) || sym_expression(table, s)->has_hint) {
        *hint = sym_is_constant(s) ? s : sym_expression(table, s)->hint;
        return true;
    }
    context_poll(table->context);
    sym operands[2];
    int64_t a;
    int64_t b;
    enum sym_operation operation = sym_split(table, s, operands);
    if (operation < SYM_ADD || !sym_hint(table, operands[0], &a) ||
        !sym_hint(table, operands[1], &b) || !evaluate(operation, a, b, hint) ||
        !sym_is_constant(*hint)) {
        return false;
    }
    sym_set_hint(table, s, *hint);
    return true;
}
