/* Conditions that are checked when the program runs. In a graph an assertion raises an error, and
 * in an ExecuTorch program it is a guard: the call returns an error. What follows an assertion does
 * not run before it. */
#ifndef DEALIAS_PASSES_REWRITE_ASSERTIONS_H
#define DEALIAS_PASSES_REWRITE_ASSERTIONS_H

#include "passes/rewrite/builder.h"

enum relation {
    RELATION_EQUAL,
    RELATION_UNEQUAL,
    RELATION_LESS,
    RELATION_AT_MOST,
};

/* `a` and `b` are numbers or scalar values. The result is computed even if it could be proven. */
struct argument emit_comparison(struct builder *builder, struct argument a, enum relation relation,
                                struct argument b);

/* `condition` is a boolean scalar, or a boolean tensor with one element. `message` says what must
 * hold, and must last as long as the program. */
void emit_assertion(struct builder *builder, struct argument condition, struct span message);

/* Whether the relation holds at every size in range, for an empty input too. */
bool relation_is_proven(struct sym_table *syms, sym a, enum relation relation, sym b);

/* Asserts a relation of two sizes, unless it is proven. The message is the relation and then
 * `reason`: "1 <= s0, since the delegate takes no empty tensor". */
void emit_size_assertion(struct builder *builder, sym a, enum relation relation, sym b,
                         const char *reason);

#endif
