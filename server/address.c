#include "server/address.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/clock.h"

static const char unix_prefix[] = "unix:";

static const char *socket_path(const struct address *address) {
    return ((const struct sockaddr_un *)&address->storage)->sun_path;
}

static bool parse_unix(const char *path, struct address *address, struct problem *problem) {
    struct sockaddr_un *local = (struct sockaddr_un *)&address->storage;
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof local->sun_path) {
        return problem_set(problem, PROBLEM_USAGE, "The path of a Unix socket has 1 to %zu bytes.",
                           sizeof local->sun_path - 1);
    }
    local->sun_family = AF_UNIX;
    memcpy(local->sun_path, path, length + 1);
    address->size = sizeof *local;
    return true;
}

static bool is_port(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= 5 && !text[digits] && strtol(text, NULL, 10) <= UINT16_MAX;
}

bool address_parse(const char *text, struct address *address, struct problem *problem) {
    *address = (struct address){0};
    if (strncmp(text, unix_prefix, strlen(unix_prefix)) == 0) {
        return parse_unix(text + strlen(unix_prefix), address, problem);
    }
    const char *colon = strrchr(text, ':');
    if (!colon || colon == text || !is_port(colon + 1)) {
        return problem_set(problem, PROBLEM_USAGE,
                           "'%s' is not an address. Write HOST:PORT, such as 127.0.0.1:8080, "
                           "0.0.0.0:8080 or [::1]:8080, or unix:PATH.",
                           text);
    }
    int brackets = text[0] == '[' && colon[-1] == ']';
    char host[NI_MAXHOST];
    (void)snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * brackets, text + brackets);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    int status = getaddrinfo(host, colon + 1, &hints, &found);
    if (status != 0) {
        return problem_set(problem, PROBLEM_USAGE, "Cannot resolve '%s': %s.", host,
                           gai_strerror(status));
    }
    memcpy(&address->storage, found->ai_addr, found->ai_addrlen);
    address->size = found->ai_addrlen;
    freeaddrinfo(found);
    return true;
}

void address_print(const struct address *address, char text[ADDRESS_TEXT_SIZE]) {
    if (address->storage.ss_family == AF_UNIX) {
        (void)snprintf(text, ADDRESS_TEXT_SIZE, "%s%.108s", unix_prefix, socket_path(address));
        return;
    }
    char host[64] = "";
    char port[8] = "";
    (void)getnameinfo((const struct sockaddr *)&address->storage, address->size, host, sizeof host,
                      port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    (void)snprintf(text, ADDRESS_TEXT_SIZE, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

bool address_is_local(const struct address *address) {
    const struct sockaddr_in *version4 = (const struct sockaddr_in *)&address->storage;
    const struct sockaddr_in6 *version6 = (const struct sockaddr_in6 *)&address->storage;
    switch (address->storage.ss_family) {
    case AF_INET:
        return ntohl(version4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    case AF_INET6:
        return IN6_IS_ADDR_LOOPBACK(&version6->sin6_addr);
    default:
        return true;
    }
}

/* Closes `descriptor`, explains `errno`, and returns -1. */
static int fail(int descriptor, const char *action, const struct address *address,
                struct problem *problem) {
    int reason = errno;
    char text[ADDRESS_TEXT_SIZE];
    address_print(address, text);
    problem_set(problem, PROBLEM_IO, "Cannot %s %s: %s.", action, text, strerror(reason));
    if (descriptor >= 0) {
        close(descriptor);
    }
    errno = reason;
    return -1;
}

/* Linux takes the wildcard address to mean this machine, so `address` serves as it is. */
int address_connect(const struct address *address, uint64_t timeout, struct problem *problem) {
    struct timeval limit = {(time_t)(timeout / SECOND), (suseconds_t)(timeout % SECOND / 1000)};
    int descriptor = socket(address->storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0 ||
        setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) != 0 ||
        setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) != 0 ||
        connect(descriptor, (const struct sockaddr *)&address->storage, address->size) != 0) {
        return fail(descriptor, "connect to", address, problem);
    }
    return descriptor;
}

/* A daemon that was killed leaves its socket behind. A live one, or any other file, stays. */
static void remove_stale_socket(const struct address *address) {
    struct stat status;
    if (lstat(socket_path(address), &status) != 0 || !S_ISSOCK(status.st_mode)) {
        return;
    }
    struct problem ignored;
    int descriptor = address_connect(address, SECOND, &ignored);
    if (descriptor >= 0) {
        close(descriptor);
    } else if (errno == ECONNREFUSED) {
        address_release(address);
    }
}

/* Linux opens the receive window by what arrives in a round trip, which on loopback is little. The
 * sender then waits, and leaves the work of sending to our thread. Choosing a size ends that
 * tuning, so it is done only where the system grants all of it. */
static void widen_window(int descriptor, int family) {
    const int wanted = 4 << 20;
    int granted = 0;
    socklen_t size = sizeof granted;
    int trial = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (trial < 0) {
        return;
    }
    if (setsockopt(trial, SOL_SOCKET, SO_RCVBUF, &wanted, sizeof wanted) == 0 &&
        getsockopt(trial, SOL_SOCKET, SO_RCVBUF, &granted, &size) == 0 && granted >= wanted) {
        (void)setsockopt(descriptor, SOL_SOCKET, SO_RCVBUF, &wanted, sizeof wanted);
    }
    close(trial);
}

int address_listen(struct address *address, struct problem *problem) {
    int family = address->storage.ss_family;
    int descriptor = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0) {
        return fail(descriptor, "listen on", address, problem);
    }
    if (family == AF_UNIX) {
        remove_stale_socket(address);
    } else {
        /* Accepted sockets inherit TCP_NODELAY. */
        const int on = 1;
        (void)setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
        (void)setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        if (address_is_local(address)) {
            widen_window(descriptor, family);
        }
    }
    struct sockaddr *name = (struct sockaddr *)&address->storage;
    if (bind(descriptor, name, address->size) != 0 || listen(descriptor, SOMAXCONN) != 0 ||
        (family != AF_UNIX && getsockname(descriptor, name, &address->size) != 0)) {
        return fail(descriptor, "listen on", address, problem);
    }
    return descriptor;
}

void address_release(const struct address *address) {
    if (address->storage.ss_family == AF_UNIX) {
        (void)unlink(socket_path(address));
    }
}
