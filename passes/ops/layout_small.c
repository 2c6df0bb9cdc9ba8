/* What sizes come to where a dynamic size is 0 or 1. */
#include "passes/ops/layout.h"

enum {
    /* How much of an expression is looked into. The size of a slice takes a few. */
    MOST_OPERATIONS = 256
};

/* `s` with each symbol at `small`, or at its example if it cannot be that small. An expression that
 * depends on data, or takes more than `*budget` operations, gives no constant. */
static sym value_when_small(struct sym_table *syms, sym s, int64_t small, int *budget) {
    sym parts[2];
    int64_t example;
    enum sym_operation operation = sym_split(syms, s, parts);
    if (operation == SYM_SYMBOL && sym_hint(syms, s, &example)) {
        int64_t least = sym_range(syms, s).least;
        return least > 1 ? example : least > small ? least : small;
    }
    if (operation < SYM_ADD || --*budget < 0) {
        return s;
    }
    static sym (*const operations[])(struct sym_table *, sym, sym) = {
        [SYM_ADD] = sym_add,
        [SYM_MUL] = sym_mul_expressions,
        [SYM_FLOOR_DIV] = sym_floor_div,
        [SYM_MIN] = sym_min,
        [SYM_MAX] = sym_max,
    };
    sym a = value_when_small(syms, parts[0], small, budget);
    sym b = value_when_small(syms, parts[1], small, budget);
    return sym_is_constant(a) && sym_is_constant(b) ? operations[operation](syms, a, b) : s;
}

bool layouts_differ_when_small(struct sym_table *syms, const struct tensor_type *a,
                               const struct tensor_type *b) {
    for (uint32_t d = 0; d < a->rank && a->rank == b->rank; d++) {
        for (int64_t small = 0; small <= 1 && a->sizes[d] != b->sizes[d]; small++) {
            int budget = MOST_OPERATIONS;
            sym one = value_when_small(syms, a->sizes[d], small, &budget);
            sym other = value_when_small(syms, b->sizes[d], small, &budget);
            if (one != other && sym_is_constant(one) && sym_is_constant(other)) {
                return true;
            }
        }
    }
    return false;
}

static bool clamps_when_small(struct sym_table *syms, sym s, int *budget) {
    sym parts[2];
    enum sym_operation operation = sym_split(syms, s, parts);
    if (operation < SYM_ADD || --*budget < 0) {
        return false;
    }
    sym excess = operation >= SYM_MIN ? sym_sub(syms, parts[0], parts[1]) : 0;
    int64_t example;
    if (sym_hint(syms, excess, &example) && example) {
        sym at_least = value_when_small(syms, excess, 0, budget);
        sym at_two = value_when_small(syms, excess, 2, budget);
        if (sym_is_constant(at_least) && sym_is_constant(at_two) &&
            (example > 0 ? at_least < 0 && at_two >= 0 : at_least > 0 && at_two <= 0)) {
            return true;
        }
    }
    return clamps_when_small(syms, parts[0], budget) || clamps_when_small(syms, parts[1], budget);
}

bool layout_clamps_when_small(struct sym_table *syms, const struct tensor_type *layout) {
    for (uint32_t d = 0; d < layout->rank; d++) {
        if (clamps_when_small(syms, layout->sizes[d], &(int){MOST_OPERATIONS})) {
            return true;
        }
    }
    return false;
}
