/* A loop whose iterations run on several threads. */
#ifndef DEALIAS_PROTO_BASE_PARALLEL_H
#define DEALIAS_PROTO_BASE_PARALLEL_H

#include <stdint.h>

/* Calls `body` for each index below `count`, in any order. It may not use a context.
 *
 * The caller's thread takes part. All loops of the process together have fewer than `threads`
 * helpers, so that the jobs of a daemon cannot crowd each other out. */
void parallel_for(uint32_t threads, uint32_t count, void (*body)(void *data, uint32_t index),
                  void *data);

#endif
