/* plan-memory: the largest buffer first, each at the lowest offset that is free for its lifetime.
 */
#include <stdlib.h>

#include "passes/memory/memory.h"

enum {
    /* Packing is quadratic, so a longer list is packed in batches, one above the other. */
    BATCH_SIZE = 2048,
};

struct block {
    uint64_t start;
    uint64_t end;
    uint32_t first;
    uint32_t last;
};

struct request {
    struct buffer *buffer;
    uint32_t index; /* breaks ties, so that the plan does not depend on the C library's sort */
};

static int largest_first(const void *left, const void *right) {
    const struct request *a = left;
    const struct request *b = right;
    if (a->buffer->size != b->buffer->size) {
        return a->buffer->size > b->buffer->size ? -1 : 1;
    }
    return a->index < b->index ? -1 : 1;
}

/* `placed` is sorted by start. Returns the end of the buffer. */
static uint64_t place(struct buffer *buffer, uint64_t base, struct block *placed, uint32_t count) {
    uint64_t size = align_up(buffer->size, TENSOR_ALIGNMENT);
    uint64_t start = base;
    uint32_t at = 0;
    for (; at < count && placed[at].start < start + size; at++) {
        bool clashes = placed[at].first <= buffer->last && buffer->first <= placed[at].last;
        start = clashes && placed[at].end > start ? placed[at].end : start;
    }
    while (at > 0 && placed[at - 1].start > start) {
        at--;
    }
    memmove(placed + at + 1, placed + at, (count - at) * sizeof *placed);
    placed[at] = (struct block){start, start + size, buffer->first, buffer->last};
    buffer->offset = start;
    return start + size;
}

void plan_memory(struct pass_run *run) {
    struct schedule *schedule = run->schedule;
    struct context *scratch = run->program->scratch;
    struct request *requests = NEW_ARRAY(scratch, struct request, schedule->buffers.count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < schedule->buffers.count; i++) {
        struct buffer *buffer = schedule->buffers.items[i];
        if (!buffer->parent && buffer->role != BUFFER_STATE) {
            requests[count++] = (struct request){buffer, i};
        }
    }
    qsort(requests, count, sizeof *requests, largest_first);
    struct block *placed =
        NEW_ARRAY(scratch, struct block, count < BATCH_SIZE ? count : BATCH_SIZE);
    uint64_t base = 0;
    uint64_t top = 0;
    for (uint32_t i = 0; i < count; i++) {
        context_poll(scratch);
        base = i % BATCH_SIZE ? base : top;
        uint64_t end = place(requests[i].buffer, base, placed, i % BATCH_SIZE);
        top = end > top ? end : top;
    }
    /* The runtime wants an arena to exist, even for tensors with no elements. */
    schedule->arena_bytes =
        (top ? top : TENSOR_ALIGNMENT) + (schedule->delegates.count ? DELEGATE_SLACK : 0);
    report_count(run->report, "buffers", count);
}
