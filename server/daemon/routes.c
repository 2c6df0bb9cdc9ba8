/* Which request goes where, who may send it, and the routes that the loop answers by itself. */
#include <stdlib.h>
#include <strings.h>

#include "proto/base/text.h"
#include "server/daemon/job.h"
#include "server/daemon/log.h"
#include "server/daemon/log_stream.h"

/* The Makefile turns each file into a string. */
extern const char embedded_page[], embedded_openapi[];

/* A page may run its own inline code and call this server; it can load nothing from elsewhere. */
static const char content_policy[] =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data: blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'";

static void serve_file(struct http_request *request, const char *type, const char *text) {
    http_reply(request, type, span_of(text));
    http_add_header(request, "Content-Security-Policy", content_policy);
    http_add_header(request, "Cache-Control", "no-cache");
}

static void serve_page(struct service *service, struct http_request *request) {
    (void)service;
    serve_file(request, "text/html; charset=utf-8", embedded_page);
}

static void serve_openapi(struct service *service, struct http_request *request) {
    (void)service;
    serve_file(request, "application/yaml", embedded_openapi);
}

static void serve_health(struct service *service, struct http_request *request) {
    (void)service;
    http_reply(request, "application/json",
               SPAN("{\"status\":\"ok\",\"version\":\"" DEALIAS_VERSION "\"}\n"));
}

static void serve_readiness(struct service *service, struct http_request *request) {
    if (service->state == SERVICE_READY) {
        serve_health(service, request);
        return;
    }
    problem_set(&request->problem, PROBLEM_DRAINING, "Send new work to another replica.");
    http_refuse(request);
}

static void serve_targets(struct service *service, struct http_request *request) {
    http_reply(request, "application/json", span_of(service->targets));
}

static void serve_metrics(struct service *service, struct http_request *request) {
    struct gauges gauges = {
        .ready = service->state == SERVICE_READY,
        .pool = &service->pool,
        .connections = http_connection_count(service->http),
        .held_bytes = service->workspaces.held,
        .held_bytes_limit = service->workspaces.total_limit,
        .scratch_bytes = service->workspaces.scratch.used,
        .scratch_bytes_limit = service->workspaces.scratch.limit,
        .scratch_folder = service->workspaces.scratch.folder,
        .dropped_log_lines = log_stream_dropped_lines(),
    };
    http_reply_text(request, "text/plain; version=0.0.4; charset=utf-8",
                    metrics_print(&service->metrics, &gauges));
}

struct route {
    const char *path;
    bool needs_token;
    void (*serve)(struct service *service, struct http_request *request);
    /* A route that has this takes POST, and all others GET and HEAD. */
    bool (*admit_upload)(struct service *service, struct http_request *request);
};

/* A browser that follows a link sends no token, and the embedded files are no secret. */
static const struct route routes[] = {
    {"/v1/compile", true, job_start, job_admit},   {"/v1/targets", true, serve_targets, NULL},
    {"/metrics", true, serve_metrics, NULL},       {"/healthz", false, serve_health, NULL},
    {"/readyz", false, serve_readiness, NULL},     {"/", false, serve_page, NULL},
    {"/openapi.yaml", false, serve_openapi, NULL},
};

/* The path is NULL if there is no such route. */
static struct route find_route(const char *path) {
    for (size_t i = 0; i < sizeof routes / sizeof *routes; i++) {
        if (strcmp(routes[i].path, path) == 0) {
            return routes[i];
        }
    }
    return (struct route){0};
}

/* The time depends only on the length of what the client sent. */
static bool same_token(struct span given, struct span token) {
    volatile size_t difference = given.size ^ token.size;
    for (size_t i = 0; i < given.size; i++) {
        difference |= (unsigned char)(given.data[i] ^ token.data[i % token.size]);
    }
    return difference == 0;
}

static bool check_token(const struct service *service, struct http_request *request) {
    static const char scheme[] = "Bearer ";
    const char *header = http_header(request, "Authorization");
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0) {
        return problem_set(&request->problem, PROBLEM_UNAUTHORIZED,
                           "Send the header 'Authorization: Bearer TOKEN'.");
    }
    return same_token(text_trim(span_of(header + strlen(scheme))), service->token) ||
           problem_set(&request->problem, PROBLEM_UNAUTHORIZED,
                       "The token is not the one in the server's --token-file.");
}

static bool check_method(struct route route, struct http_request *request) {
    const char *method = request->method;
    request->allowed_methods = route.admit_upload ? "POST" : "GET, HEAD";
    bool allowed = route.admit_upload ? strcmp(method, "POST") == 0
                                      : strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    return allowed || problem_set(&request->problem, PROBLEM_METHOD_NOT_ALLOWED, "%s takes %s.",
                                  route.path, request->allowed_methods);
}

static bool admit(void *data, struct http_request *request) {
    struct service *service = data;
    struct route route = find_route(request->path);
    if (!route.path) {
        return problem_set(&request->problem, PROBLEM_NOT_FOUND,
                           "Programs go to POST /v1/compile, and /openapi.yaml lists all routes.");
    }
    if (!check_method(route, request) ||
        (route.needs_token && service->token.size && !check_token(service, request))) {
        return false;
    }
    if (route.admit_upload) {
        return route.admit_upload(service, request);
    }
    return !request->has_body ||
           problem_set(&request->problem, PROBLEM_INVALID_REQUEST, "%s takes no body.", route.path);
}

static void handle(void *service, struct http_request *request) {
    find_route(request->path).serve(service, request);
}

static void interrupt(void *service, struct http_request *request, enum http_interruption why) {
    (void)service;
    job_interrupt(request->state, why);
}

static void finish(void *data, struct http_request *request) {
    struct service *service = data;
    struct job *job = request->state;
    uint64_t duration = context_clock() - request->started;
    const char *route = find_route(request->path).path;
    const char *target = job ? job->target : NULL;
    struct request_labels labels = {route ? route : "other", target ? target : "none",
                                    request->status};
    metrics_count_request(&service->metrics, labels, request->bytes_received, request->bytes_sent);
    if (job) {
        metrics_time_compilation(&service->metrics, job->stages, job->stage_count,
                                 job->task.is_long, duration);
    }
    log_request(service->settings->log_format, request, target, duration);
    free(job);
}

struct http_handler routes_handler(struct service *service) {
    return (struct http_handler){service, admit, handle, interrupt, finish};
}
