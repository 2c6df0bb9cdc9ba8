/* Taking syms apart, and putting them together again with a part replaced. */
#include "proto/ir/sym_internal.h"

/* A sum loses its constant, or else its newest term. What is left of a running total is then the
 * total before it, which a graph has probably computed already. */
static void split_sum(struct sym_table *table, const struct expression *sum, sym operands[2]) {
    const struct term *terms = sum->terms;
    if (terms[sum->count - 1].degree == 0) {
        operands[0] = sym_from_terms(table, terms, sum->count - 1);
        operands[1] = terms[sum->count - 1].coefficient;
        return;
    }
    /* A group stands for terms that came before all others. */
    uint32_t taken = table->atoms.items[terms[0].atoms[0]].operation == SYM_ADD;
    struct term rest[MAX_TERMS];
    memcpy(rest, terms + 1, (sum->count - 1) * sizeof *rest);
    rest[0] = terms[1 - taken];
    operands[0] = sym_from_terms(table, &terms[taken], 1);
    operands[1] = sym_from_terms(table, rest, sum->count - 1);
}

enum sym_operation sym_split(struct sym_table *table, sym s, sym operands[2]) {
    if (sym_is_constant(s)) {
        return SYM_CONSTANT;
    }
    uint32_t index = sym_as_atom(table, s);
    if (index) {
        const struct atom *atom = &table->atoms.items[index];
        operands[0] = atom->operands[0];
        operands[1] = atom->operands[1];
        return atom->operation;
    }
    const struct expression *expression = sym_expression(table, s);
    if (expression->count > 1) {
        split_sum(table, expression, operands);
        return SYM_ADD;
    }
    struct term term = expression->terms[0];
    if (term.coefficient != 1) {
        operands[1] = term.coefficient;
        term.coefficient = 1;
    } else {
        operands[1] = table->atoms.items[term.atoms[--term.degree]].self;
        term.atoms[term.degree] = 0;
    }
    operands[0] = sym_from_terms(table, &term, 1);
    return SYM_MUL;
}

bool sym_next_symbol(const struct sym_table *table, uint32_t *cursor, sym *symbol) {
    while (++*cursor < table->atoms.count) {
        if (table->atoms.items[*cursor].operation == SYM_SYMBOL) {
            *symbol = table->atoms.items[*cursor].self;
            return true;
        }
    }
    return false;
}

struct span sym_name(struct sym_table *table, sym symbol) {
    const struct atom *atom = &table->atoms.items[sym_as_atom(table, symbol)];
    return atom->operation == SYM_SYMBOL ? atom->name : SPAN("");
}

static bool mentions(struct span text, struct span name) {
    return name.size && text.size && memmem(text.data, text.size, name.data, name.size);
}

sym sym_substitute(struct sym_table *table, sym s, sym from, sym to) {
    if (s == from) {
        return to;
    }
    context_poll(table->context);
    sym operands[2];
    enum sym_operation operation = sym_split(table, s, operands);
    if (operation == SYM_OPAQUE) {
        /* We cannot look inside, so one that may hold the symbol is no longer known. */
        struct span text = table->atoms.items[sym_as_atom(table, s)].name;
        struct span name = table->atoms.items[sym_as_atom(table, from)].name;
        return mentions(text, name) ? sym_unknown(table) : s;
    }
    if (operation < SYM_ADD) {
        return s;
    }
    sym a = sym_substitute(table, operands[0], from, to);
    sym b = sym_substitute(table, operands[1], from, to);
    if (a == operands[0] && b == operands[1]) {
        return s;
    }
    static sym (*const rebuild[])(struct sym_table *, sym, sym) = {
        [SYM_ADD] = sym_add, [SYM_MUL] = sym_mul, [SYM_FLOOR_DIV] = sym_floor_div,
        [SYM_MIN] = sym_min, [SYM_MAX] = sym_max,
    };
    return rebuild[operation](table, a, b);
}
