/* Compressed replies. */
#ifndef DEALIAS_SERVER_DAEMON_GZIP_H
#define DEALIAS_SERVER_DAEMON_GZIP_H

#include "server/spool.h"

/* Appends the gzip of the job's result. Sets `problem` unless it is the job that failed. */
bool gzip_result(dealias_job *job, struct spool *spool, struct problem *problem);

#endif
