/* libmicrohttpd, which is loaded only to serve. It brings eight libraries for TLS with it, and
 * loading those takes longer than `dealias compile` needs for a small graph. */
#ifndef DEALIAS_SERVER_HTTP_LIBRARY_H
#define DEALIAS_SERVER_HTTP_LIBRARY_H

#include <microhttpd.h>

#include "proto/base/error.h"

/* `mhd.run` is MHD_run, with the type that its header gives it. */
extern struct mhd_functions {
#define MHD_FUNCTION(name) __typeof__(MHD_##name) *name; // NOLINT(bugprone-macro-parentheses)
#include "server/http/library.def"
#undef MHD_FUNCTION
} mhd;

/* Fills in `mhd`, for the rest of the process. */
bool mhd_load(struct error *error);

#endif
