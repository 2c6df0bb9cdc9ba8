/* The daemon's log: one line an event, as key=value pairs or as JSON. A client's text is escaped,
 * so it can neither start a line nor drive a terminal. */
#ifndef DEALIAS_SERVER_DAEMON_LOG_H
#define DEALIAS_SERVER_DAEMON_LOG_H

#include "server/http/http.h"
#include "server/settings.h"

/* On standard error. `target` may be NULL. */
void log_request(enum log_format format, const struct http_request *request, const char *target,
                 uint64_t duration);

/* What happens to the daemon itself. It is written whatever the format. */
void log_event(enum log_format format, FILE *stream, const char *level, const char *message);

#endif
