#include "server/workspace.h"

#include <malloc.h>
#include <stdlib.h>

#include "server/clock.h"

enum {
    /* What a spare keeps of its body, and again of its job: enough for the largest graphs. */
    KEPT_BYTES = 128 << 20,
    /* Without this, each of many small requests could sit on the buffers of a large one. */
    KEPT_BYTES_IN_ALL = 256 << 20,
};

static bool refuse(struct problem *problem) {
    return problem_set(problem, PROBLEM_MEMORY_BUSY,
                       "Other requests hold the server's memory. Try again, or raise "
                       "--max-total-memory.");
}

/* A request that is alone always fits, since trying again would never help it. */
static bool fits(const struct workspace_pool *pool, size_t own, size_t more) {
    return pool->held == own || pool->held + more <= pool->total_limit;
}

static bool hold(struct workspace *workspace, size_t bytes, struct problem *problem) {
    if (!fits(workspace->pool, workspace->held, bytes)) {
        return refuse(problem);
    }
    workspace->held += bytes;
    workspace->pool->held += bytes;
    return true;
}

static void destroy(struct workspace *workspace) {
    workspace->pool->kept -= workspace->kept;
    dealias_job_destroy(workspace->job);
    free(workspace->body.memory);
    free(workspace->reply.memory);
    free(workspace);
}

static struct workspace *spare_or_new(struct workspace_pool *pool) {
    struct workspace *workspace = pool->spares;
    if (workspace) {
        pool->spares = workspace->next;
        return workspace;
    }
    workspace = calloc(1, sizeof *workspace);
    if (workspace) {
        workspace->pool = pool;
        workspace->scratch.disk = &pool->scratch;
        workspace->body.share = workspace->reply.share = &workspace->scratch;
    }
    return workspace;
}

struct workspace *workspace_take(struct workspace_pool *pool, size_t expected,
                                 struct problem *problem) {
    struct workspace *workspace = fits(pool, 0, expected) ? spare_or_new(pool) : NULL;
    if (workspace && spool_reserve(&workspace->body, expected)) {
        return workspace;
    }
    if (workspace) {
        destroy(workspace);
    }
    refuse(problem);
    return NULL;
}

static bool keep(struct workspace *workspace) {
    struct workspace_pool *pool = workspace->pool;
    pool->kept -= workspace->kept;
    workspace->kept = workspace->body.capacity + workspace->reply.capacity +
                      (workspace->job ? dealias_job_reset(workspace->job, KEPT_BYTES) : 0);
    pool->kept += workspace->kept;
    return workspace->body.capacity <= KEPT_BYTES && pool->kept <= KEPT_BYTES_IN_ALL;
}

void workspace_release(struct workspace *workspace) {
    struct workspace_pool *pool = workspace->pool;
    pool->held -= workspace->held;
    spool_clear(&workspace->body);
    spool_clear(&workspace->reply);
    if (!keep(workspace)) {
        destroy(workspace);
        return;
    }
    workspace->held = 0;
    workspace->idle_since = context_clock();
    workspace->next = pool->spares;
    pool->spares = workspace;
}

bool workspace_has_archive(const struct workspace *workspace, struct span next) {
    const struct spool *body = &workspace->body;
    struct span start = body->size ? (struct span){body->memory, body->size} : next;
    return body->on_disk || span_starts_with(start, SPAN("PK"));
}

bool workspace_append(struct workspace *workspace, struct span bytes, struct problem *problem) {
    return (workspace->body.on_disk || hold(workspace, bytes.size, problem)) &&
           spool_append(&workspace->body, bytes, workspace_has_archive(workspace, bytes), problem);
}

bool workspace_hold_reply(struct workspace *workspace, struct problem *problem) {
    const struct spool *reply = &workspace->reply;
    size_t in_memory = reply->on_disk ? SPOOL_MEMORY_BYTES : reply->size;
    return hold(workspace, dealias_job_memory(workspace->job) + in_memory, problem);
}

void workspace_pool_trim(struct workspace_pool *pool, uint64_t moment) {
    struct workspace **link = &pool->spares;
    while (*link && (*link)->idle_since > moment) {
        link = &(*link)->next;
    }
    if (!*link) {
        return;
    }
    while (*link) {
        struct workspace *idle = *link;
        *link = idle->next;
        destroy(idle);
    }
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
