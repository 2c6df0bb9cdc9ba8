/* HTTP on a libuv loop: connections, uploads, their limits and replies. It knows no route, so a
 * benchmark can put an echo in the handler's place. Only the loop's thread calls into it.
 *
 * A request goes `admit` (its headers are here), `handle` (so is its body), `finish` (the reply was
 * sent, or the client is gone). A refusal at any point is a problem+json reply, and `finish` is
 * called for every request. */
#ifndef DEALIAS_SERVER_HTTP_HTTP_H
#define DEALIAS_SERVER_HTTP_HTTP_H

#include <uv.h>

#include "server/address.h"
#include "server/workspace.h"

struct http_server;

struct http_request {
    char id[65]; /* the client's X-Request-Id if it is a plain word, or else one of ours */
    char method[16];
    char path[128];
    const char *peer;
    bool has_body;
    bool announces_archive;      /* set in `admit`: its length may then be up to `max_archive` */
    struct workspace *workspace; /* holds the body; a POST always has one in `handle` */
    struct problem problem;      /* why it was refused */
    const char *allowed_methods; /* for a 405 */
    int status;
    uint64_t bytes_received;
    uint64_t bytes_sent;
    uint64_t started;
    void *state; /* the handler's */
};

enum http_interruption {
    HTTP_CLIENT_LEFT,
    HTTP_ALARM,
};

struct http_handler {
    void *state;
    /* To refuse, sets `request->error` and returns false. May be NULL. */
    bool (*admit)(void *state, struct http_request *request);
    /* Replies, or suspends the request and replies later. */
    void (*handle)(void *state, struct http_request *request);
    /* News for a suspended request, which still needs its reply. May be NULL. */
    void (*interrupt)(void *state, struct http_request *request, enum http_interruption why);
    /* May be NULL. */
    void (*finish)(void *state, struct http_request *request);
};

struct http_config {
    int listener;                /* from `address_listen`; the server closes it */
    const char *tls_certificate; /* PEM text, or NULL */
    const char *tls_key;
    size_t max_body;
    uint64_t max_archive; /* in its place, for a body that is a ZIP file */
    size_t max_connections;
    uint64_t idle_timeout;     /* until the next request's headers are complete */
    uint64_t transfer_timeout; /* for a body, and again for a reply */
    struct workspace_pool *workspaces;
    struct http_handler handler;
};

/* Returns NULL on an error. The process must ignore SIGPIPE. */
struct http_server *http_start(uv_loop_t *loop, const struct http_config *config,
                               struct problem *problem);

/* From now on each reply closes its connection, which moves clients to other replicas. */
void http_end_keep_alive(struct http_server *server);

/* Stops accepting, and lets the loop end once the requests in progress are answered. */
void http_stop(struct http_server *server);

/* After the loop has ended. */
void http_destroy(struct http_server *server);

size_t http_connection_count(const struct http_server *server);

/* NULL if the request has no such header. */
const char *http_header(const struct http_request *request, const char *name);

/* The weight ("q") with which a header lists `item`: 1 if it gives none, -1 if it is not listed. */
double http_weight(const struct http_request *request, const char *header, const char *item);

/* Calls `visit` for each query parameter until it returns false, and returns whether none did. */
bool http_each_parameter(const struct http_request *request,
                         bool (*visit)(void *data, struct span name, struct span value),
                         void *data);

/* Lets `handle` return without a reply. At the time `alarm` the handler is interrupted. */
void http_suspend(struct http_request *request, uint64_t alarm);

/* Replies with 200. The bytes must last until `finish`. */
void http_reply(struct http_request *request, const char *content_type, struct span bytes);

/* The same for bytes that are asked for in order, as the client takes them. */
typedef bool http_source(void *data, uint64_t offset, char *room, size_t size);
void http_reply_stream(struct http_request *request, const char *content_type, uint64_t size,
                       http_source *read, void *data);

/* Replies with 200 and a string from malloc, which it frees. NULL stands for lack of memory. */
void http_reply_text(struct http_request *request, const char *content_type, char *text);

/* Replies with `request->error`. */
void http_refuse(struct http_request *request);

/* Adds to the reply that was just made. */
void http_add_header(struct http_request *request, const char *name, const char *value);

#endif
