/* What the command line tells its user, on standard error and as a compiler would. */
#ifndef DEALIAS_SERVER_CLI_REPORT_H
#define DEALIAS_SERVER_CLI_REPORT_H

#include "proto/base/error.h"
#include "proto/base/span.h"

/* `input` is the file to blame when there is no source line; it may be NULL. */
void report_error(const struct error *error, const char *input);

/* From the JSON of the diagnostics: listings, warnings and, if `table`, what each pass did. */
void report_diagnostics(struct span diagnostics, const char *input, bool table);

/* Starts with `total` and `last_shown` set. A `total` of zero keeps it silent. */
struct progress {
    uint64_t total;
    uint64_t done;
    uint64_t last_shown;
    bool visible;
};

void progress_advance(struct progress *progress, uint64_t bytes);
void progress_erase(struct progress *progress);

#endif
