#include "server/daemon/job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "server/clock.h"

enum {
    MOST_GROWTH = 4
};

static bool check_encoding(struct http_request *request) {
    const char *name = http_header(request, "Content-Encoding");
    return !name || !*name || strcasecmp(name, "gzip") == 0 || strcasecmp(name, "x-gzip") == 0 ||
           strcasecmp(name, "identity") == 0 ||
           problem_set(&request->problem, PROBLEM_UNSUPPORTED_ENCODING,
                       "Send the body as it is or in gzip, not in '%s'.", name);
}

static bool is_not_pte(void *unused, struct span name, struct span value) {
    (void)unused;
    return !span_equal(name, SPAN("format")) || !span_equal(value, SPAN("pte"));
}

bool job_admit(struct service *service, struct http_request *request) {
    if (service->state == SERVICE_DRAINING) {
        return problem_set(&request->problem, PROBLEM_DRAINING,
                           "This replica takes no new work. Try again, or try another.");
    }
    request->announces_archive = !http_each_parameter(request, is_not_pte, NULL) ||
                                 http_weight(request, "Content-Type", "application/zip") > 0;
    return check_encoding(request);
}

static void add_stage(struct job *job, struct dealias_stage stage) {
    if (job->stage_count < MAX_STAGES) {
        job->stages[job->stage_count++] = stage;
    }
}

static bool compile(struct job *job) {
    const struct service *service = job->service;
    const struct spool *body = &job->request->workspace->body;
    dealias_job *compilation = job->request->workspace->job;
    dealias_set_timeout(compilation,
                        clock_seconds(clock_allowance(service->settings->timeout, body->size)));
    dealias_set_size_limits(compilation, service->settings->max_body, service->max_archive);
    dealias_set_threads(compilation, service->cpus);
    dealias_set_scratch_folder(compilation, service->workspaces.scratch.folder);
    if (body->on_disk) {
        dealias_set_input_file(compilation, body->file);
    } else {
        dealias_set_input(compilation, body->memory, body->size);
    }
    bool compiled = dealias_compile(compilation);
    job->target = dealias_target(compilation);
    const struct dealias_stage *stage;
    for (size_t i = 0; (stage = dealias_stage_at(compilation, i)); i++) {
        add_stage(job, *stage);
    }
    return compiled;
}

/* A few bytes can describe a huge .pte, as an expanded weight does. Widening int8 weights to floats
 * is the most that an ordinary model grows, so a request that is alone may always have that. */
static bool check_result_size(const struct job *job) {
    const struct workspace *workspace = job->request->workspace;
    uint64_t limit = MOST_GROWTH * workspace->body.size + SPOOL_MEMORY_BYTES;
    uint64_t scratch = job->service->workspaces.scratch.limit;
    uint64_t most = MOST_GROWTH * job->service->max_archive + SPOOL_MEMORY_BYTES;
    limit = scratch > limit ? scratch : limit;
    limit = most < limit ? most : limit;
    uint64_t size = dealias_result_size(workspace->job) + dealias_external_size(workspace->job);
    return dealias_result_kind(workspace->job) != DEALIAS_EXECUTABLE || size <= limit ||
           problem_set(&job->request->problem, PROBLEM_RESULT_LIMIT,
                       "The file would take %" PRIu64 " bytes, and the limit is %" PRIu64
                       ". An expanded weight is stored in full, so expand it in forward(). Or "
                       "raise --max-scratch and --max-archive, or use `dealias compile`.",
                       size, limit);
}

static void run(struct task *task) {
    struct job *job = (struct job *)task;
    struct http_request *request = job->request;
    add_stage(job, (struct dealias_stage){"queue", context_clock() - job->queued_at});
    if (compile(job) && check_result_size(job)) {
        uint64_t start = context_clock();
        if (result_encode(&job->result, request->workspace, &request->problem)) {
            add_stage(job, (struct dealias_stage){"encode", context_clock() - start});
        }
    }
    if (!request->problem.code && dealias_error(request->workspace->job)) {
        problem_from_job(&request->problem, request->workspace->job);
    }
}

static void add_timing(const struct job *job) {
    char header[MAX_STAGES * 64] = "";
    size_t size = 0;
    for (size_t i = 0; i < job->stage_count && size < sizeof header; i++) {
        size +=
            (size_t)snprintf(header + size, sizeof header - size, "%s%s;dur=%.3f", i ? ", " : "",
                             job->stages[i].name, clock_milliseconds(job->stages[i].nanoseconds));
    }
    http_add_header(job->request, "Server-Timing", header);
}

