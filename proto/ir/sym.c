/* Polynomial arithmetic in canonical form. */
#include "proto/ir/sym_internal.h"

struct sym_table *sym_table_create(struct context *context) {
    struct sym_table *table = NEW(context, struct sym_table);
    table->context = context;
    table->epoch = 1;
    VECTOR_PUSH(context, &table->atoms, (struct atom){0});
    VECTOR_PUSH(context, &table->expressions, NULL);
    return table;
}

bool sym_table_in_use(const struct sym_table *table) {
    return table->atom_index.count > 0;
}

/* ---- Terms and polynomials ---- */

static int compare_products(const struct term *a, const struct term *b) {
    if (a->degree != b->degree) {
        return a->degree > b->degree ? 1 : -1;
    }
    for (uint32_t i = 0; i < a->degree; i++) {
        if (a->atoms[i] != b->atoms[i]) {
            return a->atoms[i] > b->atoms[i] ? 1 : -1;
        }
    }
    return 0;
}

static bool multiply_terms(const struct term *a, const struct term *b, struct term *product) {
    *product = (struct term){.degree = a->degree + b->degree};
    if (product->degree > MAX_DEGREE) {
        return false;
    }
    for (uint32_t i = 0, j = 0; i + j < product->degree;) {
        uint32_t at = i + j;
        bool from_a = j == b->degree || (i < a->degree && a->atoms[i] > b->atoms[j]);
        product->atoms[at] = from_a ? a->atoms[i++] : b->atoms[j++];
    }
    return !__builtin_mul_overflow(a->coefficient, b->coefficient, &product->coefficient);
}

/* Divides if the atoms and the coefficient of `b` both go into those of `a`. */
static bool divide_terms(const struct term *a, const struct term *b, struct term *quotient) {
    if (a->coefficient % b->coefficient != 0) {
        return false;
    }
    *quotient = (struct term){.coefficient = a->coefficient / b->coefficient};
    uint32_t matched = 0;
    for (uint32_t i = 0; i < a->degree; i++) {
        if (matched < b->degree && a->atoms[i] == b->atoms[matched]) {
            matched++;
        } else {
            quotient->atoms[quotient->degree++] = a->atoms[i];
        }
    }
    return matched == b->degree;
}

static void clear(struct polynomial *sum) {
    sum->count = 0;
    sum->overflowed = false;
}

static void remove_term(struct polynomial *sum, uint32_t at) {
    memmove(&sum->terms[at], &sum->terms[at + 1], (--sum->count - at) * sizeof(struct term));
}

/* Terms mostly arrive in order, so the search starts at the end. */
static void add_term(struct polynomial *sum, const struct term *term) {
    uint32_t at = sum->count;
    while (at > 0 && compare_products(&sum->terms[at - 1], term) <= 0) {
        at--;
    }
    if (at < sum->count && compare_products(&sum->terms[at], term) == 0) {
        int64_t *coefficient = &sum->terms[at].coefficient;
        sum->overflowed |= __builtin_add_overflow(*coefficient, term->coefficient, coefficient);
        if (*coefficient == 0) {
            remove_term(sum, at);
        }
    } else if (sum->count == MAX_TERMS) {
        sum->overflowed = true;
    } else if (term->coefficient != 0) {
        memmove(&sum->terms[at + 1], &sum->terms[at], (sum->count++ - at) * sizeof *term);
        sum->terms[at] = *term;
    }
}

/* sum += factor * s */
static void add_product(struct sym_table *table, struct polynomial *sum, struct term factor,
                        sym s) {
    struct term room;
    uint32_t count;
    const struct term *terms = sym_terms(table, s, &room, &count);
    context_poll(table->context);
    for (uint32_t i = 0; i < count && !sum->overflowed; i++) {
        struct term product;
        if (multiply_terms(&factor, &terms[i], &product)) {
            add_term(sum, &product);
        } else {
            sum->overflowed = true;
        }
    }
}

