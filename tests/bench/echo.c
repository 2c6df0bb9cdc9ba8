/* The daemon's HTTP stack with no compiler behind it: each POST gets its own body back. No service
 * that returns a program can be much faster than this. It runs until it is killed. */
#include <signal.h>
#include <stdio.h>

#include "server/clock.h"
#include "server/http/http.h"

enum {
    MAX_BYTES = 1 << 30
};

static void echo(void *state, struct http_request *request) {
    (void)state;
    const struct workspace *workspace = request->workspace;
    struct span body =
        workspace ? (struct span){workspace->body.memory, workspace->body.size} : SPAN("");
    http_reply(request, "application/json", body);
}

static bool serve(struct problem *problem) {
    struct address address;
    struct workspace_pool workspaces = {.total_limit = MAX_BYTES};
    struct http_config config = {
        .listener = address_parse("127.0.0.1:0", &address, problem)
                        ? address_listen(&address, problem)
                        : -1,
        .max_body = MAX_BYTES,
        .max_connections = 64,
        .idle_timeout = 60 * SECOND,
        .transfer_timeout = 60 * SECOND,
        .workspaces = &workspaces,
        .handler = {.handle = echo},
    };
    if (config.listener < 0 || !http_start(uv_default_loop(), &config, problem)) {
        return false;
    }
    char text[ADDRESS_TEXT_SIZE];
    address_print(&address, text);
    printf("listening on http://%s\n", text);
    (void)fflush(stdout);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return true;
}

int main(void) {
    struct problem problem = {0};
    (void)signal(SIGPIPE, SIG_IGN);
    if (!serve(&problem)) {
        (void)fprintf(stderr, "echo: %s\n", problem.detail);
        return 1;
    }
    return 0;
}
