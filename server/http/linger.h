/* Closing a socket with unread bytes resets it, so a client that is still uploading would see a
 * broken pipe instead of our refusal. We keep such a socket, and drop what arrives on it, until the
 * client closes it or its time is up. */
#ifndef DEALIAS_SERVER_HTTP_LINGER_H
#define DEALIAS_SERVER_HTTP_LINGER_H

#include <uv.h>

struct linger_pool {
    uv_loop_t *loop;
    uint64_t timeout;
    size_t places_left;
};

/* The caller still closes `socket`. */
void linger_start(struct linger_pool *pool, int socket);

#endif