static sym from_polynomial(struct sym_table *table, const struct polynomial *sum) {
    return sum->overflowed ? sym_unknown(table) : sym_from_terms(table, sum->terms, sum->count);
}

/* ---- Interning ---- */

const struct term *sym_terms(struct sym_table *table, sym s, struct term *room, uint32_t *count) {
    if (sym_is_constant(s)) {
        *room = (struct term){.coefficient = s};
        *count = s != 0;
        return room;
    }
    *count = sym_expression(table, s)->count;
    return sym_expression(table, s)->terms;
}

static sym intern(struct sym_table *table, const struct term *terms, uint32_t count) {
    struct span bytes = {(const char *)terms, count * sizeof *terms};
    uint64_t hash = span_hash(bytes);
    struct table_probe probe = table_probe(&table->expression_index, hash);
    for (uint32_t index; (index = table_next(&probe));) {
        const struct expression *known = table->expressions.items[index];
        if (known->count == count && memcmp(known->terms, terms, bytes.size) == 0) {
            return INT64_MIN + index;
        }
    }
    struct expression *fresh = context_alloc_raw(table->context, 1, sizeof *fresh + bytes.size);
    *fresh = (struct expression){.count = count};
    memcpy(fresh->terms, terms, bytes.size);
    VECTOR_PUSH(table->context, &table->expressions, fresh);
    table_insert(table->context, &table->expression_index, hash, table->expressions.count - 1);
    return INT64_MIN + table->expressions.count - 1;
}

sym sym_from_terms(struct sym_table *table, const struct term *terms, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (!sym_is_constant(terms[i].coefficient)) {
            return sym_unknown(table);
        }
    }
    if (count == 0) {
        return 0;
    }
    return terms[0].degree == 0 ? terms[0].coefficient : intern(table, terms, count);
}

uint32_t sym_as_atom(struct sym_table *table, sym s) {
    if (sym_is_constant(s)) {
        return 0;
    }
    const struct expression *expression = sym_expression(table, s);
    const struct term *term = expression->terms;
    return expression->count == 1 && term->coefficient == 1 && term->degree == 1 ? term->atoms[0]
                                                                                 : 0;
}

static uint64_t hash_atom(const struct atom *atom) {
    uint64_t hash = hash_mix(span_hash(atom->name), atom->operation);
    return hash_mix(hash_mix(hash, (uint64_t)atom->operands[0]), (uint64_t)atom->operands[1]);
}

static uint32_t find_atom(struct sym_table *table, const struct atom *atom) {
    struct table_probe probe = table_probe(&table->atom_index, hash_atom(atom));
    for (uint32_t index; (index = table_next(&probe));) {
        const struct atom *known = &table->atoms.items[index];
        if (known->operation == atom->operation && known->operands[0] == atom->operands[0] &&
            known->operands[1] == atom->operands[1] && span_equal(known->name, atom->name)) {
            return index;
        }
    }
    return 0;
}

uint32_t sym_find_named(struct sym_table *table, enum sym_operation operation, struct span name) {
    return find_atom(table, &(struct atom){.operation = operation, .name = name});
}

static sym add_atom(struct sym_table *table, struct atom atom) {
    struct term term = {.coefficient = 1, .degree = 1, .atoms = {table->atoms.count}};
    atom.self = intern(table, &term, 1);
    VECTOR_PUSH(table->context, &table->atoms, atom);
    return atom.self;
}

sym sym_unknown(struct sym_table *table) {
    table->unknowns++;
    return add_atom(table,
                    (struct atom){.operation = SYM_OPAQUE, .bounds = {INT64_MIN, INT64_MAX}});
}

uint32_t sym_depth(struct sym_table *table, sym s) {
    struct term room;
    uint32_t count;
    uint32_t depth = 0;
    const struct term *terms = sym_terms(table, s, &room, &count);
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t j = 0; j < terms[i].degree; j++) {
            uint32_t inner = table->atoms.items[terms[i].atoms[j]].depth + 1;
            depth = inner > depth ? inner : depth;
        }
    }
    return depth;
}

