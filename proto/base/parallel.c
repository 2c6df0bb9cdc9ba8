#include "proto/base/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    MAX_HELPERS = 15
};

static atomic_uint helpers_in_process;

struct loop {
    void (*body)(void *data, uint32_t index);
    void *data;
    uint32_t count;
    atomic_uint next;
};

static void *take_iterations(void *data) {
    struct loop *loop = data;
    for (uint32_t index; (index = loop->next++) < loop->count;) {
        loop->body(loop->data, index);
    }
    return NULL;
}

void parallel_for(uint32_t threads, uint32_t count, void (*body)(void *data, uint32_t index),
                  void *data) {
    struct loop loop = {body, data, .count = count};
    pthread_t helpers[MAX_HELPERS];
    uint32_t started = 0;
    for (; started < MAX_HELPERS && started + 1 < count; started++) {
        if (++helpers_in_process >= threads ||
            pthread_create(&helpers[started], NULL, take_iterations, &loop) != 0) {
            helpers_in_process--;
            break;
        }
    }
    take_iterations(&loop);
    for (uint32_t i = 0; i < started; i++) {
        pthread_join(helpers[i], NULL);
    }
    helpers_in_process -= started;
}
