#include "server/daemon/metrics.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <uv.h>

#include "server/clock.h"

static const double bounds[HISTOGRAM_BOUNDS] = {0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01,
                                                0.025,  0.1,    0.25,  1,      5,     30};

static void observe(struct histogram *histogram, uint64_t nanoseconds) {
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && clock_seconds(nanoseconds) > bounds[bucket]) {
        bucket++;
    }
    histogram->buckets[bucket]++;
    histogram->nanoseconds += nanoseconds;
}

static bool same_labels(struct request_labels a, struct request_labels b) {
    return a.status == b.status && strcmp(a.route, b.route) == 0 && strcmp(a.target, b.target) == 0;
}

void metrics_count_request(struct metrics *metrics, struct request_labels labels, uint64_t received,
                           uint64_t sent) {
    metrics->bytes_received += received;
    metrics->bytes_sent += sent;
    for (size_t i = 0; i < MAX_REQUEST_SERIES; i++) {
        struct request_series *series = &metrics->requests[i];
        if (series->count == 0 || same_labels(series->labels, labels)) {
            *series = (struct request_series){labels, series->count + 1};
            return;
        }
    }
}

static void observe_stage(struct metrics *metrics, struct dealias_stage stage) {
    if (strcmp(stage.name, "queue") == 0) {
        observe(&metrics->queue_times, stage.nanoseconds);
        return;
    }
    for (size_t i = 0; i < MAX_STAGES; i++) {
        struct stage_series *series = &metrics->stages[i];
        if (!series->name || strcmp(series->name, stage.name) == 0) {
            series->name = stage.name;
            observe(&series->times, stage.nanoseconds);
            return;
        }
    }
}

void metrics_time_compilation(struct metrics *metrics, const struct dealias_stage *stages,
                              size_t stage_count, bool is_long, uint64_t round_trip) {
    observe(is_long ? &metrics->long_job_times : &metrics->short_job_times, round_trip);
    observe(&metrics->compile_request_times, round_trip);
    for (size_t i = 0; i < stage_count; i++) {
        observe_stage(metrics, stages[i]);
    }
}

static void describe(FILE *out, const char *name, const char *type, const char *help) {
    (void)fprintf(out, "# HELP dealias_%s %s\n# TYPE dealias_%s %s\n", name, help, name, type);
}

static void print_single(FILE *out, const char *name, uint64_t value, const char *help) {
    describe(out, name, strstr(name, "_total") ? "counter" : "gauge", help);
    (void)fprintf(out, "dealias_%s %" PRIu64 "\n", name, value);
}

/* `stage` is NULL for a histogram without that label. */
static void print_histogram(FILE *out, const char *name, const char *stage,
                            const struct histogram *histogram) {
    char inner[96] = "";
    char whole[96] = "";
    if (stage) {
        (void)snprintf(inner, sizeof inner, "stage=\"%s\",", stage);
        (void)snprintf(whole, sizeof whole, "{stage=\"%s\"}", stage);
    }
    uint64_t count = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        char bound[16] = "+Inf";
        if (i < HISTOGRAM_BOUNDS) {
            (void)snprintf(bound, sizeof bound, "%g", bounds[i]);
        }
        count += histogram->buckets[i];
        (void)fprintf(out, "dealias_%s_bucket{%sle=\"%s\"} %" PRIu64 "\n", name, inner, bound,
                      count);
    }
    (void)fprintf(out, "dealias_%s_sum%s %.9f\ndealias_%s_count%s %" PRIu64 "\n", name, whole,
                  clock_seconds(histogram->nanoseconds), name, whole, count);
}

static void print_requests(FILE *out, const struct metrics *metrics) {
    describe(out, "requests_total", "counter", "Requests that have ended.");
    for (size_t i = 0; i < MAX_REQUEST_SERIES && metrics->requests[i].count; i++) {
        struct request_labels labels = metrics->requests[i].labels;
        (void)fprintf(
            out, "dealias_requests_total{route=\"%s\",status=\"%d\",target=\"%s\"} %" PRIu64 "\n",
            labels.route, labels.status, labels.target, metrics->requests[i].count);
    }
    print_single(out, "received_bytes_total", metrics->bytes_received, "Bytes of request bodies.");
    print_single(out, "sent_bytes_total", metrics->bytes_sent, "Bytes of reply bodies.");
}