sym sym_from_atom(struct sym_table *table, struct atom atom) {
    uint32_t index = find_atom(table, &atom);
    if (index) {
        return table->atoms.items[index].self;
    }
    uint32_t left = sym_depth(table, atom.operands[0]);
    uint32_t right = sym_depth(table, atom.operands[1]);
    atom.depth = left > right ? left : right;
    if (atom.depth > MAX_ATOM_DEPTH) {
        return sym_unknown(table);
    }
    table_insert(table->context, &table->atom_index, hash_atom(&atom), table->atoms.count);
    return add_atom(table, atom);
}

sym sym_group(struct sym_table *table, sym s, struct span text) {
    struct atom group = {.operation = SYM_ADD, .name = text};
    if (sym_as_atom(table, s) || sym_split(table, s, group.operands) != SYM_ADD) {
        return s;
    }
    return sym_from_atom(table, group);
}

/* ---- Arithmetic ---- */

static uint32_t count_terms(struct sym_table *table, sym s) {
    return sym_is_constant(s) ? s != 0 : sym_expression(table, s)->count;
}

static sym add_multiple(struct sym_table *table, sym a, int64_t sign, sym b) {
    int64_t result;
    if (sym_is_constant(a) && sym_is_constant(b)) {
        bool overflowed = __builtin_add_overflow(a, sign * b, &result);
        return overflowed || !sym_is_constant(result) ? sym_unknown(table) : result;
    }
    if (b == 0) {
        return a;
    }
    struct polynomial sum;
    clear(&sum);
    add_product(table, &sum, (struct term){.coefficient = 1}, a);
    add_product(table, &sum, (struct term){.coefficient = sign}, b);
    /* The offsets of a split into many parts are such sums. */
    if (sum.overflowed && count_terms(table, a) + count_terms(table, b) > MAX_TERMS) {
        return count_terms(table, a) >= count_terms(table, b)
                   ? add_multiple(table, sym_group(table, a, SPAN("")), sign, b)
                   : add_multiple(table, a, sign, sym_group(table, b, SPAN("")));
    }
    return from_polynomial(table, &sum);
}

sym sym_add(struct sym_table *table, sym a, sym b) {
    return add_multiple(table, a, 1, b);
}

sym sym_sub(struct sym_table *table, sym a, sym b) {
    return add_multiple(table, a, -1, b);
}

sym sym_mul_expressions(struct sym_table *table, sym a, sym b) {
    int64_t result;
    if (sym_is_constant(a) && sym_is_constant(b)) {
        bool overflowed = __builtin_mul_overflow(a, b, &result);
        return overflowed || !sym_is_constant(result) ? sym_unknown(table) : result;
    }
    if (a == 1 || b == 1) {
        return a == 1 ? b : a;
    }
    struct polynomial sum;
    clear(&sum);
    struct term room;
    uint32_t count;
    const struct term *terms = sym_terms(table, a, &room, &count);
    for (uint32_t i = 0; i < count; i++) {
        add_product(table, &sum, terms[i], b);
    }
    return from_polynomial(table, &sum);
}

sym sym_replace_factor(struct sym_table *table, sym s, uint32_t atom, sym to) {
    struct term room;
    uint32_t count;
    const struct term *terms = sym_terms(table, s, &room, &count);
    struct polynomial sum;
    clear(&sum);
    for (uint32_t i = 0; i < count; i++) {
        struct term others = {.coefficient = terms[i].coefficient};
        sym power = 1;
        for (uint32_t j = 0; j < terms[i].degree; j++) {
            if (terms[i].atoms[j] == atom) {
                power = sym_mul(table, power, to);
            } else {
                others.atoms[others.degree++] = terms[i].atoms[j];
            }
        }
        add_product(table, &sum, others, power);
    }
    return from_polynomial(table, &sum);
}

