/* Runs a program as eager PyTorch would, on origins instead of numbers.
 *
 * The input program and the output program run on the same machine. Operators that only move
 * elements have a kernel under KEY_ELEMENT. Any other is an unknown function: its result is a new
 * source, whose identity hashes the operator and the fingerprints of its operands. */
#ifndef DEALIAS_PASSES_VERIFY_EQUIVALENCE_MACHINE_H
#define DEALIAS_PASSES_VERIFY_EQUIVALENCE_MACHINE_H

#include "passes/ops/dispatch.h"
#include "passes/verify/equivalence/numbers.h"
#include "passes/verify/equivalence/probes.h"

/* A result of an unknown function in the output program. */
struct computation {
    const struct node *node;
    enum dtype dtype;
    bool in_original; /* the input program computes it too */
};

/* What the two runs share. The output program runs first. */
struct comparison {
    const struct registry *registry;
    struct check check;
    struct prober prober;
    struct map choices;      /* see numbers.h */
    struct map computations; /* by identity, in the order of their nodes */
    bool compiled_writes;
};

/* A draw, an assertion or another call that counts even if nothing uses its results. */
struct effect {
    uint64_t identity;
    const struct node *node;
};

/* Of the top graph, or of one body of control flow. */
struct effect_scope {
    uint32_t depth;
    VECTOR(struct effect) effects;
    struct map assertions; /* made so far */
    bool body_had_effect;  /* of the node that is being identified */
};

/* A region that we are in. */
struct autocast_region {
    uint64_t device;
    uint64_t setting; /* 0 if it switches autocast off */
    const struct autocast_region *outer;
};

/* What a value holds: a tensor, the identity of a scalar or an object, or under `vulkan` both. */
struct held {
    struct tensor *tensor;
    uint64_t identity;
};

struct machine {
    struct comparison *comparison;
    struct check *check;
    const struct program *program;
    bool is_compiled;
    struct numbers numbers;
    struct held *values; /* by value_id */
    struct effect_scope *scope;
    const struct autocast_region *autocast;
};

struct machine *machine_create(struct comparison *comparison, const struct program *program,
                               bool is_compiled);

/* Makes each input of the graph a source that is known by its position. */
void machine_start(struct machine *machine, const struct graph *graph);
void machine_run(struct machine *machine, const struct graph *graph);

/* An input of a graph as it started. */
struct input_state {
    struct tensor *tensor; /* NULL for any other input */
    struct snapshot at_start;
};

struct input_state machine_watch_input(struct machine *machine, const struct argument *input);

static inline bool input_was_written(struct input_state input) {
    return input.tensor && !snapshot_equal(input.tensor->storage->contents, input.at_start);
}

/* What a body makes of operands that could be anything. */
struct body_summary {
    struct input_state *inputs;
    uint64_t *outputs; /* their identities */
    uint64_t effects;
};

struct body_summary machine_summarize(struct machine *machine, const struct graph *body);

/* Gives up if a tensor's sizes are not those of the value's recorded type. */
void machine_define(struct machine *machine, value_id value, struct held held);

/* A layout with no storage, as the value's recorded type describes it, but at offset 0. */
struct tensor *machine_recorded_layout(struct machine *machine, value_id value);
int64_t machine_recorded_offset(struct machine *machine, value_id value);

struct tensor *machine_tensor(struct machine *machine, value_id value);

enum {
    SPARE_VALUES = 5
};

/* An argument for a tensor that the program has no value for, until `spare` is used again. */
struct argument machine_hold(struct machine *machine, uint32_t spare, struct tensor *tensor);

/* Equal for equal arguments. Tensors are first broadcast to `shape`, unless that is NULL. */
uint64_t machine_identify(struct machine *machine, const struct argument *argument,
                          const struct tensor *shape);

static inline uint64_t identify_real(double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return hash_pair(ARGUMENT_FLOAT, bits);
}

/* The identity of a symbolic integer, or `otherwise` if it cannot be evaluated. */
uint64_t machine_identify_sym(struct machine *machine, sym s, uint64_t otherwise);

/* Reads a tensor of one element as the scalar `value`, and returns the scalar's identity. */
uint64_t machine_read_scalar(struct machine *machine, const struct tensor *tensor, value_id value);

#endif
