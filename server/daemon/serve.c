/* `dealias serve`: the daemon from its start to its orderly end. */
#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "proto/base/descriptor.h"
#include "proto/base/text.h"
#include "server/clock.h"
#include "server/commands.h"
#include "server/daemon/cpus.h"
#include "server/daemon/job.h"
#include "server/daemon/log.h"
#include "server/daemon/log_stream.h"
#include "server/daemon/service.h"
#include "server/files.h"

enum {
    MAPPED_FROM_BYTES = 192 * 1024,
    KEPT_HEAP_BYTES = 2 << 20,
};

struct daemon {
    struct service service;
    struct context token_context; /* its arena may hold the token */
    char *token_file;
    struct address address;
    struct http_config http;
    uv_signal_t signals[2];
    uv_timer_t drain_delay;
};

static void decode_token(void *data) {
    struct daemon *daemon = data;
    daemon->service.token = text_trim(text_to_utf8(&daemon->token_context, daemon->service.token));
}

static bool read_token(struct daemon *daemon, const char *path, struct problem *problem) {
    struct span *token = &daemon->service.token;
    token->data = daemon->token_file = file_read(path, &token->size, problem);
    if (!token->data) {
        return false;
    }
    struct error unreadable = {0};
    daemon->token_context = (struct context){.arena = arena_create(SIZE_MAX), .error = &unreadable};
    bool decoded =
        daemon->token_context.arena && context_run(&daemon->token_context, decode_token, daemon);
    daemon->token_context.error = NULL;
    return (decoded && token->size && !memchr(token->data, '\n', token->size)) ||
           problem_set(problem, PROBLEM_USAGE, "%s must hold the token, on one line.", path);
}

static bool read_secrets(struct daemon *daemon, struct problem *problem) {
    const struct settings *settings = daemon->service.settings;
    if (!settings->tls_certificate != !settings->tls_key) {
        return problem_set(problem, PROBLEM_USAGE, "--tls-cert and --tls-key go together.");
    }
    if (settings->tls_certificate) {
        daemon->http.tls_certificate = file_read(settings->tls_certificate, NULL, problem);
        daemon->http.tls_key = file_read(settings->tls_key, NULL, problem);
    }
    return !problem->code &&
           (!settings->token_file || read_token(daemon, settings->token_file, problem));
}

/* With no folder, as in a container without a volume, scratch files lie in memory and are held to
 * the limits of memory. */
static bool choose_scratch(struct service *service, struct problem *problem) {
    const struct settings *settings = service->settings;
    struct scratch_disk *scratch = &service->workspaces.scratch;
    scratch->folder = settings->scratch_dir ? settings->scratch_dir : descriptor_scratch_folder();
    scratch->limit = scratch->folder ? settings->max_scratch : settings->max_total_memory;
    service->max_archive = scratch->folder ? settings->max_archive : settings->max_body;
    int probe = scratch_disk_open(scratch);
    return probe >= 0 ? close(probe) == 0
                      : file_fail(problem, "make scratch files in",
                                  scratch->folder ? scratch->folder : "memory");
}

static void prepare_process(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
#ifdef __GLIBC__
    /* Left to itself, malloc raises this threshold and then holds on to what a burst has used. */
    mallopt(M_MMAP_THRESHOLD, MAPPED_FROM_BYTES);
    /* That also fixes this one, so low that each reply's buffer would be fresh pages. */
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
#endif
}

static void start_draining(uv_timer_t *delay) {
    struct daemon *daemon = delay->data;
    daemon->service.state = SERVICE_DRAINING;
    address_release(&daemon->address);
    http_stop(daemon->service.http);
}

/* SIGINT comes from a person, for whom no load balancer has to take notice. A second signal ends
 * the process at once. */
static void on_signal(uv_signal_t *handle, int number) {
    struct daemon *daemon = handle->data;
    struct service *service = &daemon->service;
    if (service->state != SERVICE_READY) {
        _exit(128 + number);
    }
    service->state = SERVICE_UNREADY;
    log_event(service->settings->log_format, stderr, "info", "draining");
    http_end_keep_alive(service->http);
    uint64_t delay = number == SIGTERM ? service->settings->drain_delay : 0;
    uv_timer_start(&daemon->drain_delay, start_draining, delay / MILLISECOND, 0);
}

