/* Standard error, written by a thread of its own, so that a reader who stalls costs lines of the
 * log and never stops the daemon. */
#ifndef DEALIAS_SERVER_DAEMON_LOG_STREAM_H
#define DEALIAS_SERVER_DAEMON_LOG_STREAM_H

#include "proto/base/span.h"

bool log_stream_start(void);
void log_stream_write(struct span line);
uint64_t log_stream_dropped_lines(void);

/* Waits until all is written, but not for a reader who has stalled. */
void log_stream_flush(void);

#endif
