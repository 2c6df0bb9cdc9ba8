/* The memory of requests: the body, the library's job, and the reply.
 *
 * Fresh pages cost more than compiling does, so workspaces are kept for the next requests,
 * and freed when they have lain idle for some seconds. The pool also holds all requests to one
 * budget. Only the loop's thread calls these functions. */
#ifndef DEALIAS_SERVER_WORKSPACE_H
#define DEALIAS_SERVER_WORKSPACE_H

#include "server/spool.h"

/* The caller sets the first two fields and zeroes the rest. */
struct workspace_pool {
    size_t total_limit; /* of the memory of all bodies and finished replies */
    struct scratch_disk scratch;
    size_t held;
    size_t kept; /* left over from earlier requests, in spares and in workspaces in use again */
    struct workspace *spares; /* the most recently used first */
};

struct workspace {
    struct workspace_pool *pool;
    dealias_job *job; /* its first user creates it */
    struct spool body;
    struct spool reply;
    struct scratch_share scratch;
    size_t held; /* these two are its shares of the pool's */
    size_t kept;
    uint64_t idle_since;
    struct workspace *next;
};

/* With room for a body of `expected` bytes, which count against the budget only as they arrive:
 * announcing a body and never sending it must not lock others out. Returns NULL on an error. */
struct workspace *workspace_take(struct workspace_pool *pool, size_t expected,
                                 struct problem *problem);
void workspace_release(struct workspace *workspace);

/* Whether the body is a ZIP file, once it has the `next` bytes. Only such a body goes to disk. */
bool workspace_has_archive(const struct workspace *workspace, struct span next);

bool workspace_append(struct workspace *workspace, struct span bytes, struct problem *problem);

/* Counts the job and the reply against the budget, for as long as they wait for their client. */
bool workspace_hold_reply(struct workspace *workspace, struct problem *problem);

/* Frees the spares that have been idle since `moment`; UINT64_MAX frees all. */
void workspace_pool_trim(struct workspace_pool *pool, uint64_t moment);

#endif