static void watch_signals(struct daemon *daemon) {
    static const int numbers[] = {SIGTERM, SIGINT};
    uv_timer_init(&daemon->service.loop, &daemon->drain_delay);
    daemon->drain_delay.data = daemon;
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        uv_signal_t *handle = &daemon->signals[i];
        uv_signal_init(&daemon->service.loop, handle);
        handle->data = daemon;
        uv_signal_start(handle, on_signal, numbers[i]);
        uv_unref((uv_handle_t *)handle);
    }
}

/* On standard output, where a script that asked for port 0 reads it. */
static void announce(const struct daemon *daemon) {
    enum log_format format = daemon->service.settings->log_format;
    const char *scheme = daemon->http.tls_certificate ? "https://" : "http://";
    char address[ADDRESS_TEXT_SIZE];
    char message[ADDRESS_TEXT_SIZE + 32];
    address_print(&daemon->address, address);
    (void)snprintf(message, sizeof message, "listening on %s%s",
                   daemon->address.storage.ss_family == AF_UNIX ? "" : scheme, address);
    log_event(format, stdout, "info", message);
    if (!address_is_local(&daemon->address) && daemon->service.token.size == 0) {
        log_event(format, stderr, "warning",
                  "anyone who reaches this address may use it; see --token-file");
    }
    if (!daemon->service.workspaces.scratch.folder) {
        log_event(format, stderr, "warning",
                  "no folder can be written, so --max-body limits archives; see --scratch-dir");
    }
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    uv_close(handle, NULL);
}

static bool run_loop(struct daemon *daemon, struct problem *problem) {
    struct service *service = &daemon->service;
    int status = uv_loop_init(&service->loop);
    if (status != 0) {
        return problem_set(problem, PROBLEM_IO, "Cannot start the event loop: %s.",
                           uv_strerror(status));
    }
    pool_start(&service->pool, &service->loop);
    service->http = http_start(&service->loop, &daemon->http, problem);
    if (service->http) {
        watch_signals(daemon);
        announce(daemon);
        uv_run(&service->loop, UV_RUN_DEFAULT);
        http_destroy(service->http);
    } else {
        address_release(&daemon->address);
    }
    uv_walk(&service->loop, close_handle, NULL);
    uv_run(&service->loop, UV_RUN_DEFAULT);
    uv_loop_close(&service->loop);
    workspace_pool_trim(&service->workspaces, UINT64_MAX);
    return service->http != NULL;
}

static bool serve(struct daemon *daemon, struct problem *problem) {
    struct service *service = &daemon->service;
    const struct settings *settings = service->settings;
    service->cpus = (uint32_t)cpus_available();
    service->pool = (struct pool){
        .handler = &job_handler,
        .workers = settings->workers ? settings->workers : service->cpus,
        .queue_capacity = settings->queue,
    };
    service->workspaces.total_limit = settings->max_total_memory;
    if (!choose_scratch(service, problem)) {
        return false;
    }
    daemon->http = (struct http_config){
        .max_body = settings->max_body,
        .max_archive = service->max_archive,
        .max_connections = settings->max_connections,
        .idle_timeout = settings->idle_timeout,
        .transfer_timeout = settings->transfer_timeout,
        .workspaces = &service->workspaces,
        .handler = routes_handler(service),
    };
    if (!read_secrets(daemon, problem) ||
        !address_parse(settings->listen, &daemon->address, problem)) {
        return false;
    }
    prepare_process();
    daemon->http.listener = address_listen(&daemon->address, problem);
    return daemon->http.listener >= 0 && run_loop(daemon, problem);
}

bool command_serve(const struct settings *settings, struct problem *problem) {
    dealias_compiler *compiler = dealias_compiler_create();
    dealias_job *description = dealias_job_create(compiler, SIZE_MAX);
    struct daemon daemon = {.service = {.settings = settings, .compiler = compiler}};
    daemon.service.targets = description ? dealias_describe_targets(description) : NULL;
    if (daemon.service.targets && log_stream_start()) {
        serve(&daemon, problem);
        log_stream_flush();
    } else {
        problem_set(problem, PROBLEM_INTERNAL, "There is no memory left.");
    }
    free((char *)daemon.http.tls_certificate);
    free((char *)daemon.http.tls_key);
    free(daemon.token_file);
    arena_destroy(daemon.token_context.arena);
    dealias_job_destroy(description);
    dealias_compiler_destroy(compiler);
    return !problem->code;
}
