/* A call of `cond`, a loop or a subgraph, while its bodies are made to return what they write. */
#ifndef DEALIAS_PASSES_FUNCTIONALIZE_CONTROL_FLOW_H
#define DEALIAS_PASSES_FUNCTIONALIZE_CONTROL_FLOW_H

#include "passes/functionalize/functionalizer.h"

enum {
    MOST_BODIES = 2
};

/* A body's inputs are the operands of these kinds, in this order. Its outputs begin with the next
 * carried values. */
enum operand_role {
    ROLE_CARRIED, /* handed from one iteration to the next */
    ROLE_MAPPED,  /* each iteration gets one row */
    ROLE_FIXED,   /* each run of a body gets the operand itself */
    ROLE_COUNT,
};

/* How an operator passes its operands to its bodies. */
struct calling_convention {
    uint32_t lists[ROLE_COUNT]; /* the argument that lists each kind; 0 if there is none */
    uint32_t spread_from;       /* if not 0, the fixed operands are the arguments from here on */
    bool has_predicate;         /* its first body only decides whether the second runs again */
};

struct operand_write {
    value_id destination;
    value_id contents; /* a new result of the call */
};

struct body_call {
    struct functionalizer *f;
    struct node *node;
    const struct calling_convention *convention;
    struct functionalizer *bodies[MOST_BODIES];
    uint32_t body_count;
    struct argument *operands; /* parallel to the inputs of each body */
    uint32_t counts[ROLE_COUNT];
    uint32_t operand_count;
    bool operands_apart;
    argument_list results;
    VECTOR(struct operand_write) writes;
};

static inline bool call_loops(const struct body_call *call) {
    return call->convention->lists[ROLE_CARRIED] || call->convention->lists[ROLE_MAPPED];
}

/* A new result of the call, not yet among its results, that holds the final contents of `operand`.
 */
struct argument body_call_result_for(struct body_call *call, value_id operand);

/* Makes a loop carry the operands that its body writes, but for the mapped ones (loops.c). */
void loop_carry_written(struct body_call *call, const bool *written);

#endif
