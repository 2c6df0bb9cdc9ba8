/* The state of a running daemon. It belongs to the loop's thread; workers read only the settings
 * and the compiler. */
#ifndef DEALIAS_SERVER_DAEMON_SERVICE_H
#define DEALIAS_SERVER_DAEMON_SERVICE_H

#include "server/daemon/metrics.h"
#include "server/daemon/pool.h"
#include "server/http/http.h"
#include "server/settings.h"

enum service_state {
    SERVICE_READY,
    SERVICE_UNREADY,  /* still serving, while load balancers take notice */
    SERVICE_DRAINING, /* finishing what it accepted */
};

struct service {
    const struct settings *settings;
    const dealias_compiler *compiler;
    const char *targets; /* JSON */
    uint64_t max_archive;
    uint32_t cpus;
    struct span token; /* empty if none is required */
    enum service_state state;
    uv_loop_t loop;
    struct http_server *http;
    struct workspace_pool workspaces;
    struct pool pool;
    struct metrics metrics;
};

/* The daemon's routes, for `http_start`. */
struct http_handler routes_handler(struct service *service);

#endif
