/* Memory for elements, which is given back as soon as they have been used, on an error too. It
 * counts against the limit of the context's arena. */
#ifndef DEALIAS_PASSES_CONSTANTS_HEAP_H
#define DEALIAS_PASSES_CONSTANTS_HEAP_H

#include "proto/base/context.h"

/* A stack of blocks. */
struct heap {
    struct context *context;
    struct heap_block *top;
};

/* Calls `body` with an empty heap, and frees what it leaves there. */
void heap_run(struct context *context, void (*body)(struct heap *heap, void *data), void *data);

char *heap_push(struct heap *heap, uint64_t size);

/* Frees the blocks above `mark`, which is an earlier `top`. */
void heap_pop_to(struct heap *heap, const struct heap_block *mark);

#endif
