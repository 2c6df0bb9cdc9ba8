/* The threads are libuv's. It gets a task only when a thread is free, so its own queue is empty. */
#include "server/daemon/pool.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    WATCH_MILLISECONDS = 2
};

void pool_start(struct pool *pool, uv_loop_t *loop) {
    /* libuv has no other way to size its pool. */
    char count[24];
    (void)snprintf(count, sizeof count, "%zu", pool->workers + 1);
    setenv("UV_THREADPOOL_SIZE", count, true);
    uv_timer_init(loop, &pool->express_watch);
    pool->express_watch.data = pool;
}

/* Processor time and not the time of day, so that a busy machine makes no task look long. */
static uint64_t read_clock(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/* On a worker's thread. */
static void work(uv_work_t *handle) {
    struct task *task = handle->data;
    pthread_getcpuclockid(pthread_self(), &task->clock);
    task->clock_start = read_clock(task->clock);
    task->is_running = true;
    task->pool->handler->run(task);
    task->is_running = false;
    task->processor_time = read_clock(task->clock) - task->clock_start;
}

static void watch_express(uv_timer_t *timer) {
    struct pool *pool = timer->data;
    struct task *task = pool->express;
    if (task->is_running && read_clock(task->clock) - task->clock_start > EXPRESS_BUDGET) {
        pool->express_stopped = true;
        pool->handler->stop(task);
        uv_timer_stop(timer);
    }
}

/* Returns whether it was there. */
static bool unlink_task(struct task *task) {
    for (struct task **link = &task->pool->queue; *link; link = &(*link)->next) {
        if (*link == task) {
            *link = task->next;
            return true;
        }
    }
    return false;
}

static struct task *next_for_worker(const struct pool *pool) {
    struct task *oldest = pool->queue;
    return oldest && oldest == pool->express ? oldest->next : oldest;
}

static struct task *next_for_express(const struct pool *pool) {
    struct task *best = NULL;
    for (struct task *task = pool->queue; task; task = task->next) {
        best = !task->is_long && (!best || task->rank < best->rank) ? task : best;
    }
    return best;
}

static void after_work(uv_work_t *handle, int status);

static void begin(struct task *task) {
    task->pool->queue_depth--;
    uv_queue_work(task->pool->express_watch.loop, &task->work, work, after_work);
}

static void dispatch(struct pool *pool) {
    struct task *task;
    while (pool->busy_workers < pool->workers && (task = next_for_worker(pool))) {
        unlink_task(task);
        pool->busy_workers++;
        begin(task);
    }
    if (!pool->express && (task = next_for_express(pool))) {
        pool->express = task;
        pool->express_stopped = false;
        pool->express_tasks++;
        uv_timer_start(&pool->express_watch, watch_express, WATCH_MILLISECONDS, WATCH_MILLISECONDS);
        begin(task);
    }
}

static void after_express(struct pool *pool, struct task *task) {
    pool->express = NULL;
    uv_timer_stop(&pool->express_watch);
    enum task_outcome outcome = TASK_RAN;
    if (pool->express_stopped) {
        pool->express_overruns++;
        task->is_long = true;
        pool->handler->rewind(task);
        if (!task->withdrawn && pool_has_room(pool, task)) {
            pool->queue_depth++;
            return;
        }
        outcome = task->withdrawn ? TASK_WITHDRAWN : TASK_NO_ROOM;
    }
    unlink_task(task);
    pool->handler->end(task, outcome);
}

static void after_work(uv_work_t *handle, int status) {
    (void)status;
    struct task *task = handle->data;
    struct pool *pool = task->pool;
    task->is_long |= task->processor_time > EXPRESS_BUDGET;
    if (task == pool->express) {
        after_express(pool, task);
    } else {
        pool->busy_workers--;
        pool->handler->end(task, TASK_RAN);
    }
    dispatch(pool);
}

bool pool_has_room(const struct pool *pool, const struct task *task) {
    return pool->busy_workers < pool->workers || (!pool->express && !task->is_long) ||
           pool->queue_depth < pool->queue_capacity;
}

void pool_submit(struct pool *pool, struct task *task) {
    task->pool = pool;
    task->work.data = task;
    struct task **link = &pool->queue;
    while (*link) {
        link = &(*link)->next;
    }
    *link = task;
    pool->queue_depth++;
    dispatch(pool);
}

void pool_withdraw(struct task *task) {
    struct pool *pool = task->pool;
    task->withdrawn = true;
    if (task != pool->express && unlink_task(task)) {
        pool->queue_depth--;
        pool->handler->end(task, TASK_WITHDRAWN);
    }
}
