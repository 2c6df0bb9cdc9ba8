/* What the command line tells its user, on standard error and as a compiler would. */
#ifndef DEALIAS_SERVER_CLI_REPORT_H
#define DEALIAS_SERVER_CLI_REPORT_H

#include "server/problem.h"

/* `input` is the file to blame when there is no source line; it may be NULL. */
void report_problem(const struct problem *problem, const char *input);

/* Listings, warnings and, if `summaries`, what each pass did. */
void report_messages(dealias_job *job, const char *input, bool summaries);

/* A line that is drawn again and again. Starts with `last_shown` set. */
struct progress {
    uint64_t last_shown;
    bool visible;
};

dealias_progress progress_show;
void progress_erase(struct progress *progress);

#endif