static void print_times(FILE *out, const struct metrics *metrics) {
    describe(out, "request_duration_seconds", "histogram",
             "A compile request, from its headers to the last byte of its answer.");
    print_histogram(out, "request_duration_seconds", NULL, &metrics->compile_request_times);
    describe(out, "short_job_duration_seconds", "histogram",
             "The same, of requests that are small enough for the express worker.");
    print_histogram(out, "short_job_duration_seconds", NULL, &metrics->short_job_times);
    describe(out, "long_job_duration_seconds", "histogram", "The same, of all other requests.");
    print_histogram(out, "long_job_duration_seconds", NULL, &metrics->long_job_times);
    describe(out, "queue_duration_seconds", "histogram", "The wait for a worker.");
    print_histogram(out, "queue_duration_seconds", NULL, &metrics->queue_times);
    describe(out, "stage_duration_seconds", "histogram", "Each pass and other stage of a worker.");
    for (size_t i = 0; i < MAX_STAGES && metrics->stages[i].name; i++) {
        print_histogram(out, "stage_duration_seconds", metrics->stages[i].name,
                        &metrics->stages[i].times);
    }
}

static void print_pool(FILE *out, const struct pool *pool) {
    print_single(out, "workers", pool->workers, "Worker threads, beside the express worker.");
    print_single(out, "busy_workers", pool->busy_workers, "Those of them that are compiling.");
    print_single(out, "queue_depth", pool->queue_depth, "Requests that wait for a worker.");
    print_single(out, "queue_capacity", pool->queue_capacity, "Requests that may wait.");
    print_single(out, "express_jobs_total", pool->express_tasks,
                 "Requests that the express worker began.");
    print_single(out, "express_overruns_total", pool->express_overruns,
                 "Those of them that took too long, and went back to the queue.");
}

static void print_gauges(FILE *out, const struct gauges *gauges) {
    size_t resident = 0;
    (void)uv_resident_set_memory(&resident);
    print_single(out, "ready", gauges->ready, "1 until the daemon is told to stop.");
    print_pool(out, gauges->pool);
    print_single(out, "connections", gauges->connections, "Open connections.");
    print_single(out, "request_memory_bytes", gauges->held_bytes,
                 "Memory of bodies and of answers that wait to be sent.");
    print_single(out, "request_memory_limit_bytes", gauges->held_bytes_limit,
                 "The limit of that memory.");
    print_single(out, "scratch_bytes", gauges->scratch_bytes,
                 "Scratch disk of archives and of results that wait to be sent.");
    print_single(out, "scratch_limit_bytes", gauges->scratch_bytes_limit, "The limit of that.");
    struct statvfs disk;
    if (gauges->scratch_folder && statvfs(gauges->scratch_folder, &disk) == 0) {
        print_single(out, "scratch_free_bytes", (uint64_t)disk.f_bavail * disk.f_frsize,
                     "What the scratch folder's file system has left.");
    }
    print_single(out, "dropped_log_lines_total", gauges->dropped_log_lines,
                 "Lines that were lost because nobody read standard error.");
    print_single(out, "resident_memory_bytes", resident, "Resident memory of the process.");
    describe(out, "build_info", "gauge", "Always 1; the label names the release.");
    (void)fputs("dealias_build_info{version=\"" DEALIAS_VERSION "\"} 1\n", out);
}

char *metrics_print(const struct metrics *metrics, const struct gauges *gauges) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out) {
        return NULL;
    }
    print_requests(out, metrics);
    print_times(out, metrics);
    print_gauges(out, gauges);
    if (fclose(out) != 0) {
        free(text);
        return NULL;
    }
    return text;
}
