/* The reply to a compilation, in the form that its client accepts. */
#ifndef DEALIAS_SERVER_DAEMON_RESULT_H
#define DEALIAS_SERVER_DAEMON_RESULT_H

#include "server/http/http.h"

struct result {
    bool gzip;
    const char *multipart; /* its type, if the diagnostics are to come as a part of their own */
    char boundary[48];
    bool spooled;
};

struct result result_negotiate(const struct http_request *request);

/* On a worker's thread: writes the reply into the workspace, and returns whether it did. Plain JSON
 * and text need no such step. On an error, either `problem` or the job has it. */
bool result_encode(struct result *result, struct workspace *workspace, struct problem *problem);

void result_send(const struct result *result, struct http_request *request);

#endif
