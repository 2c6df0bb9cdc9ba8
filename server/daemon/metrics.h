/* Counters and histograms, and their Prometheus text. Label values are static strings of ours,
 * never a client's, so they need no escaping and the number of series is bounded. */
#ifndef DEALIAS_SERVER_DAEMON_METRICS_H
#define DEALIAS_SERVER_DAEMON_METRICS_H

#include "passes/driver/dealias.h"
#include "server/daemon/pool.h"

enum {
    HISTOGRAM_BOUNDS = 12,
    MAX_STAGES = 64,
    MAX_REQUEST_SERIES = 256,
};

struct histogram {
    uint64_t buckets[HISTOGRAM_BOUNDS + 1]; /* not cumulative; the last has no bound */
    uint64_t nanoseconds;
};

struct request_labels {
    const char *route;
    const char *target; /* "none" if the request did not get that far */
    int status;
};

/* All zeros is a fresh set. */
struct metrics {
    struct request_series {
        struct request_labels labels;
        uint64_t count;
    } requests[MAX_REQUEST_SERIES];
    struct stage_series {
        const char *name;
        struct histogram times;
    } stages[MAX_STAGES];
    struct histogram queue_times;
    struct histogram compile_request_times;
    struct histogram short_job_times;
    struct histogram long_job_times;
    uint64_t bytes_received;
    uint64_t bytes_sent;
};

/* What is read off the daemon at the moment of a scrape. */
struct gauges {
    size_t ready;
    const struct pool *pool;
    size_t connections;
    size_t held_bytes;
    size_t held_bytes_limit;
    uint64_t scratch_bytes;
    uint64_t scratch_bytes_limit;
    const char *scratch_folder; /* may be NULL */
    uint64_t dropped_log_lines;
};

void metrics_count_request(struct metrics *metrics, struct request_labels labels, uint64_t received,
                           uint64_t sent);
void metrics_time_compilation(struct metrics *metrics, const struct dealias_stage *stages,
                              size_t stage_count, bool is_long, uint64_t round_trip);

/* A string from malloc, or NULL. */
char *metrics_print(const struct metrics *metrics, const struct gauges *gauges);

#endif
