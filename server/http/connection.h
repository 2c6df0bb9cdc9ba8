/* A server and its connections, as requests and replies see them. */
#ifndef DEALIAS_SERVER_HTTP_CONNECTION_H
#define DEALIAS_SERVER_HTTP_CONNECTION_H

#include "server/http/http.h"
#include "server/http/linger.h"
#include "server/http/pump.h"

enum phase {
    PHASE_IDLE, /* until the headers of a request are complete */
    PHASE_RECEIVING,
    PHASE_RECEIVED,
    PHASE_SUSPENDED,
    PHASE_SENDING,
};

struct reply_stream {
    http_source *read;
    void *data;
    uint64_t size;
};

struct connection {
    struct http_request request; /* first, so that a request leads to its connection */
    struct http_server *server;
    struct MHD_Connection *handle;
    int socket;
    char peer[ADDRESS_TEXT_SIZE];
    enum phase phase;
    uint64_t deadline;  /* of the phase */
    bool surplus;       /* past the limit: accepted only to be told so */
    bool refused_early; /* the client may still be sending */
    bool may_probe;     /* whether the client would skip an interim reply */
    bool left;
    struct MHD_Response *reply;
    struct reply_stream stream;
    struct connection *next;
    struct connection **link; /* what points to this one */
};

struct http_server {
    struct http_config config;
    struct pump pump;
    uv_timer_t sweep;
    struct connection *connections;
    size_t connection_count;
    struct linger_pool lingering;
    uint64_t next_request_id;
    bool keep_alive;
    bool stopping;
};

static inline struct connection *connection_of(const struct http_request *request) {
    return (struct connection *)request;
}

void connection_notify(void *data, struct MHD_Connection *handle, void **state,
                       enum MHD_ConnectionNotificationCode event);
void connection_enter(struct connection *connection, enum phase phase);
void connection_check(struct connection *connection, uint64_t now);

#endif
