/* A request from its headers to its end. libmicrohttpd calls `request_advance` for the headers,
 * for each part of the body, and then until it has a reply, except while it is suspended. */
#ifndef DEALIAS_SERVER_HTTP_REQUEST_H
#define DEALIAS_SERVER_HTTP_REQUEST_H

#include "server/http/connection.h"

enum MHD_Result request_advance(void *data, struct MHD_Connection *handle, const char *path,
                                const char *method, const char *version, const char *upload,
                                size_t *upload_size, void **state);
void request_finish(void *data, struct MHD_Connection *handle, void **state,
                    enum MHD_RequestTerminationCode outcome);

#endif
