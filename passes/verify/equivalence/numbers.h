/* The plain number that each symbolic integer is taken to be.
 *
 * A symbol for an input's size has its example value. One that depends on data gets a small number
 * in its range, chosen by what it was read from, so that both programs choose alike. */
#ifndef DEALIAS_PASSES_VERIFY_EQUIVALENCE_NUMBERS_H
#define DEALIAS_PASSES_VERIFY_EQUIVALENCE_NUMBERS_H

#include "passes/verify/equivalence/check.h"

struct number {
    int64_t value;
    /* The same expression with a large hash for each symbol that depends on data. It tells apart
     * two of those whose small values happen to be equal. */
    uint64_t shadow;
};

/* Of one program. */
struct numbers {
    struct check *check;
    const struct program *program;
    struct map *choices; /* shared with the other program */
    struct map known;    /* by sym */
    struct map ranges;   /* by name */
};

struct numbers numbers_create(struct check *check, const struct program *program,
                              struct map *choices);

/* False if `s` holds a symbol with no value yet, or a function that we do not know. */
bool numbers_evaluate_expression(struct numbers *numbers, sym s, struct number *result);

static inline bool numbers_evaluate(struct numbers *numbers, sym s, struct number *result) {
    *result = (struct number){s, s};
    return sym_is_constant(s) || numbers_evaluate_expression(numbers, s, result);
}

/* Gives up where `numbers_evaluate` fails. */
static inline int64_t numbers_value(struct numbers *numbers, sym s) {
    struct number number;
    if (!numbers_evaluate(numbers, s, &number) || !sym_is_constant(number.value)) {
        check_give_up(numbers->check, "A symbolic size has no example value.");
    }
    return number.value;
}

/* Each does nothing unless `s` is a symbol that has no value yet. It then becomes the element with
 * this origin, a size that the computation with this identity found, or just `value`. */
void numbers_bind_element(struct numbers *numbers, sym s, uint64_t origin);
void numbers_bind_size(struct numbers *numbers, sym s, uint64_t identity);
void numbers_bind_value(struct numbers *numbers, sym s, int64_t value);

/* Python's `a // b` and so on; false on overflow or a division by zero. */
bool numbers_operate(enum sym_operation operation, int64_t a, int64_t b, int64_t *result);

#endif
