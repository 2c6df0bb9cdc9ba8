/* A reply is first put together on its connection, and queued when libmicrohttpd next asks. */
#ifndef DEALIAS_SERVER_HTTP_REPLY_H
#define DEALIAS_SERVER_HTTP_REPLY_H

#include "server/http/connection.h"

enum MHD_Result reply_send(struct connection *connection);

#endif
