/* The memory of requests: a buffer for the body and an arena for the work.
 *
 * Fresh pages cost more than compiling does, so workspaces are kept for the next requests,
 * and freed when they have lain idle for some seconds. The pool also holds all requests to one
 * budget. Only the loop's thread calls these functions. */
#ifndef DEALIAS_SERVER_WORKSPACE_H
#define DEALIAS_SERVER_WORKSPACE_H

#include "proto/base/context.h"

/* The caller sets the first two fields and zeroes the rest. */
struct workspace_pool {
    size_t request_limit; /* of each arena */
    size_t total_limit;   /* of all bodies and finished answers */
    size_t held;
    size_t kept; /* left over from earlier requests, in spares and in workspaces in use again */
    struct workspace *spares; /* the most recently used first */
};

struct workspace {
    struct workspace_pool *pool;
    struct arena *arena;
    char *body;
    size_t body_size;
    size_t body_capacity;
    size_t held; /* these two are its shares of the pool's */
    size_t kept;
    uint64_t idle_since;
    struct workspace *next;
};

/* With room for a body of `expected` bytes, which count against the budget only as they arrive:
 * announcing a body and never sending it must not lock others out. Returns NULL on an error. */
struct workspace *workspace_take(struct workspace_pool *pool, size_t expected, struct error *error);
void workspace_release(struct workspace *workspace);

bool workspace_append(struct workspace *workspace, struct span bytes, struct error *error);

/* Counts the arena against the budget, for as long as the answer in it waits for its client. */
bool workspace_hold_answer(struct workspace *workspace, struct error *error);

/* Frees the spares that have been idle since `moment`; UINT64_MAX frees all. */
void workspace_pool_trim(struct workspace_pool *pool, uint64_t moment);

#endif