static void refuse_for_room(struct problem *problem) {
    problem_set(problem, PROBLEM_QUEUE_FULL,
                "Every worker is busy and the queue is full. Try again, or raise --workers or "
                "--queue.");
}

static void end(struct task *task, enum task_outcome outcome) {
    struct job *job = (struct job *)task;
    struct http_request *request = job->request;
    if (outcome == TASK_NO_ROOM) {
        refuse_for_room(&request->problem);
    } else if (outcome == TASK_WITHDRAWN) {
        add_stage(job, (struct dealias_stage){"queue", context_clock() - job->queued_at});
        problem_set(&request->problem, PROBLEM_QUEUE_TIMEOUT,
                    "No worker became free in %g s. Try again, or raise --workers or "
                    "--queue-timeout.",
                    clock_seconds(job->service->settings->queue_timeout));
    }
    if (job->abandoned) {
        problem_set(&request->problem, PROBLEM_CLIENT_LEFT, "The connection was closed.");
    }
    if (!request->problem.code && workspace_hold_reply(request->workspace, &request->problem)) {
        result_send(&job->result, request);
    } else {
        http_refuse(request);
    }
    add_timing(job);
}

static struct job *create_job(struct service *service, struct http_request *request) {
    struct workspace *workspace = request->workspace;
    if (!workspace->job) {
        workspace->job =
            dealias_job_create(service->compiler, service->settings->max_request_memory);
    }
    struct job *job = workspace->job ? calloc(1, sizeof *job) : NULL;
    if (!job) {
        problem_set(&request->problem, PROBLEM_MEMORY_BUSY,
                    "The server is out of memory. Try again.");
        return NULL;
    }
    job->service = service;
    job->request = request;
    request->state = job;
    job->result = result_negotiate(request);
    job->queued_at = context_clock();
    return job;
}

/* libmicrohttpd puts a NUL after both. */
static bool read_parameter(void *data, struct span name, struct span value) {
    struct http_request *request = data;
    dealias_job *compilation = request->workspace->job;
    if (strlen(name.data) != name.size || strlen(value.data) != value.size) {
        /* No option has this name, so the library refuses it as it does any other. */
        name = SPAN("%00");
    }
    return (span_equal(name, SPAN("op_schema"))
                ? dealias_add_op_schema(compilation, value.data)
                : dealias_set_option(compilation, name.data, value.data)) ||
           problem_from_job(&request->problem, compilation);
}

static bool read_query(struct job *job) {
    bool valid = http_each_parameter(job->request, read_parameter, job->request);
    job->target = dealias_target(job->request->workspace->job);
    return valid;
}

static void stop(struct task *task) {
    dealias_cancel(((struct job *)task)->request->workspace->job);
}

/* The job waits with no memory but its body. */
static void rewind_job(struct task *task) {
    struct job *job = (struct job *)task;
    struct http_request *request = job->request;
    dealias_job_reset(request->workspace->job, 0);
    spool_clear(&request->workspace->reply);
    request->problem = (struct problem){0};
    job->result = result_negotiate(request);
    job->stage_count = 0;
    read_query(job);
}

const struct task_handler job_handler = {run, stop, rewind_job, end};

/* The time of a graph follows its size, while a tiny archive may fold for seconds. So the express
 * worker takes graphs before archives, and of each kind the smallest first. */
static void estimate(struct job *job) {
    const struct workspace *workspace = job->request->workspace;
    bool is_archive =
        job->request->announces_archive || workspace_has_archive(workspace, (struct span){0});
    job->task.is_long = workspace->body.size > SPOOL_MEMORY_BYTES;
    job->task.rank = workspace->body.size + (is_archive ? SPOOL_MEMORY_BYTES : 0);
}

void job_start(struct service *service, struct http_request *request) {
    struct job *job = create_job(service, request);
    if (!job || !read_query(job)) {
        http_refuse(request);
        return;
    }
    estimate(job);
    if (!pool_has_room(&service->pool, &job->task)) {
        refuse_for_room(&request->problem);
        http_refuse(request);
        return;
    }
    http_suspend(request, job->queued_at + service->settings->queue_timeout);
    pool_submit(&service->pool, &job->task);
}

void job_interrupt(struct job *job, enum http_interruption why) {
    if (why == HTTP_CLIENT_LEFT) {
        job->abandoned = true;
        stop(&job->task);
    }
    pool_withdraw(&job->task);
}
