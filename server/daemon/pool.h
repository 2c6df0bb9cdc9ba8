/* The workers and their queue. Only the loop's thread calls these functions.
 *
 * Workers take tasks in the order of their arrival, so no task starves. While all of them are busy,
 * one more thread, the express worker, tries the small tasks in the queue. The size of an upload
 * does not tell how long it takes, so each gets EXPRESS_BUDGET of processor time. One that needs
 * more is stopped, keeps its place in the queue, and starts again on an ordinary worker. */
#ifndef DEALIAS_SERVER_DAEMON_POOL_H
#define DEALIAS_SERVER_DAEMON_POOL_H

#include <uv.h>

#include "server/clock.h"

#define EXPRESS_BUDGET (25 * MILLISECOND)

enum task_outcome {
    TASK_RAN,
    TASK_WITHDRAWN,
    TASK_NO_ROOM, /* it overran on the express worker, and the queue is full */
};

/* The caller sets the first two fields and zeroes the rest. */
struct task {
    bool is_long;  /* known to be too much for the express worker; the pool sets it too */
    uint64_t rank; /* the express worker takes the lowest first */
    bool withdrawn;
    struct pool *pool;
    struct task *next;
    uv_work_t work;
    clockid_t clock;        /* of the processor time of its thread */
    uint64_t clock_start;   /* what that showed when it began */
    atomic_bool is_running; /* publishes those two */
    uint64_t processor_time;
};

struct task_handler {
    void (*run)(struct task *task);    /* on a worker's thread */
    void (*stop)(struct task *task);   /* makes `run` return soon */
    void (*rewind)(struct task *task); /* after a stop, undoes what `run` did */
    void (*end)(struct task *task, enum task_outcome outcome);
};

/* The caller sets the first three fields and zeroes the rest. */
struct pool {
    const struct task_handler *handler;
    size_t workers;
    size_t queue_capacity;
    size_t busy_workers;
    size_t queue_depth;
    struct task *queue;   /* the oldest first */
    struct task *express; /* what that worker has; it stays in `queue`, but not in its depth */
    bool express_stopped;
    uv_timer_t express_watch;
    uint64_t express_tasks;
    uint64_t express_overruns;
};

void pool_start(struct pool *pool, uv_loop_t *loop);

bool pool_has_room(const struct pool *pool, const struct task *task);
void pool_submit(struct pool *pool, struct task *task);

/* The task will not be started, or started again. If it is waiting, it ends within this call. */
void pool_withdraw(struct task *task);

#endif
