/* What the files of the HTTP layer share. */
#ifndef DEALIAS_SERVER_HTTP_CONNECTION_H
#define DEALIAS_SERVER_HTTP_CONNECTION_H

#include <sys/queue.h>

#include "server/http/http.h"
#include "server/http/library.h"

enum phase {
    PHASE_IDLE, /* until the headers of a request are complete */
    PHASE_RECEIVING,
    PHASE_RECEIVED,
    PHASE_SUSPENDED,
    PHASE_SENDING,
};

/* The place in a reply's pieces up to which it has been sent. */
struct reply_cursor {
    const struct span *piece;
    size_t offset;
    size_t bytes_left;
};

struct connection {
    struct http_request request; /* first, so that a request leads to its connection */
    struct http_server *server;
    struct MHD_Connection *handle;
    int socket;
    char peer[ADDRESS_TEXT_SIZE];
    enum phase phase;
    uint64_t deadline;  /* of the phase */
    size_t expected;    /* bytes of the body that are sure to come, and soon */
    bool surplus;       /* past the limit: accepted only to be told so */
    bool refused_early; /* the client may still be sending */
    bool may_probe;     /* whether the client would skip an interim reply */
    bool left;
    struct MHD_Response *reply;
    struct reply_cursor cursor;
    LIST_ENTRY(connection) link;
};

struct http_server {
    struct http_config config;
    struct MHD_Daemon *daemon;
    uv_poll_t events;
    uv_idle_t again;
    uv_timer_t sweep;
    LIST_HEAD(, connection) connections;
    size_t connection_count;
    size_t lingering_count;
    uint64_t next_request_id;
    bool keep_alive;
    bool stopping;
};

static inline struct connection *connection_of(const struct http_request *request) {
    return (struct connection *)request;
}

/* server.c */
void http_run_soon(struct http_server *server);

/* connection.c */
void connection_notify(void *data, struct MHD_Connection *handle, void **state,
                       enum MHD_ConnectionNotificationCode event);
void connection_enter(struct connection *connection, enum phase phase);
void connection_expect(struct connection *connection, size_t bytes);
void connection_check(struct connection *connection, uint64_t now);

/* linger.c */
void linger_start(struct http_server *server, int socket);

/* request.c */
enum MHD_Result request_advance(void *data, struct MHD_Connection *handle, const char *path,
                                const char *method, const char *version, const char *upload,
                                size_t *upload_size, void **state);
void request_finish(void *data, struct MHD_Connection *handle, void **state,
                    enum MHD_RequestTerminationCode outcome);

/* reply.c */
enum MHD_Result reply_send(struct connection *connection);

#endif
