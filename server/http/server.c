/* Drives libmicrohttpd from the libuv loop. Its own epoll thread stalls when exactly 128 or 256
 * connections are ready at once; external mode does not, and leaves us a single thread. */
#include <stdlib.h>
#include <unistd.h>

#include "server/clock.h"
#include "server/http/connection.h"

enum {
    /* Half of it is the buffer for uploads, but all of it is zeroed for every request. */
    CONNECTION_POOL_BYTES = 128 * 1024,
    /* Room past the limit, in which clients get a refusal and health checks an answer. */
    SURPLUS_CONNECTIONS = 64,
    SWEEP_MILLISECONDS = 50,
};

#define SPARE_LIFETIME (3 * SECOND)

static void run(struct http_server *server) {
    uv_idle_stop(&server->again);
    mhd.run(server->daemon);
    /* We set it no timeouts, so it has one only while it has work left. */
    MHD_UNSIGNED_LONG_LONG timeout;
    if (mhd.get_timeout(server->daemon, &timeout) == MHD_YES) {
        http_run_soon(server);
    }
}

static void on_events(uv_poll_t *events, int status, int kinds) {
    (void)status;
    (void)kinds;
    run(events->data);
}

static void on_again(uv_idle_t *again) {
    run(again->data);
}

void http_run_soon(struct http_server *server) {
    uv_idle_start(&server->again, on_again);
}

static void on_sweep(uv_timer_t *sweep) {
    struct http_server *server = sweep->data;
    uint64_t now = context_clock();
    struct connection *connection;
    LIST_FOREACH(connection, &server->connections, link) {
        connection_check(connection, now);
    }
    if (now > SPARE_LIFETIME) {
        workspace_pool_trim(server->config.workspaces, now - SPARE_LIFETIME);
    }
    if (server->stopping && server->connection_count == 0) {
        uv_close((uv_handle_t *)&server->events, NULL);
        uv_close((uv_handle_t *)&server->again, NULL);
        uv_close((uv_handle_t *)&server->sweep, NULL);
    }
}

static struct MHD_Daemon *start_daemon(struct http_server *server) {
    const struct http_config *config = &server->config;
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)config->tls_certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)config->tls_key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME;
    if (config->tls_certificate) {
        flags |= MHD_USE_TLS;
    } else {
        tls[0].option = MHD_OPTION_END;
    }
    // clang-format off
    return mhd.start_daemon(flags, 0, NULL, NULL, request_advance, server,
        MHD_OPTION_LISTEN_SOCKET, config->listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)config->max_connections + SURPLUS_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_POOL_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, connection_notify, server,
        MHD_OPTION_NOTIFY_COMPLETED, request_finish, server,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    // clang-format on
}

struct http_server *http_start(uv_loop_t *loop, const struct http_config *config,
                               struct error *error) {
    if (!mhd_load(error)) {
        return NULL;
    }
    struct http_server *server = calloc(1, sizeof *server);
    if (server) {
        server->config = *config;
        server->daemon = start_daemon(server);
    }
    if (!server || !server->daemon) {
        free(server);
        error_set(error, ERROR_IO, "Cannot start the HTTP server.%s",
                  config->tls_certificate ? " Are the certificate and its key a PEM pair?" : "");
        return NULL;
    }
    server->keep_alive = true;
    (void)uv_random(NULL, NULL, &server->next_request_id, sizeof server->next_request_id, 0, NULL);
    uv_poll_init(loop, &server->events,
                 mhd.get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    uv_idle_init(loop, &server->again);
    uv_timer_init(loop, &server->sweep);
    server->events.data = server->again.data = server->sweep.data = server;
    uv_poll_start(&server->events, UV_READABLE, on_events);
    uv_timer_start(&server->sweep, on_sweep, SWEEP_MILLISECONDS, SWEEP_MILLISECONDS);
    http_run_soon(server);
    return server;
}

void http_end_keep_alive(struct http_server *server) {
    server->keep_alive = false;
}

void http_stop(struct http_server *server) {
    server->keep_alive = false;
    server->stopping = true;
    /* Left open, the socket would let new clients connect and then hang. */
    close(mhd.quiesce_daemon(server->daemon));
    struct connection *connection;
    LIST_FOREACH(connection, &server->connections, link) {
        if (connection->phase == PHASE_IDLE) {
            connection_enter(connection, PHASE_IDLE);
        }
    }
}

void http_destroy(struct http_server *server) {
    mhd.stop_daemon(server->daemon);
    free(server);
}

size_t http_connection_count(const struct http_server *server) {
    return server->connection_count;
}
