/* Matches the nodes that define a value against a tree of calls:
 *
 *     value_id x;
 *     double epsilon;
 *     match(rewriter, root, CALL("rsqrt", CALL("add.Tensor", &x, &epsilon)));
 *
 * An operand of a CALL is one of these:
 *
 *   a pattern        a tensor that matches it, and that nothing else uses
 *   value_id *       captures a tensor, or NO_VALUE for None
 *   double *         captures a constant number
 *   a number         a constant that equals it
 *   ANYTHING
 *
 * Arguments that are left out must have their default values. A `clone` on the way is passed over.
 * After a failed match the captures mean nothing. */
#ifndef DEALIAS_PASSES_FUSE_PATTERN_H
#define DEALIAS_PASSES_FUSE_PATTERN_H

#include "passes/rewrite/formula.h"
#include "passes/rewrite/rewriter.h"

struct pattern {
    enum {
        PATTERN_ANYTHING,
        PATTERN_TENSOR,
        PATTERN_NUMBER,
        PATTERN_CALL,
        PATTERN_COMMUTATIVE_CALL,
    } kind;
    const char *op;
    const struct pattern *operands;
    uint32_t count;
    value_id *tensor; /* where to capture it, if anywhere */
    double *number;   /* likewise; if nowhere, it must be `expected` */
    double expected;
};

#define CALL(op, ...) PATTERN_OF_CALL(PATTERN_CALL, op, __VA_ARGS__)

/* The first two operands may stand in either order. */
#define COMMUTATIVE(op, ...) PATTERN_OF_CALL(PATTERN_COMMUTATIVE_CALL, op, __VA_ARGS__)

#define ANYTHING ((struct pattern){.kind = PATTERN_ANYTHING})

/* Also captures the result of the call. */
#define NAMED(tensor, pattern) pattern_named(tensor, pattern)

/* The root may have any number of uses. It may be NO_VALUE, which matches no call. */
bool match(struct rewriter *rewriter, value_id root, struct pattern pattern);

/* The same for a value that must have one use. */
bool match_operand(struct rewriter *rewriter, value_id operand, struct pattern pattern);

/* ---- What the macros are made of ---- */

struct pattern pattern_named(value_id *tensor, struct pattern pattern);
struct pattern pattern_of_tensor(value_id *tensor);
struct pattern pattern_of_number(double *number);
struct pattern pattern_of_constant(double expected);
struct pattern pattern_itself(struct pattern pattern);

// clang-format off
#define PATTERN_EACH(unused, x, index)                                                             \
    _Generic(x, value_id *: pattern_of_tensor, double *: pattern_of_number,                        \
             struct pattern: pattern_itself, default: pattern_of_constant)(x),
// clang-format on
#define PATTERN_OF_CALL(how, name, ...)                                                            \
    ((struct pattern){how, .op = name,                                                             \
                      .operands = (const struct pattern[]){MAP_EACH(PATTERN_EACH, , __VA_ARGS__)}, \
                      .count = MAP_PICK(__VA_ARGS__, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, )})

#endif
