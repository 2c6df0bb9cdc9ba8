/* plan-memory: the largest buffer first, each at the lowest offset that is free for its lifetime.
 *
 * No input shares a byte with an output. An app may pass the bytes of one call's outputs to the
 * next call, and the runtime copies the inputs in one after another. */
#include <stdlib.h>

#include "passes/device/memory/memory.h"

enum {
    /* Packing is quadratic, so a longer list is packed in batches, in the order of time. Each batch
     * goes around at most this many blocks of the earlier ones. */
    BATCH_SIZE = 2048,
};

struct request {
    struct buffer *buffer;
    uint32_t index; /* breaks ties, so that the plan does not depend on the C library's sort */
};

static int earliest_first(const void *left, const void *right) {
    const struct request *a = left;
    const struct request *b = right;
    if (a->buffer->first != b->buffer->first) {
        return a->buffer->first < b->buffer->first ? -1 : 1;
    }
    return a->index < b->index ? -1 : 1;
}

static int largest_first(const void *left, const void *right) {
    const struct request *a = left;
    const struct request *b = right;
    if (a->buffer->size != b->buffer->size) {
        return a->buffer->size > b->buffer->size ? -1 : 1;
    }
    return a->index < b->index ? -1 : 1;
}

static bool clashes(const struct arena_range *block, const struct buffer *buffer) {
    return (block->first <= buffer->last && buffer->first <= block->last) ||
           (block->holds_input && buffer->holds_output) ||
           (block->holds_output && buffer->holds_input);
}

/* `placed` is sorted by start. Returns the end of the buffer. */
static uint64_t place(struct buffer *buffer, struct arena_range *placed, uint32_t count) {
    uint64_t size = align_up(buffer->size, TENSOR_ALIGNMENT);
    uint64_t start = 0;
    uint32_t at = 0;
    for (; at < count && placed[at].start < start + size; at++) {
        start = placed[at].end > start && clashes(&placed[at], buffer) ? placed[at].end : start;
    }
    while (at > 0 && placed[at - 1].start > start) {
        at--;
    }
    memmove(placed + at + 1, placed + at, (count - at) * sizeof *placed);
    placed[at] = (struct arena_range){start,        start + size,        buffer->first,
                                      buffer->last, buffer->holds_input, buffer->holds_output};
    buffer->offset = start;
    return start + size;
}

/* Keeps the blocks that matter to buffers born at `time` or later. While they are too many,
 * neighbours become one block that stands for both. Returns how many are left. */
static uint32_t carry_over(struct arena_range *placed, uint32_t count, uint32_t time) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (placed[i].last >= time || placed[i].holds_input || placed[i].holds_output) {
            placed[kept++] = placed[i];
        }
    }
    if (kept <= BATCH_SIZE) {
        return kept;
    }
    for (uint32_t i = 0; i < kept; i += 2) {
        struct arena_range a = placed[i];
        struct arena_range b = placed[i + 1 < kept ? i + 1 : i];
        placed[i / 2] = (struct arena_range){a.start,
                                             a.end > b.end ? a.end : b.end,
                                             a.first < b.first ? a.first : b.first,
                                             a.last > b.last ? a.last : b.last,
                                             a.holds_input || b.holds_input,
                                             a.holds_output || b.holds_output};
    }
    return (kept + 1) / 2;
}

/* For the next method in the same arena, in which none of them is live. */
static void hand_on(struct schedule *schedule, struct arena_range *placed, uint32_t count) {
    count = carry_over(placed, count, UINT32_MAX);
    for (uint32_t i = 0; i < count; i++) {
        placed[i].first = UINT32_MAX;
        placed[i].last = 0;
    }
    schedule->exchanged = COPY_ARRAY(schedule->context, struct arena_range, placed, count);
    schedule->exchanged_count = count;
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
    qsort(requests, count, sizeof *requests, earliest_first);
    const struct schedule *neighbour = schedule->shares_arena_with;
    uint32_t placed_count = neighbour ? neighbour->exchanged_count : 0;
    struct arena_range *placed =
        NEW_ARRAY(scratch, struct arena_range, (size_t)placed_count + count + 1);
    for (uint32_t i = 0; i < placed_count; i++) {
        placed[i] = neighbour->exchanged[i];
    }
    uint64_t top = 0;
    for (uint32_t i = 0; i < count; i++) {
        context_poll(scratch);
        if (i % BATCH_SIZE == 0) {
            placed_count = carry_over(placed, placed_count, requests[i].buffer->first);
            qsort(requests + i, count - i < BATCH_SIZE ? count - i : BATCH_SIZE, sizeof *requests,
                  largest_first);
        }
        uint64_t end = place(requests[i].buffer, placed, placed_count++);
        top = end > top ? end : top;
    }
    hand_on(schedule, placed, placed_count);
    /* The runtime wants an arena to exist, even for tensors with no elements. */
    schedule->arena_bytes =
        (top ? top : TENSOR_ALIGNMENT) + (schedule->delegates.count ? DELEGATE_SLACK : 0);
    report_count(run->report, "buffers", count);
}
