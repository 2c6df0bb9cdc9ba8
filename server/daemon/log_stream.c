#include "server/daemon/log_stream.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>
#include <uv.h>

#include "server/clock.h"

enum {
    BUFFER_BYTES = 512 * 1024
};

/* The daemon fills one buffer while the thread writes the other. */
static struct {
    uv_mutex_t lock;
    uv_cond_t changed;
    char buffers[2][BUFFER_BYTES];
    size_t filling;
    size_t size;
    bool writing;
    uint64_t dropped_lines;
} stream;

/* Whoever shares standard error with us may have made it non-blocking. */
static void write_all(struct span text) {
    for (size_t done = 0; done < text.size;) {
        ssize_t count = write(STDERR_FILENO, text.data + done, text.size - done);
        if (count >= 0) {
            done += (size_t)count;
        } else if (errno == EAGAIN) {
            (void)poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return;
        }
    }
}

static _Noreturn void keep_writing(void *unused) {
    (void)unused;
    for (;;) {
        uv_mutex_lock(&stream.lock);
        stream.writing = false;
        uv_cond_broadcast(&stream.changed);
        while (stream.size == 0) {
            uv_cond_wait(&stream.changed, &stream.lock);
        }
        struct span text = {stream.buffers[stream.filling], stream.size};
        stream.filling ^= 1;
        stream.size = 0;
        stream.writing = true;
        uv_mutex_unlock(&stream.lock);
        write_all(text);
    }
}

bool log_stream_start(void) {
    uv_thread_t thread;
    return uv_mutex_init(&stream.lock) == 0 && uv_cond_init(&stream.changed) == 0 &&
           uv_thread_create(&thread, keep_writing, NULL) == 0;
}

void log_stream_write(struct span line) {
    uv_mutex_lock(&stream.lock);
    if (line.size <= BUFFER_BYTES - stream.size) {
        memcpy(stream.buffers[stream.filling] + stream.size, line.data, line.size);
        stream.size += line.size;
    } else {
        stream.dropped_lines++;
    }
    uv_mutex_unlock(&stream.lock);
    uv_cond_broadcast(&stream.changed);
}

uint64_t log_stream_dropped_lines(void) {
    return stream.dropped_lines; /* only the caller's thread counts them */
}

void log_stream_flush(void) {
    uv_mutex_lock(&stream.lock);
    while ((stream.size || stream.writing) &&
           uv_cond_timedwait(&stream.changed, &stream.lock, SECOND) == 0) {
    }
    uv_mutex_unlock(&stream.lock);
}
