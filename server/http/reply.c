/* Replies. One is first put together on its connection, and queued when libmicrohttpd next asks. */
#include <stdlib.h>

#include "server/http/connection.h"
#include "server/problem.h"

/* Pieces are gathered into a block that stays in the cache. That is nearly as fast as
 * MHD_create_response_from_iovec, which in 0.9.75 stalls on more than IOV_MAX pieces. The block is
 * just under two segments of the loopback device; just over, each send would add a tiny third. */
enum {
    GATHER_BYTES = 127 * 1024
};

static void set_reply(struct http_request *request, int status, const char *content_type,
                      struct MHD_Response *reply, size_t size) {
    struct connection *connection = connection_of(request);
    connection->reply = reply;
    request->status = status;
    request->bytes_sent = strcmp(request->method, MHD_HTTP_METHOD_HEAD) == 0 ? 0 : size;
    http_add_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    http_add_header(request, "X-Content-Type-Options", "nosniff");
    http_add_header(request, "X-Request-Id", request->id);
    if (connection->phase == PHASE_SUSPENDED) {
        mhd.resume_connection(connection->handle);
        http_run_soon(connection->server);
    }
    connection_enter(connection, PHASE_SENDING);
}

void http_add_header(struct http_request *request, const char *name, const char *value) {
    struct MHD_Response *reply = connection_of(request)->reply;
    if (reply) {
        mhd.add_response_header(reply, name, value);
    }
}

static ssize_t gather(void *data, uint64_t position, char *buffer, size_t room) {
    (void)position;
    struct reply_cursor *cursor = data;
    size_t wanted = room < cursor->bytes_left ? room : cursor->bytes_left;
    for (size_t filled = 0; filled < wanted;) {
        size_t rest = cursor->piece->size - cursor->offset;
        size_t size = rest < wanted - filled ? rest : wanted - filled;
        memcpy(buffer + filled, cursor->piece->data + cursor->offset, size);
        filled += size;
        cursor->offset += size;
        if (size == rest) {
            cursor->piece++;
            cursor->offset = 0;
        }
    }
    cursor->bytes_left -= wanted;
    return (ssize_t)wanted;
}

void http_reply(struct http_request *request, const char *content_type, const struct span *pieces,
                size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += pieces[i].size;
    }
    struct MHD_Response *reply;
    if (count <= 1) {
        void *data = count ? (void *)pieces[0].data : NULL;
        reply = mhd.create_response_from_buffer(size, data, MHD_RESPMEM_PERSISTENT);
    } else {
        struct reply_cursor *cursor = &connection_of(request)->cursor;
        *cursor = (struct reply_cursor){.piece = pieces, .bytes_left = size};
        size_t block = size < GATHER_BYTES ? size : GATHER_BYTES;
        reply = mhd.create_response_from_callback(size, block, gather, cursor, NULL);
    }
    set_reply(request, MHD_HTTP_OK, content_type, reply, size);
}

static void reply_with_text(struct http_request *request, int status, const char *content_type,
                            char *text) {
    size_t size = text ? strlen(text) : 0;
    struct MHD_Response *reply =
        text ? mhd.create_response_from_buffer_with_free_callback(size, text, free) : NULL;
    if (!reply) {
        free(text);
    }
    set_reply(request, status, content_type, reply, size);
}

void http_reply_text(struct http_request *request, const char *content_type, char *text) {
    reply_with_text(request, MHD_HTTP_OK, content_type, text);
}

void http_refuse(struct http_request *request) {
    int status = error_status(request->error.code);
    reply_with_text(request, status, PROBLEM_CONTENT_TYPE, problem_print(&request->error));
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
    enum MHD_Result queued = mhd.queue_response(
        connection->handle, (unsigned)connection->request.status, connection->reply);
    mhd.destroy_response(connection->reply);
    connection->reply = NULL;
    return queued;
}
