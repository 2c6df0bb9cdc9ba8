/* Symbolic integers: sizes, strides and indexes that may depend on the shapes of the inputs.
 *
 * A `sym` is either a constant, which is just its own number, or a handle to a polynomial over
 * atoms (symbols, floor divisions, minima, maxima). Polynomials are kept in one canonical form and
 * interned, so `a == b` proves two syms equal. `a != b` proves nothing.
 *
 * Arithmetic never fails. A result that overflows or grows too large, as a sum of some 1,400 terms
 * does, becomes a fresh unknown, about which nothing can be proven. */
#ifndef DEALIAS_PROTO_IR_SYM_H
#define DEALIAS_PROTO_IR_SYM_H

#include "proto/base/vector.h"

typedef int64_t sym;

/* Numbers below this one are handles. */
#define SYM_LEAST_CONSTANT (-(INT64_C(1) << 62))

static inline bool sym_is_constant(sym s) {
    return s >= SYM_LEAST_CONSTANT;
}

/* An index from the input as a sym. Anything so far below zero is out of range either way. */
static inline sym sym_clamped(int64_t number) {
    return number < SYM_LEAST_CONSTANT ? SYM_LEAST_CONSTANT : number;
}

/* The values that a sym may take, with INT64_MIN and INT64_MAX for no bound. */
struct sym_interval {
    int64_t least;
    int64_t most;
};

/* Owns the expressions of one program, in the context's arena. */
struct sym_table;

struct sym_table *sym_table_create(struct context *context);

/* Whether the table holds anything but constants and unknowns. */
bool sym_table_in_use(const struct sym_table *table);

/* ---- Text (sym_text.c) ---- */

/* Reads sympy's `srepr` text, which must outlive the table. A function that we do not know becomes
 * an atom that equals only itself. Returns false if the text is malformed or nested too deep. */
bool sym_parse(struct sym_table *table, struct span text, sym *result);

/* An atom that is known only by its text, as the expression of a float or a boolean is. */
sym sym_opaque(struct sym_table *table, struct span text);

/* `srepr` text that PyTorch reads back; empty if `s` holds an unknown. */
struct span sym_text(struct sym_table *table, sym s);

/* Text for people: "2*s0 + (s1 - 1)//2". */
struct span sym_pretty(struct sym_table *table, sym s);

/* A symbol that the table does not hold yet, for a size that a pass reads from data. */
sym sym_new_symbol(struct sym_table *table, int64_t least, int64_t most);

/* ---- Facts. State them after all parsing, so that the order of keys cannot matter. ---- */

/* Notes the value that `s` had in the traced example. May be called at any time. */
void sym_set_hint(struct sym_table *table, sym s, int64_t hint);

/* An entry of `range_constraints`, with INT64_MIN and INT64_MAX for no bound. A name that is no
 * symbol of the table is ignored. */
void sym_set_range(struct sym_table *table, struct span name, int64_t least, int64_t most);

/* Lowers the maximum of a symbol to `most`, if it was higher. Returns false, and changes nothing,
 * if `symbol` is not a symbol or `most` is below its minimum. */
bool sym_limit(struct sym_table *table, sym symbol, int64_t most);

/* Bounds the sizes that are computed through floats, from the ranges as they are now. */
void sym_bound_rounded(struct sym_table *table);

/* ---- Arithmetic ---- */

sym sym_add(struct sym_table *table, sym a, sym b);
sym sym_sub(struct sym_table *table, sym a, sym b);
sym sym_mul_expressions(struct sym_table *table, sym a, sym b);

static inline sym sym_mul(struct sym_table *table, sym a, sym b) {
    int64_t product;
    bool is_plain = (a | b) >= 0 && !__builtin_mul_overflow(a, b, &product);
    return is_plain ? product : sym_mul_expressions(table, a, b);
}

sym sym_floor_div(struct sym_table *table, sym a, sym b);
sym sym_min(struct sym_table *table, sym a, sym b);
sym sym_max(struct sym_table *table, sym a, sym b);
sym sym_product(struct sym_table *table, const sym *factors, uint32_t count);
sym sym_unknown(struct sym_table *table);

/* Splits `a` term by term into `divisor * quotient + remainder`, and returns the remainder. That is
 * 0 only if the division is exact; for constants it is the true remainder. */
sym sym_divide(struct sym_table *table, sym a, sym divisor, sym *quotient);

/* `s` with the symbol `from` replaced by `to`. */
sym sym_substitute(struct sym_table *table, sym s, sym from, sym to);

/* ---- Questions (sym_bounds.c) ---- */

/* True only if it holds for every size that the ranges allow. */
bool sym_proves_at_most(struct sym_table *table, sym a, sym b);
bool sym_proves_less(struct sym_table *table, sym a, sym b);

/* PyTorch's symbols say that the size of an input is at least 1, and so do the proofs above. Yet a
 * range that starts at 0 lets an empty input through. This proof holds for that too. */
bool sym_proves_at_most_even_if_empty(struct sym_table *table, sym a, sym b);

/* What to ask before a kernel is given a size. */
static inline bool sym_may_be_zero(struct sym_table *table, sym size) {
    return !sym_proves_at_most_even_if_empty(table, 1, size);
}

/* Holds every value of `s`. It is exact for a symbol, and may be wider for an expression. */
struct sym_interval sym_range(struct sym_table *table, sym s);

/* The least bound that can be proven for `s`, which for `s - s//2` is below what `sym_range` gives.
 * Returns false if there is none. */
bool sym_upper_bound(struct sym_table *table, sym s, int64_t *most);

/* The value in the traced example. There is none for a size that depends on data. */
bool sym_hint(struct sym_table *table, sym s, int64_t *hint);

/* ---- Structure ---- */

enum sym_operation {
    SYM_CONSTANT,
    SYM_SYMBOL,
    SYM_OPAQUE, /* an unknown, or a function that we only know by its text */
    SYM_ADD,
    SYM_MUL,
    SYM_FLOOR_DIV,
    SYM_MIN,
    SYM_MAX,
};

/* The outermost operation of `s`. From SYM_ADD on, it has two operands. */
enum sym_operation sym_split(struct sym_table *table, sym s, sym operands[2]);

/* Walks the symbols of the table in the order in which they were read. `*cursor` starts at 0. */
bool sym_next_symbol(const struct sym_table *table, uint32_t *cursor, sym *symbol);

/* The name of a symbol, such as "s0"; empty for any other sym. */
struct span sym_name(struct sym_table *table, sym symbol);

#endif
