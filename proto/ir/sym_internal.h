/* The representation of syms, for the sym_*.c files alone. */
#ifndef DEALIAS_PROTO_IR_SYM_INTERNAL_H
#define DEALIAS_PROTO_IR_SYM_INTERNAL_H

#include "proto/base/table.h"
#include "proto/ir/sym.h"

enum {
    MAX_DEGREE = 9,
    MAX_TERMS = 64,
    /* Of atoms within atoms. It bounds every recursion over a sym. */
    MAX_ATOM_DEPTH = 24,
    RECENT_TEXTS = 512,
};

/* A coefficient times a product of atoms, which are listed in falling order. */
struct term {
    int64_t coefficient;
    uint32_t degree;
    uint32_t atoms[MAX_DEGREE];
};

/* Terms in falling order of degree, then of atoms; none has the coefficient 0. */
struct polynomial {
    uint32_t count;
    bool overflowed;
    struct term terms[MAX_TERMS];
};

/* One whose operation is SYM_ADD is a *group*: a sum that counts as one factor, because written out
 * it would make a polynomial too long. */
struct atom {
    enum sym_operation operation;
    sym operands[2];
    struct span name; /* of a symbol; the text of a function or a `Mod`; else empty */
    sym self;
    uint32_t depth;
    struct sym_interval bounds;
    bool admits_empty;     /* a symbol whose range starts at 0, though PyTorch calls it positive */
    uint32_t bounds_epoch; /* of the table, when `bounds` was derived from the operands */
};

struct expression {
    struct span text;
    int64_t hint;
    bool has_hint;
    uint32_t count;
    struct term terms[];
};

struct parsed_text {
    struct span text;
    sym result;
};

struct sym_table {
    struct context *context;
    VECTOR(struct atom) atoms; /* the first entry of each vector is unused */
    VECTOR(struct expression *) expressions;
    struct table atom_index;
    struct table expression_index;
    struct parsed_text *recent_texts; /* by their hash; NULL until one is parsed */
    uint32_t unknowns; /* how many were made, by which the parser notices an overflow */
    uint32_t epoch;    /* advanced by each new range */
    bool counts_empty; /* for the proof under way: a symbol that `admits_empty` may be 0 */
};

static inline struct expression *sym_expression(struct sym_table *table, sym s) {
    return table->expressions.items[s - INT64_MIN];
}

/* The terms of `s`. A constant's one term is put in `room`. */
const struct term *sym_terms(struct sym_table *table, sym s, struct term *room, uint32_t *count);

/* The index of the atom that `s` is, or 0 if it is anything else. */
uint32_t sym_as_atom(struct sym_table *table, sym s);

/* The index of a symbol or a function with this name, or 0. */
uint32_t sym_find_named(struct sym_table *table, enum sym_operation operation, struct span name);

/* Finds or adds an atom. */
sym sym_from_atom(struct sym_table *table, struct atom atom);

/* How deep atoms nest in `s`: 0 for a constant, 1 for a polynomial of symbols. */
uint32_t sym_depth(struct sym_table *table, sym s);

/* `s` as one atom, if it is a sum. `text`, which may be empty, is how the group is shown. */
sym sym_group(struct sym_table *table, sym s, struct span text);

/* Terms must be in the order of a polynomial. */
sym sym_from_terms(struct sym_table *table, const struct term *terms, uint32_t count);

/* `s` with `to` wherever the atom is a factor; the insides of other atoms stay as they are. */
sym sym_replace_factor(struct sym_table *table, sym s, uint32_t atom, sym to);

static inline int64_t floor_divide(int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

#endif
