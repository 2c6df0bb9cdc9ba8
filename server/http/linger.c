#include "server/http/linger.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/clock.h"

#define LONGEST_SILENCE (2 * SECOND)

struct lingering {
    struct linger_pool *pool;
    int socket;
    uint64_t deadline;
    uv_poll_t readable;
    uv_timer_t silence;
};

static void on_closed(uv_handle_t *silence) {
    struct lingering *linger = silence->data;
    close(linger->socket);
    linger->pool->places_left++;
    free(linger);
}

static void on_poll_closed(uv_handle_t *readable) {
    struct lingering *linger = readable->data;
    uv_close((uv_handle_t *)&linger->silence, on_closed);
}

static void end(uv_timer_t *silence) {
    struct lingering *linger = silence->data;
    uv_timer_stop(silence);
    uv_close((uv_handle_t *)&linger->readable, on_poll_closed);
}

static void on_readable(uv_poll_t *readable, int status, int kinds) {
    (void)kinds;
    struct lingering *linger = readable->data;
    char dropped[64 * 1024];
    ssize_t size = status < 0 ? 0 : recv(linger->socket, dropped, sizeof dropped, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN) || context_clock() > linger->deadline) {
        end(&linger->silence);
    } else {
        uv_timer_start(&linger->silence, end, LONGEST_SILENCE / MILLISECOND, 0);
    }
}

void linger_start(struct linger_pool *pool, int socket) {
    struct lingering *linger = pool->places_left ? calloc(1, sizeof *linger) : NULL;
    if (!linger) {
        return;
    }
    linger->socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (linger->socket < 0 || uv_poll_init(pool->loop, &linger->readable, linger->socket)) {
        close(linger->socket);
        free(linger);
        return;
    }
    pool->places_left--;
    linger->pool = pool;
    linger->deadline = context_clock() + pool->timeout;
    uv_timer_init(pool->loop, &linger->silence);
    linger->readable.data = linger->silence.data = linger;
    uv_poll_start(&linger->readable, UV_READABLE, on_readable);
    uv_timer_start(&linger->silence, end, LONGEST_SILENCE / MILLISECOND, 0);
}
