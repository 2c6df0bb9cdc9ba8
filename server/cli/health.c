/* `dealias health`: a probe for containers that have neither a shell nor curl. */
#include <unistd.h>

#include "server/address.h"
#include "server/commands.h"

static bool ask(int socket, const char *route, struct error *error) {
    char status[sizeof "HTTP/1.1 200"] = "";
    if (dprintf(socket, "GET %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n", route) <
            0 ||
        recv(socket, status, sizeof status - 1, MSG_WAITALL) != sizeof status - 1) {
        return error_set(error, ERROR_UNHEALTHY, "%s gave no answer.", route);
    }
    /* Closing with bytes unread would reset the connection under the daemon. */
    char rest[4096];
    (void)recv(socket, rest, sizeof rest, MSG_WAITALL);
    return strcmp(status, "HTTP/1.1 200") == 0 ||
           error_set(error, ERROR_UNHEALTHY, "%s answered %s.", route, status);
}

bool command_health(const struct settings *settings, struct error *error) {
    struct address address;
    if (!address_parse(settings->listen, &address, error)) {
        return false;
    }
    int socket = address_connect(&address, settings->timeout, error);
    if (socket < 0) {
        error->code = ERROR_UNHEALTHY;
        return false;
    }
    bool well =
        settings->tls_certificate || ask(socket, settings->ready ? "/readyz" : "/healthz", error);
    close(socket);
    return well;
}