sym sym_product(struct sym_table *table, const sym *factors, uint32_t count) {
    sym product = 1;
    for (uint32_t i = 0; i < count; i++) {
        product = sym_mul(table, product, factors[i]);
    }
    return product;
}

/* Long division by the divisor's leading term. */
static sym divide_polynomials(struct sym_table *table, sym a, sym divisor, sym *quotient) {
    struct polynomial left;
    struct polynomial whole;
    struct polynomial remainder;
    clear(&left);
    clear(&whole);
    clear(&remainder);
    add_product(table, &left, (struct term){.coefficient = 1}, a);
    struct term room;
    uint32_t count;
    const struct term *leading = sym_terms(table, divisor, &room, &count);
    for (uint32_t steps = 0; left.count; steps++) {
        struct term part;
        if (left.overflowed || steps == 2 * MAX_TERMS ||
            !sym_is_constant(left.terms[0].coefficient)) {
            *quotient = 0;
            return a;
        }
        if (divide_terms(&left.terms[0], leading, &part)) {
            add_term(&whole, &part);
            part.coefficient = -part.coefficient;
            add_product(table, &left, part, divisor);
        } else if (left.terms[0].degree == 0 && sym_is_constant(divisor)) {
            int64_t times = floor_divide(left.terms[0].coefficient, divisor);
            add_term(&whole, &(struct term){.coefficient = times});
            add_product(table, &left, (struct term){.coefficient = -times}, divisor);
            add_term(&remainder, &left.terms[0]);
            remove_term(&left, 0);
        } else {
            add_term(&remainder, &left.terms[0]);
            remove_term(&left, 0);
        }
    }
    remainder.overflowed |= left.overflowed;
    *quotient = from_polynomial(table, &whole);
    return from_polynomial(table, &remainder);
}

sym sym_divide(struct sym_table *table, sym a, sym divisor, sym *quotient) {
    if (divisor == 0 || (sym_is_constant(divisor) && divisor < 0)) {
        *quotient = 0;
        return a;
    }
    if (sym_is_constant(a) && sym_is_constant(divisor)) {
        *quotient = floor_divide(a, divisor);
        return a % divisor < 0 ? a % divisor + divisor : a % divisor;
    }
    return divide_polynomials(table, a, divisor, quotient);
}

sym sym_floor_div(struct sym_table *table, sym a, sym b) {
    sym whole;
    sym rest = sym_divide(table, a, b, &whole);
    if (b != 0 && (rest == 0 || (sym_is_constant(rest) && b > 0))) {
        return whole;
    }
    /* (x // c) // b is x // (c * b), when both divisors are positive. */
    const struct atom inner = table->atoms.items[sym_as_atom(table, rest)];
    if (inner.operation == SYM_FLOOR_DIV && inner.operands[1] > 0 && b > 0) {
        rest = inner.operands[0];
        b = sym_mul(table, inner.operands[1], b);
    }
    struct atom atom = {.operation = SYM_FLOOR_DIV, .operands = {rest, b}};
    return sym_add(table, whole, sym_from_atom(table, atom));
}

static sym extreme(struct sym_table *table, enum sym_operation operation, sym a, sym b) {
    if (sym_proves_at_most(table, a, b)) {
        return operation == SYM_MIN ? a : b;
    }
    if (sym_proves_at_most(table, b, a)) {
        return operation == SYM_MIN ? b : a;
    }
    struct atom atom = {.operation = operation, .operands = {a > b ? a : b, a > b ? b : a}};
    return sym_from_atom(table, atom);
}

sym sym_min(struct sym_table *table, sym a, sym b) {
    return extreme(table, SYM_MIN, a, b);
}

sym sym_max(struct sym_table *table, sym a, sym b) {
    return extreme(table, SYM_MAX, a, b);
}
