/* Drives libmicrohttpd from the libuv loop. Its own epoll thread stalls when exactly 128 or 256
 * connections are ready at once; external mode does not, and leaves us a single thread. */
#ifndef DEALIAS_SERVER_HTTP_PUMP_H
#define DEALIAS_SERVER_HTTP_PUMP_H

#include <microhttpd.h>
#include <uv.h>

struct pump {
    struct MHD_Daemon *daemon;
    uv_poll_t events;
    uv_idle_t again;
};

void pump_start(struct pump *pump, uv_loop_t *loop, struct MHD_Daemon *daemon);

/* For work that no socket announces. */
void pump_run_soon(struct pump *pump);
void pump_close(struct pump *pump);

#endif
