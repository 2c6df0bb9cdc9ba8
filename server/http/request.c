/* A request from its headers to its end. libmicrohttpd calls `request_advance` for the headers,
 * for each part of the body, and then until it has a reply, except while it is suspended. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "server/http/connection.h"

const char *http_header(const struct http_request *request, const char *name) {
    return mhd.lookup_connection_value(connection_of(request)->handle, MHD_HEADER_KIND, name);
}

struct parameter_walk {
    bool (*visit)(void *data, struct span name, struct span value);
    void *data;
    bool complete;
};

static enum MHD_Result visit_parameter(void *data, enum MHD_ValueKind kind, const char *name,
                                       size_t name_size, const char *value, size_t value_size) {
    (void)kind;
    struct parameter_walk *walk = data;
    if (name_size || value_size) {
        walk->complete = walk->visit(walk->data, (struct span){name, name_size},
                                     (struct span){value ? value : "", value_size});
    }
    return walk->complete ? MHD_YES : MHD_NO;
}

bool http_each_parameter(const struct http_request *request,
                         bool (*visit)(void *data, struct span name, struct span value),
                         void *data) {
    struct parameter_walk walk = {visit, data, true};
    mhd.get_connection_values_n(connection_of(request)->handle, MHD_GET_ARGUMENT_KIND,
                                visit_parameter, &walk);
    return walk.complete;
}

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

/* What the headers say of the body's length. */
struct framing {
    const char *length;
    bool chunked;
    bool ambiguous;
};

static enum MHD_Result note_framing(void *data, enum MHD_ValueKind kind, const char *name,
                                    const char *value) {
    (void)kind;
    struct framing *framing = data;
    if (strcasecmp(name, MHD_HTTP_HEADER_CONTENT_LENGTH) == 0) {
        framing->ambiguous |= framing->chunked;
        framing->ambiguous |= framing->length && strcmp(framing->length, value) != 0;
        framing->length = value;
    } else if (strcasecmp(name, MHD_HTTP_HEADER_TRANSFER_ENCODING) == 0) {
        framing->ambiguous |= framing->chunked || framing->length;
        framing->ambiguous |= strcasecmp(value, "chunked") != 0;
        framing->chunked = true;
    }
    return MHD_YES;
}

static bool check_size(struct connection *connection, size_t size) {
    size_t limit = connection->server->config.max_body;
    return size <= limit ||
           error_set(&connection->request.error, ERROR_BODY_LIMIT,
                     "The body is over the limit of %zu bytes. Send the graph without its weights "
                     "(models/model.json), use `dealias compile`, or raise --max-body.",
                     limit);
}

static bool admit(struct connection *connection) {
    struct http_request *request = &connection->request;
    const struct http_config *config = &connection->server->config;
    struct framing framing = {0};
    mhd.get_connection_values(connection->handle, MHD_HEADER_KIND, note_framing, &framing);
    size_t length = framing.length ? strtoull(framing.length, NULL, 10) : 0;
    request->has_body = length > 0 || framing.chunked || framing.ambiguous;
    /* libmicrohttpd would pick one reading, and a proxy in front of us perhaps the other. */
    if (framing.ambiguous) {
        return error_set(&request->error, ERROR_INVALID_REQUEST,
                         "Send one Content-Length or 'Transfer-Encoding: chunked', and not both.");
    }
    if (config->handler.admit && !config->handler.admit(config->handler.state, request)) {
        return false;
    }
    if (!request->has_body && strcmp(request->method, MHD_HTTP_METHOD_POST) != 0) {
        return true;
    }
    if (connection->surplus) {
        return error_set(&request->error, ERROR_CONNECTION_LIMIT,
                         "The server has its %zu connections. Try again, or raise "
                         "--max-connections.",
                         config->max_connections);
    }
    if (check_size(connection, length)) {
        request->workspace = workspace_take(config->workspaces, length, &request->error);
        connection_expect(connection, request->workspace ? length : 0);
    }
    return request->workspace != NULL;
}

static enum MHD_Result begin(struct connection *connection, const char *path, const char *method,
                             const char *version) {
    struct http_request *request = &connection->request;
    *request = (struct http_request){.peer = connection->peer, .started = context_clock()};
    (void)snprintf(request->method, sizeof request->method, "%s", method);
    (void)snprintf(request->path, sizeof request->path, "%s", path);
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
    connection_expect(connection,
                      connection->expected > bytes.size ? connection->expected - bytes.size : 0);
    if (request->workspace && !(check_size(connection, request->bytes_received) &&
                                workspace_append(request->workspace, bytes, &request->error))) {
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
            mhd.get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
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
        if (connection->request.error.code) {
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
    mhd.suspend_connection(connection->handle);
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
    if (outcome != MHD_REQUEST_TERMINATED_COMPLETED_OK && !request->error.code) {
        error_set(&request->error, ERROR_CLIENT_LEFT, "The connection ended before the answer.");
        request->bytes_sent = 0;
    }
    if (request->error.code) {
        request->status = error_status(request->error.code);
    }
    if (handler->finish) {
        handler->finish(handler->state, request);
    }
    if (connection->reply) {
        mhd.destroy_response(connection->reply);
        connection->reply = NULL;
    }
    release_workspace(request);
    connection_enter(connection, PHASE_IDLE);
}
