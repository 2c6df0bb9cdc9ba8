/* `dealias health`: a probe for containers that have neither a shell nor curl. */
#include <unistd.h>

#include "proto/base/span.h"
#include "server/address.h"
#include "server/commands.h"

static bool ask(int socket, const char *route, struct problem *problem) {
    char status[sizeof "HTTP/1.1 200"] = "";
    if (dprintf(socket, "GET %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n", route) <
            0 ||
        recv(socket, status, sizeof status - 1, MSG_WAITALL) != sizeof status - 1) {
        return problem_set(problem, PROBLEM_UNHEALTHY, "%s gave no answer.", route);
    }
    /* Closing with bytes unread would reset the connection under the daemon. */
    char rest[4096];
    (void)recv(socket, rest, sizeof rest, MSG_WAITALL);
    return strcmp(status, "HTTP/1.1 200") == 0 ||
           problem_set(problem, PROBLEM_UNHEALTHY, "%s answered %s.", route, status);
}

bool command_health(const struct settings *settings, struct problem *problem) {
    struct address address;
    if (!address_parse(settings->listen, &address, problem)) {
        return false;
    }
    int socket = address_connect(&address, settings->timeout, problem);
    if (socket < 0) {
        const struct problem cause = *problem;
        return problem_set(problem, PROBLEM_UNHEALTHY, "%s", cause.detail);
    }
    bool well =
        settings->tls_certificate || ask(socket, settings->ready ? "/readyz" : "/healthz", problem);
    close(socket);
    return well;
}
