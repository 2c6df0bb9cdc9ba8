/* State: the buffers and parameters that last from call to call, and which methods share them. */
#ifndef DEALIAS_PASSES_DEVICE_STATE_H
#define DEALIAS_PASSES_DEVICE_STATE_H

#include "passes/constants/store.h"
#include "passes/device/selection.h"
#include "proto/pte/schedule.h"

/* A buffer or parameter that some method writes. */
struct state {
    struct span name;
    const struct constant *contents; /* that it starts from */
    struct weight weight;
    struct state_group *group; /* NULL until a method is bound to it */
    uint32_t position;         /* in the group */
    bool is_delegated;         /* it lives in a partition, and so has no place in an arena */

    /* Once its group is placed. */
    uint64_t offset;
    bool is_zeros;
    bool is_set_by_first_call; /* and not by the runtime, as it loads a method */
};

/* The states that one method is the first to use. They lie together, and the first call of any
 * method that uses one of them gives them all their initial contents. */
struct state_group {
    struct span method_name;
    uint32_t number;
    VECTOR(struct state *) states;
    bool is_placed;
    uint32_t arena;
    uint64_t end;
    bool has_marker;        /* some of the states are set by the first call */
    uint64_t marker_offset; /* of an int64 that says whether that has happened */
};

enum {
    /* Each method's state has an arena of its own, so that a runtime that shares all arenas keeps
     * it apart, and one that shares none gives a method only its own. Past this many, they take
     * turns. */
    STATE_ARENAS = 16
};

/* What the methods of one file share. */
struct shared_memory {
    size_t method_count;
    bool shared_arenas; /* the option */
    struct store *store;
    struct selection keep_float;
    struct selection external_weights;
    struct quantizer *quantizer;
    VECTOR(struct state *) states;
    struct table states_by_name;
    struct table states_by_storage;
    const struct schedule *last_planned;
    uint32_t group_count;
    uint64_t arena_bytes[STATE_ARENAS];
};

/* Enters what a functional program writes. All methods do so before any binds its weights. */
void states_add(struct pass_run *run);

/* The state that a stored input of the method stands for, or NULL. If the method `uses` it, refuses
 * what the methods cannot share. */
struct state *state_bind(struct pass_run *run, uint32_t input, bool uses);

/* Gives the states of a group their offsets, unless they have them. */
void state_group_place(struct shared_memory *shared, struct state_group *group);

/* A partition may take over a state that no other node or method touches. This drops the write-back
 * that is this output of the graph. */
void lowering_hand_over_state(struct pass_run *run, uint32_t output);

#endif
