/* POST /v1/compile: a request's way through the queue and a worker, and back to the loop. */
#ifndef DEALIAS_SERVER_DAEMON_JOB_H
#define DEALIAS_SERVER_DAEMON_JOB_H

#include "server/daemon/result.h"
#include "server/daemon/service.h"

/* The `state` of its request, to be freed with it. While it runs, the worker has the request's
 * workspace and problem to itself. */
struct job {
    struct task task; /* first, so that a task is its job */
    struct service *service;
    struct http_request *request;
    struct result result;
    bool abandoned;
    uint64_t queued_at;
    const char *target;
    struct dealias_stage stages[MAX_STAGES];
    size_t stage_count;
};

extern const struct task_handler job_handler;

/* Refuses on the headers alone what can be, to spare the upload. */
bool job_admit(struct service *service, struct http_request *request);
void job_start(struct service *service, struct http_request *request);
void job_interrupt(struct job *job, enum http_interruption why);

#endif
