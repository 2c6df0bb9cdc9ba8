#include "passes/constants/heap.h"

#include <stdlib.h>

struct heap_block {
    struct heap_block *below;
    size_t size;
    max_align_t bytes[];
};

char *heap_push(struct heap *heap, uint64_t size) {
    struct arena *arena = heap->context->arena;
    struct heap_block *block = size <= arena_room(arena) ? malloc(sizeof *block + size) : NULL;
    if (!block) {
        context_fail_for_memory(heap->context);
    }
    arena_charge(arena, size);
    block->below = heap->top;
    block->size = size;
    heap->top = block;
    return (char *)block->bytes;
}

void heap_pop_to(struct heap *heap, const struct heap_block *mark) {
    while (heap->top != mark) {
        struct heap_block *below = heap->top->below;
        arena_refund(heap->context->arena, heap->top->size);
        free(heap->top);
        heap->top = below;
    }
}

struct heap_call {
    struct heap heap;
    void (*body)(struct heap *heap, void *data);
    void *data;
};

static void call_body(void *data) {
    struct heap_call *call = data;
    call->body(&call->heap, call->data);
}

void heap_run(struct context *context, void (*body)(struct heap *heap, void *data), void *data) {
    struct heap_call call = {{context, NULL}, body, data};
    bool done = context_run(context, call_body, &call);
    heap_pop_to(&call.heap, NULL);
    if (!done) {
        context_unwind(context);
    }
}
