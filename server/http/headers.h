/* What the headers say of a request's body. */
#ifndef DEALIAS_SERVER_HTTP_HEADERS_H
#define DEALIAS_SERVER_HTTP_HEADERS_H

#include "server/http/connection.h"

/* Sets `has_body`, and `length` to what is announced or else 0. Refuses headers of which
 * libmicrohttpd would pick one reading, and a proxy in front of us perhaps another. */
bool headers_read_framing(struct http_request *request, uint64_t *length);

#endif
