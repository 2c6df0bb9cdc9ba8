/* Socket addresses as users write them: HOST:PORT, [V6]:PORT or unix:PATH. */
#ifndef DEALIAS_SERVER_ADDRESS_H
#define DEALIAS_SERVER_ADDRESS_H

#include <stdint.h>
#include <sys/socket.h>

#include "server/problem.h"

enum {
    ADDRESS_TEXT_SIZE = 128
};

struct address {
    struct sockaddr_storage storage;
    socklen_t size;
};

bool address_parse(const char *text, struct address *address, struct problem *problem);
void address_print(const struct address *address, char text[ADDRESS_TEXT_SIZE]);

/* Whether only this machine can reach it. */
bool address_is_local(const struct address *address);

/* Returns a listening socket, or -1. Port 0 in `address` becomes the port that was picked. */
int address_listen(struct address *address, struct problem *problem);

/* Removes the file of a Unix socket on which we no longer listen. */
void address_release(const struct address *address);

/* Returns a socket connected to a server that listens on `address`, or -1. Connecting, and each
 * read and write, gives up after `timeout` nanoseconds. */
int address_connect(const struct address *address, uint64_t timeout, struct problem *problem);

#endif
