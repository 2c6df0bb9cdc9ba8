#include "server/http/request.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "server/clock.h"
#include "server/http/headers.h"
#include "server/http/reply.h"

static void name_request(struct http_server *server, struct http_request *request) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:";
    const char *given = http_header(request, "X-Request-Id");
    size_t length = given ? strspn(given, plain) : 0;
    if (length > 0 && length < sizeof request->id && !given[length]) {
        memcpy(request->id, given, length + 1);
    } else {
        (void)snprintf(request->id, sizeof request->id, "%016" PRIx64, server->next_request_id++);
    }
}

static bool check_size(struct connection *connection, uint64_t size, bool is_archive) {
    const struct http_config *config = &connection->server->config;
    if (is_archive) {
        return size <= config->max_archive ||
               problem_set(&connection->request.problem, PROBLEM_BODY_LIMIT,
                           "The archive is over the limit of %" PRIu64 " bytes. Use `dealias "
                           "compile`, or raise --max-archive.",
                           config->max_archive);
    }
    return size <= config->max_body ||
           problem_set(&connection->request.problem, PROBLEM_BODY_LIMIT,
                       "The body is over the limit of %zu bytes. Send an archive uncompressed and "
                       "as 'Content-Type: application/zip', use `dealias compile`, or raise "
                       "--max-body.",
                       config->max_body);
}

static bool admit(struct connection *connection) {
    struct http_request *request = &connection->request;
    const struct http_config *config = &connection->server->config;
    uint64_t length;
    if (!headers_read_framing(request, &length)) {
        return false;
    }
    if (config->handler.admit && !config->handler.admit(config->handler.state, request)) {
        return false;
    }
    if (!request->has_body && strcmp(request->method, MHD_HTTP_METHOD_POST) != 0) {
        return true;
    }
    if (connection->surplus) {
        return problem_set(&request->problem, PROBLEM_CONNECTION_LIMIT,
                           "The server has its %zu connections. Try again, or raise "
                           "--max-connections.",
                           config->max_connections);
    }
    if (check_size(connection, length, request->announces_archive)) {
        size_t in_memory = request->announces_archive ? 0 : length;
        request->workspace = workspace_take(config->workspaces, in_memory, &request->problem);
    }
    return request->workspace != NULL;
}

/* A target may be a whole URL, as clients of a proxy send it (RFC 9112, 3.2.2). */
static const char *path_of(const char *target) {
    bool absolute = strncasecmp(target, "http://", strlen("http://")) == 0 ||
                    strncasecmp(target, "https://", strlen("https://")) == 0;
    const char *path = absolute ? strchr(strchr(target, '/') + 2, '/') : target;
    return path ? path : "/";
}

static enum MHD_Result begin(struct connection *connection, const char *path, const char *method,
                             const char *version) {
    struct http_request *request = &connection->request;
    *request = (struct http_request){.peer = connection->peer, .started = context_clock()};
    (void)snprintf(request->method, sizeof request->method, "%s", method);
    (void)snprintf(request->path, sizeof request->path, "%s", path_of(path));
    name_request(connection->server, request);
    connection->may_probe = strcmp(version, MHD_HTTP_VERSION_1_1) == 0;
    connection_enter(connection, PHASE_RECEIVING);
    /* A reply at this point closes the connection, which is worth it only to spare an upload. */
    if (admit(connection) || !request->has_body) {
        return MHD_YES;
    }
    connection->refused_early = true;
    http_refuse(request);
    return reply_send(connection);
}

static void release_workspace(struct http_request *request) {
    if (request->workspace) {
        workspace_release(request->workspace);
        request->workspace = NULL;
    }
}

/* No reply can be queued in the middle of an upload, so after an error the rest is dropped. */
static void receive(struct connection *connection, struct span bytes) {
    struct http_request *request = &connection->request;
    request->bytes_received += bytes.size;
    struct workspace *workspace = request->workspace;
    if (workspace && !(check_size(connection, request->bytes_received,
                                  workspace_has_archive(workspace, bytes)) &&
                       workspace_append(workspace, bytes, &request->problem))) {
        release_workspace(request);
    }
}

enum MHD_Result request_advance(void *data, struct MHD_Connection *handle, const char *path,
                                const char *method, const char *version, const char *upload,
                                size_t *upload_size, void **state) {
    const struct http_handler *handler = &((struct http_server *)data)->config.handler;
    struct connection *connection = *state;
    if (!connection) {
        *state =
            MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        return *state ? begin(*state, path, method, version) : MHD_NO;
    }
    if (*upload_size) {
        receive(connection, (struct span){upload, *upload_size});
        *upload_size = 0;
        return MHD_YES;
    }
    /* Suspended in this call, the connection would be read once more on resuming, and closed if
     * the client has ended its sending half. By the next call, which follows at once, it is not. */
    if (connection->phase == PHASE_RECEIVING) {
        connection->phase = PHASE_RECEIVED;
        return MHD_YES;
    }
    if (connection->phase == PHASE_RECEIVED) {
        if (connection->request.problem.code) {
            http_refuse(&connection->request);
        } else {
            handler->handle(handler->state, &connection->request);
        }
    }
    return connection->phase == PHASE_SUSPENDED ? MHD_YES : reply_send(connection);
}

void http_suspend(struct http_request *request, uint64_t alarm) {
    struct connection *connection = connection_of(request);
    connection->phase = PHASE_SUSPENDED;
    connection->deadline = alarm;
    MHD_suspend_connection(connection->handle);
}

void request_finish(void *data, struct MHD_Connection *handle, void **state,
                    enum MHD_RequestTerminationCode outcome) {
    (void)handle;
    const struct http_handler *handler = &((struct http_server *)data)->config.handler;
    struct connection *connection = *state;
    if (!connection) {
        return;
    }
    *state = NULL;
    struct http_request *request = &connection->request;
    if (outcome != MHD_REQUEST_TERMINATED_COMPLETED_OK && !request->problem.code) {
        problem_set(&request->problem, PROBLEM_CLIENT_LEFT,
                    "The connection ended before the answer.");
        request->bytes_sent = 0;
    }
    if (request->problem.code) {
        request->status = request->problem.status;
    }
    if (handler->finish) {
        handler->finish(handler->state, request);
    }
    if (connection->reply) {
        MHD_destroy_response(connection->reply);
        connection->reply = NULL;
    }
    release_workspace(request);
    connection_enter(connection, PHASE_IDLE);
}
