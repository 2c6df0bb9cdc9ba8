/* The life of a connection, and what libmicrohttpd does not notice by itself: a client that drips
 * (its timeout covers only silence), and one that leaves while its request is suspended. */
#include "server/http/connection.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/clock.h"
#include "server/problem.h"

/* How long a connection that we would rather close may take to bring a request. */
#define SHORT_IDLE_TIMEOUT (500 * MILLISECOND)

void connection_enter(struct connection *connection, enum phase phase) {
    const struct http_server *server = connection->server;
    uint64_t allowed = server->config.transfer_timeout;
    if (phase == PHASE_IDLE) {
        bool unwanted = connection->surplus || server->stopping;
        allowed = unwanted ? SHORT_IDLE_TIMEOUT : server->config.idle_timeout;
    }
    connection->phase = phase;
    connection->deadline = context_clock() + allowed;
}

static struct connection *connection_open(struct http_server *server,
                                          struct MHD_Connection *handle) {
    int socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        (void)shutdown(socket, SHUT_RDWR);
        return NULL;
    }
    connection->server = server;
    connection->handle = handle;
    connection->socket = socket;
    connection->surplus = ++server->connection_count > server->config.max_connections;
    struct address peer = {.size = sizeof peer.storage};
    if (getpeername(socket, (struct sockaddr *)&peer.storage, &peer.size) == 0) {
        address_print(&peer, connection->peer);
    }
    connection_enter(connection, PHASE_IDLE);
    connection->link = &server->connections;
    connection->next = server->connections;
    if (connection->next) {
        connection->next->link = &connection->next;
    }
    server->connections = connection;
    return connection;
}

static void connection_close(struct connection *connection) {
    struct http_server *server = connection->server;
    if (connection->refused_early) {
        linger_start(&server->lingering, connection->socket);
    }
    *connection->link = connection->next;
    if (connection->next) {
        connection->next->link = connection->link;
    }
    server->connection_count--;
    free(connection);
    /* If the limit of connections was reached, only another run turns accepting back on. */
    pump_run_soon(&server->pump);
}

void connection_notify(void *data, struct MHD_Connection *handle, void **state,
                       enum MHD_ConnectionNotificationCode event) {
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *state = connection_open(data, handle);
    } else if (*state) {
        connection_close(*state);
    }
}

/* Writes past libmicrohttpd, which has no way to reply at this point. Two promises rest on it: a
 * slow upload is told 408, and a client that has closed its sending half still gets its reply. */
static void send_directly(const struct connection *connection, const char *text) {
    if (!connection->server->config.tls_certificate) {
        (void)send(connection->socket, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT);
    }
}

static void refuse_slow_upload(struct connection *connection) {
    struct problem *problem = &connection->request.problem;
    if (!problem->code) {
        problem_set(problem, PROBLEM_SLOW_CLIENT,
                    "The body took more than %g s to arrive. Send it faster, or raise "
                    "--transfer-timeout.",
                    clock_seconds(connection->server->config.transfer_timeout));
    }
    connection->request.status = problem->status;
    char *text = problem_print(problem);
    char *reply;
    if (text && asprintf(&reply,
                         "HTTP/1.1 %d %s\r\nConnection: close\r\nX-Request-Id: %s\r\n"
                         "Content-Type: " PROBLEM_CONTENT_TYPE "\r\n"
                         "Content-Length: %zu\r\n\r\n%s",
                         connection->request.status,
                         MHD_get_reason_phrase_for((unsigned)connection->request.status),
                         connection->request.id, strlen(text), text) > 0) {
        send_directly(connection, reply);
        free(reply);
    }
    free(text);
}

static int hangup_events(const struct connection *connection) {
    struct pollfd probe = {.fd = connection->socket, .events = POLLRDHUP};
    return poll(&probe, 1, 0) > 0 ? probe.revents : 0;
}

/* A client that closed only its sending half looks like one that left. An interim reply tells them
 * apart: the first skips it, and the second resets the connection, which the next sweep sees. */
static bool has_left(struct connection *connection) {
    int events = hangup_events(connection);
    if (events != POLLRDHUP || connection->server->config.tls_certificate) {
        return events != 0;
    }
    if (connection->may_probe) {
        connection->may_probe = false;
        send_directly(connection, "HTTP/1.1 100 Continue\r\n\r\n");
    }
    return false;
}

static void check_suspended(struct connection *connection, uint64_t now) {
    const struct http_handler *handler = &connection->server->config.handler;
    if (!handler->interrupt || connection->left) {
        return;
    }
    if (has_left(connection)) {
        connection->left = true;
        handler->interrupt(handler->state, &connection->request, HTTP_CLIENT_LEFT);
    } else if (now > connection->deadline) {
        connection->deadline = UINT64_MAX;
        handler->interrupt(handler->state, &connection->request, HTTP_ALARM);
    }
}

/* Each further gigabyte of a body or a reply earns the whole timeout again. */
static bool is_overdue(const struct connection *connection, uint64_t now) {
    uint64_t timeout = connection->server->config.transfer_timeout;
    uint64_t bytes = connection->phase == PHASE_RECEIVING ? connection->request.bytes_received
                     : connection->phase == PHASE_SENDING ? connection->request.bytes_sent
                                                          : 0;
    return now > connection->deadline &&
           now - connection->deadline > clock_allowance(timeout, bytes) - timeout;
}

void connection_check(struct connection *connection, uint64_t now) {
    if (connection->phase == PHASE_SUSPENDED) {
        check_suspended(connection, now);
    } else if (is_overdue(connection, now)) {
        if (connection->phase == PHASE_RECEIVING) {
            refuse_slow_upload(connection);
        } else if (connection->phase == PHASE_SENDING && !connection->request.problem.code) {
            problem_set(&connection->request.problem, PROBLEM_SLOW_DOWNLOAD,
                        "The reply took more than %g s to download, and was cut off. Read it "
                        "faster, or raise --transfer-timeout.",
                        clock_seconds(connection->server->config.transfer_timeout));
            connection->request.bytes_sent = 0;
        }
        connection->deadline = UINT64_MAX;
        (void)shutdown(connection->socket, SHUT_RDWR);
    } else if (connection->phase != PHASE_SENDING && hangup_events(connection)) {
        /* libmicrohttpd misses an end of stream that comes together with the last bytes. This
         * gives it another event, and takes away neither those bytes nor the way to reply. */
        (void)shutdown(connection->socket, SHUT_RD);
    }
}
