/* The server from its start to its end. */
#include <stdlib.h>
#include <unistd.h>

#include "server/clock.h"
#include "server/http/request.h"

enum {
    /* Half of it is the buffer for uploads, but all of it is zeroed for every request. */
    CONNECTION_POOL_BYTES = 128 * 1024,
    /* Room past the limit, in which clients get a refusal and health checks an answer. */
    SURPLUS_CONNECTIONS = 64,
    SWEEP_MILLISECONDS = 50,
};

#define SPARE_LIFETIME (3 * SECOND)

static void on_sweep(uv_timer_t *sweep) {
    struct http_server *server = sweep->data;
    uint64_t now = context_clock();
    for (struct connection *connection = server->connections; connection;
         connection = connection->next) {
        connection_check(connection, now);
    }
    if (now > SPARE_LIFETIME) {
        workspace_pool_trim(server->config.workspaces, now - SPARE_LIFETIME);
    }
    if (server->stopping && server->connection_count == 0) {
        pump_close(&server->pump);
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
    return MHD_start_daemon(flags, 0, NULL, NULL, request_advance, server,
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
                               struct problem *problem) {
    struct http_server *server = calloc(1, sizeof *server);
    if (server) {
        server->config = *config;
        server->pump.daemon = start_daemon(server);
    }
    if (!server || !server->pump.daemon) {
        free(server);
        problem_set(problem, PROBLEM_IO, "Cannot start the HTTP server.%s",
                    config->tls_certificate ? " Are the certificate and its key a PEM pair?" : "");
        return NULL;
    }
    server->keep_alive = true;
    (void)uv_random(NULL, NULL, &server->next_request_id, sizeof server->next_request_id, 0, NULL);
    server->lingering =
        (struct linger_pool){loop, config->transfer_timeout, config->max_connections};
    pump_start(&server->pump, loop, server->pump.daemon);
    uv_timer_init(loop, &server->sweep);
    server->sweep.data = server;
    uv_timer_start(&server->sweep, on_sweep, SWEEP_MILLISECONDS, SWEEP_MILLISECONDS);
    return server;
}

void http_end_keep_alive(struct http_server *server) {
    server->keep_alive = false;
}

void http_stop(struct http_server *server) {
    server->keep_alive = false;
    server->stopping = true;
    /* Left open, the socket would let new clients connect and then hang. */
    close(MHD_quiesce_daemon(server->pump.daemon));
    for (struct connection *connection = server->connections; connection;
         connection = connection->next) {
        if (connection->phase == PHASE_IDLE) {
            connection_enter(connection, PHASE_IDLE);
        }
    }
}

void http_destroy(struct http_server *server) {
    MHD_stop_daemon(server->pump.daemon);
    free(server);
}

size_t http_connection_count(const struct http_server *server) {
    return server->connection_count;
}
