#include "server/daemon/job.h"

#include <stdlib.h>
#include <strings.h>

#include "proto/archive/encoding.h"
#include "server/clock.h"

static bool check_encoding(struct http_request *request) {
    const char *name = http_header(request, "Content-Encoding");
    return !name || !*name || strcasecmp(name, "gzip") == 0 || strcasecmp(name, "x-gzip") == 0 ||
           strcasecmp(name, "identity") == 0 ||
           error_set(&request->error, ERROR_UNSUPPORTED_ENCODING,
                     "Send the body as it is or in gzip, not in '%s'.", name);
}

bool job_admit(struct service *service, struct http_request *request) {
    if (service->state == SERVICE_DRAINING) {
        return error_set(&request->error, ERROR_DRAINING,
                         "This replica takes no new work. Try again, or try another.");
    }
    return check_encoding(request);
}

/* Accept-Encoding names gzip, and not with "q=0". */
static bool accepts_gzip(const struct http_request *request) {
    const char *accepted = http_header(request, "Accept-Encoding");
    const char *gzip = accepted ? strcasestr(accepted, "gzip") : NULL;
    const char *weight = gzip ? memchr(gzip, '=', strcspn(gzip, ",")) : NULL;
    return gzip && (!weight || strtod(weight + 1, NULL) > 0);
}

static bool read_parameter(void *data, struct span name, struct span value) {
    struct job *job = data;
    if (span_equal(name, SPAN("op_schema"))) {
        VECTOR_PUSH(&job->context, &job->compilation.op_schemas, value);
        return true;
    }
    return compile_options_set(&job->compilation.options, name, value, job->context.error);
}

static void read_query(void *data) {
    struct job *job = data;
    if (!http_each_parameter(job->request, read_parameter, job)) {
        context_unwind(&job->context);
    }
}

static void append_to_answer(void *data, struct span bytes) {
    struct compilation *compilation = data;
    rope_append(compilation->context, &compilation->answer, bytes);
}

static void make_answer(void *data) {
    struct job *job = data;
    struct compilation *compilation = &job->compilation;
    const struct workspace *workspace = job->request->workspace;
    compilation_run_bytes(compilation, (struct span){workspace->body, workspace->body_size});
    uint64_t start = context_clock();
    if (compilation->answer_is_archive) {
        job->gzip = false; /* weights take long to compress, and hardly shrink */
        archive_write(&compilation->archive, compilation->diagnostics,
                      (struct sink){append_to_answer, compilation});
        rope_finish(&job->context, &compilation->answer);
    } else if (job->gzip) {
        compilation->answer = encoding_deflate(&job->context, &compilation->answer);
    } else {
        return;
    }
    compilation_add_time(compilation, "encode", context_clock() - start);
}

/* On a worker's thread. */
static void work(uv_work_t *handle) {
    struct job *job = handle->data;
    job->service->busy_workers++;
    uint64_t now = context_clock();
    compilation_add_time(&job->compilation, "queue", now - job->queued_at);
    job->context.deadline = now + job->service->settings->timeout;
    if (context_run(&job->context, make_answer, job)) {
        job->context.error->code = ERROR_NONE;
    }
    archive_close(&job->compilation.archive);
    job->service->busy_workers--;
}

static void add_timing(const struct job *job) {
    char header[MAX_STAGES * 64] = "";
    size_t size = 0;
    for (size_t i = 0; i < job->compilation.stage_count && size < sizeof header; i++) {
        const struct stage_time *stage = &job->compilation.stages[i];
        size +=
            (size_t)snprintf(header + size, sizeof header - size, "%s%s;dur=%.3f", i ? ", " : "",
                             stage->name, clock_milliseconds(stage->nanoseconds));
    }
    http_add_header(job->request, "Server-Timing", header);
}

static void send_answer(const struct job *job) {
    const struct compilation *compilation = &job->compilation;
    const char *type = "application/json";
    if (compilation->answer_is_archive) {
        type = "application/zip";
    } else if (compilation->options.output == OUTPUT_FORM_TEXT) {
        type = "text/plain; charset=utf-8";
    }
    http_reply(job->request, type, compilation->answer.pieces.items,
               compilation->answer.pieces.count);
    http_add_header(job->request, "Vary", "Accept-Encoding");
    if (job->gzip) {
        http_add_header(job->request, "Content-Encoding", "gzip");
    }
}

static void after_work(uv_work_t *handle, int status) {
    struct job *job = handle->data;
    struct http_request *request = job->request;
    job->service->jobs--;
    if (status == UV_ECANCELED) {
        compilation_add_time(&job->compilation, "queue", context_clock() - job->queued_at);
        error_set(&request->error, ERROR_QUEUE_TIMEOUT,
                  "No worker became free in %g s. Try again, or raise --workers or "
                  "--queue-timeout.",
                  clock_seconds(job->service->settings->queue_timeout));
    }
    if (job->abandoned) {
        error_set(&request->error, ERROR_CLIENT_LEFT, "The connection was closed.");
    }
    if (!request->error.code && workspace_hold_answer(request->workspace, &request->error)) {
        send_answer(job);
    } else {
        http_refuse(request);
    }
    add_timing(job);
}

static struct job *create_job(struct service *service, struct http_request *request) {
    struct job *job = calloc(1, sizeof *job);
    if (!job) {
        error_set(&request->error, ERROR_MEMORY_BUSY, "The server is out of memory. Try again.");
        return NULL;
    }
    job->service = service;
    job->request = request;
    job->work.data = request->state = job;
    job->context.arena = request->workspace->arena;
    job->context.error = &request->error;
    job->context.abandoned = &job->abandoned;
    job->compilation.compiler = service->compiler;
    job->compilation.context = &job->context;
    job->compilation.options = compile_options_default();
    job->compilation.max_size = service->settings->max_body;
    job->gzip = accepts_gzip(request);
    job->queued_at = context_clock();
    return job;
}

static bool check_room(const struct service *service, struct error *error) {
    return service->jobs < service->workers + service->settings->queue ||
           error_set(error, ERROR_QUEUE_FULL,
                     "Every worker is busy and the queue is full. Try again, or raise --workers or "
                     "--queue.");
}

void job_start(struct service *service, struct http_request *request) {
    struct job *job = create_job(service, request);
    if (!job || !context_run(&job->context, read_query, job) ||
        !check_room(service, &request->error)) {
        http_refuse(request);
        return;
    }
    service->jobs++;
    http_suspend(request, job->queued_at + service->settings->queue_timeout);
    uv_queue_work(&service->loop, &job->work, work, after_work);
}

/* Cancelling fails once the work has begun. The passes then see `abandoned`, or their deadline. */
void job_interrupt(struct job *job, enum http_interruption why) {
    if (why == HTTP_CLIENT_LEFT) {
        job->abandoned = true;
    }
    if (!job->cancelled) {
        job->cancelled = uv_cancel((uv_req_t *)&job->work) == 0;
    }
}
