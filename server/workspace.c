#include "server/workspace.h"

#include <malloc.h>
#include <stdlib.h>

enum {
    /* What a spare keeps of its body, and again of its arena: enough for the largest graphs. */
    KEPT_BYTES = 128 << 20,
    /* Without this, each of many small requests could sit on the buffers of a large one. */
    KEPT_BYTES_IN_ALL = 256 << 20,
};

static bool refuse(struct error *error) {
    return error_set(error, ERROR_MEMORY_BUSY,
                     "Other requests hold the server's memory. Try again, or raise "
                     "--max-total-memory.");
}

/* A request that is alone always fits, since trying again would never help it. */
static bool fits(const struct workspace_pool *pool, size_t own, size_t more) {
    return pool->held == own || pool->held + more <= pool->total_limit;
}

static bool hold(struct workspace *workspace, size_t bytes, struct error *error) {
    if (!fits(workspace->pool, workspace->held, bytes)) {
        return refuse(error);
    }
    workspace->held += bytes;
    workspace->pool->held += bytes;
    return true;
}

static void destroy(struct workspace *workspace) {
    workspace->pool->kept -= workspace->kept;
    arena_destroy(workspace->arena);
    free(workspace->body);
    free(workspace);
}

static bool reserve(struct workspace *workspace, size_t capacity) {
    if (capacity > workspace->body_capacity) {
        char *body = realloc(workspace->body, capacity);
        if (!body) {
            return false;
        }
        workspace->body = body;
        workspace->body_capacity = capacity;
    }
    return true;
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
        workspace->arena = arena_create(pool->request_limit);
    }
    return workspace;
}

struct workspace *workspace_take(struct workspace_pool *pool, size_t expected,
                                 struct error *error) {
    struct workspace *workspace = fits(pool, 0, expected) ? spare_or_new(pool) : NULL;
    if (workspace && workspace->arena && reserve(workspace, expected)) {
        return workspace;
    }
    if (workspace) {
        destroy(workspace);
    }
    refuse(error);
    return NULL;
}

static bool keep(struct workspace *workspace) {
    struct workspace_pool *pool = workspace->pool;
    pool->kept -= workspace->kept;
    workspace->kept = workspace->body_capacity + arena_reset(workspace->arena, KEPT_BYTES);
    pool->kept += workspace->kept;
    return workspace->body_capacity <= KEPT_BYTES && pool->kept <= KEPT_BYTES_IN_ALL;
}

void workspace_release(struct workspace *workspace) {
    struct workspace_pool *pool = workspace->pool;
    pool->held -= workspace->held;
    if (!keep(workspace)) {
        destroy(workspace);
        return;
    }
    workspace->held = workspace->body_size = 0;
    workspace->idle_since = context_clock();
    workspace->next = pool->spares;
    pool->spares = workspace;
}

bool workspace_append(struct workspace *workspace, struct span bytes, struct error *error) {
    size_t size = workspace->body_size + bytes.size;
    if (!hold(workspace, bytes.size, error)) {
        return false;
    }
    if (size > workspace->body_capacity && !reserve(workspace, size + size / 2)) {
        return refuse(error);
    }
    memcpy(workspace->body + workspace->body_size, bytes.data, bytes.size);
    workspace->body_size = size;
    return true;
}

bool workspace_hold_answer(struct workspace *workspace, struct error *error) {
    return hold(workspace, arena_peak(workspace->arena), error);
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
