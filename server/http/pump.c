#include "server/http/pump.h"

static void run(struct pump *pump) {
    uv_idle_stop(&pump->again);
    MHD_run(pump->daemon);
    /* We set it no timeouts, so it has one only while it has work left. */
    MHD_UNSIGNED_LONG_LONG timeout;
    if (MHD_get_timeout(pump->daemon, &timeout) == MHD_YES) {
        pump_run_soon(pump);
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

void pump_run_soon(struct pump *pump) {
    uv_idle_start(&pump->again, on_again);
}

void pump_start(struct pump *pump, uv_loop_t *loop, struct MHD_Daemon *daemon) {
    pump->daemon = daemon;
    uv_poll_init(loop, &pump->events,
                 MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    uv_idle_init(loop, &pump->again);
    pump->events.data = pump->again.data = pump;
    uv_poll_start(&pump->events, UV_READABLE, on_events);
    pump_run_soon(pump);
}

void pump_close(struct pump *pump) {
    uv_close((uv_handle_t *)&pump->events, NULL);
    uv_close((uv_handle_t *)&pump->again, NULL);
}
