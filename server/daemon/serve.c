/* `dealias serve`: the daemon from its start to its orderly end. */
#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "proto/archive/encoding.h"
#include "server/clock.h"
#include "server/commands.h"
#include "server/daemon/cpus.h"
#include "server/daemon/log.h"
#include "server/daemon/service.h"
#include "server/files.h"

enum {
    SECRETS_BYTES = 4 << 20,
    MAPPED_FROM_BYTES = 192 * 1024,
    KEPT_HEAP_BYTES = 2 << 20,
};

struct daemon {
    struct service service;
    struct context context; /* its arena holds the token and the TLS files */
    struct address address;
    struct http_config http;
    uv_signal_t signals[2];
    uv_timer_t drain_delay;
};

static struct span read_token(struct context *context, const char *path) {
    struct span token = encoding_trim(encoding_to_utf8(context, file_read(context, path)));
    if (token.size == 0 || memchr(token.data, '\n', token.size)) {
        context_fail(context, ERROR_USAGE, "%s must hold the token, on one line.", path);
    }
    return token;
}

static void read_secrets(void *data) {
    struct daemon *daemon = data;
    struct context *context = &daemon->context;
    const struct settings *settings = daemon->service.settings;
    if (settings->token_file) {
        daemon->service.token = read_token(context, settings->token_file);
    }
    if (!settings->tls_certificate != !settings->tls_key) {
        context_fail(context, ERROR_USAGE, "--tls-cert and --tls-key go together.");
    }
    if (settings->tls_certificate) {
        daemon->http.tls_certificate = file_read(context, settings->tls_certificate).data;
        daemon->http.tls_key = file_read(context, settings->tls_key).data;
    }
}

static void prepare_process(size_t workers) {
    /* libuv has no other way to size its pool. */
    char count[24];
    (void)snprintf(count, sizeof count, "%zu", workers);
    setenv("UV_THREADPOOL_SIZE", count, true);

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
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    uv_close(handle, NULL);
}

static bool run_loop(struct daemon *daemon, struct error *error) {
    struct service *service = &daemon->service;
    int status = uv_loop_init(&service->loop);
    if (status != 0) {
        return error_set(error, ERROR_IO, "Cannot start the event loop: %s.", uv_strerror(status));
    }
    service->http = http_start(&service->loop, &daemon->http, error);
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

static bool serve(struct daemon *daemon, struct error *error) {
    struct service *service = &daemon->service;
    const struct settings *settings = service->settings;
    service->workers = settings->workers ? settings->workers : cpus_available();
    service->workspaces = (struct workspace_pool){
        .request_limit = settings->max_request_memory,
        .total_limit = settings->max_total_memory,
    };
    daemon->http = (struct http_config){
        .max_body = settings->max_body,
        .max_connections = settings->max_connections,
        .idle_timeout = settings->idle_timeout,
        .transfer_timeout = settings->transfer_timeout,
        .workspaces = &service->workspaces,
        .handler = routes_handler(service),
    };
    if (!context_run(&daemon->context, read_secrets, daemon) ||
        !address_parse(settings->listen, &daemon->address, error)) {
        return false;
    }
    prepare_process(service->workers);
    daemon->http.listener = address_listen(&daemon->address, error);
    return daemon->http.listener >= 0 && run_loop(daemon, error);
}

bool command_serve(const struct settings *settings, struct error *error) {
    struct compiler *compiler = compiler_create(error);
    if (!compiler) {
        return false;
    }
    struct daemon daemon = {
        .service = {.settings = settings, .compiler = compiler},
        .context = {.arena = arena_create(SECRETS_BYTES), .error = error},
    };
    bool served = daemon.context.arena
                      ? serve(&daemon, error)
                      : error_set(error, ERROR_INTERNAL, "There is no memory left.");
    arena_destroy(daemon.context.arena);
    compiler_destroy(compiler);
    return served;
}
