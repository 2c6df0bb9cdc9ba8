#include "server/http/reply.h"

#include <stdlib.h>

/* A reply is gathered into a block that stays in the cache. The block is just under two segments of
 * the loopback device; just over, each send would add a tiny third. */
enum {
    GATHER_BYTES = 127 * 1024
};

static void set_reply(struct http_request *request, int status, const char *content_type,
                      struct MHD_Response *reply, uint64_t size) {
    struct connection *connection = connection_of(request);
    connection->reply = reply;
    request->status = status;
    request->bytes_sent = strcmp(request->method, MHD_HTTP_METHOD_HEAD) == 0 ? 0 : size;
    http_add_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    http_add_header(request, "X-Content-Type-Options", "nosniff");
    http_add_header(request, "X-Request-Id", request->id);
    if (connection->phase == PHASE_SUSPENDED) {
        MHD_resume_connection(connection->handle);
        pump_run_soon(&connection->server->pump);
    }
    connection_enter(connection, PHASE_SENDING);
}

void http_add_header(struct http_request *request, const char *name, const char *value) {
    struct MHD_Response *reply = connection_of(request)->reply;
    if (reply) {
        MHD_add_response_header(reply, name, value);
    }
}

static ssize_t gather(void *data, uint64_t position, char *buffer, size_t room) {
    const struct reply_stream *stream = data;
    size_t size = room < stream->size - position ? room : (size_t)(stream->size - position);
    return stream->read(stream->data, position, buffer, size) ? (ssize_t)size
                                                              : MHD_CONTENT_READER_END_WITH_ERROR;
}

void http_reply_stream(struct http_request *request, const char *content_type, uint64_t size,
                       http_source *read, void *data) {
    struct reply_stream *stream = &connection_of(request)->stream;
    *stream = (struct reply_stream){read, data, size};
    size_t block = size < GATHER_BYTES ? (size_t)size + 1 : GATHER_BYTES;
    set_reply(request, MHD_HTTP_OK, content_type,
              MHD_create_response_from_callback(size, block, gather, stream, NULL), size);
}

void http_reply(struct http_request *request, const char *content_type, struct span bytes) {
    set_reply(
        request, MHD_HTTP_OK, content_type,
        MHD_create_response_from_buffer(bytes.size, (void *)bytes.data, MHD_RESPMEM_PERSISTENT),
        bytes.size);
}

static void reply_with_text(struct http_request *request, int status, const char *content_type,
                            char *text) {
    size_t size = text ? strlen(text) : 0;
    struct MHD_Response *reply =
        text ? MHD_create_response_from_buffer_with_free_callback(size, text, free) : NULL;
    if (!reply) {
        free(text);
    }
    set_reply(request, status, content_type, reply, size);
}

void http_reply_text(struct http_request *request, const char *content_type, char *text) {
    reply_with_text(request, MHD_HTTP_OK, content_type, text);
}

void http_refuse(struct http_request *request) {
    int status = request->problem.status;
    reply_with_text(request, status, PROBLEM_CONTENT_TYPE, problem_print(&request->problem));
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE) {
        http_add_header(request, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    } else if (status == MHD_HTTP_UNAUTHORIZED) {
        http_add_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer realm=\"dealias\"");
    } else if (status == MHD_HTTP_METHOD_NOT_ALLOWED) {
        http_add_header(request, MHD_HTTP_HEADER_ALLOW, request->allowed_methods);
    }
}

/* Without memory for a reply, the connection is closed. */
enum MHD_Result reply_send(struct connection *connection) {
    if (!connection->reply) {
        return MHD_NO;
    }
    if (!connection->server->keep_alive || connection->surplus) {
        http_add_header(&connection->request, MHD_HTTP_HEADER_CONNECTION, "close");
    }
    enum MHD_Result queued = MHD_queue_response(
        connection->handle, (unsigned)connection->request.status, connection->reply);
    MHD_destroy_response(connection->reply);
    connection->reply = NULL;
    return queued;
}
